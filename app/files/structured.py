"""JSON Lines and Parquet, as tables."""

from collections.abc import Iterator
from typing import IO, Any, TextIO

import numpy as np
import polars as pl

from offkilter.agents.formats.limits import MAX_NESTING
from offkilter.agents.formats.rejection import FAULTS
from offkilter.agents.formats.values import json_parser
from offkilter.app.files.table import CHUNK_CHARACTERS, Table, distinct_names, tidy
from offkilter.models.errors import OffkilterError

_PARQUET_CELLS = 1 << 20  # read at a time
_MAX_JSON_KEYS = 2000  # each becomes a column as long as the file

_parse = json_parser(dict[str, Any])


def json_tables(lines: list[str], rest: TextIO) -> Iterator[Table]:
    """Each line is a row. One in the native format is a row for each of its `values`."""
    first = 1
    keys: dict[str, None] = {}  # all so far, so that a key which is sometimes left out stays a column
    while lines:
        rows, numbers = [], []
        for number, line in enumerate(lines, first):
            if row := _row(line, number):
                if isinstance(row.get("values"), dict):
                    values = row.pop("values")
                    rows += [{**row, "metric": metric, "value": value} for metric, value in values.items()]
                    numbers += [number] * len(values)
                else:
                    rows.append(row)
                    numbers.append(number)
        columns: dict[str, pl.Series] = {}
        for path, column in _columns(rows, "", 0):
            if columns.setdefault(path, column) is not column:
                raise OffkilterError(f"{path!r} is both a key and the path of a nested one; rename either")
        keys |= dict.fromkeys(columns)
        empty = pl.Series([None], dtype=pl.String).new_from_index(0, len(rows))
        cells = {
            name: tidy(columns.get(key, empty)) for name, key in zip(distinct_names(keys), keys, strict=True)
        }
        yield Table(pl.DataFrame(cells), np.array(numbers, np.int64))
        first += len(lines)
        lines = rest.readlines(CHUNK_CHARACTERS)


def _row(line: str, number: int) -> dict[str, Any] | None:
    try:
        return _parse(line.encode())
    except FAULTS as error:
        if not line.strip() or line.startswith(("#", "//")):
            return None
        raise OffkilterError(f"line {number}: expected one JSON object on each line: {error}") from None


def _columns(rows: list[dict[str, Any]], prefix: str, depth: int) -> Iterator[tuple[str, pl.Series]]:
    """A nested value is named by its path, such as `labels.site`."""
    keys = dict.fromkeys(key for shape in dict.fromkeys(map(tuple, rows)) for key in shape)
    if depth > MAX_NESTING or len(keys) > _MAX_JSON_KEYS:
        raise OffkilterError(
            f"it is past the limit of {MAX_NESTING} levels or of {_MAX_JSON_KEYS} different keys"
        )
    for key in keys:
        values = [row.get(key) for row in rows]
        types = set(map(type, values)) - {type(None)}
        if types & {dict, list}:
            yield from _columns([_members(value) for value in values], f"{prefix}{key}.", depth + 1)
            values = [None if isinstance(value, dict | list) else value for value in values]
            types -= {dict, list}
        if str in types and len(types) > 1:
            values = [None if value is None else str(value) for value in values]
        if types:
            whole = types == {int} and max(map(abs, filter(None, values)), default=0) < 1 << 63
            kind = pl.String if str in types else pl.Int64 if whole else pl.Float64
            yield f"{prefix}{key}", pl.Series(values, dtype=kind, strict=False)


def _members(value: object) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(at): member for at, member in enumerate(value)}
    return value if isinstance(value, dict) else {}


def parquet_tables(file: IO[bytes]) -> Iterator[tuple[Table, float]]:
    """Each with the share of the file that has been read."""
    try:
        scan = pl.scan_parquet(file)
        count = scan.select(pl.len()).collect().item()
        done = 0
        for batch in scan.collect_batches(
            chunk_size=max(1, _PARQUET_CELLS // max(1, len(scan.collect_schema())))
        ):
            columns = [flat for column in batch for flat in _flattened(column)]
            names = distinct_names(column.name for column in columns)
            cells = pl.DataFrame(dict(zip(names, map(tidy, columns), strict=True)))
            yield Table(cells, np.arange(done, done + len(batch)) + 1, "row"), (done + len(batch)) / count
            done += len(batch)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise OffkilterError(f"it is not valid Parquet: {str(error).splitlines()[0]}") from None


def _flattened(column: pl.Series) -> Iterator[pl.Series]:
    if column.dtype == pl.Struct:
        for member in column.struct.unnest():
            yield from _flattened(member.alias(f"{column.name}.{member.name}"))
    elif column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        yield pl.Series(column.name, ["(not a number)"]).new_from_index(0, len(column))
    else:
        yield (
            column
            if column.dtype.is_numeric() or column.dtype in (pl.Datetime, pl.Date)
            else column.cast(pl.String)
        )
