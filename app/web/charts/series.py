"""A series' chart: its readings as read back from Kafka, and what a fresh engine makes of them.

Where a worker has recorded evidence, that takes the place of the fresh engine's band and score.
"""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from time import monotonic

import msgspec
import numpy as np
from numpy.typing import NDArray

from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.output import Output
from offkilter.agents.engine.rules import lines_of
from offkilter.agents.schemas.evidence import Evidence
from offkilter.agents.schemas.frames import HOLD, ROW, Frame, decode, partition_of, to_readings
from offkilter.agents.schemas.readings import Readings, pack_series, unpack_series
from offkilter.agents.schemas.records import to_datetime
from offkilter.agents.score.reorder_buffer import in_event_order
from offkilter.app.charts.points import POINT, thin, to_points
from offkilter.app.settings import Settings
from offkilter.app.web.charts.evidence import merge
from offkilter.app.web.history.evidence_index import EvidenceIndex
from offkilter.app.web.throttle import Throttle
from offkilter.app.web.topic_reader import MIB, TopicReader, backwards
from offkilter.models.kernel import Floats, Records
from offkilter.models.options import micros

MOST_POINTS = 3000  # about two for each pixel of a wide screen

# Read before the readings that are shown, so that the band has settled where the chart begins.
_LEAD_IN = 2000

# Of all its device's readings, for a series that is computed from them.
_MOST_INPUTS = 200_000

# Of the device's partition, which other devices share.
_BUDGET_BYTES = 64 * MIB

# Charts are kept, so that refreshing one reads and scores only what is new. A reading takes about 170 bytes.
_MOST_KEPT, _MOST_KEPT_READINGS = 32, 850_000

# A chart that has been thinned hardly changes with a few more readings, so it is made again less often.
_REUSE_SECONDS = 15

_READINGS_A_TURN, _FRAMES_A_TURN = 1000, 100  # a few milliseconds of work


class Scored(msgspec.Struct, gc=False):
    """One reading with its band and scores."""

    time: datetime
    value: float
    expected: float | None
    lower: float | None
    upper: float | None
    score: float | None
    scorers: dict[str, float | None]
    recorded: bool
    """Whether the band and score are those that the worker had."""


class SeriesChart(msgspec.Struct):
    """The reply of `GET /api/series/history`."""

    points: list[Scored]
    readings: int
    """How many the points stand for."""
    more: bool
    """Whether a higher limit may find older ones."""
    complete: bool
    """Whether the band was worked out from all that the topic holds."""
    transform: str | None


@dataclass
class _Replay:
    """The rows of one chart, out of a run of the log that ends at `end`, and their scores so far."""

    end: int = 0
    complete: bool = True
    keys: dict[bytes, int] = field(default_factory=dict)
    rows: Records = field(default_factory=lambda: np.zeros(0, ROW))
    engine: Engine | None = None
    points: Records = field(default_factory=lambda: np.zeros(0, POINT))
    scorers: dict[str, Floats] = field(default_factory=dict)
    transform: str | None = None
    chart: SeriesChart | None = None
    reuse_until: float = 0


