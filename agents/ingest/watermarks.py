"""Watermarks: for each source partition, a time before which everything sent has been written as frames."""

import time
from collections.abc import Mapping

from aiokafka import TopicPartition

from offkilter.agents.ingest.cursors import RECENT, Cursor
from offkilter.agents.kafka.fetcher import now
from offkilter.agents.kafka.runtime import BatchApp
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.schemas import frames
from offkilter.models.options import SECOND, micros

# Just under the time that an empty fetch takes, so that an idle partition gets a watermark after each.
INTERVAL_SECONDS = 0.9
# In a backlog that is reordered, watermarks also follow this many readings, which keeps the buffers small.
# Others go without, since a watermark cuts the batches of scoring short.
INTERVAL_READINGS = 250_000
# How long a message may take from its timestamp to the broker, by our clock. Keyless readings wait this long.
TRANSIT = 2 * SECOND
# After an outage, producers get this long to send what they have buffered before their silence counts.
OUTAGE_GRACE_SECONDS = 15


class WatermarkGenerator:
    """Decides when watermarks are due and what they say, and keeps a topic's partitions aligned."""

    def __init__(
        self, settings: ClusterSettings, app: BatchApp, cursors: Mapping[TopicPartition, Cursor]
    ) -> None:
        self._settings, self._consumer, self._health = settings, app.consumer, app.health
        self._cursors = cursors
        self._partition_counts: Mapping[str, int] = {}
        self._written_at = 0.0
        self._readings_since = 0
        self._before_last_batch: dict[TopicPartition, int] = {}
        """For partitions whose readings are reordered: the watermark from before the latest batch."""

    def reset(self, partition_counts: Mapping[str, int]) -> None:
        """After a rebalance, with the number of partitions of every source topic."""
        self._partition_counts = partition_counts
        self._before_last_batch.clear()

    def note_fetch(self, readings: int, held: Mapping[TopicPartition, int]) -> None:
        """`held` has the partitions that gave readings to be reordered, with their watermarks from before."""
        self._before_last_batch |= held
        self._readings_since += readings if held else 0

    @property
    def due(self) -> bool:
        elapsed = time.monotonic() - self._written_at
        return elapsed >= INTERVAL_SECONDS or self._readings_since >= INTERVAL_READINGS

    def restart_interval(self) -> None:
        self._written_at, self._readings_since = time.monotonic(), 0

    def current(self) -> frames.Watermarks:
        consumer, moment = self._consumer, now()
        sources = {
            topic: frames.SourceProgress(
                count, micros(self._settings.source_of(topic).lateness), moment - RECENT, {}
            )
            for topic, count in self._partition_counts.items()
        }
        past_grace = self._health.seconds_since_outage > OUTAGE_GRACE_SECONDS
        # During the grace watermarks stand still, or the first producer to come back would advance them for
        # the others. The exception is a backlog of readings to reorder, which would overflow the buffers.
        advancing = past_grace or (self._before_last_batch and any(consumer.lag().values()))
        for partition in consumer.positions:
            cursor = self._cursors[partition]
            if past_grace and partition in consumer.caught_up:
                cursor.watermark = max(cursor.watermark, consumer.caught_up[partition] - TRANSIT)
            if progress := sources.get(partition.topic):
                progress.watermarks[partition.partition] = cursor.watermark if advancing else 0
                progress.history_end = min(progress.history_end, cursor.history_end)
        return frames.Watermarks(moment, sources)

    def partitions_ahead(self) -> set[TopicPartition]:
        """The partitions that are more than one fetch ahead of their topic's slowest.

        Reordered readings are buffered until the slowest partition passes them, so these should pause.
        """
        slowest: dict[str, int] = {}
        if self._before_last_batch:
            for partition, lag in self._consumer.lag().items():
                if lag:
                    watermark = self._cursors[partition].watermark
                    slowest[partition.topic] = min(watermark, slowest.get(partition.topic, watermark))
        return {
            at
            for at, watermark in self._before_last_batch.items()
            if watermark > slowest.get(at.topic, watermark)
        }
