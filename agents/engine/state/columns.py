"""State as arrays with one row a series or device, and its stored form."""

import ast
import hashlib
import math
import mmap
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Self

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from offkilter.models.errors import OffkilterError
from offkilter.models.kernel import Ints, Records
from offkilter.models.scorer import Scorer, State

# A full column doubles. Its spare rows take only address space until they are written.
GROWTH = 2
# A larger column is mapped, not on the heap, where spare rows and outgrown copies stay resident.
_MAPPED_BYTES = 1 << 15


class StoredColumn(msgspec.Struct):
    """Some rows of a column, with their NumPy type."""

    type: str
    """As in the header of a `.npy` file."""
    shape: tuple[int, ...]
    data: memoryview


class StoredFamily(msgspec.Struct):
    """Some rows of a `ColumnFamily`. Its length is their number."""

    version: int
    basis: str
    columns: dict[str, StoredColumn]
    options: str | None = None
    """See `ColumnFamily`. Version 1 did not store them."""

    def __len__(self) -> int:
        return max((column.shape[0] for column in self.columns.values()), default=0)

    def arrays(self) -> dict[str, Records]:
        return {
            name: np.frombuffer(column.data, _parse_type(column.type)).reshape(column.shape)
            for name, column in self.columns.items()
        }


@cache
def _describe_type(dtype: np.dtype[Any]) -> str:
    return repr(dtype_to_descr(dtype))


@cache
def _parse_type(text: str) -> np.dtype[Any]:
    return descr_to_dtype(ast.literal_eval(text))


def store_column(array: Records) -> StoredColumn:
    return StoredColumn(
        _describe_type(array.dtype), array.shape, raw(np.ascontiguousarray(array)).ravel().data
    )


def fields_of(state: State) -> dict[str, Records]:
    """A view of every field that is not itself a record, by its path, such as `clock/cadence/usual`."""
    fields = {}
    for name, array in state.items():
        if array.dtype.names is None:
            fields[name] = array
        else:
            fields |= fields_of({f"{name}/{field}": array[field] for field in array.dtype.names})
    return fields


def raw(array: Records) -> Records:
    """The bytes of each row. NumPy copies these many times faster than it copies records."""
    return array.reshape(len(array), -1 if len(array) else 0).view(np.uint8)


