"""The records of the readings topic: frames of readings, watermarks, controls and rules. A stored format."""

import zlib
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from offkilter.agents.schemas.controls import Control
from offkilter.agents.schemas.packed_keys import KeyList, PackedKeys
from offkilter.agents.schemas.readings import Readings
from offkilter.agents.schemas.versions import Versioned, decoder
from offkilter.models.kernel import Ints, Records, kernel

ROW = np.dtype(
    [
        ("time", "<i8"),
        ("value", "<f8"),
        ("sent", "<i8"),  # in µs: the message's Kafka timestamp, as `ingest/timestamps.py` has adjusted it
        ("position", "<i8"),  # the message's offset, shifted by ORDINAL_BITS, plus the reading's place in it
        ("key", "<i4"),  # an index into the frame's keys
        ("origin", "<u2"),  # an index into its origins
        ("flags", "<u2"),
    ]
)
"""One reading in a frame."""

ORDINAL_BITS = 16
HOLD = 1
"""A flag: the reading may be out of order, so it goes through the reorder buffer."""
BACKFILL = 2
"""A flag: the reading is from its source's history."""
AHEAD = 4
"""A flag: its time is further ahead of its Kafka timestamp than its source's `max_ahead`."""
DOUBTFUL = 8
"""A flag: the message's timestamp does not fit its neighbours', so `sent` may be later than the truth."""


class Origin(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A source partition. Positions only rise until `generation` changes, as when a topic is made anew."""

    topic: str
    partition: int
    generation: int


NO_ORIGIN, NO_POSITION = Origin("", 0, 0), -1
"""Of a reading that was never in a source topic, such as a sample from Prometheus."""


class Frame(Versioned, tag="frame"):
    """Readings of the devices that belong to one readings partition."""

    origins: list[Origin]
    keys: Sequence[bytes]
    """Packed series. In a frame that was decoded, they are `PackedKeys`."""
    rows: bytes
    """An array of `ROW`."""


class _RawFrame(Versioned, tag="frame"):
    origins: list[Origin]
    keys: msgspec.Raw
    rows: bytes


class SourceProgress(msgspec.Struct):
    """How far one source topic has been read."""

    partitions: int
    """How many the topic has."""
    lateness: int
    """In µs."""
    history_end: int
    """What was sent before this is backfill."""
    watermarks: dict[int, int] = msgspec.field(name="marks")
    """For each partition that the sender reads: none of its later readings has an earlier `sent`."""


class RuleSet(msgspec.Struct, frozen=True):
    """A configuration's rules, sensitivity, and maintenance windows that pause learning."""

    digest: str
    """Of the document, and of the bundles that it names."""
    document: bytes
    """JSON. It is empty if it would be too large, or would hold a secret."""


class Watermarks(Versioned, tag="marks"):
    """One ingest worker's progress. It goes to every readings partition about once a second."""

    time: int
    """By the sender's wall clock, in µs."""
    sources: dict[str, SourceProgress]
    """Every source topic, whether or not the sender has partitions of it."""
    rules: RuleSet | msgspec.UnsetType = msgspec.UNSET
    """The rules from here on, in a record with no sources. Release 0.1.0 would reject a new record type."""


class ControlRecord(Versioned, tag="control"):
    """A control for the engine, in the partition of its device."""

    control: Control


encode = msgspec.msgpack.Encoder().encode
_decode = decoder(_RawFrame | Watermarks | ControlRecord, "a record in the readings topic")


def decode(value: bytes) -> Frame | Watermarks | ControlRecord:
    """Raises `ValueError` for damage, and `NewerVersionError`."""
    entry: _RawFrame | Watermarks | ControlRecord = _decode(value)
    if isinstance(entry, _RawFrame):
        return Frame(entry.origins, PackedKeys.read(entry.keys), entry.rows)
    return entry


def partition_of(device: str, partitions: int) -> int:
    """A device's partition of the readings and state topics. Changing this would strand stored state."""
    return zlib.crc32(device.encode()) % partitions


def encode_control(control: Control) -> bytes:
    return encode(ControlRecord(control))


def encode_rules(rules: RuleSet) -> bytes:
    return encode(Watermarks(0, {}, rules=rules))


def encode_partitioned(
    origins: list[Origin],
    keys: KeyList,
    rows: Records,
    order: Ints,
    partitions: NDArray[np.uint16],
    limit: int,
) -> Iterator[tuple[int, bytes]]:
    """The frames of `rows[order]`, each with its partition. `partitions` has that of each of `rows`."""
    sizes, dealt = np.bincount(partitions), np.empty(len(rows), ROW)
    starts = sizes.cumsum() - sizes
    _deal(rows, order, partitions, starts.copy(), dealt)
    numbers = np.zeros(len(keys), np.int32)
    for partition, (start, size) in enumerate(zip(starts.tolist(), sizes.tolist(), strict=True)):
        if size:
            for frame in encode_frames(origins, keys, dealt[start : start + size], numbers, limit):
                yield partition, frame


def encode_frames(
    origins: list[Origin], keys: KeyList, rows: Records, numbers: NDArray[np.int32], limit: int
) -> Iterator[bytes]:
    """Split rows into frames of at most `limit` bytes. It changes the rows' keys.

    `numbers` is scratch space: a zero for each key.
    """
    used = renumber(rows, numbers)
    frame = encode(_RawFrame(origins, keys.pack(used), rows.view(np.uint8).data))  # type: ignore[arg-type]
    if len(frame) <= limit or len(rows) == 1:
        yield frame
    else:
        rows["key"] = used[rows["key"]]
        for part in np.array_split(rows, min(len(frame) // limit + 1, len(rows))):
            yield from encode_frames(origins, keys, part, numbers, limit)


def to_readings(keys: Sequence[bytes], rows: Records) -> Readings:
    index, time, value, sent = (rows[name].copy() for name in ("key", "time", "value", "sent"))
    return Readings(keys, index, time, value, sent, rows["flags"] & AHEAD > 0)


@kernel
def _deal(rows: Records, order: Ints, partitions: NDArray[np.uint16], places: Ints, dealt: Records) -> None:
    """A counting sort by partition. `places` has where each partition's next row goes."""
    for at in order:
        dealt[places[partitions[at]]] = rows[at]
        places[partitions[at]] += 1


@kernel
def renumber(rows: Records, numbers: NDArray[np.int32]) -> NDArray[np.int32]:
    """Renumber the rows' keys from 0, and return their old numbers. `numbers` is scratch space, all zeros."""
    used = np.empty(len(rows), np.int32)
    count = 0
    for row in rows:
        if numbers[row.key] == 0:
            used[count] = row.key
            count += 1
            numbers[row.key] = count
        row.key = numbers[row.key] - 1
    for key in used[:count]:
        numbers[key] = 0
    return used[:count]
