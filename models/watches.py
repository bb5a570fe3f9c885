"""The ways of watching a scorer's errors, each with a limit that the series' own history sets.

A limit is a weighted geometric mean of past sizes, so it has the signal's units and follows the weight of its
tail. The weights were fitted to public labelled sets while generated noise was kept quiet.
"""

import math
from typing import NamedTuple

from offkilter.models.kernel import Floats, Record, Records, kernel, record
from offkilter.models.options import MINUTE
from offkilter.models.tails import (
    BLOCK,
    HABIT,
    NOISE,
    NOISE_MEMORY,
    OUTLIER,
    TAIL,
    close_block,
    close_noise,
    kurtosis,
    note,
    note_noise,
    peak,
)


class Blend(NamedTuple):
    """limit = exp(margin + youth / blocks) × common × Π (size / common)^weight, over four past sizes."""

    highest: float
    third: float
    fifth: float
    rare: float
    margin: float
    youth: float


class Watch(NamedTuple):
    memory: float
    """Readings that the error is averaged over."""
    resolutions: float
    """The least limit, in steps of the sensor."""
    spreads: float
    """And in the scorer's own spreads, which keeps plain noise quiet while there is little history."""
    record: Blend
    """For an error larger than any before."""
    large: Blend
    """For one far outside the bulk, even if it has happened before. The lower limit holds."""


NEVER = Blend(0.0, 0.0, 0.0, 0.0, math.inf, 0.0)
INSTANT = Watch(1.0, 4.0, 4.3, Blend(0.22, 0.6, 0.0, 0.73, 1.41, 2.1), NEVER)
"""One reading."""
QUICK = Watch(4.0, 1.5, 2.9, Blend(0.34, 0.8, 0.0, 0.1, 0.98, 2.1), Blend(0.08, 0.0, 0.0, 0.98, 1.32, 1.6))
"""A few readings together, which heavy-tailed noise seldom throws the same way."""
RANGE = Watch(4.0, 1.5, 2.2, Blend(0.15, 1.23, 0.57, -0.1, 0.36, 1.8), NEVER)
"""The same, past where the series has been before."""
SLOW = Watch(20.0, 1.05, 1.05, Blend(0.0, 0.0, 0.31, 0.0, 0.93, 8.0), NEVER)
"""A small error that lasts."""
SWELL = Watch(1.0, 1.05, 0.9, Blend(0.09, 0.28, 1.02, -0.16, 0.6, 1.8), NEVER)
"""A statistic that is already an average."""

FIRST_BLOCKS = 2  # before there is a limit
WARM_UP = FIRST_BLOCKS * BLOCK + 3
"""Readings before the first calibrated score."""
# Plain noise has a limit in standard deviations. Its logarithm grows by these:
KURTOSIS_COST = 2.5  # per unit of kurtosis over what Gaussian noise can show, which is
KURTOSIS_SLACK, KURTOSIS_CHANCE = 3.12, 5.0  # the first + the second / √readings
NOISE_YOUTH = 2.0  # / blocks, while the deviation is not well known
HABIT_COST = 100.0  # per unit of the share of outliers
GAUSSIAN_TAIL = 0.45  # log(rare / common)
# What makes a false alarm ten times rarer, as a logarithm: in Gaussian noise, and per unit of tail beyond it.
DECADE, DECADE_PER_TAIL, DECADE_MOST = 0.035, 1.7, 0.7

WATCHED = record(mean="f8", standing="f8", tail=TAIL, noise=NOISE)
"""`mean` is learnt from. `standing` is scored: the same mean, but quick to fade once a fault has ended."""

SIGHTING = record(
    score="f8",
    size="f8",  # of the error that has the score, signed
    memory="f8",  # of the watch that saw it
    below="f8",  # the band, as distances from the expected value
    above="f8",
)
"""The worst that any watch saw of one scorer at one step, at normal sensitivity. NaN if none has a limit."""


@kernel
def backed(mean: float, error: float) -> float:
    """A mean of errors rings on after the event, so it counts only up to twice the latest one."""
    return min(mean, max(2 * error, 0.0)) if mean > 0 else max(mean, min(2 * error, 0.0))


