"""An incident's chart: the readings, band and scores that the worker had."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
import numpy as np

from offkilter.agents.schemas.evidence import EVIDENCE_POINT, Evidence
from offkilter.agents.schemas.records import Anomaly, to_datetime, to_micros
from offkilter.app.incident_summary import IncidentSummary
from offkilter.app.web.history.evidence_index import EvidenceIndex
from offkilter.models.kernel import Records, record

CHARTED_METRICS = 3  # of one incident
_MARGIN = 3  # records of the evidence topic that are read on each side of an incident
# Evidence that lies beyond a pause of this many times the usual one was recorded for another incident.
_BREAK = 10
_FOREVER = 1 << 62

RECORDED = record(time="i8", value="f8", expected="f8", lower="f8", upper="f8", score="f8", device_score="f8")
"""An `EVIDENCE_POINT` whose band is in the unit of its value."""


class RecordedPoint(msgspec.Struct, gc=False):
    """One reading as the worker scored it."""

    time: datetime
    value: float
    expected: float | None
    lower: float | None
    upper: float | None
    score: float | None


class RecordedSeries(msgspec.Struct):
    """The evidence of one series for one incident."""

    device: str
    metric: str
    transform: str | None
    points: list[RecordedPoint]


def charted_metrics(incident: IncidentSummary) -> list[str]:
    """Its own metric, and those most to blame."""
    blamed = [each.metric for each in incident.contributors or ()]
    own = [] if incident.metric is None else [incident.metric]
    return list(dict.fromkeys(own + blamed))[:CHARTED_METRICS]


def merge(evidence: Iterable[Evidence], rate: bool) -> Records:
    """The points that are in this unit, as `RECORDED`, in order of time and without repeats."""
    packed = np.frombuffer(b"".join(each.points for each in evidence if each.rate == rate), EVIDENCE_POINT)
    points = packed[np.unique(packed["time"], return_index=True)[1]].astype(RECORDED)
    for name in "expected", "lower", "upper":
        points[name] += points["value"]
    return points


async def read_series(
    index: EvidenceIndex,
    metric: str,
    incident: IncidentSummary,
    records: list[Anomaly],
    latest: Evidence | None,
) -> RecordedSeries:
    """`latest` has the series' last readings, which an open incident has yet to publish."""
    start, end = _span(incident)
    evidence = await index.read(incident.device, metric, start, end, _MARGIN)
    evidence += [latest] if latest else []
    if metric == incident.metric and incident.transform:
        rate = True
    else:  # that of the evidence nearest to the incident
        time = to_micros(incident.time)
        rate = bool(evidence) and min(evidence, key=lambda each: _distance(each, time)).rate
    points = _around(merge(evidence, rate), start, end)
    if metric == incident.metric:
        _restore_digits(points, records)
    shown = [RecordedPoint(to_datetime(time), *figures) for time, *figures, _ in points.tolist()]
    return RecordedSeries(incident.device, metric, "rate" if rate else None, shown)


async def read_device_scores(
    index: EvidenceIndex, incident: IncidentSummary, latest: list[Evidence]
) -> list[dict[str, datetime | float]]:
    """The highest score that the device's scorers gave each of its rows, around a `joint` incident."""
    start, end = _span(incident)
    evidence = await index.read(incident.device, None, start, end, _MARGIN) + latest
    points = np.frombuffer(b"".join(each.points for each in evidence), EVIDENCE_POINT)
    points = points[np.isfinite(points["device_score"])]
    points = points[np.lexsort((-points["device_score"], points["time"]))]
    points = _around(points[np.unique(points["time"], return_index=True)[1]], start, end)
    return [
        {"time": to_datetime(time), "score": score}
        for time, score in points[["time", "device_score"]].tolist()
    ]


def _span(incident: IncidentSummary) -> tuple[int, int]:
    return to_micros(incident.since), to_micros(incident.ended) if incident.ended else _FOREVER


def _distance(evidence: Evidence, time: int) -> int:
    return int(np.abs(np.frombuffer(evidence.points, EVIDENCE_POINT)["time"] - time).min(initial=_FOREVER))


def _around(points: Records, start: int, end: int) -> Records:
    """The points from `start` to `end`, and those that adjoin them without a break."""
    times = points["time"]
    first, last = np.searchsorted(times, start), np.searchsorted(times, end, "right")
    if len(points) < 2 or first == last:
        return points[first:last]
    pause = _BREAK * np.median(np.diff(times))
    breaks = np.flatnonzero(np.diff(times) > pause) + 1
    # A metric that was blamed only later has no points at the start, and may have those of an old incident.
    blamed_later = times[first] > start and start - times[first - 1] > pause
    lead_in = first if blamed_later else breaks[breaks < first].max(initial=0)
    return points[lead_in : breaks[breaks >= last].min(initial=len(points))]


def _restore_digits(points: Records, records: list[Anomaly]) -> None:
    """Evidence is stored in single precision. Where a record has the same figure, use all its digits."""
    for anomaly in records:
        for at in np.flatnonzero(points["time"] == to_micros(anomaly.time)):
            for name in "expected", "lower", "upper", "score":
                exact, stored = getattr(anomaly, name), points[name][at]
                base = 0 if name == "score" else points["value"][at]
                if exact is not None and abs(exact - stored) <= 1e-6 * abs(exact - base):
                    points[name][at] = exact
