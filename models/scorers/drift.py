"""Drift: a change so slow that every other scorer adapts to it."""

from typing import Any, ClassVar

import numpy as np

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.clipping import cap_by_latest
from offkilter.models.kernel import Record, Records, kernel, record
from offkilter.models.options import DAY
from offkilter.models.scorer import SeriesScorer, State

SMOOTHING = 48  # readings
PERIOD, PERIOD_TIME = 500, DAY // 3  # readings and µs that a period lasts at least
FIRST_PERIODS = 4  # so that a whole day has been seen, and its cycle is not a drift
MEMORY = 30  # periods
YOUTH_WIDENING = 6.0  # divided by the periods seen, widens the spread: a short random walk looks steady
LIMIT = 5.0  # spreads
# After this many readings this many spreads off, the new level is taken for the past mean.
ACCEPTED, ACCEPTED_READINGS = 7.0, 24
NEW_LEVEL = 16  # readings whose mean is that level
CLIMBING = 0.15  # of that distance; a reading further ahead of the smoothed value counts against it

SUMS = record(mean="f8", variance="f8")
DRIFT = record(
    count="i4",
    beyond="i4",
    smooth="f8",
    began="i8",
    periods="i4",
    filled="u4",
    current=SUMS,
    previous=SUMS,
    past=SUMS,
)


class Drift(SeriesScorer):
    """surprise = (smoothed value − its past mean) / its past standard deviation.

    The past leaves out this period and the one before, so that a drift does not become its own baseline.
    """

    kinds: ClassVar[tuple[str, str]] = ("drift", "drift")
    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ()
    limit: ClassVar[float] = LIMIT

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"drift": DRIFT}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        _score(state["drift"], steps, proposals)


@kernel
def _add(sums: Record, rate: float, mean: float, variance: float) -> None:
    change = mean - sums.mean
    sums.mean += rate * change
    sums.variance = (1 - rate) * (sums.variance + rate * change * change) + rate * variance


@kernel
def _score(drifts: Records, steps: Records, proposals: Records) -> None:
    for i in range(len(steps)):
        step, proposal = steps[i], proposals[i]
        drift = drifts[step.row]
        current, previous, past = drift.current, drift.previous, drift.past
        drift.count = min(drift.count + 1, SMOOTHING)
        drift.smooth += (step.tame - drift.smooth) / drift.count
        if drift.count <= NEW_LEVEL:
            past.mean = previous.mean = drift.smooth
        if drift.periods >= FIRST_PERIODS:
            proposal.expected = past.mean
            proposal.spread = max(
                np.sqrt(past.variance) * (1 + YOUTH_WIDENING / drift.periods), step.floor / 4
            )
            off = cap_by_latest(drift.smooth - past.mean, step.value - past.mean)
            proposal.surprise = off / proposal.spread
            is_climbing = (step.tame - drift.smooth) * off > CLIMBING * off * off
            has_arrived = abs(proposal.surprise) > ACCEPTED and not is_climbing
            drift.beyond = max(drift.beyond + (1 if has_arrived else -1), 0)
            if drift.beyond == ACCEPTED_READINGS:
                drift.count = drift.beyond = drift.filled = 0
                # Within a period of the last new level, or of the first scores, the variance is in doubt too.
                drift.periods = FIRST_PERIODS if drift.periods > FIRST_PERIODS else 0
        if drift.count < SMOOTHING:
            continue

        if drift.filled == 0:
            drift.began = step.time
        drift.filled += 1
        _add(current, 1 / drift.filled, drift.smooth, 0.0)
        if drift.filled >= PERIOD and step.time - drift.began >= PERIOD_TIME:
            if drift.periods:
                _add(past, 1 / min(drift.periods, MEMORY), previous.mean, previous.variance)
            previous.mean, previous.variance = current.mean, current.variance
            drift.filled = 0
            drift.periods += 1


SCORER = Drift
