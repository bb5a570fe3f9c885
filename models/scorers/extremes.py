"""Whether a series is higher or lower than it has been before."""

from typing import Any, ClassVar

import numpy as np

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.envelope import FIRST_VIEW, LAG, envelope_of, overshoot, widen
from offkilter.models.kernel import TINY, Records, kernel, record
from offkilter.models.prefetch import prefetch_state
from offkilter.models.scorer import SeriesScorer, State
from offkilter.models.vectors import load, load_like, store

MEMORIES = (1, 4, 16, 64)  # readings in each running mean
USUAL = 1000  # readings in the mean that an excursion is measured from

LEVELS = record(usual="f8", means=("f8", len(MEMORIES)), envelope=envelope_of(len(MEMORIES), "f8"))

_RATES = 1 / np.array(MEMORIES)


class Extremes(SeriesScorer):
    """surprise = how far a running mean of the values is outside its envelope, in widths of that.

    So it notices slow excursions, which the scorers that predict each reading adapt to.
    """

    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ("overshoot",)

    @property
    def span(self) -> int:
        return 2 * LAG

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"levels": LEVELS}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        _score(state["levels"], steps, proposals)


@kernel
def _score(all_levels: Records, steps: Records, proposals: Records) -> None:
    for i in range(len(steps)):
        step, proposal = steps[i], proposals[i]
        prefetch_state(all_levels, steps, i, all_levels.itemsize)
        levels = all_levels[step.row]
        means, envelope, least_rate = load(levels.means, 0), levels.envelope, 1 / (step.count + 1)
        means += max(load_like(_RATES, 0, levels.means), least_rate) * (step.tame + TINY - means)
        store(levels.means, 0, means)
        if step.count >= FIRST_VIEW:
            proposal.surprise, k = overshoot(envelope, means, step.floor)
            proposal.expected = levels.usual
            proposal.spread = max(envelope.high[k] - envelope.low[k], step.floor)
        levels.usual += max(1 / USUAL, least_rate) * (step.tame + TINY - levels.usual)
        widen(envelope, means, step)


SCORER = Extremes
