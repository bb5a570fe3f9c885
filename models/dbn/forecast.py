"""Forecasts: a head on the network's activations for the last row predicts each metric's next change."""

import math
from typing import Any

import numpy as np

from offkilter.models.dbn.learning import scale
from offkilter.models.dbn.network import project, propagate, read_out, update_head
from offkilter.models.kernel import Floats, Record, Records, kernel

RECENT_ROWS = 20  # in the average that a noisy metric returns to
RATE = 0.05  # of the normalised least-mean-squares rule
MAX_ERROR = 4.0  # usual steps; a larger error or distance counts as this much
VARIANCE_ROWS = 200  # in the error's variance


@kernel
def _in_steps(metric: Record, distance: float) -> float:
    return min(max(distance / metric.step, -MAX_ERROR), MAX_ERROR) if metric.step else 0.0


@kernel
def predict(metric: Record, active: Any) -> float:
    """last + step × (head · activations) + the learned shares of the way back to the averages."""
    back = metric.reversion[0] * (metric.smooth - metric.last) + metric.reversion[1] * (
        metric.recent - metric.last
    )
    return metric.last + metric.step * read_out(metric.forecaster, active) + back


@kernel
def correct(metric: Record, active: Any, norm: Any, error: float) -> None:
    """Learn from a prediction's error: the value less the prediction. `norm` is `squared_norm(active)`."""
    to_smooth = _in_steps(metric, metric.smooth - metric.last)
    to_recent = _in_steps(metric, metric.recent - metric.last)
    steps = _in_steps(metric, error)
    change = RATE * steps / (norm + to_smooth**2 + to_recent**2)
    update_head(metric.forecaster, active, np.float32(change))
    metric.reversion[0] += change * to_smooth
    metric.reversion[1] += change * to_recent
    metric.forecast_variance += ((steps * metric.step) ** 2 - metric.forecast_variance) / min(
        metric.count, VARIANCE_ROWS
    )


@kernel
def follow(metric: Record, value: float, gain: float) -> None:
    """Smooth: a Kalman filter of a level, at its steady gain."""
    metric.smooth = value + (1 - gain) * (metric.smooth - value)
    metric.recent += (value - metric.recent) / RECENT_ROWS
    metric.last = value


@kernel
def store_activations(network: Record, metrics: Records, work: Record, active: Any) -> None:
    """Copy to `active` the activations for the row that is projected in `work`, with no metric left out."""
    propagate(network, work, metrics[0], np.float32(0))
    for layer in range(active.shape[0]):
        for unit in range(active.shape[1]):
            active[layer, unit] = work.active[layer, unit]


@kernel
def look_ahead(
    devices: Records, networks: Records, metrics: Records, workspaces: Records, gain: float, out: Floats
) -> None:
    """Feed each forecast back as the next row. It changes the state, so give it copies.

    `out` is [value or spread, device, row ahead, metric]. A spread grows as a random walk's does, until it
    covers the metric's range.
    """
    for row in range(len(devices)):
        device, own = devices[row], metrics[row]
        for ahead in range(out.shape[2]):
            for index in range(len(own)):
                metric = own[index]
                low = min(metric.origin + metric.low, metric.last)
                high = max(metric.origin + metric.high, metric.last)
                follow(metric, min(max(predict(metric, device.active), low), high), gain)
                scale(metric, metric.smooth - metric.origin)
                out[0, row, ahead, index] = metric.last
                out[1, row, ahead, index] = math.sqrt(
                    min(
                        metric.forecast_variance * (ahead + 1),
                        metric.forecast_variance + 2 * metric.deviation**2,
                    )
                )
            project(own, workspaces[0])
            store_activations(networks[row], own, workspaces[0], device.active)
