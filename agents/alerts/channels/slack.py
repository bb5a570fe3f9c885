"""Slack, through `chat.postMessage`. An incoming webhook would not say which thread it had started."""

import html
import re
from typing import Annotated, Any, Literal

from pydantic import Field

from offkilter.agents.alerts.channels.base import Connections, ThreadedChannel
from offkilter.agents.alerts.notification import Notice, Notification
from offkilter.agents.alerts.templates import describe_all
from offkilter.agents.outbound import DeliveryError, Fault, PrivateUrl, UnexplainedError, require_success
from offkilter.models.options import OneOrMany
from offkilter.models.secret import Secret

# These keep a message's blocks under about 13,000 characters, past which Slack refuses it.
_MOST_LINES = 10
_LONGEST_LINK = 500

# From docs.slack.dev/reference/methods/chat.postMessage. Slack reports these with the status 200.
_ERRORS: dict[str, tuple[Fault, str]] = {
    "account_inactive": ("broken", "the app has been removed from the workspace"),
    "channel_not_found": ("broken", "there is no such channel, or it is private and the app is not in it"),
    "invalid_auth": ("broken", "the token is wrong"),
    "is_archived": ("broken", "the channel is archived"),
    "missing_scope": ("broken", "the token lacks the scope chat:write"),
    "not_in_channel": ("broken", "the app has not been invited to the channel"),
    "restricted_action": ("broken", "the workspace does not let the app post"),
    "token_expired": ("broken", "the token has expired"),
    "token_revoked": ("broken", "the token has been revoked"),
    "rate_limited": ("busy", "too many messages"),
    "ratelimited": ("busy", "too many requests"),
    "request_timeout": ("busy", "the request arrived incomplete"),
    "service_unavailable": ("busy", "Slack is unavailable"),
    "fatal_error": ("unknown", "Slack failed"),
    "internal_error": ("unknown", "Slack failed"),
    "msg_blocks_too_long": ("refused", "the message is too long"),
    "msg_too_long": ("refused", "the message is too long"),
}
_NO_REPLIES = (
    "cannot_reply_to_message",
    "restricted_action_non_threadable_channel",
    "restricted_action_thread_locked",
    "thread_not_found",
)
"""After these, a reply is posted to the channel instead."""


class Slack(ThreadedChannel):
    """Posts to Slack channels. All later messages about an incident are replies to the first."""

    least_gap = 1.0  # Slack allows a message a second in each channel

    type: Literal["slack"]
    to: Annotated[OneOrMany[Annotated[str, Field(pattern=r"^\S+$")]], Field(min_length=1)]
    """Slack channels that the app has been invited to, by id or as `"#name"`."""
    token: Secret
    """The app's bot token, `xoxb-…`, with the scope `chat:write`."""
    url: PrivateUrl = "https://slack.com"
    """Slack's address, to choose GovSlack or a fake."""

    @property
    def recipients(self) -> tuple[str, ...]:
        return self.to

    def text(self, notification: Notification) -> str:
        return "\n".join(line for line, _ in describe_all(notification, _MOST_LINES))

    async def send(self, notification: Notification, connections: Connections) -> str:
        lines = describe_all(notification, _MOST_LINES)
        message = {
            "channel": notification.recipient,
            # Slack looks for no markup or mention in rich text. `text` is for notifications, and is escaped.
            "blocks": [{"type": "rich_text", "elements": [_section(*each) for each in lines]}],
            "text": html.escape(lines[0][0], quote=False),
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }
        reply = {}
        if notification.thread:
            critical = any(each.anomaly.severity == "critical" for each in notification.notices)
            reply = {"thread_ts": notification.thread, "reply_broadcast": critical}
        answer = await self._post(message | reply, connections)
        if reply and answer.get("error") in _NO_REPLIES:
            answer = await self._post(message, connections)
        if not answer.get("ok"):
            raise _error(str(answer.get("error")))
        return str(answer["ts"])

    async def _post(self, message: dict[str, Any], connections: Connections) -> dict[str, Any]:
        headers = {
            "Authorization": f"Bearer {self.token.get_secret_value()}",
            "Content-Type": "application/json; charset=utf-8",
        }
        async with connections.session.post(
            f"{self.url}/api/chat.postMessage", json=message, headers=headers, allow_redirects=False
        ) as response:
            require_success(response)
            return dict(await response.json(content_type=None))


def _section(line: str, notice: Notice | None) -> dict[str, Any]:
    """One line of a message. That of an incident has a coloured mark before it, and its link after."""
    elements: list[dict[str, Any]] = [{"type": "text", "text": line}]
    if notice:
        mark = "red_circle" if notice.anomaly.severity == "critical" else "warning"
        emoji = {"type": "emoji", "name": "white_check_mark" if notice.event == "resolved" else mark}
        elements = [emoji, {"type": "text", "text": f" {line} "}]
        if notice.link and len(notice.link) <= _LONGEST_LINK:
            elements.append({"type": "link", "url": notice.link, "text": "View"})
    return {"type": "rich_text_section", "elements": elements}


def _error(code: str) -> DeliveryError:
    """Slack adds codes, so an unknown one keeps its message. It is quoted only if it cannot be a token."""
    if code in _ERRORS:
        fault, cause = _ERRORS[code]
        return DeliveryError(fault, f"{cause} (Slack error {code})")
    named = f" (Slack error {code})" if re.fullmatch("[a-z_]{1,60}", code) else ""
    return UnexplainedError("broken", f"Slack did not take the message{named}")
