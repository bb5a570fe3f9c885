"""Reading Bolt pins at a steady pace, within the call budget."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from prometheus_client import Counter

from offkilter.agents.alerts.bolt_cloud.client import BoltCloud
from offkilter.agents.alerts.bolt_cloud.settings import PinPoll
from offkilter.agents.metrics.pipeline import REGISTRY
from offkilter.agents.outbound import DeliveryError
from offkilter.agents.schemas.records import to_json

log = logging.getLogger(__name__)

POLLS = Counter("offkilter_bolt_polls", "Reads of Bolt pins, by outcome.", ["outcome"], registry=REGISTRY)
_READ, _FAILED = POLLS.labels("read"), POLLS.labels("failed")


async def poll_forever(
    poll: PinPoll,
    cloud: BoltCloud,
    save: Callable[[], Awaitable[None]],
    publish: Callable[[bytes, bytes], Awaitable[object]],
) -> None:
    """`save` stores the call budget. `publish` takes a key and a reading in the native format."""
    every, metric = poll.every.total_seconds(), poll.metric or poll.pin
    due = time.monotonic()
    while True:
        await cloud.wait_for_budget()
        await save()
        try:
            value = await cloud.read(poll.device, poll.pin)
        except DeliveryError as error:
            _FAILED.inc()
            log.warning("Cannot read pin %s of %s: %s", poll.pin, poll.device, error)
        else:
            _READ.inc()
            reading = {"device": poll.device, "metric": metric, "value": value, "labels": poll.labels}
            await publish(poll.device.encode(), to_json(reading | {"time": datetime.now(UTC)}))
        due = max(due + every, time.monotonic())  # missed polls are not made up for
        await asyncio.sleep(due - time.monotonic())
