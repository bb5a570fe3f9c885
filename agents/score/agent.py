"""The score agent: it runs an engine on each partition of the readings topic, and publishes the results.

    reads   <name>.readings
    table   `state`, whose changelog is <name>.state: the windows and models of every series
    writes  <name>.anomalies, <name>.evidence, <name>.forecasts, <name>.rejected and <name>.census

A checkpoint is taken only after Kafka has acknowledged all results so far, so a crash repeats records,
with the same ids, and loses none.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Mapping

from aiokafka import TopicPartition

from offkilter.agents.kafka.batch import Batch
from offkilter.agents.kafka.fetcher import now
from offkilter.agents.kafka.producer import ProducerRecord
from offkilter.agents.kafka.runtime import BatchApp, BatchStream, Consumption, NextFetch, RebalanceListener
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.metrics.pipeline import LATENCY
from offkilter.agents.schemas.frames import encode_rules
from offkilter.agents.score.census import CensusPublisher
from offkilter.agents.score.checkpointer import Checkpointer
from offkilter.agents.score.forecast_refresher import ForecastRefresher
from offkilter.agents.score.pace import Arrival, Pace
from offkilter.agents.score.publisher import ResultPublisher
from offkilter.agents.score.recovery import Recovery
from offkilter.agents.score.rule_sets import EngineFactory
from offkilter.agents.score.store import EngineStore
from offkilter.models.options import SECOND

COMMIT_SECONDS = 5
# Live readings are scored in time slices, so that one partition's anomalies do not wait for all the others.
# With more than _LIVE_BYTES queued, throughput matters more, and the whole queue is scored at once.
_SLICE_SECONDS, _LIVE_BYTES = 0.02, 4 << 20
_PARTITION_BYTES = 4 << 20  # of frames: up to 100,000 readings, which are scored without a pause
_YIELD_BYTES = 20_000  # of frames: about a millisecond of work
# A request to Kafka passes through several tasks, and so takes several turns of the event loop.
_YIELD_TURNS = 8


class ScoreAgent(RebalanceListener):
    """Declares the agent and its table on `app`, and holds what it keeps between fetches."""

    def __init__(
        self, app: BatchApp, settings: ClusterSettings, engines: EngineFactory, refresher: ForecastRefresher
    ) -> None:
        self.table = app.table("state", EngineStore)
        self.store: EngineStore = self.table.data  # type: ignore[assignment]
        self._app, self._engines, self._topic = app, engines, settings.topic("readings")
        self._recovery = Recovery(settings, app.consumer, self.store, engines)
        self._publisher = ResultPublisher(settings, app.producer)
        self._refresher = refresher
        self._census = CensusPublisher(settings, app.producer)
        self._checkpointer = Checkpointer(settings, self.store)
        self._checkpoint_write: asyncio.Task[None] | None = None
        self._queue: dict[TopicPartition, tuple[Batch, int]] = {}
        """Each partition's unscored records and the offset after them, longest waiting first."""
        self._pace = Pace(0.0, has_backlog=True)
        self._records = self._readings = 0

        @app.agent(topics=[self._topic], listener=self, partition_bytes=_PARTITION_BYTES)
        async def score(stream: BatchStream) -> AsyncIterator[NextFetch]:
            async for batches in stream:
                # 1. Queue the batches by partition.
                self._enqueue(batches)
                # 2. Run the engines, which update the table: for one time slice if the readings are live.
                size, began = sum(len(batch.data) for batch, _ in self._queue.values()), time.thread_time()
                is_live = not self._pace.has_backlog and size < _LIVE_BYTES
                arrivals = await self._score(
                    _SLICE_SECONDS if is_live and self._pace.is_hurried else math.inf
                )
                if is_live and not self._queue:  # there is time to spare
                    self._publisher.add_forecasts(self._refresher.refresh(self.store.processors, now()))
                # 3. Publish the census and the results, and wait for the acknowledgements.
                await self._census.publish(self.store.processors)
                all_published = await self._publisher.flush(may_defer=bool(self._queue))
                self._record_latency(arrivals)
                self._pace = Pace.after(arrivals, size, now())
                # 4. Checkpoint the partitions that are due, and commit.
                if all_published:
                    await self._checkpoint(time.thread_time() - began)
                yield NextFetch(self._pace.interval, immediately=bool(self._queue))

    @property
    def consumption(self) -> Consumption:
        queued = sum(len(batch) for batch, _ in self._queue.values())
        return Consumption(sum(self._app.consumer.lag().values()) + queued, self._records, self._readings)

    async def announce_rules(self, partitions: int) -> None:
        """Write this worker's rules to every readings partition. Each changes to them at that record."""
        value = encode_rules(self._engines.own)
        await self._app.producer.write(ProducerRecord(self._topic, None, value, n) for n in range(partitions))

    async def on_assigned(self, assigned: set[TopicPartition]) -> None:
        await self._recovery.begin(assigned)

    async def on_recovered(self, assigned: set[TopicPartition]) -> set[TopicPartition]:
        return await self._recovery.finish()

    async def starting_offsets(self, partitions: set[TopicPartition]) -> Mapping[TopicPartition, int]:
        for partition in partitions:
            self._queue.pop(partition, None)
        return await self._recovery.starting_offsets(partitions)

    async def on_revoked(self, stopping: bool) -> None:
        positions = self._app.consumer.positions
        await self._score(math.inf)
        await self._publisher.flush()
        if self._checkpoint_write:
            await self._checkpoint_write
        while stopping and (snapshots := self._checkpointer.take(self._checkpointer.changed())):
            await self._recovery.commit(positions)  # the earlier rounds, in case time runs out
            await self._checkpointer.write(snapshots)
        await self._recovery.commit(positions)

    def _enqueue(self, batches: list[Batch]) -> None:
        for batch in batches:
            queued = self._queue.get(batch.partition)
            joined = Batch.join([queued[0], batch]) if queued else batch
            self._queue[batch.partition] = (joined, self._app.consumer.positions[batch.partition])

    async def _score(self, seconds: float) -> list[Arrival]:
        """Score queued batches for about this long. Returns the first reading of each."""
        processors, arrivals, deadline = self.store.processors, [], time.monotonic() + seconds
        while self._queue and time.monotonic() < deadline:
            batch, next_offset = self._queue.pop(next(iter(self._queue)))
            processor = processors[batch.partition.partition]
            results = processor.consume(batch.values)
            processor.offset = next_offset
            self._records += len(batch)
            self._readings += results.outcomes.total()
            self._publisher.add(batch, results)
            arrivals += [results.first] if results.first else []
            if len(batch.data) > _YIELD_BYTES:
                for _ in range(_YIELD_TURNS):  # let the HTTP server and the other agents run
                    await asyncio.sleep(0)
        return arrivals

    def _record_latency(self, arrivals: list[Arrival]) -> None:
        if arrivals:
            LATENCY.observe(max(now() - min(each.sent for each in arrivals), 0) / SECOND)

    async def _checkpoint(self, scoring_seconds: float) -> None:
        """Checkpoints are written in the background, one round at a time. A commit points to each round."""
        if self._checkpoint_write and not self._checkpoint_write.done():
            return
        written, self._checkpoint_write = self._checkpoint_write, None
        if written or time.monotonic() - self._recovery.committed_at > COMMIT_SECONDS:
            await self._recovery.commit(self._app.consumer.positions)
        if snapshots := self._checkpointer.take(self._checkpointer.due(), scoring_seconds):
            self._checkpoint_write = self._app.spawn(self._checkpointer.write(snapshots))
