"""Merges the readings of all source partitions into one order, and drops those that ingest wrote twice."""

from collections.abc import Sequence
from typing import cast

import msgspec
import numpy as np

from offkilter.agents.schemas.frames import HOLD, NO_POSITION, ROW, Frame, Origin, SourceProgress, Watermarks
from offkilter.agents.schemas.packed_keys import PackedKeys
from offkilter.agents.score.reorder_buffer import ReorderBuffer
from offkilter.models.kernel import Ints, Records, kernel
from offkilter.models.options import MINUTE

# A topic that no ingest worker has listed for this long is no longer a source.
_UNLISTED = MINUTE
_END_OF_TIME = 1 << 62


class MergerState(msgspec.Struct):
    """A `SourceMerger` in a checkpoint."""

    origins: list[Origin]
    seen: list[int]
    sources: dict[str, SourceProgress]
    listed: dict[str, int]
    held_keys: list[bytes]
    held_rows: bytes


class SourceMerger:
    """Keeps the highest position and the watermark of each source partition, and the reorder buffer."""

    def __init__(self, saved: MergerState | None = None) -> None:
        self.origins = saved.origins if saved else []
        """Every source partition seen so far. The `origin` of a returned row is an index into this."""
        self.buffer = ReorderBuffer()
        self._numbers = {origin: number for number, origin in enumerate(self.origins)}
        self._seen = np.array(saved.seen if saved else [], np.int64)
        """The highest position so far from each origin."""
        self._sources = saved.sources if saved else {}
        self._listed = saved.listed if saved else {}
        """When each source topic was last named in a `Watermarks` record."""
        if saved and saved.held_rows:
            self.buffer.add(saved.held_keys, np.frombuffer(saved.held_rows, ROW).copy())

    def save(self) -> MergerState:
        keys, rows = self.buffer.contents()
        return MergerState(
            self.origins, self._seen.tolist(), self._sources, self._listed, keys, rows.tobytes()
        )

    def add_frames(self, frames: list[Frame]) -> tuple[Sequence[bytes], Records, int]:
        """Returns the keys and rows to score now, and how many redelivered readings were dropped."""
        keys = PackedKeys.join([cast(PackedKeys, frame.keys) for frame in frames])
        rows = np.frombuffer(bytearray().join([frame.rows for frame in frames]), ROW)
        start = kept = flags = first_key = 0
        for frame in frames:
            numbers = np.array([self._number(origin) for origin in frame.origins], np.int64)
            end = start + len(frame.rows) // ROW.itemsize
            kept, own = _drop_redelivered(
                rows, start, end, kept, first_key, len(frame.keys), numbers, self._seen
            )
            start, flags, first_key = end, flags | own, first_key + len(frame.keys)
        repeats, rows = len(rows) - kept, rows[:kept]
        if flags & HOLD:
            held = rows["flags"] & HOLD > 0
            self.buffer.add(list(keys), rows.compress(held))
            rows = rows.compress(~held)
        return keys, rows, repeats

    def add_watermarks(self, watermarks: Watermarks) -> None:
        """Merge one worker's watermarks with the others'. None ever falls."""
        for topic, progress in watermarks.sources.items():
            self._listed[topic] = watermarks.time
            if known := self._sources.get(topic):
                for partition, watermark in known.watermarks.items():
                    progress.watermarks[partition] = max(
                        watermark, progress.watermarks.get(partition, watermark)
                    )
                progress.history_end = min(progress.history_end, known.history_end)
            self._sources[topic] = progress
        for topic in [topic for topic, time in self._listed.items() if time < watermarks.time - _UNLISTED]:
            del self._listed[topic], self._sources[topic]

    def release(self) -> tuple[list[bytes], Records]:
        """Take out of the reorder buffer the readings that the watermarks have passed."""
        sources = [self._sources.get(origin.topic) for origin in self.origins]
        lowest = {topic: _lowest_watermark(progress) for topic, progress in self._sources.items()}
        watermarks = np.array([lowest.get(origin.topic, _END_OF_TIME) for origin in self.origins])
        return self.buffer.release(
            watermarks, np.array([source.lateness if source else 0 for source in sources])
        )

    @property
    def watermark(self) -> int:
        """Every reading sent before this has been returned. It is 0 until each source partition has one."""
        sources = [source for source in self._sources.values() if source.partitions]
        return max(min((_lowest_watermark(source) - source.lateness for source in sources), default=0), 0)

    @property
    def history_end(self) -> int:
        return min((source.history_end for source in self._sources.values()), default=0)

    def _number(self, origin: Origin) -> int:
        if (number := self._numbers.get(origin)) is None:
            number = self._numbers[origin] = len(self.origins)
            self.origins.append(origin)
            self._seen = np.append(self._seen, -1)
        return number


def _lowest_watermark(progress: SourceProgress) -> int:
    return min(
        (progress.watermarks.get(number, 0) for number in range(progress.partitions)), default=_END_OF_TIME
    )


@kernel
def _drop_redelivered(
    rows: Records, start: int, end: int, kept: int, first_key: int, keys: int, origins: Ints, seen: Ints
) -> tuple[int, int]:
    """Move a frame's new rows to `rows[kept:]`, renumbered. Returns the new `kept` and their joined flags."""
    flags = 0
    for at in range(start, end):
        row = rows[at]
        if row.origin >= len(origins) or not 0 <= row.key < keys:
            continue
        if row.position == NO_POSITION or row.position > seen[origins[row.origin]]:
            row.origin = origins[row.origin]
            row.key += first_key
            seen[row.origin] = row.position
            flags |= row.flags
            if kept != at:
                rows[kept] = row
            kept += 1
    return kept, flags
