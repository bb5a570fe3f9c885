"""The alert agent's stages, in order. They read no clock and do no I/O: every method is given the time.

1. `IncidentStore` folds records into incidents, and drops repeats and backlog.
2. `SituationStage` gathers incidents with one cause into a situation.
3. `FlappingStage` gathers those of a series that keeps opening and closing.
4. `Silencer` mutes incidents that are silenced, false alarms or under maintenance.
5. `Router` finds the route to each receiver, and inhibits an incident if another is sent in its place.
6. Each receiver's queue groups incidents, applies quiet hours and its rate limit, and puts the worst first.
7. `Dispatcher`, which has the I/O, saves the state and then sends what a queue has due.
8. `NotificationLog` records the outcome, and the queue retries or moves on.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from zoneinfo import ZoneInfo

from offkilter.agents.alerts.alertmanager_relay.texts import RelayedTextStore
from offkilter.agents.alerts.bolt_cloud.budget import CallBudget
from offkilter.agents.alerts.channels.base import MessageChannel, Receiver, ThreadedChannel
from offkilter.agents.alerts.channels.bolt import BoltPin
from offkilter.agents.alerts.channels.pagerduty import PagerDuty
from offkilter.agents.alerts.flapping import FlappingStage
from offkilter.agents.alerts.incidents import IncidentStore
from offkilter.agents.alerts.latest_forecasts import LatestForecasts
from offkilter.agents.alerts.notification import Notification
from offkilter.agents.alerts.notification_log import NotificationLog
from offkilter.agents.alerts.queues.alertmanager import AlertmanagerQueue
from offkilter.agents.alerts.queues.base import QueueContext, ReceiverQueue
from offkilter.agents.alerts.queues.messages import MessageQueue
from offkilter.agents.alerts.queues.pin import PinQueue
from offkilter.agents.alerts.queues.rate_limiter import RateLimiter
from offkilter.agents.alerts.queues.threads import PagerQueue, ThreadQueue
from offkilter.agents.alerts.router import RoutedIncident, Router
from offkilter.agents.alerts.settings import AlertSettings
from offkilter.agents.alerts.silencer import Silencer
from offkilter.agents.alerts.situations.stage import SituationStage
from offkilter.agents.alerts.state import (
    AlarmCounts,
    BudgetEntry,
    IncidentEntry,
    PendingMessage,
    PendingWrites,
    RelayedText,
    SendTimes,
    read_entry,
)
from offkilter.agents.outbound import DeliveryError
from offkilter.agents.schemas.controls import Control
from offkilter.agents.schemas.records import Anomaly

_EXPIRY_SECONDS, _EXPIRY_SECONDS_PER_INCIDENT = (60, 3600), 1
"""The least and most between looks for incidents and relayed texts that can be removed. A look reads every
incident, so with more of them there are fewer looks."""


class AlertPipeline:
    """Turns records into notifications. `stored` is the table's values, and `writes` collects its changes.

    Call `tick` once the controls have been read, before any queue is flushed: it queues the stored incidents.
    """

    def __init__(self, settings: AlertSettings, stored: Iterable[bytes], now: float) -> None:
        alerts, zone = settings.alerts, ZoneInfo(settings.timezone)
        entries: dict[type, list[Any]] = defaultdict(list)
        for entry in map(read_entry, stored):
            entries[type(entry)].append(entry)

        self.writes = writes = PendingWrites()
        self.log = NotificationLog()
        self.incidents = IncidentStore(alerts, writes, entries[IncidentEntry])
        self.forecasts = LatestForecasts(self.incidents)
        self.budget = CallBudget(settings.bolt.plan, writes, *entries[BudgetEntry]) if settings.bolt else None
        self._texts = RelayedTextStore(writes, entries[RelayedText])
        self._silencer = Silencer(alerts.maintenance, zone, writes, self.log)
        self.situations = SituationStage(self.incidents, writes, entries[AlarmCounts], now)
        self._flapping = FlappingStage(self.incidents, writes, now)
        self._router = Router(alerts, self.incidents, self._silencer)
        self._limiter = RateLimiter(alerts.receivers, writes, entries[SendTimes])
        context = QueueContext(zone, alerts.link, self.forecasts, writes)
        self.queues = [self._new_queue(each, context, entries[PendingMessage]) for each in alerts.receivers]

        names = {receiver.name for receiver in alerts.receivers}
        writes.delete(*(part for part in entries[PendingMessage] if part.id not in names))
        relayed_to = alerts.inbound.to if alerts.inbound else ()
        self._relay_queues = [
            queue
            for queue in self.queues
            if isinstance(queue, MessageQueue) and queue.receiver.channel_name in relayed_to
        ]
        for text in self._texts:
            self._queue_text(text)
        self._max_age = alerts.max_age.total_seconds()
        self._expire_at = now + min(_EXPIRY_SECONDS)

    def add_anomaly(self, anomaly: Anomaly, now: float) -> None:
        if self.incidents.is_backlog(anomaly, now):
            if anomaly.status == "open":
                self.log.add("suppressed", now, [anomaly.incident], reason="old")
        elif incident := self.incidents.add(anomaly, now):
            self.situations.add(incident, now)
            self._queue_incident(incident, now)

    def add_relayed_text(self, text: RelayedText, now: float) -> None:
        if now - text.received > self._max_age:
            self.log.add("suppressed", now, [], reason="old", notification=text.id, text=text.text)
        elif self._texts.add(text):
            self._queue_text(text)

    def add_control(self, control: Control) -> None:
        """It takes effect at the next `tick`."""
        self._silencer.add(control)

    def tick(self, now: float) -> None:
        """Judge new incidents, follow silences and maintenance windows, and remove what has expired."""
        changed = self.situations.tick(now) + self._flapping.tick(now)
        if self._silencer.has_changed(now):
            changed += self.incidents
        for incident in {each.id: each for each in changed}.values():
            self._queue_incident(incident, now)
        if now >= self._expire_at:
            self._expire_incidents(now)
            least, most = _EXPIRY_SECONDS
            self._expire_at = now + min(max(_EXPIRY_SECONDS_PER_INCIDENT * len(self.incidents), least), most)
            self._expire_texts(now)
            self.situations.expire_rates(now)

    @property
    def is_waiting(self) -> bool:
        """Whether any incident is yet to be judged or sent."""
        return self.situations.is_holding or any(queue.backlog for queue in self.queues)

    def next_due(self, now: float) -> float:
        """When `tick` or a queue next has work, if no record comes first and every send succeeds."""
        stages = self.situations.next_due, self._flapping.next_due, self._silencer.next_due(now)
        return min(*stages, *(queue.next_due(now) for queue in self.queues))

    def record_attempt(
        self, queue: ReceiverQueue, notification: Notification, result: str | DeliveryError | None, now: float
    ) -> None:
        """`result` is the error, or else the service's id for the message if it gave one."""
        self.log.add_attempt(queue.receiver, notification, result, now)
        if isinstance(result, DeliveryError):
            queue.record_attempt(notification, result, now)
        else:
            queue.record_reference(notification, result)
            queue.record_attempt(notification, None, now)

    def record_receipt(
        self,
        queue: ReceiverQueue,
        notification: Notification,
        reference: str,
        error: DeliveryError | None,
        now: float,
    ) -> None:
        """A message that the service took has arrived, or `error` says why it never will."""
        self.log.add_receipt(queue.receiver, notification, reference, error, now)
        if isinstance(queue, MessageQueue):
            queue.record_receipt(notification, error, now)

    def _queue_incident(self, incident: IncidentEntry, now: float) -> None:
        if incident.situation:
            self._queue_situation(incident, now)
            return
        held = self.situations.holds(incident)
        if not (held or incident.member_of) and (flapping := self._flapping.add(incident, now)):
            self._queue_incident(flapping, now)
        muted = self._silencer.mutes(incident, now)
        acknowledged = self._silencer.is_acknowledged(incident)
        for queue in self.queues:
            if route := self._router.route(incident, queue.receiver):
                may_inhibit = route.inhibit and not route.latch
                inhibited = may_inhibit and (held or self._router.is_inhibited(incident, queue.receiver, now))
                queue.update(RoutedIncident(incident, route, muted, acknowledged, inhibited), now)
            else:
                queue.update_unrouted(incident, now)

    def _queue_situation(self, situation: IncidentEntry, now: float) -> None:
        members = self.situations.members(situation.id)
        acknowledged = self._silencer.is_acknowledged(situation)
        for queue in self.queues:
            route, muted = self._router.route_situation(situation, members, queue.receiver, now)
            if route:
                queue.update(RoutedIncident(situation, route, muted, acknowledged, members=members), now)
            else:
                queue.update_unrouted(situation, now)

    def _queue_text(self, text: RelayedText) -> None:
        for queue in self._relay_queues:
            queue.add_text(text)

    def _expire_incidents(self, now: float) -> None:
        for incident in list(self.incidents):
            waiting = [queue.receiver for queue in self.queues if queue.has_unsent(incident.id)]
            if self.incidents.has_expired(incident, now, unsent=bool(waiting)):
                for receiver in waiting:
                    self.log.add("expired", now, [incident.id], receiver)
                for queue in self.queues:
                    queue.remove(incident.id)
                for stage in self.situations, self._flapping, self._silencer:
                    stage.remove(incident)
                self.incidents.remove(incident)

    def _expire_texts(self, now: float) -> None:
        for text in list(self._texts):
            waiting = [queue.receiver for queue in self._relay_queues if queue.has_unsent(text.id)]
            if self._texts.has_expired(text, now, unsent=bool(waiting)):
                for receiver in waiting:
                    self.log.add("expired", now, [], receiver, notification=text.id, text=text.text)
                for queue in self._relay_queues:
                    queue.remove_text(text.id)
                self._texts.remove(text)

    def _new_queue(
        self, receiver: Receiver, context: QueueContext, stored: list[PendingMessage]
    ) -> ReceiverQueue:
        parts = [part for part in stored if part.id == receiver.name]
        match receiver.channel:
            case PagerDuty():
                return PagerQueue(receiver, context, self._limiter, parts)
            case ThreadedChannel():
                return ThreadQueue(receiver, context, self._limiter, parts)
            case MessageChannel():
                return MessageQueue(receiver, context, self._limiter, parts)
            case BoltPin():
                assert self.budget, "the settings refuse a Bolt channel without an account"
                return PinQueue(receiver, context, self.budget)
        return AlertmanagerQueue(receiver, context)
