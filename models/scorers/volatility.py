"""How much a series moves from one reading to the next."""

from typing import Any, ClassVar

import numpy as np

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.kernel import Records, kernel, record
from offkilter.models.scorer import SeriesScorer, State

RECENT, USUAL = 16, 1000  # readings

MOTION = record(last="f8", recent="f4", usual="f4")


class Volatility(SeriesScorer):
    """surprise = recent mean |move| / usual mean |move| − 1, where that is above 0. It predicts no value."""

    kinds: ClassVar[tuple[str, str]] = ("pattern", "pattern")
    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ("distance",)

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"motion": MOTION}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        _score(state["motion"], steps, proposals)


@kernel
def _score(motions: Records, steps: Records, proposals: Records) -> None:
    for i in range(len(steps)):
        step, proposal = steps[i], proposals[i]
        motion = motions[step.row]
        if step.count:
            move = abs(step.tame - motion.last)
            motion.recent += (move - motion.recent) / min(step.count, RECENT)
            motion.usual += (move - motion.usual) / min(step.count, USUAL)
            proposal.spread = max(motion.usual, step.floor)
            proposal.surprise = max(motion.recent - motion.usual, 0.0) / proposal.spread
        motion.last = step.tame


SCORER = Volatility
