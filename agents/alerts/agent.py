"""The alert agent: it routes incidents to people and devices.

    reads   <name>.anomalies, <name>.forecasts, <name>.controls, <name>.census and <name>.inbox
    table   `alert_state`, whose changelog is <name>.alert-state: incidents, and what each receiver was sent
    writes  <name>.alerts and <name>.situations

The worker that is assigned the table's one partition is the leader, and reads everything. The others stand
by. `pipeline.py` lists the stages that a record passes through.
"""

import logging
import time
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from aiokafka import TopicPartition

from offkilter.agents.alerts.alertmanager_relay.webhook import webhook_route
from offkilter.agents.alerts.anomaly_reader import read_anomaly
from offkilter.agents.alerts.dispatcher import Dispatcher
from offkilter.agents.alerts.leader import LeaderSession, register_counters
from offkilter.agents.alerts.pipeline import AlertPipeline
from offkilter.agents.alerts.settings import AlertSettings
from offkilter.agents.alerts.state import RelayedText, read_entry, write_entry
from offkilter.agents.kafka.batch import Batch
from offkilter.agents.kafka.producer import ProducerRecord
from offkilter.agents.kafka.runtime import BatchApp, BatchStream, NextFetch, RebalanceListener
from offkilter.agents.kafka.tables import ChangelogStore
from offkilter.agents.metrics.pipeline import PENDING
from offkilter.agents.metrics.situations import SITUATIONS
from offkilter.agents.schemas.census import read_census
from offkilter.agents.schemas.controls import read_control

log = logging.getLogger(__name__)

_READ_FIRST = ("controls", "census")
"""A new leader reads these first, so that it knows every silence and label before it sends anything."""
_INPUTS = (*_READ_FIRST, "forecasts", "inbox", "anomalies")
"""The topics that are read, in the order in which a fetch's batches are applied."""
_FETCH_INTERVAL = 0.1
"""Seconds. Each fetch ends in writes to Kafka, so a steady stream of records is taken in batches."""


class _Leader(NamedTuple):
    partitions: set[TopicPartition]
    pipeline: AlertPipeline
    session: LeaderSession
    dispatcher: Dispatcher


class AlertAgent(RebalanceListener):
    """Declares the agent and its table on `app`, and holds what the leader keeps between fetches."""

    def __init__(self, app: BatchApp, settings: AlertSettings) -> None:
        self._settings = settings
        self._app, self._consumer = app, app.consumer
        self._inputs = {settings.topic(key): key for key in _INPUTS}
        self._table = app.table("alert_state", ChangelogStore)
        self._leader: _Leader | None = None
        inbound = settings.alerts.inbound
        self.routes = [webhook_route(inbound, self._write_to_inbox)] if inbound else []
        register_counters(settings.alerts)

        @app.agent(listener=self)  # the group shares out only the table; `on_recovered` names what to read
        async def alert(stream: BatchStream) -> AsyncIterator[NextFetch]:
            async for batches in stream:
                if self._leader:
                    partitions, pipeline, session, dispatcher = self._leader
                    now = time.time()
                    # 1. Deduplicate, mute and route each record, into the queues of its receivers.
                    for batch in sorted(batches, key=lambda each: _INPUTS.index(self._input(each.partition))):
                        self._add_batch(pipeline, batch, now)
                    caught_up = partitions - self._consumer.paused <= self._consumer.caught_up.keys()
                    if not self._consumer.paused:
                        # 2. Look for situations, follow silences, and drop what has expired.
                        pipeline.tick(now)
                        # 3. Send what is due, in the background. A new leader first reads its backlog,
                        #    so that it knows which incidents have closed meanwhile.
                        if caught_up:
                            dispatcher.start(app.spawn)
                        dispatcher.wake()
                    elif caught_up:
                        self._consumer.resume()  # a new leader now reads the rest of its topics
                    # 4. Write the table and the notification log, and commit the offsets that they cover.
                    await session.checkpoint()
                    PENDING.set(sum(queue.backlog for queue in pipeline.queues))
                    SITUATIONS.open = pipeline.situations.open_situations()
                yield NextFetch(_FETCH_INTERVAL)

    def reconfigure(self, settings: AlertSettings) -> None:
        """Change routes and channels. The leader saves its state and resumes from it, as in a handover."""
        self._settings = settings
        register_counters(settings.alerts)
        self._app.restart_agent()

    async def on_recovered(self, assigned: set[TopicPartition]) -> set[TopicPartition]:
        if not any(each.partition == 0 for each in assigned):
            log.info("The alert role is standing by")
            return set()
        partitions = await self._consumer.partitions(*self._inputs)
        store = self._table.data
        assert isinstance(store, ChangelogStore)
        pipeline = AlertPipeline(self._settings, store.values(), time.time())
        session = LeaderSession(self._settings, self._app, store, pipeline)
        dispatcher = Dispatcher(
            self._settings, pipeline, session.save, session.has_lease, self._write_polled_reading
        )
        self._leader = _Leader(partitions, pipeline, session, dispatcher)
        self._consumer.pause(each for each in partitions if self._input(each) not in _READ_FIRST)
        return partitions

    async def starting_offsets(self, partitions: set[TopicPartition]) -> Mapping[TopicPartition, int]:
        """Controls and the census are read again, only new forecasts are read, and the rest resume."""
        commits, offsets = await self._consumer.committed(partitions), {}
        for partition, (first, end) in (await self._consumer.bounds(partitions)).items():
            commit = commits.get(partition)
            resumed = commit.offset if commit and first <= commit.offset <= end else first
            starts = {"controls": first, "census": first, "forecasts": end}
            offsets[partition] = starts.get(self._input(partition), resumed)
        return offsets

    async def on_revoked(self, stopping: bool) -> None:
        if leader := self._leader:
            self._leader = None
            await leader.dispatcher.stop()
            await leader.session.close()
            PENDING.set(0)
            SITUATIONS.open = []

    def _input(self, partition: TopicPartition) -> str:
        return self._inputs[partition.topic]

    def _add_batch(self, pipeline: AlertPipeline, batch: Batch, now: float) -> None:
        topic = self._input(batch.partition)
        if topic == "forecasts":  # there are many, and they are decoded only when needed
            pipeline.forecasts.add(zip(batch.keys, batch.values, strict=True))
            return
        for value in filter(None, batch.values):
            try:
                match topic:
                    case "anomalies":
                        pipeline.add_anomaly(read_anomaly(value), now)
                    case "controls":
                        pipeline.add_control(read_control(value))
                    case "census":
                        pipeline.situations.population.add(read_census(value))
                    case "inbox" if isinstance(text := read_entry(value), RelayedText):
                        pipeline.add_relayed_text(text, now)
            except (ValueError, OverflowError, RecursionError) as error:
                log.warning("A record on %s is not one of ours: %s", batch.partition.topic, error)

    async def _write_to_inbox(self, text: RelayedText) -> None:
        record = ProducerRecord(self._settings.topic("inbox"), None, write_entry(text), 0)
        await self._app.producer.write([record])

    async def _write_polled_reading(self, key: bytes, reading: bytes) -> None:
        await self._app.producer.write([ProducerRecord(self._settings.polled_topic or "", key, reading)])
