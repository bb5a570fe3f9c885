"""Writes the results of scoring to their topics, and counts them in the metrics."""

import logging
import time
from collections.abc import Iterable
from itertools import chain

from offkilter.agents.kafka.batch import Batch
from offkilter.agents.kafka.producer import Producer, ProducerRecord
from offkilter.agents.kafka.rejection import rejected_batches, rejected_message, rejection_records
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.metrics.pipeline import EVICTED, PUBLISHED, READINGS, RESETS, SET_ASIDE
from offkilter.agents.schemas.frames import encode
from offkilter.agents.schemas.records import Anomaly, Forecast, to_json
from offkilter.agents.score.processor import ProcessorOutput

log = logging.getLogger(__name__)

_DEFERRAL_SECONDS = 0.2  # the longest that the other results wait


class ResultPublisher:
    """Anomalies go out at every flush. The other results can be deferred, so as not to delay them."""

    def __init__(self, settings: ClusterSettings, producer: Producer) -> None:
        self._settings, self._producer = settings, producer
        self._anomalies: list[ProducerRecord] = []
        self._deferred: list[ProducerRecord] = []
        self._flushed_all_at = 0.0

    def add(self, batch: Batch, results: ProcessorOutput) -> None:
        """Buffer the results of scoring one batch."""
        name = self._settings.topic
        anomalies = results.anomalies
        if self._settings.backfill == "skip":
            anomalies = [anomaly for anomaly in anomalies if not anomaly.backfill]
        results.rejected += rejected_batches(batch)
        for at, cause in results.unreadable:
            detail = f"it is not a frame: {cause}"
            readings, number = batch.partition
            results.rejected.append(rejected_message(readings, number, batch, at, "unreadable", detail))
        self._anomalies += self._encode("anomaly", name("anomalies"), anomalies)
        self.add_forecasts(chain.from_iterable(results.forecast_batches))
        self._deferred += [
            ProducerRecord(name("evidence"), each.key, encode(each)) for each in results.evidence
        ]
        if results.rejected:
            self._deferred += rejection_records(name("rejected"), results.rejected)
        if results.evicted:
            EVICTED.inc(results.evicted)
        for reset in results.resets:
            log.warning("%s", reset.describe())
            (SET_ASIDE if reset.traceback else RESETS).labels(reset.scorer).inc()
        for outcome, count in results.outcomes.items():
            if count:
                READINGS.labels(outcome).inc(count)

    def add_forecasts(self, forecasts: Iterable[Forecast]) -> None:
        self._deferred += self._encode("forecast", self._settings.topic("forecasts"), forecasts)

    def _encode(self, kind: str, topic: str, records: Iterable[Anomaly | Forecast]) -> list[ProducerRecord]:
        if encoded := [ProducerRecord(topic, each.key, to_json(each)) for each in records]:
            PUBLISHED.labels(kind).inc(len(encoded))
        return encoded

    async def flush(self, may_defer: bool = False) -> bool:
        """Write, and wait for the acknowledgements. Returns whether nothing is left in the buffer."""
        records, self._anomalies = self._anomalies, []
        if everything := not may_defer or time.monotonic() - self._flushed_all_at > _DEFERRAL_SECONDS:
            records, self._deferred, self._flushed_all_at = records + self._deferred, [], time.monotonic()
        await self._producer.write(records)
        return everything
