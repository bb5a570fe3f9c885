"""A cycle with a period of its own, such as a compressor's.

Autocorrelation proposes a period. A template is then learned over the phase, and a loop keeps the phase
locked to the readings. The cycle counts as found only while the template predicts what comes next.
"""

import math

import numpy as np

from offkilter.models.kernel import Record, kernel, record
from offkilter.models.options import DAY, WEEK
from offkilter.models.seasons.calendar import LARGEST, WILD, clip

SAMPLES = 128  # in the search's history; when it is full they are merged in pairs, to span twice the time
FIRST_LOOK = 48  # samples; an early search, for series that take months to fill the history
FIRST_DEPTH = 8  # merges before the first search starts over, which reaches periods of 10,000 readings
LEAST_DEPTH = 5  # the same for later ones; every second goes one deeper, every fourth two, and so on
LIKENESS = 0.45  # the least autocorrelation at a period
RISE = 0.5  # and how far above the lowest before it, which rules out mere smoothness
KNOTS = 64  # the most points in a template
MEMORY = 8  # cycles that the template averages
SPREAD_MEMORY = 24  # readings, at least, that a knot's spread averages
LEARNING = 2  # cycles before errors are measured
TRIAL = 5  # cycles before the verdict
TRIAL_READINGS = 40  # and readings
FOUND = 0.6  # share of the variance left by the template, under which the cycle is found
LOST = 0.85  # and over which it is given up
PULL = 0.7  # share of a cycle's phase error that is corrected

CYCLE = record(
    # The search.
    due="i8",  # when the open sample ends
    total="f8",
    count="f8",
    origin="f8",
    stride="i8",  # µs a sample; 0 to start over
    filled="i8",
    depth="i8",
    searches="i8",
    # The cycle on trial, or found.
    period="f8",  # µs; 0 if there is none
    found="i8",
    time="i8",
    phase="f8",  # from 0 to 1
    knots="i8",
    cycles="i8",
    readings="i8",  # whose errors were measured
    level="f8",
    trend="f8",  # of the level, in a cycle
    variance="f8",  # of errors
    plain="f8",  # the same without the template
    run="f8",  # cycles for which errors have been wild, signed
    lag="f8",  # Σ error × slope over this cycle
    grip="f8",  # Σ slope²
    template=("f4", KNOTS),
    ratio=("f4", KNOTS),  # of each knot's variance to `variance`
    history=("f4", SAMPLES),
)


@kernel
def expect(cycle: Record, step: Record) -> tuple[float, float]:
    """The prediction and its spread, which is 0 if there is no view. Then the reading is learned."""
    expected, spread = _track(cycle, step) if cycle.period else (math.nan, 0.0)
    if cycle.found:
        return expected, spread
    if step.cadence:
        if cycle.stride == 0 or step.time >= cycle.due:
            _sample(cycle, step)
        cycle.total += step.tame - cycle.origin
        cycle.count += 1
    return math.nan, 0.0


@kernel
def foresee(cycle: Record, time: int) -> tuple[float, float]:
    """The prediction and its spread for a later time."""
    knot, after, share = _place(cycle, cycle.phase + (time - cycle.time) / cycle.period)
    shape = (1 - share) * cycle.template[knot] + share * cycle.template[after]
    return cycle.level + shape, _spread(cycle, knot, after, share)


@kernel
def _place(cycle: Record, phase: float) -> tuple[int, int, float]:
    """The knots on either side of a phase, and how far it is from the first to the second."""
    position = (phase - math.floor(phase)) * cycle.knots
    knot = min(int(position), cycle.knots - 1)
    return knot, knot + 1 if knot + 1 < cycle.knots else 0, position - knot


@kernel
def _spread(cycle: Record, knot: int, after: int, share: float) -> float:
    ratio = (1 - share) * cycle.ratio[knot] + share * cycle.ratio[after]
    return max(math.sqrt(cycle.variance * ratio), 1e-300)


