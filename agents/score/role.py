"""The score agent. Its order of steps: score, publish, wait for the acks, and only then checkpoint.

The committed offset only shows the lag. A restart begins where the latest complete checkpoint ends.
"""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, Mapping

import msgspec
from aiokafka import TopicPartition

from offkilter.agents.engine.engine import Engine
from offkilter.agents.kafka.adapter import Link
from offkilter.agents.kafka.batch import Batch
from offkilter.agents.kafka.fetcher import now
from offkilter.agents.kafka.notes import read_note, write_note
from offkilter.agents.kafka.producer import Record
from offkilter.agents.kafka.rejection import publish, rejected_batches, rejected_message
from offkilter.agents.kafka.role import Role
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.kafka.topics import check_counts
from offkilter.agents.metrics.pipeline import LATENCY, LOST, PUBLISHED, READINGS, RESETS
from offkilter.agents.records import to_json
from offkilter.agents.score.checkpoints import Restorer
from offkilter.agents.score.saving import Saver
from offkilter.agents.score.store import SeriesStore, Slot
from offkilter.agents.score.timeline import Results, Timeline
from offkilter.models.errors import OffkilterError
from offkilter.models.options import SECOND

log = logging.getLogger(__name__)

COMMIT_SECONDS = 5
# Each fetch costs a call to every partition's engine, so old readings, which are in no hurry, may pile up.
LIVE_PACE, BACKLOG_PACE, BACKLOG_AGE = 0.03, 0.4, 5 * SECOND
_LARGE_BYTES = 20_000  # of frames: about a millisecond of work


class Bookmark(msgspec.Struct):
    """A commit's metadata. A stored format: add fields, never change one."""

    log: int = 0
    """Kafka deletes a topic's commits with it, so a checkpoint with another number is of an earlier topic."""
    checkpoint: int = 0
    """The offset in the state topic where the latest checkpoint starts."""


