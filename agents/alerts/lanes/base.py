"""What every lane is: one recipient of one channel, with one notification in flight at most."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from offkilter.agents.alerts.channels.base import Channel
from offkilter.agents.alerts.desk import Desk
from offkilter.agents.alerts.notification import Notification, Result
from offkilter.agents.alerts.routes import Route
from offkilter.agents.alerts.state import Incident
from offkilter.agents.outbound import DeliveryError

_RETRY = (1, 120)
"""Seconds between attempts: the wait doubles from the first to the longest."""
_BROKEN_RETRY = (60, 900)
"""Wrong settings do not mend by themselves, but an account or a receiver can be put right at its end."""

_Channel = TypeVar("_Channel", bound=Channel)


class Lane(ABC, Generic[_Channel]):
    def __init__(self, desk: Desk, channel_name: str, channel: _Channel, recipient: str) -> None:
        self.channel_name = channel_name
        self.channel = channel
        self.recipient = recipient
        self.name = f"{channel_name}/{recipient}"
        self._desk = desk
        self._routes = desk.alerts.routes_to(channel_name)
        self._failures = 0
        self._resting_until = 0.0

    @abstractmethod
    def file(self, incident: Incident, now: float) -> None:
        """Take note of an incident that is new, or has changed, or has been muted or unmuted."""

    @abstractmethod
    def forget(self, incident: Incident) -> bool:
        """Drop an incident. True if there was news of it still to send."""

    @property
    @abstractmethod
    def backlog(self) -> int:
        """How much is waiting to be sent."""

    def owes(self, incident: Incident) -> bool:
        """Whether a closed incident must be kept for this lane."""
        return False

    def next(self, now: float) -> Notification | None:
        """What to send now. The ledger must be written first, and `settle` called after."""
        return self._due(now) if now >= self._resting_until else None

    def settle(self, notification: Notification, result: str | DeliveryError | None, now: float) -> None:
        """`result` is the error, or else the service's reference."""
        attempt = self._failures + 1
        if not isinstance(result, DeliveryError):
            self.report(notification, "sent", now, attempt=attempt, reference=result)
        else:
            outcome: Result = "failed" if result.fault in ("broken", "refused") else "retrying"
            self.report(notification, outcome, now, attempt=attempt, reason=str(result))
            if result.fault != "refused":
                first, longest = _BROKEN_RETRY if result.fault == "broken" else _RETRY
                wait = min(first * 2**self._failures, longest)
                self._resting_until = now + max(wait, result.retry_after)
                self._failures = attempt
                return
        self._failures = 0
        self._finish(notification, now)

    def report(self, notification: Notification, outcome: Result, now: float, **facts: object) -> None:
        self._desk.journal.note(
            outcome,
            now,
            [notice.anomaly.incident for notice in notification.notices],
            notification=notification.id,
            channel=self.channel_name,
            recipient=self.recipient or None,
            text=self.channel.text(notification),
            digest=notification.digest,
            **facts,
        )

    @abstractmethod
    def _due(self, now: float) -> Notification | None: ...

    @abstractmethod
    def _finish(self, notification: Notification, now: float) -> None:
        """It was sent, or never will be."""

    def _route(self, incident: Incident) -> Route | None:
        return next(
            (each for each in self._routes if each.takes(incident, self.channel.takes_warnings)), None
        )
