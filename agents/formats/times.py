"""The times that messages carry, as µs since 1970 UTC."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from offkilter.agents.schemas.readings import EARLIEST_TIME, LATEST_TIME

Time = float | datetime | None
"""A number counts from 1970. None stands for the record's Kafka timestamp."""

NO_TIME = LATEST_TIME + 1000  # chosen so that a float holds it exactly
"""Stands for a time that is absent, or outside the years that a reading may have."""

_PROMPT_SECONDS = 30  # a message sent this near to a time was sent at that time

# A count of seconds reaches 1e11 in the year 5138, and a count of ms passed it in 1973. So the size of a
# number settles its unit: s, ms, µs or ns.
_UNIT_BOUNDS = (1e11, 1e14, 1e17)
_UNIT_MICROS = np.array([1e6, 1e3, 1.0, 1e-3])


def unit_of(number: float) -> float:
    """The µs in the unit of one Unix time."""
    return float(_UNIT_MICROS[bisect_right(_UNIT_BOUNDS, abs(number))])


def from_epoch(numbers: NDArray[np.float64]) -> NDArray[np.int64]:
    micros = np.rint(numbers * _UNIT_MICROS[np.searchsorted(_UNIT_BOUNDS, np.abs(numbers), "right")])
    return np.where((micros >= EARLIEST_TIME) & (micros <= LATEST_TIME), micros, NO_TIME).astype(np.int64)


def to_micros(
    times: Sequence[Time],
    timestamps: NDArray[np.int64],
    timezone: str,
    sequence_of: Callable[[int], Hashable] = lambda at: at,
) -> NDArray[np.int64]:
    """`timestamps` holds the Kafka timestamp, in ms, that goes with each.

    `sequence_of` is the same for the positions of the times that one message lists for one series.
    """
    if times and type(times[0]) is datetime:
        from offkilter.agents.formats.instants import unpack_instants  # Numba is slow to load

        micros = np.empty(len(times), np.int64)
        if unpack_instants(np.frombuffer(msgspec.msgpack.encode(times), np.uint8), micros):
            return np.minimum(micros, NO_TIME)
    try:
        numbers = np.fromiter(times, np.float64, len(times))
    except TypeError:
        zone = ZoneInfo(timezone)
        numbers = np.array(
            [_seconds(time, zone) if isinstance(time, datetime) else time for time in times], float
        )
        _place_repeated_hour(times, numbers, timestamps, timezone, sequence_of)
    micros = from_epoch(numbers)
    if np.isnan(numbers).any():
        absent = np.array([time is None for time in times]) & (timestamps >= 0)  # Kafka's "none" is -1
        micros[absent] = np.minimum(timestamps[absent], NO_TIME // 1000 + 1) * 1000
    return np.minimum(micros, NO_TIME)


def _place_repeated_hour(
    times: Sequence[Time],
    seconds: NDArray[np.float64],
    timestamps: NDArray[np.int64],
    timezone: str,
    sequence_of: Callable[[int], Hashable],
) -> None:
    """When clocks go back, move a time without an offset to its second pass if its message shows that.

    Either the message's own times step back, or it was sent in the second pass. The engine places the rest.
    """
    from offkilter.agents.engine.time_zones import repeated_spans  # Numba is slow to load

    micros = from_epoch(seconds)
    spans = repeated_spans(np.where(micros == NO_TIME, micros.min(), micros), timezone) / 1e6
    sequences = defaultdict(list)
    for at in np.flatnonzero(spans).tolist():
        if isinstance(time := times[at], datetime) and not time.tzinfo:
            sequences[sequence_of(at)].append(at)
    for positions in sequences.values():
        if np.sign(np.diff(seconds[positions])).sum() < -1:  # newest first
            positions.reverse()
        last, span = positions[-1], spans[positions[-1]]
        if len(steps_back := np.flatnonzero(np.diff(seconds[positions]) <= 0)):
            seconds[positions[steps_back[0] + 1 :]] += span
        elif abs(timestamps[last] / 1e3 - seconds[last] - span) < _PROMPT_SECONDS:
            seconds[positions] += span


def _seconds(time: datetime, zone: ZoneInfo) -> float:
    """Capped, so that the year 9999 is out of range and not a count of ms."""
    return min((time if time.tzinfo else time.replace(tzinfo=zone)).timestamp(), NO_TIME / 1e6 + 1)
