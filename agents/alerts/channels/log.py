"""The worker's own log: where alerts go when no channel is configured."""

import logging
from typing import Literal

from offkilter.agents.alerts.channels.base import Connections, MessageChannel
from offkilter.agents.alerts.notification import Notification
from offkilter.agents.alerts.wording import describe

log = logging.getLogger("offkilter.alert")


class Log(MessageChannel):
    """Writes a line for each incident."""

    type: Literal["log"]

    async def send(self, notification: Notification, connections: Connections) -> None:
        for memo in notification.memos:
            log.warning("%s", memo)
        for notice in notification.notices:
            level = logging.INFO if notice.event == "resolved" else logging.WARNING
            log.log(level, "%s", describe(notice, notification.time))
