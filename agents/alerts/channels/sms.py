"""SMS, through Twilio's client."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from offkilter.agents.alerts.channels.base import Connections, MessageChannel, RateLimit, UndeliveredError
from offkilter.agents.alerts.notification import Notification
from offkilter.agents.outbound import DeliveryError, Fault, PrivateUrl, UnexplainedError, fault_of
from offkilter.models.options import OneOrMany
from offkilter.models.secret import Secret

_VALIDITY_SECONDS = 15 * 60
"""The longest wait in Twilio's queue. Its default is ten hours, and an alert that late misleads."""
_LONGEST_BODY = 1600
_QUEUE_FULL_SECONDS = 300
"""How long the sender's queue gets to drain."""

# From twilio.com/docs/api/errors. Only an error about the recipient or the message is `refused`, which drops
# the text. Twilio adds codes, so a request that fails with an unknown one keeps its text.
_ERRORS: dict[int, tuple[Fault, str]] = {
    20003: ("broken", "the credentials are wrong"),
    20404: ("broken", "there is no such account"),
    21211: ("refused", "the recipient's number is invalid"),
    21212: ("broken", "the sender's number is invalid"),
    21265: ("refused", "the recipient is a short code"),
    21266: ("refused", "the recipient is the sender's own number"),
    21408: ("refused", "the recipient's country is not enabled on the account"),
    21606: ("broken", "the sender cannot send SMS from this account"),
    21608: ("refused", "the recipient is not verified on this account"),
    21610: ("refused", "the recipient has opted out"),
    21611: ("busy", "the sender's queue is full"),
    21612: ("refused", "the recipient cannot be reached from this sender"),
    21614: ("refused", "the recipient is not a mobile number"),
    21617: ("refused", "the message is too long"),
    21635: ("refused", "the recipient is a landline"),
    21659: ("broken", "the sender is not a Twilio number, or is another country's short code"),
    21660: ("broken", "the sender belongs to another account"),
    21661: ("broken", "the sender cannot send SMS"),
    21701: ("broken", "the messaging service does not exist"),
    21703: ("broken", "the messaging service has no sender for this recipient"),
    21704: ("broken", "the messaging service has no senders"),
    21705: ("broken", "the messaging service's SID is invalid"),
    30001: ("busy", "the sender's queue overflowed"),
    30034: ("broken", "the sender is not registered for US 10DLC"),
}
_QUEUE_FULL = (21611, 30001)


def _international(number: str) -> str:
    digits = re.sub(r"[ ().-]", "", number)
    if not re.fullmatch(r"\+[1-9]\d{6,14}", digits, re.ASCII):
        raise ValueError('write the number in quotes, with + and the country code: "+15551234567"')
    return digits


def _sender(sender: str) -> str:
    """Short codes and names are senders too. A longer number without + has lost it to YAML."""
    return _international(sender) if re.fullmatch(r"\+.*|\d{7,}", sender) else sender


def _request_error(status: int, code: Any) -> DeliveryError:
    """Twilio's own message is left out, as it can quote the credentials."""
    code = code if isinstance(code, int) else status
    usual = fault_of(status)
    fault, cause = _ERRORS.get(code, (usual, f"HTTP {status}"))
    reason = cause if code == status else f"{cause} (Twilio error {code})"
    if code not in _ERRORS and usual == "refused":
        return UnexplainedError("broken", reason)
    return DeliveryError(fault, reason, _QUEUE_FULL_SECONDS if code in _QUEUE_FULL else 0.0)


class Sms(MessageChannel):
    """Texts phones through Twilio."""

    takes_warnings = False
    gives_receipts = True

    type: Literal["sms"]
    to: Annotated[OneOrMany[Annotated[str, AfterValidator(_international)]], Field(min_length=1)]
    """Numbers such as `"+15551234567"`."""
    sender: Annotated[str, AfterValidator(_sender)] | None = None
    """The number or name to send from."""
    messaging_service: str | None = None
    """The SID of a messaging service, which picks the sender."""
    account_sid: Annotated[str, Field(pattern=r"^\w+$")]
    """The account, `AC…`."""
    auth_token: Secret
    """The account's token, or with `api_key`, that key's secret."""
    api_key: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    """The SID of an API key, `SK…`."""
    url: PrivateUrl = "https://api.twilio.com"
    """Twilio's address, to choose a region or a fake."""
    limit: RateLimit | None = RateLimit(count=5, per=timedelta(minutes=15))
    """The most messages that one number gets."""

    @model_validator(mode="after")
    def _has_sender(self) -> Self:
        if not (self.sender or self.messaging_service):
            raise ValueError("an SMS channel needs `sender` or `messaging_service`")
        return self

    @property
    def recipients(self) -> tuple[str, ...]:
        return self.to

    async def send(self, notification: Notification, connections: Connections) -> str | None:
        origin = {"from_": self.sender, "messaging_service_sid": self.messaging_service}
        with self._messages(connections) as messages:
            message = await messages.create_async(
                to=notification.recipient,
                body=self.text(notification)[:_LONGEST_BODY],
                validity_period=_VALIDITY_SECONDS,
                **{name: value for name, value in origin.items() if value},
            )
        if not message.sid:
            raise DeliveryError("unknown", "the answer named no message")
        return message.sid

    async def confirm(self, reference: str, connections: Connections) -> bool:
        with self._messages(connections) as messages:
            message = await messages(reference).fetch_async()
        if message.status in ("failed", "undelivered"):
            # With a messaging service, even a wrong sender can be reported only now.
            code = message.error_code
            fault, cause = _ERRORS.get(code, ("refused", "the carrier did not deliver it"))
            wait = _QUEUE_FULL_SECONDS if code in _QUEUE_FULL else 0.0
            raise UndeliveredError(fault, f"{cause} (Twilio error {code})", wait)
        return message.status in ("delivered", "read")

    @contextmanager
    def _messages(self, connections: Connections) -> Iterator[Any]:
        from twilio.base.exceptions import TwilioException
        from twilio.http.async_http_client import AsyncTwilioHttpClient
        from twilio.rest import Client

        logging.getLogger("twilio").setLevel(logging.WARNING)  # it logs a dozen lines for each request
        # The client's own session ignores proxies and timeouts, and its retries repeat an SMS on a 500.
        transport = AsyncTwilioHttpClient(pool_connections=False)
        transport.session = connections.session
        client = Client(
            self.api_key or self.account_sid,
            self.auth_token.get_secret_value(),
            account_sid=self.account_sid,
            http_client=transport,
        )
        client.region = client.edge = None  # TWILIO_REGION and TWILIO_EDGE would rewrite the host
        client.api.base_url = self.url
        try:
            yield client.messages
        except TwilioException as error:
            raise _request_error(getattr(error, "status", 500), getattr(error, "code", None)) from None
        except ValueError:
            raise DeliveryError("unknown", "the answer was not JSON") from None
