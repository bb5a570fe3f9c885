"""What all receiver queues share: one notification in flight at most, and retries with backoff."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

from offkilter.agents.alerts.channels.base import Receiver
from offkilter.agents.alerts.latest_forecasts import LatestForecasts
from offkilter.agents.alerts.notification import Notice, Notification
from offkilter.agents.alerts.router import RoutedIncident
from offkilter.agents.alerts.state import Event, IncidentEntry, PendingWrites
from offkilter.agents.outbound import DeliveryError

_RETRY_SECONDS = (1, 120)
"""The wait between attempts doubles from the first of these to the second."""
_BROKEN_RETRY_SECONDS = (60, 900)
"""The same for wrong settings, which last until someone corrects the account or the receiving service."""


def backoff(error: DeliveryError, failures: int) -> float:
    """Seconds to wait after this error, the last of `failures` in a row."""
    first, longest = _BROKEN_RETRY_SECONDS if error.fault == "broken" else _RETRY_SECONDS
    return max(min(first * 2 ** (failures - 1), longest), error.retry_after)


@dataclass(frozen=True, slots=True)
class QueueContext:
    """What every queue needs to build a notification, and to store its own state."""

    zone: tzinfo
    link_template: str | None
    forecasts: LatestForecasts
    writes: PendingWrites


class ReceiverQueue(ABC):
    """What is waiting to be sent to one receiver."""

    def __init__(self, receiver: Receiver, context: QueueContext) -> None:
        self.receiver = receiver
        self._context = context
        self._failures = 0
        self._retry_at = 0.0

    @abstractmethod
    def update(self, routed: RoutedIncident, now: float) -> None:
        """Take an incident that is new, has changed, or has been muted, unmuted or acknowledged."""

    @abstractmethod
    def remove(self, incident: str) -> None:
        """Drop an incident."""

    def update_unrouted(self, incident: IncidentEntry, now: float) -> None:
        """Take an incident that has no route to this receiver, though it may have had one."""
        self.remove(incident.id)

    @property
    @abstractmethod
    def backlog(self) -> int:
        """How many incidents and texts are waiting to be sent."""

    @abstractmethod
    def next_due(self, now: float) -> float:
        """After a `flush` that gave nothing: when the next could. A replay moves its clock on by this."""

    def has_unsent(self, id: str) -> bool:
        """Whether a message about this incident or relayed text is waiting, which delays its expiry."""
        return False

    def flush(self, now: float) -> Notification | None:
        """What to send now. Save the pending writes before sending it, and call `record_attempt` after."""
        return self._next_notification(now) if now >= self._retry_at else None

    def record_reference(self, notification: Notification, reference: str | None) -> None:  # noqa: B027
        """Called before `record_attempt` if the service took the message, with its id for it."""

    def record_attempt(self, notification: Notification, error: DeliveryError | None, now: float) -> None:
        if error and error.fault != "refused":
            self._failures += 1
            self._retry_at = max(self._retry_at, now + backoff(error, self._failures))
        else:
            self._failures = 0
            if gap := self.receiver.channel.least_gap:
                self._retry_at = max(self._retry_at, now + gap)
            self._finish(notification, now)

    @abstractmethod
    def _next_notification(self, now: float) -> Notification | None: ...

    @abstractmethod
    def _finish(self, notification: Notification, now: float) -> None:
        """The notification was sent, or was refused for good."""

    def _local(self, now: float) -> datetime:
        return datetime.fromtimestamp(now, self._context.zone)

    def _notice(self, routed: RoutedIncident, event: Event) -> Notice:
        anomaly, context = routed.incident.anomaly, self._context
        title = routed.route.titles.get(anomaly.direction) if anomaly.direction else None
        forecast = context.forecasts.last_point(anomaly)
        situation, members = routed.incident.situation, [each.latest for each in routed.members]
        closed, link = routed.incident.closed, context.link_template
        return Notice(event, anomaly, closed, forecast, title, link, situation, members)

    def _notification(self, id: str, now: float, notices: list[Notice], **fields: Any) -> Notification:
        return Notification(
            id=id,
            recipient=self.receiver.recipient,
            time=self._local(now),
            attempt=self._failures + 1,
            notices=sorted(notices, key=lambda notice: notice.priority),
            **fields,
        )
