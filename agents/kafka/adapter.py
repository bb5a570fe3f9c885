"""Runs a role as a Faust agent that takes whole fetches, and is that role's link to the cluster."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import faust
from aiokafka import TopicPartition, errors
from aiokafka.structs import OffsetAndMetadata

from offkilter.agents.kafka.batch import Batch
from offkilter.agents.kafka.driver import App
from offkilter.agents.kafka.fetcher import Fetcher
from offkilter.agents.kafka.producer import RETRY_SECONDS, Producer
from offkilter.agents.kafka.role import Role
from offkilter.agents.kafka.settings import OWN_TOPICS, ClusterSettings
from offkilter.agents.kafka.tables import Recovered, Table
from offkilter.agents.kafka.topics import DeletedError, Survey, check_counts, needed_topics, survey
from offkilter.models.errors import OffkilterError

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_WATCH_SECONDS = 1
_PROBE_SECONDS = 5
_LOOKUP_SECONDS = 15
# With a broker in reach, nothing takes this long: not a rebalance, a batch, or a first compilation.
STALL_SECONDS = 300


class Link:
    """One role's consumer group, tables and producer."""

    def __init__(self, settings: ClusterSettings, role: str) -> None:
        self.settings = settings
        self.name = role
        self.producer = Producer(settings)
        self.topics: list[str] = []
        """What the group shares out, besides the changelogs of its tables."""
        self.pattern: str | None = None
        """Instead of `topics`."""
        self.resting: set[TopicPartition] = set()
        """Partitions that the role does not want fetched for now."""
        self.reachable = True
        self.outage_ended = -math.inf
        """On the monotonic clock."""
        self.progress = time.monotonic()
        self._app = App(settings.group(role), self)
        self._fetcher = Fetcher(settings)
        self._recovery = Fetcher(settings)
        self._owned: set[TopicPartition] = set()
        self._reading: set[TopicPartition] | None = None  # None until the role is told of an assignment
        self._settled = asyncio.Event()
        self._turn = asyncio.Lock()  # held for each call to the role
        self._unsettled = asyncio.get_running_loop().create_future()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._lookups: set[asyncio.Timeout] = set()
        self._stopping = False
        own = {settings.topic(key) for key in OWN_TOPICS}
        self._needed = own & {topic.name for topic in needed_topics(settings, [role])}
        self._survey = Survey()

    # For roles.

    def table(self, key: str, store: type[Recovered], **options: Any) -> Table:
        """A Faust table whose changelog is one of our topics."""
        changelog = self._app.topic(self.settings.topic(key), key_type=bytes, value_type=bytes, acks=False)
        table = Table(
            self._app,
            name=key,
            changelog_topic=changelog,
            recovery_buffer_size=2,  # the least that is not a special mode
            options={"store": store, **options},
            beacon=self._app.tables.beacon,
        )
        self._app.tables.add(table)
        return table

    @property
    def positions(self) -> Mapping[TopicPartition, int]:
        """The next offset of each partition, after all that the role has been given."""
        return self._fetcher.positions

    @property
    def caught_up(self) -> Mapping[TopicPartition, int]:
        """When each partition was last seen to have nothing more, in µs."""
        return self._fetcher.caught_up

    def lag(self) -> dict[TopicPartition, int]:
        return self._fetcher.lag()

    @property
    def ready(self) -> bool:
        return self._reading is not None and self.reachable

    @property
    def stuck(self) -> bool:
        return bool(self._tasks) and time.monotonic() - self.progress > STALL_SECONDS

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run a task whose error ends the worker."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    async def partitions(self, *topics: str) -> set[TopicPartition]:
        client = self._fetcher.client
        await asyncio.gather(*map(client.add_topic, topics))  # each assignment resets the list
        asked = time.monotonic()
        while missing := [topic for topic in topics if not client.cluster.partitions_for_topic(topic)]:
            if self.reachable and time.monotonic() - max(asked, self.outage_ended) > _LOOKUP_SECONDS:
                raise OffkilterError(f"the topic {missing[0]} has been deleted")
            await asyncio.sleep(RETRY_SECONDS)
            await client.force_metadata_update()
            if denied := client.cluster.unauthorized_topics & set(topics):
                raise OffkilterError(f"not authorized to read {', '.join(sorted(denied))}")
        return {TopicPartition(t, n) for t in topics for n in client.cluster.partitions_for_topic(t) or ()}

    async def subscribed(self) -> dict[str, int]:
        """The partition count of each topic in the group."""
        return await self._app.subscribed()

    async def committed(
        self, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, OffsetAndMetadata]:
        return await self._app.committed(partitions)

    async def forget_uncommitted(self) -> None:
        """For a role that commits every position that it locates: have those with no commit located again.

        Kafka deletes a topic's commits with it. Nothing else tells a topic that was made anew between two
        fetches from the old one.
        """
        if partitions := set(self.positions):
            with suppress(TimeoutError):
                async with self._lookup():
                    self._fetcher.forget(partitions - (await self.committed(partitions)).keys())

    async def bounds(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, tuple[int, int]]:
        """The first offset that each log still has, and the one after its last."""
        async with self._lookup():
            first = await self._app.ask(lambda client: client.beginning_offsets(list(partitions)))
            ends = await self._app.ask(lambda client: client.end_offsets(list(partitions)))
        return {partition: (first[partition], ends[partition]) for partition in partitions}

    async def offset_at(self, partition: TopicPartition, milliseconds: int) -> int | None:
        """Of the first record with this timestamp or a later one."""
        async with self._lookup():
            found = await self._app.ask(lambda client: client.offsets_for_times({partition: milliseconds}))
        return found[partition].offset if found[partition] else None

    async def commit(self, offsets: Mapping[TopicPartition, tuple[int, str]]) -> bool:
        """Offsets with their metadata. False if the group has moved on, or a topic has gone."""
        try:
            async with self._lookup():
                await self._app.commit_offsets({at: OffsetAndMetadata(*to) for at, to in offsets.items()})
        except (errors.CommitFailedError, TimeoutError):
            return False
        return True

    # For the worker.

    async def run(self, role: Role) -> None:
        """Returns only by raising what ended the role."""
        self._role = role
        channel = self._app.channel(maxsize=1)

        @self._app.agent(channel, name=self.name)
        async def agent(fetches: faust.StreamT[tuple[list[Batch], asyncio.Future[None]]]) -> None:
            async for batches, done in fetches:
                try:
                    await role.process(batches)
                except Exception as error:  # Faust would start the agent again, without the batch
                    self._fail(error)
                    return
                done.set_result(None)
                batches.clear()

        for fetcher in (self._fetcher, self._recovery):
            await self.persist(fetcher.client.bootstrap)
        self.progress = time.monotonic()
        self.spawn(self._app.start())
        self.spawn(self._feed(channel))
        self.spawn(self._watch())
        self.spawn(self._watch_topics())
        await asyncio.shield(self._failure)

    async def stop(self) -> None:
        """Let the role finish its batch and save."""
        self._stopping = True
        await self._pause()
        if self._failure.done():
            self._failure.result()

    def abandon(self, error: DeletedError) -> None:
        """The role's next pause is its last. It may save, but nothing more is committed or looked up."""
        self._stopping = True
        self._fail(error)
        for lookup in self._lookups:  # of a deleted topic, it would outlast the time for saving
            if not lookup.expired():
                lookup.reschedule(0)

    async def leave(self) -> None:
        self._stopping = True
        await self._app.leave()

    # For the driver.

    async def on_revoked(self) -> None:
        if self._reading:  # a deletion starts a rebalance, which would drop unsaved state
            await self._check_topics()
        await self._pause()

    async def on_assigned(self, owned: set[TopicPartition]) -> None:
        self._owned = owned
        self.progress = time.monotonic()
        self._recovery.forget(self._recovery.positions)
        if owned:
            self._fetcher.client.set_topics({partition.topic for partition in owned})
            self._recovery.client.set_topics({partition.topic for partition in owned})
        await asyncio.wait([self.spawn(self._role.prepare(owned))])

    def on_recovered(self) -> None:
        if not self._stopping:
            self._unsettled = asyncio.get_running_loop().create_future()
            self._settled.set()

    def seek_changelogs(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._recovery.positions.update(offsets)

    @property
    def changelog_positions(self) -> Mapping[TopicPartition, int]:
        return self._recovery.positions

    async def fetch_changelogs(self, partitions: set[TopicPartition]) -> list[Batch]:
        if lost := partitions - self._recovery.positions.keys():
            with suppress(TimeoutError):
                self.seek_changelogs({at: first for at, (first, _) in (await self.bounds(lost)).items()})
        batches = await self._recovery.fetch(partitions, self._failure)
        if batches:
            self.progress = time.monotonic()
        return batches

    async def persist(self, attempt: Callable[[], Awaitable[_Result]]) -> _Result:
        """Try until it works or fails for good."""
        while True:
            try:
                return await attempt()
            except errors.KafkaError as error:
                if not error.retriable and not isinstance(error, errors.KafkaTimeoutError):
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    @asynccontextmanager
    async def _lookup(self) -> AsyncIterator[None]:
        if self._failure.done():
            raise TimeoutError
        async with asyncio.timeout(_LOOKUP_SECONDS) as limit:
            self._lookups.add(limit)
            try:
                yield
            finally:
                self._lookups.discard(limit)

    async def _pause(self) -> None:
        self._settled.clear()
        if not self._unsettled.done():
            self._unsettled.set_result(None)
        async with self._turn:
            if self._reading is not None:
                self._reading = None
                await asyncio.wait([self.spawn(self._role.pause(self._stopping))])
            self._fetcher.forget(self._fetcher.positions)

    async def _feed(self, channel: faust.ChannelT[Any]) -> None:
        role, fetcher = self._role, self._fetcher
        while await self._settled.wait():
            started = time.monotonic()
            async with self._turn:
                if not self._settled.is_set():
                    continue
                if self._reading is None:
                    self.resting = set()
                    self._reading = await role.assign(self._owned)
                if lost := self._reading - fetcher.positions.keys():
                    await self._locate(lost)
                batches = await fetcher.fetch(self._reading - self.resting, self._unsettled, not role.busy)
                done = asyncio.get_running_loop().create_future()
                await channel.put((batches, done))  # type: ignore[arg-type]
                await done
            self.progress = time.monotonic()
            if not role.busy and not any(fetcher.lag().values()):
                await asyncio.sleep(started + role.pace - self.progress)

    async def _locate(self, partitions: set[TopicPartition]) -> None:
        """Those with no leader wait for a later turn, so that the rest go on."""
        fetcher = self._fetcher
        if not all(fetcher.leader(partition) is not None for partition in partitions):
            await asyncio.wait([fetcher.client.force_metadata_update()], timeout=_WATCH_SECONDS)
        if led := {partition for partition in partitions if fetcher.leader(partition) is not None}:
            with suppress(TimeoutError):
                fetcher.positions.update(await self._role.locate(led))

    async def _watch(self) -> None:
        probe, probed = None, 0.0
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            self._app.check()
            moment = time.monotonic()
            if probe and (probe.done() or moment - probed > _PROBE_SECONDS):
                self._note_reachable(probe.done() and probe.result())
            if (not probe or probe.done()) and moment - probed > _PROBE_SECONDS:
                probe, probed = self._fetcher.client.force_metadata_update(), moment
            if not self.reachable:
                self.progress = self.outage_ended = moment
            elif self.stuck:
                behind = ", ".join(sorted(self._survey.out_of_sync))
                hint = f"; these topics have replicas out of sync: {behind}" if behind else ""
                raise OffkilterError(f"the {self.name} role has been stuck for {STALL_SECONDS} s{hint}")

    async def _watch_topics(self) -> None:
        """To a fetch, a deleted topic is only one with no leader, and it would wait for ever."""
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            await self._check_topics()

    async def _check_topics(self) -> None:
        self._survey = await survey(self._recovery.client, self._needed)
        try:
            check_counts(self.settings, self._survey.counts)
        except OffkilterError as error:  # Faust's assignor would fail on a bare assertion
            self._fail(error)
        if missing := self._survey.missing:
            await asyncio.sleep(_WATCH_SECONDS)  # a broker may not yet have heard of a new topic
            if missing := (await survey(self._recovery.client, missing)).missing:
                self.abandon(DeletedError(f"the topic {min(missing)} has been deleted"))

    def _note_reachable(self, reachable: bool) -> None:
        if reachable and not self.reachable:
            log.info("The %s role has reached Kafka again", self.name)
        elif self.reachable and not reachable:
            log.warning("The %s role cannot reach Kafka, and is waiting for it", self.name)
        self.reachable = reachable

    def _on_task_done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, errors.KafkaError):
            error = OffkilterError(f"Kafka stops the group {self.settings.group(self.name)}: {error}")
        if not self._failure.done():
            self._failure.set_exception(error)