class SeriesCharts:
    """Makes the charts, in turns that are short enough not to delay scoring."""

    def __init__(
        self,
        current: Callable[[], Settings],
        topic_reader: TopicReader,
        evidence: EvidenceIndex,
        throttle: Throttle,
    ) -> None:
        self._current = current
        self._topic_reader, self._evidence, self._throttle = topic_reader, evidence, throttle
        self._kept: dict[tuple[str, str, int], asyncio.Task[_Replay]] = {}

    @property
    def _settings(self) -> Settings:
        return self._current().without_forecasts()

    async def read(self, device: str, metric: str, limit: int, latest: Evidence | None) -> SeriesChart:
        """`latest` has the series' last readings as the worker scored them."""
        replay = await asyncio.shield(self._refresh(device, metric, limit))
        if replay.chart and monotonic() < replay.reuse_until:
            return replay.chart
        points, scorers = replay.points[-limit:], {name: own[-limit:] for name, own in replay.scorers.items()}
        evidence = [latest] if latest else []
        if len(points):
            await self._evidence.catch_up(device)
            span = int(points["time"].min()), int(points["time"].max())
            evidence += await self._evidence.read(device, metric, *span)
        # This is all NumPy, which lets go of the GIL for long arrays.
        thinned = await asyncio.to_thread(_thin, points, scorers, merge(evidence, replay.transform == "rate"))
        async with self._throttle.turn():
            shown = _to_scored(*thinned)
        chart = SeriesChart(shown, len(points), len(replay.points) > limit, replay.complete, replay.transform)
        if len(points) > MOST_POINTS:
            replay.chart, replay.reuse_until = chart, monotonic() + _REUSE_SECONDS
        return chart

    async def close(self) -> None:
        for task in self._kept.values():
            task.cancel()
        await asyncio.gather(*self._kept.values(), return_exceptions=True)

    def _refresh(self, device: str, metric: str, limit: int) -> asyncio.Task[_Replay]:
        """The work outlives a request that times out, so that the next request can use it."""
        task = self._kept.pop((device, metric, limit), None)
        if task is None or task.done():
            known = task.result() if task and not task.exception() else _Replay()
            if task is None or monotonic() >= known.reuse_until:
                task = asyncio.create_task(self._extend(known, device, metric, limit))
        self._kept[device, metric, limit] = task
        idle = [key for key, each in self._kept.items() if each.done()]
        while idle and (len(self._kept) > _MOST_KEPT or self._kept_readings() > _MOST_KEPT_READINGS):
            del self._kept[idle.pop(0)]
        return task

    def _kept_readings(self) -> int:
        return sum(
            len(each.result().rows) for each in self._kept.values() if each.done() and not each.exception()
        )

    async def _extend(self, known: _Replay, device: str, metric: str, limit: int) -> _Replay:
        derived = _is_derived(self._settings, device, metric)
        # A key is the device, the metric and the labels, packed one after another. An empty one is one byte.
        prefix = pack_series((device, "", ()))[:-2] if derived else pack_series((device, metric, ()))[:-1]
        wanted = _MOST_INPUTS if derived else limit + _LEAD_IN
        known, new = await self._read_new(known, device, prefix, wanted)
        if not len(new):
            return known
        overtaken = (
            len(known.rows) and (new["flags"] & HOLD).any() and new["time"].min() < known.rows["time"].max()
        )
        rows = np.concatenate([known.rows, new])
        replay = _Replay(known.end, known.complete and len(rows) <= wanted, known.keys, rows[-wanted:].copy())
        if known.engine and not derived and not overtaken:
            replay.engine, replay.points, replay.scorers = known.engine, known.points, known.scorers
        else:
            new = replay.rows
        async with self._throttle.turn():
            engine = replay.engine = replay.engine or Engine(self._settings, partitioned=True)
            readings = to_readings(list(replay.keys), self._in_scoring_order(new))
        batches = []
        for start in range(0, len(readings), _READINGS_A_TURN):
            async with self._throttle.turn():
                some = readings[start : start + _READINGS_A_TURN]
                batches.append((some, engine.process(some, keep_scores=True)))
        async with self._throttle.turn():
            if derived:
                batches = _own_periods(engine, device, metric, replay.complete)
            view = engine.describe(device, metric)
            replay.transform = view.transform if view else None
            self._append(replay, batches, wanted)
        return replay

    async def _read_new(
        self, known: _Replay, device: str, prefix: bytes, wanted: int
    ) -> tuple[_Replay, Records]:
        """The rows since `known` was read. If they do not adjoin it, an empty replay replaces it."""
        partition = partition_of(device, await self._topic_reader.partitions("readings"))
        async with self._topic_reader.reader() as consumer:
            held = await self._topic_reader.open(consumer, "readings", partition)
            if not held.start <= known.end <= held.stop:
                known = _Replay(held.start)
            picked, reached = [np.zeros(0, ROW)], held.stop
            async with contextlib.aclosing(
                backwards(consumer, range(known.end, reached), _BUDGET_BYTES)
            ) as log:
                async for values, reached in log:  # noqa: B007 - it is read after the loop
                    for start in reversed(range(0, len(values), _FRAMES_A_TURN)):
                        async with self._throttle.turn():
                            picked.append(_pick(values[start : start + _FRAMES_A_TURN], prefix, known.keys))
                    if sum(map(len, picked)) >= wanted:
                        break
        if reached != known.end:
            known = _Replay(complete=False, keys=known.keys)
        known.end = held.stop
        return known, np.concatenate(picked[::-1])

    def _in_scoring_order(self, rows: Records) -> Records:
        """The log's order without redeliveries, except for readings that the worker would have reordered."""
        by_source = np.lexsort((rows["key"], rows["time"], rows["position"]))
        same = [rows[name][by_source] for name in ("key", "time", "position")]
        repeats = by_source[1:][np.all([column[1:] == column[:-1] for column in same], axis=0)]
        rows = np.delete(rows, repeats) if len(repeats) else rows
        if not (rows["flags"] & HOLD).any():
            return rows
        lateness = max(micros(source.lateness) for source in self._settings.sources)
        return in_event_order(rows, np.zeros(len(rows), np.int64), np.full(len(rows), lateness))

    def _append(self, replay: _Replay, batches: list[tuple[Readings, Output]], most: int) -> None:
        """Add the points of these batches that have a place on the chart."""
        if not batches:
            return
        points = np.concatenate([to_points(readings, output.scores) for readings, output in batches])
        raw = np.concatenate([readings.value for readings, _ in batches])
        if replay.transform == "rate":  # until it was found to be a counter, its totals were scored
            points["value"][: np.argmax(np.isfinite(points["value"]) & (points["value"] != raw))] = np.nan
        for line in lines_of(self._settings.rules, unpack_series(batches[-1][0].keys[-1])):
            if line.source == "range":
                np.copyto(
                    points["value"],
                    raw,
                    where=raw > line.value if line.direction == "up" else raw < line.value,
                )
        kept, blank = np.isfinite(points["value"]), np.full(len(replay.points), np.nan)
        names = dict.fromkeys(
            [*replay.scorers, *(name for _, output in batches for name in output.scorer_scores)]
        )
        new = {
            name: np.concatenate([out.scores_of(name, len(own)) for own, out in batches]) for name in names
        }
        replay.scorers = {
            name: np.concatenate([replay.scorers.get(name, blank), new[name][kept]])[-most:] for name in names
        }
        replay.points = np.concatenate([replay.points, points[kept]])[-most:]


