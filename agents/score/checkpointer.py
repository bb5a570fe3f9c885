"""Takes checkpoints and writes them. Scoring waits only while the state is being serialised."""

import time
from dataclasses import dataclass
from datetime import timedelta

from offkilter.agents.kafka.producer import Producer, ProducerRecord
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.metrics.pipeline import CHECKPOINT_BYTES, CHECKPOINTS
from offkilter.agents.score.checkpoints import to_parts
from offkilter.agents.score.store import EngineStore, StorePartition

# Checkpoints are taken in rounds. A round serialises at least this much, if it is due: about 10 ms of work.
_ROUND_BYTES = 2 << 20
# Partitions tend to fall due together. So that scoring keeps up, the next round waits this many times as long
# as the last one took.
_PAUSE_FACTOR = 15
# A partition with fewer series counts as having this many, or it would be saved after very few readings.
_LEAST_SERIES = 100


@dataclass
class Snapshot:
    """One partition's checkpoint, serialised but not yet written."""

    partition: int
    stored: StorePartition
    parts: list[ProducerRecord]
    offset: int
    taken_at: float


class Checkpointer:
    """Decides which partitions are due, serialises them, and replaces their records in the state topic."""

    def __init__(self, settings: ClusterSettings, store: EngineStore) -> None:
        self._settings, self._store = settings, store
        self._producer = Producer(settings)  # its own, so that no anomaly queues behind a checkpoint
        self._next_round_at = 0.0

    def changed(self) -> list[int]:
        """The partitions that have changed since their checkpoints, longest unsaved first."""
        partitions = self._store.partitions
        return sorted(
            (number for number in partitions if partitions[number].changed),
            key=lambda number: partitions[number].saved_at,
        )

    def due(self) -> list[int]:
        limits, partitions = self._settings.checkpoints, self._store.partitions
        processors = self._store.processors
        now = time.monotonic()

        def is_due(number: int) -> bool:
            age, processor = timedelta(seconds=now - partitions[number].saved_at), processors[number]
            enough = processor.unsaved >= limits.readings * max(len(processor.engine), _LEAST_SERIES)
            # The old rules may name a bundle that has been replaced, and then a recovery could not use them.
            return processor.rules_changed or age > limits.interval or (enough and age >= limits.least_gap)

        return list(filter(is_due, self.changed())) if now >= self._next_round_at else []

    def take(self, numbers: list[int], scoring_seconds: float = 0.0) -> list[Snapshot]:
        """Serialise as many of these partitions as fit a round. Their results must have been published.

        A round comes only after a fetch. So after one that took long to score, the round is longer too.
        """
        topic, snapshots, size = self._settings.topic("state"), [], 0
        began = time.thread_time()
        for number in numbers:
            if size < _ROUND_BYTES or _PAUSE_FACTOR * (time.thread_time() - began) < scoring_seconds:
                stored, processor = self._store.partitions[number], self._store.processors[number]
                parts = [ProducerRecord(topic, *part, number) for part in to_parts(processor.pieces())]
                size, processor.unsaved = size + sum(len(part.value or b"") for part in parts), 0
                processor.rules_changed = False
                snapshots.append(Snapshot(number, stored, parts, processor.offset, time.monotonic()))
        if snapshots:
            self._next_round_at = time.monotonic() + _PAUSE_FACTOR * (time.thread_time() - began)
        return snapshots

    async def write(self, snapshots: list[Snapshot]) -> None:
        """The earlier checkpoints are deleted only after the new ones are acknowledged."""
        topic = self._settings.topic("state")
        parts = [part for each in snapshots for part in each.parts]
        starts = await self._producer.write(parts)
        await self._producer.write(
            ProducerRecord(topic, key, None, each.partition) for each in snapshots for key in each.stored.keys
        )
        for each in snapshots:
            stored = each.stored
            stored.keys = {part.key for part in each.parts if part.key}
            stored.start, stored.saved_offset, stored.saved_at = (
                starts[topic, each.partition],
                each.offset,
                each.taken_at,
            )
        CHECKPOINTS.inc(len(snapshots))
        CHECKPOINT_BYTES.inc(sum(len(part.value or b"") for part in parts))
