"""The batch runtime: a Faust app whose agent receives whole fetches instead of single messages.

    table = app.table("state", EngineStore)

    @app.agent(topics=["offkilter.readings"], listener=self)
    async def score(stream):
        async for batches in stream:
            await app.producer.write(results_of(batches))
            await app.consumer.commit(offsets)
            yield NextFetch()

Nothing is committed unless the agent commits it, and an error in the agent ends the worker.
"""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import faust
from aiokafka import TopicPartition

from offkilter.agents.kafka.batch import Batch
from offkilter.agents.kafka.consumer import BatchConsumer
from offkilter.agents.kafka.driver import GroupMember, RebalanceCallbacks
from offkilter.agents.kafka.fetcher import PARTITION_BYTES, Fetcher, new_client, retry
from offkilter.agents.kafka.health import PROBE_SECONDS, HealthMonitor
from offkilter.agents.kafka.producer import RETRY_SECONDS, Producer
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.kafka.supervisor import Supervisor
from offkilter.agents.kafka.tables import ChangelogTable, RecoveredStore
from offkilter.agents.kafka.topics import TopicDeletedError
from offkilter.agents.kafka.upgrades import count_older_members
from offkilter.models.errors import OffkilterError

log = logging.getLogger(__name__)

_METADATA_SECONDS = 1
_STANDBY_SECONDS = 1  # between looks at a group that has workers of an earlier release


class NextFetch(NamedTuple):
    """What an agent yields when it has finished with a fetch."""

    interval: float = 0.0
    """The least seconds between two fetches, unless there is a backlog. Waiting makes batches larger."""
    immediately: bool = False
    """The agent has work left, so it is resumed at once, with whatever has arrived."""


class Consumption(NamedTuple):
    """How far an agent has got, for estimates of its backlog."""

    lag: int
    """The records that it has yet to process."""
    records: int
    """Those that it has processed since it started."""
    readings: int
    """The readings that they held."""


BatchStream: TypeAlias = faust.StreamT[list[Batch]]
"""Each item is one fetch, with at most one batch a partition. While idle, an empty one comes each second."""
AgentFunction: TypeAlias = Callable[[BatchStream], AsyncIterator[NextFetch]]


class RebalanceListener(ABC):
    """An agent's part in a rebalance, in the order of the calls. None overlaps the processing of a fetch."""

    async def on_assigned(self, assigned: set[TopicPartition]) -> None:  # noqa: B027
        """Partitions have been assigned, and Faust is about to recover the tables."""

    @abstractmethod
    async def on_recovered(self, assigned: set[TopicPartition]) -> set[TopicPartition]:
        """The tables are recovered. Returns the partitions to read.

        `assigned` is this worker's share of the subscribed topics and of the tables' changelogs.
        """

    @abstractmethod
    async def starting_offsets(self, partitions: set[TopicPartition]) -> Mapping[TopicPartition, int]:
        """Where to read these from. Any that is left out is asked for again before the next fetch.

        It is also called for a partition whose log no longer holds the next offset.
        """

    @abstractmethod
    async def on_revoked(self, stopping: bool) -> None:
        """A rebalance is starting, or the worker is stopping. This is the last chance to commit."""


