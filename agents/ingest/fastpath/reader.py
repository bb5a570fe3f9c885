"""The fast path of one source: it reads the messages that it can, and says which are left for the format."""

from datetime import UTC, datetime
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from offkilter.agents.formats.base import Format
from offkilter.agents.ingest.fastpath.holes import NUMBER
from offkilter.agents.ingest.fastpath.names import UNCONFIRMED, NameTable
from offkilter.agents.ingest.fastpath.probing import EARLIEST, LATEST
from offkilter.agents.ingest.fastpath.scanner import CHOICE, NAME_WORDS, READING, list_long_numbers, scan
from offkilter.agents.ingest.fastpath.templates import MAX_TOKENS, Templates
from offkilter.agents.ingest.fastpath.words import words_of
from offkilter.agents.kafka.batch import Batch
from offkilter.models.kernel import Floats, Ints, Records, checked_kernel
from offkilter.models.options import DAY, SECOND

_LONGEST_NUMBER = 72  # bytes, with its sign, its exponent and a comma
_parse_numbers = msgspec.json.Decoder(list[float]).decode


class NumberedReadings(NamedTuple):
    """Readings in the order of their messages. `key` is the series' number in the catalog."""

    message: Ints
    key: NDArray[np.int32]
    time: Ints
    value: Floats

    def take(self, which: Ints) -> Self:
        return type(self)(self.message[which], self.key[which], self.time[which], self.value[which])


class Unconfirmed(NamedTuple):
    """What was read from messages with new names, and each reading's row from the scanner."""

    readings: NumberedReadings
    rows: Records


