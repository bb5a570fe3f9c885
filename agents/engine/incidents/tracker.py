"""The life of every incident: findings go in, and anomaly records come out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from offkilter.agents.engine.incidents.corroboration import Corroboration
from offkilter.agents.engine.incidents.findings import (
    Dropped,
    Finding,
    Firing,
    Peak,
    Resolved,
    Subject,
    name_of,
    subject_of,
)
from offkilter.agents.engine.incidents.leaders import REMINDER, Fault
from offkilter.agents.engine.incidents.magnitude import bar_after, bar_name, is_much_worse, magnitude
from offkilter.agents.engine.rules import Rule, severity_of
from offkilter.agents.schemas.labels import shown_labels
from offkilter.agents.schemas.records import Anomaly, identify, to_datetime, to_micros
from offkilter.models.calibration.scale import CRITICAL
from offkilter.models.kernel import LARGEST
from offkilter.models.options import SECOND

_ENDINGS = {
    "relearned": "is being learned afresh",
    "retired": "has been retired",
    "evicted": "has been gone for so long that it is forgotten",
    "stale": "is no longer sent by Prometheus",
    "ignored": "is no longer watched",
    "false_alarm": "was marked as a false alarm",
}


class Worst(msgspec.Struct, frozen=True):
    """The worst of an open incident so far, whether or not a record has told of it yet."""

    score: float | None = None
    peak: Peak | None = None

    def including(self, finding: Firing | Resolved) -> "Worst":
        """A peak in the other direction replaces the old one, since the incident has turned round."""
        score, peak, new = self.score, self.peak, finding.peak
        if finding.score is not None:
            score = min(max(finding.score, score or 0), LARGEST)  # JSON has no infinity
        if new and peak and new.direction == peak.direction:
            further = new.value > peak.value if new.direction == "up" else new.value < peak.value
            return Worst(score, new if further else peak)
        return Worst(score, new or peak)

    def fields(self) -> dict[str, Any]:
        """The score and peak, as fields of an anomaly record."""
        value, time = (self.peak.value, to_datetime(self.peak.time)) if self.peak else (None, None)
        return {"score": self.score, "peak": value, "peak_time": time}


class DeviceIncidents(msgspec.Struct):
    """All that is stored of one device's incidents. A metric of None is the device as a whole."""

    open: dict[tuple[str | None, str], Anomaly] = {}
    """The latest record of each open incident, by metric and track."""
    worst: dict[tuple[str | None, str], Worst] = {}
    """Of the same incidents."""
    false_alarms: dict[tuple[str | None, str], float] = {}
    """The magnitude that an incident must exceed to open, by metric and `bar_name`."""
    faults: dict[str, Fault] = {}
    """By the id of the leading incident, oldest first. A leader's record in `open` is its series' own."""
    last_silence: tuple[str, int] | None = None
    """The leading `silent` incident that closed last, and when."""
    corroboration: Corroboration | None = None
    """Made at the first statistical finding of a device with several metrics."""
    generation: int = 0
    """Rises at each relearn, after which the same readings may come again. Their incidents need new ids."""

    def published(self) -> Iterator[Anomaly]:
        """The record that went out last, for each open incident."""
        yield from (record for record in self.open.values() if record.incident not in self.faults)
        yield from (fault.published for fault in self.faults.values())

    @property
    def is_empty(self) -> bool:
        return not (
            self.open or self.false_alarms or self.last_silence or self.corroboration or self.generation
        )

    def new_id(self, finding: Firing, value: float | None) -> str:
        """For the incident that this finding opens."""
        parts = *finding.subject[:2], finding.track, finding.time, value
        return identify(*parts, self.generation) if self.generation else identify(*parts)

    def leader_for(self, record: Anomaly, cadence: float) -> str | None:
        """The incident that this new one is part of."""
        for leader, fault in reversed(self.faults.items()):
            if fault.takes(record, cadence):
                return leader
        # In a file or a backlog a gap is seen only once it is over, and for one metric at a time.
        if record.kind == "silent" and self.last_silence and to_micros(record.time) <= self.last_silence[1]:
            return self.last_silence[0]
        return None

    def admits(self, finding: Firing) -> bool:
        """Whether this finding is evidence enough to open a fault of its own."""
        if not finding.is_statistical or finding.metrics < 2:
            return True
        self.corroboration = self.corroboration or Corroboration()
        return self.corroboration.admits(finding)

    def publish(self, record: Anomaly) -> Iterator[Anomaly]:
        """The records that go out for this one of a series or device: itself, and any of its leader."""
        leader = record.part_of or record.incident
        if (fault := self.faults.get(leader)) is None:
            yield record
            return
        yield from fault.on_member(record) if record.part_of else fault.on_leader(record)
        if fault.is_over:
            del self.faults[leader]
            if self.corroboration and fault.published.severity == "critical":
                self.corroboration.discount()
            if record.kind == "silent" and record.reason == "recovered":
                self.last_silence = leader, to_micros(record.time)


