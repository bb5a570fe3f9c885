"""The pipeline for one row: prepare it, reconstruct it, monitor the errors, then learn.

A metric that the others explain is scored on its reconstruction error. Any other has no relation that could
break, and is scored on its own level. A wide device is also scored on the errors of its forecasts.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from offkilter.models.dbn.forecast import store_activations
from offkilter.models.dbn.habits import fade, is_habitual
from offkilter.models.dbn.monitor import RELEASE, SHIFT_ROWS, accept, blame, learn_tolerance, observe
from offkilter.models.dbn.network import new_workspace, read_out
from offkilter.models.dbn.prediction_error import LEAST_METRICS, score_row, squared_error
from offkilter.models.dbn.preparation import forecast_row, present_row, smooth_row, step_floor
from offkilter.models.dbn.relations import check_relations, classify
from offkilter.models.dbn.schedule import PRE_TRAINED, ROUGHLY_TUNED, WARM_UP, learn
from offkilter.models.device_scorer import Rows
from offkilter.models.kernel import Record, Records, kernel
from offkilter.models.options import DAY
from offkilter.models.scorer import State

OWN_READINGS = 150  # readings before a metric is scored on its own level
NEW_NORMAL_ROWS = 600  # an excursion this long is the new normal
NEW_NORMAL_TIME, NEW_NORMAL_LEAST_ROWS = DAY, 60  # and so is one that lasts both this long and this many rows
TOLERANCE_ROWS, TOLERANCE_TIME = 50_000, 30 * DAY  # tolerance fades over the longer of these
FADE_GAP = 64  # rows between fadings of the habits, to save time
SWITCH_CHANGES = 0.25  # a metric that changes in a smaller share of its readings is taken for a switch
LOG_ODDS_SCALE = 4.0  # log-odds of a labelled fault that double the surprise
USUAL_WIDTH = 8  # metrics; the threshold rises for more, as more of them pass it by chance


class StreamOptions(NamedTuple):
    """The scorer's options, as the kernel takes them."""

    threshold: float
    gain: float
    pre_train: bool
    trained: bool
    """The network comes from a bundle, and is left as it is."""
    supervised: bool


def run(state: State, rows: Rows, options: StreamOptions) -> None:
    layers, units = state["network"]["hidden_bias"].shape[1:]
    work = new_workspace(units, layers)
    _score_rows(state["device"], state["network"], state["metrics"], state["sample"], work, rows, options)


@kernel
def _has_lasted(device: Record, alarmed: bool) -> bool:
    if not device.alarm_rows:
        device.alarmed_at = device.local
    device.alarm_rows = device.alarm_rows + 1 if alarmed else 0
    long = device.alarm_rows > NEW_NORMAL_LEAST_ROWS and device.local - device.alarmed_at > NEW_NORMAL_TIME
    return long or device.alarm_rows > NEW_NORMAL_ROWS


@kernel
def _take_as_normal(device: Record, metrics: Records, broken: bool, trained: bool) -> None:
    """A changed relation is relearned beside the old one, which keeps about half of the sample."""
    if broken:
        device.age = ROUGHLY_TUNED if trained else PRE_TRAINED
    for index in range(len(metrics)):
        metric = metrics[index]
        if metric.own.alarm_rows:
            accept(metric.own)
        if broken:
            accept(metric.joint)
            metric.joint.count = 0


@kernel
def _offset(metric: Record, monitor: Record) -> float:
    """How far off the metric is. A switch is never expected beyond its two positions."""
    if monitor.ratio > 1 and metric.changes < SWITCH_CHANGES and metric.deviation:
        value = metric.last - metric.origin
        return min(max(monitor.offset, value - metric.high), value - metric.low)
    return monitor.offset


@kernel
def _heed_predictions(device: Record, metrics: Records, rows: Rows, row: int, worst: float) -> float:
    """The higher of `worst` and the score of the row's prediction error, which takes the blame if it wins."""
    values, expected = rows.values[row], rows.expected[row]
    score = score_row(device.prediction_error, metrics, values, rows.fresh[row], expected)
    if score > max(worst, 1.0):
        for index in range(len(metrics)):
            error = values[index] - expected[index]
            rows.offset[row, index] = error
            rows.blame[row, index] = 0.0 if math.isnan(error) else squared_error(metrics[index], error)
    return max(worst, score)


@kernel
def _score_rows(
    devices: Records,
    networks: Records,
    cohort: Records,
    samples: Any,
    workspaces: Records,
    rows: Rows,
    options: StreamOptions,
) -> None:
    work, implied = workspaces[0], np.empty(rows.values.shape[1])
    threshold = math.sqrt(options.threshold**2 + 2 * math.log(max(rows.values.shape[1] / USUAL_WIDTH, 1.0)))
    for row in range(len(rows.device)):
        which, values, fresh = rows.device[row], rows.values[row], rows.fresh[row]
        device, network, metrics = devices[which], networks[which], cohort[which]
        warm = device.age >= WARM_UP
        if device.age >= PRE_TRAINED:
            forecast_row(device, metrics, values, fresh, rows.expected[row])
        smooth_row(metrics, values, fresh, options.gain, options.trained)
        present_row(network, metrics, work, values)
        store_activations(network, metrics, work, device.active)
        if device.age >= ROUGHLY_TUNED:
            check_relations(device, network, metrics, work, values, implied, threshold, warm)

        worst, broken = 0.0, False
        decay = 1 - min(1 / TOLERANCE_ROWS, max(rows.local[row] - device.local, 0) / TOLERANCE_TIME)
        device.local = rows.local[row]
        for index in range(len(metrics)):
            metric = metrics[index]
            if math.isnan(values[index]):
                continue
            if not options.trained:
                classify(metric)
            if fresh[index]:
                armed = warm and not metric.related and metric.own.count >= OWN_READINGS
                observe(metric.own, values[index], threshold, step_floor(metric), armed, False)
            monitor = metric.joint if metric.related else metric.own
            ratio, share = monitor.ratio, blame(monitor)
            if not metric.related:
                learn_tolerance(monitor, decay)
            if device.age % FADE_GAP == 0:
                fade(metric.habits, decay**FADE_GAP)
            if is_habitual(metric.habits, monitor):
                ratio, share = min(ratio, RELEASE), 0.0
            else:
                broken = broken or metric.joint.alarm_rows > 0
            rows.blame[row, index], rows.offset[row, index] = share, _offset(metric, monitor)
            worst = max(worst, ratio)

        if _has_lasted(device, worst > 1):
            _take_as_normal(device, metrics, broken, options.trained)
            rows.settled[row] = True
            continue
        if options.supervised:
            device.fault_log_odds += (
                read_out(device.classifier, device.active) - device.fault_log_odds
            ) / SHIFT_ROWS
            worst = max(worst, 2 ** (device.fault_log_odds / LOG_ODDS_SCALE))
        if warm and len(metrics) >= LEAST_METRICS:
            worst = _heed_predictions(device, metrics, rows, row, worst)
        if warm:
            rows.surprise[row] = worst * options.threshold
        if not (broken or options.trained):
            learn(device, network, metrics, work, samples[which], values, options.pre_train)
        device.age += not broken
