"""The times that messages carry, as µs since 1970 UTC."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from offkilter.agents.readings import EARLIEST_TIME, LATEST_TIME
from offkilter.models.kernel import Floats, Ints, kernel

Time = float | datetime | None
"""A number counts from 1970. None stands for the record's Kafka timestamp."""

NO_TIME = LATEST_TIME + 1000  # which a float holds exactly
"""Stands for any time outside the span of a reading's."""

# A count of seconds reaches 1e11 in the year 5138, and a count of ms passed it in 1973. So the size of a
# number settles its unit: s, ms, µs or ns.
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])
_UNIT_MICROS = np.array([1e6, 1e3, 1.0, 1e-3])


def from_epoch(numbers: Floats) -> Ints:
    micros = np.rint(numbers * _UNIT_MICROS[np.searchsorted(_UNIT_BOUNDS, np.abs(numbers), "right")])
    return np.where((micros >= EARLIEST_TIME) & (micros <= LATEST_TIME), micros, NO_TIME).astype(np.int64)


def to_micros(times: Sequence[Time], timestamps: Ints, timezone: str) -> Ints:
    """`timestamps` holds the Kafka timestamp, in ms, that goes with each."""
    if times and type(times[0]) is datetime:
        micros = np.empty(len(times), np.int64)
        if _unpack_instants(np.frombuffer(msgspec.msgpack.encode(times), np.uint8), micros):
            return micros
    try:
        numbers = np.fromiter(times, np.float64, len(times))
    except TypeError:
        zone = ZoneInfo(timezone)
        numbers = np.array(
            [_seconds(time, zone) if isinstance(time, datetime) else time for time in times], float
        )
    micros = from_epoch(numbers)
    if np.isnan(numbers).any():
        absent = np.array([time is None for time in times]) & (timestamps >= 0)  # Kafka's "none" is -1
        micros[absent] = np.minimum(timestamps[absent], NO_TIME // 1000 + 1) * 1000
    return np.minimum(micros, NO_TIME)


def _seconds(time: datetime, zone: ZoneInfo) -> float:
    """Capped, so that the year 9999 is out of range and not a count of ms."""
    return min((time if time.tzinfo else time.replace(tzinfo=zone)).timestamp(), NO_TIME / 1e6 + 1)


@kernel
def _unpack_instants(packed: NDArray[np.uint8], micros: Ints) -> bool:
    """Read a MessagePack array of timestamps, or return False if it holds anything else.

    Packing datetimes and reading them here takes a tenth of the time of `datetime.timestamp`.
    """
    at = 1 if len(micros) < 1 << 4 else 3 if len(micros) < 1 << 16 else 5
    for i in range(len(micros)):
        if packed[at] != 0xD6 and packed[at] != 0xD7:  # 32 bits of s; or 30 bits of ns, then 34 of s
            return False
        end = at + (6 if packed[at] == 0xD6 else 10)
        bits = 0
        for j in range(at + 2, end):
            bits = bits << 8 | packed[j]
        micros[i] = min((bits & (1 << 34) - 1) * 1_000_000 + (bits >> 34 & (1 << 30) - 1) // 1000, NO_TIME)
        at = end
    return True