def _zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Records:
    size = math.prod(shape) * dtype.itemsize
    if size < _MAPPED_BYTES:
        return np.zeros(shape, dtype)
    return np.ndarray(shape, dtype, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


class ColumnFamily(dict[str, Records]):
    """The columns of one model or stage, which are kept or dropped together.

    `options` is a digest of the user's settings on which the family's presence or types depend, if they do.
    `version`, `basis` and `migrate` are those of `Scorer`.
    """

    def __init__(
        self,
        types: Mapping[str, np.dtype[Any]],
        version: int = 1,
        basis: str = "",
        migrate: Callable[[int, State], State] | None = None,
        options: str | None = None,
    ) -> None:
        super().__init__({name: np.zeros(1, dtype) for name, dtype in types.items()})
        self.version, self.basis, self._migrate = version, basis, migrate
        self.options = options
        self._raw = {name: raw(column) for name, column in self.items()}
        """Each column as bytes. These views are kept, since making one costs more than copying a few rows."""

    @classmethod
    def of(cls, scorer: Scorer, types: Mapping[str, np.dtype[Any]]) -> Self:
        """A scorer's own columns."""
        options = hashlib.blake2b(repr(scorer).encode(), digest_size=8).hexdigest()
        return cls(types, scorer.version, scorer.basis, scorer.migrate, options)

    def reserve(self, rows: int) -> None:
        for name, old in self.items():
            if len(old) < rows:
                self[name] = _zeros((max(rows, GROWTH * len(old)), *old.shape[1:]), old.dtype)
                self._raw[name] = raw(self[name])
                self._raw[name][: len(old)] = raw(old)

    def erase(self, rows: Ints) -> None:
        for column in self._raw.values():
            column[rows] = 0

    def dump(self, rows: Ints) -> StoredFamily:
        columns = {
            name: StoredColumn(
                _describe_type(column.dtype),
                (len(rows), *column.shape[1:]),
                self._raw[name].take(rows, 0).ravel().data,
            )
            for name, column in self.items()
        }
        return StoredFamily(self.version, self.basis, columns, self.options)

    def restore(self, name: str, rows: Ints, stored: StoredFamily | None, which: Ints) -> bool:
        """Copy the stored rows `which` to `rows`. Returns False if the settings have changed their meaning.

        Raises `OffkilterError` if they do not fit for any other reason, since what was learnt would be lost.
        """
        if stored is None:
            if self.options is None:
                raise _unreadable(name, "it is missing")
            return False
        if stored.version > self.version:
            raise OffkilterError(
                f"the stored state {name!r} has version {stored.version}, from a newer release"
            )
        if stored.basis != self.basis:
            return False
        state: State = stored.arrays()
        if stored.version < self.version and self._migrate:
            try:
                state = self._migrate(stored.version, state)
            except Exception as error:  # a plug-in's code; to the caller, other errors mean damaged bytes
                raise _unreadable(name, f"its `migrate` raised {error!r}") from error
        if _layout(state) == _layout(self):
            for column, array in self._raw.items():
                array[rows] = raw(np.ascontiguousarray(state[column]))[which]
            return True
        old, new = fields_of(state), fields_of(self)
        if differences := _differences(old, new):
            if self._options_changed(stored, old, new):
                return False
            raise _unreadable(name, differences)
        for path, field in new.items():
            field[rows] = old[path][which]
        return True

    def _options_changed(self, stored: StoredFamily, old: State, new: State) -> bool:
        if self.options is None or stored.options is not None:
            return self.options != stored.options
        # Version 1 did not store options. They set the lengths of arrays, and whether there is a calibration.
        return not old or not new or _types(old) == _types(new)


def _layout(state: State) -> dict[str, Any]:
    return {name: (column.dtype, column.shape[1:]) for name, column in state.items()}


def _types(state: State) -> dict[str, np.dtype[Any]]:
    return {name: column.dtype for name, column in state.items()}


def _differences(stored: State, expected: State) -> str:
    def describe(field: Records | None) -> str:
        return "absent" if field is None else f"{field.dtype}{list(field.shape[1:]) or ''}"

    pairs = {
        path: (describe(stored.get(path)), describe(expected.get(path))) for path in {**stored, **expected}
    }
    return "; ".join(
        f"{path} is {old} in the checkpoint and {new} in the code"
        for path, (old, new) in pairs.items()
        if old != new
    )


def _unreadable(name: str, cause: str) -> OffkilterError:
    return OffkilterError(
        f"the stored state {name!r} cannot be restored: {cause}. Run the code that wrote it."
        " A scorer whose columns change must raise its `version` and have a `migrate`"
    )


class StateTable:
    """Column families that share their rows. A new row is all zeros."""

    def __init__(self, families: Mapping[str, ColumnFamily]) -> None:
        self.families = dict(families)
        self.size = 0
        """The number of rows, counting those that were released and are free."""
        self._free: list[int] = []

    def claim(self) -> int:
        """A row that may be used after the next `reserve`."""
        if self._free:
            return self._free.pop()
        self.size += 1
        return self.size - 1

    def reserve(self) -> None:
        for family in self.families.values():
            family.reserve(self.size)

    def allocate(self, count: int) -> Ints:
        rows = np.array([self.claim() for _ in range(count)], np.int64)
        self.reserve()
        return rows

    def erase(self, rows: Ints) -> None:
        for family in self.families.values():
            family.erase(rows)

    def release(self, rows: Ints) -> None:
        self.erase(rows)
        self._free += rows.tolist()

    def dump(self, rows: Ints) -> dict[str, StoredFamily]:
        return {name: family.dump(rows) for name, family in self.families.items()}

    def restore(self, rows: Ints, stored: Mapping[str, StoredFamily], which: Ints) -> set[str]:
        """Returns the names of the families that were kept."""
        return {
            name
            for name, family in self.families.items()
            if family.restore(name, rows, stored.get(name), which)
        }

    @property
    def row_bytes(self) -> int:
        return sum(column[0].nbytes for family in self.families.values() for column in family.values())
