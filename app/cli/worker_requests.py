"""Queries and controls from the command line. They go through Kafka, whose ACLs apply instead of a token."""

import asyncio
import getpass
import os
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from aiokafka.errors import KafkaError
from pydantic import ValidationError

from offkilter.agents.kafka.producer import Producer
from offkilter.agents.schemas.controls import Selector
from offkilter.app.settings import Settings, explain
from offkilter.app.web.controls import ControlRequest, Receipt, count_series, submit
from offkilter.app.web.worker_group import WorkerGroup, first_cause
from offkilter.models.errors import OffkilterError

T = TypeVar("T")

_TIMEOUT_SECONDS = 30


def with_workers(settings: Settings, work: Callable[[WorkerGroup], Awaitable[T]], timed: bool = True) -> T:
    """Unless the work is `timed`, only connecting has a time limit."""

    async def run() -> T:
        async with (
            asyncio.timeout(_TIMEOUT_SECONDS) as limit,
            Producer(settings) as producer,
            asyncio.TaskGroup() as tasks,
        ):
            workers = WorkerGroup(settings, producer)
            following = tasks.create_task(workers.follow())
            await workers.following.wait()
            if not timed:
                limit.reschedule(None)
            result = await work(workers)
            following.cancel()
            return result

    try:
        return asyncio.run(run())
    except TimeoutError:
        raise OffkilterError(f"Kafka at {settings.broker} did not answer in time") from None
    except ExceptionGroup as failures:
        cause = first_cause(failures)
        raise OffkilterError(f"Kafka: {cause}") if isinstance(cause, KafkaError) else cause from None


def send_control(
    settings: Settings, words: Sequence[str] = (), author: str | None = None, **fields: Any
) -> Receipt:
    """Send a control. `words` select its series: a device, a metric and any `LABEL=GLOB`."""

    async def work(workers: WorkerGroup) -> Receipt:
        request = _validated(fields | await _selection(words, workers))
        return await submit(request, workers, request.author, settings.timezone)

    fields["author"] = author or _user()
    _validated(
        fields | ({"device": words[0]} if words else {})
    )  # report bad options before waiting for Kafka
    return with_workers(settings, work)


def selected(receipt: Receipt) -> str:
    """What a control applies to, in words."""
    control, series = receipt
    return control.describe() + (
        f" ({series:,} series)" if series and (control.glob or control.labels) else ""
    )


async def _selection(words: Sequence[str], workers: WorkerGroup) -> dict[str, Any]:
    """A word with `=` is a label, unless it is the name of a known device or metric."""
    names = [word for word in words if "=" not in word]
    if words and len(words) <= 2 and len(names) < len(words):
        exact = Selector(device=words[0], metric=words[1] if words[1:] else None)
        if await count_series(exact, workers):
            return {"device": exact.device, "metric": exact.metric}
    if len(names) > 2:
        raise OffkilterError(
            f"{names[2]!r} is neither the device, the metric nor a LABEL=GLOB; quote any glob"
        )
    labels = [word.split("=", 1) for word in words if "=" in word]
    if len(dict(labels)) < len(labels):
        raise OffkilterError("a label is given twice, and no series can have two values of it")
    return {**dict(zip(("device", "metric"), names, strict=False)), "labels": dict(labels)}


def _validated(fields: dict[str, Any]) -> ControlRequest:
    try:
        return ControlRequest(**fields)
    except ValidationError as error:
        raise OffkilterError(explain(error)) from None


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def local_time(settings: Settings, moment: datetime) -> str:
    return f"{moment.astimezone(ZoneInfo(settings.timezone)):%Y-%m-%d %H:%M %Z}"
