"""What happens to a series when no reading comes: a held reading is scored, silence, then expiry."""

import numpy as np

from offkilter.agents.engine.incidents import faults
from offkilter.agents.engine.incidents.findings import Finding
from offkilter.agents.engine.maintenance import MaintenanceSchedule
from offkilter.agents.engine.series import prometheus_targets
from offkilter.agents.engine.series.admission import ends_regularly
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.engine.state.resolved_rules import NEVER
from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.agents.schemas.labels import prometheus_name
from offkilter.agents.schemas.readings import Readings
from offkilter.models.kernel import Ints
from offkilter.models.options import HOUR, micros

FORGET_GAPS = 10  # a series expires only when unseen for this many usual gaps, as well as `forget_after`


class Timers:
    """Each series has one timer, which admission sets and a watermark fires."""

    def __init__(
        self,
        settings: EngineSettings,
        store: SeriesStore,
        silence_timeout: faults.SilenceTimeout,
        maintenance: MaintenanceSchedule,
    ) -> None:
        self._store, self._forget_after = store, micros(settings.forget_after)
        self._silence_timeout, self._maintenance = silence_timeout, maintenance

    def start(self, rows: Ints) -> None:
        """For series that are added without a reading."""
        self._store.column("timer")[rows] = self._store.column("clock")["sent"][rows] + self._forget_after

    def held(self, watermark: int) -> tuple[Readings, Ints]:
        """Dummy readings that make admission accept the held ones whose timers are due, and their rows."""
        rows = self._due(watermark)
        rows = rows[self._store.column("clock")["held"][rows]]
        never = np.full(len(rows), NEVER)
        return Readings((), np.zeros(len(rows), np.int32), never, np.zeros(len(rows)), never), rows

    def fire(self, watermark: int) -> tuple[list[Finding], list[int]]:
        """The silences, and the rows of the series that have expired."""
        self._maintenance.expire(watermark, self._forget_after)
        return self._check_all(self._due(watermark).tolist(), watermark)

    def end_of_log(self) -> int:
        """When the last reading was sent."""
        clocks = self._store.column("clock")[self._store.rows()]
        # A lone reading after a long gap may have a wrong date, so it does not say when the log ends.
        return int(clocks["sent"][ends_regularly(clocks)].max(initial=-NEVER))

    def finish(self, end: int) -> list[Finding]:
        """The silences at the end of a log."""
        rows = np.array(self._store.rows(), np.int64)
        clocks = self._store.column("clock")[rows]
        return self._check_all(rows[end - clocks["sent"] > clocks["silence_timeout"]].tolist(), end)[0]

    def _check_all(self, rows: list[int], watermark: int) -> tuple[list[Finding], list[int]]:
        findings: list[Finding] = []
        by_target: dict[str, list[int]] = {}
        expired = [row for row in rows if self._check_on(row, watermark, findings, by_target)]
        for quiet in by_target.values():
            findings += prometheus_targets.on_quiet(self._store, quiet, watermark, self._silence_timeout)
        return findings, expired

    def _due(self, watermark: int) -> Ints:
        timers = self._store.column("timer")[: len(self._store.series)]
        return np.flatnonzero((timers < watermark) & (timers != 0))

    def _check_on(
        self, row: int, watermark: int, findings: list[Finding], by_target: dict[str, list[int]]
    ) -> bool:
        """Look at a series whose timer has fired, and set the next. Returns whether it has expired.

        A silent series goes into `findings`, or if it is from Prometheus, into `by_target`.
        """
        clock, timers = self._store.column("clock")[row], self._store.column("timer")
        series, sent, cadence = self._store.at(row), int(clock["sent"]), float(clock["cadence"]["usual"])
        if self._maintenance.has_retired(series, sent):
            return True
        timeout = self._silence_timeout(series, int(clock["silence_timeout"]))
        gone = sent + max(self._forget_after, int(FORGET_GAPS * cadence))
        timers[row] = gone
        if clock["count"] and watermark - sent > timeout:
            quiet = watermark - sent if clock["silent"] else timeout
            if prometheus_name(series[2]):
                by_target.setdefault(series[0], []).append(row)
            else:
                findings.append(faults.silent(series, int(clock["time"]), quiet, cadence))
            clock["silent"], timers[row] = True, min(gone, watermark + max(HOUR, timeout))
        elif clock["count"]:
            timers[row] = min(gone, sent + timeout)
        return watermark > gone
