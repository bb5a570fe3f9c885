"""One partition's part of a fetch, unpacked into columns with no Python for each record.

The layout is Kafka's record batch, version 2. aiokafka reads it too, but makes an object for each batch and
each record, which costs more than scoring the reading does.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cramjam
import google_crc32c
import numpy as np
from aiokafka import TopicPartition, codec
from aiokafka.record.util import decode_varint
from numpy.typing import NDArray

from offkilter.models.errors import OffkilterError
from offkilter.models.kernel import Ints, Records, checked_kernel, record

Bytes = NDArray[np.uint8]

_HEADER_BYTES = 61
_SUMMED_BYTES = 40  # at the header's end, which the checksum covers along with the records
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32  # bits of a batch's attributes
_SNAPPY = 2
_DECOMPRESS_INTO = {
    1: cramjam.gzip.decompress_into,
    3: cramjam.lz4.decompress_into,
    4: cramjam.zstd.decompress_into,
}
_FETCH_UNPACKED_BYTES = 4 << 20  # of one partition; the rest is fetched again
MAX_UNPACKED_BYTES = 64 << 20  # of one batch, since a compressed megabyte can hold gigabytes

_HEADER = record(
    offset="i8",
    next="i8",
    attributes="i8",
    time="i8",
    producer="i8",
    count="i8",
    start="i8",
    end="i8",
    checksum="i8",
)
_RECORD = record(offset="i8", time="i8", key="i4", key_size="i4", value="i4", headers="i4", end="i4")


@dataclass(frozen=True)
class Batch:
    """Committed records of one partition, in order, as columns over one buffer."""

    partition: TopicPartition
    records: Records
    """Where in `data` the key, the value and then the headers of each start."""
    data: bytes
    skipped: Sequence[range] = ()
    """The offsets of compressed batches that do not unpack, or not within the limit."""

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """Concatenate, keeping the first's `partition`. The data is padded, to be read 8 bytes at a time."""
        records, count, size = np.empty(sum(map(len, batches)), _RECORD), 0, 0
        for batch in batches:
            _copy_shifted(batch.records, size, records[count:])
            count, size = count + len(batch), size + len(batch.data)
        data = b"".join([*(batch.data for batch in batches), bytes(8)])
        return cls(batches[0].partition, records, data, [each for batch in batches for each in batch.skipped])

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, which: slice | Ints) -> Self:
        return type(self)(self.partition, self.records[which], self.data)

    @cached_property
    def values(self) -> list[bytes]:
        """Empty for a tombstone."""
        data, starts, ends = self.data, self.records["value"].tolist(), self.records["headers"].tolist()
        return [data[start:end] for start, end in zip(starts, ends, strict=True)]

    @property
    def offsets(self) -> Ints:
        return self.records["offset"]

    @property
    def timestamps(self) -> Ints:
        """In ms since 1970 UTC."""
        return self.records["time"]

    @property
    def keyless(self) -> NDArray[np.bool_]:
        """Null or empty: librdkafka spreads both over the partitions."""
        return self.records["key_size"] <= 0

    def key(self, position: int) -> bytes | None:
        return self.keys[position]

    @cached_property
    def keys(self) -> list[bytes | None]:
        data, starts, sizes = self.data, self.records["key"].tolist(), self.records["key_size"].tolist()
        return [None if size < 0 else data[at : at + size] for at, size in zip(starts, sizes, strict=True)]

    def headers(self, position: int) -> Sequence[tuple[str, bytes | None]]:
        data = bytearray(self.data[self.records["headers"][position] : self.records["end"][position]])
        _, at = decode_varint(data, 0)
        fields: list[bytes | None] = []
        while at < len(data):
            size, at = decode_varint(data, at)
            fields.append(None if size < 0 else bytes(data[at : at + size]))
            at += max(size, 0)
        names = [(name or b"").decode(errors="replace") for name in fields[::2]]
        return list(zip(names, fields[1::2], strict=False))


