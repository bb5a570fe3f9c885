"""One scrape: the pipeline's counters, and gauges built from what the worker owns at that moment."""

import asyncio
import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from offkilter.agents.metrics.pipeline import REGISTRY
from offkilter.agents.metrics.selection import Candidates, PreferredRows, candidates_of, choose
from offkilter.agents.metrics.series import SeriesGauges
from offkilter.agents.metrics.settings import ExportLimits
from offkilter.agents.metrics.worker_view import STATES, WorkerView, each_engine
from offkilter.agents.schemas.controls import Controls
from offkilter.agents.schemas.records import Anomaly, severity_key


@dataclass
class _Collected:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


class Scraper:
    """Answers `/metrics`, one scrape at a time."""

    def __init__(self, export: ExportLimits, worker: WorkerView, controls: Controls) -> None:
        self._export = export
        self._worker = worker
        self._controls = controls
        self._preferences: dict[int, PreferredRows] = {}
        self._lock = asyncio.Lock()

    async def scrape(self) -> bytes:
        """In Prometheus' text format."""
        async with self._lock:
            families = [*REGISTRY.collect(), *self._health(), *await self._series(), *await self._incidents()]
            return await asyncio.to_thread(generate_latest, _Collected(families))

    def _health(self) -> Iterator[Metric]:
        worker = self._worker
        yield _gauge("ready", "1 once the worker has recovered its state.", worker.ready())
        yield _gauge("partitions", "Readings partitions that the worker scores.", len(worker.engines))
        yield _gauge("catch_up_seconds", "How long the backlog should take to read.", worker.catch_up() or 0)
        yield _gauge("held_readings", "Readings that wait to be put in order.", worker.held())
        age = max(worker.checkpoint_ages().values(), default=0)
        yield _gauge("checkpoint_age_seconds", "How long the oldest unsaved state has waited.", age)
        lag = GaugeMetricFamily("offkilter_lag_messages", "Not yet read.", labels=["topic", "partition"])
        for (topic, partition), messages in worker.lag().items():
            lag.add_metric([topic, str(partition)], messages)
        yield lag

    async def _series(self) -> list[Metric]:
        counts = dict.fromkeys(STATES, 0)
        candidates: dict[int, Candidates] = {}
        engines = {}
        async for partition, engine in each_engine(self._worker):
            survey = engine.survey()
            for name, state in STATES.items():
                counts[name] += int(np.count_nonzero(survey.state == state))
            preference = self._preferences.setdefault(partition, PreferredRows(self._export.prefer))
            candidates[partition] = candidates_of(survey, preference.update(survey))
            engines[partition] = engine
        gauges = SeriesGauges()
        for partition, rows in choose(candidates, self._export.series, self._export.incidents).items():
            if self._worker.engines.get(partition) is engines[partition]:
                await gauges.add(engines[partition], rows)
        return [
            _gauges("series", "Series that the worker scores.", "state", counts),
            _gauge("series_unexported", "Series past the cap.", max(sum(counts.values()) - gauges.count, 0)),
            *gauges,
        ]

    async def _incidents(self) -> list[Metric]:
        counts = Counter({"warning": 0, "critical": 0})
        worst: list[Anomaly] = []
        async for _, engine in each_engine(self._worker):
            incidents = engine.incidents()
            counts.update(incident.severity for incident in incidents if not incident.part_of)
            worst = heapq.nlargest(self._export.incidents, worst + incidents, key=_leaders_first)
        return [
            _gauges("incidents_open", "Open incidents that are not part of another.", "severity", counts),
            _gauge(
                "incidents_unexported",
                "Open incidents past the cap.",
                counts.total() - sum(not each.part_of for each in worst),
            ),
            self._each_incident(worst),
        ]

    def _each_incident(self, incidents: Iterable[Anomaly]) -> Metric:
        gauge = GaugeMetricFamily("offkilter_incident_start_time_seconds", "When an open incident began.")
        now = datetime.now(UTC)
        for incident in incidents:
            verdict = self._controls.verdict_in_force(incident)
            quiet = (
                self._controls.silenced_until(incident.device, incident.metric, incident.labels, now)
                or verdict
            )
            labels = {
                "incident": incident.incident,
                "device": incident.device,
                "metric": incident.metric or "",
                "kind": incident.kind,
                "severity": incident.severity,
                "silenced": "true" if quiet else "false",
            }
            if incident.part_of:
                labels["part_of"] = incident.part_of
            # The prefix keeps a device's labels apart from ours, and from `job` and `instance`.
            for name, value in incident.labels.items():
                labels["label_" + re.sub(r"[^A-Za-z0-9]", "_", name)] = value
            gauge.add_sample(gauge.name, labels, incident.since.timestamp())
        return gauge


def _leaders_first(incident: Anomaly) -> tuple[bool, bool, float]:
    return not incident.part_of, *severity_key(incident)


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"offkilter_{name}", text, value=value)


def _gauges(name: str, text: str, label: str, values: Mapping[str, int]) -> Metric:
    gauge = GaugeMetricFamily(f"offkilter_{name}", text, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
