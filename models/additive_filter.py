"""The `additive` scorer's Kalman filter, over a level, a slope and the weights of regressors.

Its covariances are in units of the observation noise's variance, which it estimates as it goes.
"""

import math
from typing import Any

import numpy as np

from offkilter.models.kernel import Floats, Record, kernel, record

LEVEL, SLOPE, FIRST_WEIGHT = range(3)

OUTLIER = 3.0  # spreads; a larger error counts as this much
LASTING = 3  # outliers in a row on one side, after which the level is free to jump
# An error updates the noise's variance only if the state's uncertainty inflates it by less.
MAX_INFLATION = 4.0
MEMORY = 200  # errors that the variance averages
# Log(`level_noise`) moves by RATE / the errors so far, counted up to MEMORY.
NOISE_RATE, NOISE_MEMORY = 1.5, 75
MIN_LEVEL_NOISE, MAX_LEVEL_NOISE = 1e-8, 10.0


def filter_type(size: int, **more: Any) -> np.dtype[Any]:
    return record(
        errors="i8",  # the number that `variance` rests on
        variance="f8",  # of the observation noise
        level_noise="f8",  # the variance of the level's change in one step
        slope_ratio="f8",  # the same for the slope, as a share of `level_noise`
        last="f8",  # the last error, in spreads
        run="i8",  # outliers in a row, signed
        **more,
        weights=("f8", size),
        process_noise=("f8", size),  # the variance of each weight's change in one step
        covariance=("f8", (size, size)),
    )


@kernel
def advance(model: Record, steps: float) -> None:
    """The filter's time update, over this many steps."""
    size, covariance = len(model.weights), model.covariance
    model.weights[LEVEL] += steps * model.weights[SLOPE]
    for i in range(size):
        covariance[LEVEL, i] += steps * covariance[SLOPE, i]
    for i in range(size):
        covariance[i, LEVEL] += steps * covariance[i, SLOPE]
        covariance[i, i] += steps * model.process_noise[i]
    covariance[LEVEL, LEVEL] += steps * model.level_noise
    covariance[SLOPE, SLOPE] += steps * model.level_noise * model.slope_ratio


@kernel
def predict(model: Record, regressors: Floats, gain: Floats) -> tuple[float, float]:
    """The predicted value, and its error's variance as a multiple of the noise's. Also fills `gain`."""
    value, variance = 0.0, 0.0
    for i in range(len(regressors)):
        total = 0.0
        for j in range(len(regressors)):
            total += model.covariance[i, j] * regressors[j]
        gain[i] = total
        value += model.weights[i] * regressors[i]
        variance += total * regressors[i]
    return value, 1 + max(variance, 0.0)


@kernel
def correct(model: Record, gain: Floats, error: float, factor: float, limit: float) -> None:
    """The measurement update. An error beyond `limit` is treated as noisier, so it has less effect."""
    side = 0 if abs(error) <= limit else 1 if error > 0 else -1
    model.run = model.run + side if model.run * side > 0 else side
    share = (limit / abs(error) if side else 1.0) / factor
    for i in range(len(gain)):
        model.weights[i] += gain[i] * share * error
        for j in range(len(gain)):
            model.covariance[i, j] -= gain[i] * gain[j] * share
    if abs(model.run) >= LASTING:
        model.covariance[LEVEL, LEVEL] += min(OUTLIER * abs(error) / limit, 1e3) ** 2
        model.run = 0
    if factor < MAX_INFLATION * (1 + model.level_noise):
        model.errors += 1
        counted = min(max(error, -limit), limit) / math.sqrt(factor)
        model.variance += (counted**2 - model.variance) * max(2 / (model.errors + 1), 1 / MEMORY)
        # Positively correlated errors mean that the level adapts too slowly, and alternating ones too
        # quickly.
        now = counted / math.sqrt(model.variance) if model.variance > 0 else 0.0
        push = NOISE_RATE * now * model.last / min(model.errors + 10, NOISE_MEMORY)
        model.level_noise, model.last = (
            min(max(model.level_noise * math.exp(push), MIN_LEVEL_NOISE), MAX_LEVEL_NOISE),
            now,
        )
