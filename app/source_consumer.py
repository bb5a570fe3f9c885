"""Reads a source topic's history. The consumer is in no group, so no worker's offsets move."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors

from offkilter.agents.kafka.security import connection
from offkilter.agents.kafka.settings import Source
from offkilter.agents.kafka.topics import administer, count_partitions
from offkilter.agents.schemas.readings import Readings, Series, pack_series
from offkilter.app.cli.printing import counted, warn
from offkilter.app.files.progress import progress
from offkilter.app.settings import Settings
from offkilter.models.errors import OffkilterError
from offkilter.models.kernel import Ints

MOST_MESSAGES = 3_000_000
"""Only the latest this many are read, shared between the partitions in proportion to what they hold."""
FETCH_TIMEOUT = 60
"""Seconds to wait for a message while some are still to come."""


@dataclass(frozen=True)
class _Messages:
    records: Sequence[ConsumerRecord]

    @property
    def values(self) -> list[bytes]:
        return [record.value or b"" for record in self.records]

    @property
    def timestamps(self) -> Ints:
        return np.array([record.timestamp for record in self.records], np.int64)

    def key(self, position: int) -> bytes | None:
        return self.records[position].key

    def headers(self, position: int) -> Sequence[tuple[str, bytes | None]]:
        return self.records[position].headers


async def read_topic(settings: Settings, topic: str, since: timedelta | None) -> Readings:
    """The topic's readings so far, in order of time. The format is its source's, or else native JSON."""
    listed = re.match(settings.source_expression, topic)
    source = settings.source_of(topic) if listed else Source.model_construct()
    numbers: dict[Series, int] = {}
    parts, rejected, cause = [], 0, ""
    async for records in _fetch(settings, topic, since):
        decoded = await source.format.decode(_Messages(records), settings.timezone)
        index = np.array([numbers.setdefault(series, len(numbers)) for series in decoded.series], np.int32)
        parts.append((index, decoded.time, decoded.value))
        rejected += len(decoded.rejected)
        cause = cause or next((reason for _, reason in decoded.rejected), "")
    if rejected:
        warn(f"{topic}: left out {counted(rejected, 'message')} that cannot be read; the first: {cause}")
    if not numbers:
        raise OffkilterError(f"the topic {topic} has no readings{' in that time' if since else ''}")
    index, times, values = map(np.concatenate, zip(*parts, strict=True))
    readings = Readings([pack_series(series) for series in numbers], index, times, values, times)
    return readings[np.argsort(times, kind="stable")]


async def _fetch(
    settings: Settings, topic: str, since: timedelta | None
) -> AsyncIterator[list[ConsumerRecord]]:
    async with administer(settings) as admin:
        counts = await count_partitions(admin, [topic])
    if topic not in counts:
        raise OffkilterError(f"the topic {topic} does not exist, or may not be described")
    options = {
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
    }
    try:
        async with AIOKafkaConsumer(**connection(settings), **options) as consumer:
            ends, total = await _seek(
                consumer, [TopicPartition(topic, n) for n in range(counts[topic])], since
            )
            with progress(f"Reading {topic}") as show:
                while left := {
                    at: n for at, end in ends.items() if (n := end - await consumer.position(at)) > 0
                }:
                    show(1 - sum(left.values()) / total)
                    for at, records in (await _next(consumer, left, ends)).items():
                        yield [record for record in records if record.offset < ends[at]]
    except (errors.KafkaError, TimeoutError) as error:
        raise OffkilterError(f"cannot read {topic}: {str(error) or 'the broker does not answer'}") from None


async def _seek(
    consumer: AIOKafkaConsumer, partitions: list[TopicPartition], since: timedelta | None
) -> tuple[dict[TopicPartition, int], int]:
    """Go to where reading starts. Returns where it ends, and how many offsets lie between."""
    consumer.assign(partitions)
    starts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
    if since:
        moment = max(int(1000 * (time.time() - since.total_seconds())), 0)
        found = await consumer.offsets_for_times(dict.fromkeys(partitions, moment))
        starts = {at: first.offset if (first := found.get(at)) else ends[at] for at in partitions}
    total = sum(max(ends[at] - starts[at], 0) for at in partitions)
    if total > MOST_MESSAGES:
        warn(f"{partitions[0].topic}: only the latest {MOST_MESSAGES:,} of {total:,} messages are read")
    for at in partitions:
        consumer.seek(
            at, ends[at] - max(ends[at] - starts[at], 0) * MOST_MESSAGES // max(total, MOST_MESSAGES)
        )
    return ends, min(total, MOST_MESSAGES)


async def _next(
    consumer: AIOKafkaConsumer, left: dict[TopicPartition, int], ends: dict[TopicPartition, int]
) -> dict[TopicPartition, list[ConsumerRecord]]:
    """Some records, or none if a partition moves on without any, as it does past a transaction's end."""
    async with asyncio.timeout(FETCH_TIMEOUT):
        while not (fetched := await consumer.getmany(*left, timeout_ms=500, max_records=20_000)):
            if any([ends[at] - await consumer.position(at) != count for at, count in left.items()]):
                break
    return fetched
