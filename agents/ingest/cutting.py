"""Cuts the values and the time out of a native message. Text is read and copied eight bytes at a time."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from offkilter.models.kernel import Records, kernel

WORD = 8  # bytes
_WORD_OR_BYTE = np.dtype({"names": ["word", "byte"], "formats": ["<u8", "u1"], "offsets": [0, 0]})

_OTHER, _VALUE, _VALUES, _TIME = range(4)
_QUOTE, _BACKSLASH, _COLON, _COMMA, _SPACE = b'"\\:, '
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY = b"{}["
_NAMES = tuple(np.uint64(int.from_bytes(name, "little")) for name in (b"value", b"values", b"time"))
_NULL = b",null"
_NULL_WORD, _NULL_SIZE = np.uint64(int.from_bytes(_NULL, "little")), len(_NULL)
_IN_TOKEN = np.isin(np.arange(256), list(b"0123456789+-.Eetrufalsn"))
_ONES = np.uint64(0x0101010101010101)
_END_MARK = 255  # which no UTF-8 has


class Lists(NamedTuple):
    """Where the parts of a message go. Each has a word to spare past all that is put in it."""

    shape: Records
    values: Records
    times: Records


def words_of(buffer: Any) -> Records:
    """The word, and the byte, that starts at each offset."""
    return np.ndarray(max(len(buffer) - WORD + 1, 0), _WORD_OR_BYTE, buffer, strides=(1,))


@kernel
def cut(
    data: Records, at: int, end: int, lists: Lists, value_end: int, time_end: int
) -> tuple[int, int, int, int]:
    """Copy a message to the shape, but its values and its time, each after a comma, to their lists.

    Returns the shape's words, the number of values and the lists' new ends. No values means it is unusual.
    """
    shape, values, times = lists
    size = depth = readings = 0
    copied, name, field, timed = at, np.uint64(0), _OTHER, False
    while at < end:
        byte = data[np.uint64(at)].byte
        at += 1
        if byte == _QUOTE:
            close = _string_end(data, at, end)
            if close < 0:
                return 0, 0, 0, 0
            name = _first(data[np.uint64(at)].word, close - at)
            at = close + 1
        elif byte == _COLON:
            if depth == 1:
                field = _OTHER
                for known in range(3):
                    field = known + 1 if name == _NAMES[known] else field
            is_time = depth == 1 and field == _TIME
            if is_time or (depth == 1 and field == _VALUE) or (depth == 2 and field == _VALUES):
                while at < end and data[np.uint64(at)].byte == _SPACE:
                    at += 1
                first = at
                if is_time and at < end and data[np.uint64(at)].byte == _QUOTE:
                    at = _string_end(data, at + 1, end) + 1
                else:
                    while at < end and _IN_TOKEN[data[np.uint64(at)].byte]:
                        at += 1
                if at <= first or (is_time and timed):
                    return 0, 0, 0, 0
                size, copied = _copy(shape, size, data, copied, first), at
                if is_time:
                    times[np.uint64(time_end)].byte = _COMMA
                    time_end, timed = _copy(times, time_end + 1, data, first, at), True
                else:
                    values[np.uint64(value_end)].byte = _COMMA
                    value_end, readings = _copy(values, value_end + 1, data, first, at), readings + 1
        elif byte == _OPEN_OBJECT:
            depth += 1
        elif byte == _CLOSE_OBJECT:
            depth -= 1
        elif byte == _OPEN_ARRAY:
            return 0, 0, 0, 0
    if not timed:
        times[time_end].word = _NULL_WORD
        time_end += _NULL_SIZE
    size = _copy(shape, size, data, copied, end)
    shape[np.uint64(size)].word = _END_MARK
    return size // WORD + 1, readings, value_end, time_end


@kernel
def is_repeat(items: Records, before: int, start: int, end: int) -> bool:
    """Whether the item from `start` to `end` equals the one from `before` to `start`."""
    same = start - before == end - start
    for at in range(0, end - start if same else 0, WORD):
        difference = items[np.uint64(before + at)].word ^ items[np.uint64(start + at)].word
        same &= _first(difference, end - start - at) == 0
    return same


@kernel
def is_null(items: Records, start: int) -> bool:
    return _first(items[start].word, _NULL_SIZE) == _NULL_WORD


@kernel
def _first(word: np.uint64, count: int) -> np.uint64:
    """Its first `count` bytes."""
    return word & ((np.uint64(1) << np.uint64(8 * count)) - np.uint64(1)) if count < WORD else word


@kernel
def _string_end(data: Records, at: int, end: int) -> int:
    """Where the closing quote is, or -1 if there is none or an escape comes first."""
    while at < end:
        word = data[np.uint64(at)].word
        quotes, escapes = word ^ _ONES * np.uint64(_QUOTE), word ^ _ONES * np.uint64(_BACKSLASH)
        # Taking 1 from each byte sets the top bit of the first one that is zero, and of none before it.
        zeros = ((quotes - _ONES) & ~quotes | (escapes - _ONES) & ~escapes) & _ONES * np.uint64(128)
        if zeros:
            at += np.int64(trailing_zeros(zeros)) // 8  # type: ignore[assignment, call-arg]
            return at if at < end and data[np.uint64(at)].byte == _QUOTE else -1
        at += WORD
    return -1


@kernel
def _copy(items: Records, size: int, data: Records, start: int, end: int) -> int:
    while start < end:
        items[np.uint64(size)].word = data[np.uint64(start)].word
        size, start = size + WORD, start + WORD
    return size + end - start
