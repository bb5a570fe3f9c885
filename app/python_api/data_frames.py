"""The frames that the API returns."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from offkilter.agents.schemas.records import Anomaly, Forecast
from offkilter.app.incident_summary import summarise

_TIME = pl.Datetime("us", "UTC")
_INCIDENT_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("incident", "device", "metric", "kind", "direction", "severity", "status"), pl.String),
    **dict.fromkeys(("since", "opened", "ended"), _TIME),
    "reason": pl.String,
    **dict.fromkeys(("value", "expected", "lower", "upper", "score", "peak"), pl.Float64),
    "peak_time": _TIME,
    "summary": pl.String,
}
_POINT_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("device", "metric"), pl.String),
    "time": _TIME,
    **dict.fromkeys(("value", "lower", "upper"), pl.Float64),
    "transform": pl.String,
}


def incident_frame(records: Sequence[Anomaly]) -> pl.DataFrame:
    """A row for each leading incident, in the order of opening, with the figures of its worst record."""
    records = [record for record in records if not record.part_of]
    opened = {record.incident: record.time for record in records if record.status == "open"}
    rows = [
        [opened[each.incident] if name == "opened" else getattr(each, name) for name in _INCIDENT_COLUMNS]
        for each in summarise(records)
    ]
    return pl.DataFrame(rows, _INCIDENT_COLUMNS, orient="row").sort("opened", "device", "metric")


def forecast_frame(forecasts: Sequence[Forecast]) -> pl.DataFrame:
    rows = [
        (each.device, each.metric, point.time, point.value, point.lower, point.upper, each.transform)
        for each in forecasts
        for point in each.points
    ]
    return pl.DataFrame(rows, _POINT_COLUMNS, orient="row")


def for_caller(frame: pl.DataFrame, timezone: str, as_pandas: bool) -> Any:
    """In the configured time zone, and in the library that the caller's data came in."""
    frame = frame.with_columns(pl.col(_TIME).dt.convert_time_zone(timezone))
    if not as_pandas:
        return frame
    from offkilter.app.python_api.pandas_frames import to_pandas

    return to_pandas(frame)
