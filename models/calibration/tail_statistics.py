"""Running statistics of a signal's size: two quantiles, the highest peaks, and the moments of its noise.

Each reading is only counted and compared, in `lanes.py`. The statistics are updated once per block of them.
"""

import math

import numpy as np

from offkilter.models.kernel import Record, kernel, record
from offkilter.models.options import DAY, WEEK

BLOCK = 16  # readings. Peaks enter the threshold one block late, or a steady rise would keep raising it
PEAKS = 5
PEAK_MEMORY, PEAK_MEMORY_TIME = 20_000, 2 * WEEK  # a peak decays by a factor of e in the longer of these
LOG_UNITS = 128  # peaks are stored as 16-bit integers: 128 × their natural logarithm
NO_PEAK = -32_000  # in log units
QUANTILE_STEP = 0.01  # added to a quantile's logarithm for each reading above it, once the series is mature
# By the number of blocks seen: a young series takes larger steps.
_QUANTILE_STEPS = np.array([max(4 / (BLOCK * (blocks + 0.5)) ** 0.8, QUANTILE_STEP) for blocks in range(128)])
# What p90 and p99 are multiplied by, indexed [blocks seen, readings of the block that were above it].
_P90_FACTORS = np.exp(np.outer(_QUANTILE_STEPS, np.arange(BLOCK + 1) - 0.1 * BLOCK))
_P99_FACTORS = np.exp(np.outer(3 * _QUANTILE_STEPS, np.arange(BLOCK + 1) - 0.01 * BLOCK))
MAX_PEAK_RISE = round(LOG_UNITS * math.log(30))  # or one wild value would hide all later anomalies
OTHER_SIDE = round(LOG_UNITS * math.log(0.5))  # a peak in one direction counts half in the other
# A block is calm if all of it is under `CALM_SHARE` × p90. The statistics start afresh after calm blocks that
# last longer than a weekend, or twice as long as the history before them, as after a rough start.
CALM_SHARE, CALM_TIME, CALM_BLOCKS = 0.5, 3 * DAY, 8
CALM_SETBACK = 4  # taken off the count of calm blocks for each block that is not calm

CADENCE_MEMORY = 8  # blocks

TAIL = record(
    limits=("f4", 2),  # the sizes that score 1, upwards and downwards; 0 while they are not known
    last_limit="f4",  # by the last formula alone
    records=("f4", 2),  # the highest peaks so far, as sizes
    highest=("f4", 2),  # the largest sizes in the current block
    p90="f4",  # the size that one reading in 10 exceeds
    p99="f4",  # the size that one reading in 100 exceeds
    cadence="f4",  # the recent mean, in µs; 0 until a block has closed
    blocks="i4",
    calm="i4",  # the count of calm blocks
    filled="u1",  # readings in the current block
    over_p90="u1",
    over_p99="u1",
    pending=("i2", 2),  # the last block's peaks, in log units, which have yet to enter `peaks`
    peaks=("i2", (2, PEAKS)),  # in log units, highest first
)

NOISE_MEMORY = 3_000  # readings
# In standard deviations. Gaussian noise passes it twice in 10⁷ readings, and an 8σ spike 997 times in 1,000.
OUTLIER = 5.25
NO_NOISE = 1e-4  # added to the moments, in steps of the sensor, so that a flat signal has a kurtosis of 3
RARE_OUTLIERS = 0.003  # while outliers are a smaller share than this, a block with one is left out as a fault
LONGEST_FAULT = 8  # the most blocks in a row that are left out
# A longer fault is learnt, as it may be the new normal. It is unlearnt if the earlier noise returns for
# `RECOVERY_RATIO` times as many blocks, unless that would take `MAX_RECOVERY` blocks or more.
RECOVERY_RATIO, MAX_RECOVERY = 2, 400
GAUSSIAN_KURTOSIS = 3.5  # noise with a lower kurtosis is taken to be Gaussian
ROUTINE_OUTLIERS = 0.008  # the share of outliers above which they are part of the signal

NOISE = record(
    unit="f4",  # 1 / the root mean square, without outliers
    second="f4",  # moments in that unit; the second is under 1 where the sensor's resolution sets the unit
    fourth="f4",
    outliers="f4",  # their share of the readings
    squares="f4",  # this and the next two are sums over the current block
    fourths="f4",
    outlying="f4",
    skipped="i2",  # blocks in a row that were left out as a fault
    recovery="i2",  # quiet blocks still needed before a long fault is unlearnt
    unit_before="f4",  # `unit` before that fault, or 0 if there is none
)


@kernel
def _to_log_units(size: float) -> int:
    return int(min(max(LOG_UNITS * math.log(size), NO_PEAK), -NO_PEAK) - NO_PEAK + 0.5) + NO_PEAK


