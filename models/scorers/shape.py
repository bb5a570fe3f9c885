"""Whether the last few readings have a shape that the series has had before."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.kernel import Record, Records, kernel, record
from offkilter.models.prefetch import prefetch_state
from offkilter.models.scorer import SeriesScorer, State

HISTORY, WINDOW = 256, 16  # points that are kept, and that make a shape
EARLIER = HISTORY - 2 * WINDOW  # the shapes that the latest is compared with, none of which overlaps it
FIRST_POINTS = 4 * WINDOW  # before the first search
SEARCH_READINGS = 8  # the least between two searches, which keeps a reading cheap
CODES = 127  # on either side of the middle; a point is stored in a byte
HEADROOM = 1.25  # times the series' range, that the codes span when they are scaled
LATEST_POINTS, LATEST_SHARE = 4, 2.0  # a distance counts up to this many times that of the last few points
USUAL_MEMORY = 200  # searches
REPEATING = (
    0.45  # a series repeats its shapes if their distances are usually under this share of their relief
)
IDLE_SEARCHES = 4  # times as far apart, in a series that does not

SHAPES = record(
    middle="f8",  # the value of code 0
    unit="f8",  # and of one step of the code
    total="f8",  # of the readings in the open point
    filled="i4",
    points="i4",
    distance="f4",  # of the last search, in the series' units
    usual="f4",  # the recent mean of that
    relief="f4",  # and of the standard deviation within a shape
    searches="i4",
    codes=("i1", HISTORY),  # a ring buffer
)


class Shape(SeriesScorer):
    """surprise = the distance from the latest 16 points to the nearest earlier 16, over its usual size.

    The distance is a root mean square, so this is a left matrix profile over the last 256 points. It predicts
    no value, and is never surprised by a series that does not repeat its shapes, such as noise.
    """

    kinds: ClassVar[tuple[str, str]] = ("pattern", "pattern")
    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ("distance",)

    stride: Annotated[int, Field(ge=1, le=10_000)] = 1
    """The readings whose mean is one point."""
    centre: bool = True
    """Compare shapes whatever their levels."""

    @property
    def basis(self) -> str:
        return f"{self.stride} {self.centre}"

    @property
    def span(self) -> int:
        return (WINDOW + 1) * self.stride + SEARCH_READINGS

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"shapes": SHAPES}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        _score(state["shapes"], steps, proposals, self.stride, self.centre)


@kernel
def _score(all_shapes: Records, steps: Records, proposals: Records, stride: int, centre: bool) -> None:
    points, distances = np.empty(HISTORY, np.float32), np.empty(EARLIER, np.float32)
    between = max(SEARCH_READINGS // stride, 1)
    for i in range(len(steps)):
        step, proposal = steps[i], proposals[i]
        shapes = all_shapes[step.row]
        prefetch_state(all_shapes, steps, i, all_shapes.itemsize)
        shapes.total += step.tame
        shapes.filled += 1
        if shapes.filled == stride:
            _add_point(shapes, shapes.total / stride, step)
            due = between if _repeats(shapes) else IDLE_SEARCHES * between
            if shapes.points >= FIRST_POINTS and shapes.points % due == 0:
                shapes.distance = _search(shapes, centre, points, distances) * shapes.unit
                shapes.searches = min(shapes.searches + 1, USUAL_MEMORY)
                shapes.usual += (shapes.distance - shapes.usual) / shapes.searches
                shapes.relief += (points[-WINDOW:].std() * shapes.unit - shapes.relief) / shapes.searches
        if not _repeats(shapes):
            proposal.spread = proposal.surprise = 0.0
        elif shapes.searches:
            proposal.spread = max(shapes.usual, shapes.unit, step.floor / 2)
            proposal.surprise = shapes.distance / proposal.spread


@kernel
def _repeats(shapes: Record) -> bool:
    return shapes.usual <= REPEATING * shapes.relief


@kernel
def _add_point(shapes: Record, point: float, step: Record) -> None:
    low, high = min(step.low, point), max(step.high, point)
    unit = max(HEADROOM * (high - low) / (2 * CODES), step.floor / 16)
    if abs(point - shapes.middle) >= CODES * shapes.unit or shapes.unit > 3 * unit:
        middle = (low + high) / 2
        for at in range(HISTORY):
            code = (shapes.middle - middle + shapes.codes[at] * shapes.unit) / unit
            shapes.codes[at] = round(min(max(code, -CODES), CODES))
        shapes.middle, shapes.unit = middle, unit
    shapes.codes[shapes.points % HISTORY] = round((point - shapes.middle) / shapes.unit)
    shapes.points = shapes.points + 1 if shapes.points < 2**30 - 1 else 2**29
    shapes.total, shapes.filled = 0.0, 0


@kernel
def _search(
    shapes: Record, centre: bool, points: NDArray[np.float32], distances: NDArray[np.float32]
) -> float:
    """The distance in codes. `points` and `distances` are room to work in."""
    oldest = shapes.points % HISTORY
    for at in range(HISTORY - oldest):
        points[at] = shapes.codes[np.uint32(oldest + at)]
    for at in range(oldest):
        points[np.uint32(HISTORY - oldest + at)] = shapes.codes[at]
    offset_weight = np.float32(centre / WINDOW)
    for start in range(EARLIER):
        total = squares = np.float32(0)
        for at in range(WINDOW):
            gap = points[start + at] - points[HISTORY - WINDOW + at]
            total += gap
            squares += gap * gap
        distances[start] = squares - offset_weight * total * total
    # A distance and its place are compared as one integer, which the processor does eight at a time.
    best = np.int32(2**31 - 1)
    for start in range(max(HISTORY - shapes.points, 0), EARLIER):
        best = min(best, np.int32(np.int32(distances[np.uint32(start)]) * HISTORY + start))
    nearest, offset, latest = best % HISTORY, 0.0, 0.0
    for at in range(WINDOW):
        offset += offset_weight * (points[nearest + at] - points[HISTORY - WINDOW + at])
    for at in range(WINDOW - LATEST_POINTS, WINDOW):
        latest += (points[nearest + at] - points[HISTORY - WINDOW + at] - offset) ** 2
    return min(math.sqrt(distances[nearest] / WINDOW), LATEST_SHARE * math.sqrt(latest / LATEST_POINTS))


SCORER = Shape
