"""Some rows of a file, whatever its format."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offkilter.models.errors import OffkilterError

Mask = NDArray[np.bool_]

CHUNK_CHARACTERS = 1 << 22  # read at a time: large enough to judge the columns by, and to hide overheads


@dataclass(frozen=True)
class Table:
    cells: pl.DataFrame
    """Text has no space around it, and an empty cell is null."""
    numbers: NDArray[np.int64]
    """Of each row, as the user would look for it."""
    counted_in: str = "line"
    separator: str | None = None
    unfinished: bool = False
    """The file ends in its last row, with no line break."""

    def __len__(self) -> int:
        return len(self.numbers)

    def only(self, rows: Mask) -> Self:
        return replace(self, cells=self.cells.filter(rows), numbers=self.numbers[rows], unfinished=False)

    def place(self, row: int | np.integer[Any]) -> str:
        return f"{self.counted_in} {self.numbers[row]}"

    def error(self, row: int | np.integer[Any], problem: str) -> OffkilterError:
        return OffkilterError(f"{self.place(row)}: {problem}")


def tidy(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    column = column.str.strip_chars()
    return column.set(empty, None) if (empty := column == "").any() else column


def clean_name(text: str) -> str:
    """One spelling for what looks the same: macOS stores accents apart, and loggers pad with NULs."""
    return normalize("NFC", text).strip(" \t\0\ufeff")


def distinct_names(names: Iterable[str]) -> list[str]:
    """Number the columns that have no name, or the same as an earlier one."""
    seen: Counter[str] = Counter()
    result = []
    for position, given in enumerate(names, 1):
        name = clean_name(given)
        name = name if name.strip(",;") else f"column {position}"
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} (column {position})")
    return result


def codes_of(column: pl.Series) -> tuple[list[str], NDArray[np.int64]]:
    """The distinct texts of a column with no nulls, and which of them each cell has."""
    distinct = column.unique(maintain_order=True)
    return distinct.to_list(), column.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)


def quote(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 60 else f"{text[:60]}…")
