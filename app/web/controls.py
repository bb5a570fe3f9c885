"""Checks a request for a control, and publishes the control. The page, the API and the commands use this."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple, Self
from zoneinfo import ZoneInfo

from msgspec.structs import asdict, replace
from pydantic import BeforeValidator, Field, model_validator

from offkilter.agents.formats.limits import MAX_NAME_BYTES
from offkilter.agents.schemas.controls import Action, Control, Selector
from offkilter.agents.schemas.records import Anomaly, identify
from offkilter.app.incident_summary import largest_of, worst_of
from offkilter.app.web.queries import Query
from offkilter.app.web.topic_reader import NotFoundError
from offkilter.app.web.worker_group import WorkerGroup
from offkilter.models.errors import OffkilterError
from offkilter.models.options import Duration, Options, parse_duration

Text = Annotated[str, Field(min_length=1, max_length=MAX_NAME_BYTES)]
RecordsOf = Callable[[str], Awaitable[list[Anomaly]]]
"""Finds the records of the incident whose id starts so."""

MAX_AUTHOR_LENGTH = 200

_MOST_LABELS = 32
_FURTHEST_START = timedelta(days=3650)


def _time_or_delay(given: object) -> datetime | timedelta:
    with suppress(ValueError, OverflowError):
        if isinstance(delay := parse_duration(given), timedelta) and delay < _FURTHEST_START:
            return delay
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(given))
        if abs(moment.replace(tzinfo=UTC) - datetime.now(UTC)) < _FURTHEST_START:
            return moment
    raise ValueError("expected a time such as '2027-03-01 08:00' or a delay such as 2h, within ten years")


class ControlRequest(Options):
    """The body of `POST /api/controls`."""

    action: Action
    incident: Text | None = None
    """An incident's id, or a prefix of it. With an action on series, it names the incident's series."""
    device: Text | None = None
    """A name or a glob."""
    metric: Text | None = None
    """A name or a glob. Without it, whole devices."""
    labels: Annotated[
        dict[Text, Annotated[str, Field(max_length=MAX_NAME_BYTES)]], Field(max_length=_MOST_LABELS)
    ] = {}
    """A glob for each."""
    duration: Duration | None = None
    """How long a silence lasts. 0 ends the silences of exactly this selection."""
    start: Annotated[datetime | timedelta, BeforeValidator(_time_or_delay)] | None = None
    """When a silence starts: a time, local unless it has an offset, or a delay. Without it, now."""
    learn: bool = True
    """False keeps the models from learning the span of a silence."""
    author: Annotated[str, Field(max_length=MAX_AUTHOR_LENGTH)] = ""
    comment: Annotated[str, Field(max_length=1000)] = ""

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if self.action in ("acknowledge", "false_alarm") and self.incident is None:
            raise ValueError(f"{self.action} needs an `incident`")
        if (self.incident is None) != bool(self.device or self.labels) or (self.incident and self.metric):
            raise ValueError("give either `incident`, or `device` or `labels` with or without `metric`")
        if (self.action == "silence") != (self.duration is not None):
            raise ValueError("a silence needs a `duration`, and nothing else takes one")
        if not self.duration and (self.start is not None or not self.learn):
            raise ValueError("only a new silence takes `start` or `learn`")
        return self


class Receipt(NamedTuple):
    """A control that Kafka has stored."""

    control: Control
    series: int | None
    """How many series it selects. None if they were not counted, or a worker did not answer."""


async def submit(
    request: ControlRequest,
    workers: WorkerGroup,
    author: str,
    timezone: str,
    records_of: RecordsOf | None = None,
) -> Receipt:
    """Publish the control, and return it once Kafka has acknowledged it.

    Without `records_of`, an incident is looked for only near the end of the anomalies topic.
    """
    await workers.following.wait()
    incident, series = None, None
    if request.incident:
        incident = await _find_incident(request.incident, request.action, workers, records_of)
        selector = Selector(device=incident.device, metric=incident.metric)
    else:
        selector = _selector_of(request)
    if request.duration == timedelta(0):
        return Receipt(await _end_silences(selector, request, workers, author), None)
    if incident is None:
        selector, series = await _find(selector, workers)

    now = datetime.now(UTC)
    start = _start_of(request, now, timezone)
    subject = incident if request.action in ("acknowledge", "false_alarm") else None
    # The id depends on the subject, so a new silence replaces the last and compaction keeps the topic small.
    # A scheduled silence, a `relearn` and a `retire` also have their time in the id, so they replace nothing.
    moment = start if request.action == "silence" else now
    occasion = subject.incident if subject else moment.isoformat() if moment else None
    pattern = [repr((selector.glob, selector.labels))] if selector.glob or selector.labels else []
    control = Control(
        **asdict(selector),
        id=identify(request.action, selector.device, selector.metric, occasion, *pattern),
        action=request.action,
        time=now,
        start=start,
        until=None if request.duration is None else (start or now) + request.duration,
        learn=request.learn,
        incident=subject,
        author=author,
        comment=request.comment,
    )
    if control.until and control.until <= now:
        raise OffkilterError("that silence would already be over")
    await _publish(control, workers)
    return Receipt(control, series)


async def count_series(selector: Selector, workers: WorkerGroup) -> int | None:
    """None if some worker that may have any does not answer."""
    device = None if selector.glob else selector.device
    found, missing = await workers.ask(Query(about="search", device=device, selector=selector, limit=1))
    return None if missing else found.total


def name_of(device: str, metric: str | None) -> str:
    return Selector(device=device, metric=metric).describe()


def _selector_of(request: ControlRequest) -> Selector:
    device = request.device or "*"
    glob = not set("*?[").isdisjoint(device + (request.metric or ""))
    return Selector(
        device=device, metric=request.metric, glob=glob, labels=dict(sorted(request.labels.items()))
    )


async def _find_incident(
    prefix: str, action: Action, workers: WorkerGroup, records_of: RecordsOf | None
) -> Anomaly:
    """The record that the control refers to. A situation is acknowledged as an incident is."""
    try:
        history = await (records_of or workers.topic_reader.incident)(prefix)
    except NotFoundError:
        if (situation := await workers.topic_reader.situation(prefix)) is None:
            raise
        record = situation.as_anomaly()
        if action != "acknowledge":
            raise OffkilterError(
                f"{prefix} is a situation, which can only be acknowledged; its devices are {record.device}"
            ) from None
        return record
    return largest_of(history) if action == "false_alarm" else worst_of(history)


async def _find(selector: Selector, workers: WorkerGroup) -> tuple[Selector, int | None]:
    """Refuse a mistyped name, which would select nothing. If no worker answers, any name is accepted."""
    exact = replace(selector, glob=False)
    if selector.glob and selector.device != "*" and (series := await count_series(exact, workers)):
        return exact, series  # a name such as `disk[0]` only looks like a glob
    if (series := await count_series(selector, workers)) == 0:
        raise NotFoundError(f"there is no series {selector.describe()}")
    return selector, series


def _start_of(request: ControlRequest, now: datetime, timezone: str) -> datetime | None:
    if isinstance(request.start, timedelta):
        return now + request.start
    return request.start and request.start.replace(
        tzinfo=request.start.tzinfo or ZoneInfo(timezone)
    ).astimezone(UTC)


async def _end_silences(
    selector: Selector, request: ControlRequest, workers: WorkerGroup, author: str
) -> Control:
    now = datetime.now(UTC)
    ended = [
        replace(each, time=now, start=None, until=now, learn=True, author=author, comment=request.comment)
        for each in workers.controls.silences(now)
        if (each.device, each.metric, each.labels) == (selector.device, selector.metric, selector.labels)
    ]
    if not ended:
        raise NotFoundError(f"no silence is in force for exactly {selector.describe()}")
    for control in ended:
        await _publish(control, workers)
    return ended[-1]


async def _publish(control: Control, workers: WorkerGroup) -> None:
    """Engines need a silence only if it stops their learning, or replaces one that did."""
    replaced = [each for each in workers.controls.silences(control.time) if each.id == control.id]
    stops_learning = any(not each.learn for each in (control, *replaced))
    await workers.publish(control, stops_learning or control.action not in ("silence", "acknowledge"))
