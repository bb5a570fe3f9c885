"""The holes of a template, and the kernels that read what a message has in one.

Each kernel reads within `data[at:end]`, and returns where the token ends or `NO_MATCH`. It accepts only the
plainest spellings, on which all formats agree, and leaves the others to the format.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from offkilter.agents.formats.tokens import Syntax
from offkilter.agents.ingest.fastpath.words import word_at
from offkilter.models.kernel import Record, Records, checked_kernel, record

NO_MATCH = -1


class Use(IntEnum):
    """What is done with a hole's token."""

    SKIP = 0
    NAME = 1  # the series depend on it
    NUMBER = 2  # it is a value or a time


# Classes of bytes, as bits.
NON_ASCII, NON_NUMERIC, _ENDS_STRING, _ENDS_TAG = 1, 2, 4, 8
_BYTES = np.arange(256)
CLASSES = (
    NON_ASCII * (_BYTES > 127)
    + NON_NUMERIC * ~np.isin(_BYTES, list(b"0123456789+-.e"))
    + _ENDS_STRING * np.isin(_BYTES, [*range(32), *b'"\\'])
    + _ENDS_TAG * np.isin(_BYTES, [*range(32), *b'"\\ ,='])
).astype(np.uint8)


class Hole(NamedTuple):
    """The place of a token in a template."""

    syntax: Syntax
    use: Use
    size: int = 0
    """In bytes, for `Syntax.BYTES`."""
    forbidden: int = 0
    """The classes that no byte of a text may have."""
    required: int = 0
    """The classes that some byte of a text must have."""


NUMBER = record(value="f8", start="i4", end="i4", is_long="?", is_local="?")
"""A number that was read, or a date in µs.

`is_long`: it has too many digits to be converted here, so `value` is still to be parsed from its span.
`is_local`: it is a date with no offset, and `value` is what it would be in UTC.
"""

_PLUS, _MINUS, _POINT, _ZERO, _COLON, _T, _Z, _E, _LOWER_CASE = b"+-.0:TZe "
_TRUE, _FALSE = (np.uint64(int.from_bytes(word, "little")) for word in (b"true", b"false"))
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # a float holds these exactly
_MONTH_DAYS = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE = _MONTH_DAYS.cumsum() - _MONTH_DAYS


@checked_kernel
def read_hole(data: Records, at: int, end: int, hole: Record, number: Record) -> int:
    """`hole` has the fields of a `Hole`. If the token is a number or a date, it is stored in `number`."""
    number.is_long = number.is_local = False
    if hole.syntax <= Syntax.INTEGER.value:
        return _number(data, at, end, hole.syntax, number)
    if hole.syntax == Syntax.BOOLEAN.value:
        number.value = is_true = at + 4 <= end and word_at(data, at, 4) == _TRUE
        return at + 4 if is_true else at + 5 if at + 5 <= end and word_at(data, at, 5) == _FALSE else NO_MATCH
    if hole.syntax == Syntax.DATE.value:
        return _date(data, at, end, number)
    if hole.syntax <= Syntax.BYTES.value:
        return _text(data, at, end, hole)
    return _binary(data, at, end, hole.syntax, number)


@checked_kernel
def _byte(data: Records, at: int, end: int) -> int:
    """0 past the end."""
    return np.int64(data[np.uint64(at)].byte) if at < end else 0  # type: ignore[return-value]


@checked_kernel
def _digits(data: Records, at: int, end: int, total: int) -> tuple[int, int]:
    """Append the digits at `at` to `total`, which may overflow. Returns it, and where they end."""
    while at < end:
        digit = _byte(data, at, end) - _ZERO
        if digit < 0 or digit > 9:
            break
        total, at = total * 10 + digit, at + 1
    return total, at


@checked_kernel
def _number(data: Records, start: int, end: int, syntax: int, number: Record) -> int:
    is_negative = _byte(data, start, end) == _MINUS
    first = start + is_negative
    mantissa, at = _digits(data, first, end, 0)
    whole, places, exponent, leading = at - first, 0, 0, _byte(data, first, end) - _ZERO
    is_valid = whole == 1 or (1 < whole <= (14 if syntax == Syntax.DECIMAL.value else 30) and leading > 0)
    if syntax != Syntax.INTEGER.value and _byte(data, at, end) == _POINT:
        mantissa, after = _digits(data, at + 1, end, mantissa)
        at, places = after, after - at - 1
        is_valid &= 0 < places <= 30
    if syntax == Syntax.NUMBER.value and _byte(data, at, end) | _LOWER_CASE == _E:
        sign = _byte(data, at + 1, end)
        digits = at + 1 + (sign == _PLUS or sign == _MINUS)  # noqa: SIM109
        exponent, at = _digits(data, digits, end, 0)
        is_valid &= 0 < at - digits <= 2
        exponent = -exponent if sign == _MINUS else exponent
    fits = whole + places < 19 or (whole + places == 19 and leading < 9)  # in 63 bits
    exponent -= places
    # One operation on two exact floats is correctly rounded (Clinger, 1990).
    if fits and (exponent == 0 or (mantissa < 1 << 53 and abs(exponent) < len(_POWERS_OF_TEN))):
        signed, power = float(-mantissa if is_negative else mantissa), _POWERS_OF_TEN[abs(exponent)]
        number.value = signed / power if exponent < 0 else signed * power
    else:
        number.start, number.end, number.is_long = start, at, True
    # Formats differ on negative zero, and on integers beyond 64 bits.
    is_valid &= not (is_negative and mantissa == 0) and (fits or syntax != Syntax.INTEGER.value)
    return at if is_valid else NO_MATCH


