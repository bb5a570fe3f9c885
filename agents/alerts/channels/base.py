"""The base classes of channels. A channel has options and recipients, and makes one attempt to send."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, ClassVar, final

from pydantic import Field, PositiveInt

from offkilter.agents.alerts.bolt_cloud.budget import CallBudget
from offkilter.agents.alerts.bolt_cloud.settings import BoltAccount
from offkilter.agents.alerts.notification import Notification
from offkilter.agents.alerts.templates import render
from offkilter.agents.outbound import DeliveryError, Timeout, bounded, open_session
from offkilter.models.options import Duration, Options

if TYPE_CHECKING:  # every command loads the settings, and few need aiohttp
    import aiohttp

    from offkilter.agents.alerts.bolt_cloud.client import BoltCloud


@dataclass(frozen=True, slots=True)
class Connections:
    """The clients that all channels share."""

    session: "aiohttp.ClientSession"
    bolt: "BoltCloud | None"


@asynccontextmanager
async def open_connections(
    account: BoltAccount | None, budget: CallBudget | None
) -> AsyncIterator[Connections]:
    from offkilter.agents.alerts.bolt_cloud.client import BoltCloud

    async with open_session() as session:
        yield Connections(session, BoltCloud(account, session, budget) if account and budget else None)


class UndeliveredError(DeliveryError):
    """A service took a message, and has since given up on it."""


class Channel(Options, ABC):
    """A way to reach people or devices. It keeps no state and never retries: the receiver queues do."""

    takes_warnings: ClassVar[bool] = True
    """Whether it is sent warnings by a route that names no severity."""
    takes_texts: ClassVar[bool] = False
    """Whether Alertmanager's posts can be relayed to it."""
    drops_repeats: ClassVar[bool] = False
    """Whether its receivers ignore a notification whose id they have had before."""
    gives_receipts: ClassVar[bool] = False
    """Whether it defines `confirm`."""
    least_gap: ClassVar[float] = 0.0
    """Seconds from one message to a recipient's next, to stay within the service's rate limit."""

    type: str = ""
    """A built-in channel, an entry point in the group `offkilter.channels`, or `package.module:Class`."""
    timeout: Timeout = timedelta(seconds=15)
    """How long to wait for an answer."""

    @property
    def recipients(self) -> tuple[str, ...]:
        """Each has a queue of its own. They appear in logs and records, so they must hold no secret."""
        return ("",)

    @property
    def _send_timeout(self) -> timedelta:
        """For the whole of `send`."""
        return self.timeout

    def text(self, notification: Notification) -> str:
        """The notification in words. The notification log records it as what was sent."""
        return render(notification)

    @abstractmethod
    async def send(self, notification: Notification, connections: Connections) -> str | None:
        """Make one attempt, and return the service's id for the message if it gives one."""

    async def confirm(self, reference: str, connections: Connections) -> bool:
        """Whether a message that the service took has arrived. Raises `UndeliveredError` if it never will."""
        return False

    @final
    async def deliver(self, notification: Notification, connections: Connections) -> str | None:
        """`send` within the timeout. Whatever goes wrong is raised as a `DeliveryError`."""
        async with bounded(self._send_timeout):
            reference = await self.send(notification, connections)
        return reference if isinstance(reference, str) else None

    @final
    async def await_receipt(self, reference: str, connections: Connections, waits: Iterable[float]) -> bool:
        """`confirm` after each wait, in seconds. False if the outcome is still unknown after the last."""
        for wait in waits:
            await asyncio.sleep(wait)
            try:
                async with bounded(self.timeout):
                    if await self.confirm(reference, connections):
                        return True
            except UndeliveredError:
                raise
            except DeliveryError:
                continue  # the request for the receipt failed, which says nothing of the message
        return False


class RateLimit(Options):
    """The most messages that one recipient gets. What is left over goes out later as one digest."""

    count: Annotated[PositiveInt, Field(le=10_000)]
    """Messages. Warnings may not use the last of several, which is kept for a critical incident."""
    per: Duration
    """In any span of this length."""


class MessageChannel(Channel):
    """A channel that is sent a message when incidents change, rather than one that is kept in a state."""

    takes_texts = True

    limit: RateLimit | None = None
    """The most messages that one recipient gets."""


class ThreadedChannel(MessageChannel):
    """Keeps the messages about an incident together. `send` returns the `thread` of the later ones."""


@dataclass(frozen=True, slots=True)
class Receiver:
    """One recipient of one configured channel, such as one phone number of `oncall`."""

    channel_name: str
    channel: Channel
    recipient: str

    @property
    def name(self) -> str:
        """Identifies it in the stored state."""
        return f"{self.channel_name}/{self.recipient}"

    def __str__(self) -> str:
        return f"{self.channel_name} {self.recipient}".strip()
