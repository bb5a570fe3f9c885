"""Queries and controls for all the workers of one name, from one of them or from the command line.

Queries and results go through a Kafka topic, so workers need no network route to one another.
"""

import asyncio
import contextlib
import logging
import uuid

import msgspec
from aiokafka import ConsumerRecord, TopicPartition

from offkilter.agents.kafka.producer import MAX_RECORD_BYTES, Producer, ProducerRecord
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.metrics.worker_view import WorkerView
from offkilter.agents.schemas.controls import Control, Controls, read_control
from offkilter.agents.schemas.frames import encode_control, partition_of
from offkilter.agents.schemas.records import to_json
from offkilter.app.web.queries import Query, QueryResult, merge_results, run_query
from offkilter.app.web.topic_reader import TopicReader

log = logging.getLogger(__name__)

# A busy worker answers within a second. One that is down or recovering is not waited for beyond this.
ANSWER_SECONDS = 4

# A record's key is one of these, and then the query's id.
_QUERY, _ANSWER = b"?", b"!"


class WorkerGroup:
    """A client of the workers. `own` is the worker that it runs in, if any, for which it also answers."""

    def __init__(self, settings: ClusterSettings, producer: Producer, own: WorkerView | None = None) -> None:
        self.topic_reader = TopicReader(settings)
        self.controls = Controls()
        self.following = asyncio.Event()
        """Set once `controls` has every control that was published before `follow` began."""
        self._settings = settings
        self._producer = producer
        self._own = own
        self._pending: dict[bytes, asyncio.Queue[QueryResult]] = {}

    async def ask(self, query: Query) -> tuple[QueryResult, list[int]]:
        """Returns the workers' merged result, and the readings partitions for which no worker answered."""
        count = await self.topic_reader.partitions("readings")
        wanted = set(range(count))
        # A device's incidents may also be with its groups, in other partitions.
        if query.device is not None and query.about != "incidents":
            query.partition = partition_of(query.device, count)
            wanted = {query.partition}
        merged = await run_query(self._own, query) if self._own else QueryResult()
        if not wanted.issubset(merged.partitions):
            query_id = uuid.uuid4().bytes
            answers = self._pending[query_id] = asyncio.Queue()
            try:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(ANSWER_SECONDS):
                        await self.following.wait()
                        await self._send(_QUERY + query_id, to_json(query))
                        while not wanted.issubset(merged.partitions):
                            merged = merge_results([merged, await answers.get()], query.limit)
            finally:
                del self._pending[query_id]
        return merged, sorted(wanted.difference(merged.partitions))

    async def publish(self, control: Control, to_engines: bool) -> None:
        """With `to_engines` it also goes in the readings topic, where a replay meets it at the same place."""
        topic = self._settings.topic
        records = [ProducerRecord(topic("controls"), control.key, to_json(control), 0)]
        if to_engines:
            count = await self.topic_reader.partitions("readings")
            owner = (control.incident and control.incident.group) or control.device
            # A retired device may also be a member of groups, which are in other partitions.
            everywhere = control.glob or control.action == "retire"
            records += [
                ProducerRecord(topic("readings"), None, encode_control(control), partition)
                for partition in (range(count) if everywhere else [partition_of(owner, count)])
            ]
        await self._producer.write(records)
        self.controls.add(control)

    async def follow(self) -> None:
        """Consume the controls and queries topics until cancelled."""
        await self.topic_reader.partitions("controls")
        await self.topic_reader.partitions("queries")
        controls, queries = (TopicPartition(self._settings.topic(key), 0) for key in ("controls", "queries"))
        async with self.topic_reader.reader(wait_ms=500) as consumer, asyncio.TaskGroup() as answering:
            consumer.assign([controls, queries])
            ends = await consumer.end_offsets([controls, queries])
            consumer.seek(queries, ends[queries])
            while True:
                if await consumer.position(controls) >= ends[controls]:
                    self.following.set()
                for place, records in (await consumer.getmany(timeout_ms=1000)).items():
                    for record in records:
                        try:
                            self._take(record, place == controls, answering)
                        except msgspec.DecodeError as error:
                            log.warning("Passed over offset %d of %s: %s", record.offset, place.topic, error)

    def _take(
        self, record: ConsumerRecord[bytes, bytes], is_control: bool, answering: asyncio.TaskGroup
    ) -> None:
        if not record.key or not record.value:
            return
        kind, query_id = record.key[:1], record.key[1:]
        if is_control:
            self.controls.add(read_control(record.value))
        elif kind == _ANSWER and query_id in self._pending:
            self._pending[query_id].put_nowait(msgspec.json.decode(record.value, type=QueryResult))
        elif kind == _QUERY and query_id not in self._pending and self._own:
            query = msgspec.json.decode(record.value, type=Query)
            answering.create_task(self._reply(self._own, query, query_id))

    async def _reply(self, own: WorkerView, query: Query, query_id: bytes) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                if (part := await run_query(own, query)).partitions:
                    await self._send(_ANSWER + query_id, _fit(part))

    async def _send(self, key: bytes, value: bytes) -> None:
        await self._producer.write([ProducerRecord(self._settings.topic("queries"), key, value, 0)])


def first_cause(error: Exception) -> Exception:
    """The exception that ended `WorkerGroup.follow`, unwrapped from its exception groups."""
    return first_cause(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _fit(part: QueryResult) -> bytes:
    """Encode a result, shortening its lists until it fits in a Kafka record. `total` is unchanged."""
    while len(value := to_json(part)) > MAX_RECORD_BYTES and (part.incidents or part.series):
        del part.incidents[len(part.incidents) // 2 :], part.series[len(part.series) // 2 :]
    return value
