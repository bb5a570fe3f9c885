"""A number for each series, so that its names are checked, packed and hashed once."""

import math
from array import array
from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.formats.base import Decoded, Format
from offkilter.agents.formats.limits import SAFE_READINGS, fault_in, fault_in_message
from offkilter.agents.ingest.fastpath.reader import FastPath
from offkilter.agents.ingest.key_check import KeyCheck
from offkilter.agents.memory_budget import MIB, catalog_memory
from offkilter.agents.schemas.frames import partition_of
from offkilter.agents.schemas.packed_keys import KeyList
from offkilter.agents.schemas.readings import Series, pack_series, unpack_series

CopiesOf = Callable[[Series], list[Series]]
"""The series that also get each reading of this one."""

REFUSED = -1
"""In place of a number, for a reading whose names are refused."""

# To forget devices that have gone, it is cleared once it has grown this much since its first ten minutes.
_SETTLING_SECONDS, _GROWTH, _SPARE_SERIES = 600, 1.25, 1000
_ENTRY_BYTES = 250  # besides the packed names
_SPARE_BYTES = 16 * MIB  # for series that it already has under other labels


class CatalogFullError(Exception):
    """Write out the readings that hold this catalog's numbers, clear it, and try again."""


class _BadNameError(Exception):
    pass


class Catalog(dict[bytes, int]):
    """The number of each packed series. It is only a cache of bounded size: frames carry their own keys.

    A series' copies have the numbers after its own.
    """

    def __init__(self, partitions: int, timezone: str, copies_of: CopiesOf = lambda _: []) -> None:
        self._count, self._timezone, self._copies_of = partitions, timezone, copies_of
        self._may_overflow = False
        self.clear()

    def clear(self) -> None:
        super().clear()
        self.packed = KeyList()
        self._fast_paths: dict[str, FastPath] = {}  # by source; they hold this catalog's numbers
        self.key_check = KeyCheck()
        self._partitions, self._spans = array("H"), array("H")
        self._labelled: set[int] = set()  # hashes of the device and metric of each series that has labels
        self._bytes = self._relabelled_bytes = 0
        self._first_used = self._most_series = math.inf

    def __missing__(self, packed: bytes) -> int:
        if fault_in(series := unpack_series(packed)):
            raise _BadNameError
        if self._is_full() and not self._may_overflow:
            raise CatalogFullError
        self[packed] = number = len(self.packed)
        copies, before = self._copies_of(series), self._bytes
        self._add(series[0], packed, 1 + len(copies))
        for copy in copies:
            self._add(copy[0], pack_series(copy), 0)
        if series[2]:
            name = hash(series[:2])
            self._relabelled_bytes += self._bytes - before if name in self._labelled else 0
            self._labelled.add(name)
        return number

    def is_stale(self, now: float) -> bool:
        self._first_used = min(self._first_used, now)
        if now - self._first_used > _SETTLING_SECONDS:
            self._most_series = min(self._most_series, _GROWTH * len(self) + _SPARE_SERIES)
        return len(self) > self._most_series or self._is_full()

    def fast_path(self, source: str, format: Format) -> FastPath:
        """The fast path for the messages of one source."""
        if source not in self._fast_paths or self._fast_paths[source].format is not format:
            self._fast_paths[source] = FastPath(format, self._timezone)
        return self._fast_paths[source]

    def prune(self) -> None:
        """Drop names that far outgrow the series. They never repeat, as when a key is a row's number."""
        if sum(each.names.bytes for each in self._fast_paths.values()) > self._bytes + _SPARE_BYTES:
            max(self._fast_paths.values(), key=lambda each: each.names.bytes).names.clear()

    def number(self, decoded: Decoded) -> tuple[NDArray[np.int32], dict[int, str]]:
        """Each reading's number or `REFUSED`, and the first cause of a refusal in each message that has one.

        It may raise `CatalogFullError`, but never for a single message in a catalog that has been cleared.
        """
        series, counts = decoded.series, np.bincount(decoded.message)
        ends, faults = counts.cumsum(), {}
        for at in np.flatnonzero(counts > SAFE_READINGS).tolist():
            if fault := fault_in_message(series[ends[at] - counts[at] : ends[at]]):
                faults[at] = fault
        if faults:  # an empty name fails at once, so nothing is spent on these messages
            refused = np.isin(decoded.message, list(faults)).tolist()
            series = [("", "", ()) if skip else each for each, skip in zip(series, refused, strict=True)]
        self._may_overflow = np.count_nonzero(counts) == 1 and not self._is_full()
        numbers: list[int] = []
        rest = iter(series)
        while len(numbers) < len(series):
            try:
                numbers.extend(map(self.__getitem__, map(pack_series, rest)))  # keeps what precedes a failure
            except (_BadNameError, UnicodeEncodeError):
                first = len(numbers)
                at = int(decoded.message[first])
                faults.setdefault(at, fault_in(series[first]) or "")
                alike = _with_the_same_fault(series, first, ends[at])
                numbers += [REFUSED, *(REFUSED for _ in islice(rest, alike))]
        return np.fromiter(numbers, np.int32, len(numbers)), faults

    def add_all(self, series: Iterable[Series]) -> list[int]:
        """The numbers of series whose names have been checked. They are added even if it is full."""
        self._may_overflow = True
        return [self[pack_series(each)] for each in series]

    def partitions(self, numbers: NDArray[np.int32]) -> NDArray[np.uint16]:
        return np.frombuffer(self._partitions, np.uint16).take(numbers)

    def spans(self, numbers: NDArray[np.int32]) -> NDArray[np.uint16]:
        """How many numbers each series has, with those of its copies. 0 for a copy."""
        return np.frombuffer(self._spans, np.uint16)[numbers]

    @property
    def has_copies(self) -> bool:
        return len(self.packed) > len(self)

    def _is_full(self) -> bool:
        """Past its share of memory, or mostly filled by labels that keep changing."""
        relabelled = self._relabelled_bytes
        return self._bytes > catalog_memory() or relabelled > _SPARE_BYTES + 2 * (self._bytes - relabelled)

    def _add(self, device: str, packed: bytes, span: int) -> None:
        self.packed.append(packed)
        self._partitions.append(partition_of(device, self._count))
        self._spans.append(span)
        self._bytes += _ENTRY_BYTES + 2 * len(packed)


def _with_the_same_fault(series: list[Series], first: int, end: int) -> int:
    """How many series after `first` share its bad device or labels, and so need not be packed and checked."""
    device, _, labels = series[first]
    if not fault_in((device, "metric", labels)):
        return 0
    others = (at for at in range(first, end) if series[at][0] != device or series[at][2] != labels)
    return next(others, end) - first - 1
