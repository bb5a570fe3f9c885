"""Frames for samples that go straight to the readings topic, with no source topic before it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.ingest.catalog import Catalog, CopiesOf
from offkilter.agents.kafka.producer import MAX_RECORD_BYTES, ProducerRecord
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.kafka.topics import ensure_topics, needed_topics
from offkilter.agents.schemas import frames
from offkilter.agents.schemas.packed_keys import KeyList
from offkilter.agents.schemas.readings import Series
from offkilter.models.kernel import Floats, Ints, Records
from offkilter.models.options import MINUTE

_MAX_AHEAD = 10 * MINUTE  # as for a source topic by default


class Samples(NamedTuple):
    """Rows for frames, with the readings partition of each."""

    received: int
    """The number of samples, without the copies that groups get."""
    rows: Records
    partitions: NDArray[np.uint16]
    keys: KeyList
    """The catalog's series when the rows were made. It gets a new list when it is cleared."""


class SampleFramer:
    """Numbers series, and deals their samples out by device."""

    def __init__(self, topic: str, catalog: Catalog) -> None:
        self._topic, self.catalog = topic, catalog

    def number(self, series: Sequence[Series]) -> NDArray[np.int32]:
        """For series whose names are within the limits."""
        return np.array(self.catalog.add_all(series), np.int32)

    def samples(
        self, series: NDArray[np.int32], time: Ints, value: Floats, now: int, flags: int = 0
    ) -> Samples:
        """`series` has each sample's number. Rows are in order of time, which joins a device's metrics."""
        order = time.argsort(kind="stable")
        numbers = series[order]
        if self.catalog.has_copies:
            spans = self.catalog.spans(numbers).astype(np.int64)
            order, numbers = order.repeat(spans), numbers.repeat(spans)
            numbers += np.arange(len(numbers)) - (spans.cumsum() - spans).repeat(spans)
        rows = np.empty(len(order), frames.ROW)
        rows["key"], rows["time"], rows["value"] = numbers, time[order], value[order]
        rows["sent"], rows["position"], rows["origin"] = now, frames.NO_POSITION, 0
        rows["flags"] = flags | frames.AHEAD * (rows["time"] > now + _MAX_AHEAD)
        return Samples(len(series), rows, self.catalog.partitions(numbers), self.catalog.packed)

    def records(self, batches: Sequence[Samples]) -> Iterator[ProducerRecord]:
        """As few frames as hold these batches, in their order."""
        for _, group in groupby(batches, lambda batch: id(batch.keys)):
            _, row_parts, partition_parts, (keys, *_) = zip(*group, strict=True)
            rows = np.concatenate([part.view(np.uint8) for part in row_parts]).view(frames.ROW)
            order, partitions = np.arange(len(rows)), np.concatenate(partition_parts)
            for partition, frame in frames.encode_partitioned(
                [frames.NO_ORIGIN], keys, rows, order, partitions, MAX_RECORD_BYTES
            ):
                yield ProducerRecord(self._topic, None, frame, partition)


async def open_framer(settings: ClusterSettings, copies_of: CopiesOf) -> SampleFramer:
    """For the cluster's readings topic, which is made if it is missing."""
    name = settings.topic("readings")
    partitions = await ensure_topics(
        settings, [topic for topic in needed_topics(settings) if topic.name == name]
    )
    return SampleFramer(name, Catalog(partitions[name], "UTC", copies_of))
