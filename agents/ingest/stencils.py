"""A short cut for native messages: a device sends the same bytes again and again, but for values and time.

Those are cut out, and what is left is the message's stencil. The format decodes the first message of each
stencil, which settles that it is valid and what its series are. Of later ones, msgspec parses only what was
cut out, a whole batch in one call. So the format's rules stay in one place, and no message makes an object.
"""

import secrets
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from offkilter.agents.formats.rejection import FAULTS
from offkilter.agents.formats.times import NO_TIME, Time, to_micros
from offkilter.agents.kafka.batch import Batch, Bytes
from offkilter.models.kernel import Floats, Ints, Record, Records, kernel, record

# Memory is reserved for these, and taken only as it is used. Once one is full, new shapes are decoded whole.
_STENCILS = 1 << 21
_WORDS = 1 << 25  # of eight bytes
_KEYS = 1 << 22
_LONGEST = 1 << 16  # bytes of a message; far under the format's own limits

_STENCIL = record(start="i4", words="i4", readings="i4", keys="i4")
"""Where its bytes are, how many values it has, and where their series' numbers are: 0 until it is learnt."""
_TALLY = record(stencils="i8", words="i8", seed="u8", values="i8", value_bytes="i8", time_bytes="i8")

_OTHER, _VALUE, _VALUES, _TIME = range(4)
_QUOTE, _BACKSLASH, _COLON, _COMMA, _SPACE = b'"\\:, '
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY = b"{}["
_NAMES = tuple(int.from_bytes(name, "big") for name in (b"value", b"values", b"time"))
_NULL = tuple(b"null")
_IN_TOKEN = np.isin(np.arange(256), list(b"0123456789+-.Eetrufalsn"))

_parse_values = msgspec.json.Decoder(list[float | bool | None], strict=False).decode
_parse_times = msgspec.json.Decoder(list[Time], strict=False).decode


class Found(NamedTuple):
    """Readings, in the order of their messages."""

    message: Ints
    key: NDArray[np.int32]
    time: Ints
    value: Floats

    def take(self, which: Ints) -> Self:
        return type(self)(self.message[which], self.key[which], self.time[which], self.value[which])


_NOTHING = Found(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))


