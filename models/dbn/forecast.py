"""Forecasts: a head on the network's view of the last row predicts each metric's next change."""

import math
from typing import Any

import numpy as np

from offkilter.models.dbn.learning import scale
from offkilter.models.dbn.network import energy, nudge, project, propagate, read_out
from offkilter.models.kernel import Floats, Record, Records, kernel

RECENT_ROWS = 20  # in the average that a noisy metric returns to
RATE = 0.05  # of the normalised least-mean-squares rule
WORST_MISS = 4.0  # usual steps; a larger error or distance counts as this much
MISS_ROWS = 200  # in the error's variance


@kernel
def _in_steps(metric: Record, distance: float) -> float:
    return min(max(distance / metric.step, -WORST_MISS), WORST_MISS) if metric.step else 0.0


@kernel
def predict(metric: Record, active: Any) -> float:
    """last + step × (head · activations) + the learned shares of the way back to the averages."""
    back = metric.reversion[0] * (metric.smooth - metric.last) + metric.reversion[1] * (
        metric.recent - metric.last
    )
    return metric.last + metric.step * read_out(metric.ahead, active) + back


@kernel
def correct(metric: Record, active: Any, miss: float) -> None:
    """Learn from a prediction that fell short by `miss`."""
    to_smooth = _in_steps(metric, metric.smooth - metric.last)
    to_recent = _in_steps(metric, metric.recent - metric.last)
    steps = _in_steps(metric, miss)
    change = RATE * steps / (energy(active) + to_smooth**2 + to_recent**2)
    nudge(metric.ahead, active, np.float32(change))
    metric.reversion[0] += change * to_smooth
    metric.reversion[1] += change * to_recent
    metric.miss += ((steps * metric.step) ** 2 - metric.miss) / min(metric.count, MISS_ROWS)


@kernel
def follow(metric: Record, value: float, gain: float) -> None:
    """Smooth: a Kalman filter of a level, at its steady gain."""
    metric.smooth = value + (1 - gain) * (metric.smooth - value)
    metric.recent += (value - metric.recent) / RECENT_ROWS
    metric.last = value


@kernel
def view(network: Record, metrics: Records, trace: Record, active: Any) -> None:
    """Keep the activations for the whole of the row that is projected in `trace`."""
    propagate(network, trace, metrics[0], np.float32(0))
    for layer in range(active.shape[0]):
        for unit in range(active.shape[1]):
            active[layer, unit] = trace.active[layer, unit]


@kernel
def look_ahead(
    devices: Records, networks: Records, metrics: Records, traces: Records, gain: float, out: Floats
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
                    min(metric.miss * (ahead + 1), metric.miss + 2 * metric.deviation**2)
                )
            project(own, traces[0])
            view(networks[row], own, traces[0], device.active)
