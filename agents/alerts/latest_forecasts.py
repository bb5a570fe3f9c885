"""The latest forecast of each series, so that a message can say where a value is heading."""

from collections.abc import Iterable

import msgspec

from offkilter.agents.alerts.incidents import IncidentStore
from offkilter.agents.schemas.records import Anomaly, Forecast, Point, series_key

_RECENT = 2000
"""Forecasts kept for series with no incident, in case the incident's record arrives after its forecast."""

_read_forecast = msgspec.json.Decoder(Forecast).decode


class LatestForecasts:
    """Forecasts are not stored, as a message is complete without one. They are decoded only when needed."""

    def __init__(self, incidents: IncidentStore) -> None:
        self._incidents = incidents
        self._newer: dict[bytes | None, bytes] = {}
        self._older: dict[bytes | None, bytes] = {}

    def add(self, forecasts: Iterable[tuple[bytes | None, bytes]]) -> None:
        """Keys and values. Once there are enough new ones, they replace the older ones of healthy series."""
        self._newer.update(forecasts)
        if len(self._newer) >= _RECENT + len(self._incidents):
            troubled = self._older.keys() & {series_key(*incident.series) for incident in self._incidents}
            self._older, self._newer = {key: self._older[key] for key in troubled} | self._newer, {}

    def last_point(self, anomaly: Anomaly) -> Point | None:
        """None unless the forecast was made after the incident began, and reaches past its latest record."""
        key = series_key(anomaly.device, anomaly.metric)
        try:
            forecast = _read_forecast(self._newer.get(key) or self._older[key])
            point = forecast.points[-1]
            return point if forecast.time >= anomaly.since and point.time > anomaly.time else None
        except (LookupError, ValueError, TypeError, RecursionError):  # there is none, or it is malformed
            return None
