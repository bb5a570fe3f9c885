"""The long-run mean of a series, and how far values usually are from it."""

from typing import Any, ClassVar

import numpy as np

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.kernel import Records, kernel, record
from offkilter.models.options import DAY
from offkilter.models.scorer import SeriesScorer, State, propose

MEMORY = 1000  # readings
# Ratios of the spread to the mean change between readings. A series with a high ratio is like a random walk
# and has not yet shown its whole range, so its spread is widened, up to twice.
STEADY, WANDERING = 2.5, 5.5
FIRST_DAY = 100.0  # multiplies the spread for the first day, before a daily cycle could have shown itself

LEVEL = record(mean="f8", variance="f8", last="f8", move="f8")


class Level(SeriesScorer):
    """Expects the long-run mean, and so notices slow excursions that the other scorers adapt to."""

    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ("quick", "slow")

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"level": LEVEL}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        _score(state["level"], steps, proposals)


@kernel
def _score(levels: Records, steps: Records, proposals: Records) -> None:
    for i in range(len(steps)):
        step = steps[i]
        level = levels[step.row]
        if step.count >= 2:
            spread = np.sqrt(level.variance)
            wandering = (spread / max(level.move, step.floor) - STEADY) / (WANDERING - STEADY)
            widening = FIRST_DAY if step.count * step.cadence < DAY else 1 + min(max(wandering, 0.0), 1.0)
            propose(proposals[i], step, level.mean, spread * widening)
        if step.count:
            level.move += (abs(step.tame - level.last) - level.move) / min(step.count, MEMORY)
        level.last = step.tame
        rate, change = 1 / min(step.count + 1, MEMORY), step.tame - level.mean
        level.mean += rate * change
        level.variance = (1 - rate) * (level.variance + rate * change * change)


SCORER = Level
