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
from offkilter.agents.ingest.cutting import WORD, Lists, cut, is_null, is_repeat, words_of
from offkilter.agents.kafka.batch import Batch
from offkilter.models.kernel import Floats, Ints, Record, Records, kernel, record

# Memory is reserved for these, and taken only as it is used. Once one is full, new shapes are decoded whole.
_STENCILS = 1 << 21
_WORDS = 1 << 25  # of eight bytes
_KEYS = 1 << 22
_LONGEST = 1 << 16  # bytes of a message; far under the format's own limits

_STENCIL = record(start="i4", words="i4", readings="i4", keys="i4", digest="u4")
"""Where its bytes are, how many values it has, and where their series' numbers are: 0 until it is learnt."""
_TALLY = record(stencils="i8", words="i8", seed="u8")
_VALUE = record(message="i4", key="i4", moment="i4")
"""Where a value that was cut out belongs. `moment` is its time's place in their list."""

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
        self._slots = np.zeros(1, np.int32)
        self._stencils = np.zeros(_STENCILS, _STENCIL)  # the first stands for no stencil
        self._words = np.zeros(_WORDS, np.uint64)
        self._keys = np.zeros(_KEYS, np.int32)
        self._keys_used = 1
        self._tally = np.array([(1, 0, secrets.randbits(64))], _TALLY)

    def __len__(self) -> int:
        return int(self._tally["stencils"][0]) - 1

    def read(self, messages: Batch) -> tuple[Found, Ints, NDArray[np.int32]]:
        """The readings of the messages whose stencils are learnt; then the others, and their stencils."""
        records = messages.records
        if (slots := 1 << (2 * (len(self) + len(records))).bit_length()) > len(self._slots):
            self._slots = np.zeros(slots, np.int32)
            _list_all(self._slots, self._stencils[: len(self) + 1])
        room = int(np.minimum(records["headers"] - records["value"] + WORD, _LONGEST + WORD).sum()) + 2 * WORD
        text, cuts = np.empty((3, room), np.uint8), np.empty(room // 4, _VALUE)
        shapes, stamps = np.empty(len(records), np.int32), np.empty(len(records), np.int64)
        table = self._slots, self._stencils, self._words, self._keys, self._tally
        count, moments, value_bytes, time_bytes = _cut_all(
            words_of(messages.data), records, table, Lists(*map(words_of, text)), shapes, cuts, stamps
        )
        learnt = self._stencils["keys"][shapes] > 0
        if count:
            _, values, times = text
            values[0], values[value_bytes] = times[0], times[time_bytes] = b"[]"
            try:
                value = np.fromiter(_parse_values(values[: value_bytes + 1].data), np.float64, count)
                time = to_micros(_parse_times(times[: time_bytes + 1].data), stamps[:moments], self._timezone)
            except FAULTS:
                pass  # the format will say which message is at fault, and why
            else:
                if time.max() != NO_TIME:
                    others, cuts = np.flatnonzero(~learnt), cuts[:count]
                    found = Found(
                        cuts["message"].astype(np.int64), cuts["key"].copy(), time.take(cuts["moment"]), value
                    )
                    return found, others, shapes[others]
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
    data: Records,
    records: Records,
    table: tuple[NDArray[np.int32], Records, NDArray[np.uint64], NDArray[np.int32], Records],
    lists: Lists,
    shapes: NDArray[np.int32],
    cuts: Records,
    stamps: Ints,
) -> tuple[int, int, int, int]:
    """Find each message's stencil. For those that are learnt, list the values and the times in JSON.

    Returns the number of values and of times, and the bytes of each list.
    """
    slots, stencils, words, keys, tallies = table
    count = moments = value_bytes = time_bytes = last_time = 0
    for at in range(len(records)):
        message = records[at]
        shapes[at] = 0
        if message.headers - message.value > _LONGEST or message.headers >= len(data):
            continue
        size, readings, value_end, time_end = cut(
            data, message.value, message.headers, lists, value_bytes, time_bytes
        )
        if not readings:
            continue
        shapes[at] = number = _find(lists.shape, size, readings, slots, stencils, words, tallies[0])
        first = stencils[number].keys
        if first:
            # Neighbours often have the same time, which is then parsed once. A null stands for the stamp.
            same = moments > 0 and is_repeat(lists.times, last_time, time_bytes, time_end)
            if not same or (is_null(lists.times, last_time) and stamps[moments - 1] != message.time):
                stamps[moments] = message.time
                moments, last_time, time_bytes = moments + 1, time_bytes, time_end
            for reading in range(readings):
                cuts[count].message, cuts[count].moment = at, moments - 1
                cuts[count].key = keys[first + reading]
                count += 1
            value_bytes = value_end
    return count, moments, value_bytes, time_bytes


@kernel
def _find(
    shape: Records,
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
        digest = (digest ^ shape[np.uint64(WORD * at)].word) * np.uint64(0x9E3779B97F4A7C15)
        digest ^= digest >> np.uint64(29)
    short = np.int64(digest >> np.uint64(32))
    slot = short & (len(slots) - 1)
    while slots[slot]:
        stencil = stencils[slots[slot]]
        same = stencil.digest == short and stencil.words == size
        for at in range(size if same else 0):
            same &= words[np.uint64(stencil.start + at)] == shape[np.uint64(WORD * at)].word
        if same:
            return slots[slot]
        slot = (slot + 1) & (len(slots) - 1)
    if tally.stencils == len(stencils) or tally.words + size > len(words):
        return 0
    slots[slot] = tally.stencils
    new = stencils[tally.stencils]
    new.start, new.words, new.readings, new.digest = tally.words, size, readings, short
    for at in range(size):
        words[tally.words + at] = shape[WORD * at].word
    tally.stencils += 1
    tally.words += size
    return slots[slot]


@kernel
def _list_all(slots: NDArray[np.int32], stencils: Records) -> None:
    """The table is no larger than it need be, so that it stays in the processor's cache."""
    for number in range(1, len(stencils)):
        slot = stencils[number].digest & (len(slots) - 1)
        while slots[slot]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = number
