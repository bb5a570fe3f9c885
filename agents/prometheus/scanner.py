"""Reads a remote-write request into columns, with no Python for each sample.

Labels are not decoded here. Each series gets a 128-bit digest of their bytes, by which it is recognised when
it comes again. The bytes are from outside: only `_varint`, `_field` and `add_bytes` read them, each within
the end that it is given.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.digests import DIGEST, SEED, Bytes, DigestTable, Word, add_bytes, mix, read_word
from offkilter.models.kernel import Records, checked_kernel, record

MAX_SERIES, MAX_SAMPLES, MAX_SYMBOLS = 100_000, 500_000, 500_000  # Prometheus sends 2,000 samples at most

SAMPLE = record(series="i8", time="i8", bits="u8")
"""`series` is a position in the request, `time` is in ms, and `bits` are those of a float64."""
_TOTALS = record(series="i8", samples="i8", families="i8", histograms="i8", exemplars="i8")

_OK, _MALFORMED, _TOO_MANY = range(3)
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5  # wire types
# Tags, each a field's number and wire type. As in any protobuf reader, other tags are skipped.
_SERIES_1, _FAMILY, _SYMBOL, _SERIES_2 = (number << 3 | _BYTES for number in (1, 3, 4, 5))
_LABELS, _SAMPLE, _HISTOGRAM, _EXEMPLAR, _METADATA = (number << 3 | _BYTES for number in range(1, 6))
_UNPACKED_REFERENCE = _TYPE = 1 << 3 | _VARINT
_VALUE, _TIMESTAMP = 1 << 3 | _FIXED64, 2 << 3 | _VARINT


class TooLargeError(ValueError):
    """A request is past one of the limits on its size."""


class Scan(NamedTuple):
    """One request in columns."""

    digests: Records
    """For each series. In version 2 they cover its declared type too."""
    samples: Records
    families: int
    """Entries of version 1's metadata."""
    histograms: int
    """With `exemplars`: how many there are in a request of version 2. Neither is read."""
    exemplars: int


def scan(data: bytes, version: int) -> Scan:
    """Raises `ValueError` if it is not protobuf, and `TooLargeError` if it holds too much."""
    most = len(data) // 2  # a field takes two bytes or more
    digests, samples = np.empty(min(most, MAX_SERIES), DIGEST), np.empty(min(most, MAX_SAMPLES), SAMPLE)
    symbols, totals = np.empty(min(most, MAX_SYMBOLS) if version == 2 else 0, DIGEST), np.zeros(1, _TOTALS)
    outcome = _scan(np.frombuffer(data, np.uint8), version, SEED, symbols, digests, samples, totals)
    if outcome == _MALFORMED:
        raise ValueError(f"it is not a protobuf message of remote write {version}.0")
    if outcome == _TOO_MANY:
        raise TooLargeError(
            f"it is past the limit of {MAX_SERIES:,} series, {MAX_SAMPLES:,} samples"
            f" or {MAX_SYMBOLS:,} symbols"
        )
    series_count, sample_count, *others = totals.item(0)
    return Scan(digests[:series_count], samples[:sample_count], *others)


def compile_scanner() -> None:
    """Load or compile the kernels, so that the first request does not wait for them."""
    table, digests = DigestTable(), scan(b"", 1).digests
    table.put(digests, table.get(digests))


@checked_kernel
def _varint(data: Bytes, at: int, end: int) -> tuple[Word, int]:
    """The number at `at` and the position after it, which is -1 if it is cut short or overlong."""
    value = Word(0)
    for size in range(min(end - at, 10)):
        byte = Word(data[Word(at + size)])
        value |= (byte & Word(127)) << Word(7 * size)
        if byte < 128:
            return value, at + size + 1
    return value, -1


