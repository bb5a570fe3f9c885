"""The series stage, which takes a batch of readings through these steps in order:

1. Admission drops late, repeated and missing readings, and sets aside late ones that fill a gap.
2. The rolling windows and the fixed thresholds take in the rest.
3. Preprocessing turns them into steps, unless maintenance keeps them from the models.
4. The readings that fill gaps are checked against fixed limits.
5. For each sub-batch: an ensemble scores the steps, incidents follow the scores, and due forecasts are made.
"""

import numpy as np

from offkilter.agents.engine.forecasts.stage import ForecastStage
from offkilter.agents.engine.incidents import faults
from offkilter.agents.engine.incidents.deviations import find_deviations
from offkilter.agents.engine.incidents.evidence import EvidenceRecorder
from offkilter.agents.engine.incidents.findings import Finding, caused_at
from offkilter.agents.engine.incidents.late_uploads import LateUploadDetector
from offkilter.agents.engine.incidents.series_transitions import TRANSITION, find_transitions
from offkilter.agents.engine.incidents.thresholds import GRACE, ThresholdDetector
from offkilter.agents.engine.maintenance import MaintenanceSchedule
from offkilter.agents.engine.output import Output, Refusal, Reset
from offkilter.agents.engine.series import prometheus_targets
from offkilter.agents.engine.series.admission import (
    CLOCK_RIGHT,
    CLOCK_WRONG,
    DUPLICATE,
    ENTRY,
    FILLS_GAP,
    MISSING,
    NOTICE,
    NOTICES_PER_READING,
    SILENT_GAPS,
    SILENT_REGULARITY,
    UNCONFIRMED_JUMP,
    admit,
    set_timers,
)
from offkilter.agents.engine.series.device_clock import AHEAD, LATE, columns_of
from offkilter.agents.engine.series.ensemble import Ensemble, ScoredSteps
from offkilter.agents.engine.series.steps import FILL, TRACE, make_steps
from offkilter.agents.engine.series.sub_batches import SubBatch, sub_batches
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.agents.engine.time_zones import local_times
from offkilter.agents.schemas.labels import prometheus_name
from offkilter.agents.schemas.readings import Readings
from offkilter.agents.schemas.records import to_datetime
from offkilter.models.human_readable import span
from offkilter.models.kernel import Ints, Records
from offkilter.models.options import micros
from offkilter.models.rolling_windows import add_to_window
from offkilter.models.scorer import STEP

_NO_FILLS = np.zeros(0, FILL)


