"""Every incident on the anomalies topic, in SQLite."""

import contextlib
import hashlib
import json
import sqlite3
import zlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from offkilter.agents.schemas.records import Anomaly, to_datetime, to_json, to_micros
from offkilter.app.incident_summary import summarise
from offkilter.app.web.history.database import Database
from offkilter.app.web.history.follower import TopicRecord
from offkilter.app.web.incident_filter import IncidentFilter, searchable
from offkilter.app.web.throttle import Throttle
from offkilter.models.options import DAY, HOUR, MINUTE, SECOND, micros

_STILL_OPEN = 1 << 62  # as `ended`
_MOST_SORTED = 20_000  # matches; with more, it is quicker to walk the index by time than to sort them
_MOST_RANKED = 10  # labels or series in an overview
_MOST_BUCKETS = 60
_BUCKET_WIDTHS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY)
_WINDOW_BITS = -12  # of zlib: a record is far smaller than the default window, which is slow to set up

# Many incidents share one description, so a search reads far fewer texts than there are incidents.
# Both of the large indexes cover every column that a filter or an overview needs.
_SCHEMA = """
CREATE TABLE descriptions (id INTEGER PRIMARY KEY, device, metric, labels, text);
CREATE TABLE incidents (
    id TEXT PRIMARY KEY, since, ended, severity, kind, part_of, description INTEGER,
    partition, offset, records
);
CREATE INDEX by_time ON incidents (since, ended, severity, kind, part_of, description);
CREATE INDEX by_description ON incidents (description, since, ended, severity, kind, part_of);
CREATE INDEX by_leader ON incidents (part_of) WHERE part_of IS NOT NULL;
"""

_read_record = msgspec.json.Decoder(Anomaly).decode
_read_records = msgspec.json.Decoder(list[Anomaly]).decode


class Position(NamedTuple):
    """An incident's place in a list that has the newest first."""

    since: Annotated[int, msgspec.Meta(ge=-_STILL_OPEN, le=_STILL_OPEN)]
    incident: str


class Bucket(msgspec.Struct):
    """The incidents that began in one span of time."""

    time: datetime
    warning: int
    critical: int


class Overview(msgspec.Struct):
    """How many incidents began when, with which labels, and on which series."""

    total: int
    bucket_seconds: int
    over_time: list[Bucket]
    labels: list[dict[str, Any]]
    series: list[dict[str, Any]]