@checked_kernel
def _pair(data: Records, at: int, end: int, most: int, mark: int) -> int:
    """A number of two digits, up to `most`, after the byte `mark` if that is not 0. Otherwise negative."""
    tens, units = _byte(data, at, end) - _ZERO, _byte(data, at + 1, end) - _ZERO
    is_valid = (tens | units) >= 0 and units <= 9 and 10 * tens + units <= most
    return 10 * tens + units if is_valid and (not mark or _byte(data, at - 1, end) == mark) else -1


@checked_kernel
def _date(data: Records, at: int, end: int, number: Record) -> int:
    """`2027-01-31T08:15:00`, in the years 2000 to 2099, then perhaps a fraction, then perhaps an offset."""
    century, year = _pair(data, at, end, 20, 0), _pair(data, at + 2, end, 99, 0)
    month, day = _pair(data, at + 5, end, 12, _MINUS), _pair(data, at + 8, end, 31, _MINUS)
    hour, minute = _pair(data, at + 11, end, 23, _T), _pair(data, at + 14, end, 59, _COLON)
    second, is_leap = _pair(data, at + 17, end, 59, _COLON), year % 4 == 0
    if century != 20 or (year | month | hour | minute | second) < 0:
        return NO_MATCH
    if not 0 < day <= _MONTH_DAYS[month] + (is_leap and month == 2):
        return NO_MATCH
    days = 10957 + 365 * year + (year + 3) // 4 + _DAYS_BEFORE[month] + (is_leap and month > 2) + day - 1
    minutes, nanos, at = (days * 24 + hour) * 60 + minute, 0, at + 19
    if _byte(data, at, end) == _POINT:
        nanos, after = _digits(data, at + 1, end, 0)
        if not 1 < after - at <= 10:
            return NO_MATCH
        nanos, at = nanos * int(_POWERS_OF_TEN[10 - (after - at)]), after
    zone = _byte(data, at, end)
    if zone == _Z:
        at += 1
    elif zone == _PLUS or zone == _MINUS:  # noqa: SIM109
        hour, minute = _pair(data, at + 1, end, 23, 0), _pair(data, at + 4, end, 59, _COLON)
        if (hour | minute) < 0:
            return NO_MATCH
        minutes, at = minutes + (60 * hour + minute) * (1 if zone == _MINUS else -1), at + 6
    else:
        number.is_local = True
    number.value = (minutes * 60 + second) * 1_000_000 + (nanos + 500) // 1000
    return at


@checked_kernel
def _text(data: Records, start: int, end: int, hole: Record) -> int:
    is_sized, is_tag = hole.syntax == Syntax.BYTES.value, hole.syntax == Syntax.TAG.value
    if is_sized and start + hole.size > end:
        return NO_MATCH
    stop = 0 if is_sized else _ENDS_TAG if is_tag else _ENDS_STRING
    at, end, seen = start, start + hole.size if is_sized else end, 0
    while at < end:
        classes = CLASSES[data[np.uint64(at)].byte]
        if classes & stop:
            break
        at, seen = at + 1, seen | classes
    is_valid = seen & (hole.forbidden | hole.required) == hole.required and (at > start or not is_tag)
    return at if is_valid else NO_MATCH


@checked_kernel
def _binary(data: Records, at: int, end: int, syntax: int, number: Record) -> int:
    if syntax == Syntax.ZIGZAG.value:
        bits = shift = 0
        while at < end and shift < 63:
            byte = _byte(data, at, end)
            bits, at, shift = bits | (byte & 127) << shift, at + 1, shift + 7
            if byte < 128:
                number.value = bits >> 1 ^ -(bits & 1)
                return at
        return NO_MATCH
    size = 4 if syntax == Syntax.FLOAT.value else 8
    if at + size > end:
        return NO_MATCH
    word = word_at(data, at, size)
    if syntax == Syntax.FIXED64.value:
        number.value = np.int64(word)
    else:
        number.value = np.uint32(word).view(np.float32) if size == 4 else np.uint64(word).view(np.float64)
    # Formats differ on negative zero, and on whether a fixed64 has a sign.
    is_doubtful = word >> np.uint64(8 * size - 1) and (syntax == Syntax.FIXED64.value or number.value == 0)
    return NO_MATCH if is_doubtful else at + size
