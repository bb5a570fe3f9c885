"""A series' chart: its readings as read back from Kafka, and what a fresh engine makes of them."""

import asyncio
import contextlib
from datetime import datetime

import msgspec
import numpy as np

from offkilter.agents.engine.engine import Engine
from offkilter.agents.frames import ROW, Frame, decode, partition_of, to_readings
from offkilter.agents.readings import pack_series
from offkilter.agents.records import to_datetime
from offkilter.app.settings import Settings
from offkilter.app.web.archive import MIB, Archive
from offkilter.app.web.points import thin, to_points
from offkilter.models.kernel import Records

MOST_POINTS = 3000  # about two for each pixel of a wide screen

# Read before the readings that are shown, so that the band has settled where the chart begins.
_LEAD_IN = 2000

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
    partition = partition_of(device, await archive.partitions("readings"))
    keys: dict[bytes, int] = {}
    stretches = [np.zeros(0, ROW)]
    older = False
    async with (
        archive.reader() as consumer,
        contextlib.aclosing(archive.backwards(consumer, "readings", partition, _BUDGET_BYTES)) as log,
    ):
        async for values, older in log:  # noqa: B007 - the last one is used below
            stretches.append(await asyncio.to_thread(_pick, values, device, metric, keys))
            if sum(map(len, stretches)) >= limit + _LEAD_IN:
                break
    rows = np.concatenate(stretches[::-1])
    return await asyncio.to_thread(_score, settings, list(keys), rows, limit, older)


def _pick(values: list[bytes], device: str, metric: str, keys: dict[bytes, int]) -> Records:
    """The rows of one series, with their keys renumbered as in `keys`. Its labels may vary."""
    prefix = pack_series((device, metric, ()))[:-1]
    picked = [np.zeros(0, ROW)]
    for value in values:
        if prefix in value and isinstance(frame := decode(value), Frame):
            rows = np.frombuffer(frame.rows, ROW)
            own = {place: key for place, key in enumerate(frame.keys) if key.startswith(prefix)}
            rows = rows[np.isin(rows["key"], list(own))] if len(own) != 1 else rows[rows["key"] == min(own)]
            rows["key"] = [keys.setdefault(own[place], len(keys)) for place in rows["key"].tolist()]
            picked.append(rows)
    return np.concatenate(picked)


def _score(settings: Settings, keys: list[bytes], rows: Records, limit: int, older: bool) -> History:
    readings = to_readings(keys, rows[np.argsort(rows["time"], kind="stable")])
    output = Engine(settings).process(readings, keep_scores=True)
    skipped = max(len(rows) - limit, 0)
    points = to_points(readings, output.scores)[skipped:]
    kept = thin(points, MOST_POINTS)
    scorers = {name: scores[skipped:][kept].tolist() for name, scores in output.scorer_scores.items()}
    scored = [
        Scored(
            to_datetime(time),
            value,
            expected,
            lower,
            upper,
            score,
            {name: each[at] for name, each in scorers.items()},
        )
        for at, (_, time, value, expected, lower, upper, score) in enumerate(points[kept].tolist())
    ]
    return History(scored, len(points), more=skipped > 0, complete=not older)