class ScoreRole(Role):
    def __init__(self, settings: ClusterSettings, link: Link, make_engine: Callable[[], Engine]) -> None:
        self._settings, self._link, self._make_engine = settings, link, make_engine
        self._readings = settings.topic("readings")
        link.topics = [self._readings]
        self.table = link.table("state", SeriesStore)
        self.store: SeriesStore = self.table.data  # type: ignore[assignment]
        self._saver = Saver(settings, self.store)
        self._saving: asyncio.Task[None] | None = None
        self._committed = 0.0

    async def prepare(self, owned: set[TopicPartition]) -> None:
        """A partition that we had is kept as it is, unless another worker has saved it since."""
        slots = {}
        readings = {at for at in owned if at.topic == self._readings}
        for at, bookmark in (await self._bookmarks(readings)).items():
            slot = self.store.slots.get(at.partition)
            if slot is None or slot.restorer or slot.start < bookmark.checkpoint:
                slot = Slot(bookmark.checkpoint, Restorer(self._make_engine))
            slots[at.partition] = slot
        self.store.slots = slots
        if new := sum(slot.restorer is not None for slot in slots.values()):
            log.info("Recovering %d partitions", new)
        gc.collect()  # the engines of lost partitions, before others are loaded

    async def assign(self, owned: set[TopicPartition]) -> set[TopicPartition]:
        counts = await self._link.subscribed()
        if not all(counts.values()):
            raise OffkilterError(f"the topic {min(counts, key=counts.__getitem__)} has been deleted")
        check_counts(self._settings, counts)
        count = counts[self._readings]
        for number, slot in self.store.slots.items():
            if slot.failure:
                raise OffkilterError(f"{self._settings.topic('state')} partition {number}: {slot.failure}")
            if slot.timeline is None:
                if slot.start or slot.keys:
                    log.warning(
                        "Partition %d has no complete checkpoint; learning from its readings again", number
                    )
                slot.timeline = Timeline(self._make_engine(), count)
            if slot.timeline.partitions != count:
                raise OffkilterError(
                    f"{self._readings} has {count} partitions, but its state was saved with"
                    f" {slot.timeline.partitions}. Delete it and the state topic to start afresh"
                )
            if slot.restorer:
                slot.restorer, slot.saved_at, slot.saved_offset = None, time.monotonic(), slot.timeline.offset
        log.info("Scoring %d of %d partitions, with %d series", len(self.store.slots), count, len(self.store))
        return {TopicPartition(self._readings, number) for number in self.store.slots}

    async def locate(self, partitions: set[TopicPartition]) -> Mapping[TopicPartition, int]:
        bookmarks, timelines = await self._bookmarks(partitions), self.store.timelines
        for at, (first, end) in (await self._link.bounds(partitions)).items():
            timeline, current = timelines[at.partition], bookmarks[at].log
            if timeline.offset > end or not current or timeline.log != current:
                # Frames that the state has already seen are dropped by their positions.
                if timeline.offset:
                    log.warning("%s partition %d may have been made anew; reading all of it", *at)
                timeline.log = current if current and timeline.log != current else now()
                timeline.offset = first
            elif timeline.offset < first:
                log.error(
                    "%s partition %d: retention deleted %d records unscored", *at, first - timeline.offset
                )
                LOST.labels(at.topic).inc(first - timeline.offset)
                timeline.offset = first
        offsets = {at: timelines[at.partition].offset for at in partitions}
        return offsets if await self._commit(offsets) else {}

    async def process(self, batches: list[Batch]) -> None:
        timelines, records, oldest = self.store.timelines, [], []
        for batch in batches:
            timeline = timelines[batch.partition.partition]
            results = timeline.consume(batch.values)
            timeline.offset = self._link.positions[batch.partition]
            records += self._publish(batch, results)
            oldest += [results.oldest] if results.oldest else []
            if len(batch.data) > _LARGE_BYTES:
                await asyncio.sleep(0)  # HTTP and the other roles get a turn
        await self._link.producer.write(records)
        self.pace = BACKLOG_PACE if oldest and now() - max(oldest) > BACKLOG_AGE else LIVE_PACE
        if oldest:
            LATENCY.observe(max(now() - min(oldest), 0) / SECOND)
        if self._saving is None or self._saving.done():
            saved, self._saving = self._saving, None
            if saved or time.monotonic() - self._committed > COMMIT_SECONDS:
                await self._commit(self._link.positions)
            if snapshots := self._saver.take(self._saver.due()):
                self._saving = self._link.spawn(self._saver.write(snapshots))

    async def pause(self, stopping: bool) -> None:
        if self._saving:
            await self._saving
        while stopping and (snapshots := self._saver.take(self._saver.changed())):
            await self._commit(self._link.positions)  # in case time runs out
            await self._saver.write(snapshots)
        await self._commit(self._link.positions)

    def _publish(self, batch: Batch, results: Results) -> list[Record]:
        name = self._settings.topic
        anomalies = results.anomalies
        if self._settings.backfill == "skip":
            anomalies = [anomaly for anomaly in anomalies if not anomaly.backfill]
        results.rejected += rejected_batches(batch)
        for at, cause in results.unreadable:
            results.rejected.append(
                rejected_message(
                    self._readings,
                    batch.partition.partition,
                    batch,
                    at,
                    "unreadable",
                    f"it is not a frame: {cause}",
                )
            )
        records = []
        for kind, topic, published in (
            ("anomaly", "anomalies", anomalies),
            ("forecast", "forecasts", results.forecasts),
        ):
            if published:
                records += [Record(name(topic), record.key, to_json(record)) for record in published]
                PUBLISHED.labels(kind).inc(len(published))
        if results.rejected:
            records += publish(name("rejected"), results.rejected)
        for reset in results.resets:
            log.warning("%s failed on %r %r and began again", reset.scorer, reset.device, reset.metric)
            RESETS.labels(reset.scorer).inc()
        for outcome, count in results.outcomes.items():
            if count:
                READINGS.labels(outcome).inc(count)
        return records

    async def _bookmarks(self, partitions: set[TopicPartition]) -> dict[TopicPartition, Bookmark]:
        bookmarks = dict.fromkeys(partitions, Bookmark())
        for at, commit in (await self._link.committed(partitions)).items():
            bookmarks[at] = read_note(commit.metadata, Bookmark) or Bookmark()
        return bookmarks

    async def _commit(self, offsets: Mapping[TopicPartition, int]) -> bool:
        self._committed = time.monotonic()
        commits = {}
        for at, offset in offsets.items():
            bookmark = Bookmark(self.store.timelines[at.partition].log, self.store.slots[at.partition].start)
            commits[at] = offset, write_note(bookmark)
        return await self._link.commit(commits)
