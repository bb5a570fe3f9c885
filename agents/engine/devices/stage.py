"""The device stage: scorers that see a device's metrics together, and their `joint` incidents."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from offkilter.agents.engine.devices.forecasts import forecasts
from offkilter.agents.engine.devices.rows import END
from offkilter.agents.engine.devices.runner import DeviceScorerRunner, ScoredRows, StoredDeviceScorer
from offkilter.agents.engine.forecasts.settings import ForecastSettings
from offkilter.agents.engine.incidents.device_transitions import ANOMALOUS
from offkilter.agents.engine.incidents.evidence import EvidenceRecorder
from offkilter.agents.engine.incidents.findings import Finding, Reason, caused_at
from offkilter.agents.engine.incidents.joint import JointAnomaly, JointDetector, relearned
from offkilter.agents.engine.incidents.leaders import MOST_CONTRIBUTORS
from offkilter.agents.engine.output import Output, Reset
from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.agents.schemas.records import Contributor, Forecast, finite, to_datetime
from offkilter.models.device_scorer import DeviceScorer
from offkilter.models.kernel import Ints, Records


class _Transition(NamedTuple):
    step: int
    scorer: str
    runner: DeviceScorerRunner
    batch: ScoredRows
    what: int
    line: int
    since: int
    peak_score: float


class DeviceStage:
    """Runs the device scorers. A device's `joint` incident is open while any of them fires."""

    def __init__(
        self, store: SeriesStore, options: ForecastSettings, recorder: EvidenceRecorder | None
    ) -> None:
        self._store, self._options, self._recorder = store, options, recorder
        self._forecasting: dict[DeviceScorerRunner, None] = {}  # those in a rule with no series scorer
        self._runners: list[DeviceScorerRunner] = []
        self._runners_of_rule: dict[int, list[DeviceScorerRunner]] = {}
        self._detector = JointDetector()

    def assign(self, rows: Sequence[int]) -> list[Finding]:
        """Take in series that are new, or whose rule has changed."""
        findings: list[Finding] = []
        rule_ids = self._store.column("rule")[list(rows)].tolist()
        wanted = [self._runners_for(rule) for rule in rule_ids]
        for runner in self._runners:
            joining: list[int] = []
            leaving: list[int] = []
            for row, runners in zip(rows, wanted, strict=True):
                belongs = runner in runners and runner.takes(self._store.at(row)[1])
                if belongs != runner.has(row):
                    (joining if belongs else leaving).append(row)
            if joining:
                runner.add(joining)
            findings += self._remove(runner, leaving, "relearned")
        return findings

    def drop(self, rows: Sequence[int], reason: Reason) -> list[Finding]:
        """Forget these series. Call it while the store still has them."""
        findings: list[Finding] = []
        for runner in self._runners:
            findings += self._remove(runner, [row for row in rows if runner.has(row)], reason)
        return findings

    def run(self, steps: Records, traces: Records, positions: range, keep_scores: bool) -> Output:
        """Score the rows that these steps close. `positions` are those of their readings in the batch."""
        output, transitions = Output(), []
        for runner in self._runners:
            every = self._options.every if self._options.publish and runner in self._forecasting else 0
            for batch in runner.score(steps, traces, every):
                if batch.lines["due"][-1]:
                    output.forecast_batches.append(self._scheduled(runner, batch, traces))
                at = batch.lines["step"][batch.transitions["line"]].tolist()
                transitions += [
                    _Transition(step, runner.name, runner, batch, *transition)
                    for step, transition in zip(at, batch.transitions.tolist(), strict=True)
                ]
                for line, traceback in batch.tracebacks.items():
                    step, time = batch.lines[["step", "time"]][line].tolist()
                    device, _, _ = self._store.at(int(traces["series"][step]))
                    output.resets.append(Reset(device, None, runner.name, to_datetime(time), traceback))
                if self._recorder:
                    self._recorder.add_device_scores(np.array(batch.lines["step"]), batch.scores)
                if keep_scores:
                    _keep_scores(runner.name, batch, traces, positions, output)
        for transition in sorted(transitions, key=lambda transition: (transition.step, transition.scorer)):
            trace = traces[transition.step]
            device, _, labels = self._store.as_of(int(trace["series"]), int(trace["position"]))
            time = max(
                int(steps["time"][transition.step]), int(transition.batch.lines["time"][transition.line])
            )
            subject, source = (device, None, labels), transition.runner
            found: Sequence[Finding]
            if transition.what == ANOMALOUS:
                found = [self._detector.fire(subject, source, time, self._anomaly(transition))]
            else:
                found = self._detector.end(subject, source, time, transition.what, transition.peak_score)
            output.findings += caused_at(int(trace["position"]), found)
        return output

    def forecast(self, rows: Sequence[int], horizon: int) -> dict[int, Forecast]:
        """Forecasts, by row, for those of these series that have a device scorer and no series scorer."""
        ahead, level = np.arange(1, horizon + 1), self._options.level
        return {
            row: record
            for runner in self._forecasting
            for row, record in forecasts(runner, self._unscored(rows), self._store.at, ahead, level)
        }

    @property
    def series_bytes(self) -> int:
        return sum(runner.series_bytes for runner in self._runners)

    def dump(self, devices: list[str], rows: Ints) -> list[StoredDeviceScorer]:
        return [stored for runner in self._runners if (stored := runner.dump(devices, rows)).devices]

    def restore(self, stored: list[StoredDeviceScorer], rows: Ints, devices: Sequence[str]) -> list[Finding]:
        """`rows` are a shard's series, -1 for any now ignored, and `devices` those of it with incidents."""
        findings = self.assign(rows[rows >= 0].tolist())
        for runner in self._runners:
            for own in stored:
                if own.scorer == runner.name:
                    runner.restore(own, rows)
                    for device, score in runner.reported(own.devices).items():
                        self._detector.restore(device, runner, runner.name, score)
        return [*findings, *(relearned(device) for device in devices if not self._detector.is_firing(device))]

    def _unscored(self, rows: Sequence[int]) -> set[int]:
        return {row for row in rows if row != END and not self._store.has_series_scorers(row)}

    def _scheduled(self, runner: DeviceScorerRunner, batch: ScoredRows, traces: Records) -> list[Forecast]:
        options, (step, start, width) = self._options, batch.lines[["step", "start", "width"]][-1].tolist()
        rows = self._unscored(batch.cells.series[start : start + width].tolist())
        name = partial(self._store.as_of, position=int(traces["position"][step]))
        ahead = np.unique(np.ceil(np.linspace(0, 2 * options.every, options.points + 1)[1:])).astype(np.int64)
        return [record for _, record in forecasts(runner, rows, name, ahead, options.level)]

    def _runners_for(self, rule: int) -> list[DeviceScorerRunner]:
        if rule not in self._runners_of_rule:
            scorers = self._store.rules.scorers(rule).items()
            self._runners_of_rule[rule] = [
                self._runner(name, scorer) for name, scorer in scorers if isinstance(scorer, DeviceScorer)
            ]
            if len(self._runners_of_rule[rule]) == len(scorers):
                self._forecasting |= dict.fromkeys(self._runners_of_rule[rule])
        return self._runners_of_rule[rule]

    def _runner(self, name: str, scorer: DeviceScorer) -> DeviceScorerRunner:
        for runner in self._runners:
            if (runner.name, runner.scorer) == (name, scorer):
                return runner
        self._runners.append(DeviceScorerRunner(name, scorer, self._store))
        return self._runners[-1]

    def _remove(self, runner: DeviceScorerRunner, rows: list[int], reason: Reason) -> list[Finding]:
        if not rows:
            return []
        findings: list[Finding] = []
        runner.remove(rows)
        for row in rows:
            device, _, labels = self._store.at(row)
            if self._detector.is_firing(device, runner):
                runner.clear_incident(device)
                time = self._store.last_time(list(self._store.devices[device].values()))
                findings += self._detector.withdraw((device, None, labels), runner, time, reason)
        return findings

    def _anomaly(self, transition: _Transition) -> JointAnomaly:
        batch = transition.batch
        start, width = batch.lines[["start", "width"]][transition.line].tolist()
        cells = np.arange(start, start + width)
        cells = cells[batch.cells.series[cells] != END]
        cells = cells[np.argsort(-batch.blame[cells], kind="stable")]
        shares = (
            batch.blame[cells] / total
            if 0 < (total := batch.blame[cells].sum()) < np.inf
            else np.zeros(len(cells))
        )
        contributors = [
            Contributor(
                self._store.at(batch.cells.series[cell])[1], round(share, 3), finite(batch.cells.values[cell])
            )
            for cell, share in zip(cells[:MOST_CONTRIBUTORS].tolist(), shares.tolist(), strict=False)
        ]
        score, offset = float(batch.scores[transition.line]), float(batch.offset[cells[0]])
        return JointAnomaly(
            transition.scorer,
            score,
            transition.peak_score,
            transition.since,
            contributors,
            not transition.runner.scorer.published,
            offset,
        )


def _keep_scores(name: str, batch: ScoredRows, traces: Records, positions: range, output: Output) -> None:
    """A row's score goes to the reading that closed it."""
    closing = traces[batch.lines["step"]]
    own = ~closing["was_held"]
    np.fmax.at(
        output.scores_of(name, len(positions)), closing["position"][own] - positions.start, batch.scores[own]
    )
    output.rows.setdefault(name, []).extend((rows, batch.cells.series[cells]) for rows, cells in batch.rows)
