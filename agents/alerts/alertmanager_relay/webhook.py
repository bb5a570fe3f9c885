"""Alertmanager's webhook. Any worker takes a post, and writes its text to the inbox topic for the leader."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Literal

import msgspec
from aiohttp import web

from offkilter.agents.alerts.settings import Inbound
from offkilter.agents.alerts.sms_alphabet import fits_one_segment, simplify
from offkilter.agents.alerts.state import RelayedText
from offkilter.agents.alerts.templates import one_line
from offkilter.agents.http_auth import require_token
from offkilter.agents.schemas.records import identify

PATH = "/hooks/alertmanager"

_LARGEST_POST = 8 << 20
"""Bytes: about ten thousand alerts."""
_WRITE_SECONDS = 8
"""How long to wait for Kafka. After that Alertmanager is told to retry, before it would give up by itself."""
_LONGEST_LINE = 200


class _Alert(msgspec.Struct, rename="camel"):
    status: Literal["firing", "resolved"]
    labels: dict[str, str]
    annotations: dict[str, str] | None = None
    starts_at: str = ""


class _Post(msgspec.Struct, rename="camel"):
    alerts: list[_Alert]
    truncated_alerts: int = 0


def _is_minor(alert: _Alert) -> bool:
    """Severities are the user's own words, so one that is unknown or missing counts as critical."""
    return alert.status == "resolved" or alert.labels.get("severity") in ("warning", "info", "none")


def _line(alert: _Alert) -> str:
    notes = alert.annotations or {}
    ours = alert.labels.get("alertname") == "OffkilterIncident"
    words = notes.get("description" if ours else "summary") or notes.get("description")
    name = " ".join(filter(None, map(alert.labels.get, ("alertname", "device", "metric", "instance"))))
    if ours and words and alert.status == "firing":
        return one_line(words, _LONGEST_LINE)
    words = None if ours else words
    return one_line(f"{alert.status.upper()} {': '.join(filter(None, (name, words)))}", _LONGEST_LINE)


def _text_of(post: _Post, now: float) -> RelayedText:
    alerts = sorted(
        post.alerts,
        key=lambda each: (each.status, _is_minor(each), each.labels.get("severity") != "critical"),
    )
    for named in (3, 2, 1):
        left = len(alerts[named:]) + post.truncated_alerts
        text = "; ".join([*map(_line, alerts[:named]), *[f"+{left} more"] * (left > 0)])
        if fits_one_segment(simplify(text)):
            break
    fingerprint = identify(
        *sorted(str((each.status, sorted(each.labels.items()), each.starts_at)) for each in alerts)
    )
    return RelayedText(
        id=identify(fingerprint, now),
        fingerprint=fingerprint,
        received=now,
        text=text,
        severity="warning" if all(map(_is_minor, alerts)) else "critical",
    )


def webhook_route(
    inbound: Inbound, write_to_inbox: Callable[[RelayedText], Awaitable[object]]
) -> web.RouteDef:
    async def receive(request: web.Request) -> web.Response:
        require_token(request, inbound.token, "a bearer token is needed")
        body = await request.clone(client_max_size=_LARGEST_POST).read()
        try:
            post = msgspec.json.decode(body, type=_Post)
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"not a post from Alertmanager: {error}") from None
        try:
            if post.alerts:
                await asyncio.wait_for(write_to_inbox(_text_of(post, time.time())), _WRITE_SECONDS)
        except TimeoutError:
            raise web.HTTPServiceUnavailable(text="Kafka does not answer") from None
        return web.Response(text="accepted")

    return web.post(PATH, receive)
