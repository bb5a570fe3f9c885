"""From a row's readings to the network's input: smooth, scale and impute."""

import math
from typing import Any

from offkilter.models.dbn.forecast import correct, follow, predict
from offkilter.models.dbn.learning import scale
from offkilter.models.dbn.network import project, reconstruct, squared_norm
from offkilter.models.kernel import LARGEST, Floats, Record, Records, kernel

# The origin is the smallest in size of this many first readings, in case one is an outlier.
ORIGIN_READINGS = 3
STEP_ROWS = 200  # rows that the usual step is a mean of
STEP_READINGS = 8  # readings before the usual step is used
JUMP = 6.0  # usual steps; a larger one restarts the smoothing, so that a spike leaves no tail
RARE_CHANGE = 0.05  # a metric that changes in a smaller share of its readings may move without an alarm,
RARE_STEPS = 1.5  # by up to this many of its usual steps


@kernel
def forecast_row(device: Record, metrics: Records, values: Floats, fresh: Any, expected: Floats) -> None:
    norm = squared_norm(device.active)
    for index in range(len(metrics)):
        metric = metrics[index]
        if fresh[index] and metric.count:
            expected[index] = predict(metric, device.active)
            correct(metric, device.active, norm, values[index] - expected[index])


@kernel
def smooth_row(metrics: Records, values: Floats, fresh: Any, gain: float, has_origin: bool) -> None:
    """All metrics get the same gain, which keeps every linear relation between them."""
    for index in range(len(metrics)):
        metric = metrics[index]
        usual = metric.step if metric.count > STEP_READINGS else 0.0
        if abs(values[index] - metric.last) > JUMP * usual:
            gain = 1.0
    for index in range(len(metrics)):
        metric, value = metrics[index], values[index]
        if math.isnan(value):
            continue
        if metric.count == 0:
            metric.last = metric.smooth = metric.recent = value
        if fresh[index] or metric.count == 0:
            if not has_origin and metric.count < ORIGIN_READINGS:
                metric.origin = (
                    value if metric.count == 0 or abs(value) < abs(metric.origin) else metric.origin
                )
            metric.count += 1
            metric.unchecked = True
            change, rate = abs(value - metric.last), 1 / min(metric.count, STEP_ROWS)
            metric.changes += rate * ((change > 0) - metric.changes)
            if change > JUMP * metric.step:
                metric.recent = value
                change = JUMP * metric.step or change
            if change:
                metric.step += min(rate / metric.changes, 1.0) * (change - metric.step)
        follow(metric, value, gain)


@kernel
def present_row(network: Record, metrics: Records, work: Record, values: Floats) -> None:
    """Scale and project. A missing metric is imputed with its mean, then with what the others imply."""
    gaps = False
    for index in range(len(metrics)):
        metric = metrics[index]
        if math.isnan(values[index]) or not metric.deviation:
            metric.scaled = metric.novelty = 0
            gaps = gaps or metric.deviation > 0
        else:
            offset = metric.smooth - metric.origin
            scale(metric, offset)
            outside = max(offset - metric.high, metric.low - offset) / metric.deviation
            metric.novelty = min(max(outside, metric.min_novelty), LARGEST)
    project(metrics, work)
    if gaps:
        for index in range(len(metrics)):
            if math.isnan(values[index]):
                metrics[index].scaled = reconstruct(network, work, metrics[index])
        project(metrics, work)


@kernel
def step_floor(metric: Record) -> float:
    """How far a metric may move without an alarm. It is 0 unless the sensor seldom changes."""
    return RARE_STEPS * metric.step * max(1 - metric.changes / RARE_CHANGE, 0.0)
