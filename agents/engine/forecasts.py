"""The forecast stage: records on a schedule and when asked for, and checks against limits."""

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.engine import breaches
from offkilter.agents.engine.columns import Part
from offkilter.agents.engine.incidents import Incidents
from offkilter.agents.engine.panel import Panel
from offkilter.agents.engine.projection import ENSEMBLE, ORIGIN, project
from offkilter.agents.engine.roster import Roster
from offkilter.agents.engine.schedule import CHECK, OUTSIDE, PUBLISH, SCHEDULE, plan_errands, strides
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.readings import Series
from offkilter.agents.records import Forecast, Point, identify, to_datetime
from offkilter.models.forecasting import ensemble
from offkilter.models.kernel import LARGEST, SMALLEST, Floats, Ints, Records


class Forecaster:
    def __init__(self, settings: EngineSettings, incidents: Incidents) -> None:
        self._options, self._timezone, self._incidents = settings.forecasts, settings.timezone, incidents
        self.parts = {"schedule": Part({"schedule": SCHEDULE}), "breach": Part({"breach": breaches.BREACH})}
        """State of its own, which the roster keeps with a row for each series."""
        self._limits: Floats = np.empty((0, 2))
        self._due: Ints = np.empty(0, np.int64)
        self._errands: Ints = np.empty(0, np.int64)

    def due(self, roster: Roster, steps: Records, traces: Records) -> NDArray[np.bool_]:
        """After which steps of a batch `scheduled` is to be called."""
        for plan in range(len(self._limits), len(roster.plans.terms)):
            least, most = roster.plans[plan].limits.min, roster.plans[plan].limits.max
            limits = -np.inf if least is None else least, np.inf if most is None else most
            self._limits = np.vstack([self._limits, limits])
        errands = plan_errands(self._options, roster, self._limits, steps, traces)
        for number, panel in enumerate(roster.panels):
            if not panel.scorers:  # the device stage publishes these series' forecasts
                errands[roster.column("panel")[traces["series"]] == number] &= ~PUBLISH
        due = errands > 0
        at = np.flatnonzero(due)
        places = _places(traces["position"][at], traces["was_held"][at])
        order = np.argsort(places)
        self._due, self._errands = places[order], errands[at[order]]
        return due

    def scheduled(self, roster: Roster, panel: Panel, steps: Records, traces: Records) -> list[Forecast]:
        """The panel stands as it did just after each of these steps. The roster is at the batch's end."""
        rows, positions = traces["series"], traces["position"]
        errands = self._errands[np.searchsorted(self._due, _places(positions, traces["was_held"]))]
        origins = np.empty(len(steps), ORIGIN)
        origins["seat"], origins["count"] = steps["row"], _history(panel, steps["row"])
        origins["time"], origins["cadence"], origins["floor"] = (
            steps["time"],
            steps["cadence"],
            steps["floor"],
        )
        origins["reading"], origins["counter"] = traces["reading"].clip(-LARGEST, LARGEST), traces["counter"]
        if len(at := np.flatnonzero(errands & CHECK)):
            self._check(roster, panel, traces[at], origins[at], errands[at] & OUTSIDE > 0)
        if not len(at := np.flatnonzero(errands & PUBLISH)):
            return []
        series = list(map(roster.as_of, rows[at].tolist(), positions[at].tolist()))
        ahead = strides(self._options, origins["cadence"][at])
        return self._records(roster, panel, rows[at], series, origins[at], ahead)

    def asked(self, roster: Roster, rows: Ints, horizon: int) -> list[Forecast]:
        rows = rows[roster.column("clock")["cadence"]["usual"][rows] > 0]
        forecasts = []
        for panel, which, seats in roster.by_panel(rows):
            own = rows[which]
            clocks, sensors = roster.column("clock")[own], roster.column("sensor")[own]
            origins = np.empty(len(own), ORIGIN)
            origins["seat"], origins["count"] = seats, _history(panel, seats)
            origins["time"], origins["cadence"] = clocks["time"], clocks["cadence"]["usual"]
            origins["floor"] = np.maximum(sensors["signal"]["resolution"], SMALLEST)
            origins["reading"], origins["counter"] = sensors["tally"]["value"], sensors["counter"]
            ahead = np.broadcast_to(np.arange(1, horizon + 1), (len(own), horizon))
            forecasts += self._records(roster, panel, own, list(map(roster.at, own.tolist())), origins, ahead)
        return forecasts

    def _check(
        self, roster: Roster, panel: Panel, traces: Records, origins: Records, outside: NDArray[np.bool_]
    ) -> None:
        rows, positions = traces["series"].copy(), traces["position"]
        ahead = breaches.look_ahead(self._options, origins)
        future = project(panel, origins, ahead, self._timezone, breaches.LEVEL, None)
        limits = self._limits[roster.column("plan")[rows]]
        told, crossings = breaches.watch(roster.column("breach"), rows, limits, origins, outside, future)
        for at in told.tolist():
            series = roster.as_of(int(rows[at]), int(positions[at]))
            breaches.report(self._incidents, series, origins[at], limits[at], crossings[at])

    def _records(
        self, roster: Roster, panel: Panel, rows: Ints, series: list[Series], origins: Records, ahead: Ints
    ) -> list[Forecast]:
        level = self._options.level
        model = self._options.model or (next(iter(panel.scorers)) if len(panel.scorers) == 1 else ENSEMBLE)
        future = project(panel, origins, ahead, self._timezone, level, model)
        lines = np.array([future.value, future.value - future.reach, future.value + future.reach])
        plans, terms = roster.column("plan")[rows, None], roster.plans.terms
        least = np.where(origins["counter"], origins["reading"], -np.inf)[:, None]
        lines = lines.clip(np.maximum(least, terms["lowest"][plans]), terms["highest"][plans])
        lasts, times, size = origins["time"].tolist(), future.time.ravel().tolist(), ahead.shape[1]
        moments = {time: to_datetime(time) for time in {*lasts, *times}}
        points = list(map(Point, map(moments.__getitem__, times), *lines.reshape(3, -1).tolist()))
        return [
            Forecast(
                id=identify(device, metric, "forecast", last),
                device=device,
                metric=metric,
                labels=dict(labels),
                time=moments[last],
                model=name,
                level=level,
                points=points[start : start + size],
            )
            for (device, metric, labels), last, name, start in zip(
                series, lasts, future.models, range(0, len(points), size), strict=True
            )
        ]


def _history(panel: Panel, seats: Ints) -> Floats:
    return ensemble.history(panel.table.parts[ENSEMBLE], seats)


def _places(positions: Ints, was_held: NDArray[np.bool_]) -> Ints:
    """Tells apart the steps of a batch. A held reading has the position of the one that confirmed it."""
    return 2 * positions + was_held
