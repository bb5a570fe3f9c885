"""What detectors hand to the incident tracker.

A detector says what it sees: that something is wrong (`Firing`), or no longer is (`Resolved`). It keeps no
records and does not know whether an incident is open. To add a kind of incident, return a `Firing` with a
new `kind`, on a `track` of its own if it can be open beside the others. `magnitude.py` says how the size
of each kind is measured.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple, TypedDict

import msgspec

from offkilter.agents.schemas.readings import Labels
from offkilter.agents.schemas.records import Anomaly, Contributor, Direction, Ranked, Severity

Subject = tuple[str, str | None, Labels]
"""The device, metric and labels of a series, or with no metric, of a device as a whole."""

Reason = Literal[
    "recovered", "new_normal", "false_alarm", "relearned", "retired", "evicted", "ignored", "stale"
]
"""Why an incident closed."""


class Details(TypedDict, total=False):
    """The fields of an anomaly record that a detector fills in and the tracker only copies."""

    value: float | None
    expected: float | None
    lower: float | None
    upper: float | None
    scorers: dict[str, float]
    transform: str | None
    contributors: list[Contributor]
    ranking: list[Ranked]
    limit: float
    eta: datetime | None
    earliest: datetime | None
    latest: datetime | None
    late: bool


class Peak(NamedTuple):
    """The furthest value that a detector has seen in one direction."""

    value: float
    time: int
    direction: Direction


class Firing(msgspec.Struct, frozen=True, kw_only=True):
    """Something is wrong at `time`, and has been from `since` on. Times are event times in µs.

    A detector may repeat it as often as it likes: the tracker decides which findings become records.
    """

    subject: Subject
    track: str
    """A subject has at most one open incident on each track, whose kind may change."""
    group: str | None = None
    """The group that the subject was compared with."""
    position: int = 0
    """Of the reading that caused it, in its batch. The tracker takes a batch's findings in this order."""
    time: int
    since: int
    cadence: float = 0.0
    """The µs between the subject's readings, where the detector knows it."""
    alone: bool = False
    """Its incident neither leads nor joins the others of its device."""
    is_statistical: bool = False
    """It comes from a learnt threshold, which healthy readings pass now and then by chance."""
    metrics: int = 1
    """How many its device has, as `MetricCounts` counts them. It is filled in for a statistical finding."""
    kind: str
    direction: Direction | None = None
    score: float | None = None
    """Above 1. The incident keeps the highest that it is given, and likewise the furthest peak."""
    peak: Peak | None = None
    critical: bool = False
    """Critical whatever the score."""
    severity: Severity | None = None
    """One that the user has set for this very finding. It overrides everything else."""
    summary: str
    details: Details = {}

    def continuing(self, last: Anomaly) -> "Firing":
        """This finding as part of the open incident whose latest record is `last`."""
        return self

    def needs_update(self, last: Anomaly) -> bool:
        """Whether it has moved on from `last` in a way that only its detector can tell."""
        return False


class Resolved(msgspec.Struct, frozen=True, kw_only=True):
    """Nothing is wrong on this track any more. If no incident is open there, it has no effect."""

    subject: Subject
    track: str
    group: str | None = None
    position: int = 0
    time: int | None
    """None if no reading caused it: the incident then closes at the time of its latest record."""
    reason: Reason = "recovered"
    score: float | None = None
    """With `peak`: the worst of the whole anomaly, from a detector that does not report every reading."""
    peak: Peak | None = None
    summary: str | None = None
    """Needed for `recovered` and `new_normal`. The other reasons have a standard wording."""
    details: Details = {}
    """Fields that are not given stay as in the incident's latest record."""


class Dropped(msgspec.Struct, frozen=True):
    """The engine has dropped a series or device: its incidents close, and its false alarms are forgotten.

    One that is only `stale` stays in the engine, and keeps its false alarms. One that is `relearned` is
    replaced by a blank one.
    """

    subject: Subject
    time: int
    reason: Reason
    position: int = 0


Finding = Firing | Resolved | Dropped


def caused_at(position: int, findings: Iterable[Finding]) -> list[Finding]:
    """These findings, as caused by the reading at this position of the batch."""
    return [msgspec.structs.replace(finding, position=position) for finding in findings]


def subject_of(record: Anomaly) -> Subject:
    return record.device, record.metric, tuple(record.labels.items())


def name_of(subject: Subject) -> str:
    """How a summary names its subject."""
    device, metric, _ = subject
    return device if metric is None else f"{device} {metric}"
