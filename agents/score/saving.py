"""When checkpoints are taken, and their writing. Scoring waits only while the columns are copied."""

import asyncio
import time
from dataclasses import dataclass

from offkilter.agents.kafka.producer import Producer, Record
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.metrics.pipeline import CHECKPOINT_BYTES, CHECKPOINTS
from offkilter.agents.score.checkpoints import to_parts
from offkilter.agents.score.store import SeriesStore, Slot

# A round of checkpoints takes no further partition once it has copied this much, about 20 ms of work.
_ROUND_BYTES = 16 << 20
# However few series a partition has, it is not worth saving for less replay than this many of them make.
_LEAST_SERIES = 100


@dataclass
class Snapshot:
    partition: int
    slot: Slot
    pieces: list[bytes]
    offset: int
    taken_at: float


class Saver:
    def __init__(self, settings: ClusterSettings, store: SeriesStore) -> None:
        self._settings, self._store = settings, store
        self._producer = Producer(settings)  # its own, so that no anomaly queues behind a checkpoint

    def changed(self) -> list[int]:
        """The partitions that have moved on since their checkpoints, longest unsaved first."""
        slots = self._store.slots
        return sorted(
            (number for number in slots if slots[number].changed), key=lambda number: slots[number].saved_at
        )

    def due(self) -> list[int]:
        pace, slots, timelines = self._settings.checkpoints, self._store.slots, self._store.timelines
        overdue = time.monotonic() - pace.interval.total_seconds()
        return [
            number
            for number in self.changed()
            if slots[number].saved_at < overdue
            or timelines[number].unsaved >= pace.readings * max(len(timelines[number].engine), _LEAST_SERIES)
        ]

    def take(self, partitions: list[int]) -> list[Snapshot]:
        """Of the first few. All that their readings gave rise to must have been acknowledged."""
        snapshots, size = [], 0
        for number in partitions:
            if size < _ROUND_BYTES:
                timeline = self._store.timelines[number]
                pieces, timeline.unsaved = list(timeline.pieces()), 0
                size += sum(map(len, pieces))
                snapshots.append(
                    Snapshot(number, self._store.slots[number], pieces, timeline.offset, time.monotonic())
                )
        return snapshots

    async def write(self, snapshots: list[Snapshot]) -> None:
        topic = self._settings.topic("state")
        parts = await asyncio.to_thread(
            lambda: [
                Record(topic, *part, each.partition) for each in snapshots for part in to_parts(each.pieces)
            ]
        )
        starts = await self._producer.write(parts)
        await self._producer.write(
            Record(topic, key, None, each.partition) for each in snapshots for key in each.slot.keys
        )
        for each in snapshots:
            slot = each.slot
            slot.keys = {part.key for part in parts if part.partition == each.partition and part.key}
            slot.start, slot.saved_offset, slot.saved_at = (
                starts[topic, each.partition],
                each.offset,
                each.taken_at,
            )
        CHECKPOINTS.inc(len(snapshots))
        CHECKPOINT_BYTES.inc(sum(len(part.value or b"") for part in parts))
