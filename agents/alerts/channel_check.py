"""Sends a test notification to every receiver, for `offkilter check --notify`."""

import asyncio
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from offkilter.agents.alerts.bolt_cloud.budget import CallBudget
from offkilter.agents.alerts.channels.base import Connections, Receiver, ThreadedChannel, open_connections
from offkilter.agents.alerts.channels.bolt import BoltPin
from offkilter.agents.alerts.notification import Notice, Notification
from offkilter.agents.alerts.settings import AlertSettings
from offkilter.agents.alerts.state import PendingWrites
from offkilter.agents.outbound import DeliveryError
from offkilter.agents.schemas.records import Anomaly, identify

_RECEIPT_WAITS = (0.0, 2.0, 3.0)
"""Seconds before each request for a receipt. A carrier that refuses the sender says so within them."""
_PIN_HIGH_SECONDS = 2.0


def sample_notification(settings: AlertSettings, recipient: str) -> Notification:
    """A test notification with all that the configuration adds, so a service treats it like a real one."""
    now = datetime.now(ZoneInfo(settings.timezone))
    id = identify("test", recipient, now.timestamp())
    anomaly = Anomaly(
        id=id,
        incident=id,
        seq=0,
        status="open",
        device="offkilter",
        metric="test",
        time=now,
        since=now,
        kind="test",
        severity="warning",
        summary="a trial of this channel",
    )
    notice = Notice("opened", anomaly, title="Offkilter test", link_template=settings.alerts.link)
    return Notification(id=id, recipient=recipient, time=now, notices=[notice], pin_high=True)


async def send_tests(settings: AlertSettings) -> dict[str, str | None]:
    """For each receiver, what went wrong, or None."""
    receivers = settings.alerts.receivers
    budget = CallBudget(settings.bolt.plan, PendingWrites()) if settings.bolt else None
    async with open_connections(settings.bolt, budget) as connections:
        tests = (
            _send(each, sample_notification(settings, each.recipient), connections) for each in receivers
        )
        return dict(zip(map(str, receivers), await asyncio.gather(*tests), strict=True))


async def _send(receiver: Receiver, sample: Notification, connections: Connections) -> str | None:
    channel = receiver.channel
    try:
        if isinstance(channel, BoltPin) and connections.bolt:
            for high in (True, False):
                await connections.bolt.wait_for_budget()
                await channel.deliver(replace(sample, pin_high=high), connections)
                await asyncio.sleep(_PIN_HIGH_SECONDS if high else 0)
        elif isinstance(channel, ThreadedChannel):  # it is resolved at once, so that nothing is left open
            thread, [notice] = await channel.deliver(sample, connections), sample.notices
            await asyncio.sleep(channel.least_gap)
            ending = replace(notice, event="resolved", closed=notice.anomaly)
            await channel.deliver(replace(sample, notices=[ending], thread=thread), connections)
        elif (reference := await channel.deliver(sample, connections)) and channel.gives_receipts:
            await channel.await_receipt(reference, connections, _RECEIPT_WAITS)
    except DeliveryError as error:
        return str(error)
    return None