class IncidentIndex:
    """Holds all the records of each incident, for as long as Kafka has its latest."""

    def __init__(self, throttle: Throttle) -> None:
        self.database = Database(_SCHEMA, throttle)

    async def add(self, records: Sequence[TopicRecord]) -> None:
        await self.database.write(partial(_add, records))

    async def expire(self, partition: int, before: int) -> None:
        def delete(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM incidents WHERE partition = ? AND offset < ?", (partition, before))
            db.execute("DELETE FROM descriptions WHERE id NOT IN (SELECT description FROM incidents)")

        await self.database.query(delete)

    async def records(self, ids: Sequence[str]) -> list[Anomaly]:
        """All the records of these incidents."""
        sql = "SELECT records FROM incidents WHERE id IN (SELECT value FROM json_each(?))"
        return _unpack(await self.database.query(lambda db: _column(db, sql, [json.dumps(ids)])))

    async def records_by_prefix(self, prefix: str) -> list[Anomaly]:
        """The records of the first few incidents whose ids start with these hexadecimal digits."""
        sql = "SELECT records FROM incidents WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 5"
        return _unpack(await self.database.query(lambda db: _column(db, sql, [prefix])))

    async def page(
        self, wanted: IncidentFilter, after: Position | None, limit: int
    ) -> tuple[list[Anomaly], Position | None, int]:
        """The records of the newest matches after a position, the next position if any, and the total."""

        def select(db: sqlite3.Connection) -> tuple[list[Any], int]:
            source, values = _select(wanted)
            (total,) = db.execute(f"SELECT count(*) {source}", values).fetchone()
            source, values = _select(wanted, "by_time" if total > _MOST_SORTED else None)
            # The index has no ids, so of incidents that began together all are sorted.
            later = " AND since <= ? AND (since < ? OR id < ?)" if after else ""
            values += [after.since, after.since, after.incident] if after else []
            sql = f"SELECT incidents.rowid {source}{later} ORDER BY since DESC, id DESC LIMIT {limit + 1}"
            rows = f"SELECT since, id, records FROM incidents WHERE rowid IN ({sql}) ORDER BY 1 DESC, 2 DESC"
            return db.execute(rows, values).fetchall(), total

        rows, total = await self.database.query(select)
        following = Position(*rows[limit - 1][:2]) if len(rows) > limit else None
        return _unpack([row[2] for row in rows[:limit]]), following, total

    async def overview(self, wanted: IncidentFilter, timezone: str) -> Overview:
        """An incident that began before the filter's span counts at the start of it."""
        ends = "SELECT (SELECT min(since) FROM incidents), (SELECT max(since) FROM incidents)"
        first, last = await self.database.query(lambda db: db.execute(ends).fetchone())
        if first is None:
            return Overview(0, 0, [], [], [])
        start, end, width = _buckets(wanted, first, last, timezone)
        starts = range(start, end + 1, width)
        counts = await self.database.query(partial(_count_by_time, wanted, starts))
        labels, series = await self.database.query(partial(_rank, wanted))
        return Overview(
            sum(map(sum, counts)),
            width // SECOND,
            [Bucket(to_datetime(time), *each) for time, each in zip(starts, counts, strict=True)],
            [dict(zip(("label", "value", "count"), row, strict=True)) for row in labels],
            [dict(zip(("device", "metric", "count"), row, strict=True)) for row in series],
        )


def _count_by_time(wanted: IncidentFilter, starts: range, db: sqlite3.Connection) -> list[list[int]]:
    """The warnings and critical incidents of each bucket. Each is one range of the index."""
    source, values = _select(wanted, "by_time")
    edges = list(pairwise([-_STILL_OPEN, *starts[1:], _STILL_OPEN]))
    counts = "json_array(count(nullif(severity, 'critical')), count(nullif(severity, 'warning')))"
    within = "since >= json_extract(edge.value, '$[0]') AND since < json_extract(edge.value, '$[1]')"
    sql = f"SELECT (SELECT {counts} {source} AND {within}) FROM json_each(?) AS edge"
    return list(map(json.loads, _column(db, sql, [*values, json.dumps(edges)])))


def _rank(wanted: IncidentFilter, db: sqlite3.Connection) -> list[list[Any]]:
    """The labels, and the series, that have the most incidents."""
    source, values = _select(wanted, "by_description")
    db.execute("DROP TABLE IF EXISTS counted")
    db.execute(
        f"""CREATE TABLE counted AS SELECT device, metric, labels, sum(n) AS n
        FROM (SELECT description, count(*) AS n {source} GROUP BY 1) JOIN descriptions ON id = description
        GROUP BY 1, 2, 3""",
        values,
    )
    ranked = f"GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT {_MOST_RANKED}"
    groups = "key, value, sum(n) FROM counted, json_each(labels)", "device, metric, sum(n) FROM counted"
    return [db.execute(f"SELECT {each} {ranked}").fetchall() for each in groups]


def _buckets(wanted: IncidentFilter, first: int, last: int, timezone: str) -> tuple[int, int, int]:
    """The start, the end and a round width. Incidents began from `first` to `last`."""
    now = to_micros(datetime.now(UTC))
    # Up to now, unless that would squeeze old incidents into a corner.
    end = max(last, now if wanted.since else min(now, last + max((last - first) // 4, HOUR)))
    end = to_micros(wanted.until) - 1 if wanted.until else end
    start = min(to_micros(wanted.since) if wanted.since else min(first, end - 10 * MINUTE), end)
    least = (end - start) // _MOST_BUCKETS
    width = next((each for each in _BUCKET_WIDTHS if each > least), (least // DAY + 1) * DAY)
    offset = to_datetime(end).astimezone(ZoneInfo(timezone)).utcoffset()
    return start - (start + micros(offset or timedelta())) % min(width, DAY), end, width


def _add(records: Sequence[TopicRecord], db: sqlite3.Connection) -> None:
    news: dict[str, dict[str, Anomaly]] = {}
    places: dict[str, tuple[int, int]] = {}
    for record in records:
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
            if (anomaly := _read_record(record.value or b"")).time.tzinfo and anomaly.since.tzinfo:
                news.setdefault(anomaly.incident, {})[anomaly.id] = anomaly
                places[anomaly.incident] = record.partition, record.offset
    for key, own in news.items():
        known = _unpack(_column(db, "SELECT records FROM incidents WHERE id = ?", [key]))
        history = list(({each.id: each for each in known} | own).values())
        (incident,) = summarise(history)
        text = incident.device, incident.metric, to_json(incident.labels).decode(), searchable(incident)
        description = int.from_bytes(hashlib.blake2b(to_json(text), digest_size=8).digest(), signed=True)
        db.execute("INSERT OR IGNORE INTO descriptions VALUES (?, ?, ?, ?, ?)", (description, *text))
        span = to_micros(incident.since), to_micros(incident.ended) if incident.ended else _STILL_OPEN
        packed = zlib.compress(to_json(history), 1, _WINDOW_BITS)
        db.execute(
            "INSERT OR REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                key,
                *span,
                incident.severity,
                incident.kind,
                incident.part_of,
                description,
                *places[key],
                packed,
            ),
        )


def _column(db: sqlite3.Connection, sql: str, values: Sequence[Any]) -> list[Any]:
    return [value for (value,) in db.execute(sql, values)]


def _unpack(packed: list[bytes]) -> list[Anomaly]:
    return [record for each in packed for record in _read_records(zlib.decompress(each, _WINDOW_BITS))]


def _select(wanted: IncidentFilter, index: str | None = None) -> tuple[str, list[Any]]:
    """The FROM and WHERE clauses for a filter, and their values. Users' text is only ever a value."""
    has_label = "EXISTS (SELECT 1 FROM json_each(labels) WHERE key = ? AND value = ?)"
    described, described_values = _all_of(
        ("device = ?", wanted.device),
        ("(metric IS NULL OR metric = ?)", wanted.metric),
        *(("instr(text, ?)", word) for word in wanted.words),
        *((has_label, *label) for label in wanted.labels.items()),
    )
    where, values = _all_of(
        (
            "ended = ?" if wanted.status == "open" else "ended < ?",
            None if wanted.status == "all" else _STILL_OPEN,
        ),
        ("ended >= ?", wanted.since and to_micros(wanted.since)),
        ("since < ?", wanted.until and to_micros(wanted.until)),
        ("severity = ?", wanted.severity),
        (f"kind IN ({', '.join('?' * len(wanted.kinds))})", *wanted.kinds),
        ("part_of = ?", wanted.part_of),
        ("id IN (SELECT value FROM json_each(?))", None if wanted.ids is None else json.dumps(wanted.ids)),
    )
    if not wanted.members:
        where += " AND part_of IS NULL"
    if described_values:
        where += f" AND description IN (SELECT id FROM descriptions WHERE {described})"
    index = index or ("by_description" if described_values else "by_time")
    hint = "" if wanted.part_of or wanted.ids is not None else f" INDEXED BY {index}"
    return f"FROM incidents{hint} WHERE {where}", values + described_values


def _all_of(*conditions: tuple[Any, ...]) -> tuple[str, list[Any]]:
    """Joins conditions, each of which is SQL and then its values. Those with no value are left out."""
    given = [each for each in conditions if each[1:] not in ((), (None,))]
    return " AND ".join(["1", *(each[0] for each in given)]), [value for each in given for value in each[1:]]
