"""The inputs and outputs of the series LSTM, chosen so that one set of weights serves any scale and offset.

The network never sees a value. It sees differences in units of the series' usual step, and outputs the
weights of an autoregression, which it is free to change at every reading:

    expected = last + Σ wₖ · anchorₖ
    spread = usual step · exp(w)

The anchors are the gaps from the last value to the three before it and to three running means, and the usual
step itself.
"""

import math

import numpy as np

from offkilter.models.kernel import Float32s, Floats, Record, Records, kernel, record
from offkilter.models.scorer import propose

LAGS = 3
MEAN_RATES = (1 / 4, 1 / 16, 1 / 96)
"""The newest reading's weight in each running mean."""
STEP_RATE = 1 / 64
"""The newest change's weight in the usual step. It is small, since the network follows bursts itself."""
GAPS = LAGS + len(MEAN_RATES)
ANCHORS = GAPS + 1
INPUTS = 8
OUTPUTS = ANCHORS + 1
"""For each horizon: a weight for each anchor, then the log of the spread."""
HORIZONS = (1, 2, 4, 8, 16, 32)
"""The steps ahead that the head answers for. Those between are interpolated."""
WARM_UP = 4
"""Readings before the first proposal: a spread from fewer than three steps means little."""
LEAST_LOG_SPREAD = -3.0
"""In usual steps. If training could reward smaller spreads, flat stretches would dominate the loss."""
MOST_LOG_SPREAD = 12.0
"""Keeps the spread finite, whatever the weights."""
TO_DEVIATION = 1.43
"""The standard deviation of Gaussian errors, over the spread that training fits to them."""

_KNEE = 3.0  # usual steps; inputs are nearly linear below this and never pass 1
_LEAST_STEP = 1e-3  # of the floor; keeps a constant series from dividing by zero
_NEGLIGIBLE = 1e-9  # usual steps; a gap is dropped before it decays to the slow subnormal numbers

TRACK = record(seen="i8", last="f8", step="f8", gaps=("f4", GAPS))
"""What a series keeps besides the network's memory."""


@kernel
def _squash(x: float) -> float:
    return x / (_KNEE + abs(x))


@kernel
def follow(tracks: Records, steps: Records, before: Records, inputs: Float32s) -> None:
    """Update each series' track. Fills `before` with the track before each reading, and `inputs` after it."""
    for n in range(len(steps)):
        step = steps[n]
        track = tracks[step.row]
        before[n] = track
        change = step.tame - track.last if track.seen else 0.0
        track.step += (abs(change) - track.step) * max(STEP_RATE, 1 / max(track.seen, 1))
        track.step = max(track.step, _LEAST_STEP * step.floor)
        track.last = step.tame
        track.seen += 1
        gaps, per_step = track.gaps, 1 / track.step
        for k in range(LAGS - 1, 0, -1):
            gaps[k] = gaps[k - 1] - change
        gaps[0] = -change
        for k in range(len(MEAN_RATES)):
            gap = (gaps[LAGS + k] - change) * (1 - max(MEAN_RATES[k], 1 / track.seen))
            gaps[LAGS + k] = gap if abs(gap) * per_step > _NEGLIGIBLE else 0.0
            inputs[n, k] = 2 * _squash(gaps[LAGS + k] * per_step / (1 + k))
        moved = _squash(change * per_step)
        inputs[n, 3] = 3 * moved
        inputs[n, 4] = 4 * abs(moved) - 1
        inputs[n, 5] = 3 * _squash(gaps[1] * per_step)
        inputs[n, 6] = change == 0
        inputs[n, 7] = 4 / (3 + track.seen)


@kernel
def _predict(track: Record, outputs: Float32s, n: int, horizon: int) -> tuple[float, float]:
    first = horizon * OUTPUTS
    change = outputs[n, first + GAPS] * track.step
    for k in range(GAPS):
        change += outputs[n, first + k] * track.gaps[k]
    log_spread = min(max(outputs[n, first + ANCHORS], LEAST_LOG_SPREAD), MOST_LOG_SPREAD)
    return track.last + change, TO_DEVIATION * track.step * math.exp(log_spread)


@kernel
def propose_next(before: Records, outputs: Float32s, steps: Records, proposals: Records) -> None:
    for n in range(len(steps)):
        if before[n].seen >= WARM_UP:
            expected, spread = _predict(before[n], outputs, n, 0)
            propose(proposals[n], steps[n], expected, spread)


@kernel
def look_ahead(tracks: Records, outputs: Float32s, ahead: Records, values: Floats, spreads: Floats) -> None:
    """Fill in the points that lie within the last horizon."""
    for n in range(len(ahead)):
        for k in range(ahead.shape[1]):
            point = ahead[n, k]
            track = tracks[point.row]
            if track.seen < WARM_UP or point.steps > HORIZONS[-1]:
                break
            far = 1
            while HORIZONS[far] < point.steps:
                far += 1
            share = (point.steps - HORIZONS[far - 1]) / (HORIZONS[far] - HORIZONS[far - 1])
            near_value, near_spread = _predict(track, outputs, n, far - 1)
            far_value, far_spread = _predict(track, outputs, n, far)
            values[n, k] = near_value + share * (far_value - near_value)
            spreads[n, k] = max(near_spread + share * (far_spread - near_spread), point.floor)


def examples(steps: Records) -> tuple[Float32s, Float32s]:
    """One series' inputs and targets for training.

    A reading's target has the anchors before it, then the change to each horizon (NaN past the end), all
    in usual steps.
    """
    steps = steps.copy()
    steps["row"] = 0
    before, inputs = np.zeros(len(steps), TRACK), np.empty((len(steps), INPUTS), np.float32)
    follow(np.zeros(1, TRACK), steps, before, inputs)
    future = np.concatenate([steps["tame"], np.full(HORIZONS[-1], np.nan)])
    changes = [future[horizon - 1 :][: len(steps)] - before["last"] for horizon in HORIZONS]
    # A series that has not moved yet has no scale to learn in.
    moving = (before["seen"] >= WARM_UP - 1) & (before["step"] > 2 * _LEAST_STEP * steps["floor"])
    unit = np.where(moving, before["step"], np.nan)[:, None]
    targets = np.column_stack([before["gaps"], before["step"], *changes]) / unit
    return inputs, targets.clip(-1e6, 1e6).astype(np.float32)