@kernel
def close_block(tail: Record, floor: float, cadence: float, every: int) -> None:
    """Update the quantiles and the peaks from a full block, which holds one reading in `every`.

    Each quantile moves in proportion to the readings above it, less the number that there should have been.
    """
    tail.cadence += (cadence - tail.cadence) / (CADENCE_MEMORY if tail.cadence else 1)
    cadence *= every
    ceiling = max(tail.highest[0], tail.highest[1], floor)
    tail.calm = tail.calm + 1 if ceiling < CALM_SHARE * tail.p90 else max(tail.calm - CALM_SETBACK, 0)
    if tail.calm >= CALM_BLOCKS and tail.calm >= min(CALM_TIME / BLOCK / cadence, 2 * tail.blocks / 3):
        tail.blocks = tail.calm = 0
    if tail.blocks == 0:
        tail.p99 = ceiling
        tail.p90 = tail.p99 / 1.4
        tail.peaks[:] = tail.pending[:] = NO_PEAK
    else:
        age = min(tail.blocks, len(_QUANTILE_STEPS) - 1)
        # Large readings come in runs, which could push a quantile above all of them.
        common = tail.p90 * _P90_FACTORS[age, tail.over_p90]
        rare = tail.p99 * _P99_FACTORS[age, tail.over_p99]
        tail.p90 = max(min(common, max(tail.p90, ceiling)), floor)
        tail.p99 = max(min(rare, max(tail.p99, ceiling)), tail.p90)
    tail.blocks = tail.blocks + 1 if tail.blocks < 2**30 else 2**29
    pace = LOG_UNITS * BLOCK * min(1 / PEAK_MEMORY, cadence / PEAK_MEMORY_TIME)
    fade = int(tail.blocks * pace) - int((tail.blocks - 1) * pace)
    for side in range(2):
        latest = _to_log_units(max(tail.highest[side], floor))
        if tail.blocks > 2 and latest > tail.peaks[side, 0] + MAX_PEAK_RISE:
            latest = min(latest, max(tail.peaks[side, 0], _to_log_units(tail.p99)) + MAX_PEAK_RISE)
        # If the next block is higher, this one was only the rising side of the same peak.
        entering = tail.pending[side] if tail.pending[side] >= latest or tail.blocks == 2 else NO_PEAK
        tail.pending[side], tail.highest[side] = latest, 0.0
        for rank in range(PEAKS):
            peak = max(tail.peaks[side, rank] - fade, NO_PEAK)
            tail.peaks[side, rank], entering = max(peak, entering), min(peak, entering)
    tail.filled = tail.over_p90 = tail.over_p99 = 0


@kernel
def log_peak(tail: Record, side: int, rank: int) -> float:
    """The logarithm of the peak of this rank. A young series has few peaks, and gives its lowest."""
    rank = min(rank, max(tail.blocks - 2, 0) // 2)
    while rank and tail.peaks[side, rank] == NO_PEAK:
        rank -= 1
    return max(tail.peaks[side, rank], tail.peaks[1 - side, rank] + OTHER_SIDE) / LOG_UNITS


@kernel
def close_noise(noise: Record, tail: Record, highest: float, floor: float) -> None:
    """Update the moments, after `close_block`. `highest` is the largest size in the block."""
    if noise.unit_before:
        noise.recovery += RECOVERY_RATIO if highest * noise.unit_before > OUTLIER else -1
        noise.unit_before *= noise.recovery < MAX_RECOVERY
    if tail.blocks == 1 or (noise.unit_before and noise.recovery == 0):
        noise.unit = 2 / tail.p99 if tail.blocks == 1 else noise.unit_before
        noise.second, noise.fourth, noise.outliers, noise.unit_before, noise.skipped = 1.0, 3.0, 0.0, 0.0, 0
    elif (
        noise.outlying
        and noise.outliers < RARE_OUTLIERS
        and noise.skipped < LONGEST_FAULT
        and tail.blocks > 4
    ):
        noise.outliers += (noise.skipped == 0) / min(BLOCK * tail.blocks, NOISE_MEMORY)
        noise.skipped += 1
        if noise.skipped == LONGEST_FAULT and not noise.unit_before and kurtosis(noise) < GAUSSIAN_KURTOSIS:
            noise.unit_before, noise.recovery = noise.unit, RECOVERY_RATIO * LONGEST_FAULT
    else:
        noise.skipped = noise.skipped if noise.outlying else 0
        rate = max(1 / (tail.blocks - 0.5), BLOCK / NOISE_MEMORY)
        noise.outliers += rate * (noise.outlying / BLOCK - noise.outliers)
        # An outlier counts as an ordinary reading, and for more as outliers become routine.
        weight = min(1 + 400 * max(noise.outliers - ROUTINE_OUTLIERS, 0.0), OUTLIER**2)
        growth = 1 + rate * ((noise.squares + weight * noise.outlying) / BLOCK - 1)
        noise.second += rate * (noise.squares / BLOCK / max(growth, 1.0) - noise.second)
        noise.fourth += rate * (noise.fourths / BLOCK / max(growth, 1.0) ** 2 - noise.fourth)
        noise.unit /= math.sqrt(growth)
    noise.unit = min(noise.unit, 1 / floor)
    noise.squares = noise.fourths = noise.outlying = 0.0


@kernel
def kurtosis(noise: Record) -> float:
    """The kurtosis of the noise: 3 for Gaussian noise, and for a flat signal."""
    return (noise.fourth + 3 * NO_NOISE) / (noise.second**2 + NO_NOISE)
