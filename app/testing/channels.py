"""The checks that every channel that speaks HTTP must pass. They run it against a fake service on loopback.

`docs/extending.md` has an example.
"""

import asyncio
import logging
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from io import StringIO
from typing import Any

from offkilter.agents.alerts.bolt_cloud.budget import CallBudget
from offkilter.agents.alerts.channel_check import sample_notification
from offkilter.agents.alerts.channels.base import Channel, Connections, open_connections
from offkilter.agents.alerts.notification import Notification
from offkilter.agents.alerts.settings import AlertSettings
from offkilter.agents.alerts.state import PendingWrites
from offkilter.agents.outbound import DeliveryError
from offkilter.app.testing import require
from offkilter.app.testing.fake_service import DROP, HANG, Answer, FakeService

SECRET = "c2VjcmV0LXRoYXQtbXVzdC1uZXZlci1sZWFrLTAx"
"""Give it to every option that is a secret. It must then appear in no error, log line or record."""

Configure = Callable[[str], dict[str, Any]]
"""Takes the fake service's address, and returns the channel's section of the configuration."""

_FAULTS: dict[int | str, tuple[str, ...]] = {
    400: ("refused", "broken"),
    401: ("broken",),
    429: ("busy",),
    500: ("unknown",),
    503: ("busy",),
    DROP: ("unknown",),
}


def check_channel(configure: Configure, service: type[FakeService] = FakeService) -> None:
    """Run every check. If the channel reads its service's reply, pass a subclass that overrides `answer`."""
    for check in (_sends, _classes_failures, _times_out, _retries_a_closed_port, _follows_no_redirect):
        with _captured_log() as log:
            asyncio.run(check(configure, service))
        require(SECRET not in log.getvalue(), "a secret was logged")


@dataclass
class ChannelHarness:
    """A configured channel, its fake service, and a notification to send."""

    service: FakeService
    settings: AlertSettings
    channel: Channel
    connections: Connections
    budget: CallBudget
    notification: Notification

    async def send(self, **changes: Any) -> str | None:
        """One attempt. `changes` replace fields of the notification."""
        return await self.channel.deliver(replace(self.notification, **changes), self.connections)

    async def fail(self, answer: Answer | None) -> DeliveryError:
        """The error of an attempt that gets this answer."""
        self.service.script.append(answer)
        try:
            await self.send()
        except DeliveryError as error:
            require(SECRET not in "".join(traceback.format_exception(error)), "an error quotes a secret")
            return error
        raise AssertionError(f"the channel reported success after the answer {answer!r}")


@asynccontextmanager
async def harness(
    configure: Configure, service: type[FakeService] = FakeService
) -> AsyncIterator[ChannelHarness]:
    """For tests of what is particular to one channel."""
    with service() as fake:
        settings = AlertSettings.model_validate(
            {
                "alerts": {"channels": {"it": configure(fake.url)}},
                "bolt": {"api_key": SECRET, "url": fake.url},
            }
        )
        receiver, budget = settings.alerts.receivers[0], CallBudget("free", PendingWrites())
        sample = sample_notification(settings, receiver.recipient)
        async with open_connections(settings.bolt, budget) as connections:
            yield ChannelHarness(fake, settings, receiver.channel, connections, budget, sample)


async def _sends(configure: Configure, service: type[FakeService]) -> None:
    async with harness(configure, service) as test:
        try:
            reference = await test.send()
        except DeliveryError as error:
            raise AssertionError(f"the channel cannot send to a healthy service: {error}") from None
        require(bool(test.service.accepted), "the channel sent nothing to the fake service")
        shown = (
            f"{test.settings!r} {test.channel.recipients} {test.channel.text(test.notification)} {reference}"
        )
        require(
            SECRET not in shown, "a secret shows in the settings or a record; give its option the type Secret"
        )


async def _classes_failures(configure: Configure, service: type[FakeService]) -> None:
    async with harness(configure, service) as test:
        test.service.outage = DROP
        for status, faults in _FAULTS.items():
            test.service.requests.clear()
            error = await test.fail(
                DROP if status == DROP else (status, {"message": SECRET, "value": SECRET})
            )
            require(error.fault in faults, f"the answer {status} must be {faults[0]!r}, not {error.fault!r}")
            require(len(test.service.requests) == 1, "a channel must not retry: its queue does")


async def _times_out(configure: Configure, service: type[FakeService]) -> None:
    async with harness(lambda url: configure(url) | {"timeout": "100ms"}, service) as test:
        error = await test.fail(HANG)
    require((error.fault, str(error)) == ("unknown", "no answer in 0.1 s"), f"a hang gave: {error}")


async def _retries_a_closed_port(configure: Configure, service: type[FakeService]) -> None:
    async with harness(configure, service) as test:
        test.service.__exit__()
        error = await test.fail(None)
    require(
        error.fault == "busy", f"a refused connection is safe to retry, but gave {error.fault!r}: {error}"
    )


async def _follows_no_redirect(configure: Configure, service: type[FakeService]) -> None:
    with FakeService() as elsewhere:
        elsewhere.outage = (500, "")
        async with harness(configure, service) as test:
            await test.fail((307, "", {"Location": elsewhere.url}))
    require(not elsewhere.requests, "the channel followed a redirect, which can send its secrets elsewhere")


@contextmanager
def _captured_log() -> Iterator[StringIO]:
    root, text = logging.getLogger(), StringIO()
    handler, level = logging.StreamHandler(text), root.level
    root.addHandler(handler)
    root.setLevel(logging.DEBUG)
    try:
        yield text
    finally:
        root.removeHandler(handler)
        root.setLevel(level)
