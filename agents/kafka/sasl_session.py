"""Replaces a connection before its SASL session expires. It uses private names of aiokafka, which is pinned.

A broker with `connections.max.reauth.ms` tells each client how long its login lasts (KIP-368), and closes the
connection at the first request after that. aiokafka ignores this, so requests fail as in an outage.

We log in again on a new connection, and not on the old one as KIP-368 allows. A broker refuses that if the
principal has changed, as the session name of an assumed AWS role does.
"""

import asyncio
import math
import time
from collections.abc import Awaitable
from typing import Any

from aiokafka import errors
from aiokafka.conn import CloseReason
from aiokafka.protocol.admin import SaslAuthenticateRequest

from offkilter.agents.kafka.wire import DirectConnection

# A broker takes a connection's requests one at a time, so the last may wait behind a rebalance of a minute.
_MARGIN_SECONDS = 120


class ExpiringConnection(DirectConnection):
    """Reports itself disconnected near the end of its session, which makes its client open another."""

    _replace_at = math.inf

    def send(self, request: Any, expect_response: bool = True) -> Awaitable[Any]:
        response = super().send(request, expect_response)
        if isinstance(request, SaslAuthenticateRequest):
            return self._note_lifetime(response)
        return response if self._replace_at == math.inf else self._fail_if_replaced(response)

    def connected(self) -> bool:
        if time.monotonic() < self._replace_at or not super().connected():
            return super().connected()
        if in_flight := [future for _, _, future in self._requests]:
            answered = asyncio.gather(*in_flight, return_exceptions=True)
            answered.add_done_callback(lambda _: self.close(CloseReason.IDLE_DROP))
        else:
            self.close(CloseReason.IDLE_DROP)
        return False

    async def _note_lifetime(self, response: Awaitable[Any]) -> Any:
        asked_at, answer = time.monotonic(), await response
        if lifetime := getattr(answer, "session_lifetime_ms", 0) / 1000:
            self._replace_at = asked_at + lifetime - min(lifetime / 2, _MARGIN_SECONDS)
        return answer

    async def _fail_if_replaced(self, response: Awaitable[Any]) -> Any:
        """After a timeout, a client closes its current connection to that broker, taking it for this one."""
        try:
            return await response
        except TimeoutError:
            if time.monotonic() < self._replace_at:
                raise
            self.close(CloseReason.CONNECTION_TIMEOUT)
            raise errors.KafkaConnectionError(f"No answer from {self.host}:{self.port}") from None