@kernel
def _track(cycle: Record, step: Record) -> tuple[float, float]:
    elapsed = (step.time - cycle.time) / cycle.period
    cycle.time = step.time
    cycle.phase += elapsed
    cycle.level += cycle.trend * min(elapsed, 1.0)
    if cycle.phase >= 1:
        _turn(cycle)
        if not cycle.period:
            return math.nan, 0.0
    knot, after, share = _place(cycle, cycle.phase)
    slope = np.float64(cycle.template[after]) - cycle.template[knot]
    shape = cycle.template[knot] + share * slope
    expected, spread = cycle.level + shape, _spread(cycle, knot, after, share)

    turn = min(step.cadence / cycle.period, 0.25)  # a reading's share of a cycle
    error = step.value - expected
    limit = WILD * max(spread, step.floor) if cycle.found else math.inf
    side = 0 if abs(error) <= limit else 1 if error > 0 else -1
    cycle.run = cycle.run + side * turn if cycle.run * side > 0 else side * turn
    counted = clip(error, limit)
    if abs(cycle.run) > 1:
        cycle.level += clip(error, abs(step.tame - expected))
        cycle.run = 0.0
    if cycle.cycles >= LEARNING:
        cycle.readings += 1
        rate = max(1 / cycle.readings, min(turn / MEMORY, 0.01))
        cycle.variance += rate * (counted * counted - cycle.variance)
        cycle.plain += rate * ((clip(error, limit + abs(shape)) + shape) ** 2 - cycle.plain)
    if cycle.cycles:
        cycle.level += turn * counted
        cycle.trend += turn * (counted / 4 - cycle.trend / MEMORY)
        cycle.lag += clip(error, limit + 2 * abs(slope)) * slope
        cycle.grip += slope * slope

    visit = min(turn * cycle.knots, 1.0)  # a reading's share of one pass over a knot
    rate = visit / min(cycle.cycles + 1, MEMORY)
    ratio = min(max(counted * counted / max(cycle.variance, step.floor**2), 0.01), KNOTS)
    for at, weight in ((knot, 1 - share), (after, share)):
        cycle.template[at] = clip(cycle.template[at] + rate * weight * counted, LARGEST)
        if cycle.readings:
            pace = max(min(visit / MEMORY, 1 / SPREAD_MEMORY), visit / (cycle.cycles + 2))
            cycle.ratio[at] += weight * pace * (ratio - cycle.ratio[at])
    return expected, spread


@kernel
def _turn(cycle: Record) -> None:
    """At the end of a cycle: correct the phase and period by least squares, and judge the template."""
    cycle.phase -= math.floor(cycle.phase)
    cycle.cycles += 1
    if cycle.grip > 0:
        behind = clip(cycle.lag / cycle.grip / cycle.knots, 0.2)
        cycle.phase += PULL * behind
        cycle.period *= 1 - behind / min(cycle.cycles + 2, 2 * MEMORY)
    cycle.lag = cycle.grip = 0.0
    mean = 0.0
    for knot in range(cycle.knots):
        mean += cycle.template[knot] / cycle.knots
    for knot in range(cycle.knots):
        cycle.template[knot] -= mean
    cycle.level += mean
    if cycle.cycles >= TRIAL and cycle.readings >= TRIAL_READINGS:
        if cycle.variance < (LOST if cycle.found else FOUND) * cycle.plain:
            cycle.found = 1
        else:
            if cycle.found:
                cycle.stride = cycle.searches = 0
            cycle.period, cycle.found = 0.0, 0


