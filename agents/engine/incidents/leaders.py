"""One fault is one incident to a person: incidents of a device that begin together have one leader.

The first incident of a fault leads it. Later ones are its members, and name it in `part_of`. The leader's
records have the worst severity of them all and list their metrics, and it closes last.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from offkilter.agents.schemas.records import Anomaly, Contributor, identify, severity_key, to_micros
from offkilter.models.options import HOUR

REMINDER = HOUR  # between the records of an incident that does not change
MOST_CONTRIBUTORS = 10
MOST_NAMED = 3  # metrics in a summary
OUT_OF_PATTERN = "is out of its usual pattern: "  # how the summary of a joint incident begins
# An incident joins an open fault if it begins within this time, or this many readings, of its opening.
# Without a limit, a sensor that has been stuck for a month would hide every later fault of its device.
JOIN_TIME, JOIN_READINGS = 6 * HOUR, 12


class Fault(msgspec.Struct):
    """An open leading incident and its members."""

    opened: datetime
    own: Anomaly
    """The leader's latest record as its own series gave it, before it was closed."""
    published: Anomaly
    """The leader's latest record as it went out."""
    ending: Anomaly | None = None
    """The leader's own closing record, which waits until the members have closed."""
    members: int = 0
    """How many are open."""
    metrics: dict[str, tuple[float, float | None]] = {}
    """The highest score of each metric so far, with its value then."""
    worst: Anomaly | None = None
    """The latest record of the most severe member."""

    def takes(self, record: Anomaly, cadence: float) -> bool:
        """Whether this new incident is part of it. Silence is one fault, and what is measured another."""
        window = timedelta(microseconds=max(JOIN_TIME, JOIN_READINGS * cadence))
        alike = (record.kind == "silent") == (self.own.kind == "silent")
        return alike and record.since - self.opened <= window

    def on_leader(self, record: Anomaly) -> Iterator[Anomaly]:
        """The records to publish for this one of the leader's own."""
        if record.status == "closed":
            self.ending = record
        else:
            self.own = record
        self._note(record)
        yield self._publish(record.time)

    def on_member(self, record: Anomaly) -> Iterator[Anomaly]:
        """This record of a member, and one of the leader if it has news."""
        known, last = len(self.metrics), self.published
        self.members += {"open": 1, "update": 0, "closed": -1}[record.status]
        self._note(record)
        worst = self.worst
        if record.status != "closed" and (worst is None or severity_key(record) >= severity_key(worst)):
            self.worst = record
        yield record
        # A wide device can lose hundreds of metrics at once, so past ten only each doubling is news.
        count = len(self.metrics)
        wider = count > known and (count <= MOST_CONTRIBUTORS or count.bit_length() > known.bit_length())
        graver = record.severity == "critical" and last.severity != "critical"
        due = to_micros(record.time) - to_micros(last.time) >= REMINDER
        if wider or graver or due or self.is_over:
            yield self._publish(record.time)

    @property
    def is_over(self) -> bool:
        return self.ending is not None and not self.members

    def _note(self, record: Anomaly) -> None:
        for metric, value in _blamed(record) if record.status != "closed" else ():
            score = record.score or 1.0
            if metric not in self.metrics or score > self.metrics[metric][0]:
                self.metrics[metric] = score, value

    def _publish(self, time: datetime) -> Anomaly:
        own, last, worst = self.own, self.published, self.worst
        record = self.ending if self.ending and self.is_over else own
        if worst is not None:
            seq, time = last.seq + 1, max(time, last.time)
            record = replace(
                record,
                id=identify(own.device, own.metric, "anomaly", to_micros(time), own.incident, seq),
                seq=seq,
                status="closed" if self.is_over else "update",
                time=time,
                severity="critical" if "critical" in (record.severity, worst.severity) else "warning",
                summary=self._summary(worst),
                contributors=self._contributors() if len(self.metrics) > 1 else own.contributors,
            )
        self.published = record
        return record

    def _summary(self, worst: Anomaly) -> str:
        """The leader's own, the worst member's if that is graver or outlasts it, and the other metrics."""
        if self.ending:
            told = [self.ending] if self.is_over else [worst, self.ending]
        else:
            told = [self.own, worst] if severity_key(worst) > severity_key(self.own) else [self.own]
        if told[1:] and _named(told[0]) & _named(told[1]):
            told = [worst]  # the two would give one metric two values
        prefix = f"{self.own.device} "
        later = (each.summary.removeprefix(prefix).removeprefix(OUT_OF_PATTERN) for each in told[1:])
        parts = [told[0].summary, *later]
        named = {metric for each in told for metric in _named(each)}
        others = [metric for metric in self._by_blame() if metric not in named]
        if len(others) > MOST_NAMED + 1:
            others[MOST_NAMED:] = [f"{len(others) - MOST_NAMED} more"]
        if others:
            listed = f"{', '.join(others[:-1])} and {others[-1]}" if others[1:] else others[0]
            parts.append(f"also affected: {listed}")
        return "; ".join(parts)

    def _by_blame(self) -> list[str]:
        return sorted(self.metrics, key=lambda metric: -self.metrics[metric][0])

    def _contributors(self) -> list[Contributor]:
        total = sum(score for score, _ in self.metrics.values())
        return [
            Contributor(metric, round(self.metrics[metric][0] / total, 3), self.metrics[metric][1])
            for metric in self._by_blame()[:MOST_CONTRIBUTORS]
        ]


def _named(record: Anomaly) -> set[str]:
    """The metrics in an incident's own summary. A joint incident closes without naming any."""
    return {metric for metric, _ in _blamed(record)} if record.status != "closed" or record.metric else set()


def _blamed(record: Anomaly) -> list[tuple[str, float | None]]:
    """The metrics that an incident blames, with their values."""
    if record.metric is not None:
        return [(record.metric, record.value)]
    return [(each.metric, each.value) for each in most_to_blame(record.contributors or [])]


def most_to_blame(contributors: list[Contributor]) -> list[Contributor]:
    """The first, and the next few with over half of its share."""
    others = contributors[1:MOST_NAMED]
    return contributors[:1] + [each for each in others if each.share > contributors[0].share / 2]
