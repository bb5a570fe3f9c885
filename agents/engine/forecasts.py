"""Forecast records: on a schedule, and when asked for."""

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.engine.columns import Part
from offkilter.agents.engine.incidents import Incidents
from offkilter.agents.engine.panel import Panel
from offkilter.agents.engine.roster import Roster
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.engine.steps import local_times
from offkilter.agents.readings import LATEST_TIME, Series
from offkilter.agents.records import Forecast, Point, identify, to_datetime
from offkilter.models.conditioning import SMALLEST
from offkilter.models.forecasting import ensemble
from offkilter.models.kernel import Floats, Ints, Records
from offkilter.models.scorer import AHEAD


class Forecaster:
    def __init__(self, settings: EngineSettings, incidents: Incidents) -> None:
        self._settings, self._incidents = settings, incidents
        self.parts: dict[str, Part] = {}
        """State of its own, which the roster keeps with a row for each series."""

    def due(self, roster: Roster, steps: Records, traces: Records) -> NDArray[np.bool_]:
        """After which steps of a batch `scheduled` is to be called."""
        options = self._settings.forecasts
        return ((steps["count"] + 1) % options.every == 0) & options.publish

    def scheduled(self, roster: Roster, panel: Panel, steps: Records, traces: Records) -> list[Forecast]:
        """The panel stands as it did just after each of these steps. The roster is at the batch's end."""
        options = self._settings.forecasts
        ahead = np.unique(np.ceil(np.arange(1, options.points + 1) * 2 * options.every / options.points))
        series = list(map(roster.as_of, traces["series"].tolist(), traces["position"].tolist()))
        origin = steps["time"], steps["cadence"], steps["floor"]
        return self._make(panel, series, steps["row"], *origin, ahead.astype(np.int64))

    def asked(self, roster: Roster, rows: Ints, horizon: int) -> list[Forecast]:
        rows = rows[roster.column("clock")["cadence"]["usual"][rows] > 0]
        forecasts = []
        for panel, which, seats in roster.by_panel(rows):
            clocks = roster.column("clock")[rows[which]]
            floors = np.maximum(roster.column("sensor")["signal"]["resolution"][rows[which]], SMALLEST)
            series = [roster.at(row) for row in rows[which].tolist()]
            origin = clocks["time"], clocks["cadence"]["usual"], floors
            forecasts += self._make(panel, series, seats, *origin, np.arange(1, horizon + 1))
        return forecasts

    def _make(
        self,
        panel: Panel,
        series: list[Series],
        seats: Ints,
        last: Ints,
        cadence: Floats,
        floor: Floats,
        steps: Ints,
    ) -> list[Forecast]:
        ahead = np.empty((len(seats), len(steps)), AHEAD)
        ahead["row"], ahead["steps"], ahead["floor"] = seats[:, None], steps, floor[:, None]
        ahead["time"] = np.minimum(last[:, None] + np.rint(cadence[:, None] * steps), LATEST_TIME)
        ahead["local"] = local_times(ahead["time"].ravel(), self._settings.timezone).reshape(ahead.shape)
        values, spreads = np.full((2, len(panel.scorers), *ahead.shape), np.nan)
        for place, (name, scorer) in enumerate(panel.scorers.items()):
            if view := scorer.forecast(panel.table.parts[name], ahead):
                values[place], spreads[place] = view
        level = self._settings.forecasts.level
        lines = ensemble.combine(panel.table.parts["ensemble"], ahead, values, spreads, level)
        return [
            Forecast(
                id=identify(device, metric, "forecast", time),
                device=device,
                metric=metric,
                labels=dict(labels),
                time=to_datetime(time),
                model="ensemble",
                level=level,
                points=list(map(Point, map(to_datetime, times), *line)),
            )
            for (device, metric, labels), time, times, *line in zip(
                series, last.tolist(), ahead["time"].tolist(), *(line.tolist() for line in lines), strict=True
            )
        ]