def _is_derived(settings: Settings, device: str, metric: str) -> bool:
    return any(each.metric == metric for each in settings.derived) or any(
        device.startswith(f"{group.name}/") if group.by else device == group.name for group in settings.groups
    )


def _pick(values: list[bytes], prefix: bytes, keys: dict[bytes, int]) -> Records:
    """The rows whose keys start so, renumbered as in `keys`."""
    picked = [np.zeros(0, ROW)]
    for value in values:
        if prefix in value and isinstance(frame := decode(value), Frame):
            numbers = [
                keys.setdefault(key, len(keys)) if key.startswith(prefix) else -1 for key in frame.keys
            ]
            rows = np.frombuffer(frame.rows, ROW)
            renumbered = np.array(numbers, np.int32)[rows["key"]]
            rows = rows[renumbered >= 0]
            rows["key"] = renumbered[renumbered >= 0]
            picked.append(rows)
    return np.concatenate(picked)


def _own_periods(engine: Engine, device: str, metric: str, complete: bool) -> list[tuple[Readings, Output]]:
    """A derived series' readings with their scores, once the engine has had all its inputs."""
    for computed, scored in engine.finish(keep_scores=True).derived:
        own = [place for place, key in enumerate(computed.keys) if unpack_series(key)[:2] == (device, metric)]
        if own and scored.scores is not None:
            # The last period is still open, and the first may have been cut.
            whole = np.flatnonzero(np.isin(computed.index, own))[int(not complete) : -1]
            scorers = {name: scores[whole] for name, scores in scored.scorer_scores.items()}
            index, time, value = np.zeros(len(whole), np.int32), computed.time[whole], computed.value[whole]
            readings = Readings([computed.keys[own[-1]]], index, time, value, time)
            return [(readings, Output(scores=scored.scores[whole], scorer_scores=scorers))]
    return []


def _thin(
    points: Records, scorers: dict[str, Floats], evidence: Records
) -> tuple[Records, NDArray[np.bool_], dict[str, Floats]]:
    """The points to show, whether each is from the evidence, and each scorer's scores of them."""
    points, recorded = points.copy(), np.zeros(len(points), bool)
    differs = recorded.copy()
    if len(evidence):
        nearest = np.searchsorted(evidence["time"], points["time"]).clip(max=len(evidence) - 1)
        recorded = evidence["time"][nearest] == points["time"]
        own = evidence[nearest[recorded]]
        differs[recorded] = ~np.isclose(own["score"], points["score"][recorded], rtol=1e-3)
        for name in "expected", "lower", "upper", "score":
            points[name][recorded] = own[name]
    kept = thin(points, MOST_POINTS)
    # Evidence does not have each scorer's score, and the fresh engine's must not contradict it.
    agreeing = {name: np.where(differs[kept], np.nan, scores[kept]) for name, scores in scorers.items()}
    return points[kept], recorded[kept], agreeing


def _to_scored(points: Records, recorded: NDArray[np.bool_], scorers: dict[str, Floats]) -> list[Scored]:
    rows = zip(
        points.tolist(), recorded.tolist(), *(scores.tolist() for scores in scorers.values()), strict=True
    )
    return [
        Scored(
            to_datetime(time),
            value,
            expected,
            lower,
            upper,
            score,
            dict(zip(scorers, own, strict=True)),
            known,
        )
        for (_, time, value, expected, lower, upper, score), known, *own in rows
    ]
