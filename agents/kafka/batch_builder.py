"""Builds Kafka's record batch, version 2, for aiokafka's producer to send.

aiokafka's own builder computes the checksum without the processor's instruction for it, which takes ten
times as long. This one has the methods that the producer calls, two of which are private.
"""

import struct
import time
from collections.abc import Iterable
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


_NONE = _varint(-1)  # the length of a null key or value


class BatchBuilder:
    """An uncompressed batch of the first few records: at most `limit` bytes, or one record of any size.

    A record is a topic, a key, a value, a partition and a timestamp, which is in ms and by default now.
    """

    def __init__(
        self, records: Iterable[tuple[object, bytes | None, bytes | None, object, int | None]], limit: int
    ) -> None:
        room, now = limit - _UNSUMMED.size - _SUMMED.size, time.time_ns() // 1_000_000
        pieces: list[bytes] = []
        times: list[int] = []
        for number, (_, key, value, _, timestamp) in enumerate(records):
            timestamp = now if timestamp is None else timestamp
            delay, offset = _varint(timestamp - times[0] if times else 0), _varint(number)
            key_size, key = (_NONE, b"") if key is None else (_varint(len(key)), key)
            value_size, value = (_NONE, b"") if value is None else (_varint(len(value)), value)
            # A record starts with its attributes and ends with the count of its headers, which are both 0.
            head = b"".join((b"\0", delay, offset, key_size, key, value_size))
            size = len(head) + len(value) + 1
            length = _varint(size)
            room -= len(length) + size
            if room < 0 and times:
                break
            pieces += length, head, value, b"\0"
            times.append(timestamp)
        self._pieces, self._timestamps, self._producer = pieces, times, (-1, -1, -1)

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
