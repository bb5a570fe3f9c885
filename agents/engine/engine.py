"""The engine: a function of one log of readings, watermarks and controls. This file chains its stages.

    readings ─► aggregation ─► index ─► series ─► devices ─► tracker ─► anomaly records
    watermark ─► aggregation closes periods, whose derived readings take the same way
              └► timers ─► tracker

Each stage returns what it found. Only the tracker turns findings into records.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np
from msgspec import structs

from offkilter.agents.engine import series_status
from offkilter.agents.engine.aggregation.stage import AggregationStage, Ranking, rules_for_derived_series
from offkilter.agents.engine.devices.metric_counts import MetricCounts
from offkilter.agents.engine.devices.stage import DeviceStage
from offkilter.agents.engine.forecasts.stage import ForecastStage
from offkilter.agents.engine.incidents import probation
from offkilter.agents.engine.incidents.evidence import EvidenceRecorder, evidence_families
from offkilter.agents.engine.incidents.findings import Dropped, Finding, Firing, Reason
from offkilter.agents.engine.incidents.thresholds import threshold_families
from offkilter.agents.engine.incidents.tracker import IncidentTracker
from offkilter.agents.engine.output import Output, SeriesView, Survey
from offkilter.agents.engine.series.stage import SeriesStage
from offkilter.agents.engine.series.timers import Timers
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.engine.state.eviction import Evictor
from offkilter.agents.engine.state.resolved_rules import NEVER
from offkilter.agents.engine.state.series_index import Lookup
from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.agents.engine.state.shards import Sharder
from offkilter.agents.schemas.controls import Control
from offkilter.agents.schemas.evidence import Evidence
from offkilter.agents.schemas.readings import Readings, Series
from offkilter.agents.schemas.records import Anomaly, Forecast, to_micros
from offkilter.models.errors import OffkilterError
from offkilter.models.kernel import Ints

CHUNK = 24_000  # readings scored together, about a megabyte of frames. Their working arrays take 1.5 KB each


class Engine:
    """Scores readings and tracks incidents. Its results do not depend on where batches are cut.

    A file or a `Detector` has one engine. A worker has one for each partition, and sets `partitioned`: groups
    then get their members' readings from `FanOut`, and periods close at watermarks instead of at readings.
    `peers` lists the worker's engines, which share `max_series`. With `record_evidence`, outputs also have
    the scored readings around each incident.
    """

    def __init__(
        self,
        settings: EngineSettings,
        partitioned: bool = False,
        peers: Callable[[], Iterable["Engine"]] = tuple,
        record_evidence: bool = False,
    ) -> None:
        if problems := settings.bundle_faults():  # now, and not at their first readings
            raise OffkilterError(problems[0])
        # glibc holds on to freed memory up to twice the largest block that it has freed. Freeing a large one
        # now saves each batch from faulting its working arrays in again.
        np.empty(CHUNK * 1280, np.uint8)
        settings = settings.model_copy(
            update={"rules": [*rules_for_derived_series(settings), *settings.rules]}
        )
        self._partitioned, self._peers = partitioned, peers
        self._forecasts = ForecastStage(settings)
        self._store = store = SeriesStore(
            settings,
            {
                **self._forecasts.families,
                **threshold_families(settings),
                **(evidence_families() if record_evidence else {}),
            },
            lambda: sum(other._store.occupancy for other in self._others()),
        )
        self._aggregation = AggregationStage(
            settings,
            store,
            partitioned,
            lambda: sum(other._aggregation.size_bytes for other in self._others()),
        )
        self._tracker = tracker = IncidentTracker(settings.rules, partial(probation.is_too_new, store))
        self._recorder = recorder = EvidenceRecorder(store) if record_evidence else None
        self._series = SeriesStage(
            settings, store, self._forecasts, tracker.silence_timeout, recorder, partitioned
        )
        self._devices = DeviceStage(store, settings.forecasts, recorder)
        self._metric_counts = MetricCounts(store, [derived.metric for derived in settings.derived])
        self._timers = Timers(settings, store, tracker.silence_timeout, self._series.maintenance)
        self._evictor = Evictor(store, self._tracker)
        self._sharder = Sharder(
            store, self._aggregation, self._series, self._devices, self._tracker, self._evictor
        )
        self._anomalies: list[Anomaly] = []
        """The records that go with the next output."""
        self._just_loaded = False

    def __len__(self) -> int:
        """The number of series."""
        return len(self._store)

    def process(self, readings: Readings, keep_scores: bool = False) -> Output:
        """The next readings of the log. With `keep_scores`, the output also has the scores of each."""
        aggregated = self._aggregation.add(readings)
        output = self._score(aggregated.own, keep_scores, are_derived=False)
        output = self._aggregation.account_for(aggregated, output)
        if not self._partitioned and len(readings):  # a file is in order, so each reading is a watermark
            output.add(self._close_periods(int(readings.sent[-1]), keep_scores))
        return self._complete(output)

    def advance(self, mark: int) -> Output:
        """A watermark: every reading sent before `mark` has been processed."""
        output = self._close_periods(mark, keep_scores=False)
        output.findings += self._aggregation.advance(mark)
        confirmations, rows = self._timers.held(mark)
        if len(rows):
            held = self._score_chunk(confirmations, rows, 0, keep_scores=False)
            held.findings = self._metric_counts.fill(held.findings, Lookup(rows), 0)
            output.add(held)
        output.findings += self._series.thresholds.advance(mark) + self._series.late_uploads.advance(mark)
        silences, expired = self._timers.fire(mark)
        output.findings += silences + self._drop(expired, "evicted")
        return self._complete(output)

    def finish(self, keep_scores: bool = False) -> Output:
        """The log has ended, as a file does. Close every period, and report series that had fallen silent."""
        output = self._close_periods(NEVER, keep_scores)
        end = self._timers.end_of_log()
        output.findings += self._series.thresholds.advance(end) + self._series.late_uploads.advance(NEVER)
        output.findings += self._timers.finish(end)
        return self._complete(output)

    def control(self, control: Control) -> Output:
        """Apply a `relearn`, a `retire`, a `false_alarm`, or a `silence` as far as it concerns learning."""
        self._series.maintenance.add(control)
        rows, output = self._store.select(control), Output()
        if control.action == "relearn":
            output.findings = self._relearn(rows)
        elif control.action == "retire":
            output.findings, emptied = self._aggregation.retire(control)
            output.findings += self._drop(sorted({*rows, *emptied}), "retired")
        output = self._complete(output)
        if control.action == "false_alarm" and (marked := control.incident) and (rows or marked.group):
            time = to_micros(marked.time) if marked.group else self._store.last_time(rows)
            closed = self._tracker.mark_false_alarm(marked, time)
            output.anomalies += closed
            output.evidence += self._recorder.publish(closed) if self._recorder else []
        return output

    def forecast(self, horizon: int, only: Sequence[tuple[str, str]] | None = None) -> list[Forecast]:
        """`horizon` steps past the last reading of every series, or of those named by device and metric."""
        store = self._store
        rows = (
            store.rows()
            if only is None
            else [row for name in only if (row := store.row_of(*name)) is not None]
        )
        by_device_scorers = self._devices.forecast(rows, horizon)
        rest = np.array([row for row in rows if row not in by_device_scorers], np.int64)
        return [*self._forecasts.on_demand(store, rest, horizon), *by_device_scorers.values()]

    def forecast_times(self) -> tuple[Ints, Ints]:
        """By row: the event times of the latest reading, and of the latest forecast that `process` gave."""
        return self._forecasts.times(self._store)

    def fresh_forecasts(self, rows: Ints) -> list[Forecast]:
        """Forecasts like those that `process` gives, from the latest readings of these rows."""
        return self._forecasts.on_demand(self._store, rows, None)

    def describe(self, device: str, metric: str) -> SeriesView | None:
        """One series as it stands, or None if it is unknown."""
        row = self._store.row_of(device, metric)
        return None if row is None else series_status.describe(self._store, self._tracker, row)

    def latest_evidence(self, device: str, metric: str) -> Evidence | None:
        """A series' last few readings as they were scored, if it is known and evidence is recorded."""
        row = self._store.row_of(device, metric)
        return self._recorder.latest(row) if self._recorder and row is not None else None

    def survey(self) -> Survey:
        """Every series as it stands."""
        return series_status.survey(self._store, self._tracker)

    @property
    def series(self) -> list[Series | None]:
        """Every series with its labels, by row. A free row's is None. The caller must not change the list."""
        return self._store.series

    def incidents(self) -> list[Anomaly]:
        """The latest record of every open incident."""
        return list(self._tracker)

    def rankings(self) -> Iterator[Ranking]:
        """The members of each group by risk, for each of its metrics."""
        return self._aggregation.rankings()

    def last_readings(self) -> Iterator[tuple[tuple[str, str, str], int]]:
        """For every series that it takes in: the owner, device and metric, and its last reading's own time.

        The owner is the device, or a group that takes a copy of the series.
        """
        rows = self._store.rows()
        clocks = self._store.column("clock")
        times = (clocks["time"][rows] - clocks["device"]["correction"][rows]).tolist()
        for row, time, count in zip(rows, times, clocks["count"][rows].tolist(), strict=True):
            if count:
                device, metric, _ = self._store.at(row)
                yield (device, device, metric), time
        yield from self._aggregation.last_readings()

    def open_gaps(self) -> Iterator[tuple[Series, int, int]]:
        """The gaps that a late upload could still fill: between which times, by the device's own clock."""
        rows = np.array(self._store.rows(), np.int64)
        clocks = self._store.column("clock")
        corrections = clocks["device"]["correction"][rows, None]
        starts, ends = (clocks["gaps"][edge][rows] - corrections for edge in ("start", "end"))
        for at, gap in np.argwhere(starts < ends).tolist():
            yield self._store.at(int(rows[at])), int(starts[at, gap]), int(ends[at, gap])

    def shards(self, owns: Callable[[str], bool] | None = None) -> Iterator[bytes]:
        """The whole state, or that of the devices and groups that `owns` chooses.

        Nothing may be processed until the last shard has been taken.
        """
        return self._sharder.dump(owns)

    def load(self, data: bytes) -> None:
        """Add a shard's state, as far as it still applies under these settings.

        Incidents that no longer apply are closed, and their records come with the next output.
        """
        self._anomalies += self._tracker.apply(self._sharder.load(data))
        self._just_loaded = True
        while self._store.room() < 0 and self._evict():  # as after taking over another worker's partitions
            pass

    def _score(self, readings: Readings, keep_scores: bool, are_derived: bool) -> Output:
        """Find each reading's series, and score it. Where a new series has no room, make some and go on.

        Findings are tracked as they come, because a device with an open incident is spared from eviction.
        """
        output = Output.blank(len(readings), keep_scores)
        start, size, may_evict = 0, len(readings), True
        while start < len(readings):
            window = readings[start : start + size]
            lookup = self._store.look_up(window, start, stop_when_full=may_evict)
            for part, at in self._score_found(window, lookup, start, keep_scores):
                output.add(part, at)
            self._track(list(map(_alone, output.findings)) if are_derived else output.findings)
            output.findings = []
            start += len(lookup.rows)
            size = 2 * max(len(lookup.rows), 256)  # short, since lookups past the next eviction are wasted
            if len(lookup.rows) < len(window):
                evicted = next(filter(None, (engine._evict() for engine in (self, *self._others()))), 0)
                output.evicted, may_evict = output.evicted + evicted, evicted > 0
        self._store.end_batch()
        return output

    def _score_found(
        self, readings: Readings, lookup: Lookup, start: int, keep_scores: bool
    ) -> Iterator[tuple[Output, int]]:
        """Outputs for readings that begin at position `start` of the batch, each with its own position."""
        findings: list[Finding] = []
        if added := [row for row, _ in lookup.added]:
            self._store.allocate(lookup.added)
            self._evictor.note_added(added)
            findings = self._devices.assign(added)
        yield Output(refusals=lookup.refusals, ignored=lookup.ignored, findings=findings), start
        done = 0
        for end, row, rule in [*lookup.rule_changes, (len(lookup.rows), -1, -1)]:
            # Thousands of series can get their declared types at once, and a cut for each would be slow.
            if row >= 0 and row not in lookup.rows[done:end] and self._store.change_type(row, rule):
                continue
            for first in range(done, end, CHUNK):
                chunk, at = slice(first, min(first + CHUNK, end)), start + first
                output = self._score_chunk(readings[chunk], lookup.rows[chunk], at, keep_scores)
                output.findings = self._metric_counts.fill(output.findings, lookup, start)
                yield output, at
            if row >= 0:
                self._store.change_rule(row, rule)
                self._series.thresholds.follow_rules(np.array([row]))
                findings = self._devices.assign([row]) + self._series.thresholds.ended(row)
                yield Output(findings=findings), start + end
            done = end

    def _score_chunk(self, readings: Readings, rows: Ints, start: int, keep_scores: bool) -> Output:
        steps, traces, output = self._series.run(readings, rows, start, keep_scores)
        output.add(self._devices.run(steps, traces, range(start, start + len(rows)), keep_scores))
        # Which incident leads a device's others depends on their order, so it has to be that of the log.
        output.findings.sort(key=attrgetter("position"))
        return output

    def _close_periods(self, mark: int, keep_scores: bool) -> Output:
        """Score the derived readings. None was received, so only those that are refused are counted."""
        output = Output()
        for readings, comparisons in self._aggregation.close(mark):
            self._track(comparisons)
            scored = self._score(readings, keep_scores, are_derived=True)
            for refusal in scored.refusals:
                refusal.position = None
            output.add(replace(scored, scored=0, duplicate=0, missing=0, ignored=0, rows={}))
            scores = Output(scored=scored.scored, scores=scored.scores, scorer_scores=scored.scorer_scores)
            output.derived.append((readings, scores))
        return output

    def _track(self, findings: list[Finding]) -> None:
        if self._recorder and self._just_loaded:
            self._recorder.resume(self._tracker)
        self._just_loaded = False
        self._anomalies += self._tracker.apply(findings)

    def _complete(self, output: Output) -> Output:
        """Track its findings, and give it every record since the last output, with their evidence."""
        self._track(output.findings)
        output.anomalies, output.findings, self._anomalies = self._anomalies, [], []
        if self._recorder:
            output.evidence += self._recorder.publish(output.anomalies)
        return output

    def _drop(self, rows: list[int], reason: Reason) -> list[Finding]:
        """Remove series from every stage."""
        if not rows:
            return []
        store = self._store
        dropped = zip(list(map(store.at, rows)), store.column("clock")["time"][rows].tolist(), strict=True)
        findings = self._devices.drop(rows, reason)
        if self._recorder:
            self._recorder.drop(rows)
        self._series.late_uploads.drop(map(store.at, rows))
        store.drop(np.array(rows, np.int64))
        for (device, metric, labels), time in dropped:
            findings.append(Dropped((device, metric, labels), time, reason))
            if device not in store.devices:
                findings.append(Dropped((device, None, labels), time, reason))
        return findings

    def _relearn(self, rows: list[int]) -> list[Finding]:
        """Replace series with blank ones, which are listed, stored and expired like any other."""
        if not rows:
            return []
        store = self._store
        series, old = list(map(store.at, rows)), store.column("clock")[rows]
        findings = self._drop(rows, "relearned")
        rules = map(store.rules.resolve, series)
        added = [(store.add(each, rule), rule) for each, rule in zip(series, rules, strict=True)]
        store.allocate(added)
        rows, clocks = [row for row, _ in added], store.column("clock")
        clocks["time"][rows], clocks["sent"][rows] = old["time"], old["sent"]
        self._timers.start(np.array(rows, np.int64))
        # An import relearns one series at a time. The device's own incidents end with the last of them.
        for device, labels in {device: labels for device, _, labels in series}.items():
            own = list(store.devices[device].values())
            if not clocks["count"][own].any():
                findings.append(Dropped((device, None, labels), store.last_time(own), "relearned"))
        return findings + self._devices.assign(rows)

    def _evict(self) -> int:
        """Drop some series that were seen only once, and return how many. They have no incident to close."""
        rows = self._evictor.choose()
        self._anomalies += self._tracker.apply(self._drop(rows, "evicted"))
        return len(rows)

    def _others(self) -> list["Engine"]:
        return [engine for engine in self._peers() if engine is not self]


def _alone(finding: Finding) -> Finding:
    """When a period closes depends on watermarks, so its incidents have no fixed order among others."""
    return structs.replace(finding, alone=True) if isinstance(finding, Firing) else finding
