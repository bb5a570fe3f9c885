"""The forecast stage: makes forecast records on a schedule and on request, and checks them against limits."""

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.engine.forecasts.batch import ForecastBatch
from offkilter.agents.engine.forecasts.projection import ENSEMBLE, ORIGIN, project
from offkilter.agents.engine.forecasts.schedule import (
    CHECK,
    OUTSIDE,
    PUBLISH,
    SCHEDULE,
    ScheduleOptions,
    find_triggers,
    horizons,
)
from offkilter.agents.engine.incidents import breaches
from offkilter.agents.engine.incidents.findings import Finding, caused_at
from offkilter.agents.engine.rules import Bounds
from offkilter.agents.engine.series.ensemble import Ensemble
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.engine.state.columns import ColumnFamily
from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.agents.schemas.readings import Series
from offkilter.agents.schemas.records import Forecast
from offkilter.models.forecasting import combination
from offkilter.models.kernel import LARGEST, SMALLEST, Floats, Ints, Records, kernel
from offkilter.models.options import micros


class ForecastStage:
    """Makes forecasts from the ensembles' state. The series stage calls it after each sub-batch."""

    def __init__(self, settings: EngineSettings) -> None:
        self._settings, self._options = settings, settings.forecasts
        self.families = {
            "schedule": ColumnFamily({"schedule": SCHEDULE}),
            "breach": ColumnFamily({"breach": breaches.BREACH}),
        }
        """This stage's state, which the series store keeps with a row for each series."""
        self._has_limits = any(rule.limits != Bounds() for rule in settings.rules)
        self._limits: Floats = np.empty((0, 2))
        self._schedule = ScheduleOptions(
            self._options.every, micros(self._options.least_gap), self._options.points
        )

    def triggers(self, store: SeriesStore, steps: Records, traces: Records) -> Ints:
        """The trigger bits of each step of a batch, which tell `run` what to do after that step."""
        for rule in range(len(self._limits), len(store.rules.table)):
            least, most = store.rules[rule].limits.min, store.rules[rule].limits.max
            limits = -np.inf if least is None else least, np.inf if most is None else most
            self._limits = np.vstack([self._limits, limits])
        triggers = find_triggers(
            self._schedule if self._options.publish else None, store, self._limits, steps, traces
        )
        for number, ensemble in enumerate(store.ensembles):
            if not ensemble.scorers:  # the device stage publishes these series' forecasts
                triggers[store.column("ensemble")[traces["series"]] == number] &= ~PUBLISH
        return triggers

    def run(
        self, store: SeriesStore, ensemble: Ensemble, steps: Records, traces: Records, triggers: Ints
    ) -> tuple[list[ForecastBatch], list[Finding]]:
        """Publish and check the forecasts that a sub-batch has triggered.

        Model state is as of the reading that triggered the forecast. The store's series metadata is as of the
        end of the batch.
        """
        if self._has_limits:
            breaches.note_peaks(store.column("breach"), steps, traces)
        if not len(due := triggers.nonzero()[0]):
            return [], []
        steps, traces, triggers = steps.take(due), traces.take(due), triggers[due]
        origins = _origins(steps, traces, _history(ensemble, steps["row"]))
        findings = []
        if len(at := (triggers & CHECK).nonzero()[0]):
            findings = self._check(
                store, ensemble, traces.take(at), origins.take(at), triggers[at] & OUTSIDE > 0
            )
        if not len(at := (triggers & PUBLISH).nonzero()[0]):
            return [], findings
        rows, origins = traces["series"][at], origins.take(at)
        series = list(map(store.as_of, rows.tolist(), traces["position"][at].tolist()))
        ahead = horizons(origins, *self._schedule)
        return [self._batch(store, ensemble, rows, series, origins, ahead)], findings

    def times(self, store: SeriesStore) -> tuple[Ints, Ints]:
        """By row: the event times of the latest reading, and of the latest forecast that was scheduled.

        They are equal for a series that this stage has published no forecast of.
        """
        size = len(store.series)
        latest, schedules = store.column("clock")["time"][:size], store.column("schedule")[:size]
        publishes = schedules["begun"] & self._options.publish
        for number, ensemble in enumerate(store.ensembles):
            if not ensemble.scorers:
                publishes &= store.column("ensemble")[:size] != number
        return latest, np.where(publishes, schedules["published"], latest)

    def on_demand(self, store: SeriesStore, rows: Ints, horizon: int | None) -> list[Forecast]:
        """Forecast these series `horizon` readings past their last. This changes no state.

        With no `horizon`, the points are those of a published forecast.
        """
        rows = rows[store.column("clock")["cadence"]["usual"][rows] > 0]
        forecasts: list[Forecast] = []
        for ensemble, which, slots in store.by_ensemble(rows):
            own = rows[which]
            clocks, sensors = store.column("clock")[own], store.column("sensor")[own]
            origins = np.empty(len(own), ORIGIN)
            origins["slot"], origins["count"] = slots, _history(ensemble, slots)
            origins["time"], origins["cadence"] = clocks["time"], clocks["cadence"]["usual"]
            origins["floor"] = np.maximum(sensors["signal"]["resolution"], SMALLEST)
            origins["counter"] = sensors["counter"]
            origins["reading"] = np.where(
                sensors["counter"], sensors["counter_state"]["value"], sensors["signal"]["last"]
            )
            if horizon is None:
                ahead = horizons(origins, *self._schedule)
            else:
                ahead = np.tile(np.arange(1, horizon + 1), (len(own), 1))
            forecasts += self._batch(store, ensemble, own, list(map(store.at, own.tolist())), origins, ahead)
        return forecasts

    def _check(
        self,
        store: SeriesStore,
        ensemble: Ensemble,
        traces: Records,
        origins: Records,
        outside: NDArray[np.bool_],
    ) -> list[Finding]:
        rows, positions = traces["series"].copy(), traces["position"]
        ahead = breaches.look_ahead(self._options, origins)
        projection = project(ensemble, origins, ahead, self._settings, breaches.LEVEL, None)
        limits = self._limits[store.column("rule")[rows]]
        reported, crossings = breaches.check_limits(
            store.column("breach"), rows, limits, origins, outside, projection
        )
        findings: list[Finding] = []
        for at in reported.tolist():
            series = store.as_of(int(rows[at]), int(positions[at]))
            finding = breaches.breach_finding(series, origins[at], limits[at], crossings[at])
            findings += caused_at(int(positions[at]), [finding])
        return findings

    def _batch(
        self,
        store: SeriesStore,
        ensemble: Ensemble,
        rows: Ints,
        series: list[Series],
        origins: Records,
        ahead: Ints,
    ) -> ForecastBatch:
        level = self._options.level
        model = self._options.model or (
            next(iter(ensemble.scorers)) if len(ensemble.scorers) == 1 else ENSEMBLE
        )
        projection = project(ensemble, origins, ahead, self._settings, level, model)
        rules = store.rules.table.take(store.column("rule")[rows])
        lines = np.stack([projection.value, projection.lower, projection.upper])
        lines = lines.clip(rules["lowest"][:, None], rules["highest"][:, None])
        return ForecastBatch(series, projection.models, level, origins["time"].copy(), projection.time, lines)


def _history(ensemble: Ensemble, slots: Ints) -> Floats:
    return combination.history(ensemble.table.families[ENSEMBLE], slots)


@kernel
def _origins(steps: Records, traces: Records, counts: Floats) -> Records:
    origins = np.empty(len(steps), ORIGIN)
    for at in range(len(steps)):
        origin, step, trace = origins[at], steps[at], traces[at]
        origin.slot, origin.count, origin.time = step.row, counts[at], step.time
        origin.cadence, origin.floor = step.cadence, step.floor
        origin.reading, origin.counter = min(max(trace.reading, -LARGEST), LARGEST), trace.counter
    return origins
