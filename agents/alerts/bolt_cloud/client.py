"""Calls to the Bolt cloud.

The URLs come from `boltiot`, but are sent through our session, because its own client uses plain HTTP, blocks
with no timeout, ignores the status and does not encode parameters.
"""

import asyncio
import time
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from offkilter.agents.alerts.bolt_cloud.budget import CallBudget
from offkilter.agents.alerts.bolt_cloud.settings import BoltAccount
from offkilter.agents.alerts.templates import one_line
from offkilter.agents.outbound import DeliveryError, bounded, require_success

_HIGHEST_ANALOG = 1024


class _Answer(msgspec.Struct):
    success: Any
    """1 or 0, as a number or as text."""
    value: Any = ""


async def _without_retry(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a GET whose connection drops, and the budget would not count that second call."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
        raise DeliveryError("unknown", "the connection dropped") from None


class BoltCloud:
    """A client of the Bolt cloud. Callers take each call from the budget beforehand."""

    def __init__(self, account: BoltAccount, session: aiohttp.ClientSession, budget: CallBudget) -> None:
        from boltiot.urls import url_list

        self._commands: dict[str, str] = url_list
        self._account = account
        self._session = session
        self._budget = budget
        self._queue = asyncio.Lock()

    async def wait_for_budget(self) -> None:
        """Take one poll from the budget. Callers are served in order, so that none starves."""
        async with self._queue:
            while not self._budget.take(time.time(), poll=True):  # noqa: ASYNC110 (it sleeps until due)
                await asyncio.sleep(self._budget.available_at(poll=True) - time.time())

    async def write(self, device: str, pin: int, state: str) -> None:
        await self._call("digitalWrite", str(pin), state, device)

    async def read(self, device: str, pin: str) -> int:
        async with bounded(self._account.timeout):
            value = await self._call("analogRead" if pin == "A0" else "digitalRead", pin, device)
        highest = _HIGHEST_ANALOG if pin == "A0" else 1
        if not (value.isdecimal() and int(value) <= highest):
            raise DeliveryError("unknown", f"Bolt gave {value!r}, not a number from 0 to {highest}")
        return int(value)

    async def _call(self, command: str, *arguments: str) -> str:
        key = self._account.api_key.get_secret_value()
        path = self._commands[command].format(*(quote(each, safe="") for each in (key, *arguments)))
        url = URL(f"{self._account.url}/remote/{path}", encoded=True)
        async with self._session.get(url, allow_redirects=False, middlewares=[_without_retry]) as reply:
            try:
                require_success(reply)
            except DeliveryError as error:
                if reply.status in (401, 403, 429):
                    self._budget.record_refusal(time.time(), error.retry_after)
                raise
            try:
                answer = msgspec.json.decode(await reply.read(), type=_Answer)
            except ValueError:
                raise DeliveryError("unknown", "the answer was not Bolt's JSON") from None
        value = one_line(str(answer.value).replace(key, "***"), 100)
        if str(answer.success) != "1":
            raise self._failure(value)
        self._budget.record_success()
        return value

    def _failure(self, cause: str) -> DeliveryError:
        """Bolt does not document its wording, so it is matched loosely."""
        words = cause.lower()
        if not any(word in words for word in ("offline", "timed out", "pin", "state", "device")) or any(
            word in words for word in ("limit", "key")
        ):  # it concerns the whole account, so every call pauses before Bolt locks it
            self._budget.record_refusal(time.time(), 0.0)
        return DeliveryError("broken" if "invalid" in words else "busy", f"Bolt said: {cause}")