@checked_kernel
def _field(data: Bytes, at: int, end: int) -> tuple[int, Word, int, int]:
    """The tag of the field at `at`, its value if that is a number, and where its content starts and stops.

    It stops at -1 if it is malformed or runs past `end`.
    """
    tag, start = _varint(data, at, end)
    value, stop, wire_type = Word(0), -1, int(tag & Word(7))
    if start < 0 or not 8 <= tag < 1 << 32:
        pass
    elif wire_type == _BYTES:
        size, start = _varint(data, start, end)
        if start >= 0 and size <= Word(end - start):
            stop = start + int(np.int64(size))
    elif wire_type == _VARINT:
        value, stop = _varint(data, start, end)
    elif wire_type == _FIXED64 and end - start >= 8:
        value, stop = read_word(data, start, 8), start + 8
    elif wire_type == _FIXED32 and end - start >= 4:
        stop = start + 4
    return int(np.int64(tag)), value, start, stop


@checked_kernel
def _add_symbol(low: Word, high: Word, symbols: Records, reference: Word) -> tuple[Word, Word]:
    """A reference past the symbols gives a digest that no valid series has. Decoding then refuses it."""
    reference &= Word(0xFFFFFFFF)  # the field is a uint32
    if reference >= Word(len(symbols)):
        return mix(high, low, reference)
    low, high = mix(low, high, symbols[reference].low)
    return mix(low, high, symbols[reference].high)


@checked_kernel
def _last_number(data: Bytes, at: int, end: int, wanted: int, number: Word) -> tuple[Word, bool]:
    """A message's field with this tag, or `number` if it has none, and whether the message is well formed."""
    while 0 <= at < end:
        tag, value, _, at = _field(data, at, end)
        number = value if tag == wanted else number
    return number, at >= 0


@checked_kernel
def _scan_series(
    data: Bytes,
    at: int,
    end: int,
    version: int,
    seed: NDArray[np.uint64],
    symbols: Records,
    digests: Records,
    samples: Records,
    totals: Records,
) -> int:
    total, low, high, declared = totals[0], seed[0], seed[1], Word(0)
    while at < end:
        tag, value, start, at = _field(data, at, end)
        well_formed = at >= 0
        if not well_formed:
            pass
        elif tag == _SAMPLE:
            if total.samples == len(samples):
                return _TOO_MANY
            sample = samples[total.samples]
            sample.series, sample.time, sample.bits = total.series, 0, 0
            total.samples += 1
            while 0 <= start < at:
                tag, value, _, start = _field(data, start, at)
                if tag == _VALUE:
                    sample.bits = value
                elif tag == _TIMESTAMP:
                    sample.time = np.int64(value)
            well_formed = start >= 0
        elif version == 1:
            if tag == _LABELS:
                low, high = add_bytes(low, high, data, start, at)
        elif tag in (_LABELS, _UNPACKED_REFERENCE):
            while 0 <= start < at:
                value, start = _varint(data, start, at)
                low, high = _add_symbol(low, high, symbols, value)
            well_formed = start >= 0
        elif tag == _METADATA:
            declared, well_formed = _last_number(data, start, at, _TYPE, declared)
        else:
            total.histograms += tag == _HISTOGRAM
            total.exemplars += tag == _EXEMPLAR
        if not well_formed:
            return _MALFORMED
    low, high = mix(low, high, declared)
    digests[total.series].low, digests[total.series].high = mix(low, high, Word(version))
    total.series += 1
    return _OK


@checked_kernel
def _scan(
    data: Bytes,
    version: int,
    seed: NDArray[np.uint64],
    symbols: Records,
    digests: Records,
    samples: Records,
    totals: Records,
) -> int:
    at = count = 0
    while version == 2 and at < len(data):  # symbols may come after the series that refer to them
        tag, _, start, at = _field(data, at, len(data))
        if at < 0:
            return _MALFORMED
        if tag == _SYMBOL:
            if count == len(symbols):
                return _TOO_MANY
            symbols[count].low, symbols[count].high = add_bytes(seed[0], seed[1], data, start, at)
            count += 1
    at, known = 0, symbols[:count]
    while at < len(data):
        tag, _, start, at = _field(data, at, len(data))
        if at < 0:
            return _MALFORMED
        if tag == (_SERIES_1 if version == 1 else _SERIES_2):
            if totals[0].series == len(digests):
                return _TOO_MANY
            outcome = _scan_series(data, start, at, version, seed, known, digests, samples, totals)
            if outcome != _OK:
                return outcome
        elif version == 1 and tag == _FAMILY:
            totals[0].families += 1
    return _OK
