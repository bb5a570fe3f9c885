"""Between pandas and polars by way of NumPy. Polars' own conversions need PyArrow, which we do without."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from offkilter.app.files.table import codes_of, distinct_names


def from_pandas(data: Any) -> pl.DataFrame:
    """The index becomes columns, unless it only numbers the rows. NaN becomes null, as in a CSV file."""
    frame = data.to_frame(data.name or "value") if isinstance(data, pd.Series) else data
    names = [".".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    columns = [frame.iloc[:, at] for at in range(len(names))]
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        is_time = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
        if name is None and not is_time and pd.api.types.is_integer_dtype(index):
            continue
        if (name := str(name or ("time" if is_time else ""))) not in names:
            names.insert(0, name)
            columns.insert(0, pd.Series(index))
    return pl.DataFrame(dict(zip(distinct_names(names), map(_to_polars, columns), strict=True)))


def _to_polars(column: Any) -> pl.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        aware = column.dt.tz is not None
        times = pl.Series((column.dt.tz_convert(None) if aware else column).to_numpy("datetime64[us]"))
        return times.dt.replace_time_zone("UTC") if aware else times
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub":
        return pl.Series(column.to_numpy())
    if column.dtype.kind == "f":
        precision = np.float32 if column.dtype.itemsize == 4 else np.float64
        return pl.Series(column.to_numpy(precision, na_value=np.nan), nan_to_null=True)
    # All else is read as the text that a file would hold. A missing cell has the code -1, which is the None.
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # lists and the like cannot be hashed
        codes, distinct = pd.factorize(column.map(str, na_action="ignore"))
    return pl.Series([*map(str, distinct), None], dtype=pl.String).gather(codes)


def to_pandas(frame: pl.DataFrame) -> Any:
    return pd.DataFrame({column.name: _to_pandas(column) for column in frame}, copy=False)


def _to_pandas(column: pl.Series) -> Any:
    if isinstance(column.dtype, pl.Datetime):
        return (
            pd.Series(column.to_numpy(writable=True))
            .dt.tz_localize("UTC")
            .dt.tz_convert(column.dtype.time_zone)
        )
    if column.dtype == pl.String and not column.has_nulls() and len(column):
        distinct, codes = codes_of(column)  # so that a million rows share a few Python strings
        return pd.Series(distinct).array.take(codes)
    return column.to_numpy(writable=True)
