"""The envelope of a few running statistics of a series: the lowest and the highest that each has been.

A statistic that leaves its envelope shows something that the series has not done before, however well each
reading was predicted.
"""

from typing import Any

import numpy as np

from offkilter.models.kernel import Record, kernel, record
from offkilter.models.options import WEEK
from offkilter.models.vectors import Vector, bits, lane_of, load, store

UNSETTLED = 8  # readings whose statistics are left out, as they are means of too few
FIRST_VIEW = 24  # readings before a statistic is compared with its envelope
LAG = 32  # readings that the envelope takes to reach a new extreme, so that a steady climb stays ahead of it
MEMORY, MEMORY_TIME = 20_000, 2 * WEEK  # the envelope narrows by a factor of e in the longer of these
FADE_EVERY = 64  # readings; a smaller step would be lost in a float32


def envelope_of(count: int, number: str) -> np.dtype[Any]:
    """The state for so many statistics. `low` and `high` follow the extremes, `lowest` and `highest`."""
    return record(**dict.fromkeys(("low", "high", "lowest", "highest"), (number, count)))


@kernel
def overshoot(envelope: Record, values: Vector, least_width: float) -> tuple[float, int]:
    """The furthest that a value is outside its envelope, in widths and negative below, and which it is."""
    low, high = load(envelope.low, 0), load(envelope.high, 0)
    furthest, which = 0.0, 0
    if bits((values > high) | (values < low)):
        shares = (values - min(max(values, low), high)) / max(high - low, least_width)
        for k in range(len(envelope.low)):
            share = lane_of(shares, k)
            if abs(share) > abs(furthest):
                furthest, which = share, k
    return furthest, which


@kernel
def widen(envelope: Record, values: Vector, step: Record) -> None:
    low, high = load(envelope.low, 0), load(envelope.high, 0)
    lowest, highest = load(envelope.lowest, 0), load(envelope.highest, 0)
    if step.count <= UNSETTLED:
        low = high = lowest = highest = values
    elif step.count % FADE_EVERY == 0:
        fade = FADE_EVERY * min(1 / MEMORY, step.cadence / MEMORY_TIME) / 2 * (highest - lowest)
        lowest, highest = lowest + fade, highest - fade
    lowest, highest = min(lowest, values), max(highest, values)
    rate = 1 / LAG if step.count >= FIRST_VIEW else 1.0
    store(envelope.low, 0, low + rate * (lowest - low))
    store(envelope.high, 0, high + rate * (highest - high))
    store(envelope.lowest, 0, lowest)
    store(envelope.highest, 0, highest)
