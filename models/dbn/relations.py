"""Watches each metric's reconstruction error, and finds out which metrics the others explain.

The error is in the metric's own units, so it keeps whatever the principal components leave out.
"""

import math

from offkilter.models.dbn.network import reconstruct
from offkilter.models.dbn.preparation import step_floor
from offkilter.models.dbn.watch import LEAST_ROWS, observe
from offkilter.models.kernel import Floats, Record, Records, kernel

UNEXPLAINED = 0.1  # the most of its variance that a related metric keeps after reconstruction
STEEPEST = 3.0  # standard deviations that a metric may move for each one of another, beyond the known range
STRAY_WEIGHT = 0.02  # how much an unrelated metric may sway a reconstruction, by chance
MISFIT = 0.1  # standard deviations by which the network may be off anywhere, however well it fits elsewhere
LONGEST_WAIT = 32  # rows that a check waits for a slow metric
UNRELATED_GAP = 4  # readings of an unrelated metric between looks for a relation


@kernel
def _sway(metric: Record) -> float:
    return metric.novelty * (1.0 if metric.related else STRAY_WEIGHT)


@kernel
def _check(
    network: Record, trace: Record, metric: Record, doubt: float, threshold: float, warm: bool
) -> None:
    """`doubt` excuses so many standard deviations of the error."""
    watch, deviation = metric.joint, metric.deviation
    error = metric.smooth - metric.origin - metric.mean - deviation * reconstruct(network, trace, metric)
    if watch.count < LEAST_ROWS:  # the watch cannot yet tell a wild error
        error = min(max(error, -deviation), deviation)
    excused = min(max(error - watch.level, -doubt * deviation), doubt * deviation) if watch.count else 0.0
    if watch.raised or excused != error - watch.level:
        floor = step_floor(metric) + MISFIT * deviation
        observe(watch, error - excused, threshold, floor, warm and metric.related, True)


@kernel
def check_relations(
    device: Record,
    network: Record,
    metrics: Records,
    trace: Record,
    values: Floats,
    threshold: float,
    warm: bool,
) -> None:
    """Runs once every related metric has a new reading, so that none is compared with a stale one."""
    device.waited += 1
    most = second = 0.0
    for index in range(len(metrics)):
        metric = metrics[index]
        awaited = metric.related and not metric.waiting and not math.isnan(values[index])
        if awaited and device.waited < LONGEST_WAIT:
            return
        most, second = max(most, _sway(metric)), max(second, min(most, _sway(metric)))
    device.waited = 0
    for index in range(len(metrics)):
        metric = metrics[index]
        due = metric.related or not warm or metric.count % UNRELATED_GAP == 0
        if metric.waiting and due and metric.deviation and not math.isnan(values[index]):
            # The network is as unsure as the other metrics are outside the range that it knows.
            _check(
                network,
                trace,
                metric,
                STEEPEST * (second if _sway(metric) == most else most),
                threshold,
                warm,
            )
        metric.waiting = False


@kernel
def classify(metric: Record) -> None:
    """Judged on rows that the network had not seen, so that a chance fit does not count."""
    if not (metric.joint.raised or metric.own.raised):
        explained = metric.joint.error_variance < UNEXPLAINED * metric.own.error_variance
        metric.related = explained and metric.joint.count >= LEAST_ROWS and metric.deviation > 0
