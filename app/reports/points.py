"""One file's scored readings, thinned as they come, so that a file of any length fits in memory."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from offkilter.agents.engine.output import Output
from offkilter.agents.schemas.readings import Readings, unpack_series
from offkilter.agents.schemas.records import Anomaly, to_micros
from offkilter.app.charts.points import POINT, thin, to_points
from offkilter.models.kernel import Ints, Records

REPORT_POINT = np.dtype([*POINT.descr, ("reading", "f8"), ("weight", "i8")])
"""`reading` is the value as it came, which for a counter is not the one that was scored. `weight` is the
number of readings since the point before, which is 1 until they are thinned."""

# These limits keep a report under about 20 MB, and quick to open.
MOST_SERIES = 400
MOST_POINTS = 120_000  # spread evenly over time
MOST_POINTS_A_SERIES = 24_000
_MOST_DETAIL = 80_000  # further points, kept round the moments of incidents
_MOST_DETAIL_A_SIDE = 120

_HELD_POINTS = 1_000_000  # gathered before the first thinning: 72 MB


class PointSource(NamedTuple):
    """Whose points: a series', or those of a device scorer, whose value is its score."""

    device: str
    metric: str | None
    scorer: str | None = None


class FilePoints:
    """Collects the points of every series of one file."""

    def __init__(self) -> None:
        self.labels: dict[PointSource, dict[str, str]] = {}
        self._numbers: dict[PointSource, int] = {}
        self._number_of_key: dict[bytes, int] = {}
        self._moments: dict[PointSource, set[int]] = defaultdict(set)
        self._batches = [np.zeros(0, REPORT_POINT)]
        self._room = _HELD_POINTS

    def add(self, readings: Readings, output: Output) -> None:
        """A reading with no score, such as one that is out of range, is kept too, unless it was refused."""
        for record in output.anomalies:
            for metric in {record.metric, *(each.metric for each in record.contributors or ())}:
                self._moments[PointSource(record.device, metric)].update(moments_of(record))
        if not len(readings):
            return
        points = np.ones(len(readings), REPORT_POINT)
        points[list(POINT.names or ())] = to_points(readings, output.scores)
        points["reading"] = readings.value
        np.copyto(points["value"], readings.value, where=np.isnan(points["value"]))
        points["value"][[each.position for each in output.refusals if each.position is not None]] = np.nan
        used, index = np.unique(readings.index, return_inverse=True)
        points["series"] = np.array([self._number(readings.keys[key]) for key in used.tolist()])[index]
        self._hold(points)
        for scorer in output.rows:
            self._hold(self._device_points(points, readings, scorer, output))

    def take(self, sources: Iterable[PointSource]) -> dict[PointSource, Records]:
        """The points of each of these that has any, in order of time."""
        numbers = {each: self._numbers[each] for each in sources if each in self._numbers}
        points = np.concatenate(self._batches)
        points = self._thinned(points[np.isin(points["series"], list(numbers.values()))], len(numbers))
        found = {source: points[points["series"] == number] for source, number in numbers.items()}
        return {source: own for source, own in found.items() if len(own)}

    def sources(self) -> list[PointSource]:
        """In the order of their first readings."""
        return list(self._numbers)

    def _device_points(self, points: Records, readings: Readings, scorer: str, output: Output) -> Records:
        scored = np.isfinite(output.scorer_scores[scorer])
        own = points[scored]
        own["value"] = own["score"] = output.scorer_scores[scorer][scored]
        used, index = np.unique(readings.index[scored], return_inverse=True)
        sources = (PointSource(unpack_series(readings.keys[key])[0], None, scorer) for key in used.tolist())
        numbers = [self._numbers.setdefault(source, len(self._numbers)) for source in sources]
        own["series"] = np.array(numbers, np.int64)[index]
        return own

    def _number(self, key: bytes) -> int:
        if (number := self._number_of_key.get(key)) is None:
            device, metric, labels = unpack_series(key)
            source = PointSource(device, metric)
            number = self._number_of_key[key] = self._numbers.setdefault(source, len(self._numbers))
            if labels:
                self.labels[source] = dict(labels)
        return number

    def _hold(self, points: Records) -> None:
        self._batches.append(points)
        self._room -= len(points)
        if self._room < 0:
            self._batches = [self._thinned(np.concatenate(self._batches), len(self._numbers))]
            self._room = max(_HELD_POINTS, len(self._batches[0]))

    def _thinned(self, points: Records, series: int) -> Records:
        moments = {
            number: self._moments.get(source._replace(scorer=None), set())
            for source, number in self._numbers.items()
        }
        detail = detail_for(sum(map(len, moments.values())))
        return thinned(points, share_of(min(series, MOST_SERIES)), moments, detail)


def moments_of(record: Anomaly) -> list[int]:
    """The times at which a chart of the record's incident is looked at closely."""
    return [to_micros(time) for time in (record.since, record.time, record.peak_time) if time]


def share_of(series: int) -> int:
    """How many evenly spread points each of this many series gets."""
    return min(MOST_POINTS // max(series, 1), MOST_POINTS_A_SERIES)


def detail_for(moments: int) -> int:
    """How many readings are kept on each side of each of this many moments."""
    return min(_MOST_DETAIL // max(2 * moments, 1), _MOST_DETAIL_A_SIDE)


def thinned(points: Records, most: int, moments: dict[int, set[int]], detail: int) -> Records:
    """Each series' extremes, its ends, and the readings round its `moments`, in order of series and time."""
    points = points[np.isfinite(points["value"])]
    points = points[np.lexsort((points["time"], points["series"]))]
    keep = np.zeros(len(points), bool)
    keep[thin(points, most)] = True
    numbers, starts, counts = np.unique(points["series"], return_index=True, return_counts=True)
    keep[starts] = keep[starts + counts - 1] = True
    for number, start, count in zip(numbers.tolist(), starts.tolist(), counts.tolist(), strict=True):
        if count > most and (times := moments.get(number)):
            at: Ints = np.searchsorted(points["time"][start : start + count], list(times))
            keep[start + np.clip(at[:, None] + np.arange(-detail, detail + 1), 0, count - 1)] = True
    kept = points[keep]
    kept["weight"] = np.diff(np.cumsum(points["weight"])[keep], prepend=0)
    return kept
