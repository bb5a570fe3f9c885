"""News that is waiting for more of its kind, so that it all goes in one message."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from offkilter.agents.alerts.routes import Route
from offkilter.agents.alerts.state import Event, Incident

GroupKey = tuple[int | str | None, ...]


def group_key(route: Route, incident: Incident) -> GroupKey:
    return (id(route), *route.group.key(incident.anomaly))


@dataclass(slots=True)
class Group:
    route: Route
    first: float
    last: float
    """When its oldest and newest news came."""
    news: dict[str, Event] = field(default_factory=dict)
    """By incident."""
    held: bool = False
    """By quiet hours or the rate limit."""


class Groups:
    def __init__(self) -> None:
        self._waiting: dict[GroupKey, Group] = {}
        self._keys: dict[str, GroupKey] = {}
        self._resting: dict[GroupKey, float] = {}

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, incident: str) -> bool:
        return incident in self._keys

    def add(self, incident: Incident, event: Event, route: Route, now: float) -> None:
        key = group_key(route, incident)
        if self._keys.get(incident.id) != key:
            self.discard(incident.id)
            self._keys[incident.id] = key
            self._waiting.setdefault(key, Group(route, now, now)).last = now
        self._waiting[key].news[incident.id] = event

    def discard(self, incident: str) -> bool:
        key = self._keys.pop(incident, None)
        if key is not None:
            del self._waiting[key].news[incident]
            if not self._waiting[key].news:
                del self._waiting[key]
        return key is not None

    def ripe(self, now: float) -> Iterator[Group]:
        """The groups that have waited long enough, oldest first."""
        self._resting = {key: until for key, until in self._resting.items() if until > now}
        for key, group in self._waiting.items():
            wait, interval = (
                group.route.group.wait.total_seconds(),
                group.route.group.interval.total_seconds(),
            )
            if key not in self._resting and now >= min(group.last + wait, group.first + max(wait, interval)):
                yield group

    def rest(self, incident: str, now: float) -> None:
        """A message about this incident is on its way, so its group starts its interval."""
        key = self._keys[incident]
        self._resting[key] = now + self._waiting[key].route.group.interval.total_seconds()
