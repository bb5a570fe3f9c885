"""Findings for the transitions of a device: its metrics no longer fit one another."""

from collections.abc import Hashable
from math import isfinite
from typing import NamedTuple

from msgspec.structs import replace

from offkilter.agents.engine.incidents.device_transitions import NEW_NORMAL, RECOVERED, RELEARNED
from offkilter.agents.engine.incidents.findings import Firing, Reason, Resolved, Subject
from offkilter.agents.engine.incidents.leaders import OUT_OF_PATTERN, most_to_blame
from offkilter.agents.schemas.records import Contributor
from offkilter.models.human_readable import number

TRACK = "joint"
_ENDINGS: dict[int, tuple[Reason, str]] = {
    RECOVERED: ("recovered", "is back to normal"),
    NEW_NORMAL: ("new_normal", "has settled into a new normal"),
    RELEARNED: ("relearned", "is being learned afresh, as its metrics have changed"),
}


class JointAnomaly(NamedTuple):
    """What one device scorer found in one row of a device's metrics."""

    scorer: str
    score: float
    peak_score: float
    since: int
    contributors: list[Contributor]
    """The most to blame first."""
    is_statistical: bool
    offset: float
    """The first contributor's value less what was expected of it, or NaN."""


class JointDetector:
    """Merges the device scorers: a device is anomalous for as long as any of them finds it so.

    A `source` stands for one scorer with its options, since rules can give a device two of one name.
    """

    def __init__(self) -> None:
        self._firing: dict[str, dict[Hashable, tuple[str, float]]] = {}

    def is_firing(self, device: str, source: Hashable | None = None) -> bool:
        """By this source, or without one, by any."""
        return device in self._firing and (source is None or source in self._firing[device])

    def restore(self, device: str, source: Hashable, scorer: str, score: float) -> None:
        """Note a source that was firing when the state was stored."""
        self._firing.setdefault(device, {})[source] = scorer, score

    def fire(self, subject: Subject, source: Hashable, time: int, anomaly: JointAnomaly) -> Firing:
        scores = self._firing.setdefault(subject[0], {})
        scores[source] = anomaly.scorer, anomaly.score
        return Firing(
            subject=subject,
            track=TRACK,
            time=time,
            since=anomaly.since,
            is_statistical=anomaly.is_statistical,
            kind="joint",
            score=anomaly.peak_score,
            summary=_summary(subject[0], anomaly),
            details={"scorers": dict(sorted(scores.values())), "contributors": anomaly.contributors},
        )

    def end(
        self, subject: Subject, source: Hashable, time: int, transition: int, peak_score: float
    ) -> list[Resolved]:
        """A source's own run of anomalous rows has ended."""
        reason, text = _ENDINGS[transition]
        resolved = self.withdraw(subject, source, time, reason)
        return [replace(each, summary=f"{subject[0]} {text}", score=peak_score) for each in resolved]

    def withdraw(self, subject: Subject, source: Hashable, time: int, reason: Reason) -> list[Resolved]:
        """A source no longer fires. The device is resolved if it was the last."""
        scores = self._firing[subject[0]]
        del scores[source]
        if scores:
            return []
        del self._firing[subject[0]]
        return [Resolved(subject=subject, track=TRACK, time=time, reason=reason)]


def relearned(device: str) -> Resolved:
    """For a device whose stored model could not be kept under the present settings."""
    return Resolved(subject=(device, None, ()), track=TRACK, time=None, reason="relearned")


def _summary(device: str, anomaly: JointAnomaly) -> str:
    (top, *others), offset = most_to_blame(anomaly.contributors), anomaly.offset
    text = f"{device} {OUT_OF_PATTERN}{top.metric}"
    if top.value is not None:
        text += f" is {number(top.value, abs(offset))}"
        if isfinite(offset):
            text += f", expected about {number(top.value - offset, abs(offset))}"
    also = [other.metric for other in others]
    return f"{text}; also {' and '.join(also)}" if also else text
