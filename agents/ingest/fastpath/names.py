"""A hash table from a template and the names in its holes to the series of the message's readings."""

import secrets

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.ingest.fastpath.words import WORD, mixed
from offkilter.models.kernel import Ints, Record, checked_kernel, record

UNCONFIRMED = -1
"""In place of a series' number, until the format has decoded a message with these names."""

_USAGE = record(entries="i8", words="i8", seed="u8", following="i8")
_SPARE_WORDS, _MAX_WORDS = 1 << 18, 1 << 28


class NameTable:
    """An entry of `words` is the names, then two words for each reading: its series, and any fixed value.

    A slot has an entry's digest in its upper half, and where the entry starts in its lower half.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.slots, self.words = np.zeros(1, np.int64), np.zeros(1, np.int64)
        self.usage = np.array([(0, 1, secrets.randbits(64), 1)], _USAGE)

    @property
    def bytes(self) -> int:
        return WORD * int(self.usage["words"][0])

    def make_room(self, messages: int) -> None:
        """The slots start few and grow, so that they stay in the CPU's cache."""
        entries, used, *_ = self.usage[0].tolist()
        if (size := 1 << (2 * (entries + messages)).bit_length()) > len(self.slots):
            old, self.slots = self.slots, np.zeros(size, np.int64)
            _rehash(old, self.slots)
        if used + _SPARE_WORDS > len(self.words) < _MAX_WORDS:
            old, self.words = self.words, np.zeros(2 * (used + _SPARE_WORDS), np.int64)
            self.words[:used] = old[:used]


@checked_kernel
def find_entry(names: Ints, count: int, readings: int, slots: Ints, words: Ints, usage: Record) -> int:
    """Where the readings of the entry for `names[:count]` start. A new one is added, or 0 if it is full.

    No entry's names are the start of another's: the first word is the template, and each name has its length.
    """
    # Sources tend to go round their series in one order, so the entry after the last one is tried first.
    start, size = usage.following, count + 2 * readings
    if not (start < usage.words and _has_names(words, start, names, count)):
        start = _look_up(names, count, size, slots, words, usage)
    if not start:
        return 0
    usage.following = start + size
    return start + count


@checked_kernel
def _has_names(words: Ints, start: int, names: Ints, count: int) -> bool:
    same = 0
    while same < count and words[np.uint64(start + same)] == names[np.uint64(same)]:
        same += 1
    return same == count


@checked_kernel
def _look_up(names: Ints, count: int, size: int, slots: Ints, words: Ints, usage: Record) -> int:
    """Where the entry starts, which has `size` words."""
    state = usage.seed
    for at in range(count):
        state = mixed(state, np.uint64(names[at]))
    digest = np.int64(mixed(state, usage.seed) >> np.uint64(33))
    slot = digest & (len(slots) - 1)
    while slots[slot]:
        start = slots[slot] & 0xFFFFFFFF
        if slots[slot] >> 32 == digest and _has_names(words, start, names, count):
            return start
        slot = (slot + 1) & (len(slots) - 1)
    start = usage.words
    if start + size > len(words):
        return 0
    for at in range(size):
        words[start + at] = names[at] if at < count else UNCONFIRMED
    slots[slot] = digest << 32 | start
    usage.entries += 1
    usage.words += size
    return start


@checked_kernel
def _rehash(old: NDArray[np.int64], slots: Ints) -> None:
    for entry in old:
        if entry:
            slot = entry >> 32 & (len(slots) - 1)
            while slots[slot]:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot] = entry
