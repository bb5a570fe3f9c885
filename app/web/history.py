"""A series' chart: its readings as read back from Kafka, and what a fresh engine makes of them."""

import asyncio
import contextlib
from datetime import datetime

import msgspec
import numpy as np

from offkilter.agents.derived.engine import engine_for
from offkilter.agents.engine.output import Output
from offkilter.agents.frames import ROW, Frame, decode, partition_of, to_readings
from offkilter.agents.readings import Readings, pack_series, unpack_series
from offkilter.agents.records import to_datetime
from offkilter.app.settings import Settings
from offkilter.app.web.archive import MIB, Archive
from offkilter.app.web.points import thin, to_points
from offkilter.models.kernel import Ints, Records

MOST_POINTS = 3000  # about two for each pixel of a wide screen

# Read before the readings that are shown, so that the band has settled where the chart begins.
_LEAD_IN = 2000

# Of all its device's readings, for a series that is computed from them.
_MOST_INPUTS = 200_000

# Of the device's partition, which other devices share. Reading it takes about half a second.
_BUDGET_BYTES = 64 * MIB


class Scored(msgspec.Struct):
    time: datetime
    value: float
    expected: float | None
    lower: float | None
    upper: float | None
    score: float | None
    scorers: dict[str, float | None]


class History(msgspec.Struct):
    points: list[Scored]
    readings: int
    """How many the points stand for."""
    more: bool
    """Whether a higher limit may find older ones."""
    complete: bool
    """Whether the band was worked out from all that the topic holds."""


async def read_history(settings: Settings, archive: Archive, device: str, metric: str, limit: int) -> History:
    derived = _is_derived(settings, device, metric)
    # A key is the device, the metric and the labels, packed one after another. An empty one is one byte.
    prefix = pack_series((device, "", ()))[:-2] if derived else pack_series((device, metric, ()))[:-1]
    partition = partition_of(device, await archive.partitions("readings"))
    keys: dict[bytes, int] = {}
    stretches = [np.zeros(0, ROW)]
    complete = True
    async with (
        archive.reader() as consumer,
        contextlib.aclosing(archive.backwards(consumer, "readings", partition, _BUDGET_BYTES)) as log,
    ):
        async for values, older in log:
            complete = not older
            stretches.append(await asyncio.to_thread(_pick, values, prefix, keys))
            if sum(map(len, stretches)) >= (_MOST_INPUTS if derived else limit + _LEAD_IN):
                break

    def score() -> History:
        rows = np.concatenate(stretches[::-1])
        readings = to_readings(list(keys), rows[np.argsort(rows["time"], kind="stable")])
        engine = engine_for(settings, alone=False)
        output = engine.process(readings, keep_scores=True)
        if not derived:
            return _chart(readings, output, np.arange(len(readings)), limit, complete)
        for computed, scored in engine.finish(keep_scores=True).derived:
            own = [
                place for place, key in enumerate(computed.keys) if unpack_series(key)[:2] == (device, metric)
            ]
            if own:  # the last period is still open, and the first may have been cut
                whole = np.flatnonzero(np.isin(computed.index, own))[int(not complete) : -1]
                return _chart(computed, scored, whole, limit, complete)
        return History([], 0, more=False, complete=complete)

    return await asyncio.to_thread(score)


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


def _chart(readings: Readings, output: Output, own: Ints, limit: int, complete: bool) -> History:
    """`own` has the positions of the series' readings."""
    shown = own[-limit:]
    points = to_points(readings, output.scores)
    kept = shown[thin(points[shown], MOST_POINTS)]
    scorers = {name: scores[kept].tolist() for name, scores in output.scorer_scores.items()}
    scored = [
        Scored(
            to_datetime(time),
            value,
            expected,
            lower,
            upper,
            score,
            {name: scorers[name][at] for name in scorers},
        )
        for at, (_, time, value, expected, lower, upper, score) in enumerate(points[kept].tolist())
    ]
    return History(scored, len(shown), more=len(own) > limit, complete=complete)
