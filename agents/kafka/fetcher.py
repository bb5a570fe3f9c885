"""Fetches whole record batches from the partitions' leaders. It never resets an offset by itself."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest

from offkilter.agents.kafka.batch import Batch, unpack
from offkilter.agents.kafka.producer import RETRY_SECONDS
from offkilter.agents.kafka.security import connection
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.models.errors import OffkilterError

_Result = TypeVar("_Result")

# A broker answers as soon as it has a record. This bounds how stale an idle partition's watermark can be.
_WAIT_MS = 1000
PARTITION_BYTES = 1 << 20
_FETCH_BYTES = 12 << 20  # from one broker; a backlog adds a small multiple of this to memory
_UNPACKED_BYTES = 32 << 20  # from all brokers, decompressed; records beyond it are fetched again
# A client asks only the brokers that it last heard of. An idle one that heard of just the first to come back
# from a restart would be cut off by that broker's loss, so it asks again this often.
_METADATA_MS = 5000
_READ_COMMITTED = 1
_BACKOFF_SECONDS = 0.25


def now() -> int:
    """The wall clock, in µs."""
    return time.time_ns() // 1000


def new_client(settings: ClusterSettings) -> AIOKafkaClient:
    return AIOKafkaClient(**connection(settings), request_timeout_ms=15_000, metadata_max_age_ms=_METADATA_MS)


async def retry(attempt: Callable[[], Awaitable[_Result]]) -> _Result:
    """Call `attempt` until it succeeds, or fails with an error that is not retriable."""
    while True:
        try:
            return await attempt()
        except errors.KafkaError as error:
            if not error.retriable and not isinstance(error, errors.KafkaTimeoutError):
                raise
        await asyncio.sleep(RETRY_SECONDS)


class Fetcher:
    """Reads committed records from the offsets in `positions`, with one request open for each broker."""

    def __init__(self, client: AIOKafkaClient) -> None:
        self.client = client
        self.positions: dict[TopicPartition, int] = {}
        """The next offset of each partition. It is dropped if the log no longer holds it."""
        self.ends: dict[TopicPartition, int] = {}
        self.caught_up: dict[TopicPartition, int] = {}
        """When each partition was last seen to have no more records, in µs since 1970."""
        self.most_partition_bytes = PARTITION_BYTES
        """How much of each a fetch may take, where it has too few partitions to fill it otherwise."""
        self._requests: dict[int, asyncio.Task[tuple[Any, dict[TopicPartition, int], int]]] = {}
        self._rotation = 0

    def lag(self) -> dict[TopicPartition, int]:
        return {at: max(self.ends.get(at, 0) - position, 0) for at, position in self.positions.items()}

    def forget(self, partitions: Collection[TopicPartition]) -> None:
        for partition in list(partitions):
            for known in (self.positions, self.ends, self.caught_up):
                known.pop(partition, None)

    def leader(self, partition: TopicPartition) -> int | None:
        leader = self.client.cluster.leader_for_partition(partition)
        return None if leader == -1 else leader

    async def fetch(
        self,
        partitions: Collection[TopicPartition],
        interrupt: asyncio.Future[None] | None = None,
        wait: bool = True,
    ) -> list[Batch]:
        """The records from the brokers that answer first. Other requests stay open for the next call.

        It waits up to a second for records, unless `interrupt` completes. Without `wait`, it takes only the
        answers that have come, and asks again at once so that the next call has some too.
        """
        self._ask(partitions)
        waits: list[asyncio.Future[Any]] = [*self._requests.values()]
        waits.append(interrupt or asyncio.get_running_loop().create_future())
        await asyncio.wait(waits, timeout=wait * 1.2 * _WAIT_MS / 1000, return_when=asyncio.FIRST_COMPLETED)
        batches: list[Batch] = []
        size = 0
        for node in [node for node, request in self._requests.items() if request.done()]:
            response, offsets, asked = self._requests.pop(node).result()
            for topic, answers in response.topics if response else ():
                for number, *answer in answers:
                    partition = TopicPartition(topic, number)
                    current = partition in partitions and self.positions.get(partition) == offsets[partition]
                    if current and size < _UNPACKED_BYTES:
                        for batch in self._take(partition, answer, asked):
                            batches.append(batch)
                            size += len(batch.data)
                    elif current and not answer[0]:  # its records are fetched again, but its lag is known now
                        self.ends[partition] = answer[1]
        if not wait:
            self._ask(partitions)
        return batches

    def _ask(self, partitions: Collection[TopicPartition]) -> None:
        """Send a request to each leader that has none open."""
        wanted: dict[int | None, dict[TopicPartition, int]] = defaultdict(dict)
        for partition in partitions:
            if partition in self.positions:
                wanted[self.leader(partition)][partition] = self.positions[partition]
        if wanted.pop(None, None):
            self.client.force_metadata_update()
        for node, offsets in wanted.items():
            if node is not None and node not in self._requests:
                self._requests[node] = asyncio.create_task(self._request(node, offsets))

    async def _request(
        self, node: int, offsets: dict[TopicPartition, int]
    ) -> tuple[Any, dict[TopicPartition, int], int]:
        # A broker fills its answer in the order asked, so each partition is put first in rotation.
        order = sorted(offsets)
        size = min(max(_FETCH_BYTES // len(order), PARTITION_BYTES), self.most_partition_bytes)
        self._rotation += _FETCH_BYTES // size
        front = self._rotation % len(order)
        topics = defaultdict(list)
        for partition in order[front:] + order[:front]:
            topics[partition.topic].append((partition.partition, offsets[partition], size))
        asked, response = now(), None
        with suppress(errors.KafkaError):  # the health monitor reports an outage
            request = FetchRequest(_WAIT_MS, 1, _FETCH_BYTES, _READ_COMMITTED, list(topics.items()))
            response = await self.client.send(node, request)
        if not response or any(answer[1] for _, answers in response.topics for answer in answers):
            self.client.force_metadata_update()
            await asyncio.sleep(_BACKOFF_SECONDS)
        return response, offsets, asked

    def _take(self, partition: TopicPartition, answer: list[Any], asked: int) -> list[Batch]:
        code, end, _, *middle, data = answer
        if code:
            error = errors.for_code(code)
            if error in (errors.OffsetOutOfRangeError, errors.UnknownTopicOrPartitionError):
                self.forget([partition])
            elif not error.retriable and error is not errors.ReplicaNotAvailableError:
                raise OffkilterError(f"cannot read {partition.topic}: {error()}")
            return []
        batches = []
        if data:
            aborted = next((field for field in middle if isinstance(field, list)), ())
            batch, self.positions[partition] = unpack(partition, data, self.positions[partition], aborted)
            batches = [batch] if batch or batch.skipped else []
        self.ends[partition] = end
        if self.positions[partition] >= end:
            self.caught_up[partition] = asked
        return batches