def unpack(
    partition: TopicPartition, data: bytes, offset: int, aborted: Iterable[tuple[int, int]] = ()
) -> tuple[Batch, int]:
    """The records from `offset` on, and the offset to fetch next.

    `aborted` has the producer and first offset of each aborted transaction, as the broker lists them.
    """
    headers = np.empty(len(data) // _HEADER_BYTES, _HEADER)
    found = _index_batches(np.frombuffer(data, np.uint8), headers)
    headers = headers[:found]
    if found < 0 or not _is_intact(data, headers):
        raise _damaged(partition, offset)
    attributes = int(np.bitwise_or.reduce(headers["attributes"]))
    if attributes & _TRANSACTIONAL:
        _drop_aborted(headers, sorted(aborted, key=lambda transaction: -transaction[1]))
    skipped: list[range] = []
    if attributes & _CODEC:
        data, headers, skipped = _decompress(data, headers)
    records = np.empty(min(int(headers["count"].sum()), len(data)), _RECORD)
    count = _index_records(np.frombuffer(data, np.uint8), headers, offset, records)
    if count < 0:
        raise _damaged(partition, offset)
    following = max(offset, int(headers["next"][-1])) if found else offset
    return Batch(partition, records[:count], data, skipped), following


def _is_intact(data: bytes, headers: Records) -> bool:
    spans = map(slice, (headers["start"] - _SUMMED_BYTES).tolist(), headers["end"].tolist())
    view = np.frombuffer(data, np.uint8)  # whose slices are not copies
    return list(map(google_crc32c.value, map(view.__getitem__, spans))) == headers["checksum"].tolist()


def _damaged(partition: TopicPartition, offset: int) -> OffkilterError:
    return OffkilterError(
        f"{partition.topic} partition {partition.partition} has a batch at or after offset {offset} that is"
        " damaged, or in a format from before Kafka 0.11"
    )


def _drop_aborted(headers: Records, aborted: list[tuple[int, int]]) -> None:
    """Empty a producer's batches from the first offset of its aborted transaction to its next marker."""
    aborting = set()
    for number, (_, following, attributes, _, producer, *_) in enumerate(headers.tolist()):
        while aborted and aborted[-1][1] < following:
            aborting.add(aborted.pop()[0])
        if attributes & _CONTROL:
            aborting.discard(producer)
        if attributes & _CONTROL or (attributes & _TRANSACTIONAL and producer in aborting):
            headers["count"][number] = 0


def _decompress(data: bytes, headers: Records) -> tuple[bytes, Records, list[range]]:
    room = memoryview(np.empty(_FETCH_UNPACKED_BYTES + MAX_UNPACKED_BYTES, np.uint8).data)
    ends, skipped, size = [0], [], 0
    for number, (offset, following, attributes, _, _, count, start, end, _) in enumerate(headers.tolist()):
        try:
            if count:
                size += _decompress_into(
                    attributes & _CODEC, data[start:end], room[size : size + MAX_UNPACKED_BYTES]
                )
        except (cramjam.DecompressionError, ValueError):
            headers["count"][number] = 0
            skipped.append(range(offset, following))
        ends.append(size)
        if size > _FETCH_UNPACKED_BYTES:
            break
    headers = headers[: len(ends) - 1]
    headers["start"], headers["end"] = ends[:-1], ends[1:]
    return room[:size].tobytes(), headers, skipped


def _decompress_into(compression: int, body: bytes, room: memoryview) -> int:
    if compression in _DECOMPRESS_INTO:
        return _DECOMPRESS_INTO[compression](body, room)
    if compression == _SNAPPY:  # it has Kafka's own framing, and cannot grow more than some twentyfold
        body = codec.snappy_decode(body)
    room[: len(body)] = body
    return len(body)


@checked_kernel
def _copy_shifted(records: Records, shift: int, copies: Records) -> None:
    for at in range(len(records)):
        copies[at] = records[at]
        copy = copies[at]
        copy.key, copy.value = copy.key + shift, copy.value + shift
        copy.headers, copy.end = copy.headers + shift, copy.end + shift


@checked_kernel
def _big_endian(data: Bytes, at: int, size: int) -> int:
    number = 0
    for byte in range(at, at + size):
        number = number << 8 | data[byte]
    return number


@checked_kernel
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag number, and where it ends. If it is cut off or too long, that is past `end`."""
    number = shift = 0
    while at < end and shift < 64:
        byte = data[np.uint64(at)]
        number |= (byte & 127) << shift
        at += 1
        if byte < 128:
            return (number >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(number & 1), at
        shift += 7
    return 0, end + 1


@checked_kernel
def _index_batches(data: Bytes, headers: Records) -> int:
    """Returns the number of whole batches, or -1 if one is damaged. A fetch may end in part of one."""
    at = found = 0
    while at + 12 <= len(data):
        end = at + 12 + _big_endian(data, at + 8, 4)
        if end > len(data):
            break
        if end < at + _HEADER_BYTES or data[at + 16] != 2 or data[at + 57] > 127:  # a negative count
            return -1
        header = headers[found]
        header.checksum = _big_endian(data, at + 17, 4)
        header.offset = _big_endian(data, at, 8)
        header.attributes = data[at + 22]
        header.next = header.offset + _big_endian(data, at + 23, 4) + 1
        header.time = _big_endian(data, at + (35 if header.attributes & _APPEND_TIME else 27), 8)
        header.producer = _big_endian(data, at + 43, 8)
        header.count = _big_endian(data, at + 57, 4)
        header.start, header.end = at + _HEADER_BYTES, end
        at = end
        found += 1
    return found


@checked_kernel
def _index_records(data: Bytes, headers: Records, first: int, records: Records) -> int:
    """Returns the number of records, or -1 if one is damaged."""
    count = 0
    for header in headers:
        at = header.start
        for _ in range(header.count):
            length, at = _varint(data, at, header.end)
            if not 0 < length <= header.end - at or count == len(records):
                return -1
            end = at + length
            time, at = _varint(data, at + 1, end)
            offset, at = _varint(data, at, end)
            key_size, key = _varint(data, at, end)
            if not -1 <= key_size < end - key:
                return -1
            value_size, value = _varint(data, key + max(key_size, 0), end)
            if not -1 <= value_size < end - value or not 0 <= offset < header.next - header.offset:
                return -1
            value_size = max(value_size, 0)
            if not _are_headers(data, value + value_size, end):
                return -1
            at = end
            if header.offset + offset < first:
                continue
            entry = records[count]
            entry.offset = header.offset + offset
            entry.time = header.time + (0 if header.attributes & _APPEND_TIME else time)
            entry.key, entry.key_size = key, key_size
            entry.value, entry.headers, entry.end = value, value + value_size, end
            count += 1
        if header.count and at != header.end:
            return -1
    return count


@checked_kernel
def _are_headers(data: Bytes, at: int, end: int) -> bool:
    """Whether `data[at:end]` is exactly a count and that many names and values. Only a value may be null."""
    count, at = _varint(data, at, end)
    if not 0 <= count <= end - at:
        return False
    for field in range(2 * count):
        size, at = _varint(data, at, end)
        if not -(field % 2) <= size <= end - at:
            return False
        at += max(size, 0)
    return at == end
