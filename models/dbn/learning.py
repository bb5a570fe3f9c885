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
from offkilter.models.vectors import add_to, load

MAX_DEVIATIONS = 8.0  # a standardised input is clipped to this
COMPONENT_GAIN = 2.0  # the components' deviation, large enough to reach the nonlinear range of the first RBM

_f4 = np.float32


@kernel
def scale(metric: Record, offset: float) -> None:
    """Standardise a value less the origin. A missing one is imputed with the mean."""
    scaled = (offset - metric.mean) / metric.deviation
    metric.scaled = min(max(scaled, -MAX_DEVIATIONS), MAX_DEVIATIONS) if math.isfinite(scaled) else 0


@kernel
def fit_scale(metric: Record, sample: Any, column: int) -> None:
    """Fit a metric's range, mean and deviation, with its two highest and two lowest values clipped."""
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
def present(metrics: Records, work: Record, sample: Any, row: int) -> None:
    for index in range(len(metrics)):
        scale(metrics[index], np.float64(sample[row, index]))
    project(metrics, work)


@kernel
def fit_components(network: Record, metrics: Records, work: Record, sample: Any, rounds: int) -> None:
    """PCA by subspace iteration, U ← orthonormalise(ZᵀZ U), which needs no width × width matrix.

    Components with a variance above 1 are scaled down alike, so that width does not saturate the RBMs.
    """
    width, units = len(metrics), min(len(metrics), len(work.whole))
    product = np.zeros((units, width))
    for index in range(width):
        for unit in range(units):
            metrics[index].loading[unit] = draw(network) - 0.5
    for turn in range(rounds):
        for row in range(len(sample)):
            present(metrics, work, sample, row)
            for unit in range(units):
                for index in range(width):
                    product[unit, index] += work.whole[unit] * metrics[index].scaled / len(sample)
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
def pre_train(network: Record, metrics: Records, work: Record, sample: Any, layer: int, steps: int) -> None:
    """Train one RBM on the activations that the layers below it give for the sample."""
    for _ in range(steps):
        present(metrics, work, sample, int(draw(network) * len(sample)))
        propagate(network, work, metrics[0], _f4(0))
        contrastive_divergence(network, work, layer)


@kernel
def fine_tune(network: Record, metrics: Records, work: Record, sample: Any, rate: float, steps: int) -> None:
    """Train the whole stack, components included, to reconstruct each metric from the others."""
    units = len(work.whole)
    for _ in range(steps):
        row = int(draw(network) * len(sample))
        present(metrics, work, sample, row)
        for unit in range(units):
            work.gradient[unit] = 0
        for index in range(len(metrics)):
            metric = metrics[index]
            if math.isnan(sample[row, index]):
                continue
            error = float(metric.scaled) - reconstruct(network, work, metric)
            back_propagate(network, work, metric.decoder, error, rate)
            # The gradient applies to every loading but this metric's own: subtract it here, and add it to all
            # of them after the loop.
            step = _f4(LOADING_RATE / len(metrics)) * metric.scaled
            add_to(work.gradient, 0, load(work.error, 0))
            add_to(metric.loading, 0, -step * load(work.error, 0))
        _update_loadings(metrics, work.gradient)


@kernel
def _update_loadings(metrics: Records, gradient: Any) -> None:
    for index in range(len(metrics)):
        metric = metrics[index]
        step = _f4(LOADING_RATE / len(metrics)) * metric.scaled
        add_to(metric.loading, 0, step * load(gradient, 0))


@kernel
def supervise(
    network: Record, metrics: Records, work: Record, sample: Any, head: Record, faulty: bool, rate: float
) -> None:
    """One supervised step on the whole stack, with a random row of the sample: cross-entropy on one head."""
    present(metrics, work, sample, int(draw(network) * len(sample)))
    propagate(network, work, metrics[0], _f4(0))
    error = (1.0 if faulty else -1.0) - squash(read_out(head, work.active))
    back_propagate(network, work, head, error, rate)
    for unit in range(len(work.gradient)):
        work.gradient[unit] = work.error[0, unit]
    _update_loadings(metrics, work.gradient)
