"""From a source's messages to the rows of frames."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
from aiokafka import TopicPartition

from offkilter.agents import frames
from offkilter.agents.formats.base import Decoded, Messages
from offkilter.agents.formats.limits import fault_in
from offkilter.agents.ingest.catalog import FAULTY, Catalog
from offkilter.agents.ingest.cursors import Cursor
from offkilter.agents.kafka.batch import Batch
from offkilter.agents.kafka.producer import MAX_RECORD_BYTES
from offkilter.agents.kafka.settings import Source
from offkilter.agents.records import identify, to_datetime
from offkilter.agents.rejected import MAX_KEY_BYTES, MAX_ORIGINAL_BYTES, Rejected
from offkilter.models.kernel import Ints, Records
from offkilter.models.options import micros

# Messages decoded at once: enough to hide a call's fixed cost, few enough for their objects to stay in cache.
_CHUNK = 4096


class _Joined:
    """Several batches of one topic, as one list of messages."""

    def __init__(self, batches: list[Batch]) -> None:
        self.batches = batches
        self.values = list(chain.from_iterable(batch.values for batch in batches))
        self.timestamps = np.concatenate([batch.timestamps for batch in batches])
        self.sizes = [len(batch) for batch in batches]
        self._starts = np.cumsum([0, *self.sizes])

    def find(self, position: int) -> tuple[Batch, int]:
        number = int(self._starts.searchsorted(position, "right")) - 1
        return self.batches[number], position - int(self._starts[number])


class _Chunk:
    def __init__(self, joined: _Joined, start: int) -> None:
        self._joined, self._start = joined, start
        self.values = joined.values[start : start + _CHUNK]
        self.timestamps = joined.timestamps[start : start + _CHUNK]

    def key(self, position: int) -> bytes | None:
        batch, at = self._joined.find(self._start + position)
        return batch.key(at)

    def headers(self, position: int) -> Sequence[tuple[str, bytes | None]]:
        batch, at = self._joined.find(self._start + position)
        return batch.headers(at)


class Framer:
    """Gathers the readings of one fetch, then deals them out by device."""

    def __init__(self, catalog: Catalog, cursors: Mapping[TopicPartition, Cursor], now: int) -> None:
        self.rejected: list[Rejected] = []
        self.count = 0
        self._catalog, self._cursors, self._now = catalog, cursors, now
        self._origins: list[frames.Origin] = []
        self._rows: list[Records] = []

    async def add(
        self,
        source: Source,
        batches: list[Batch],
        spread: bool,
        decode: Callable[[Messages], Awaitable[Decoded]],
    ) -> None:
        """Decode batches of one topic, and move their marks. `spread` says it has several partitions."""
        joined = _Joined(batches)
        shared = np.empty(len(joined.values), frames.ROW)  # what the readings of a message have in common
        for batch, rows in zip(batches, np.split(shared, np.cumsum(joined.sizes[:-1])), strict=True):
            self._describe(source, batch, spread, rows)
        for start in range(0, len(shared), _CHUNK):
            decoded = await decode(_Chunk(joined, start))
            message = decoded.message + start
            rows = shared.take(message)
            rows["time"], rows["value"] = decoded.time, decoded.value
            rows["key"] = self._catalog.number(decoded.series)
            rows["position"] += _ordinals(message)
            for at, cause in decoded.rejected:
                self._reject_message(joined, start + at, "unreadable", cause)
            faulty = rows["key"] == FAULTY
            ahead = decoded.time > self._now + micros(source.max_ahead)
            if faulty.any() or ahead.any():
                culprits = dict(zip(message[faulty].tolist(), np.flatnonzero(faulty).tolist(), strict=True))
                for at, culprit in culprits.items():
                    cause = fault_in(decoded.series[culprit]) or "a name is not valid Unicode"
                    self._reject_message(joined, at, "bad_name", cause)
                void = np.isin(message, list(culprits))
                for at in np.flatnonzero(ahead & ~void).tolist():
                    self._reject_ahead(source, *decoded.series[at][:2], rows[at])
                rows = rows[~(void | ahead)]
            self._rows.append(rows)
            self.count += len(rows)

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Each with its readings partition. Source partitions are interleaved as their messages were sent."""
        if not self.count:
            return
        rows = np.concatenate([rows.view(np.uint8) for rows in self._rows]).view(frames.ROW)
        order = rows["sent"].argsort(kind="stable")
        partitions = self._catalog.partitions(rows["key"][order])
        rows = rows.take(order[partitions.argsort(kind="stable")])
        keys = self._catalog.packed
        numbers = np.zeros(len(keys), np.int32)
        start = 0
        for partition, size in enumerate(np.bincount(partitions).tolist()):
            if size:
                own = rows[start : start + size]
                for frame in frames.encode_frames(self._origins, keys, own, numbers, MAX_RECORD_BYTES):
                    yield partition, frame
                start += size

    def _describe(self, source: Source, batch: Batch, spread: bool, rows: Records) -> None:
        cursor = self._cursors[batch.partition]
        stamps = (
            np.minimum(batch.timestamps, self._now // 1000).clip(0) * 1000
        )  # a wild one must not move marks
        rows["sent"] = sent = np.maximum.accumulate(np.maximum(stamps, cursor.mark))
        cursor.mark = int(sent[-1])
        rows["position"] = batch.offsets << frames.ORDINAL_BITS
        rows["origin"] = len(self._origins)
        self._origins.append(frames.Origin(*batch.partition, cursor.generation))
        hold = bool(source.lateness) or (spread and (not source.keyed or batch.keyless))
        rows["flags"] = hold * frames.HOLD + (sent < cursor.history_end) * frames.BACKFILL

    def _reject_message(self, joined: _Joined, position: int, reason: str, detail: str) -> None:
        batch, at = joined.find(position)
        key, value, offset = batch.key(at), batch.values[at], int(batch.offsets[at])
        self.rejected.append(
            Rejected(
                id=identify(*batch.partition, offset, int(batch.timestamps[at])),
                reason=reason,
                detail=detail.encode(errors="replace").decode(),
                topic=batch.partition.topic,
                partition=batch.partition.partition,
                offset=offset,
                key=key and key[:MAX_KEY_BYTES],
                original=value[:MAX_ORIGINAL_BYTES],
                truncated=len(value) > MAX_ORIGINAL_BYTES or len(key or b"") > MAX_KEY_BYTES,
            )
        )

    def _reject_ahead(self, source: Source, device: str, metric: str, row: Records) -> None:
        origin, time, value = self._origins[row["origin"]], int(row["time"]), float(row["value"])
        self.rejected.append(
            Rejected(
                id=identify("ahead", device, metric, time, value),
                reason="ahead",
                detail=f"its time is further ahead of the clock than `max_ahead`, {source.max_ahead}",
                topic=origin.topic,
                partition=origin.partition,
                offset=int(row["position"]) >> frames.ORDINAL_BITS,
                device=device,
                metric=metric,
                time=to_datetime(time),
                value=value,
            )
        )


def _ordinals(message: Ints) -> Ints:
    """Each reading's place in its message."""
    places = np.arange(len(message))
    return places - np.maximum.accumulate(places * (np.diff(message, prepend=-1) != 0))
