"""Produces readings to a source topic as a device would, for `send`, `simulate` and the demo."""

import asyncio
import logging
from collections.abc import Iterable
from typing import NoReturn

import msgspec
import numpy as np

from offkilter.agents.kafka.producer import Producer, ProducerRecord, partition_for
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.kafka.topics import ensure_topics, source_topic
from offkilter.agents.schemas.readings import Readings, unpack_series
from offkilter.agents.schemas.records import to_json
from offkilter.app.simulator.fleet import Fleet
from offkilter.models.errors import OffkilterError

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_MOST_READINGS = 100_000  # of a fleet in one write


class _Message(msgspec.Struct, omit_defaults=True, gc=False):
    device: str
    metric: str
    value: float
    time: str
    labels: dict[str, str] | None = None


def native_topic(settings: ClusterSettings) -> str:
    if topic := settings.native_topic:
        return topic
    raise OffkilterError("no source names a topic in the native format, so there is nowhere to send readings")


async def send(settings: ClusterSettings, topic: str, batches: Iterable[Readings]) -> int:
    """Returns the number of readings, once all are acknowledged."""
    partitions = (await ensure_topics(settings, [source_topic(topic)]))[topic]
    known: dict[bytes, tuple[str, str, dict[str, str] | None, bytes, int]] = {}
    count = 0
    async with Producer(settings) as producer:
        for readings in batches:
            keys = list(map(readings.keys.__getitem__, readings.index.tolist()))
            for packed in set(keys) - known.keys():
                device, metric, labels = unpack_series(packed)
                key = device.encode()
                known[packed] = device, metric, dict(labels) or None, key, partition_for(key, partitions)
            times = readings.time.astype("datetime64[us]")
            stamps = np.datetime_as_string(times, "us" if (readings.time % 1_000_000).any() else "s", "UTC")
            await producer.write(
                ProducerRecord(topic, key, to_json(_Message(device, metric, value, time, labels)), partition)
                for (device, metric, labels, key, partition), value, time in zip(
                    map(known.__getitem__, keys), readings.value.tolist(), stamps.tolist(), strict=True
                )
            )
            count += len(readings)
    return count


async def feed(settings: ClusterSettings, fleet: Fleet) -> NoReturn:
    """Send what a live fleet has reported so far, then keep up with it."""
    topic = native_topic(settings)
    await ensure_topics(settings, [source_topic(topic)])
    log.info("Sending the readings of %d simulated series to %s", len(fleet.series), topic)
    most = max(_MOST_READINGS // len(fleet.series), 1)
    async with Producer(settings) as producer:
        while True:
            if steps := min(fleet.due(), most):
                await producer.write(
                    ProducerRecord(topic, key, value) for key, value in fleet.messages(steps)
                )
            else:
                await asyncio.sleep(_TICK_SECONDS)
