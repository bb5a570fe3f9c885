"""Finds the separator and the header of a text table, under whatever is written above it."""

import csv
import re
from dataclasses import dataclass
from itertools import groupby, pairwise

from offkilter.app.files.dates import is_date
from offkilter.app.files.names import TIME, plain, time_part, time_rank
from offkilter.app.files.numbers import is_number
from offkilter.app.files.settings import FileOptions
from offkilter.models.errors import OffkilterError

_SEPARATORS = "\t;|, "  # on equal evidence the first wins, since cells may hold the later ones
_CELLS_JUDGED = 60  # of each row
_ROWS_OF_A_TABLE = 3  # fewer may be details of the export, such as `Created,2027-01-01`


@dataclass(frozen=True)
class Header:
    separator: str
    line: int
    """Counted from 0."""
    names: list[str]


def find_header(lines: list[str], options: FileOptions) -> Header:
    splits = {
        separator: [_split(line, separator) for line in lines]
        for separator in options.separator or _SEPARATORS
    }
    evidence = {separator: _evidence(rows) for separator, rows in splits.items()}
    usual = [separator for separator in splits if separator != " " and any(evidence[separator])]
    separator = max(usual or splits, key=evidence.__getitem__)
    rows = splits[separator]

    def merit(line: int) -> tuple[bool, bool, int, int, int]:
        cells = [cell for cell in rows[line] if cell]
        rank = min((rank for rank in map(time_rank, cells) if rank is not None), default=len(TIME))
        timed, comment = names_a_time(cells, options), _is_comment(rows[line])
        return timed, not comment, len(cells), -rank, len("".join(cells))

    # The header is the best of the rows of words that stand above a run of data.
    filled = [line for line, row in enumerate(rows) if len(row) > 1 and any(row)]
    runs = [(data, list(run)) for data, run in groupby(filled, lambda line: _is_data(rows[line], options))]
    tables = [(max(above, key=merit), below) for (_, above), (data, below) in pairwise(runs) if data]
    if not tables:
        raise OffkilterError(_why_no_table(lines, [data for data, _ in runs]))
    sure = [(line, below) for line, below in tables if merit(line)[0] and len(below) >= _ROWS_OF_A_TABLE]
    line, below = sure[0] if sure else max(tables, key=lambda table: (merit(table[0])[0], len(table[1])))
    if (
        runs[0][0]
        and not merit(line)[0]
        and len(runs[0][1]) >= _ROWS_OF_A_TABLE
        and len(runs[0][1]) > len(below)
    ):
        raise OffkilterError(_why_no_table(lines, [True]))
    names = rows[line]
    if _is_comment(names):
        names = [names[0].lstrip("#/ "), *names[1:]]
    if all(len(rows[at]) == len(names) + 1 and _is_row_name(rows[at]) for at in below):
        names = ["", *names]  # R writes no name over its row numbers
    return Header(separator, line, names)


def names_a_time(cells: list[str], options: FileOptions) -> bool:
    given = {plain(name) for name in options.time_column}
    return any(
        time_rank(cell) is not None or time_part(cell) == "year" or plain(cell) in given for cell in cells
    )


def _split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _evidence(rows: list[list[str]]) -> tuple[int, int]:
    """The rows that hold a date, and the cells that hold a number."""
    split = [row[:_CELLS_JUDGED] for row in rows if len(row) > 1]
    return sum(any(map(is_date, row)) for row in split), sum(sum(map(is_number, row)) for row in split)


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith(("#", "//")) and row[0] != "#"


def _is_data(row: list[str], options: FileOptions) -> bool:
    cells = row[:_CELLS_JUDGED]
    if _is_comment(row) and not re.match(r"#\d+$", row[0]):
        return False
    if any(map(is_date, cells)):
        return True
    numbers = [cell for cell in cells if is_number(cell)]
    may_be_names = not any(
        re.fullmatch(r"[-+\d.,]{5,}", number) for number in numbers
    )  # such as channels 1, 2
    return bool(numbers) and not (may_be_names and names_a_time(cells, options))


def _is_row_name(row: list[str]) -> bool:
    return row[0].isdecimal() and any(map(is_date, row[1:_CELLS_JUDGED]))


def _why_no_table(lines: list[str], are_data: list[bool]) -> str:
    if any("\0" in line for line in lines):
        return "it is not a text table; if it is UTF-16, give --encoding utf-16-le"
    if any(are_data):
        return "it has no header; add a first line that names the columns, such as time,value"
    return "it has no rows with a time and a value" if any(map(str.strip, lines)) else "it is empty"
