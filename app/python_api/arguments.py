"""From what a caller passes to what the readers and the engine take."""

import math
import os
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from offkilter.agents.formats.limits import fault_in
from offkilter.agents.formats.times import unit_of
from offkilter.agents.schemas.readings import EARLIEST_TIME, LATEST_TIME, Labels, Readings, Series
from offkilter.agents.schemas.records import to_micros
from offkilter.app.files.arguments import FILE_OPTIONS, FileArguments
from offkilter.app.settings import Settings, load_settings
from offkilter.models.errors import OffkilterError

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "pd.DataFrame | pd.Series | pl.DataFrame | pl.LazyFrame | str | os.PathLike[str]"
Config: TypeAlias = Mapping[str, Any] | str | os.PathLike[str] | None
Time: TypeAlias = datetime | np.datetime64 | float | str
Reading: TypeAlias = (
    tuple[str, str, float | None, Time] | tuple[str, str, float | None, Time, Mapping[str, str] | None]
)
"""Device, metric, value, time and perhaps labels."""

_REMEMBERED_SERIES = 1 << 14  # whose names have been checked


def settings_from(config: Config, options: Mapping[str, Any]) -> Settings:
    """`options` are the commands' file options, and go on top of the configuration."""
    if unknown := options.keys() - FILE_OPTIONS.keys():
        raise TypeError(f"unexpected argument {min(unknown)!r}; the options are {', '.join(FILE_OPTIONS)}")
    if isinstance(config, Mapping):
        return load_settings(**FileArguments(dict(options)).on_top_of(dict(config)))
    return FileArguments(dict(options)).load_settings(None if config is None else Path(config))


def is_pandas(data: object) -> bool:
    """Whoever has made a pandas object has imported pandas; nobody else should wait for it."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)


def source_from(data: Data) -> Path | pl.DataFrame:
    if isinstance(data, str | os.PathLike):
        return Path(data)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    if is_pandas(data):
        from offkilter.app.python_api.pandas_frames import from_pandas

        return from_pandas(data)
    raise TypeError(f"expected a pandas or polars frame, or a path, not {type(data).__name__}")


def is_data(data: object) -> TypeGuard[Data]:
    return isinstance(data, str | os.PathLike | pl.DataFrame | pl.LazyFrame) or is_pandas(data)


def readings_from(readings: Iterable[Reading], zone: ZoneInfo) -> Readings:
    """Every one is checked before any is scored."""
    return Readings.of(_checked(zone, *reading) for reading in readings)


def _checked(
    zone: ZoneInfo,
    device: str,
    metric: str,
    value: float | None,
    time: Time,
    labels: Mapping[str, str] | None = None,
) -> tuple[Series, int, float]:
    series = _series(device, metric, tuple(labels.items()) if labels else ())
    try:
        number = math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        raise OffkilterError(f"the value {value!r} is not a number") from None
    return series, micros_from(time, zone), number


@lru_cache(_REMEMBERED_SERIES)
def _series(device: str, metric: str, labels: Labels) -> Series:
    for name in (device, metric, *chain.from_iterable(labels)):
        if not isinstance(name, str):
            raise OffkilterError(f"a device, a metric and labels are text, and {name!r} is not")
    # NumPy's strings are a subclass, which msgspec refuses.
    series = str(device), str(metric), tuple(sorted((str(name), str(text)) for name, text in labels))
    if fault := fault_in(series):
        raise OffkilterError(fault)
    return series


def micros_from(time: Time, zone: ZoneInfo) -> int:
    """A number counts from 1970, in the unit that its size shows. A time with no offset is in `zone`."""
    try:
        moment: object = time
        if isinstance(moment, str):
            moment = datetime.fromisoformat(moment)
        elif isinstance(moment, np.datetime64):
            moment = moment.astype("datetime64[us]").item()
        if isinstance(moment, datetime):
            # A plain datetime, since a pandas Timestamp is slow and refuses the hours when clocks change.
            micros = to_micros(datetime.combine(moment.date(), moment.time(), moment.tzinfo or zone))
        elif isinstance(moment, float | int | np.number):
            micros = round(float(moment) * unit_of(float(moment)))
        else:
            raise ValueError
        if EARLIEST_TIME <= micros <= LATEST_TIME:
            return micros
    except (ValueError, OverflowError):
        pass
    raise OffkilterError(
        f"{time!r} is not a time from the years 1678 to 2261; give a datetime, ISO 8601 text or a Unix time"
    )
