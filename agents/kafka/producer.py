"""Writing to Kafka. A write returns only once all of it is acknowledged, and raises if it cannot be."""

import asyncio
import logging
import zlib
from collections import deque
from collections.abc import Iterable
from itertools import chain
from types import TracebackType
from typing import NamedTuple, Self

from aiokafka import AIOKafkaProducer, errors

from offkilter.agents.kafka.batch_builder import BatchBuilder
from offkilter.agents.kafka.security import connection
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.models.errors import OffkilterError

log = logging.getLogger(__name__)

MAX_RECORD_BYTES = 900_000  # under the 1 MB that brokers take by default, with room for a key
RETRY_SECONDS = 0.5

# These are cured by starting a new producer, with a new id and new sequence numbers.
_NEEDS_NEW_PRODUCER = (errors.KafkaTimeoutError, errors.OutOfOrderSequenceNumber, errors.UnknownProducerId)


class ProducerRecord(NamedTuple):
    """A record to write. A value of None is a tombstone."""

    topic: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None
    """If None, it is chosen from the key as librdkafka's producer would choose it."""
    timestamp: int | None = None
    """In ms. If None, the time of writing."""


def partition_for(key: bytes, partitions: int) -> int:
    return zlib.crc32(key) % partitions


class Producer:
    """Writes idempotently and in order within each partition. During an outage it retries for ever."""

    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self._client: AIOKafkaProducer | None = None
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self.close()

    async def write(self, records: Iterable[ProducerRecord]) -> dict[tuple[str, int], int]:
        """Returns the offset of the first record in each partition."""
        unplaced = list(records)
        queues: dict[tuple[str, int], deque[ProducerRecord]] = {}
        offsets: dict[tuple[str, int], int] = {}
        if not unplaced:
            return offsets
        async with self._lock:
            while unplaced or queues:
                try:
                    client = await self._connect()
                    if unplaced:
                        queues, unplaced = await _by_partition(client, unplaced), []
                    await _send_next_batches(client, queues, offsets)
                except errors.KafkaError as error:
                    await self.close()
                    unplaced, queues = [*unplaced, *chain.from_iterable(queues.values())], {}
                    topics = ", ".join(sorted({record.topic for record in unplaced}))
                    if not (error.retriable or isinstance(error, _NEEDS_NEW_PRODUCER)):
                        raise OffkilterError(f"cannot write to {topics}: {error}") from error
                    log.warning("Cannot write to %s yet, and will try again: %s", topics, error)
                    await asyncio.sleep(RETRY_SECONDS)
        return offsets

    async def close(self) -> None:
        """What is still unacknowledged is abandoned."""
        if client := self._client:
            self._client = None
            stopping = asyncio.ensure_future(client.stop())
            await asyncio.wait([stopping], timeout=1)
            stopping.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def _connect(self) -> AIOKafkaProducer:
        if self._client is None:
            self._client = AIOKafkaProducer(
                **connection(self._settings),
                enable_idempotence=True,
                request_timeout_ms=15_000,
            )
            await self._client.start()
        return self._client


async def _by_partition(
    client: AIOKafkaProducer, records: list[ProducerRecord]
) -> dict[tuple[str, int], deque[ProducerRecord]]:
    counts = {}
    for topic in {record[0] for record in records}:
        try:
            counts[topic] = len(await client.partitions_for(topic))
        except errors.UnknownTopicOrPartitionError:
            if await client.client.force_metadata_update():  # Kafka answers, so this is not an outage
                raise OffkilterError(f"the topic {topic} has been deleted") from None
            raise
    queues: dict[tuple[str, int], deque[ProducerRecord]] = {}
    for record in records:
        topic, key, _, partition, _ = record
        if partition is None:
            partition = partition_for(key, counts[topic]) if key and counts[topic] > 1 else 0
        elif partition >= counts[topic]:
            raise OffkilterError(f"{topic} now has {counts[topic]} partitions, fewer than at the start")
        if (queue := queues.get((topic, partition))) is None:
            queue = queues[topic, partition] = deque()
        queue.append(record)
    return queues


async def _send_next_batches(
    client: AIOKafkaProducer,
    queues: dict[tuple[str, int], deque[ProducerRecord]],
    offsets: dict[tuple[str, int], int],
) -> None:
    """One batch for each partition. Records leave their queue only when they are acknowledged."""
    counts, receipts = [], []
    for (topic, partition), queue in queues.items():
        batch = BatchBuilder(queue, MAX_RECORD_BYTES)
        counts.append(batch.record_count())
        receipts.append(await client.send_batch(batch, topic, partition=partition))
    results = await asyncio.gather(*receipts, return_exceptions=True)
    for place, count, result in zip(list(queues), counts, results, strict=True):
        if not isinstance(result, BaseException):
            offsets.setdefault(place, result.offset)
            for _ in range(count):
                queues[place].popleft()
            if not queues[place]:
                del queues[place]
    for result in results:
        if isinstance(result, BaseException):
            raise result
