"""Readings with their bands and scores, downsampled to what a chart can show."""

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.schemas.readings import Readings
from offkilter.models.kernel import Floats, Ints, Records, record

POINT = record(series="i8", time="i8", value="f8", expected="f8", lower="f8", upper="f8", score="f8")

# Time is cut into spans. Each keeps its lowest reading, its highest, and the one with the highest score.
_KEPT_PER_SPAN = 3


def to_points(readings: Readings, scores: Records | None) -> Records:
    """One `POINT` a reading, all of series 0."""
    points = np.zeros(len(readings), POINT)
    points["time"] = readings.time
    for column in "value", "expected", "lower", "upper", "score":
        points[column] = np.nan if scores is None else scores[column]
    if scores is None:
        points["value"] = readings.value
    else:  # the engine may have corrected a wrong clock
        np.copyto(points["time"], scores["time"], casting="unsafe", where=np.isfinite(scores["time"]))
    return points


def thin(points: Records, most: int) -> Ints:
    """The positions of at most `most` points of each series, in order of series and time.

    Those with no value are left out. No extreme is lost, so a spike shows however long the series is.
    """
    order = np.lexsort((points["time"], points["series"]))
    order = order[np.isfinite(points["value"][order])]
    if not len(order):
        return order
    starts, counts = _runs(points["series"][order])
    time = points["time"][order].astype(float)
    elapsed = time - np.repeat(time[starts], counts)
    length = np.repeat(elapsed[starts + counts - 1] + 1, counts)
    spans = max(most // _KEPT_PER_SPAN, 1)
    span = np.minimum(elapsed / length * spans, spans - 1).astype(np.int64)
    span += np.repeat(np.arange(len(starts)) * spans, counts)
    keep = np.repeat(counts <= most, counts)
    value = points["value"][order]
    for column in (value, -value, points["score"][order]):
        keep[_peaks(column, span)] = True
    return order[keep]


def _runs(keys: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal keys starts, and its length."""
    starts = np.flatnonzero(np.diff(keys, prepend=keys[0] - 1))
    return starts, np.diff(starts, append=len(keys))


def _peaks(column: Floats, span: Ints) -> NDArray[np.intp]:
    """The position of the first highest entry of each span."""
    column = np.where(np.isfinite(column), column, -np.inf)
    starts, counts = _runs(span)
    highest = np.flatnonzero(column == np.repeat(np.maximum.reduceat(column, starts), counts))
    return highest[_runs(span[highest])[0]]
