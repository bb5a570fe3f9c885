"""What the engine returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Self

import msgspec
import numpy as np

from offkilter.agents.engine.incidents.findings import Finding
from offkilter.agents.schemas.evidence import Evidence
from offkilter.agents.schemas.readings import Readings, Series
from offkilter.agents.schemas.records import Anomaly, Forecast
from offkilter.models.device_scorer import Rows
from offkilter.models.kernel import Floats, Ints, Records, record

SCORED = record(time="f8", value="f8", expected="f8", lower="f8", upper="f8", score="f8")
"""One reading's combined score and band, NaN where it has none.

`time` is what it was scored at, after any correction of its clock. A counter's value is its rate.
"""


class Refusal(msgspec.Struct):
    """A reading that the engine would not score."""

    reason: Literal["late", "ahead", "too_many_series", "too_many_metrics"]
    detail: str
    device: str
    metric: str
    time: datetime
    value: float
    position: int | None
    """In the batch; None if the reading came in an earlier one."""


class Reset(msgspec.Struct):
    """A scorer that failed on one series, and was started afresh or set aside there."""

    device: str
    metric: str | None
    """None for a device scorer."""
    scorer: str
    time: datetime
    traceback: str | None = None
    """Of the exception for which it was set aside. None if it has started afresh instead."""

    def describe(self) -> str:
        subject = " ".join(repr(name) for name in (self.device, self.metric) if name is not None)
        if self.traceback is None:
            return f"{self.scorer} failed on {subject} and began again"
        return f"{self.scorer} raised an exception on {subject} and is set aside there\n{self.traceback}"


@dataclass(slots=True)
class Output:
    """What the engine, or one of its stages, made of some readings.

    In the end, each reading is counted once: as scored, duplicate, missing, ignored or refused.
    """

    anomalies: list[Anomaly] = field(default_factory=list)
    forecast_batches: list[Iterable[Forecast]] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    """The scored readings around incidents. Only a worker's engine records them."""
    refusals: list[Refusal] = field(default_factory=list)
    resets: list[Reset] = field(default_factory=list)
    scored: int = 0
    duplicate: int = 0
    missing: int = 0
    ignored: int = 0
    evicted: int = 0
    """Series that were seen only once, and were dropped to make room."""
    findings: list[Finding] = field(default_factory=list)
    """From a stage. The engine's tracker turns them into `anomalies`."""
    scores: Records | None = None
    """One `SCORED` for each reading of the batch, if they were asked for."""
    scorer_scores: dict[str, Floats] = field(default_factory=dict)
    """Each scorer's own score of the same readings."""
    derived: list[tuple[Readings, "Output"]] = field(default_factory=list)
    """The readings of derived metrics and groups, each batch with its scores."""
    rows: dict[str, list[tuple[Rows, Ints]]] = field(default_factory=dict)
    """With scores: the rows that each device scorer scored, and each cell's series in `Survey`, or -1."""

    @classmethod
    def blank(cls, readings: int, keep_scores: bool) -> Self:
        return cls(scores=np.full(readings, np.nan, SCORED) if keep_scores else None)

    @property
    def forecasts(self) -> list[Forecast]:
        return [forecast for batch in self.forecast_batches for forecast in batch]

    def scores_of(self, scorer: str, readings: int) -> Floats:
        """The scorer's entry of `scorer_scores`, which is added if it is missing."""
        if scorer not in self.scorer_scores:
            self.scorer_scores[scorer] = np.full(readings, np.nan)
        return self.scorer_scores[scorer]

    def add(self, other: "Output", at: int = 0) -> None:
        """Add a stage's output. Its scores are those of the readings from position `at` on."""
        self.findings += other.findings
        self.forecast_batches += other.forecast_batches
        self.refusals += other.refusals
        self.resets += other.resets
        self.derived += other.derived
        self.scored += other.scored
        self.duplicate += other.duplicate
        self.missing += other.missing
        self.ignored += other.ignored
        self.evicted += other.evicted
        if self.scores is not None:
            if other.scores is not None:
                self.scores[at : at + len(other.scores)] = other.scores
            for scorer, scores in other.scorer_scores.items():
                self.scores_of(scorer, len(self.scores))[at : at + len(scores)] = scores
            for scorer, rows in other.rows.items():
                self.rows.setdefault(scorer, []).extend(rows)


class Window(msgspec.Struct):
    """A series' statistics over a span of event time, from `start` up to but not including `end`."""

    start: datetime
    end: datetime
    count: int
    mean: float
    std: float
    min: float
    max: float


class ScorerView(msgspec.Struct):
    """What one scorer made of a reading."""

    expected: float | None
    lower: float | None
    upper: float | None
    score: float | None


class SeriesView(msgspec.Struct, kw_only=True):
    """One series as it stands."""

    device: str
    metric: str
    labels: dict[str, str]
    state: Literal["learning", "normal", "anomalous"]
    readings: int
    needed: int
    """How many readings it needs before it is scored."""
    kind: str
    """What kind of signal it is taken for: `level`, `states`, `bounded`, `sawtooth` or `angle`."""
    notes: list[str]
    """What has been found out, in plain words."""
    transform: str | None
    time: datetime
    value: float | None
    expected: float | None
    lower: float | None
    upper: float | None
    score: float | None
    scorers: dict[str, ScorerView]
    windows: dict[str, Window]
    """By their configured length, such as `1h`."""
    incidents: list[Anomaly]
    """The latest record of each open incident."""


FREE, LEARNING, NORMAL, ANOMALOUS = range(4)


@dataclass(frozen=True, slots=True)
class Survey:
    """Every series, in columns that are valid until the engine's next call. A free row's series is None."""

    series: Sequence[Series | None]
    state: Ints
    """`FREE`, `LEARNING`, `NORMAL` or `ANOMALOUS`."""
    time: Ints
    value: Floats
    expected: Floats
    lower: Floats
    upper: Floats
    score: Floats
    error: Floats
    """The recent mean of |value − expected|."""
