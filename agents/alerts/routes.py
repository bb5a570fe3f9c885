"""Which incidents go to which channels, and when they are held back."""

from collections.abc import Mapping
from datetime import datetime, timedelta, tzinfo
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, model_validator

from offkilter.agents.alerts.state import IncidentEntry
from offkilter.agents.alerts.time_intervals import TimeInterval, minutes_of_week, within
from offkilter.agents.schemas.readings import EARLIEST_TIME, LATEST_TIME, Labels
from offkilter.agents.schemas.records import Anomaly, Direction, Severity, to_micros
from offkilter.models.options import Duration, OneOrMany, Options


def _matches(globs: tuple[str, ...], *names: str | None) -> bool:
    return not globs or any(fnmatchcase(name or "", glob) for name in names for glob in globs)


class IncidentMatch(Options):
    """Every key that is given must hold. Each takes one glob or a list of them."""

    device: OneOrMany[str] = ()
    """The device's name."""
    metric: OneOrMany[str] = ()
    """The metric's name. An incident of a whole device has the empty one."""
    labels: dict[str, OneOrMany[str]] = Field(default_factory=dict)
    """The device's labels, by name."""
    kind: OneOrMany[str] = ()
    """Any kind that the incident has had, such as `spike`, `silent`, `flapping` or `situation`."""
    severity: OneOrMany[Severity] = ()
    """The highest severity that the incident has reached."""

    def covers(self, incident: IncidentEntry, severity: Severity | None = None) -> bool:
        """`severity` replaces the incident's own."""
        anomaly = incident.anomaly
        return (
            _matches(self.kind, *incident.kinds)
            and (not self.severity or (severity or anomaly.severity) in self.severity)
            and self.selects(anomaly.device, anomaly.metric, anomaly.labels)
        )

    def selects(self, device: str, metric: str | None, labels: Mapping[str, str] | Labels) -> bool:
        """Whether a series fits the keys that do not concern an incident."""
        own = dict(labels) if self.labels else {}
        return (
            _matches(self.device, device)
            and _matches(self.metric, metric)
            and all(name in own and _matches(globs, own[name]) for name, globs in self.labels.items())
        )


class Grouping(Options):
    """How incidents are gathered into one message."""

    by: OneOrMany[str] = ()
    """`device`, `metric`, `kind`, `severity`, `incident` or a label. Without any, there is one group."""
    wait: Duration = timedelta(seconds=10)
    """A message goes once its group has had no new incident for this long, or after `interval` at most."""
    interval: Duration = timedelta(minutes=1)
    """The least time between two messages of a group."""

    def key(self, anomaly: Anomaly) -> tuple[str | None, ...]:
        fields = ("device", "metric", "kind", "severity", "incident")
        return tuple(
            getattr(anomaly, name) if name in fields else anomaly.labels.get(name) for name in self.by
        )


def _ungrouped(given: Any) -> Any:
    return {"by": "incident", "wait": 0, "interval": 0} if given in (False, "off") else given


class Route(Options):
    """Sends incidents to channels. A channel follows the first route that names it and matches."""

    match: IncidentMatch = IncidentMatch()
    """Without a `severity` here, SMS and PagerDuty channels take only critical incidents."""
    to: Annotated[OneOrMany[str], Field(min_length=1)]
    """Channel names."""
    group: Annotated[
        Grouping, BeforeValidator(_ungrouped, json_schema_input_type=Grouping | Literal[False, "off"])
    ] = Grouping()
    """`off` sends each incident at once, in a message of its own."""
    repeat: Duration = timedelta(hours=4)
    """How often to remind of an incident that stays open and unacknowledged. 0 is never."""
    resolved: bool = True
    """Whether to send a message when an incident that was sent closes."""
    inhibit: bool = True
    """False also sends each incident that a situation, a flapping series or a leading incident stands for."""
    quiet_hours: OneOrMany[TimeInterval] = ()
    """Local spans such as `22:00-07:00` or `sat-sun`. Messages wait until they end."""
    latch: Direction | None = None
    """Makes each series a switch that starts off, is turned on by an incident in this direction and off by
    one in the other. Only incidents that turn it pass, and a pin is lit while it is on."""
    titles: dict[Direction, str] = Field(default_factory=dict)
    """Words that start a message, in place of the severity and kind, by the incident's direction."""

    def takes(self, incident: IncidentEntry, warnings: bool, severity: Severity | None = None) -> bool:
        """`warnings` is whether the channel takes warnings from a route that names no severity."""
        if not self.match.covers(incident, severity):
            return False
        if self.latch:
            change = incident.latch  # a latch starts off, so a first change to off changes nothing
            return change is not None and (change.count > 0 or change.direction == self.latch)
        return warnings or bool(self.match.severity) or (severity or incident.anomaly.severity) == "critical"


class Maintenance(Options):
    """A time when incidents are expected. One that outlasts it is sent afterwards."""

    match: IncidentMatch = IncidentMatch()
    """Which incidents. Without it, all."""
    start: datetime | None = None
    """Local time, unless it has an offset."""
    end: datetime | None = None
    """Local time, unless it has an offset."""
    weekly: OneOrMany[TimeInterval] = ()
    """Local spans such as `sun 02:00-04:00`."""
    learn: bool = True
    """`false` also keeps the models from learning the readings of that time."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not (self.end or self.weekly):
            raise ValueError("a maintenance window needs `end` or `weekly`")
        if self.start and self.end and self.start.timestamp() >= self.end.timestamp():
            raise ValueError("a maintenance window must end after it starts")
        if not self.learn and (self.match.kind or self.match.severity):
            raise ValueError("`learn: false` applies to series, so `match` cannot have `kind` or `severity`")
        return self

    def span(self, zone: tzinfo) -> tuple[int, int]:
        """Its start and end in µs."""
        start, end = (
            to_micros(at.replace(tzinfo=at.tzinfo or zone)) if at else None for at in (self.start, self.end)
        )
        return EARLIEST_TIME if start is None else start, LATEST_TIME if end is None else end

    def minutes_of_week(self) -> NDArray[np.bool_] | None:
        """Which minutes from Monday 00:00 it covers, or None if it is not weekly."""
        return np.isin(np.arange(7 * 24 * 60), minutes_of_week(self.weekly)) if self.weekly else None

    def is_active(self, local: datetime) -> bool:
        start, end = (
            moment and moment.replace(tzinfo=moment.tzinfo or local.tzinfo)
            for moment in (self.start, self.end)
        )
        return (
            (start is None or start <= local)
            and (end is None or local < end)
            and (not self.weekly or within(self.weekly, local))
        )
