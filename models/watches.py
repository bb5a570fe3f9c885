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
    note,
    note_noise,
    peak,
)


class Blend(NamedTuple):
    """limit = exp(margin + youth / √blocks) × common × Π (size / common)^weight, over four past sizes."""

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
    commons: float
    """And in sizes that one reading in ten passes."""
    record: Blend
    """For an error larger than any before."""
    large: Blend
    """For one far outside the bulk, even if it has happened before. The lower limit holds."""


NEVER = Blend(0.0, 0.0, 0.0, 0.0, math.inf, 0.0)
INSTANT = Watch(1.0, 5.0, 2.7, Blend(0.21, 0.69, 0.0, 0.8, 1.1, 0.67), NEVER)
QUICK = Watch(4.0, 2.0, 2.7, Blend(0.37, 0.91, 0.05, 0.24, 0.6, 0.53), Blend(0.0, 0.0, 0.15, 0.8, 1.52, 0.47))
SLOW = Watch(20.0, 1.2, 3.2, Blend(0.04, 0.27, 0.64, -0.3, 0.79, 0.0), NEVER)
SWELL = Watch(1.0, 1.2, 2.9, Blend(0.17, 0.26, 0.78, -0.24, 0.82, 0.41), NEVER)

FIRST_BLOCKS = 2  # before there is a limit
WARM_UP = FIRST_BLOCKS * BLOCK + 3
"""Readings before the first calibrated score."""
KURTOSIS_DOUBT, KURTOSIS_SLACK, KURTOSIS_COST = 28.0, 3.7, 2.5  # how fast heavy tails lose the noise limit
HABIT_COST = 100.0  # and frequent outliers, per unit of their share
GAUSSIAN_TAIL = 0.45  # log(rare / common)
# What makes a false alarm ten times rarer, as a logarithm: in Gaussian noise, and more per unit of tail beyond it.
DECADE, DECADE_PER_TAIL, DECADE_MOST = 0.035, 1.7, 0.7

WATCHED = record(mean="f8", tail=TAIL, noise=NOISE)

SIGHTING = record(
    score="f8",
    size="f8",  # of the error that has the score, signed
    memory="f8",  # of the watch that saw it
    below="f8",  # the band, as distances from the expected value
    above="f8",
)
"""The worst that any watch saw of one scorer at one step, at normal sensitivity. NaN where none has a limit."""


@kernel
def _blend(blend: Blend, tail: Record, side: int, common: float, rare: float) -> float:
    peaks = (
        blend.highest * (peak(tail, side, 0) - common)
        + blend.third * (peak(tail, side, 2) - common)
        + blend.fifth * (peak(tail, side, 4) - common)
    )
    return common + peaks + blend.rare * (rare - common) + blend.margin + blend.youth / math.sqrt(tail.blocks)


@kernel
def _set_limits(watch: Watch, state: Record, cadence: float, plain: bool) -> None:
    tail, noise = state.tail, state.noise
    common, rare = math.log(tail.common), math.log(tail.rare)
    # A series faster than one a minute has more chances to be wrong, and must not be wrong more often.
    decades = math.log10(MINUTE / cadence) if 0 < cadence < MINUTE else 0.0
    decade = min(DECADE + DECADE_PER_TAIL * max(rare - common - GAUSSIAN_TAIL, 0.0), DECADE_MOST)
    gaussian = math.inf
    if plain:
        doubt = KURTOSIS_DOUBT / math.sqrt(min(tail.blocks * BLOCK, NOISE_MEMORY))
        heavy = KURTOSIS_COST * max(noise.kurtosis + doubt - KURTOSIS_SLACK, 0.0)
        habit = HABIT_COST * max(noise.outliers - HABIT, 0.0)
        gaussian = OUTLIER / noise.unit * math.exp(min(heavy + habit + decades * DECADE, 20.0))
    for side in range(2):
        blend = min(
            _blend(watch.record, tail, side, common, rare), _blend(watch.large, tail, side, common, rare)
        )
        tail.limits[side] = min(
            max(math.exp(blend + decades * decade), watch.commons * tail.common), gaussian
        )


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

    `plain` says that the error is value − expected of one reading, which gives the band and may be Gaussian.
    An error of up to twice its excuse was to be expected at that time, and counts as none.
    """
    for i in range(len(steps)):
        step, proposal, sighting = steps[i], proposals[i], sightings[i]
        error = proposal.surprise * proposal.spread
        if not math.isfinite(error):
            continue
        state = states[step.row]
        tail = state.tail
        excused = 2 * tail.rare < abs(error) < 2 * excuses[i]
        if excused:
            error = 0.0
        size = error
        if watch.memory > 1:
            tame = 0.0 if excused else step.tame - proposal.expected
            size = state.mean = state.mean + (tame - state.mean) / watch.memory
        least = watch.resolutions * step.floor
        if tail.blocks >= FIRST_BLOCKS:
            above, below = max(tail.limits[0], least), max(tail.limits[1], least)
            # An average rings on after the event, so the reading itself must be off as well.
            backed = min(abs(size), 2 * abs(error)) if size * error > 0 else 0.0
            score = backed / (above if size > 0 else below)
            if not score <= sighting.score:
                sighting.score, sighting.size, sighting.memory = score, size, watch.memory
            if plain and not excused:
                sighting.below, sighting.above = below, above
        if plain:
            note_noise(state.noise, size)
        if note(tail, size):
            close_block(tail, least / 5, step.cadence)
            if plain:
                close_noise(state.noise, tail, least / 5)
            _set_limits(watch, state, step.cadence, plain)
