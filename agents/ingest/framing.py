"""Decodes the messages of one fetch, and packs their readings into frames for the readings topic."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

import numpy as np
from aiokafka import TopicPartition
from numpy.typing import NDArray

from offkilter.agents.formats.base import Decoded, Messages
from offkilter.agents.formats.limits import MAX_READINGS_PER_MESSAGE
from offkilter.agents.ingest.catalog import REFUSED, Catalog, CatalogFullError
from offkilter.agents.ingest.cursors import Cursor
from offkilter.agents.ingest.fastpath.reader import FastPath, NumberedReadings
from offkilter.agents.ingest.timestamps import UNSET, sent_times
from offkilter.agents.kafka.batch import Batch
from offkilter.agents.kafka.producer import MAX_RECORD_BYTES
from offkilter.agents.kafka.rejection import rejected_message
from offkilter.agents.kafka.settings import Source
from offkilter.agents.schemas import frames
from offkilter.agents.schemas.frames import AHEAD, BACKFILL, DOUBTFUL, HOLD, ORDINAL_BITS
from offkilter.agents.schemas.rejected import Rejected
from offkilter.models.kernel import Floats, Ints, Records, kernel
from offkilter.models.options import micros

log = logging.getLogger(__name__)

# Messages decoded at once: enough to hide a call's fixed cost, few enough for their objects to stay in cache.
_CHUNK = 4096

Decode = Callable[[Messages], Awaitable[Decoded]]
Write = Callable[[Iterator[tuple[int, bytes]]], Awaitable[object]]


class Framer:
    """Collects the readings of one fetch with `add`. `frames` then groups them by readings partition."""

    def __init__(
        self, catalog: Catalog, cursors: Mapping[TopicPartition, Cursor], now: int, write_early: Write
    ) -> None:
        """`write_early` takes the frames gathered so far, when the catalog fills up in mid-fetch."""
        self._write_early = write_early
        self.rejected: list[Rejected] = []
        self.count = 0
        self.held: dict[TopicPartition, int] = {}
        """The partitions that gave readings to be reordered, each with its watermark from before."""
        self._catalog, self._cursors, self._now = catalog, cursors, now
        self._origins: list[frames.Origin] = []
        self._rows: list[Records] = []

    async def add(self, source: Source, batches: list[Batch], spread: bool, decode: Decode) -> None:
        """Decode batches of one topic and advance their watermarks. `spread`: it has several partitions."""
        joined, first_origin = Batch.join(batches), len(self._origins)
        cursors = {at: cursor for at, cursor in self._cursors.items() if at.topic == joined.partition.topic}
        watermarks = {batch.partition: cursors[batch.partition].watermark for batch in batches}
        scattered = not source.keyed or any(cursor.scattered for cursor in cursors.values())
        hold_all = bool(source.lateness) or (spread and scattered)
        shared = np.empty(len(joined), frames.ROW)  # what the readings of a message have in common
        start = 0
        for batch in batches:
            held = np.full(len(batch), True) if hold_all else batch.keyless & spread
            self._message_rows(source, batch, held, shared[start : start + len(batch)])
            if held.any():
                self.held[batch.partition] = watermarks[batch.partition]
            start += len(batch)
        start, size = 0, _CHUNK
        while start < len(joined):
            chunk, common = joined[start : start + size], shared[start : start + size]
            try:
                fast_path = self._catalog.fast_path(source.expression, source.format)
                found = await self._read(fast_path, chunk, common, decode)
            except CatalogFullError:  # names can take far more room than the messages that hold them
                size = size if self._rows else max(len(chunk) // 2, 1)
                await self._write_early(self.frames())
                self._rows.clear()
                self._catalog.clear()
                continue
            start += len(chunk)
            if spread and not hold_all and self._finds_scattering(chunk, common, found):
                log.info("The keys of %s scatter its series, so it will be reordered", chunk.partition.topic)
                hold_all, self.held = True, self.held | watermarks
                for cursor in cursors.values():
                    cursor.scattered = True
                for rows in shared, *self._rows:
                    rows["flags"][rows["origin"] >= first_origin] |= HOLD
            if self._catalog.has_copies:
                found = self._with_copies(found, chunk, common)
            rows = np.empty(len(found.message), frames.ROW)
            _fill(rows, common, *found)
            self._rows.append(rows)
            self.count += len(rows)

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Each frame with its readings partition. Its readings are in the order of their sent times."""
        if not self._rows:
            return
        rows = np.concatenate([rows.view(np.uint8) for rows in self._rows]).view(frames.ROW)
        order = rows["sent"].argsort(kind="stable")
        partitions = self._catalog.partitions(rows["key"])
        yield from frames.encode_partitioned(
            self._origins, self._catalog.packed, rows, order, partitions, MAX_RECORD_BYTES
        )

    def _message_rows(self, source: Source, batch: Batch, held: NDArray[np.bool_], rows: Records) -> None:
        """Fill in a row for each message. Its `time` is the latest that its readings can plausibly have."""
        cursor = self._cursors[batch.partition]
        timestamps = np.minimum(batch.timestamps, self._now // 1000).clip(0) * 1000
        sent, doubtful, cursor.watermark = sent_times(timestamps, cursor.watermark)
        limits = cursor.history_end, self._now, micros(source.max_ahead)
        _fill_common(rows, batch.records, timestamps, sent, doubtful, held, len(self._origins), *limits)
        self._origins.append(
            frames.Origin(batch.partition.topic, batch.partition.partition, cursor.generation)
        )

    def _finds_scattering(self, messages: Batch, common: Records, found: NumberedReadings) -> bool:
        partitions = np.array([origin.partition for origin in self._origins])
        return self._catalog.key_check.finds_scattering(
            messages, common, partitions, found.message, found.key
        )

    async def _read(
        self, fast_path: FastPath, messages: Batch, common: Records, decode: Decode
    ) -> NumberedReadings:
        """Use the fast path, and decode in full only the messages that it leaves."""
        found, others, unconfirmed = await fast_path.read(messages)
        if not len(others):
            return found
        rest, rejected = await self._decode(messages[others], common[others], decode)
        rest = rest._replace(message=others[rest.message])
        fast_path.confirm(unconfirmed, rest, others[rejected])
        if not len(found.message):
            return rest
        pairs: Iterator[Any] = zip(found, rest, strict=True)
        both = NumberedReadings._make(np.concatenate(pair) for pair in pairs)
        return both.take(both.message.argsort(kind="stable"))

    async def _decode(
        self, messages: Batch, common: Records, decode: Decode
    ) -> tuple[NumberedReadings, list[int]]:
        """The readings, and the positions of the messages that were rejected in whole or in part."""
        decoded = await decode(messages)
        numbers, misnamed = self._catalog.number(decoded)
        found, unreadable = (
            NumberedReadings(decoded.message, numbers, decoded.time, decoded.value),
            dict(decoded.rejected),
        )
        if misnamed:
            found = found.take(np.flatnonzero(numbers != REFUSED))
        rejected = sorted(unreadable.keys() | misnamed.keys())
        partly_read = set(found.message.tolist()) if rejected else set()
        for at in rejected:
            reason = "partial" if at in partly_read else "unreadable" if at in unreadable else "bad_name"
            detail = "; ".join(filter(None, (unreadable.get(at), misnamed.get(at))))
            self._reject(messages, common, at, reason, detail)
        return found, rejected

    def _with_copies(self, found: NumberedReadings, messages: Batch, common: Records) -> NumberedReadings:
        """After each reading of a group's member, insert a copy for each of its groups."""
        spans = self._catalog.spans(found.key).astype(np.int64)
        excess = np.bincount(found.message, spans) > MAX_READINGS_PER_MESSAGE
        for at in np.flatnonzero(excess).tolist():
            cause = f"with copies for groups, it is past the limit of {MAX_READINGS_PER_MESSAGE} readings"
            self._reject(messages, common, at, "unreadable", cause)
        spans[excess[found.message]] = 0
        originals = np.arange(len(spans)).repeat(spans)
        found = found.take(originals)
        found.key[:] += np.arange(len(originals)) - (spans.cumsum() - spans)[originals]
        return found

    def _reject(self, messages: Batch, common: Records, at: int, reason: str, detail: str) -> None:
        origin = self._origins[common["origin"][at]]
        self.rejected.append(rejected_message(origin.topic, origin.partition, messages, at, reason, detail))


@kernel
def _fill_common(
    rows: Records,
    messages: Records,
    timestamps: Ints,
    sent: Ints,
    doubtful: NDArray[np.bool_],
    held: NDArray[np.bool_],
    origin: int,
    history_end: int,
    now: int,
    max_ahead: int,
) -> None:
    for at in range(len(rows)):
        row = rows[at]
        row.sent, row.origin, row.position = sent[at], origin, messages[at].offset << ORDINAL_BITS
        row.time = (now if timestamps[at] < UNSET else max(timestamps[at], sent[at])) + max_ahead
        row.flags = HOLD * held[at] + BACKFILL * (sent[at] < history_end) + DOUBTFUL * doubtful[at]


@kernel
def _fill(
    rows: Records, common: Records, message: Ints, key: NDArray[np.int32], time: Ints, value: Floats
) -> None:
    """Make a row for each reading, from the row of its message in `common`."""
    ordinal = 0
    for at in range(len(rows)):
        ordinal = ordinal + 1 if at and message[at] == message[at - 1] else 0
        rows[at] = common[message[at]]
        row = rows[at]
        row.flags |= AHEAD * (time[at] > row.time)
        row.key, row.time, row.value = key[at], time[at], value[at]
        row.position += ordinal
