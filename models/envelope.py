"""The envelope of a few running statistics of a series: the lowest and the highest that each has been.

A statistic that leaves its envelope shows something that the series has not done before, however well each
reading was predicted.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offkilter.models.kernel import Record, kernel, record
from offkilter.models.options import WEEK

UNSETTLED = 8  # readings whose statistics are left out, as they are means of too few
FIRST_VIEW = 24  # readings before a statistic is compared with its envelope
LAG = 32  # readings that the envelope takes to reach a new extreme, so that a steady climb stays ahead of it
MEMORY, MEMORY_TIME = 20_000, 2 * WEEK  # the envelope narrows by a factor of e in the longer of these
FADE_EVERY = 64  # readings; a smaller step would be lost in a float32

_RATE = np.float32(1 / LAG)


def envelope_of(count: int, number: str) -> np.dtype[Any]:
    """The state for so many statistics. `low` and `high` follow the extremes, `lowest` and `highest`."""
    return record(**dict.fromkeys(("low", "high", "lowest", "highest"), (number, count)))


@kernel
def overshoot(envelope: Record, values: NDArray[Any], least_width: float) -> tuple[float, int]:
    """The furthest that a value is outside its envelope, in widths and negative below, and which it is."""
    is_outside = False
    for k in range(len(envelope.low)):
        is_outside |= (values[k] > envelope.high[k]) | (values[k] < envelope.low[k])
    furthest, which = 0.0, 0
    for k in range(len(envelope.low) if is_outside else 0):
        low, high = envelope.low[k], envelope.high[k]
        share = (values[k] - min(max(values[k], low), high)) / max(high - low, least_width)
        if abs(share) > abs(furthest):
            furthest, which = share, k
    return furthest, which


@kernel
def widen(envelope: Record, values: NDArray[Any], step: Record) -> None:
    if step.count <= UNSETTLED:
        for k in range(len(envelope.low)):
            envelope.low[k] = envelope.high[k] = envelope.lowest[k] = envelope.highest[k] = values[k]
    elif step.count % FADE_EVERY == 0:
        share = FADE_EVERY * min(1 / MEMORY, step.cadence / MEMORY_TIME) / 2
        for k in range(len(envelope.low)):
            fade = share * (envelope.highest[k] - envelope.lowest[k])
            envelope.lowest[k] += fade
            envelope.highest[k] -= fade
    rate = _RATE if step.count >= FIRST_VIEW else np.float32(1)
    for k in range(len(envelope.low)):
        envelope.lowest[k] = min(envelope.lowest[k], values[k])
        envelope.highest[k] = max(envelope.highest[k], values[k])
        envelope.low[k] += rate * (envelope.lowest[k] - envelope.low[k])
        envelope.high[k] += rate * (envelope.highest[k] - envelope.high[k])