@kernel
def _sample(cycle: Record, step: Record) -> None:
    """End the open sample. A gap repeats it, and a long gap starts the search over."""
    if cycle.stride and step.time - cycle.due > SAMPLES // 4 * cycle.stride:
        cycle.stride = 0
    while cycle.stride and step.time >= cycle.due:
        cycle.history[cycle.filled] = clip(cycle.total / cycle.count, LARGEST)
        cycle.filled += 1
        if cycle.filled in (FIRST_LOOK, SAMPLES) and not cycle.period:
            _propose(cycle, step)
        if cycle.filled == SAMPLES:
            for at in range(SAMPLES // 2):
                cycle.history[at] = (cycle.history[2 * at] + cycle.history[2 * at + 1]) / 2
            cycle.filled, cycle.depth, cycle.stride = SAMPLES // 2, cycle.depth + 1, 2 * cycle.stride
            deepest = LEAST_DEPTH + math.log2(cycle.searches & -cycle.searches or 1)
            if cycle.depth > (deepest if cycle.searches else FIRST_DEPTH):
                cycle.stride, cycle.searches = 0, cycle.searches + 1
        cycle.due += cycle.stride
    # The first few gaps may give a cadence that does not last.
    if cycle.stride == 0 or (cycle.depth == 0 and not 0.5 < cycle.stride / step.cadence < 2):
        cycle.stride = max(round(step.cadence), 2)
        cycle.due = step.time + cycle.stride // 2
        cycle.origin, cycle.filled, cycle.depth = step.tame, 0, 0
    cycle.total = cycle.count = 0.0


@kernel
def _propose(cycle: Record, step: Record) -> None:
    """Put the period that the history suggests on trial, unless the calendar covers it."""
    period = _period(cycle) * cycle.stride
    if period == 0 or abs(period / DAY - 1) < 0.03 or abs(period / WEEK - 1) < 0.03:
        return
    cycle.period, cycle.time, cycle.level = period, step.time, step.tame
    cycle.knots = min(max(round(period / step.cadence), 2), KNOTS)
    cycle.phase = 0.0
    cycle.cycles = cycle.readings = 0
    cycle.trend = cycle.variance = cycle.plain = cycle.run = cycle.lag = cycle.grip = 0.0
    cycle.template[:] = 0
    cycle.ratio[:] = 1


@kernel
def _period(cycle: Record) -> float:
    """In samples: the first strong peak of the autocorrelation, refined on its multiples. 0 if none."""
    count = cycle.filled - 1
    values, likeness = np.empty(count), np.zeros(2 * count // 3 + 2)
    mean = slope = squares = 0.0
    for at in range(count):
        values[at] = np.float64(cycle.history[at]) + cycle.history[at + 1]  # widens a narrow peak
        mean += values[at] / count
        slope += values[at] * (at - (count - 1) / 2) * 12 / (count**3 - count)
    for at in range(count):
        values[at] -= mean + slope * (at - (count - 1) / 2)
        squares += values[at] ** 2
    if squares <= 1e-10 * count * (mean**2 + (slope * count) ** 2):  # float32's rounding is no cycle
        return 0.0
    for at in range(count):
        later = values[at:]
        for lag in range(min(len(likeness), len(later))):
            likeness[lag] += later[0] * later[lag]
    for lag in range(len(likeness)):
        likeness[lag] *= count / (count - lag) / squares

    best, lowest = 0, 1.0
    for lag in range(2, count // 3 + 2):
        lowest = min(lowest, likeness[lag - 1])
        is_peak = likeness[lag - 1] < likeness[lag] >= likeness[lag + 1]
        bar = 1.25 * likeness[best] if best else LIKENESS  # a multiple must be clearly better
        if is_peak and likeness[lag] > max(bar, lowest + RISE):
            best = lag
    period, multiple = float(best), 1
    while best and multiple * period < len(likeness) - 3:
        lag = round(multiple * period)
        lag += int(likeness[lag + 1] > likeness[lag]) - int(likeness[lag - 1] > likeness[lag])
        before, here, after = likeness[lag - 1], likeness[lag], likeness[lag + 1]
        if here < max(before, after, LIKENESS / 2) or before + after >= 2 * here:
            break
        period = (lag + (after - before) / (2 * (2 * here - before - after))) / multiple
        multiple += 1
    return period