@kernel
def _blend(blend: Blend, tail: Record, side: int, common: float, rare: float) -> float:
    peaks = (
        blend.highest * (peak(tail, side, 0) - common)
        + blend.third * (peak(tail, side, 2) - common)
        + blend.fifth * (peak(tail, side, 4) - common)
    )
    return common + peaks + blend.rare * (rare - common) + blend.margin + blend.youth / tail.blocks


@kernel
def _set_limits(watch: Watch, state: Record, cadence: float, plain: bool) -> None:
    tail, noise = state.tail, state.noise
    common, rare = math.log(tail.common), math.log(tail.rare)
    # A series faster than one a minute has more chances to be wrong, and must not be wrong more often.
    decades = math.log10(MINUTE / cadence) if 0 < cadence < MINUTE else 0.0
    decade = min(DECADE + DECADE_PER_TAIL * max(rare - common - GAUSSIAN_TAIL, 0.0), DECADE_MOST)
    gaussian = math.inf
    if plain:
        slack = KURTOSIS_SLACK + KURTOSIS_CHANCE / math.sqrt(min(tail.blocks * BLOCK, NOISE_MEMORY))
        heavy = KURTOSIS_COST * max(kurtosis(noise) - slack, 0.0) + NOISE_YOUTH / tail.blocks
        habit = HABIT_COST * max(noise.outliers - HABIT, 0.0)
        gaussian = OUTLIER / noise.unit * math.exp(min(heavy + habit + decades * DECADE, 20.0))
    for side in range(2):
        blend = min(
            _blend(watch.record, tail, side, common, rare), _blend(watch.large, tail, side, common, rare)
        )
        tail.limits[side] = min(math.exp(blend + decades * decade), gaussian)


@kernel
def look(
    watch: Watch,
    plain: bool,
    states: Records,
    steps: Records,
    proposals: Records,
    excuses: Floats,
    sightings: Records,
) -> None:
    """Score each error against the watch's limit, keep the sighting if it is the worst, and learn.

    `plain` says that the error is value − expected of one reading, which may be Gaussian.
    An error of up to twice its excuse was to be expected at that time, and counts as none.
    """
    for i in range(len(steps)):
        step, proposal, sighting = steps[i], proposals[i], sightings[i]
        error = proposal.surprise * proposal.spread
        if not math.isfinite(error):
            continue
        state = states[step.row]
        tail = state.tail
        excused = min(2 * tail.rare, tail.limits[int(error < 0)]) < abs(error) < 2 * excuses[i]
        if excused:
            error = 0.0
        size = learnt = error
        carried = state.standing * (watch.memory - 1)
        if watch.memory > 1:
            tame = 0.0 if excused else step.tame - proposal.expected
            learnt = state.mean = state.mean + (tame - state.mean) / watch.memory
            size = state.standing = state.standing + (tame - state.standing) / watch.memory
        least = watch.resolutions * step.floor
        if tail.blocks >= FIRST_BLOCKS:
            lowest = max(least, watch.spreads * proposal.spread)
            above, below = max(tail.limits[0], lowest), max(tail.limits[1], lowest)
            limit = above if size > 0 else below
            score = abs(backed(size, error)) / limit
            if abs(size) > limit * max(2 * score, 1.0):
                state.standing /= 2
            if not score <= sighting.score:
                sighting.score, sighting.size, sighting.memory = score, size, watch.memory
            if not excused:  # the band holds the errors that would have left this watch under its limit
                above = max(above * watch.memory - carried, above / 2)
                below = max(below * watch.memory + carried, below / 2)
                sighting.above = sighting.above if sighting.above < above else above
                sighting.below = sighting.below if sighting.below < below else below
        if plain:
            note_noise(state.noise, learnt)
        if note(tail, learnt):
            close_block(tail, step.floor * watch.resolutions / 5, step.cadence)
            if plain:
                close_noise(state.noise, tail, step.floor * watch.resolutions / 5)
            _set_limits(watch, state, step.cadence, plain)
