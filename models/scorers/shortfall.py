"""Whether an amount, such as traffic, is a small fraction of what it usually is at this hour."""

import math
from typing import Any, ClassVar

import numpy as np

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.kernel import Record, Records, kernel, record
from offkilter.models.kinds import precedent
from offkilter.models.kinds.precedent import PRECEDENT
from offkilter.models.options import HOUR, MINUTE
from offkilter.models.prefetch import CACHE_LINE, prefetch_state
from offkilter.models.scorer import SeriesScorer, State
from offkilter.models.seasons.tables import days_to_weekend

SMOOTHING = 5 * MINUTE  # the memory of the smoothed amount
OFFSET = 3.0  # steps of the sensor that are added to every value, as a share of a small count means little
VISITS = 6  # that a slot remembers
ORDINARY = 1.4  # the factor by which an hour can ordinarily be off; a mature slot learns no more than that
LASTING = 12  # hours in a row that are further off, after which the profile is learnt anew
SLOTS = 48  # the hours of a weekday, then those of a weekend's day

# A fall's depth is ln(usual / amount). It is anomalous past MARGIN times the deepest of earlier days.
LEAST_LIMIT, MOST_DEPTH = math.log(3), math.log(100)
MARGIN, FIRST_DAYS = 1.3, 3

PROFILE = record(
    hour="i8",  # of the latest reading, in local time
    smooth="f4",
    lowest="f4",  # that the level has been in that hour; 0 before the first reading
    usual="f4",  # the least of the slots for that hour and its two neighbours; 0 if its own is empty
    spread="f4",  # the error that scores 1, over `usual`; 0 while it is not known
    run="i2",  # hours in a row that were far off, signed
    hours="i2",  # that had a `usual`, in the open day
    depth="f4",  # the deepest fall in them
    depths=PRECEDENT,  # of earlier days
    slots=("f4", SLOTS),  # each one's usual low, so that a nightly restart is ordinary; 0 until seen
    visits=("u1", SLOTS),
)


class Shortfall(SeriesScorer):
    """error = usual × (1 − √(usual / value)), for a series that is never negative and is below its usual.

    Where noise grows with the amount, a fall to nothing is a small error beside those of the busiest hours.
    And if it takes an hour, the scorers that predict each reading follow it down. This error goes on growing
    as the value nears zero.
    """

    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ()
    limit: ClassVar[float] = 1.0
    surprise_memory: ClassVar[float] = 1.0

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"profile": PROFILE}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        _score(state["profile"], steps, proposals)


@kernel
def _slot(hour: int) -> int:
    return hour % 24 + 24 * (days_to_weekend(hour * HOUR)[0] <= 0)


@kernel
def _limit(depths: Record) -> float:
    return max(precedent.limit(depths, MARGIN, FIRST_DAYS), LEAST_LIMIT)


@kernel
def _learn_depth(profile: Record, elapsed: int) -> None:
    """A day does not end during a fall, which would then be its own precedent."""
    depth = min(math.log(np.float64(profile.usual) / profile.lowest), MOST_DEPTH)
    profile.depth, profile.hours = max(profile.depth, depth), min(profile.hours + elapsed, 24)
    if profile.hours == 24 and depth < math.log(ORDINARY):
        was_reported = profile.depth > _limit(profile.depths)
        precedent.note(profile.depths, profile.depth, was_reported, profile.hour * HOUR)
        limit = _limit(profile.depths)
        profile.spread = math.expm1(limit / 2) if limit < MOST_DEPTH else 0.0
        profile.depth = profile.hours = 0


@kernel
def _learn_slot(profile: Record) -> None:
    slot = _slot(profile.hour)
    if not profile.slots[slot]:
        profile.slots[slot], profile.visits[slot] = profile.lowest, 1
        return
    factor = np.float64(profile.lowest) / profile.slots[slot]
    side = 1 if factor > ORDINARY else -1 if factor < 1 / ORDINARY else 0
    profile.run = profile.run + side if profile.run * side > 0 else side
    visits = profile.visits[slot] = min(profile.visits[slot] + 1, VISITS)
    most = ORDINARY ** (VISITS / visits)
    profile.slots[slot] *= min(max(factor, 1 / most), most) ** (1 / visits)
    if abs(profile.run) == LASTING:
        profile.slots[:] = profile.run = 0


@kernel
def _open_hour(profile: Record, hour: int) -> None:
    """Its neighbours count too, so that a day's work may begin a little late or end a little early."""
    profile.hour, profile.lowest, profile.usual = hour, math.inf, profile.slots[_slot(hour)]
    for neighbour in hour - 1, hour + 1:
        profile.usual = min(profile.usual, profile.slots[_slot(neighbour)] or profile.usual)


@kernel
def _score(profiles: Records, steps: Records, proposals: Records) -> None:
    for i in range(len(steps)):
        step, proposal = steps[i], proposals[i]
        prefetch_state(profiles, steps, i, CACHE_LINE)
        if step.low < 0 or step.holiday or not step.cadence:
            continue
        profile, hour, offset = profiles[step.row], step.local // HOUR, OFFSET * step.floor
        if hour != profile.hour or not profile.lowest:
            if profile.usual:
                _learn_depth(profile, abs(hour - profile.hour))
            if profile.lowest:
                _learn_slot(profile)
            _open_hour(profile, hour)
        amount, usual = max(step.tame, 0.0) + offset, np.float64(profile.usual)
        # One low reading is left to the other scorers, and the first good one ends a shortfall.
        level, rate = max(profile.smooth, amount), min(step.cadence / SMOOTHING, 1.0)
        profile.smooth = rate * amount + (1 - rate) * (profile.smooth or amount)
        profile.lowest = min(profile.lowest, level)
        if usual and profile.spread:
            proposal.expected, proposal.spread = max(usual - offset, 0.0), profile.spread * usual
            factor = min(max(usual / level, 1.0), math.exp(MOST_DEPTH))
            proposal.surprise = (1 - math.sqrt(factor)) / profile.spread


SCORER = Shortfall
