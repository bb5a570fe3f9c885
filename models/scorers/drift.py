"""A change so slow that every other model takes it for the level."""

from typing import Any, ClassVar

import numpy as np

from offkilter.models.kernel import Records, kernel, record
from offkilter.models.options import DAY
from offkilter.models.scorer import SeriesScorer, State
from offkilter.models.watches import Watch

SMOOTHING = 48  # readings
PERIOD, PERIOD_TIME = 500, DAY // 3  # readings and µs that a period lasts at least
FIRST_PERIODS = 4  # so that a whole day has been seen, and its cycle is not a drift
MEMORY = 30  # periods
DOUBT = 6.0  # widens the spread by DOUBT / periods: a random walk looks steady over a short past
LIMIT = 5.0  # spreads

SUMS = record(count="f8", mean="f8", variance="f8")
DRIFT = record(smooth="f8", began="i8", periods="i8", current=SUMS, previous=SUMS, past=SUMS)


class Drift(SeriesScorer):
    """surprise = (smoothed value − its past mean) / its past standard deviation.

    The past leaves out this period and the one before, so that a drift does not become its own baseline.
    """

    kinds: ClassVar[tuple[str, str]] = ("drift", "drift")
    watches: ClassVar[tuple[Watch, ...]] = ()
    limit: ClassVar[float] = LIMIT

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"drift": DRIFT}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        _score(state["drift"], steps, proposals)


@kernel
def _score(drifts: Records, steps: Records, proposals: Records) -> None:
    for i in range(len(steps)):
        step, proposal = steps[i], proposals[i]
        drift = drifts[step.row]
        current, previous, past = drift.current, drift.previous, drift.past
        drift.smooth += (step.tame - drift.smooth) / min(step.count + 1, SMOOTHING)
        if drift.periods >= FIRST_PERIODS:
            proposal.expected = past.mean
            proposal.spread = max(np.sqrt(past.variance) * (1 + DOUBT / drift.periods), step.floor / 4)
            # An average rings on after the event, so the reading itself must be off as well.
            off, now = drift.smooth - past.mean, 2 * (step.value - past.mean)
            proposal.surprise = (
                min(off, max(now, 0.0)) if off > 0 else max(off, min(now, 0.0))
            ) / proposal.spread

        if current.count == 0:
            drift.began = step.time
        current.count += 1
        rate, change = 1 / current.count, drift.smooth - current.mean
        current.mean += rate * change
        current.variance = (1 - rate) * (current.variance + rate * change * change)
        if current.count >= PERIOD and step.time - drift.began >= PERIOD_TIME:
            if drift.periods:
                rate, change = 1 / min(drift.periods, MEMORY), previous.mean - past.mean
                past.mean += rate * change
                past.variance = (1 - rate) * (
                    past.variance + rate * change * change
                ) + rate * previous.variance
            previous.mean, previous.variance = current.mean, current.variance
            current.count = 0
            drift.periods += 1


SCORER = Drift
