"""The keys of frames, left as the bytes that they came in.

A live frame has about as many keys as readings. Making an object of each and finding it in a dictionary would
take a tenth of the time of scoring, so an engine finds the series that it knows by their keys' digests.
"""

import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from offkilter.agents.digests import DIGEST, SEED, Bytes, add_bytes
from offkilter.models.kernel import Ints, Records, checked_kernel, kernel

# MessagePack's first bytes. Each of the others is followed by a length, of twice the size of the one before.
_SHORT_ARRAY, _ARRAY_16, _ARRAY_32, _BIN_8, _BIN_32 = 0x90, 0xDC, 0xDD, 0xC4, 0xC6

_read_keys = msgspec.msgpack.Decoder(list[bytes]).decode


class PackedKeys(Sequence[bytes]):
    """Packed series, with a digest of each. They are unpacked only if one is asked for."""

    def __init__(self, arrays: list[msgspec.Raw], digests: Records) -> None:
        self._arrays, self.digests = arrays, digests

    @classmethod
    def read(cls, raw: msgspec.Raw) -> Self:
        """Raises `ValueError` unless it is a MessagePack array of byte strings."""
        digests = np.empty(len(raw) // 2, DIGEST)  # a key takes two bytes or more
        if (count := _digest_keys(np.frombuffer(raw, np.uint8), SEED, digests)) < 0:
            raise ValueError("a frame's keys are not an array of bytes")
        return cls([raw], digests[:count].copy())

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        digests = np.concatenate([part.digests for part in parts], dtype=DIGEST)
        return cls([raw for part in parts for raw in part._arrays], digests)

    def __len__(self) -> int:
        return len(self.digests)

    def __getitem__(self, which: Any) -> Any:
        return self._keys[which]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._keys)

    @cached_property
    def _keys(self) -> list[bytes]:
        return [key for raw in self._arrays for key in _read_keys(raw)]


class KeyList:
    """Packed series in one buffer, from which a frame's keys are copied with no object for each."""

    def __init__(self, keys: Iterable[bytes] = ()) -> None:
        self._data, self._starts = bytearray(), array("q", [0])
        for key in keys:
            self.append(key)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def append(self, key: bytes) -> None:
        self._data += msgspec.msgpack.encode(key)
        self._starts.append(len(self._data))

    def pack(self, numbers: NDArray[np.int32]) -> msgspec.Raw:
        """A MessagePack array of these keys."""
        keys = _copy_keys(np.frombuffer(self._data, np.uint8), np.frombuffer(self._starts, np.int64), numbers)
        return msgspec.Raw(b"".join([struct.pack(">BI", _ARRAY_32, len(numbers)), keys.data]))


@kernel
def _copy_keys(data: Bytes, starts: Ints, numbers: NDArray[np.int32]) -> Bytes:
    size = 0
    for number in numbers:
        size += starts[number + 1] - starts[number]
    copies, at = np.empty(size, np.uint8), np.uint64(0)
    for number in numbers:
        start, length = np.uint64(starts[number]), np.uint64(starts[number + 1] - starts[number])
        for byte in range(length):
            copies[at + byte] = data[start + byte]
        at += length
    return copies


@checked_kernel
def _length(data: Bytes, at: int, size: int) -> tuple[int, int]:
    """A big-endian number of `size` bytes, and where it ends. It is -1 if it is cut short."""
    if at + size > len(data):
        return -1, at
    length = 0
    for byte in range(at, at + size):
        length = length << 8 | data[byte]
    return length, at + size


@checked_kernel
def _digest_keys(data: Bytes, seed: NDArray[np.uint64], digests: Records) -> int:
    """Returns the number of keys, or -1 if `data` is anything but an array of them."""
    (first, at), count = _length(data, 0, 1), -1
    if _SHORT_ARRAY <= first < _SHORT_ARRAY + 16:
        count = first - _SHORT_ARRAY
    elif _ARRAY_16 <= first <= _ARRAY_32:
        count, at = _length(data, at, 2 << first - _ARRAY_16)
    if count > len(digests):
        return -1
    for key in range(count):
        if at == len(data) or not _BIN_8 <= data[at] <= _BIN_32:
            return -1
        size, at = _length(data, at + 1, 1 << data[at] - _BIN_8)
        if not 0 <= size <= len(data) - at:
            return -1
        digests[key].low, digests[key].high = add_bytes(seed[0], seed[1], data, at, at + size)
        at += size
    return count if at == len(data) else -1
