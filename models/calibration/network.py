"""A small network that weighs the evidence of all the scorers together, and corrects their scores.

It runs only on readings that some statistic already finds unusual. Its outputs multiply the statistics'
scores, within bounds: it can tip a doubtful case either way, but cannot hide a gross fault or alarm on
nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from offkilter.models.calibration import episodes
from offkilter.models.calibration.aftermath import drop_echoes, is_aftermath
from offkilter.models.calibration.scale import SENSITIVITIES
from offkilter.models.dense import affine, apply_layer, padded_size
from offkilter.models.kernel import Float32s, Ints, Record, Records, kernel, record
from offkilter.models.kinds.view import BOUNDED, FAMILIAR, STATES
from offkilter.models.vectors import store

LEAST_CORRECTION, MOST_CORRECTION = -2.0, 0.55  # logarithms
MOST_FACTOR = math.exp(MOST_CORRECTION)
LOWEST_ANOMALOUS = min(SENSITIVITIES.values())
GATE = LOWEST_ANOMALOUS / MOST_FACTOR  # no lower score can become anomalous
LEAST_INPUT, MOST_INPUT = -3.0, 3.0  # logarithms; a statistic that is absent has the least
PER_STATISTIC, OF_SERIES = 6, 9 + episodes.INPUTS  # inputs

EVIDENCE = record(
    size="f4",  # the statistic, signed
    limit="f4",  # 0 while there is none
    least="f4",  # the lowest that a limit can be
    most="f4",  # and the highest that the network can make it
    p90="f4",
    p99="f4",
    record="f4",  # the highest earlier peak in this direction
)
"""One statistic of one reading, with the sizes that it is compared with."""

_BITS_TO_LOG, _LOG_OF_ONE = np.float32(math.log(2) / 2**23), np.float32(math.log(2) * 126.94)


class Network(NamedTuple):
    """ln(factor) = least + (most − least) × sigmoid(relu(inputs · hidden) · output)"""

    hidden: Records
    output: Records
    """Both are dense layers. This one has an output for each statistic."""
    memories: Float32s
    """Of the statistics, in readings."""


@kernel
def clear(evidence: Record) -> None:
    evidence.size = evidence.limit = evidence.least = evidence.most = 0.0
    evidence.p90 = evidence.p99 = evidence.record = 0.0


@kernel
def describe(evidence: Records, step: Record, view: Record, past: Record, inputs: Float32s) -> None:
    """Fill in the network's inputs from one step's evidence. None of them has a unit.

    For each statistic they are the logarithms of its size over its limit, over its p90 and over its record,
    of its p99 over its p90, and of its p90 over a tenth of the series' range. Then comes the second of
    these again, with the statistic's sign. The rest describe the series, the reading's place in it, and its
    `past` episodes, which this brings up to date. The cadence is left out: by that the network would tell the
    labelled sets apart, and learn the taste of each.
    """
    count, bits = (len(inputs) - OF_SERIES) // PER_STATISTIC, inputs.view(np.int32)
    width, is_odd = max(step.high - step.low, step.floor), False
    for k in range(count):
        own = evidence[k]
        size = abs(own.size)
        if own.limit > 0:
            inputs[k], inputs[count + k] = size / own.limit, size / own.p90
            inputs[2 * count + k], inputs[3 * count + k] = size / own.record, own.p99 / own.p90
            inputs[4 * count + k] = 10 * own.p90 / width
            is_odd |= episodes.is_odd(own)
        else:
            for group in range(5):
                inputs[group * count + k] = 0.0
    for at in range(5 * count):  # a float's bits are its logarithm to within 0.04, at a tenth of the cost
        inputs[at] = min(max(float(bits[at] * _BITS_TO_LOG - _LOG_OF_ONE), LEAST_INPUT), MOST_INPUT)
    for k in range(count):
        inputs[5 * count + k] = np.copysign(max(inputs[count + k], 0.0), evidence[k].size)

    at = PER_STATISTIC * count
    inputs[at] = math.log(min(step.count + 1, 20_000) / 2_000)
    inputs[at + 1] = view.is_dead
    inputs[at + 2] = min(math.log(width / step.floor), 8.0) / 2 - 2
    inputs[at + 3] = min(max((step.value - step.high) / width, -1.0), 1.0) * 2
    inputs[at + 4] = min(max((step.low - step.value) / width, -1.0), 1.0) * 2
    inputs[at + 5], inputs[at + 6] = view.kind == STATES, view.kind == BOUNDED
    inputs[at + 7], inputs[at + 8] = view.familiarity == FAMILIAR, view.is_skewed
    episodes.follow_episodes(past, step, is_odd, inputs[at + 9 :])


@kernel
def _activate(network: Network, inputs: Float32s, units: Float32s, outputs: Float32s) -> None:
    for block in range(len(network.hidden)):
        store(units, block, max(affine(network.hidden, block, 0, inputs, len(inputs)), 0))
    apply_layer(network.output, units, outputs)


@kernel
def _factor(output: float) -> float:
    return math.exp(LEAST_CORRECTION + (MOST_CORRECTION - LEAST_CORRECTION) / (1 + math.exp(-output)))


@kernel
def correct(
    network: Network,
    owners: Ints,
    weighed: Ints,
    spans: Ints,
    disturbances: Records,
    all_episodes: Records,
    unusual: Ints,
    evidence: Records,
    steps: Records,
    views: Records,
    results: Records,
) -> None:
    """Correct the scores in `results`, which is indexed [scorer, step], of the scorers listed in `weighed`.

    `evidence` has a line for each of the `unusual` steps. `owners` gives each statistic's scorer, or -1.
    """
    inputs = np.empty(network.hidden.shape[1] - 1, np.float32)
    units, outputs = (
        np.empty(padded_size(network.hidden), np.float32),
        np.empty(padded_size(network.output), np.float32),
    )
    before, done = np.empty(len(results)), 0
    for i in range(len(steps)):
        step, disturbance = steps[i], disturbances[steps[i].row]
        if step.holiday:
            disturbance.holiday = step.count + 1
        if done == len(unusual) or unusual[done] != i:
            continue
        line, done = evidence[done], done + 1
        for k in range(len(owners)):
            if owners[k] < 0:
                clear(line[k])
        describe(line, step, views[i], all_episodes[step.row], inputs)
        _activate(network, inputs, units, outputs)
        # Training leaves aftermaths out, so there the network may only lower a score.
        most_factor = 1.0 if is_aftermath(disturbance, step) else MOST_FACTOR
        for scorer in weighed:
            before[scorer] = results[scorer, i].score
            results[scorer, i].score *= 0.0  # one that is NaN stays so
        for k in range(len(owners)):
            own = line[k]
            if own.limit > 0:
                result, score = results[owners[k], i], abs(own.size) / own.limit
                if score > GATE:
                    factor = min(_factor(outputs[k]), most_factor)
                    corrected = abs(own.size) / min(max(own.limit / factor, own.least), own.most)
                    # The network only knows where anomalies begin. A gross fault keeps its score.
                    score = min(max(score, min(corrected, MOST_FACTOR)), max(corrected, corrected**2))
                if score > result.score:
                    result.score, result.size, result.memory = score, own.size, network.memories[k]
        # Bands would flicker if they followed every correction, so they follow only those that may matter.
        for scorer in weighed:
            result = results[scorer, i]
            if max(before[scorer], result.score) > LOWEST_ANOMALOUS:
                result.below *= before[scorer] / result.score
                result.above *= before[scorer] / result.score
        drop_echoes(disturbance, step, views[i], spans, results, i)
