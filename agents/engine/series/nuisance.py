"""Raises the bar for anomalies that a series has as a matter of course, to the scores that those have had."""

import math

from offkilter.models.kernel import Record, Records, kernel, record
from offkilter.models.options import DAY, HOUR, WEEK

MARGIN = 2.0  # times the second highest score that familiar readings have had, which is their bar
MOST = 20.0  # a higher score counts as this
GAP, READINGS = 6 * HOUR, 6  # scores within the longer of these are one event
MEMORY, MEMORY_READINGS = 6 * WEEK, 1_000  # for the bar to fade by e; the longer holds

# Brief anomalies are counted, and are a nuisance while the count is above `FREQUENT`. It fades by e in the
# shorter of that time and those readings.
FREQUENT, FREQUENT_TIME, FREQUENT_READINGS = 9, 3 * DAY, 4_000
BRIEF, PAUSE = 8, 20  # anomalous readings in one at most, and ordinary ones that end it

NUISANCE = record(time="i8", latest="f4", highest="f4", second="f4")
"""The scores of the events that a series' ordinary behaviour has raised."""

BURSTS = record(scores=NUISANCE, time="i8", count="f4", readings="i4")
"""Runs of anomalous readings in one direction. The last reading was at `time`, and its run has `readings`."""


@kernel
def bar(nuisance: Record, step: Record) -> float:
    if nuisance.second == 0:
        return 1.0
    memory = max(MEMORY, MEMORY_READINGS * step.cadence)
    return max(MARGIN * nuisance.second * math.exp((nuisance.time - step.time) / memory), 1.0)


@kernel
def note(nuisance: Record, step: Record, score: float) -> None:
    """An event raises the bar only once the next has begun, so that it cannot excuse itself."""
    elapsed = step.time - nuisance.time
    if elapsed > max(GAP, READINGS * step.cadence):
        fade = math.exp(-elapsed / max(MEMORY, MEMORY_READINGS * step.cadence))
        nuisance.second = fade * max(nuisance.second, min(nuisance.highest, nuisance.latest))
        nuisance.highest = fade * max(nuisance.highest, nuisance.latest)
        nuisance.time, nuisance.latest = step.time, 0.0
    nuisance.latest = max(nuisance.latest, min(score, MOST))


@kernel
def follow_bursts(both: Records, step: Record, score: float, direction: int) -> float:
    """Take an anomalous reading, and return its bar. That is 1 once the anomaly has outlasted a burst.

    `both` has the bursts upwards and downwards. The way back from one is part of it.
    """
    side = int(direction < 0)
    is_way_back = abs(step.time - both[1 - side].time) <= PAUSE * step.cadence
    bursts = both[1 - side if is_way_back else side]
    elapsed, bursts.time = abs(step.time - bursts.time), step.time
    bursts.count *= math.exp(-elapsed / min(FREQUENT_TIME, FREQUENT_READINGS * step.cadence))
    if elapsed > PAUSE * step.cadence:
        bursts.count, bursts.readings = bursts.count + 1, 0
    bursts.readings = min(bursts.readings + 1, BRIEF + 1)
    if bursts.readings > BRIEF:
        return 1.0
    note(bursts.scores, step, score)
    return bar(bursts.scores, step) if bursts.count > FREQUENT else 1.0
