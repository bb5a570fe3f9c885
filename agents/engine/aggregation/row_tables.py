"""The tables in which the aggregator keeps its state: growing NumPy arrays with one record a row.

Unlike the series' columns they have no free rows in between, so a kernel or a sort can take a whole table.
"""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.engine.state.columns import ColumnFamily, StoredFamily
from offkilter.models.kernel import Ints, Records

Key = tuple[str, ...]

_KEY_BYTES, _TEXT_BYTES = 170, 55  # Python's objects for a key, and for each of its strings


class DenseRows:
    """A growing array of records. Removing some renumbers the rest. A new one is all zeros."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._family = ColumnFamily({"row": dtype})
        self.size = 0

    @property
    def rows(self) -> Records:
        return self._family["row"][: self.size]

    def with_room(self, count: int) -> Records:
        """The rows, followed by at least `count` spare ones. Raise `size` to take those into use."""
        self._family.reserve(self.size + count)
        return self._family["row"]

    def keep(self, kept: NDArray[np.bool_]) -> Ints:
        """Remove the others, and return the new number of each old row."""
        rows = self.rows[kept]
        self._family.erase(np.arange(len(rows), self.size))
        self.size = len(rows)
        self.rows[:] = rows
        return np.cumsum(kept) - 1

    def dump(self) -> StoredFamily:
        return self._family.dump(np.arange(self.size))

    def restore(self, name: str, stored: StoredFamily) -> None:
        self.size = len(stored)
        self._family.reserve(self.size)
        self._family.restore(name, np.arange(self.size), stored, np.arange(self.size))


class KeyedRows(DenseRows):
    """Dense rows that are found by their keys."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        super().__init__(dtype)
        self.set_keys([])

    def set_keys(self, keys: list[Key]) -> None:
        self.keys, self.size = keys, len(keys)
        self._family.reserve(self.size)
        self.numbers = {key: number for number, key in enumerate(keys)}
        self.size_bytes = sum(map(self._bytes_of, keys))
        """About how much memory the rows and their keys take."""

    def number(self, key: Key) -> int:
        """A new key gets a new row."""
        if key not in self.numbers:
            self.with_room(1)
            self.numbers[key] = self.size
            self.keys.append(key)
            self.size += 1
            self.size_bytes += self._bytes_of(key)
        return self.numbers[key]

    def keep(self, kept: NDArray[np.bool_]) -> Ints:
        numbers = super().keep(kept)
        self.set_keys(list(compress(self.keys, kept)))
        return numbers

    def _bytes_of(self, key: Key) -> int:
        return self._family["row"].itemsize + _KEY_BYTES + _TEXT_BYTES * len(key) + sum(map(len, key))
