"""Findings and rankings for the members of a group."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np

from offkilter.agents.engine.aggregation.aggregator import Aggregator, ClosedPeriods
from offkilter.agents.engine.aggregation.comparison import (
    COMPARISON,
    FIRING,
    RESOLVED,
    compare,
    thresholds_of,
)
from offkilter.agents.engine.aggregation.settings import Against, Group
from offkilter.agents.engine.incidents.findings import (
    Details,
    Finding,
    Firing,
    Peak,
    Reason,
    Resolved,
    Subject,
    name_of,
)
from offkilter.agents.schemas.records import Direction, Ranked, finite
from offkilter.models.human_readable import number, span
from offkilter.models.kernel import Floats, Ints, Record, Records
from offkilter.models.options import micros

RANKED = 10  # members listed in a record's `ranking`
AGAINST, UNLIKE = "against_group", "unlike_peers"


class _Description(NamedTuple):
    """What one comparison says of one member in one period."""

    kind: str
    state: int
    since: int
    score: float
    """Negative if the member is below the others."""
    text: str
    details: Details


def _track(kind: str, home: str) -> str:
    return f"{kind} {home}"


def member_gone(home: str, metric: str, device: str, reason: Reason) -> list[Finding]:
    """Ends a member's incidents, now that it is no longer in the group."""
    return [
        Resolved(subject=(device, metric, ()), track=_track(kind, home), group=home, time=None, reason=reason)
        for kind in (AGAINST, UNLIKE)
    ]


def compare_members(aggregator: Aggregator, group: Group, closed: ClosedPeriods) -> list[Finding]:
    """Compare each member with its group in each of these periods."""
    findings: list[Finding] = []
    results = np.zeros(len(closed.member), COMPARISON)
    compare(
        aggregator.wholes.rows,
        aggregator.members.rows,
        thresholds_of(group),
        closed.whole,
        closed.time,
        closed.value,
        closed.starts,
        closed.member,
        closed.member_value,
        results,
    )
    ranking: list[Ranked] = []
    ranks: dict[str, int] = {}
    ranked_period = -1
    for at in np.flatnonzero(results["against"] | results["unlike"]).tolist():
        period = int(np.searchsorted(closed.starts, at, "right")) - 1
        home, metric, device = aggregator.members.keys[closed.member[at]]
        subject = device, metric, aggregator.labels(closed.member_labels[at])
        result, time, value = results[at], int(closed.time[period]), float(closed.member_value[at])
        if result["against"]:
            if period != ranked_period:
                own = slice(*closed.starts[period : period + 2])
                ranking = ranked(aggregator, closed.member[own], closed.member_value[own], results[own])
                ranks, ranked_period = {each.device: rank for rank, each in enumerate(ranking, 1)}, period
            against = _against(aggregator, group, home, time, ranks[device], result, ranking)
            findings.append(_finding(subject, home, time, value, against))
        if result["unlike"]:
            findings.append(_finding(subject, home, time, value, _unlike(home, value, result)))
    return findings


def ranked(aggregator: Aggregator, members: Ints, values: Floats, lines: Records) -> list[Ranked]:
    """The members, highest risk first. Risk is the value that a member's trend line reaches one window on."""
    rows = zip(
        members.tolist(), values.tolist(), lines["level"].tolist(), lines["change"].tolist(), strict=True
    )
    ranking = [
        Ranked(aggregator.members.keys[member][2], value, change, level + change)
        for member, value, level, change in rows
        if finite(value) is not None
    ]
    return sorted(ranking, key=lambda member: (-member.risk, member.device))


def _finding(subject: Subject, home: str, time: int, value: float, seen: _Description) -> Finding:
    track, summary = _track(seen.kind, home), f"{name_of(subject)} {seen.text}"
    details = seen.details | {"value": value}
    if seen.state == RESOLVED:
        return Resolved(subject=subject, track=track, group=home, time=time, summary=summary, details=details)
    direction: Direction = "up" if seen.score > 0 else "down"
    return Firing(
        subject=subject,
        track=track,
        group=home,
        time=time,
        since=seen.since,
        kind=seen.kind,
        direction=direction,
        score=abs(seen.score),
        peak=Peak(value, time, direction),
        summary=summary,
        details=details,
    )


def _against(
    aggregator: Aggregator,
    group: Group,
    home: str,
    time: int,
    rank: int,
    result: Record,
    ranking: list[Ranked],
) -> _Description:
    summary = f"is no longer moving against {home}"
    if result["against"] == FIRING:
        steps, every = (group.against or Against()).steps, aggregator.aggregation.every
        length = span(steps * micros(every)) if isinstance(every, timedelta) else f"{steps} {every}s"
        summary = (
            f"{_moved(result['change'])} in {length} while {home} {_moved(result['whole_change'])};"
            f" it ranks {rank} of {len(ranking)} by risk"
        )
    score = float(result["against_score"])
    return _Description(AGAINST, result["against"], time, score, summary, {"ranking": ranking[:RANKED]})


def _moved(change: float) -> str:
    return f"{'rose' if change > 0 else 'fell'} by {number(abs(change))}"


def _unlike(home: str, value: float, result: Record) -> _Description:
    median, tolerance = float(result["median"]), float(result["tolerance"])
    summary = f"is like its peers in {home} again"
    if result["unlike"] == FIRING:
        summary = (
            f"is {number(value, tolerance)} while its peers in {home} are near {number(median, tolerance)}"
        )
    band: Details = {
        "expected": median,
        "lower": finite(median - tolerance),
        "upper": finite(median + tolerance),
    }
    since, score = int(result["since"]), float(result["unlike_score"])
    return _Description(UNLIKE, result["unlike"], since, score, summary, band)
