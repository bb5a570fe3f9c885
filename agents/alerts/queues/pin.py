"""The queue of a Bolt pin. Only the latest desired state is ever written."""

from offkilter.agents.alerts.bolt_cloud.budget import CallBudget
from offkilter.agents.alerts.channels.base import Receiver
from offkilter.agents.alerts.notification import Notification
from offkilter.agents.alerts.queues.base import QueueContext, ReceiverQueue
from offkilter.agents.alerts.router import RoutedIncident
from offkilter.agents.outbound import DeliveryError
from offkilter.agents.schemas.records import identify

_REWRITE_SECONDS = 600
"""A module that restarts forgets its pins, and Bolt offers no way to read them back."""
_RETRY_SECONDS = 5
"""The least wait for each failure in a row. Calls to a module that is off still use up the budget."""


class PinQueue(ReceiverQueue):
    """Keeps a pin high while any of its incidents is open, or any of its latches is on."""

    def __init__(self, receiver: Receiver, context: QueueContext, budget: CallBudget) -> None:
        super().__init__(receiver, context)
        self._budget = budget
        self._causes: dict[str | tuple[str, str | None], RoutedIncident] = {}
        """Why the pin should be high: open incidents by id, and latched ones by series."""
        self._latch_counts: dict[tuple[str, str | None], int] = {}
        self._written: bool | None = None
        self._rewrite_at = 0.0

    @property
    def backlog(self) -> int:
        return int(self._written != bool(self._causes))

    def next_due(self, now: float) -> float:
        return now + 1 if self.backlog or now >= self._rewrite_at else self._rewrite_at

    def update(self, routed: RoutedIncident, now: float) -> None:
        incident = routed.incident
        if routed.route.latch and incident.latch:
            if incident.latch.count >= self._latch_counts.get(incident.series, 0):
                self._latch_counts[incident.series] = incident.latch.count
                if incident.latch.direction == routed.route.latch:
                    self._causes[incident.series] = routed
                else:
                    self._causes.pop(incident.series, None)
        elif incident.closed or routed.muted or incident.is_flapping:
            self.remove(incident.id)
        else:
            self._causes[incident.id] = routed

    def remove(self, incident: str) -> None:
        self._causes.pop(incident, None)

    def record_attempt(self, notification: Notification, error: DeliveryError | None, now: float) -> None:
        if error:
            self._written = None  # the write may have got through
        super().record_attempt(notification, error, now)
        self._retry_at = max(self._retry_at, now + min(_RETRY_SECONDS * self._failures, _REWRITE_SECONDS))

    def _next_notification(self, now: float) -> Notification | None:
        if not ((self.backlog or now >= self._rewrite_at) and self._budget.take(now, poll=False)):
            return None
        notices = [self._notice(routed, "opened") for routed in self._causes.values()]
        return self._notification(identify(self.receiver.name, now), now, notices, pin_high=bool(notices))

    def _finish(self, notification: Notification, now: float) -> None:
        self._written = notification.pin_high
        self._rewrite_at = now + _REWRITE_SECONDS
