"""The pipeline for one row: impute, smooth, scale, project, reconstruct, watch the errors, then learn.

A metric that the others explain is judged by its reconstruction error, in its own units, which keeps
whatever the components leave out. Any other has no relation to break, and is judged by its own level.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from offkilter.models.dbn.forecast import correct, follow, predict, view
from offkilter.models.dbn.learning import (
    LARGEST,
    PCA_ROUNDS,
    fine_tune,
    fit_components,
    fit_scales,
    pre_train,
    scale,
)
from offkilter.models.dbn.network import draw, new_trace, project, randomise, read_out, reconstruct
from offkilter.models.dbn.state import SAMPLE_ROWS
from offkilter.models.dbn.watch import SHIFT_ROWS, accept, observe, remember
from offkilter.models.device_scorer import Rows
from offkilter.models.kernel import Floats, Record, Records, kernel
from offkilter.models.options import DAY
from offkilter.models.scorer import State

# The schedule, in rows. The sample fills first.
PRE_TRAINED = 144
ROUGHLY_TUNED = 220  # from here the reconstruction errors are worth measuring
WARM_UP = 300
CD_STEPS = 48  # a row, while pre-training
TUNING_STEPS = 12  # a row, until warm; then ever fewer, down to one in TUNING_GAP rows
TUNING_GAP = 4
FIRST_RATE, LAST_RATE = 0.5, 0.05  # of fine-tuning
SAMPLE_MEMORY = 4096  # rows that the sample is spread over
NOVEL = 1.0  # standard deviations outside the sample's range
NOVEL_SHARE = 1 / 8  # of such rows join the sample, so that a new operating range is soon learned
RESCALE_GAP = 32  # rows

STEP_ROWS = 200  # in the usual step
JUMP = 6.0  # usual steps; a larger one restarts the smoothing, so that a spike leaves no tail
RARE_CHANGE = 0.05  # a metric that changes in fewer readings than this share may move a step unremarked
UNEXPLAINED = 0.1  # the most of its variance that a related metric keeps after reconstruction
STRAY_WEIGHT = 0.05  # how much an unrelated metric may sway a reconstruction, by chance
MISFIT = 0.1  # standard deviations by which the network may be off anywhere, however well it fits elsewhere
LONGEST_WAIT = 32  # rows that a check of the relations waits for a slow metric
NEW_NORMAL_ROWS = 600  # an excursion this long is the new normal
NEW_NORMAL_TIME, NEW_NORMAL_LEAST_ROWS = DAY, 60  # and so is one that is both of these
OWN_HABIT = 0.4  # a level that a metric has visited three times is tolerated
JOINT_HABIT = 0.1  # a broken relation, only after a dozen times
HABIT_ROWS, HABIT_TIME = 50_000, 30 * DAY  # tolerance fades over the longer of these
SUSPICION_SCALE = 4.0  # log-odds of a labelled fault that double the surprise


class Tuning(NamedTuple):
    threshold: float
    gain: float
    pre_train: bool
    trained: bool
    """The network comes from a bundle, and is left as it is."""
    supervised: bool


@kernel
def take(
    device: Record, metrics: Records, values: Floats, fresh: Any, expected: Floats, tuning: Tuning
) -> bool:
    """Forecast, smooth and scale. Returns whether any metric is missing."""
    gain, gaps = tuning.gain, False
    for index in range(len(metrics)):
        if abs(values[index] - metrics[index].last) > JUMP * metrics[index].step:
            gain = 1.0
    for index in range(len(metrics)):
        metric, value = metrics[index], values[index]
        if math.isnan(value):
            metric.scaled = metric.novelty = 0
            gaps = True
            continue
        if metric.count == 0:
            metric.last = metric.smooth = metric.recent = value
            if not tuning.trained:
                metric.origin = value
        if fresh[index] or metric.count == 0:
            metric.count += 1
            metric.waiting = True
            if device.age >= PRE_TRAINED:
                expected[index] = predict(metric, device.active)
                correct(metric, device.active, value - expected[index])
            change, rate = abs(value - metric.last), 1 / min(metric.count, STEP_ROWS)
            metric.changes += rate * ((change > 0) - metric.changes)
            if change:
                change = min(change, JUMP * metric.step) if metric.step else change
                metric.step += min(rate / metric.changes, 1.0) * (change - metric.step)
        follow(metric, value, gain)
        if gain == 1:
            metric.smooth = value  # exactly, however wild the last one was
        offset = metric.smooth - metric.origin
        scale(metric, offset)
        outside = max(offset - metric.high, metric.low - offset, 0.0)
        metric.novelty = min(outside / metric.deviation, LARGEST) if metric.deviation else 0.0
    return gaps


@kernel
def _floor(metric: Record) -> float:
    """A sensor that seldom changes may move by a step, or two if it has yet to show its step."""
    return 1.5 * metric.step * max(1 - metric.changes / RARE_CHANGE, 0.0)


@kernel
def _check_relations(
    device: Record,
    network: Record,
    metrics: Records,
    trace: Record,
    values: Floats,
    threshold: float,
    trained: bool,
) -> None:
    """Runs once every related metric has a new reading, so that none is compared with a stale one."""
    device.waited += 1
    most = second = 0.0
    for index in range(len(metrics)):
        metric = metrics[index]
        if (
            metric.related
            and not metric.waiting
            and device.waited < LONGEST_WAIT
            and not math.isnan(values[index])
        ):
            return
        novelty = metric.novelty * (1.0 if metric.related else STRAY_WEIGHT)
        most, second = max(most, novelty), max(second, min(most, novelty))
    device.waited = 0
    for index in range(len(metrics)):
        metric = metrics[index]
        watch = metric.joint
        # A metric with no relation needs only an occasional look for one.
        due = metric.related or device.age < WARM_UP or metric.count % TUNING_GAP == 0
        if metric.waiting and due and not math.isnan(values[index]):
            error = (
                metric.smooth
                - metric.origin
                - metric.mean
                - metric.deviation * reconstruct(network, trace, metric)
            )
            # The network is as unsure as the other metrics are outside the range that it knows.
            own = metric.novelty * (1.0 if metric.related else STRAY_WEIGHT)
            doubt = metric.deviation * (second if own == most else most)
            excused = min(max(error - watch.level, -doubt), doubt) if watch.count else 0.0
            armed = metric.related and device.age >= WARM_UP
            if watch.raised or excused != error - watch.level:
                floor = _floor(metric) + MISFIT * metric.deviation
                observe(watch, error - excused, threshold, floor, armed, True)
            if not (watch.raised or metric.own.raised or trained):
                metric.related = (
                    watch.error_variance < UNEXPLAINED * metric.own.error_variance
                    and watch.count > SHIFT_ROWS
                )
        metric.waiting = False


@kernel
def _learn(
    device: Record,
    network: Record,
    metrics: Records,
    trace: Record,
    sample: Any,
    values: Floats,
    tuning: Tuning,
) -> None:
    """A bounded amount of whichever stage the device has reached."""
    age = device.age
    device.age += 1
    share = SAMPLE_ROWS / min(device.age, SAMPLE_MEMORY)
    for index in range(len(metrics)):
        if metrics[index].novelty > NOVEL:
            share = max(share, NOVEL_SHARE)
    if draw(network) < share:
        row = age if age < SAMPLE_ROWS else int(draw(network) * SAMPLE_ROWS)
        for index in range(len(metrics)):
            offset = min(max(metrics[index].smooth - metrics[index].origin, -LARGEST), LARGEST)
            sample[row, index] = np.nan if math.isnan(values[index]) else offset
    if age < SAMPLE_ROWS:
        return
    if age % RESCALE_GAP == 0:
        fit_scales(metrics, sample)
    if age == SAMPLE_ROWS:
        randomise(network)
        fit_components(network, metrics, trace, sample, PCA_ROUNDS)
    elif age < PRE_TRAINED:
        layer = (age - SAMPLE_ROWS) * len(network.weights) // (PRE_TRAINED - SAMPLE_ROWS)
        pre_train(network, metrics, trace, sample, layer, CD_STEPS if tuning.pre_train else 0)
    else:
        steps = max(int(TUNING_STEPS * min(WARM_UP / age, 1.0) ** 4), int(age % TUNING_GAP == 0))
        rate = max(FIRST_RATE * (PRE_TRAINED / age) ** 2, LAST_RATE)
        fine_tune(network, metrics, trace, sample, rate, steps)


@kernel
def _take_as_normal(device: Record, metrics: Records, tuning: Tuning) -> None:
    """Relearn a changed relation beside the old one, which keeps about half of the sample."""
    relearn = False
    for index in range(len(metrics)):
        metric = metrics[index]
        if metric.own.raised:
            accept(metric.own, metric.last)
        if metric.joint.raised:
            accept(metric.joint, 0.0)
            relearn = True
    if relearn:
        device.age = ROUGHLY_TUNED if tuning.trained else PRE_TRAINED
        for index in range(len(metrics)):
            metrics[index].joint.count = 0


@kernel
def _score_rows(
    devices: Records,
    networks: Records,
    all_metrics: Records,
    samples: Any,
    traces: Records,
    rows: Rows,
    tuning: Tuning,
) -> None:
    trace = traces[0]
    # With more metrics, more of them pass a threshold by chance.
    threshold = math.sqrt(tuning.threshold**2 + 2 * math.log(max(rows.values.shape[1] / 8, 1.0)))
    for row in range(len(rows.device)):
        which = rows.device[row]
        device, network, metrics, values = (
            devices[which],
            networks[which],
            all_metrics[which],
            rows.values[row],
        )
        gaps = take(device, metrics, values, rows.fresh[row], rows.expected[row], tuning)
        project(metrics, trace)
        if gaps:
            for index in range(len(metrics)):
                if math.isnan(values[index]):
                    metrics[index].scaled = reconstruct(network, trace, metrics[index])
            project(metrics, trace)
        view(network, metrics, trace, device.active)
        if device.age >= ROUGHLY_TUNED:
            _check_relations(device, network, metrics, trace, values, threshold, tuning.trained)

        warm, worst, broken = device.age >= WARM_UP, 0.0, False
        decay = 1 - min(1 / HABIT_ROWS, max(rows.local[row] - device.local, 0) / HABIT_TIME)
        device.local = rows.local[row]
        for index in range(len(metrics)):
            metric = metrics[index]
            if math.isnan(values[index]):
                continue
            if rows.fresh[row, index]:
                armed = warm and not metric.related and metric.own.count >= ROUGHLY_TUNED
                observe(metric.own, values[index], threshold, _floor(metric), armed, False)
            remember(metric.own, OWN_HABIT, decay)
            remember(metric.joint, JOINT_HABIT, decay)
            ratio = max(metric.own.ratio, metric.joint.ratio)
            rows.blame[row, index] = ratio * ratio
            rows.offset[row, index] = metric.joint.offset if metric.related else metric.own.offset
            worst = max(worst, ratio)
            broken = broken or metric.joint.raised > 0

        device.alarmed = device.alarmed + 1 if worst > 1 else 0
        if device.alarmed == 1:
            device.alarmed_at = device.local
        if device.alarmed > NEW_NORMAL_ROWS or (
            device.alarmed > NEW_NORMAL_LEAST_ROWS and device.local - device.alarmed_at > NEW_NORMAL_TIME
        ):
            _take_as_normal(device, metrics, tuning)
            rows.settled[row] = True
            continue
        if tuning.supervised:
            device.suspicion += (read_out(device.verdict, device.active) - device.suspicion) / SHIFT_ROWS
            worst = max(worst, 2 ** (device.suspicion / SUSPICION_SCALE))
        if warm:
            rows.surprise[row] = worst * tuning.threshold
        if tuning.trained:
            device.age += 1
        elif not broken:
            _learn(device, network, metrics, trace, samples[which], values, tuning)


def run(state: State, rows: Rows, tuning: Tuning) -> None:
    layers, units = state["network"]["hidden_bias"].shape[1:]
    trace = new_trace(units, layers)
    _score_rows(state["device"], state["network"], state["metrics"], state["sample"], trace, rows, tuning)
