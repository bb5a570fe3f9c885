"""Monitors each metric's reconstruction error, and finds out which metrics the others explain.

The error is in the metric's own units, so it keeps whatever the principal components leave out.
"""

import math

from offkilter.models.dbn.monitor import LEAST_ROWS, observe
from offkilter.models.dbn.network import reconstruct
from offkilter.models.dbn.preparation import step_floor
from offkilter.models.kernel import LARGEST, Floats, Record, Records, kernel

UNEXPLAINED = 0.1  # a metric is related if reconstruction leaves less than this share of its variance
STEEPEST = 3.0  # standard deviations that a metric may move for each one of another, beyond the known range
UNRELATED_WEIGHT = 0.02  # how much an unrelated metric may affect a reconstruction, by chance
MISFIT = 0.1  # standard deviations by which the network may be off anywhere, however well it fits elsewhere
LONGEST_WAIT = 32  # rows that a check waits for a slow metric
UNRELATED_GAP = 4  # an unrelated metric is checked for a relation once in this many readings


@kernel
def _extrapolation(metric: Record) -> float:
    return metric.novelty * (1.0 if metric.related else UNRELATED_WEIGHT)


@kernel
def _check(metric: Record, implied: float, allowance: float, threshold: float, warm: bool) -> None:
    """Pass a metric's reconstruction error to its monitor, less an `allowance` in standard deviations."""
    monitor, deviation = metric.joint, metric.deviation
    error = metric.smooth - metric.origin - metric.mean - deviation * implied
    if monitor.count < LEAST_ROWS:  # the monitor cannot yet recognise an outlier
        error = min(max(error, -deviation), deviation)
    allowed = (
        min(max(error - monitor.level, -allowance * deviation), allowance * deviation)
        if monitor.count
        else 0.0
    )
    floor = step_floor(metric) + MISFIT * deviation
    is_large = metric.related and abs(allowed) > threshold * math.sqrt(monitor.error_variance) + floor
    metric.habits.excused = min(abs(allowed), LARGEST) if is_large else 0.0
    if monitor.alarm_rows or allowed != error - monitor.level:
        observe(monitor, error - allowed, threshold, floor, warm and metric.related, True)


@kernel
def check_relations(
    device: Record,
    network: Record,
    metrics: Records,
    work: Record,
    values: Floats,
    implied: Floats,
    threshold: float,
    warm: bool,
) -> None:
    """Runs once every related metric has a new reading, so that none is compared with a stale one.

    `implied` is room for each metric's reconstruction.
    """
    device.waited += 1
    most = second = 0.0
    for index in range(len(metrics)):
        metric = metrics[index]
        awaited = metric.related and not metric.unchecked and not math.isnan(values[index])
        if awaited and device.waited < LONGEST_WAIT:
            return
        most, second = max(most, _extrapolation(metric)), max(second, min(most, _extrapolation(metric)))
    device.waited = 0
    # The reconstructions come first, since the processor can then work on several at once.
    for index in range(len(metrics)):
        metric = metrics[index]
        due = metric.related or not warm or metric.count % UNRELATED_GAP == 0
        metric.unchecked &= due and metric.deviation != 0 and not math.isnan(values[index])
        if metric.unchecked:
            implied[index] = reconstruct(network, work, metric)
    for index in range(len(metrics)):
        metric = metrics[index]
        if metric.unchecked:
            # The further the other metrics are outside the range that the network has learnt, the more error
            # is allowed.
            allowance = STEEPEST * (second if _extrapolation(metric) == most else most)
            _check(metric, implied[index], allowance, threshold, warm)
        metric.unchecked = False


@kernel
def classify(metric: Record) -> None:
    """Decide whether the others explain this metric. The errors are out of sample, so a chance fit fails."""
    if not (metric.joint.alarm_rows or metric.own.alarm_rows):
        explained = metric.joint.error_variance < UNEXPLAINED * metric.own.error_variance
        metric.related = explained and metric.joint.count >= LEAST_ROWS and metric.deviation > 0
