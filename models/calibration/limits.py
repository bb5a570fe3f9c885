"""The limit of a statistic, from the sizes that it has had in this series. The weights are fitted.

    ln(limit / p90) = the least, over a few formulas, of Σ weight × term

One formula can follow the highest peaks, for an error unlike any before, while another follows the bulk, for
an error that is far out even if it has happened before. For a statistic that tracks its noise, the last
formula is 5.25σ, widened as far as the noise is not Gaussian. The network may not overrule that one.
"""

import math

import numpy as np
from numpy.typing import NDArray

from offkilter.models.calibration.tail_statistics import (
    BLOCK,
    NOISE_MEMORY,
    RARE_OUTLIERS,
    kurtosis,
    log_peak,
)
from offkilter.models.kernel import Record, kernel
from offkilter.models.options import MINUTE
from offkilter.models.vectors import Vector, load, total, with_lane

TERMS = (
    "constant",
    "tail",  # ln(p99 / p90)
    "highest",  # ln(peak / p90) of the highest, the third and the fifth highest peak
    "third",
    "fifth",
    "youth",  # 1 / blocks seen
    "immaturity",  # 1 / √(blocks seen)
    # log10 of the readings a minute, above one: a faster series has more chances of a false alarm. Then the
    # same times the tail, as a heavy tail makes rare errors larger.
    "speed",
    "speed_tail",
    # The rest are 0 unless the statistic tracks its noise.
    "deviation",  # ln(σ / p90)
    "kurtosis",  # above what a sample of Gaussian noise can show
    "outliers",  # their share of the readings, in percent, beyond the share that is still rare
)
FORMULAS = 3
GAUSSIAN_TAIL = 0.45  # ln(p99 / p90) of Gaussian noise
KURTOSIS_ERROR = 2 * math.sqrt(24)  # over √readings: two standard errors of a Gaussian sample's kurtosis
MOST_NOISE_TERM = 5.0

Terms = NDArray[np.float32]
NoiseTerms = tuple[float, float, float]


@kernel
def terms_of(shared: Vector, tail: Record, side: int, log_p90: float) -> Vector:
    """All the terms for errors upwards (side 0) or downwards."""
    for at in range(3):
        shared = with_lane(shared, 2 + at, np.float32(log_peak(tail, side, 2 * at) - log_p90))
    return shared


@kernel
def shared_terms(like: Vector, tail: Record, cadence: float, noise: NoiseTerms) -> tuple[Vector, float]:
    """The terms that are the same for both sides, in a vector like this one, and ln(p90)."""
    log_p90 = math.log(tail.p90)
    heaviness = math.log(tail.p99) - log_p90
    speed = math.log10(np.float32(MINUTE / cadence)) if 0 < cadence < MINUTE else 0.0
    speed_tail = speed * min(max(heaviness - GAUSSIAN_TAIL, 0.0), 1.0)
    age = 1 / tail.blocks, 1 / math.sqrt(tail.blocks)
    terms = (1.0, np.float64(heaviness), 0.0, 0.0, 0.0, *age, speed, speed_tail, *noise)
    for at in range(len(TERMS)):
        like = with_lane(like, at, np.float32(terms[at]))
    return like, log_p90


@kernel
def noise_terms(noise: Record, tail: Record) -> NoiseTerms:
    chance = KURTOSIS_ERROR / math.sqrt(min(tail.blocks * BLOCK, NOISE_MEMORY))
    return (
        -math.log(noise.unit * np.float64(tail.p90)),
        min(max(kurtosis(noise) - 3 - chance, 0.0), MOST_NOISE_TERM),
        min(100 * max(noise.outliers - RARE_OUTLIERS, 0.0), MOST_NOISE_TERM),
    )


@kernel
def set_limits(weights: Terms, lane: int, tail: Record, cadence: float, noise: NoiseTerms) -> None:
    """`weights` is a field indexed [lane, formula, term]."""
    (shared, log_p90), last = shared_terms(load(weights, 0), tail, cadence, noise), np.float32(0)
    for side in range(2):
        terms, least = terms_of(shared, tail, side, log_p90), np.float32(math.inf)
        for formula in range(FORMULAS):
            last = total(load(weights, lane * FORMULAS + formula) * terms)
            least = min(least, last)
        tail.limits[side] = tail.p90 * math.exp(least)
        tail.records[side] = tail.p90 * math.exp(np.float32(log_peak(tail, side, 0) - log_p90))
    tail.last_limit = tail.p90 * math.exp(last)
