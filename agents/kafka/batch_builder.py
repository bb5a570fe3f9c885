"""Builds Kafka's record batch, version 2, for aiokafka's producer to send.

aiokafka's own builder computes the checksum without the processor's instruction for it, which takes ten
times as long. This one has the methods that the producer calls, two of which are private.
"""

import struct
import time
from functools import lru_cache

import google_crc32c
import numpy as np

# The first offset, the length after that field, the leader's epoch, the version and the checksum.
_UNSUMMED = struct.Struct(">qiibI")
# Attributes, the last offset, the first and latest timestamps, the producer's id, its epoch, the first
# sequence number and the count of records.
_SUMMED = struct.Struct(">hiqqqhii")
_LENGTH_ENDS = 12


@lru_cache(maxsize=4096)
def _varint(number: int) -> bytes:
    """Zigzag, then seven bits a byte."""
    bits, digits = number << 1 ^ number >> 63, bytearray()
    while bits > 127:
        digits.append(bits & 127 | 128)
        bits >>= 7
    return bytes([*digits, bits])


class BatchBuilder:
    """An uncompressed batch of at most `limit` bytes, or of one record of any size."""

    def __init__(self, limit: int) -> None:
        self._room = limit - _UNSUMMED.size - _SUMMED.size
        self._now = time.time_ns() // 1_000_000
        self._pieces: list[bytes] = []
        self._timestamps: list[int] = []
        self._producer = -1, -1, -1

    def add(self, key: bytes | None, value: bytes | None, timestamp: int | None) -> bool:
        """Returns False if there is no room. `timestamp` is in ms, and by default now."""
        timestamps, timestamp = self._timestamps, self._now if timestamp is None else timestamp
        head = b"\0%b%b%b%b%b" % (  # it starts with attributes, of which a record has none
            _varint(timestamp - timestamps[0] if timestamps else 0),
            _varint(len(timestamps)),
            _varint(-1 if key is None else len(key)),
            key or b"",
            _varint(-1 if value is None else len(value)),
        )
        size = len(head) + len(value or b"") + 1
        length = _varint(size)
        if timestamps and len(length) + size > self._room:
            return False
        self._room -= len(length) + size
        self._pieces += length, head, value or b"", b"\0"  # it ends with the count of its headers
        timestamps.append(timestamp)
        return True

    def record_count(self) -> int:
        return len(self._timestamps)

    def closed(self) -> bool:
        """The producer is given only finished batches."""
        return True

    def close(self) -> None:
        pass

    def _set_producer_state(self, producer_id: int, epoch: int, sequence: int) -> None:
        self._producer = producer_id, epoch, sequence

    def _build(self) -> bytearray:
        times, count = self._timestamps, len(self._timestamps)
        header = _SUMMED.pack(0, count - 1, times[0], max(times), *self._producer, count)
        batch = bytearray().join([bytes(_UNSUMMED.size), header, *self._pieces])
        checksum = google_crc32c.value(np.frombuffer(batch, np.uint8, offset=_UNSUMMED.size))
        _UNSUMMED.pack_into(batch, 0, 0, len(batch) - _LENGTH_ENDS, -1, 2, checksum)
        return batch
