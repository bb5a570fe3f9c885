"""Requests that Offkilter makes to outside services, such as a channel's or a login's.

It has their session and timeout, the check of their addresses, and the errors that say whether to retry.
"""

import asyncio
import ipaddress
import math
import os
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from offkilter.models.options import Duration

if TYPE_CHECKING:  # every command loads the settings, and few need aiohttp
    import aiohttp

_LONGEST_RETRY_AFTER = 3600
"""Seconds. A longer `Retry-After` is cut to this."""

Timeout = Annotated[Duration, Field(gt=timedelta(0))]


Fault = Literal["busy", "unknown", "broken", "refused"]
"""`busy`: it was not taken, so it is safe to retry. `unknown`: it may have been. `broken`: the channel's
settings are wrong. `refused`: this message or recipient will never be taken."""


class DeliveryError(Exception):
    """A request to an outside service failed. The reason is logged and published, so it holds no secret."""

    def __init__(self, fault: Fault, reason: str, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.fault = fault
        self.retry_after = float(retry_after)


class UnexplainedError(DeliveryError):
    """A service refused a message, without showing whether the fault is the message's or the channel's."""


def web_address(url: str) -> str:
    parts = urlsplit(url)
    try:
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its text quotes part of the address, which may be a secret
        sound = False
    if not sound:
        raise ValueError("expected an address that starts with https:// or http://")
    return url


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _private(url: str) -> str:
    parts = urlsplit(web_address(url))
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise ValueError("must start with https://, because every request carries the credentials")
    return url.rstrip("/")


PrivateUrl = Annotated[str, AfterValidator(_private)]
"""HTTPS, or plain HTTP that never leaves the machine."""


def fault_of(status: int) -> Fault:
    if status in (408, 429, 503):
        return "busy"
    if status >= 500:
        return "unknown"
    return "refused" if status in (400, 413, 422) else "broken"


def require_success(response: "aiohttp.ClientResponse", default_wait: float = 0.0) -> None:
    """Only 2xx is success. The body is left out of the reason, as it may echo a secret."""
    if not 200 <= response.status < 300:
        asked = response.headers.get("Retry-After", "")
        wait = min(float(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else default_wait
        gone = response.status == 410  # the receiver asks never to be called again
        raise DeliveryError(fault_of(response.status), f"HTTP {response.status}", math.inf if gone else wait)


def describe_error(error: BaseException) -> str:
    """Its class and where it was raised. Its text is left out, as that may quote a secret."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"


@asynccontextmanager
async def bounded(limit: timedelta) -> AsyncIterator[None]:
    """Apply a timeout, and turn any error into a `DeliveryError` whose text does not quote the address."""
    import aiohttp

    try:
        async with asyncio.timeout(limit.total_seconds()):
            yield
    except TimeoutError:
        raise DeliveryError("unknown", f"no answer in {limit.total_seconds():g} s") from None
    except aiohttp.ClientSSLError:
        raise DeliveryError("busy", "cannot connect: TLS failed, or the certificate is not trusted") from None
    except aiohttp.ClientConnectorError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "the host was not found"
        raise DeliveryError("busy", f"cannot connect: {cause}") from None
    except DeliveryError:
        raise
    except aiohttp.ClientError as error:
        raise DeliveryError("unknown", f"the request failed ({type(error).__name__})") from None
    except (Exception, SystemExit, asyncio.CancelledError) as error:  # from a library or a user's channel
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        raise DeliveryError("unknown", f"the request failed ({describe_error(error)})") from None


def open_session() -> "aiohttp.ClientSession":
    """With no limit on connections, so that a channel that hangs cannot starve the others of them."""
    from urllib.request import getproxies

    import aiohttp

    # With `trust_env`, each request looks for a proxy in a thread, which costs as much as the request does.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        trust_env=bool(getproxies().keys() - {"no"}),
    )
