"""Reduces all the records of an incident to one summary, for lists and reports."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from offkilter.agents.engine.incidents.magnitude import bar_name, magnitude
from offkilter.agents.schemas.records import Anomaly, severity_key


class IncidentSummary(Anomaly, kw_only=True):
    """The incident's worst record, with the status, kind, reason, score and peak of its latest."""

    ended: datetime | None = None
    silenced_until: datetime | None = None
    verdict: str | None = None
    """`acknowledge` or `false_alarm`, once somebody has sent that control."""
    verdict_author: str | None = None
    verdict_comment: str | None = None


def summarise(records: Iterable[Anomaly]) -> list[IncidentSummary]:
    """Worst first. Records may repeat, and come in any order."""
    histories: dict[str, list[Anomaly]] = {}
    for record in records:
        histories.setdefault(record.incident, []).append(record)
    return sorted(map(_summarise, histories.values()), key=severity_key, reverse=True)


def worst_of(history: list[Anomaly]) -> Anomaly:
    """The record with the highest severity and score.

    A closing record is chosen only if there is no other, as its reading is the one that ended the incident.
    Later records repeat the peak score, so of equals the first that lists the most metrics is taken.
    """
    return max(
        history,
        key=lambda each: (
            each.status != "closed",
            severity_key(each),
            len(each.contributors or ()),
            -each.seq,
        ),
    )


def largest_of(history: list[Anomaly]) -> Anomaly:
    """The record that sets the bar after a false alarm: for a silence, say, the one with its full length."""
    name = bar_name(worst_of(history))
    return max((record for record in history if bar_name(record) == name), key=magnitude)


def _summarise(history: list[Anomaly]) -> IncidentSummary:
    latest = max(history, key=lambda record: record.seq)
    incident = IncidentSummary(**msgspec.structs.asdict(worst_of(history)))
    incident.status, incident.kind, incident.reason = "open", latest.kind, latest.reason
    incident.part_of = latest.part_of
    if (latest.score or 0) >= (incident.score or 0):  # release 0.1.0 let the score fall
        incident.score, incident.peak, incident.peak_time = latest.score, latest.peak, latest.peak_time
    if latest.status == "closed":
        incident.status, incident.ended = "closed", latest.time
    return incident