class FastPath:
    """Call `read`, have the format decode the messages that it leaves, and pass the result to `confirm`."""

    def __init__(self, format: Format, timezone: str) -> None:
        self.format, self._zone = format, ZoneInfo(timezone)
        self.names, self._templates = NameTable(), Templates(format)
        self._scratch = np.empty(NAME_WORDS, np.int64), np.empty(MAX_TOKENS, CHOICE)
        self._numbers, self._rows = np.empty(0, NUMBER), np.empty(0, READING)

    async def read(self, messages: Batch) -> tuple[NumberedReadings, Ints, Unconfirmed]:
        """Returns the readings of the messages that it could read, and the positions of the others."""
        if self._templates.is_full:  # most of them will be of layouts that no longer come
            self._templates.clear()
            self.names.clear()
        numbers, rows, matched = self._scan(messages)
        if matched < len(messages):
            unmatched = np.flatnonzero(np.bincount(rows["message"], minlength=len(messages)) == 0)
            if await self._templates.learn(messages, unmatched):
                numbers, rows, _ = self._scan(messages)
        if _has_unfinished(numbers):
            self._finish_numbers(messages, numbers)
        found = NumberedReadings._make(np.empty(len(rows), kind) for kind in ("i8", "i4", "i8", "f8"))
        is_left = np.ones(len(messages), np.bool_)
        _collect(numbers, rows, self.names.words, *found, is_left)
        new = np.flatnonzero(found.key == UNCONFIRMED)
        to_confirm = new[~is_left[found.message[new]]]
        is_left[found.message[new]] = True
        others = np.flatnonzero(is_left)
        trusted = found.take(np.flatnonzero(~is_left[found.message])) if len(others) else found
        return trusted, others, Unconfirmed(found.take(to_confirm), rows[to_confirm])

    def confirm(self, unconfirmed: Unconfirmed, decoded: NumberedReadings, rejected: Ints) -> None:
        """Store the series of each message for which the format gave the same readings, and no rejection."""
        ours, rows = unconfirmed
        if not len(rows):
            return
        size = max(ours.message[-1], decoded.message.max(initial=0), rejected.max(initial=0)) + 1
        agrees = np.bincount(ours.message, minlength=size) == np.bincount(decoded.message, minlength=size)
        agrees[rejected] = False
        kept = np.flatnonzero(agrees[ours.message])
        ours, rows, theirs = (
            ours.take(kept),
            rows[kept],
            decoded.take(np.flatnonzero(agrees[decoded.message])),
        )
        # A NaN that was read from a hole differs too. Those names are confirmed by a later message.
        differs = (ours.time != theirs.time) | ((ours.value != theirs.value) & (rows["value"] >= 0))
        agrees[ours.message[differs]] = False
        kept = np.flatnonzero(agrees[ours.message])
        self.names.words[rows["entry"][kept]] = theirs.key[kept]
        self.names.words[rows["entry"][kept] + 1] = theirs.value[kept].view(np.int64)

    def _scan(self, messages: Batch) -> tuple[Records, Records, int]:
        templates, names = self._templates, self.names
        if not len(templates):
            return self._numbers[:0], self._rows[:0], 0
        if len(self._rows) < (room := (len(messages) + 2) * (MAX_TOKENS + 1)):
            # Memory is taken only as far as these are used.
            self._numbers, self._rows = np.empty(room, NUMBER), np.empty(room, READING)
        names.make_room(len(messages))
        trie, table = (
            (templates.nodes, templates.text, templates.layouts),
            (names.slots, names.words, names.usage),
        )
        data = words_of(messages.data)
        numbers, rows, matched = scan(
            data, messages.records, trie, table, self._scratch, self._numbers, self._rows
        )
        return self._numbers[:numbers], self._rows[:rows], matched

    def _finish_numbers(self, messages: Batch, numbers: Records) -> None:
        """Parse the long numbers, and move local times to UTC."""
        values = numbers["value"]
        if len(long := np.flatnonzero(numbers["is_long"])):
            listed = np.empty(_LONGEST_NUMBER * len(long) + 1, np.uint8)
            size = list_long_numbers(words_of(messages.data), numbers, long, listed)
            listed[0], listed[size] = b"[]"
            values[long] = np.fromiter(_parse_numbers(listed[: size + 1].data), np.float64, len(long))
        if len(local := np.flatnonzero(numbers["is_local"])):
            values[local] -= self._steady_offset(values[local].min(), values[local].max())

    def _steady_offset(self, first: float, last: float) -> float:
        """The zone's offset in µs, for local times from `first` to `last`. NaN if clocks change near them."""
        if last - first > 30 * DAY:
            return 0.0 if self._zone.key == "UTC" else np.nan
        moments = [*np.arange(first - DAY, last + DAY, DAY).tolist(), last + DAY]
        offsets = {
            datetime.fromtimestamp(each / SECOND, UTC).astimezone(self._zone).utcoffset() for each in moments
        }
        offset = offsets.pop()
        return np.nan if offsets or offset is None else offset.total_seconds() * SECOND


@checked_kernel
def _has_unfinished(numbers: Records) -> bool:
    found = False
    for number in numbers:
        found |= number.is_long | number.is_local
    return found


@checked_kernel
def _collect(
    numbers: Records,
    rows: Records,
    words: Ints,
    message: Ints,
    key: NDArray[np.int32],
    time: Ints,
    value: Floats,
    is_left: NDArray[np.bool_],
) -> None:
    """Fill in the readings. Clear `is_left` for their messages, unless a time must be left to the format."""
    for at in range(len(rows)):
        row = rows[at]
        message[at], key[at] = row.message, words[row.entry]
        fixed = np.int64(words[row.entry + 1]).view(np.float64)
        value[at] = numbers[row.value].value if row.value >= 0 else fixed
        micros = np.rint(numbers[row.time].value * row.unit)
        is_doubtful = not EARLIEST <= micros <= LATEST
        time[at] = 0 if is_doubtful else int(micros)
        if at and message[at - 1] == row.message:
            is_doubtful |= is_left[row.message] or time[at] < time[at - 1]  # the format sorts them
        is_left[row.message] = is_doubtful