class BatchApp:
    """One agent's consumer group, tables and producer. Build it on the running event loop."""

    def __init__(self, settings: ClusterSettings, role: str) -> None:
        self._settings, self._role = settings, role
        self._supervisor = Supervisor(settings.group(role))
        callbacks = RebalanceCallbacks(self._on_revoked, self._on_assigned, self._on_recovered)
        self._faust = GroupMember(settings, role, callbacks)
        self._channel = self._faust.channel(maxsize=1)
        self._fetcher = Fetcher(new_client(settings))
        self.health = HealthMonitor(settings, role, self._faust, self._fetcher.client)
        self.consumer = BatchConsumer(self._faust, self._fetcher, self.health, self._supervisor)
        self.producer = Producer(settings)
        self._assigned: set[TopicPartition] = set()
        self._reading: set[TopicPartition] | None = None  # None until the listener's `on_recovered`
        self._recovered = asyncio.Event()
        self._revoked = asyncio.get_running_loop().create_future()  # ends the wait for a fetch
        self._yielded: asyncio.Queue[NextFetch] = asyncio.Queue()
        self._agent_lock = asyncio.Lock()  # keeps the listener's calls apart from the processing of a fetch
        self._stopping = self._standing_by = self._restart = False

    # What an agent declares.

    def table(self, key: str, store: type[RecoveredStore]) -> ChangelogTable:
        """A Faust table whose changelog is our topic `key`."""
        changelog = self._faust.topic(self._settings.topic(key), key_type=bytes, value_type=bytes, acks=False)
        table = ChangelogTable(
            self._faust,
            name=key,
            changelog_topic=changelog,
            recovery_buffer_size=2,  # Faust treats 1 as a special mode
            options={"store": store},
            beacon=self._faust.tables.beacon,
        )
        self._faust.tables.add(table)
        return table

    def agent(
        self,
        *,
        listener: RebalanceListener,
        topics: Collection[str] = (),
        pattern: str | None = None,
        partition_bytes: int = PARTITION_BYTES,
    ) -> Callable[[AgentFunction], None]:
        """Declare the app's one agent. Its group shares out `topics`, or those that match `pattern`.

        A fetch of few partitions takes up to `partition_bytes` of each.
        """
        self._listener, self._fetcher.most_partition_bytes = listener, partition_bytes
        self._faust.subscribe(topics, pattern)

        def declare(function: AgentFunction) -> None:
            @self._faust.agent(self._channel, name=self._role)
            async def run(stream: BatchStream) -> None:
                try:
                    async for next_fetch in function(stream):
                        self._yielded.put_nowait(next_fetch)
                except Exception as error:  # Faust would restart the agent, and the fetch would be lost
                    self._supervisor.fail(error)

        return declare

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run a background task whose error ends the worker."""
        return self._supervisor.spawn(work)

    def restart_agent(self) -> None:
        """Before the next fetch, call the listener as in a rebalance, but without involving the group."""
        self._restart = True

    # What the worker calls.

    @property
    def ready(self) -> bool:
        return self._standing_by or (self._reading is not None and self.health.reachable)

    async def run(self) -> None:
        """Never returns. Raises the error that ended the agent."""
        for client in (self._fetcher.client, self._faust.changelog_client):
            await retry(client.bootstrap)
        if self._faust.tables:
            await self._wait_for_older_workers()
        for work in (self._faust.start(), self._fetch_forever(), self.health.watch(), self._watch_topics()):
            self.spawn(work)
        await asyncio.shield(self._supervisor.failure)

    async def stop(self) -> None:
        """Let the agent finish its fetch and save its state."""
        self._stopping = True
        await self._stop_reading()
        if self._supervisor.failure.done():
            self._supervisor.failure.result()

    def abort(self, error: TopicDeletedError) -> None:
        """Fail, but leave the agent able to save its state. Nothing more is committed or looked up."""
        self._stopping = True
        self._supervisor.fail(error)
        self.consumer.cancel_lookups()  # one for a deleted topic would use up the time for saving

    async def leave(self) -> None:
        """Leave the consumer group, so that the other workers take over at once."""
        self._stopping = True
        await self._faust.leave()

    async def _wait_for_older_workers(self) -> None:
        """Meanwhile this worker counts as ready, or a rolling upgrade would never go on to replace them."""
        was_waiting = False
        while (older := await count_older_members(self._settings, self._role)) != 0:
            if older and not was_waiting:
                log.info(
                    "The %s role stands by until the workers of an earlier release have gone", self._role
                )
                was_waiting = True
            self._standing_by = bool(older)
            await asyncio.sleep(_STANDBY_SECONDS if older else RETRY_SECONDS)
        self._standing_by = False

    # The fetch loop.

    async def _fetch_forever(self) -> None:
        fetcher, next_fetch = self._fetcher, NextFetch()
        while await self._recovered.wait():
            started = time.monotonic()
            async with self._agent_lock:
                if not self._recovered.is_set():
                    continue
                restart, self._restart = self._restart, False
                if restart and self._reading is not None:
                    await self._listener.on_revoked(stopping=False)
                    fetcher.forget(fetcher.positions)
                if restart or self._reading is None:
                    self.consumer.resume()
                    self._reading = await self._listener.on_recovered(self._assigned)
                if without_position := self._reading - fetcher.positions.keys():
                    await self._seek(without_position)
                wanted = self._reading - self.consumer.paused
                batches = await fetcher.fetch(wanted, self._revoked, wait=not next_fetch.immediately)
                await self._channel.put(batches)  # type: ignore[arg-type]
                next_fetch = await self._yielded.get()
                batches.clear()  # Faust's stream holds on to its last item
            self.health.record_progress()
            if not next_fetch.immediately and not any(fetcher.lag().values()):
                await asyncio.sleep(started + next_fetch.interval - time.monotonic())

    async def _seek(self, partitions: set[TopicPartition]) -> None:
        """Partitions with no leader wait for a later fetch, so that they do not hold up the rest."""
        fetcher = self._fetcher
        if not all(fetcher.leader(partition) is not None for partition in partitions):
            await asyncio.wait([fetcher.client.force_metadata_update()], timeout=_METADATA_SECONDS)
        if with_leader := {partition for partition in partitions if fetcher.leader(partition) is not None}:
            with suppress(TimeoutError):
                fetcher.positions.update(await self._listener.starting_offsets(with_leader))

    async def _stop_reading(self) -> None:
        self._recovered.clear()
        if not self._revoked.done():
            self._revoked.set_result(None)
        async with self._agent_lock:
            if self._reading is not None:
                self._reading = None
                await asyncio.wait([self.spawn(self._listener.on_revoked(self._stopping))])
            self._fetcher.forget(self._fetcher.positions)

    # Rebalances.

    async def _on_revoked(self) -> None:
        if self._reading:  # deleting a topic starts a rebalance, which would drop unsaved state
            await self._check_topics()
        await self._stop_reading()

    async def _on_assigned(self, assigned: set[TopicPartition]) -> None:
        self._assigned = assigned
        self.health.record_progress()
        if assigned:
            self._fetcher.client.set_topics({partition.topic for partition in assigned})
        await asyncio.wait([self.spawn(self._listener.on_assigned(assigned))])

    def _on_recovered(self) -> None:
        if not self._stopping:
            self._revoked = asyncio.get_running_loop().create_future()
            self._recovered.set()

    async def _watch_topics(self) -> None:
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            await self._check_topics()

    async def _check_topics(self) -> None:
        try:
            await self.health.check_topics()
        except TopicDeletedError as error:
            self.abort(error)
        except OffkilterError as error:
            self._supervisor.fail(error)
