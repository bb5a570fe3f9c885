"""Whether a series is rougher or smoother than it has been before."""

import math
from typing import Any, ClassVar

import numpy as np

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.envelope import FIRST_VIEW, LAG, envelope_of, overshoot, widen
from offkilter.models.kernel import TINY, Records, kernel, record
from offkilter.models.prefetch import prefetch_state
from offkilter.models.scorer import SeriesScorer, State
from offkilter.models.vectors import load, load_like, store, where

SHORT, LONG = 4, 64  # readings in the running means that a value's deviations are taken from
BEND, MOVE, SHORT_DEVIATION, LONG_DEVIATION = range(4)  # a bend is a second difference
# What each measure is the mean size of, and over how many readings.
_MEASURED = np.array([BEND] * 4 + [MOVE, SHORT_DEVIATION] + [LONG_DEVIATION] * 2, np.float32)
MEMORIES = (1, 4, 16, 64, 16, 16, 4, 16)

MOVEMENT = record(
    last="f8",
    move="f8",
    short="f8",
    long="f8",
    measures=("f4", len(MEMORIES)),
    envelope=envelope_of(len(MEMORIES), "f4"),
)

_RATES = 1 / np.array(MEMORIES, np.float32)


class Roughness(SeriesScorer):
    """surprise = how far a measure of its movement is outside its envelope, in widths of that.

    The envelopes are of the measures' square roots, so that a fall towards zero counts for more.
    """

    kinds: ClassVar[tuple[str, str]] = ("pattern", "pattern")
    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ("overshoot",)

    @property
    def span(self) -> int:
        return 2 * LAG

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"movement": MOVEMENT}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        _score(state["movement"], steps, proposals)


@kernel
def _score(movements: Records, steps: Records, proposals: Records) -> None:
    for i in range(len(steps)):
        step, proposal = steps[i], proposals[i]
        prefetch_state(movements, steps, i, movements.itemsize)
        own, least_rate = movements[step.row], 1 / (step.count + 1)
        move = step.tame - own.last if step.count else 0.0
        own.short += max(1 / SHORT, least_rate) * (step.tame + TINY - own.short)
        own.long += max(1 / LONG, least_rate) * (step.tame + TINY - own.long)
        if move == own.move == 0 and step.count >= FIRST_VIEW:
            proposal.spread = proposal.surprise = 0.0  # a value that rests or has frozen is judged by its run
            continue
        measures, of = load(own.measures, 0), load_like(_MEASURED, 0, own.measures)
        deviations = where(of == SHORT_DEVIATION, step.tame - own.short, step.tame - own.long)
        sizes = where(of == BEND, move - own.move, where(of == MOVE, move, deviations))
        own.last, own.move = step.tame, move
        measures += max(load_like(_RATES, 0, own.measures), least_rate) * (abs(sizes) + TINY - measures)
        store(own.measures, 0, measures)
        roots = math.sqrt(abs(measures))
        if step.count >= FIRST_VIEW:
            proposal.surprise, k = overshoot(own.envelope, roots, math.sqrt(step.floor))
            proposal.spread = max(own.envelope.high[k] ** 2 - own.envelope.low[k] ** 2, step.floor)
        widen(own.envelope, roots, step)


SCORER = Roughness
