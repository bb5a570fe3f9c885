"""Where a series stays in the long run."""

from typing import Any, ClassVar

import numpy as np

from offkilter.models.kernel import Records, kernel, record
from offkilter.models.scorer import SeriesScorer, State, propose
from offkilter.models.watches import QUICK, SLOW, Watch

MEMORY = 1000  # readings

LEVEL = record(mean="f8", variance="f8")


class Level(SeriesScorer):
    """Expects the long-run mean, and so notices values that other models follow all the way out."""

    watches: ClassVar[tuple[Watch, ...]] = (QUICK, SLOW)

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
            propose(proposals[i], step, level.mean, np.sqrt(level.variance))
        rate, change = 1 / min(step.count + 1, MEMORY), step.tame - level.mean
        level.mean += rate * change
        level.variance = (1 - rate) * (level.variance + rate * change * change)


SCORER = Level
