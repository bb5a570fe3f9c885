"""Sends what the queues have due. Each has a task, so a dead channel delays no other."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from offkilter.agents.alerts.bolt_cloud.polling import poll_forever
from offkilter.agents.alerts.channels.base import Connections, open_connections
from offkilter.agents.alerts.notification import Notification
from offkilter.agents.alerts.pipeline import AlertPipeline
from offkilter.agents.alerts.queues.base import ReceiverQueue
from offkilter.agents.alerts.settings import AlertSettings
from offkilter.agents.outbound import DeliveryError

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.25
"""Between flushes of a queue that nothing has woken. Group waits and retries are this precise."""
_STOP_SECONDS = 3
"""How long a send in flight may take to finish at a stop, so that the next leader need not repeat it."""
_STORM_BACKLOG, _MOST_UNSAVED = 200, 100
"""With more incidents waiting than the first, a receiver that drops repeats is sent the second many messages
between saves. A save costs more than a send, and a crash only repeats those messages, with their ids."""
RECEIPT_WAITS = (30.0, 90.0, 840.0)
"""Seconds before each request for a message's receipt. Together they outlast an SMS's validity."""


class Dispatcher:
    """Runs the sends, the requests for receipts and Bolt's polls in the background.

    `save` returns once the pipeline's changes are in Kafka, and `has_lease` is whether this worker is still
    the leader. `publish` takes a polled reading's key and value.
    """

    def __init__(
        self,
        settings: AlertSettings,
        pipeline: AlertPipeline,
        save: Callable[[], Awaitable[None]],
        has_lease: Callable[[], bool],
        publish: Callable[[bytes, bytes], Awaitable[object]],
    ) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self._save, self._has_lease = save, has_lease
        self._publish = publish
        self._wakeups = {queue: asyncio.Event() for queue in pipeline.queues}
        self._stopping = asyncio.Event()
        self._main: asyncio.Task[None] | None = None
        self._group = asyncio.TaskGroup()
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]) -> None:
        """Does nothing if it is already running."""
        if self._main is None:
            log.info("The alert role is active, with %s", ", ".join(self._settings.alerts.channels_in_use))
            self._main = spawn(self._run())

    def wake(self) -> None:
        for wakeup in self._wakeups.values():
            wakeup.set()

    async def stop(self) -> None:
        self._stopping.set()
        self.wake()
        if self._main:
            await asyncio.wait([self._main])

    async def _run(self) -> None:
        account = self._settings.bolt
        async with open_connections(account, self._pipeline.budget) as connections, self._group:
            senders = [self._spawn(self._send_forever(queue, connections)) for queue in self._pipeline.queues]
            if account and connections.bolt:
                for poll in account.poll:
                    self._spawn(poll_forever(poll, connections.bolt, self._save, self._publish))
            await self._stopping.wait()
            await asyncio.wait(senders, timeout=_STOP_SECONDS)
            for task in self._tasks:
                task.cancel()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._group.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _send_forever(self, queue: ReceiverQueue, connections: Connections) -> None:
        wakeup, previous, unsaved = self._wakeups[queue], None, 0
        while not self._stopping.is_set():
            wakeup.clear()
            notification = queue.flush(time.time())
            in_storm = queue.receiver.channel.drops_repeats and queue.backlog > _STORM_BACKLOG
            if notification and in_storm and unsaved < _MOST_UNSAVED and self._has_lease():
                unsaved += 1
            elif notification or previous:
                unsaved = 0
                await self._save()  # one write has the previous outcome, and that this one is in flight
            if notification:
                await self._send(queue, notification, connections)
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(wakeup.wait(), _IDLE_SECONDS)
            previous = notification

    async def _send(self, queue: ReceiverQueue, notification: Notification, connections: Connections) -> None:
        result: str | DeliveryError | None
        try:
            result = await queue.receiver.channel.deliver(notification, connections)
        except DeliveryError as error:
            log.warning("Cannot send to %s (%s): %s", queue.receiver, error.fault, error)
            result = error
        self._pipeline.record_attempt(queue, notification, result, time.time())
        if isinstance(result, str) and queue.receiver.channel.gives_receipts:
            self._spawn(self._await_receipt(queue, notification, result, connections))

    async def _await_receipt(
        self, queue: ReceiverQueue, notification: Notification, reference: str, connections: Connections
    ) -> None:
        try:
            if await queue.receiver.channel.await_receipt(reference, connections, RECEIPT_WAITS):
                self._pipeline.record_receipt(queue, notification, reference, None, time.time())
        except DeliveryError as error:
            log.warning("A message to %s did not arrive: %s", queue.receiver, error)
            self._pipeline.record_receipt(queue, notification, reference, error, time.time())
