"""Folds anomaly records into incidents, and drops records that repeat or are too old."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from offkilter.agents.alerts.anomaly_reader import trim
from offkilter.agents.alerts.settings import Alerts
from offkilter.agents.alerts.state import IncidentEntry, LatchChange, PendingWrites
from offkilter.agents.schemas.records import Anomaly

UNSENT_RETENTION = 3 * 24 * 3600
"""Seconds that an unsent notification waits for a dead channel. It outlasts a weekend of quiet hours."""
LEAST_RETENTION = 600
"""Seconds for which a closed incident or a relayed text is kept, so that a repeat of it is recognised."""
FLAP_SECONDS = 3600
"""An incident that opens this soon after the last of its series closed continues a streak."""
_LONGEST_LEAD = 3600
"""Seconds by which an onset can precede the first record. A slow drift's `since` says little of its cause."""
_OPEN_RETENTION = 7 * 24 * 3600
"""Seconds without a record after which an open incident is dropped: its engine must have lost it."""
_MOST_KINDS = 32
_KIND_CHARACTERS = 64


class IncidentStore:
    """The incidents that are open or have lately closed, and the position of each series' latch."""

    def __init__(self, alerts: Alerts, writes: PendingWrites, stored: Iterable[IncidentEntry]) -> None:
        self._writes = writes
        self._max_age = alerts.max_age.total_seconds()
        self._routing_labels = alerts.routing_labels
        self._latching_routes = [route for route in alerts.routes if route.latch]
        self._incidents: dict[str, IncidentEntry] = {}
        self._latches: dict[tuple[str, str | None], IncidentEntry] = {}
        """For each series, the incident that last moved its latch. It is kept for as long as that is so."""
        for incident in stored:
            incident.anomaly = trim(incident.anomaly, self._routing_labels)
            incident.closed = incident.closed and trim(incident.closed, self._routing_labels)
            self._incidents[incident.id] = incident
            last = self._last_latch_change(incident)
            if incident.latch and (last is None or last.count < incident.latch.count):
                self._latches[incident.series] = incident

    def __len__(self) -> int:
        return len(self._incidents)

    def __iter__(self) -> Iterator[IncidentEntry]:
        return iter(self._incidents.values())

    def __getitem__(self, id: str) -> IncidentEntry:
        return self._incidents[id]

    def get(self, id: str | None) -> IncidentEntry | None:
        return self._incidents.get(id) if id else None

    def is_backlog(self, anomaly: Anomaly, now: float) -> bool:
        """Whether the record is of an unknown incident, and too old to page anyone."""
        is_old = self._is_old(anomaly, now) and not anomaly.late  # a late upload is old, and still news
        return anomaly.incident not in self._incidents and (anomaly.backfill or is_old)

    def add(self, anomaly: Anomaly, now: float) -> IncidentEntry | None:
        """The incident with this record applied, or None if the record was seen before."""
        anomaly = trim(anomaly, self._routing_labels)
        incident = self._incidents.get(anomaly.incident)
        if incident is None:
            incident = self._incidents[anomaly.incident] = IncidentEntry(
                id=anomaly.incident,
                anomaly=anomaly,
                kinds=[],
                seen=now,
                onset=max(anomaly.since.timestamp(), anomaly.time.timestamp() - _LONGEST_LEAD),
                suppressed=anomaly.status == "closed",
            )
        elif incident.closed or anomaly.seq <= incident.latest.seq:
            return None
        incident.seen = now
        if anomaly.status == "closed":
            incident.closed = anomaly
        else:
            was_critical = incident.anomaly.severity == "critical"
            incident.anomaly = replace(anomaly, severity="critical") if was_critical else anomaly
            kind = anomaly.kind[:_KIND_CHARACTERS]
            if kind not in incident.kinds and len(incident.kinds) < _MOST_KINDS:
                incident.kinds.append(kind)
            if kind != "situation":
                self._move_latch(incident)
        self._writes.put(incident)
        return incident

    def add_own(self, record: Anomaly, now: float) -> IncidentEntry:
        """Apply the next record of a situation or a flapping series, which the alert agent has made."""
        entry = self.add(record, now)
        assert entry, "such records never repeat"
        entry.onset = 0.0
        return entry

    def has_expired(self, incident: IncidentEntry, now: float, unsent: bool) -> bool:
        """Whether the incident can be removed. `unsent` is whether a notification of it still waits."""
        age = now - incident.seen
        if self._latches.get(incident.series) is incident:
            return False
        if incident.member_of:  # it goes when its situation has
            return False
        if not incident.closed:
            return age > _OPEN_RETENTION
        if incident.streak and max(age, now - incident.closed.time.timestamp()) <= FLAP_SECONDS:
            return False
        # Once its records are too old to page anyone, a repeat of them is harmless.
        # Those of a late upload never are, so it is kept for as long as possible.
        is_old = self._is_old(incident.closed, now) and not incident.closed.late
        finished = age > LEAST_RETENTION and is_old and not unsent
        return finished or age > UNSENT_RETENTION

    def remove(self, incident: IncidentEntry) -> None:
        del self._incidents[incident.id]
        self._writes.delete(incident)

    def _is_old(self, anomaly: Anomaly, now: float) -> bool:
        return now - anomaly.time.timestamp() > self._max_age

    def _last_latch_change(self, incident: IncidentEntry) -> LatchChange | None:
        holder = self._latches.get(incident.series)
        return holder.latch if holder else None

    def _move_latch(self, incident: IncidentEntry) -> None:
        direction, last = incident.anomaly.direction, self._last_latch_change(incident)
        latched = any(route.match.covers(incident) for route in self._latching_routes)
        if latched and direction and (last is None or last.direction != direction):
            incident.latch = LatchChange(direction, last.count + 1 if last else 0)
            self._latches[incident.series] = incident
