"""The interface of a scorer: state columns, and a step that scores a reading and then learns from it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.kernel import Floats, Record, Records, kernel, record
from offkilter.models.options import Options

State = Mapping[str, Records]
"""A scorer's state columns by name, each with one row for each series (or device). A new row is all zeros."""

STEP = record(
    row="i8",  # of the series, in the state columns
    count="i8",  # readings of this series before this one
    time="i8",  # µs since 1970 UTC, never falling within a series
    local="i8",  # the same on the clock of the configured time zone
    cadence="f8",  # the usual µs between readings; 0 until there are two
    value="f8",  # finite, and within ±LARGEST
    tame="f8",  # the value to learn from: an extreme outlier is clipped, unless it persists
    floor="f8",  # the least spread that makes sense, given the sensor's resolution; above 0
    low="f8",  # low and high: the range of `tame` over recent weeks, before this reading
    high="f8",
    holiday="?",  # the local day is one of the configured holidays
)
"""One reading as a series scorer sees it. Steps come in order, and a row may repeat in a batch."""

PROPOSAL = record(
    expected="f8",  # the prediction, made before seeing the value
    spread="f8",  # the standard deviation of its error
    surprise="f8",  # the signed error, in spreads or a similar unit
    season="f8",  # the part of the value that repeats, 0 on average; NaN from a scorer that has none
)
"""A scorer's prediction of one reading, and its error. All NaN while it has no prediction."""

AHEAD = record(
    row="i8",
    steps="i8",  # readings after the last one seen, from 1
    time="i8",
    local="i8",
    floor="f8",
    stand_in="i8",  # µs from a holiday to the same time on the day that it is expected to be like; else 0
)
"""One point to forecast."""


def new_state(columns: Mapping[str, np.dtype[Any]]) -> State:
    """Empty state for one series or device, to run a scorer outside the engine."""
    return {name: np.zeros(1, dtype) for name, dtype in columns.items()}


class Scorer(Options, ABC):
    """A model with its options. It holds no state: that is in columns, which the engine owns."""

    version: ClassVar[int] = 1
    """The version of the columns' meaning. State that was stored by an earlier version goes through
    `migrate`.
    """

    kinds: ClassVar[tuple[str, str]] = ("spike", "dip")
    """The kind of incident that it opens, upwards and downwards."""

    n_sigma: PositiveFloat | None = None
    """A surprise past this is anomalous. Without it, the series' own history sets the threshold."""

    def __eq__(self, other: object) -> bool:
        """Compare options only. Pydantic would also compare the weights that have been loaded."""
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    @property
    def threshold(self) -> float | None:
        """The surprise that scores 1, or None to have it calibrated."""
        return self.n_sigma

    @property
    def published(self) -> bool:
        """Whether the options fix its threshold, in which case it behaves exactly as its published method
        does.
        """
        return self.threshold is not None

    @property
    def basis(self) -> str:
        """Whatever gives the columns their meaning apart from their types, such as a hash of the weights.

        After a restart with other options, the state is kept if this and the types are unchanged.
        """
        return ""

    def migrate(self, version: int, state: State) -> State:
        """Bring columns stored by an earlier version up to this one."""
        raise NotImplementedError(f"no migration from version {version}")


class SeriesScorer(Scorer):
    """A scorer that treats each series separately, and takes the steps of many series in one call."""

    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ("instant", "quick")
    """The statistics of its errors that calibration sets thresholds on, unless the options fix the threshold.
    """
    limit: ClassVar[float] = math.inf
    """For a scorer with no `statistics`, the surprise that scores 1 at normal sensitivity."""
    surprise_memory: ClassVar[float] = math.inf
    """And the readings that its surprise is a mean of. At 1, an incident lasts for as long as it fires."""

    @property
    def span(self) -> int:
        """For a scorer that judges a whole stretch of readings, how many can be in it. Otherwise 0."""
        return 0

    @property
    def has_season(self) -> bool:
        return type(self).season is not SeriesScorer.season

    @classmethod
    def has_forecasts(cls) -> bool:
        return cls.forecast is not SeriesScorer.forecast

    @abstractmethod
    def columns(self) -> dict[str, np.dtype[Any]]:
        """The type of one row of each column, such as `np.dtype(("f8", 60))` for a window."""

    @abstractmethod
    def score(self, state: State, steps: Records, proposals: Records) -> None:
        """For each step in order: fill in its proposal, then learn from it."""

    def forecast(self, state: State, ahead: Records) -> tuple[Floats, Floats] | None:
        """Values and spreads for `ahead`, which is indexed [series, point] with the points in order of time.

        NaN where this scorer has no forecast, and None if it never forecasts. It must not change the state.
        """
        return None

    def season(self, state: State, ahead: Records) -> Floats | None:
        """What its proposals' `season` will be at these points. The ensemble's forecasts build on it."""
        return None

    def notes(self, state: State, row: int) -> list[str]:
        """What it has found out about a series, in plain words."""
        return []


@kernel
def propose(proposal: Record, step: Record, expected: float, spread: float) -> None:
    """surprise = (value − expected) / spread, with the spread never under the sensor's floor.

    An infinite surprise says that the model has failed, and the engine then starts it afresh.
    """
    proposal.expected = expected
    proposal.spread = max(spread, step.floor)
    sound = np.isfinite(expected) and np.isfinite(spread)
    proposal.surprise = (step.value - expected) / proposal.spread if sound else np.inf
