"""Recognises names that have come before, by a 128-bit digest of their bytes and with no Python for each."""

import secrets

import numpy as np
from numpy.typing import NDArray

from offkilter.models.kernel import Records, checked_kernel, record

DIGEST = record(low="u8", high="u8")
_SLOT = record(low="u8", high="u8", entry="i8")  # `entry` is the number plus one, so an empty slot has 0

Bytes = NDArray[np.uint8]
Word = np.uint64

# Senders cannot know it, and so cannot choose names that share a digest or crowd one part of the table.
SEED = np.array([secrets.randbits(64), secrets.randbits(64)], np.uint64)


class DigestTable:
    """A hash table from digests to numbers, which takes whole columns at once."""

    def __init__(self) -> None:
        self._slots, self._count = np.zeros(1024, _SLOT), 0

    def __len__(self) -> int:
        return self._count

    def get(self, digests: Records) -> NDArray[np.int32]:
        """-1 for one that is not in the table."""
        numbers = np.empty(len(digests), np.int32)
        _get(self._slots, digests, numbers)
        return numbers

    def put(self, digests: Records, numbers: NDArray[np.int32]) -> None:
        entries = np.empty(len(digests), _SLOT)
        entries["low"], entries["high"], entries["entry"] = digests["low"], digests["high"], numbers + 1
        self._count += len(entries)
        if 2 * self._count > len(self._slots):  # at least half stays empty, so that every search ends soon
            old, self._slots = self._slots, np.zeros(2 << self._count.bit_length(), _SLOT)
            _put(self._slots, old)
        _put(self._slots, entries)


@checked_kernel
def _find_slot(slots: Records, low: Word, high: Word) -> int:
    at = np.int64(low >> Word(1)) & (len(slots) - 1)
    while slots[at].entry and (slots[at].low != low or slots[at].high != high):
        at = (at + 1) & (len(slots) - 1)
    return int(at)


@checked_kernel
def _get(slots: Records, digests: Records, numbers: NDArray[np.int32]) -> None:
    for i in range(len(digests)):
        numbers[i] = slots[_find_slot(slots, digests[i].low, digests[i].high)].entry - 1


@checked_kernel
def _put(slots: Records, entries: Records) -> None:
    for i in range(len(entries)):
        if entries[i].entry:
            slots[_find_slot(slots, entries[i].low, entries[i].high)] = entries[i]


@checked_kernel
def read_word(data: Bytes, at: int, size: int) -> Word:
    """Up to eight bytes, little-endian. An unsigned index saves Numba's check for a negative one."""
    word = Word(0)
    for i in range(size):
        word |= Word(data[Word(at) + Word(i)]) << Word(8 * i)
    return word


@checked_kernel
def mix(low: Word, high: Word, word: Word) -> tuple[Word, Word]:
    """Add a word to a digest. Each multiplication carries changes up, and each shift brings them down."""
    low = (low ^ word) * Word(0x9E3779B97F4A7C15)
    high = (high + word) * Word(0xD6E8FEB86659FD93)
    return low ^ (low >> Word(32)) ^ (high >> Word(47)), high ^ (high >> Word(29))


@checked_kernel
def add_bytes(low: Word, high: Word, data: Bytes, start: int, stop: int) -> tuple[Word, Word]:
    low, high = mix(low, high, Word(stop - start))
    if stop - start < 8:
        return mix(low, high, read_word(data, start, stop - start))
    for at in range(start, stop - 8, 8):
        low, high = mix(low, high, read_word(data, at, 8))
    return mix(low, high, read_word(data, stop - 8, 8))
