"""The pipeline for one row: prepare it, reconstruct it, watch the errors, then learn.

A metric that the others explain is judged by its reconstruction error. Any other has no relation to
break, and is judged by its own level.
"""

import math
from typing import Any, NamedTuple

from offkilter.models.dbn.forecast import view
from offkilter.models.dbn.network import new_trace, read_out
from offkilter.models.dbn.preparation import forecast_row, present_row, smooth_row, step_floor
from offkilter.models.dbn.relations import check_relations, classify
from offkilter.models.dbn.schedule import PRE_TRAINED, ROUGHLY_TUNED, WARM_UP, learn
from offkilter.models.dbn.watch import SHIFT_ROWS, accept, blame, observe, remember
from offkilter.models.device_scorer import Rows
from offkilter.models.kernel import Record, Records, kernel
from offkilter.models.options import DAY
from offkilter.models.scorer import State

OWN_READINGS = 150  # before a metric is judged by its own level
NEW_NORMAL_ROWS = 600  # an excursion this long is the new normal
NEW_NORMAL_TIME, NEW_NORMAL_LEAST_ROWS = DAY, 60  # and so is one that is both of these
OWN_HABIT = 0.7  # a level that a metric has visited three times is tolerated
JOINT_HABIT = 0.1  # a broken relation, only after a dozen times
HABIT_ROWS, HABIT_TIME = 50_000, 30 * DAY  # tolerance fades over the longer of these
SUSPICION_SCALE = 4.0  # log-odds of a labelled fault that double the surprise
USUAL_WIDTH = 8  # metrics; the threshold rises for more, as more of them pass it by chance


class Tuning(NamedTuple):
    threshold: float
    gain: float
    pre_train: bool
    trained: bool
    """The network comes from a bundle, and is left as it is."""
    supervised: bool


def run(state: State, rows: Rows, tuning: Tuning) -> None:
    layers, units = state["network"]["hidden_bias"].shape[1:]
    trace = new_trace(units, layers)
    _score_rows(state["device"], state["network"], state["metrics"], state["sample"], trace, rows, tuning)


@kernel
def _has_lasted(device: Record, alarmed: bool) -> bool:
    if not device.alarmed:
        device.alarmed_at = device.local
    device.alarmed = device.alarmed + 1 if alarmed else 0
    long = device.alarmed > NEW_NORMAL_LEAST_ROWS and device.local - device.alarmed_at > NEW_NORMAL_TIME
    return long or device.alarmed > NEW_NORMAL_ROWS


@kernel
def _take_as_normal(device: Record, metrics: Records, broken: bool, trained: bool) -> None:
    """A changed relation is relearned beside the old one, which keeps about half of the sample."""
    if broken:
        device.age = ROUGHLY_TUNED if trained else PRE_TRAINED
    for index in range(len(metrics)):
        metric = metrics[index]
        if metric.own.raised:
            accept(metric.own)
        if broken:
            accept(metric.joint)
            metric.joint.count = 0


@kernel
def _score_rows(
    devices: Records,
    networks: Records,
    cohort: Records,
    samples: Any,
    traces: Records,
    rows: Rows,
    tuning: Tuning,
) -> None:
    trace = traces[0]
    threshold = math.sqrt(tuning.threshold**2 + 2 * math.log(max(rows.values.shape[1] / USUAL_WIDTH, 1.0)))
    for row in range(len(rows.device)):
        which, values, fresh = rows.device[row], rows.values[row], rows.fresh[row]
        device, network, metrics = devices[which], networks[which], cohort[which]
        warm = device.age >= WARM_UP
        if device.age >= PRE_TRAINED:
            forecast_row(device, metrics, values, fresh, rows.expected[row])
        smooth_row(metrics, values, fresh, tuning.gain, tuning.trained)
        present_row(network, metrics, trace, values)
        view(network, metrics, trace, device.active)
        if device.age >= ROUGHLY_TUNED:
            check_relations(device, network, metrics, trace, values, threshold, warm)

        worst, broken = 0.0, False
        decay = 1 - min(1 / HABIT_ROWS, max(rows.local[row] - device.local, 0) / HABIT_TIME)
        device.local = rows.local[row]
        for index in range(len(metrics)):
            metric = metrics[index]
            if math.isnan(values[index]):
                continue
            if not tuning.trained:
                classify(metric)
            if fresh[index]:
                armed = warm and not metric.related and metric.own.count >= OWN_READINGS
                observe(metric.own, values[index], threshold, step_floor(metric), armed, False)
            watch = metric.joint if metric.related else metric.own
            remember(watch, JOINT_HABIT if metric.related else OWN_HABIT, decay)
            rows.blame[row, index], rows.offset[row, index] = blame(watch), watch.offset
            worst, broken = max(worst, watch.ratio), broken or metric.joint.raised > 0

        if _has_lasted(device, worst > 1):
            _take_as_normal(device, metrics, broken, tuning.trained)
            rows.settled[row] = True
            continue
        if tuning.supervised:
            device.suspicion += (read_out(device.verdict, device.active) - device.suspicion) / SHIFT_ROWS
            worst = max(worst, 2 ** (device.suspicion / SUSPICION_SCALE))
        if warm:
            rows.surprise[row] = worst * tuning.threshold
        if not (broken or tuning.trained):
            learn(device, network, metrics, trace, samples[which], values, tuning.pre_train)
        device.age += not broken
