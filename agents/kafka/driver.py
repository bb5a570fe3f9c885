"""Our changes to Faust's Kafka driver. They use private names of Faust and aiokafka, so both are pinned.

Faust keeps the group, assigns partitions and recovers tables. Its own fetching and committing are turned off:
they cost 200 µs a message, and commit offsets whose outputs were never written.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import aiokafka.client
import faust
import faust.app.base
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.structs import OffsetAndMetadata
from faust.transport.drivers import aiokafka as stock
from faust.types import TP

from offkilter.agents.kafka.batch import Batch
from offkilter.agents.kafka.fetcher import Fetcher, new_client, retry
from offkilter.agents.kafka.producer import RETRY_SECONDS
from offkilter.agents.kafka.security import connection
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.kafka.upgrades import NewestMembersAssignor, client_id

_Result = TypeVar("_Result")

_NO_TIMEOUT = 10**6  # seconds; Faust's recovery stops without an error when one of its waits times out
_LOOKUP_SECONDS = 15
_REBALANCE_MS = 60_000  # for every member to finish its batch
_DISCOVERY_MS = 10_000  # how soon new partitions, and new topics that match a pattern, are seen

# By default a broker makes any topic that a client asks about, with one partition and no compaction. That
# would put a wrong topic in place of a deleted one, and aiokafka has no option to decline.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)

_send_unchecked = GroupCoordinator._send_req


async def _send_to_coordinator(group: GroupCoordinator, request: Any) -> Any:
    """aiokafka ignores a group-level error, as from a broker that is starting, and reports no commits."""
    response = await _send_unchecked(group, request)
    if isinstance(request, OffsetFetchRequest) and (code := getattr(response, "error_code", 0)):
        error = errors.for_code(code)
        if error in (errors.NotCoordinatorError, errors.CoordinatorNotAvailableError):
            group.coordinator_dead()
        raise error(group.group_id)  # aiokafka retries if the error is retriable
    return response


GroupCoordinator._send_req = _send_to_coordinator


class RebalanceCallbacks(NamedTuple):
    """The three events of a rebalance, in order. The group waits until the first two return."""

    revoked: Callable[[], Awaitable[None]]
    assigned: Callable[[set[TopicPartition]], Awaitable[None]]
    recovered: Callable[[], None]


class GroupMember(faust.App):
    """A Faust app that only joins a group and recovers tables. It has no producer, web server or files."""

    class BootStrategy(faust.app.base.BootStrategy):
        enable_kafka_producer = False

    def __init__(self, settings: ClusterSettings, role: str, callbacks: RebalanceCallbacks) -> None:
        super().__init__(
            settings.group(role),
            loop=asyncio.get_running_loop(),
            broker="kafka://",
            broker_commit_interval=_NO_TIMEOUT,
            broker_request_timeout=_NO_TIMEOUT,
            key_serializer="raw",
            value_serializer="raw",
            recovery_consistency_check=False,
            stream_buffer_maxsize=16,  # changelog records, of up to 900 KB each
            stream_recovery_delay=0,
            stream_wait_empty=False,
            table_standby_replicas=0,
            PartitionAssignor=NewestMembersAssignor,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.cluster_settings, self.callbacks = settings, callbacks
        self.changelogs = Fetcher(new_client(settings))
        self.restored_at = -math.inf
        """When recovery last read a changelog record, on the monotonic clock."""
        self.subscribed_topics: Collection[str] = ()
        self.subscribed_pattern: str | None = None
        self.assigned_generation: int | None = None
        self.transport.Consumer = _Consumer  # type: ignore[misc]

    @property
    def changelog_client(self) -> AIOKafkaClient:
        return self.changelogs.client

    def subscribe(self, topics: Collection[str], pattern: str | None) -> None:
        """Before the start: what the group shares out, besides the changelogs of its tables."""
        self.subscribed_topics, self.subscribed_pattern = topics, pattern

    def _create_directories(self) -> None:
        """Nothing is kept on disk."""

    def on_rebalance_end(self) -> None:
        super().on_rebalance_end()
        if self.tables.recovery._generation_id == self.assigned_generation:  # type: ignore[attr-defined]
            self.callbacks.recovered()

    def raise_if_failed(self) -> None:
        """Raise what went wrong in Faust's tasks or in the group, neither of which would end the process."""
        thread = self._thread
        if reason := self.crash_reason or thread.crash_reason:
            raise reason
        if thread._consumer and (group := thread._consumer._coordinator):
            if group._pending_exception:
                raise group._pending_exception
            if group._coordination_task.done():
                group._coordination_task.result()

    async def call(self, request: Callable[[AIOKafkaConsumer], Coroutine[Any, Any, _Result]]) -> _Result:
        """Use the group's client. It lives in a thread of its own, so that no batch delays a heartbeat."""
        thread = self._thread
        answer = asyncio.run_coroutine_threadsafe(request(thread._ensure_consumer()), thread.thread_loop)
        return await asyncio.wrap_future(answer)

    async def subscription(self) -> dict[str, int]:
        async def count(client: AIOKafkaConsumer) -> dict[str, int]:
            while not await client._client.force_metadata_update():  # noqa: ASYNC110
                await asyncio.sleep(RETRY_SECONDS)
            return {topic: len(client.partitions_for_topic(topic) or ()) for topic in client.subscription()}

        return await self.call(count)

    async def committed(
        self, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, OffsetAndMetadata]:
        wanted = list(partitions)
        try:
            return await self.call(lambda client: client._coordinator.fetch_committed_offsets(wanted))
        except errors.KafkaError as error:
            # aiokafka gives this refusal only as text, without the topic.
            if error.args == (repr(errors.TopicAuthorizationFailedError()),):
                raise errors.TopicAuthorizationFailedError({at.topic for at in wanted}) from error
            raise

    async def commit_offsets(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        """Works for unassigned partitions too. The broker refuses a member that has left the group."""
        await self.call(lambda client: client._coordinator.commit_offsets(None, offsets))

    async def leave(self) -> None:
        """Leave the group, so that the others take over at once."""
        if self._thread._consumer:
            await self.call(lambda client: client.stop())

    @property
    def _thread(self) -> Any:
        return self.consumer._thread  # type: ignore[attr-defined]


class _GroupThread(stock.AIOKafkaConsumerThread):
    app: GroupMember

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        settings = self.app.cluster_settings
        session_ms = int(settings.session_timeout.total_seconds() * 1000)
        return AIOKafkaConsumer(
            **connection(settings) | {"client_id": client_id(settings)},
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
        pattern, listener = self.app.subscribed_pattern, self._rebalance_listener
        choice = {"pattern": pattern} if pattern else {"topics": {*topics, *self.app.subscribed_topics}}
        await self.call_thread(self._ensure_consumer().subscribe, listener=listener, **choice)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        client = self._ensure_consumer()
        for partition in client.assignment():
            client.pause(partition)
            client.seek(partition, 0)  # or it would go and look up a position
        await super().on_partitions_assigned(assigned, generation_id)

    def close(self) -> None:
        """Faust would close the client from the wrong thread. `GroupMember.leave` does it."""


class _Consumer(stock.Consumer):
    app: GroupMember
    _ends: Mapping[Any, int] = {}
    """The end offset of each changelog partition that is being recovered."""

    def _new_consumer_thread(self) -> _GroupThread:
        return _GroupThread(self, loop=self.loop, beacon=self.beacon)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.app.assigned_generation = None
        await self.app.callbacks.revoked()
        self.stop_flow()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        changelogs = self.app.changelogs
        changelogs.forget(changelogs.positions)
        if assigned:
            changelogs.client.set_topics({partition.topic for partition in assigned})
        await self.app.callbacks.assigned({TopicPartition(*partition) for partition in assigned})
        await super().on_partitions_assigned(assigned, generation_id)
        self.app.assigned_generation = generation_id

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:  # noqa: ASYNC109
        """Only changelog records are handed to Faust, and only during recovery."""
        positions, ends = self.app.changelogs.positions, self._ends
        wanted = {TopicPartition(*at) for at in active_partitions or () if at in ends}
        wanted = {at for at in wanted if positions.get(at, 0) < ends[at]}
        if not wanted:
            await self.sleep(0.05 if self.app.rebalancing else timeout)
            return {}
        records = {batch.partition: _as_records(batch) for batch in await self._fetch_changelogs(wanted)}
        for at in wanted:
            if positions.get(at, 0) >= ends[at]:
                # Faust waits for the very last offset, which compaction may have removed.
                end = ConsumerRecord(*at, ends[at] - 1, 0, 0, b"", None, None, 0, 0, ())
                records.setdefault(at, []).append(end)
        return {TP(*at): own for at, own in records.items()}

    async def _fetch_changelogs(self, partitions: set[TopicPartition]) -> list[Batch]:
        changelogs = self.app.changelogs
        if out_of_range := list(partitions - changelogs.positions.keys()):
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOKUP_SECONDS):
                    first = await self.app.call(lambda client: client.beginning_offsets(out_of_range))
                changelogs.positions.update(first)
        if batches := await changelogs.fetch(partitions):
            self.app.restored_at = time.monotonic()
        return batches

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        self._read_offset.clear()
        self.app.changelogs.positions.update({TopicPartition(*at): to for at, to in partitions.items()})

    async def earliest_offsets(self, *partitions: TP) -> Mapping[TP, int]:
        return await retry(lambda: self._thread.earliest_offsets(*partitions))

    async def highwaters(self, *partitions: TP) -> Mapping[TP, int]:
        self._ends = await retry(lambda: self._thread.highwaters(*partitions))
        return self._ends

    def highwater(self, tp: TP) -> int:
        return 0

    async def perform_seek(self) -> None:
        """Agents choose their own offsets."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would warn that its own fetcher, which is not in use, is idle."""

    def verify_recovery_event_path(self, now: float, tp: TP) -> None:
        """Faust would warn that its own fetcher, which is not in use, is idle."""


def _as_records(batch: Batch) -> list[ConsumerRecord[bytes, bytes]]:
    topic, partition = batch.partition
    return [
        ConsumerRecord(topic, partition, offset, 0, 0, batch.key(at), value or None, None, 0, 0, ())
        for at, (offset, value) in enumerate(zip(batch.offsets.tolist(), batch.values, strict=True))
    ]
