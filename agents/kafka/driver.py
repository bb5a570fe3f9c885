"""Faust's Kafka driver, changed. This is the only file that uses Faust's or aiokafka's private names.

Faust keeps the group, assigns partitions and recovers tables. Its own way of fetching and committing is off:
it costs 200 µs a message, and commits offsets whose outputs were never written.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Mapping
from functools import partial
from typing import Any, Protocol, TypeVar

import aiokafka.client
import faust
import faust.app.base
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.structs import OffsetAndMetadata
from faust.transport.drivers import aiokafka as stock
from faust.types import TP

from offkilter.agents.kafka.batch import Batch
from offkilter.agents.kafka.producer import RETRY_SECONDS
from offkilter.agents.kafka.security import connection
from offkilter.agents.kafka.settings import ClusterSettings

_Result = TypeVar("_Result")

_NEVER = 10**6  # seconds: Faust's recovery ends in silence when one of its waits times out
_REBALANCE_MS = 60_000  # for every member to finish its batch
_DISCOVERY_MS = 10_000  # how soon new partitions, and new topics that match a pattern, are seen

# By default a broker makes any topic that a client asks about, with one partition and no compaction. That
# would put a wrong topic in place of a deleted one, and aiokafka has no option to decline.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)

_send_unchecked = GroupCoordinator._send_req


async def _send_to_coordinator(group: GroupCoordinator, request: Any) -> Any:
    """aiokafka overlooks an error for the whole group, as while a broker starts, and reports no commits."""
    response = await _send_unchecked(group, request)
    if isinstance(request, OffsetFetchRequest) and (code := getattr(response, "error_code", 0)):
        error = errors.for_code(code)
        if error in (errors.NotCoordinatorError, errors.CoordinatorNotAvailableError):
            group.coordinator_dead()
        raise error(group.group_id)  # it tries again if that may help
    return response


GroupCoordinator._send_req = _send_to_coordinator


class Hooks(Protocol):
    """What the driver asks of the adapter."""

    settings: ClusterSettings
    topics: list[str]
    pattern: str | None

    @property
    def changelog_positions(self) -> Mapping[TopicPartition, int]: ...
    async def on_revoked(self) -> None: ...
    async def on_assigned(self, owned: set[TopicPartition]) -> None: ...
    def on_recovered(self) -> None: ...
    def seek_changelogs(self, offsets: Mapping[TopicPartition, int]) -> None: ...
    async def fetch_changelogs(self, partitions: set[TopicPartition]) -> list[Batch]: ...
    async def persist(self, attempt: Callable[[], Awaitable[_Result]]) -> _Result: ...


class App(faust.App):
    """One consumer group, with no Faust producer, web server or files."""

    class BootStrategy(faust.app.base.BootStrategy):
        enable_kafka_producer = False

    def __init__(self, group: str, hooks: Hooks) -> None:
        super().__init__(
            group,
            loop=asyncio.get_running_loop(),
            broker="kafka://",
            broker_commit_interval=_NEVER,
            broker_request_timeout=_NEVER,
            key_serializer="raw",
            value_serializer="raw",
            recovery_consistency_check=False,
            stream_buffer_maxsize=16,  # changelog records, of up to 900 KB each
            stream_recovery_delay=0,
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.hooks = hooks
        self.assigned_generation: int | None = None
        self.transport.Consumer = _Consumer  # type: ignore[misc]

    def _create_directories(self) -> None:
        """Nothing is kept on disk."""

    def on_rebalance_end(self) -> None:
        super().on_rebalance_end()
        if self.tables.recovery._generation_id == self.assigned_generation:  # type: ignore[attr-defined]
            self.hooks.on_recovered()

    def check(self) -> None:
        """Raise what went wrong in Faust's tasks or in the group, neither of which would end the process."""
        thread = self._thread
        if reason := self.crash_reason or thread.crash_reason:
            raise reason
        if thread._consumer and (group := thread._consumer._coordinator):
            if group._pending_exception:
                raise group._pending_exception
            if group._coordination_task.done():
                group._coordination_task.result()

    async def ask(self, question: Callable[[AIOKafkaConsumer], Coroutine[Any, Any, _Result]]) -> _Result:
        """Run a call on the group's client, which lives in a thread so that no batch delays a heartbeat."""
        thread = self._thread
        answer = asyncio.run_coroutine_threadsafe(question(thread._ensure_consumer()), thread.thread_loop)
        return await asyncio.wrap_future(answer)

    async def subscribed(self) -> dict[str, int]:
        async def count(client: AIOKafkaConsumer) -> dict[str, int]:
            while not await client._client.force_metadata_update():  # noqa: ASYNC110
                await asyncio.sleep(RETRY_SECONDS)
            return {topic: len(client.partitions_for_topic(topic) or ()) for topic in client.subscription()}

        return await self.ask(count)

    async def committed(
        self, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, OffsetAndMetadata]:
        return await self.ask(lambda client: client._coordinator.fetch_committed_offsets(list(partitions)))

    async def commit_offsets(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        """For any partition, not only assigned ones. The broker refuses a member that it has dropped."""
        await self.ask(lambda client: client._coordinator.commit_offsets(None, offsets))

    async def leave(self) -> None:
        """Leave the group, so that the others take over at once."""
        if self._thread._consumer:
            await self.ask(lambda client: client.stop())

    @property
    def _thread(self) -> Any:
        return self.consumer._thread  # type: ignore[attr-defined]


class _GroupThread(stock.AIOKafkaConsumerThread):
    app: App

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        settings = self.app.hooks.settings
        session_ms = int(settings.session_timeout.total_seconds() * 1000)
        return AIOKafkaConsumer(
            **connection(settings),
            group_id=self.app.conf.id,
            partition_assignment_strategy=[
                self.app.assignor if self.app.tables else RoundRobinPartitionAssignor
            ],
            enable_auto_commit=False,
            isolation_level="read_committed",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(2000, session_ms // 4),
            rebalance_timeout_ms=_REBALANCE_MS,
            request_timeout_ms=_REBALANCE_MS + 5000,
            retry_backoff_ms=250,
            max_poll_interval_ms=1 << 62,  # it never polls
            metadata_max_age_ms=_DISCOVERY_MS,
        )

    async def subscribe(self, topics: Iterable[str]) -> None:
        hooks, listener = self.app.hooks, self._rebalance_listener
        choice = {"pattern": hooks.pattern} if hooks.pattern else {"topics": {*topics, *hooks.topics}}
        await self.call_thread(self._ensure_consumer().subscribe, listener=listener, **choice)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        client = self._ensure_consumer()
        for partition in client.assignment():
            client.pause(partition)
            client.seek(partition, 0)  # or it would go and look up a position
        await super().on_partitions_assigned(assigned, generation_id)

    def close(self) -> None:
        """Faust would close the client from the wrong thread. `App.leave` does it."""


class _Consumer(stock.Consumer):
    app: App
    _ends: Mapping[Any, int] = {}
    """Of the changelogs being recovered."""

    def _new_consumer_thread(self) -> _GroupThread:
        return _GroupThread(self, loop=self.loop, beacon=self.beacon)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.app.assigned_generation = None
        await self.app.hooks.on_revoked()
        self.stop_flow()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await self.app.hooks.on_assigned({TopicPartition(*partition) for partition in assigned})
        await super().on_partitions_assigned(assigned, generation_id)
        self.app.assigned_generation = generation_id

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:  # noqa: ASYNC109
        """Only changelogs take Faust's path, and only during recovery."""
        hooks, ends = self.app.hooks, self._ends
        wanted = {TopicPartition(*at) for at in active_partitions or () if at in ends}
        wanted = {at for at in wanted if hooks.changelog_positions.get(at, 0) < ends[at]}
        if not wanted:
            await self.sleep(0.05 if self.app.rebalancing else timeout)
            return {}
        records = {batch.partition: _as_records(batch) for batch in await hooks.fetch_changelogs(wanted)}
        for at in wanted:
            if hooks.changelog_positions.get(at, 0) >= ends[at]:
                # Faust waits for the very last offset, which compaction may have removed.
                end = ConsumerRecord(*at, ends[at] - 1, 0, 0, b"", None, None, 0, 0, ())
                records.setdefault(at, []).append(end)
        return {TP(*at): own for at, own in records.items()}

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        self._read_offset.clear()
        self.app.hooks.seek_changelogs({TopicPartition(*at): offset for at, offset in partitions.items()})

    async def earliest_offsets(self, *partitions: TP) -> Mapping[TP, int]:
        return await self.app.hooks.persist(lambda: self._thread.earliest_offsets(*partitions))

    async def highwaters(self, *partitions: TP) -> Mapping[TP, int]:
        self._ends = await self.app.hooks.persist(lambda: self._thread.highwaters(*partitions))
        return self._ends

    def highwater(self, tp: TP) -> int:
        return 0

    async def perform_seek(self) -> None:
        """Roles choose their own offsets."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """It would watch a fetcher that is not in use."""

    def verify_recovery_event_path(self, now: float, tp: TP) -> None:
        """It would watch a fetcher that is not in use."""


def _as_records(batch: Batch) -> list[ConsumerRecord[bytes, bytes]]:
    topic, partition = batch.partition
    return [
        ConsumerRecord(topic, partition, offset, 0, 0, batch.key(at), value or None, None, 0, 0, ())
        for at, (offset, value) in enumerate(zip(batch.offsets.tolist(), batch.values, strict=True))
    ]
