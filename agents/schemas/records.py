"""The records that Offkilter publishes. Their JSON is a contract: add fields, never change one."""

import hashlib
import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Literal

import msgspec

if TYPE_CHECKING:  # the commands that only send a control should not wait for NumPy
    import numpy as np
    from numpy.typing import NDArray

Status = Literal["open", "update", "closed"]
Severity = Literal["warning", "critical"]
Direction = Literal["up", "down"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

to_json = msgspec.json.Encoder().encode


def to_datetime(time: int) -> datetime:
    """From µs since 1970, which is how the engine keeps every time."""
    return _EPOCH + timedelta(microseconds=time)


def to_datetimes(times: "NDArray[np.int64]") -> Iterator[datetime]:
    return map(_EPOCH.__add__, times.view("m8[us]").tolist())


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def identify(*parts: str | int | float | None) -> str:
    """An id that depends only on what a record is, so that a repeat of it has the same one."""
    return hashlib.blake2b(msgspec.msgpack.encode(parts), digest_size=12).hexdigest()


def series_key(device: str, metric: str | None) -> bytes:
    return to_json([device, metric])


class Contributor(msgspec.Struct):
    """One metric of a device, with its share of the blame for a `joint` or leading incident."""

    metric: str
    share: float
    value: float | None


class Ranked(msgspec.Struct):
    """A member of a group. `risk` is where its trend line leads after another `change`."""

    device: str
    value: float
    change: float
    risk: float


class Anomaly(msgspec.Struct, kw_only=True):
    """A full snapshot of an incident, at the event time when it opened, changed or closed.

    A leader also gets a record when one of its members has news. `time` is then that of the news, while
    `value`, `expected`, `lower`, `upper` and `scorers` repeat the leader's last report on its own series.
    """

    version: int = 1
    id: str
    incident: str
    seq: int
    part_of: str | None = None
    status: Status
    device: str
    metric: str | None
    labels: dict[str, str] = {}
    time: datetime
    since: datetime
    kind: str
    direction: Direction | None = None
    severity: Severity
    value: float | None = None
    expected: float | None = None
    lower: float | None = None
    upper: float | None = None
    score: float | None = None
    scorers: dict[str, float] = {}
    peak: float | None = None
    peak_time: datetime | None = None
    summary: str
    reason: str | None = None
    transform: str | None = None
    contributors: list[Contributor] | None = None
    group: str | None = None
    ranking: list[Ranked] | None = None
    limit: float | None = None
    eta: datetime | None = None
    earliest: datetime | None = None
    latest: datetime | None = None
    backfill: bool = False
    late: bool = False

    @property
    def key(self) -> bytes:
        return self.device.encode()


def severity_key(record: Anomaly) -> tuple[bool, float]:
    """A sort key that is highest for the worst incident."""
    return record.severity == "critical", record.score or 0.0


class Point(msgspec.Struct, gc=False):
    """The value forecast for one time, with its interval."""

    time: datetime
    value: float
    lower: float
    upper: float


class Forecast(msgspec.Struct, kw_only=True):
    """Where a series is heading, as seen from its reading at `time`."""

    version: int = 1
    id: str
    device: str
    metric: str
    labels: dict[str, str] = {}
    time: datetime
    model: str
    level: float
    transform: str | None = None
    points: list[Point]

    @property
    def key(self) -> bytes:
        return series_key(self.device, self.metric)


def finite(value: float) -> float | None:
    """The value for a record, whose JSON has null in place of NaN and infinities."""
    return float(value) if math.isfinite(value) else None
