"""How often a machine starts. One that cycles far more often than ever is failing, or has too much to do."""

import math

from offkilter.models.kernel import Record, kernel, record
from offkilter.models.kinds import precedent
from offkilter.models.kinds.precedent import PRECEDENT
from offkilter.models.kinds.view import CYCLING, suspect
from offkilter.models.options import DAY

MEMORY = 4  # cycles in the geometric mean of their lengths
MARGIN, FIRST_DAYS = 2.25, 4  # times the fastest pace of at least so many days is still normal
SLOWED = 1.5  # the period counts as at least the latest cycle over this, so that a repair shows at once
RELEASE = 0.6  # a pace that has passed its limit stays a fault down to this share of it
LONGEST_DAY = 3 * DAY  # so a new pace that lasts is learnt in two such days

PACE = record(
    began="f8",  # the series' age when the open cycle began; 0 before the first
    day_began="f8",
    period="f4",  # the mean, in µs; 0 before the first
    latest="f4",  # the length of the last cycle
    fastest="f4",  # the highest rate in the open day, in cycles a day
    is_fault="?",
    rates=PRECEDENT,  # the same of earlier days
)


@kernel
def _limit(pace: Record) -> float:
    return precedent.limit(pace.rates, MARGIN, FIRST_DAYS)


@kernel
def end_cycle(pace: Record, age: float, time: int) -> None:
    """A day goes on while the pace is up, or a slow rise would be its own precedent."""
    length, is_first = age - pace.began, not pace.began
    pace.began = age
    if is_first or not length > 0:
        pace.day_began = age
        return
    pace.period = pace.period * math.pow(length / pace.period, 1 / MEMORY) if pace.period else length
    pace.latest, pace.fastest = length, max(pace.fastest, DAY / pace.period)
    is_ordinary = pace.rates.count < FIRST_DAYS or DAY / pace.period <= pace.rates.largest
    if age - pace.day_began >= (DAY if is_ordinary else LONGEST_DAY):
        precedent.note(pace.rates, pace.fastest, pace.fastest > _limit(pace), time)
        pace.day_began, pace.fastest = age, 0.0


@kernel
def assess(pace: Record, age: float, view: Record) -> None:
    if pace.period:
        period = max(pace.period, max(pace.latest, age - pace.began) / SLOWED)
        score = DAY / period / _limit(pace)
        pace.is_fault = score > (RELEASE if pace.is_fault else 1.0)
        score = max(score, 1.01) if pace.is_fault else score
        suspect(view, CYCLING, score, 1, math.nan, period, DAY / pace.rates.largest)