class IncidentTracker:
    """Opens, updates and closes incidents. No other code makes an anomaly record."""

    def __init__(
        self, rules: Sequence[Rule] = (), is_too_new: Callable[[Firing, float], bool] = lambda *_: False
    ) -> None:
        """`is_too_new` says whether a finding's subject is too new for some score to make it critical."""
        self._is_too_new = is_too_new
        self._rules = [rule for rule in rules if rule.severity]
        self.devices: dict[str, DeviceIncidents] = {}
        """The incidents of this engine's own series and devices."""
        self.members: dict[str, DeviceIncidents] = {}
        """Group members' incidents. They are stored with the group, as another engine may own the device."""

    def __iter__(self) -> Iterator[Anomaly]:
        """The latest record of every open incident."""
        for states in self.devices, self.members:
            for state in states.values():
                yield from state.published()

    def apply(self, findings: Iterable[Finding]) -> list[Anomaly]:
        """The records that these findings cause, in order of time. Those of one incident keep their order."""
        records: list[Anomaly] = []
        for finding in findings:
            if isinstance(finding, Firing):
                records += self._fire(finding)
            elif isinstance(finding, Resolved):
                records += self._close(finding)
            else:
                records += self._drop(finding)
        return sorted(records, key=lambda record: (record.time, record.group is not None))

    def mark_false_alarm(self, marked: Anomaly, time: int) -> list[Anomaly]:
        """Close this incident and its members if they are open, and raise the bar for others like each."""
        state = self._states(marked.group).setdefault(marked.device, DeviceIncidents())
        for record in marked, *(last for last in state.open.values() if last.part_of == marked.incident):
            key, bar = (record.metric, bar_name(record)), bar_after(record)
            state.false_alarms[key] = max(bar, state.false_alarms.get(key, bar))
        if (fault := state.faults.get(marked.incident)) and fault.ending:
            summary = f"{name_of(subject_of(marked))} {_ENDINGS['false_alarm']}"
            fault.ending = msgspec.structs.replace(fault.ending, reason="false_alarm", summary=summary)
        return self.apply(
            [
                Resolved(
                    subject=subject_of(last), track=track, group=last.group, time=time, reason="false_alarm"
                )
                for (_, track), last in reversed(state.open.items())
                if marked.incident in (last.incident, last.part_of)
            ]
        )

    def is_watching(self, device: str) -> bool:
        """Whether the device has an open incident or a false alarm."""
        state = self.devices.get(device)
        return state is not None and bool(state.open or state.false_alarms)

    def silence_timeout(self, subject: Subject, usual: int) -> int:
        """The µs without a reading after which a series is silent: `usual`, or more after a false alarm.

        No reading prompts a finding of silence, so its detector has to know when to look.
        """
        state = self.devices.get(subject[0])
        bar = state.false_alarms.get((subject[1], "silent")) if state else None
        return usual if bar is None else max(usual, (int(bar) + 1) * SECOND)

    def _states(self, group: str | None) -> dict[str, DeviceIncidents]:
        return self.devices if group is None else self.members

    def _fire(self, finding: Firing) -> Iterator[Anomaly]:
        device, metric, labels = finding.subject
        state = self._states(finding.group).setdefault(device, DeviceIncidents())
        key = metric, finding.track
        if last := state.open.get(key):
            finding = finding.continuing(last)
        worst = state.worst.get(key, Worst()).including(finding)
        # An incident that has been critical stays so until it closes.
        given = finding.severity or severity_of(self._rules, finding.subject, finding.kind)
        critical = given == "critical" if given else finding.critical or (worst.score or 0) >= CRITICAL
        if critical and not given and finding.is_statistical:
            critical = not self._is_too_new(finding, worst.score or 0)
        critical |= last is not None and last.severity == "critical"
        record = Anomaly(
            id="",
            incident=last.incident if last else "",
            seq=last.seq + 1 if last else 0,
            part_of=last.part_of if last else None,
            status="update" if last else "open",
            device=device,
            metric=metric,
            labels=shown_labels(labels),
            time=to_datetime(finding.time),
            since=last.since if last else to_datetime(finding.since),
            kind=finding.kind,
            direction=finding.direction,
            severity="critical" if critical else "warning",
            summary=finding.summary,
            group=finding.group,
            **worst.fields(),
            **finding.details,
        )
        if last is None:
            bar = state.false_alarms.get((metric, bar_name(record)))
            if bar is not None and magnitude(record) <= bar:
                return
            record.incident = state.new_id(finding, record.value)
            if not (finding.alone or finding.group):
                record.part_of = state.leader_for(record, finding.cadence)
                if record.part_of is None:
                    if not state.admits(finding):
                        return
                    state.faults[record.incident] = Fault(record.time, record, record)
        state.worst[key] = worst
        if last is None or _needs_update(record, last) or finding.needs_update(last):
            record.id = identify(device, metric, "anomaly", finding.time, record.incident, record.seq)
            state.open[key] = record
            yield from state.publish(record)
        if last is None and state.corroboration:
            state.corroboration.withheld.pop(key, None)
            if record.kind != "silent" and not finding.alone:
                for withheld in state.corroboration.release(finding.time):
                    yield from self._fire(withheld)

    def _close(self, finding: Resolved) -> Iterator[Anomaly]:
        device, metric, labels = finding.subject
        states = self._states(finding.group)
        state = states.get(device)
        if state and state.corroboration:
            state.corroboration.withheld.pop((metric, finding.track), None)
        if state is None or (last := state.open.pop((metric, finding.track), None)) is None:
            return
        worst = state.worst.pop((metric, finding.track)).including(finding)
        time = to_micros(last.time) if finding.time is None else finding.time
        closing = msgspec.structs.replace(
            last,
            id=identify(device, metric, "anomaly", time, last.incident, last.seq + 1),
            seq=last.seq + 1,
            status="closed",
            labels=last.labels if finding.time is None or not labels else shown_labels(labels),
            time=max(to_datetime(time), last.time),
            reason=finding.reason,
            summary=finding.summary or f"{name_of(finding.subject)} {_ENDINGS[finding.reason]}",
            **worst.fields(),
            **finding.details,
        )
        yield from state.publish(closing)
        if state.is_empty:
            del states[device]

    def _drop(self, finding: Dropped) -> Iterator[Anomaly]:
        device, metric, _ = finding.subject
        if finding.reason == "relearned":
            self.devices.setdefault(device, DeviceIncidents()).generation += 1
        if (state := self.devices.get(device)) is None:
            return
        if finding.reason != "stale":
            state.false_alarms = {key: bar for key, bar in state.false_alarms.items() if key[0] != metric}
        for track in [track for own, track in state.open if own == metric]:
            yield from self._close(
                Resolved(subject=finding.subject, track=track, time=finding.time, reason=finding.reason)
            )
        if metric is None:  # the whole device has gone
            state.last_silence = state.corroboration = None
            if finding.reason not in ("relearned", "stale"):
                state.generation = 0
        elif state.corroboration:
            withheld = state.corroboration.withheld.items()
            state.corroboration.withheld = {key: each for key, each in withheld if key[0] != metric}
        if state.is_empty:
            self.devices.pop(device, None)


def _needs_update(record: Anomaly, last: Anomaly) -> bool:
    changed = (record.kind, record.severity, record.direction) != (last.kind, last.severity, last.direction)
    return changed or is_much_worse(record, last) or to_micros(record.time) - to_micros(last.time) >= REMINDER
