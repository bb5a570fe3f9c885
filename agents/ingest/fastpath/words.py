"""Compares and hashes text a word of eight bytes at a time. No read passes the buffer's end."""

from typing import Any

import numpy as np

from offkilter.models.kernel import Records, checked_kernel

WORD = 8  # bytes
_WORD_OR_BYTE = np.dtype({"names": ["word", "byte"], "formats": ["<u8", "u1"], "offsets": [0, 0]})


def words_of(buffer: Any) -> Records:
    """A view in which entry `i` has both the word and the byte that start at offset `i`."""
    return np.ndarray(max(len(buffer) - WORD + 1, 0), _WORD_OR_BYTE, buffer, strides=(1,))


@checked_kernel
def word_at(text: Records, start: int, length: int) -> np.uint64:
    """The word at `start`, with all but its first `length` bytes cleared."""
    word = text[np.uint64(start)].word
    return word & ((np.uint64(1) << np.uint64(8 * length)) - np.uint64(1)) if length < WORD else word


@checked_kernel
def is_same(text: Records, start: int, other: Records, other_start: int, length: int) -> bool:
    while length > 0 and word_at(text, start, length) == word_at(other, other_start, length):
        start, other_start, length = start + WORD, other_start + WORD, length - WORD
    return length <= 0


@checked_kernel
def mixed(digest: np.uint64, word: np.uint64) -> np.uint64:
    digest = (digest ^ word) * np.uint64(0x9E3779B97F4A7C15)
    return digest ^ digest >> np.uint64(29)


@checked_kernel
def digest_of(text: Records, start: int, length: int, seed: np.uint64) -> int:
    """A 32-bit hash of `length` bytes."""
    while length > 0:
        seed = mixed(seed, word_at(text, start, length))
        start, length = start + WORD, length - WORD
    return int(np.int64(mixed(seed, np.uint64(0)) >> np.uint64(32)))
