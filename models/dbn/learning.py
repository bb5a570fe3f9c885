"""The stages of learning, each on a sample of rows. The stream and `offkilter train` both run these.

A sample is [row, metric]: smoothed values less each metric's `origin`, NaN where one is missing.
"""

import math
from typing import Any

import numpy as np

from offkilter.models.dbn.network import (
    LOADING_RATE,
    back_propagate,
    contrastive_divergence,
    draw,
    project,
    propagate,
    read_out,
    reconstruct,
    squash,
)
from offkilter.models.kernel import Record, Records, kernel

FARTHEST = 8.0  # standard deviations; the network sees no more of a wild value than this
COMPONENT_GAIN = 2.0  # their deviation, which reaches into the curve of the first RBM's units

_f4 = np.float32


@kernel
def scale(metric: Record, offset: float) -> None:
    """Standardise a value less the origin. A missing one is imputed with the mean."""
    scaled = (offset - metric.mean) / metric.deviation
    metric.scaled = min(max(scaled, -FARTHEST), FARTHEST) if math.isfinite(scaled) else 0


@kernel
def fit_scale(metric: Record, sample: Any, column: int) -> None:
    """Its range, mean and deviation, with its two highest and two lowest values pulled in."""
    highest = higher = high = -np.inf
    lowest = lower = low = np.inf
    for row in range(len(sample)):
        value = np.float64(sample[row, column])
        if value > high:
            high, higher = min(higher, value), max(higher, min(highest, value))
            highest = max(highest, value)
        if value < low:
            low, lower = max(lower, value), min(lower, max(lowest, value))
            lowest = min(lowest, value)
    if low >= high:
        metric.mean, metric.deviation = (low if low == high else 0.0), 0.0
        return
    count = total = squares = 0.0
    for row in range(len(sample)):
        value = np.float64(sample[row, column])
        if not math.isnan(value):
            above = min(max(value, low), high) - low
            count, total, squares = count + 1, total + above, squares + above * above
    metric.low, metric.high, metric.mean = low, high, low + total / count
    metric.deviation = math.sqrt(max(squares / count - (total / count) ** 2, 0.0))


@kernel
def present(metrics: Records, trace: Record, sample: Any, row: int) -> None:
    for index in range(len(metrics)):
        scale(metrics[index], np.float64(sample[row, index]))
    project(metrics, trace)


@kernel
def fit_components(network: Record, metrics: Records, trace: Record, sample: Any, rounds: int) -> None:
    """PCA by subspace iteration, U ← orthonormalise(ZᵀZ U), which needs no width × width matrix.

    Components with a variance above 1 are scaled down alike, so that width does not saturate the RBMs.
    """
    width, units = len(metrics), min(len(metrics), len(trace.whole))
    product = np.zeros((units, width))
    for index in range(width):
        for unit in range(units):
            metrics[index].loading[unit] = draw(network) - 0.5
    for turn in range(rounds):
        for row in range(len(sample)):
            present(metrics, trace, sample, row)
            for unit in range(units):
                for index in range(width):
                    product[unit, index] += trace.whole[unit] * metrics[index].scaled / len(sample)
        for unit in range(units):
            for earlier in range(unit):
                overlap = 0.0
                for index in range(width):
                    overlap += product[unit, index] * product[earlier, index]
                for index in range(width):
                    product[unit, index] -= overlap * product[earlier, index]
            squares = 1e-20
            for index in range(width):
                squares += product[unit, index] ** 2
            variance = math.sqrt(squares)
            shrink = math.sqrt(max(variance, 1.0)) if turn == rounds - 1 else 1.0
            for index in range(width):
                product[unit, index] /= variance
                metrics[index].loading[unit] = product[unit, index] * COMPONENT_GAIN / shrink
        for unit in range(units):
            for index in range(width):
                product[unit, index] = 0


@kernel
def pre_train(network: Record, metrics: Records, trace: Record, sample: Any, layer: int, steps: int) -> None:
    """Train one RBM on what the layers below make of the sample."""
    for _ in range(steps):
        present(metrics, trace, sample, int(draw(network) * len(sample)))
        propagate(network, trace, metrics[0], _f4(0))
        contrastive_divergence(network, trace, layer)


@kernel
def fine_tune(network: Record, metrics: Records, trace: Record, sample: Any, rate: float, steps: int) -> None:
    """Teach the whole stack, components included, to reconstruct each metric from the others."""
    units = len(trace.whole)
    for _ in range(steps):
        row = int(draw(network) * len(sample))
        present(metrics, trace, sample, row)
        for unit in range(units):
            trace.pull[unit] = 0
        for index in range(len(metrics)):
            metric = metrics[index]
            if math.isnan(sample[row, index]):
                continue
            error = float(metric.scaled) - reconstruct(network, trace, metric)
            back_propagate(network, trace, metric.recall, error, rate)
            # The pull acts on every loading but this metric's own: take it off here, and add it to all below.
            step = _f4(LOADING_RATE / len(metrics)) * metric.scaled
            for unit in range(units):
                trace.pull[unit] += trace.error[0, unit]
                metric.loading[unit] -= step * trace.error[0, unit]
        _pull_loadings(metrics, trace.pull)


@kernel
def _pull_loadings(metrics: Records, pull: Any) -> None:
    for index in range(len(metrics)):
        metric = metrics[index]
        step = _f4(LOADING_RATE / len(metrics)) * metric.scaled
        for unit in range(len(metric.loading)):
            metric.loading[unit] += step * pull[unit]


@kernel
def supervise(
    network: Record, metrics: Records, trace: Record, sample: Any, head: Record, faulty: bool, rate: float
) -> None:
    """Teach the whole stack that a row of this sample is faulty, or is not: cross-entropy on one head."""
    present(metrics, trace, sample, int(draw(network) * len(sample)))
    propagate(network, trace, metrics[0], _f4(0))
    error = (1.0 if faulty else -1.0) - squash(read_out(head, trace.active))
    back_propagate(network, trace, head, error, rate)
    for unit in range(len(trace.pull)):
        trace.pull[unit] = trace.error[0, unit]
    _pull_loadings(metrics, trace.pull)
