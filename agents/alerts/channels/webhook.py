"""A JSON post, signed as the Standard Webhooks specification says."""

import asyncio
import base64
import binascii
import hmac
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Literal

from msgspec import Raw
from msgspec.structs import replace
from pydantic import SecretStr, field_validator

from offkilter.agents.alerts.channels.base import Connections, MessageChannel
from offkilter.agents.alerts.notification import Notice, Notification
from offkilter.agents.alerts.state import Event
from offkilter.agents.outbound import DeliveryError, bounded, require_success, web_address
from offkilter.agents.schemas.records import Anomaly, to_json
from offkilter.models.options import OneOrMany
from offkilter.models.secret import Secret

_INCIDENTS_BYTES = 16_000
"""For the incidents that are listed in full. The specification advises bodies of under 20 kB."""
_LISTS_BYTES = 18_000
"""For all the incidents in one post."""
_CONTINUATION_WAITS = (1, 4, 15)
"""Seconds before each retry of a later part, if the receiver is busy."""
_CONTINUATION_TIME = timedelta(minutes=4)
"""For all later parts. Receivers refuse a signature that is five minutes old."""
_BRIEF_FIELDS = ("incident", "status", "device", "metric", "kind", "severity")


def _key(secret: SecretStr) -> bytes:
    try:
        key = base64.b64decode(secret.get_secret_value().removeprefix("whsec_"), validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if not 24 <= len(key) <= 64:
        raise ValueError("expected 24 to 64 bytes in base64; `openssl rand -base64 32` makes one")
    return key


class Webhook(MessageChannel):
    """Posts signed JSON. `webhook-id` stays the same over retries, so a receiver can drop repeats."""

    drops_repeats = True

    type: Literal["webhook"]
    url: Secret
    """Where to post. It is treated as a secret, as it often holds one."""
    secret: OneOrMany[Secret]
    """The signing key: base64, with or without `whsec_` before it. Give two while changing over."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        web_address(url.get_secret_value())
        return url

    @field_validator("secret")
    @classmethod
    def _check_keys(cls, secrets: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
        if not [_key(secret) for secret in secrets]:
            raise ValueError("expected at least one signing key")
        return secrets

    @property
    def _send_timeout(self) -> timedelta:
        return self.timeout + _CONTINUATION_TIME  # each post has `timeout` to itself

    async def send(self, notification: Notification, connections: Connections) -> None:
        first, *rest = self._bodies(notification)
        await self._post(notification.id, first, notification, connections)
        for part, body in enumerate(rest, 2):
            for wait in (*_CONTINUATION_WAITS, None):
                try:
                    await self._post(f"{notification.id}-{part}", body, notification, connections)
                    break
                except DeliveryError as error:
                    # The queue's retry would start again at the first part, and could meet the same limit.
                    if wait is None or error.fault != "busy" or error.retry_after > _CONTINUATION_WAITS[-1]:
                        raise
                    await asyncio.sleep(max(wait, error.retry_after))

    async def _post(self, id: str, body: bytes, notification: Notification, connections: Connections) -> None:
        stamp = str(int(notification.time.timestamp()))
        signed = f"{id}.{stamp}.".encode() + body
        signatures = (base64.b64encode(hmac.digest(_key(each), signed, "sha256")) for each in self.secret)
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": stamp,
            "webhook-signature": " ".join(f"v1,{signature.decode()}" for signature in signatures),
        }
        url = self.url.get_secret_value()
        async with (
            bounded(self.timeout),
            connections.session.post(url, data=body, headers=headers, allow_redirects=False) as reply,
        ):
            require_success(reply)

    def _bodies(self, notification: Notification) -> list[bytes]:
        """The worst incidents are listed in full and the others in brief, in further posts if need be."""
        notices, size = notification.notices, 0
        listed: list[object] = []
        for notice in notices:
            situation = notice.situation and replace(notice.situation, incidents=[])
            incident = {
                "event": notice.event,
                "anomaly": notice.anomaly,
                "closed": notice.closed,
                "heading": notice.forecast,
                "link": notice.link,
                "situation": situation,
            }
            entry = to_json(incident)
            if listed and size + len(entry) > _INCIDENTS_BYTES:
                break
            listed.append(Raw(entry))
            size += len(entry)
        pages = _pages(_others(notices, len(listed)), size)
        resolved = notices and all(notice.event == "resolved" for notice in notices)
        data = {"digest": notification.digest, "count": len(notices), "parts": len(pages)}
        text = self.text(notification)
        return [
            to_json(
                {
                    "version": 1,
                    "type": "alert.continued"
                    if part > 1
                    else "alert.resolved"
                    if resolved
                    else "alert.firing",
                    "timestamp": notification.time,
                    "text": text,
                    "data": data | {"part": part, "incidents": listed if part == 1 else [], "others": page},
                }
            )
            for part, page in enumerate(pages, 1)
        ]


def _others(notices: list[Notice], listed: int) -> Iterator[bytes]:
    """The incidents that are not listed in full, and then the members of situations."""
    for notice in notices[listed:]:
        yield _in_brief(notice.closed or notice.anomaly, notice.event, None)
    for notice in notices:
        for member in notice.members:
            yield _in_brief(member, None, notice.anomaly.incident)


def _in_brief(record: Anomaly, event: Event | None, situation: str | None) -> bytes:
    fields = {name: getattr(record, name) for name in _BRIEF_FIELDS}
    return to_json({"event": event, **fields, "situation": situation})


def _pages(entries: Iterable[bytes], size: int) -> list[list[Raw]]:
    """`size` is how many bytes the first page has already."""
    pages: list[list[Raw]] = [[]]
    for entry in entries:
        size += len(entry) + 1
        if size > _LISTS_BYTES:
            pages.append([])
            size = len(entry)
        pages[-1].append(Raw(entry))
    return pages
