"""What the engine returns."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import msgspec

from offkilter.agents.records import Anomaly, Forecast
from offkilter.models.kernel import Records, record

SCORED = record(expected="f8", lower="f8", upper="f8", score="f8")
"""The verdict on one reading. NaN where there is none."""


class Refusal(msgspec.Struct):
    """A reading that the engine would not score."""

    reason: Literal["late", "ahead", "too_many_series"]
    detail: str
    device: str
    metric: str
    time: datetime
    value: float
    position: int | None
    """In the batch; None if the reading came in an earlier one."""


@dataclass(slots=True)
class Output:
    """In the end, each reading is counted once: scored, duplicate, missing, ignored or refused."""

    anomalies: list[Anomaly] = field(default_factory=list)
    forecasts: list[Forecast] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    scored: int = 0
    duplicate: int = 0
    missing: int = 0
    ignored: int = 0
    scores: Records | None = None
    """One `SCORED` for each reading of the batch, if they were asked for."""


class Window(msgspec.Struct):
    """A series' statistics over a span of event time, from `start` up to but not including `end`."""

    start: datetime
    end: datetime
    count: int
    mean: float
    std: float
    min: float
    max: float


class SeriesView(msgspec.Struct, kw_only=True):
    """One series as it stands."""

    device: str
    metric: str
    labels: dict[str, str]
    state: Literal["learning", "normal", "anomalous"]
    readings: int
    time: datetime
    value: float | None
    expected: float | None
    lower: float | None
    upper: float | None
    score: float | None
    windows: dict[str, Window]
    """By their configured length, such as `1h`."""
    incidents: list[Anomaly]
    """The latest record of each open incident."""
