"""CSV, TSV and their kin."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import TextIO

import numpy as np
import polars as pl

from offkilter.app.files.header import find_header, names_a_time
from offkilter.app.files.settings import FileOptions
from offkilter.app.files.table import CHUNK_CHARACTERS, Table, distinct_names, quote, tidy
from offkilter.models.errors import OffkilterError
from offkilter.models.kernel import Ints

_HEAD_LINES = 200  # in which the header is looked for
_UNQUOTED = "\x1f"  # stands between the cells of a row once its quotes are gone


def delimited_tables(lines: list[str], rest: TextIO, options: FileOptions) -> Iterator[Table]:
    """`lines` are the first of the file. A new header further down starts a new table."""
    header = find_header(lines[:_HEAD_LINES], options)
    names, first = header.names, header.line + 2
    lines = lines[header.line + 1 :]
    while lines:
        rows, numbers, between, first = _rows(lines, rest, first, header.separator)
        # InfluxDB's annotations, and comments that could not be a row of a device such as #7.
        comment = rows.str.contains(r"^(#\s|//|#(group|datatype|default)\b)")
        comment |= rows.str.starts_with("#") & (
            rows.str.count_matches(between, literal=True) != len(names) - 1
        )
        keep = (rows.str.contains(r"[^\W_]") & ~comment).to_numpy()
        rows, numbers = rows.filter(keep), numbers[keep]
        start = 0
        for at in (~rows.str.contains(rf"(^|\x{{{ord(between):x}}}) *-?[0-9]")).arg_true():
            cells = [cell.strip() for cell in rows[at].split(between)]
            if numbers[at] == header.line + 2:  # right under the header are units, whatever they say
                continue
            if cells == names or (sum(map(bool, cells)) > 1 and names_a_time(cells, options)):
                yield _table(rows[start:at], numbers[start:at], between, names, header.separator)
                names, start = (names if ["", *cells] == names else cells), at + 1
        table = _table(rows[start:], numbers[start:], between, names, header.separator)
        yield replace(table, unfinished=bool(keep[-1]) and not lines[-1].endswith("\n"))
        lines = rest.readlines(CHUNK_CHARACTERS)


def _rows(lines: list[str], rest: TextIO, first: int, separator: str) -> tuple[pl.Series, Ints, str, int]:
    """The rows, their line numbers, what separates their cells, and the number of the next line."""
    if separator != " " and not (rows := pl.Series(lines)).str.contains('"', literal=True).any():
        return rows, np.arange(first, first + len(lines)), separator, first + len(lines)
    # The last row may go on past these lines, inside quotes.
    reader = csv.reader(chain(lines, rest), delimiter=separator, skipinitialspace=True, strict=True)
    joined, ends = [], [0]
    try:
        while ends[-1] < len(lines):
            joined.append(_UNQUOTED.join(next(reader)))
            ends.append(reader.line_num)
    except csv.Error as error:
        raise OffkilterError(f"line {first + ends[-1]}: its quotes do not pair up ({error})") from None
    return pl.Series(joined), first + np.array(ends[:-1]), _UNQUOTED, first + ends[-1]


def _table(rows: pl.Series, numbers: Ints, between: str, names: list[str], separator: str) -> Table:
    *columns, surplus = rows.str.splitn(between, len(names) + 1).struct.unnest()
    cells = pl.DataFrame(
        {name: tidy(column) for name, column in zip(distinct_names(names), columns, strict=True)}
    )
    table = Table(cells, numbers, separator=separator)
    # A row that starts with words alone is a remark, whose commas mean nothing.
    remark = rows.str.contains(rf"^[^0-9\x{{{ord(between):x}}}]*\s") & ~rows.str.contains(r"\d[-/.:]\d|\d{9}")
    if (spilled := surplus.str.contains(r"[^\W_]") & ~remark).any():
        row = spilled.arg_true()[0]
        shown = quote(rows[row].strip().replace(between, separator))
        raise table.error(
            row, f"{shown} has more cells than the header's {len(names)}; quote any that hold {separator!r}"
        )
    return table
