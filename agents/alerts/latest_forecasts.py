"""The latest forecast of each series, so that a message can say where a value is heading."""

from itertools import islice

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
        self._latest: dict[bytes | None, bytes] = {}

    def add(self, key: bytes | None, forecast: bytes) -> None:
        self._latest.pop(key, None)
        self._latest[key] = forecast
        if len(self._latest) > 2 * (_RECENT + len(self._incidents)):
            kept = {series_key(*incident.series) for incident in self._incidents}
            kept.update(filter(None, islice(reversed(self._latest), _RECENT)))
            self._latest = {key: value for key, value in self._latest.items() if key in kept}

    def last_point(self, anomaly: Anomaly) -> Point | None:
        """None unless the forecast was made after the incident began, and reaches past its latest record."""
        try:
            forecast = _read_forecast(self._latest[series_key(anomaly.device, anomaly.metric)])
            point = forecast.points[-1]
            return point if forecast.time >= anomaly.since and point.time > anomaly.time else None
        except (LookupError, ValueError, TypeError, RecursionError):  # there is none, or it is malformed
            return None
