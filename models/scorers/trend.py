"""A sustained trend: small moves that never leave a band, but add up."""

from typing import Any, ClassVar

import numpy as np

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.kernel import Floats, Records, kernel
from offkilter.models.scorer import SeriesScorer, State
from offkilter.models.trend.line_fit import LINE, extend
from offkilter.models.trend.options import LookBack


class Trend(LookBack, SeriesScorer):
    """The surprise is the slope over the last `steps`, in standard errors, if it adds up to `change` or more.

    It scores a stretch of readings, so it has no expected value and no band.
    """

    kinds: ClassVar[tuple[str, str]] = ("drift", "drift")
    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ()
    limit: ClassVar[float] = 6.0  # standard errors, which plain noise all but never reaches

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"line": LINE, "window": self.window}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        _score(state["line"], state["window"], steps, proposals, self.least, self.threshold or 1.0)


@kernel
def _score(
    lines: Records,
    windows: Floats,
    steps: Records,
    proposals: Records,
    least: tuple[float, float],
    enough: float,
) -> None:
    for i in range(len(steps)):
        step = steps[i]
        line = lines[step.row]
        if extend(line, windows[step.row], step.tame, step.floor, least):
            size = abs(line.strength) if line.large >= 1 else min(abs(line.strength), enough * line.large)
            proposals[i].surprise = np.copysign(size, line.strength)


SCORER = Trend