class Stencils:
    def __init__(self, timezone: str) -> None:
        self._timezone = timezone
        self._slots = np.zeros(2 * _STENCILS, np.int32)
        self._stencils = np.zeros(_STENCILS, _STENCIL)  # the first stands for no stencil
        self._words = np.zeros(_WORDS, np.uint64)
        self._keys = np.zeros(_KEYS, np.int32)
        self._keys_used = 1
        self._tally = np.array([(1, 0, secrets.randbits(64), 0, 0, 0)], _TALLY)

    def __len__(self) -> int:
        return int(self._tally["stencils"][0]) - 1

    def read(self, messages: Batch) -> tuple[Found, Ints, NDArray[np.int32]]:
        """The readings of the messages whose stencils are learnt; then the others, and their stencils."""
        records = messages.records
        room = int((records["headers"] - records["value"]).clip(8, _LONGEST).sum()) + 2
        values, times = np.empty(room, np.uint8), np.empty(room, np.uint8)
        shapes, source, key = (
            np.empty(len(records), np.int32),
            np.empty(room // 4, np.int64),
            np.empty(room // 4, np.int32),
        )
        table = self._slots, self._stencils, self._words, self._keys, self._tally
        _cut_all(np.frombuffer(messages.data, np.uint8), records, table, shapes, (values, times, source, key))
        *_, count, value_bytes, time_bytes = self._tally[0].item()
        learnt = self._stencils["keys"][shapes] > 0
        if count:
            values[0], values[value_bytes] = times[0], times[time_bytes] = b"[]"
            known = np.flatnonzero(learnt)
            try:
                value = np.fromiter(_parse_values(values[: value_bytes + 1].data), np.float64, count)
                time = to_micros(
                    _parse_times(times[: time_bytes + 1].data), messages.timestamps[known], self._timezone
                )
            except FAULTS:
                pass  # the format will say which message is at fault, and why
            else:
                if time.max() != NO_TIME:
                    others, source = np.flatnonzero(~learnt), source[:count]
                    return Found(known[source], key[:count], time[source], value), others, shapes[others]
        return _NOTHING, np.arange(len(shapes)), np.where(learnt, np.int32(0), shapes)

    def learn(self, shapes: NDArray[np.int32], found: Found) -> None:
        """From what the format made of messages with these stencils.

        Where it found another number of readings than there are values, the message is not what it seemed.
        """
        counts = np.bincount(found.message, minlength=len(shapes))
        agreed = np.flatnonzero((counts > 0) & (counts == self._stencils["readings"][shapes]))
        chosen = np.sort(agreed[np.unique(shapes[agreed], return_index=True)[1]])
        keys = found.key[np.isin(found.message, chosen)]
        if self._keys_used + len(keys) <= _KEYS:
            self._keys[self._keys_used : self._keys_used + len(keys)] = keys
            self._stencils["keys"][shapes[chosen]] = (
                self._keys_used + counts[chosen].cumsum() - counts[chosen]
            )
            self._keys_used += len(keys)


@kernel
def _cut_all(
    data: Bytes,
    records: Records,
    table: tuple[NDArray[np.int32], Records, NDArray[np.uint64], NDArray[np.int32], Records],
    shapes: NDArray[np.int32],
    out: tuple[Bytes, Bytes, Ints, NDArray[np.int32]],
) -> None:
    """Find each message's stencil. For those that are learnt, add to two lists in JSON, and note for each
    value which of those messages it is from, and its series."""
    slots, stencils, words, keys, tallies = table
    values, times, source, key = out
    tally = tallies[0]
    shape = np.zeros(_LONGEST // 8 + 2, np.uint64)
    letters = shape.view(np.uint8)
    count = known = value_bytes = time_bytes = 0
    for at in range(len(records)):
        start, end = records[at].value, records[at].headers
        shapes[at] = 0
        if not 8 <= end - start <= _LONGEST:
            continue
        size, readings, value_end, time_end = _cut(
            data, start, end, letters, values, value_bytes, times, time_bytes
        )
        if not readings:
            continue
        for byte in range(8):  # an end mark, then padding
            letters[np.uint64(size + byte)] = 0 if byte else 255
        shapes[at] = number = _find(shape, size // 8 + 1, readings, slots, stencils, words, tally)
        first = stencils[number].keys
        if first:
            for reading in range(readings):
                source[count], key[count] = known, keys[first + reading]
                count += 1
            known, value_bytes, time_bytes = known + 1, value_end, time_end
    tally.values, tally.value_bytes, tally.time_bytes = count, value_bytes, time_bytes


@kernel
def _cut(
    data: Bytes, at: int, end: int, shape: Bytes, values: Bytes, value_end: int, times: Bytes, time_end: int
) -> tuple[int, int, int, int]:
    """Copy a message to `shape`, but its values and its time, each after a comma, to their lists.

    Returns the shape's size, the number of values and the lists' new ends. No values means it is unusual.
    """
    size = depth = readings = name = 0
    field, timed = _OTHER, False
    while at < end:
        byte = data[np.uint64(at)]
        shape[np.uint64(size)] = byte
        at, size = at + 1, size + 1
        if byte == _QUOTE:
            name, first = 0, at
            while at < end:
                byte = data[np.uint64(at)]
                shape[np.uint64(size)] = byte
                at, size = at + 1, size + 1
                if byte == _QUOTE:
                    break
                if byte == _BACKSLASH:
                    return 0, 0, 0, 0
                name = name << 8 | byte
            name = name if at - first <= 7 else 0
        elif byte == _COLON:
            if depth == 1:
                field = _OTHER
                for known in range(3):
                    field = known + 1 if name == _NAMES[known] else field
            is_time = depth == 1 and field == _TIME
            if is_time or (depth == 1 and field == _VALUE) or (depth == 2 and field == _VALUES):
                while at < end and data[np.uint64(at)] == _SPACE:
                    at += 1
                first = at
                if is_time and at < end and data[np.uint64(at)] == _QUOTE:
                    at += 1
                    while at < end and data[np.uint64(at)] != _QUOTE and data[np.uint64(at)] != _BACKSLASH:
                        at += 1
                    if at == end or data[np.uint64(at)] != _QUOTE:
                        return 0, 0, 0, 0
                    at += 1
                else:
                    while at < end and _IN_TOKEN[data[np.uint64(at)]]:
                        at += 1
                if at == first or (is_time and timed):
                    return 0, 0, 0, 0
                if is_time:
                    time_end, timed = _append(times, time_end, data, first, at), True
                else:
                    value_end, readings = _append(values, value_end, data, first, at), readings + 1
        elif byte == _OPEN_OBJECT:
            depth += 1
        elif byte == _CLOSE_OBJECT:
            depth -= 1
        elif byte == _OPEN_ARRAY:
            return 0, 0, 0, 0
    if not timed:
        times[time_end] = _COMMA
        for letter in range(4):
            times[time_end + 1 + letter] = _NULL[letter]
        time_end += 5
    return size, readings, value_end, time_end


@kernel
def _append(items: Bytes, size: int, data: Bytes, start: int, end: int) -> int:
    items[np.uint64(size)] = _COMMA
    for at in range(end - start):
        items[np.uint64(size + 1 + at)] = data[np.uint64(start + at)]
    return size + 1 + end - start


@kernel
def _find(
    shape: NDArray[np.uint64],
    size: int,
    readings: int,
    slots: NDArray[np.int32],
    stencils: Records,
    words: NDArray[np.uint64],
    tally: Record,
) -> int:
    """The stencil's number in a hash table with open addressing. A new one is added, if there is room."""
    digest = tally.seed
    for at in range(size):
        digest = (digest ^ shape[at]) * np.uint64(0x9E3779B97F4A7C15)
        digest ^= digest >> np.uint64(29)
    slot = np.int64(digest >> np.uint64(20)) & (len(slots) - 1)
    while slots[slot]:
        number = slots[slot]
        same = stencils[number].words == size
        for at in range(size):
            same = same and words[stencils[number].start + at] == shape[at]
        if same:
            return number
        slot = (slot + 1) & (len(slots) - 1)
    if tally.stencils == len(stencils) or tally.words + size > len(words):
        return 0
    slots[slot] = tally.stencils
    stencil = stencils[tally.stencils]
    stencil.start, stencil.words, stencil.readings = tally.words, size, readings
    for at in range(size):
        words[tally.words + at] = shape[at]
    tally.stencils += 1
    tally.words += size
    return slots[slot]
