"""What every channel is: options, recipients, and one attempt to send."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt

from offkilter.agents.alerts.notification import Notification
from offkilter.agents.alerts.wording import compose
from offkilter.agents.outbound import DeliveryError, Timeout, bounded
from offkilter.models.options import Duration, Options

if TYPE_CHECKING:
    import aiohttp

    from offkilter.agents.alerts.bolt.cloud import BoltCloud


@dataclass(frozen=True, slots=True)
class Connections:
    session: "aiohttp.ClientSession"
    bolt: "BoltCloud | None"


class Channel(Options, ABC):
    """A way to reach people or devices. It keeps no state, and never retries: its lanes do."""

    lane: ClassVar[Literal["mailbox", "mirror", "pin"]]
    takes_warnings: ClassVar[bool] = True
    """Where a route names no severity."""

    timeout: Timeout = timedelta(seconds=15)
    """How long to wait for an answer."""

    @property
    def recipients(self) -> tuple[str, ...]:
        """Each is served on its own. They are shown in logs and records, so they hold no secret."""
        return ("",)

    def text(self, notification: Notification) -> str:
        """What the record of the outcome says was sent."""
        return compose(notification)

    async def deliver(self, notification: Notification, connections: Connections) -> str | None:
        """One attempt, within the timeout. Gives the service's id for it, or raises `DeliveryError`."""
        async with bounded(self.timeout):
            return await self.send(notification, connections)

    @abstractmethod
    async def send(self, notification: Notification, connections: Connections) -> str | None: ...

    async def confirm(self, reference: str, connections: Connections) -> bool:
        """Whether a message that the service took has arrived. Raises `DeliveryError` if it never will."""
        raise DeliveryError("unknown", "the service gives no receipts")

    async def await_receipt(self, reference: str, connections: Connections, waits: Iterable[float]) -> bool:
        """`confirm` after each wait, in seconds, until it is known. Raises only for a refusal."""
        for wait in waits:
            await asyncio.sleep(wait)
            try:
                if await self.confirm(reference, connections):
                    return True
            except DeliveryError as error:
                if error.fault == "refused":
                    raise
        return False


class RateLimit(Options):
    """The most messages that one recipient gets. What is left over goes out later as one digest."""

    count: Annotated[PositiveInt, Field(le=10_000)]
    """Messages."""
    per: Duration
    """In any span of this length."""


class MessageChannel(Channel):
    """A channel that is told of changes, as opposed to one that is kept in a state."""

    lane = "mailbox"

    limit: RateLimit | None = None
    """The most messages that one recipient gets."""
