"""A Kalman filter over a level, a slope and the weights of regressors, in units of the error's variance."""

import math
from typing import Any

import numpy as np

from offkilter.models.kernel import Floats, Record, kernel, record

LEVEL, SLOPE, FIRST_WEIGHT = range(3)

WILD = 3.0  # spreads; a larger error counts as this much
LASTING = 3  # wild errors in a row on one side, after which the level is free to follow
KNOWN = 4.0  # an error tells of the noise only if the weights' doubt multiplies its variance by less
MEMORY = 200  # errors that the variance averages
AGILITY_RATE, AGILITY_MEMORY = 1.5, 75  # its logarithm moves by rate / errors so far, up to that many
LEAST_AGILITY, MOST_AGILITY = 1e-8, 10.0


def filter_type(size: int, **more: Any) -> np.dtype[Any]:
    return record(
        errors="i8",  # that have told of the noise
        variance="f8",
        agility="f8",  # variance of the level's change in a step
        bend="f8",  # the slope's, as a share of that
        last="f8",  # the last error, in spreads
        run="i8",
        **more,
        weights=("f8", size),
        wander=("f8", size),  # variance of each regressor's change of weight in a step
        doubt=("f8", (size, size)),
    )


@kernel
def advance(model: Record, steps: float) -> None:
    size, doubt = len(model.weights), model.doubt
    model.weights[LEVEL] += steps * model.weights[SLOPE]
    for i in range(size):
        doubt[LEVEL, i] += steps * doubt[SLOPE, i]
    for i in range(size):
        doubt[i, LEVEL] += steps * doubt[i, SLOPE]
        doubt[i, i] += steps * model.wander[i]
    doubt[LEVEL, LEVEL] += steps * model.agility
    doubt[SLOPE, SLOPE] += steps * model.agility * model.bend


@kernel
def predict(model: Record, line: Floats, gain: Floats) -> tuple[float, float]:
    """The value for a line of regressors, and its error's variance as a multiple of the noise's."""
    value, doubt = 0.0, 0.0
    for i in range(len(line)):
        total = 0.0
        for j in range(len(line)):
            total += model.doubt[i, j] * line[j]
        gain[i] = total
        value += model.weights[i] * line[i]
        doubt += total * line[i]
    return value, 1 + max(doubt, 0.0)


@kernel
def correct(model: Record, gain: Floats, error: float, factor: float, limit: float) -> None:
    """Learn from the error of `predict`. One beyond `limit` is treated as noisier, so it teaches little."""
    side = 0 if abs(error) <= limit else 1 if error > 0 else -1
    model.run = model.run + side if model.run * side > 0 else side
    share = (limit / abs(error) if side else 1.0) / factor
    for i in range(len(gain)):
        model.weights[i] += gain[i] * share * error
        for j in range(len(gain)):
            model.doubt[i, j] -= gain[i] * gain[j] * share
    if abs(model.run) >= LASTING:
        model.doubt[LEVEL, LEVEL] += min(WILD * abs(error) / limit, 1e3) ** 2
        model.run = 0
    if factor < KNOWN * (1 + model.agility):
        model.errors += 1
        counted = min(max(error, -limit), limit) / math.sqrt(factor)
        model.variance += (counted**2 - model.variance) * max(2 / (model.errors + 1), 1 / MEMORY)
        # Errors that follow one another mean that the level is too slow, and ones that alternate, too quick.
        now = counted / math.sqrt(model.variance) if model.variance > 0 else 0.0
        push = AGILITY_RATE * now * model.last / min(model.errors + 10, AGILITY_MEMORY)
        model.agility, model.last = min(max(model.agility * math.exp(push), LEAST_AGILITY), MOST_AGILITY), now