class SeriesStage:
    """Scores each series by itself. Its state is in the series store."""

    def __init__(
        self,
        settings: EngineSettings,
        store: SeriesStore,
        forecasts: ForecastStage,
        silence_timeout: faults.SilenceTimeout,
        recorder: EvidenceRecorder | None,
        partitioned: bool,
    ) -> None:
        self.maintenance = MaintenanceSchedule(store, settings.learning_pauses(), settings.timezone)
        self.thresholds = ThresholdDetector(store, GRACE if partitioned else 0)
        self.late_uploads = LateUploadDetector(store)
        self._settings, self._store, self._recorder = settings, store, recorder
        self._forecasts, self._silence_timeout = forecasts, silence_timeout

    def run(
        self, readings: Readings, rows: Ints, start: int, keep_scores: bool
    ) -> tuple[Records, Records, Output]:
        """Score readings that begin at position `start` of their batch. `rows` are their rows in the store.

        Returns their steps and traces in order of arrival, for the device stage, and the output.
        """
        store, output = self._store, Output.blank(len(rows), keep_scores)
        entries, fills, findings = self._admit(readings, rows, start, output)
        output.scored += len(entries) + len(fills)
        findings += prometheus_targets.follow_up(store, entries)
        for length in set(store.pane_lengths.tolist()):
            add_to_window(store.panes(length), length, entries)
        findings += self.thresholds.check(entries)
        self.maintenance.mark_paused(entries)
        steps, traces, out_of_range = self._make_steps(entries, fills)
        findings += out_of_range
        if len(fills):
            findings += self._check_late(fills)
        triggers = self._forecasts.triggers(store, steps, traces)
        for ensemble, own in sub_batches(store, steps, traces, triggers):
            findings += self._score(ensemble, own, start, output)
            forecasts, breaches = self._forecasts.run(
                store, ensemble, own.steps, own.traces, triggers[own.which]
            )
            output.forecast_batches += forecasts
            findings += breaches
        output.findings = findings
        return steps, traces, output

    def _admit(
        self, readings: Readings, rows: Ints, start: int, output: Output
    ) -> tuple[Records, Records, list[Finding]]:
        store = self._store
        clocks = store.column("clock")
        entries, notices = np.empty(2 * len(rows), ENTRY), np.empty(NOTICES_PER_READING * len(rows), NOTICE)
        rule_ids, rules = store.column("rule"), store.rules.table
        columns = columns_of(readings, self._settings.timezone)
        entered, noted = admit(clocks, rule_ids, rules, rows, columns, entries, notices)
        set_timers(clocks, store.column("timer"), rule_ids, rules, rows, micros(self._settings.forget_after))
        entries = entries[:entered]
        if start:
            entries["position"] += start
        if not noted:
            return entries, _NO_FILLS, []
        notices = notices[:noted]
        in_gap = notices["what"] == FILLS_GAP
        fills = _fills(notices[in_gap], readings.sent, start) if in_gap.any() else _NO_FILLS
        return entries, fills, self._report_notices(notices[~in_gap], start, output)

    def _report_notices(self, notices: Records, start: int, output: Output) -> list[Finding]:
        findings: list[Finding] = []
        missing, duplicate = notices["what"] == MISSING, notices["what"] == DUPLICATE
        output.missing += int(missing.sum())
        output.duplicate += int(duplicate.sum())
        for what, row, position, time, value, last, timeout, cadence, correction, _ in notices[
            ~missing & ~duplicate
        ].tolist():
            series = self._store.as_of(row, start + position)
            reading = series[0], series[1], to_datetime(time), value
            if what == LATE:
                detail = (
                    f"it is {span(last - time)} older than a reading of its series that was already scored"
                )
                output.refusals.append(Refusal("late", detail, *reading, start + position))
            elif what == AHEAD:
                detail = "its time is too far ahead to be believed"
                output.refusals.append(Refusal("ahead", detail, *reading, start + position))
            elif what == UNCONFIRMED_JUMP:
                detail = f"its time is {span(time - last)} ahead of the readings before and after it"
                output.refusals.append(Refusal("ahead", detail, *reading, None))
            elif what == CLOCK_WRONG:
                findings += caused_at(start + position, [faults.wrong_clock(series, time, correction)])
            elif what == CLOCK_RIGHT:
                findings += caused_at(start + position, [faults.right_clock(series, time)])
            elif prometheus_name(series[2]):
                findings += caused_at(start + position, [prometheus_targets.target_back(series, time)])
            else:
                timeout = self._silence_timeout(series, timeout)
                gap = [faults.silent(series, last, timeout, cadence)] if time - last > timeout else []
                findings += caused_at(start + position, [*gap, faults.resumed(series, last, time, value)])
        return findings

    def _make_steps(self, entries: Records, fills: Records) -> tuple[Records, Records, list[Finding]]:
        store = self._store
        steps, traces = np.empty(len(entries), STEP), np.empty(len(entries), TRACE)
        range_events, rule_ids = np.empty(len(entries), np.int64), store.column("rule")
        made, events = make_steps(
            store.column("sensor"), rule_ids, store.rules.table, entries, fills, steps, traces, range_events
        )
        findings: list[Finding] = []
        out_of_range = entries.take(range_events[:events])
        for row, position, time, value, *_ in out_of_range.tolist():
            bounds = store.rules[rule_ids[row]].range
            findings += caused_at(
                position, [faults.range_finding(store.as_of(row, position), bounds, time, value)]
            )
        if self._recorder:
            self._recorder.begin_chunk(made, out_of_range)
        steps, traces = steps[:made], traces[:made]
        steps["local"] = local_times(steps["time"], self._settings.timezone)
        steps["holiday"] = self._settings.holidays.on(steps["local"])
        return steps, traces, findings

    def _check_late(self, fills: Records) -> list[Finding]:
        findings = self.late_uploads.check(fills)
        if self._recorder and findings:
            troubled = fills["series"][np.isin(fills["position"], [each.position for each in findings])]
            self._recorder.add_late(fills[np.isin(fills["series"], troubled)])
        return findings

    def _score(self, ensemble: Ensemble, sub_batch: SubBatch, start: int, output: Output) -> list[Finding]:
        store, (which, steps, traces, own_rule_ids, restarts) = self._store, sub_batch
        rule_ids, rules = store.column("rule"), store.rules.table
        if restarts:
            ensemble.table.erase(steps["row"][traces["restart"]])
        scored = ensemble.score(steps, traces, rules, own_rule_ids)
        for scorer, at, traceback in scored.failures:
            device, metric, _ = store.at(int(traces["series"][at]))
            output.resets.append(
                Reset(device, metric, scorer, to_datetime(int(steps["time"][at])), traceback)
            )
        transitions = np.empty(len(steps), TRANSITION)
        states, latest = store.column("incident"), store.column("latest")
        count = find_transitions(
            states, latest, rule_ids, rules, steps, traces, scored.combined, scored.views, transitions
        )
        if self._recorder:
            self._recorder.add_scores(steps, traces, scored.combined, which)
        if output.scores is not None:
            _keep_scores(ensemble, steps, traces, scored, start, output.scores, output)
        return (
            find_deviations(
                store, ensemble, steps, traces, scored, transitions[:count], self._settings.timezone
            )
            if count
            else []
        )


def _fills(notices: Records, sent: Ints, start: int) -> Records:
    fills = np.zeros(len(notices), FILL)
    for name in "series", "time", "value":
        fills[name] = notices[name]
    fills["position"], fills["sent"] = start + notices["position"], sent[notices["position"]]
    is_regular = notices["regularity"] >= SILENT_REGULARITY
    fills["longest_interval"] = np.where(is_regular, SILENT_GAPS * notices["cadence"], np.inf)
    return fills


def _keep_scores(
    ensemble: Ensemble,
    steps: Records,
    traces: Records,
    scored: ScoredSteps,
    start: int,
    scores: Records,
    output: Output,
) -> None:
    own = ~traces["was_held"]
    positions, combined = traces["position"][own] - start, scored.combined[own]
    scores["time"][positions], scores["value"][positions] = steps["time"][own], steps["value"][own]
    for name in "expected", "lower", "upper", "score":
        scores[name][positions] = combined[name]
    for name, column in zip(ensemble.scorers, scored.by_scorer, strict=True):
        output.scores_of(name, len(scores))[positions] = column[own]
