"""Checks that every channel must pass, and then what is particular to each."""

import asyncio
import base64
import logging
import time
import traceback
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import get_args

import pytest
from standardwebhooks import Webhook as Verifier

from deploy.processes import free_port
from offkilter.agents.alerts import dispatch
from offkilter.agents.alerts.bolt.budget import CallBudget
from offkilter.agents.alerts.bolt.cloud import BoltCloud
from offkilter.agents.alerts.bolt.settings import PACES
from offkilter.agents.alerts.book import Book
from offkilter.agents.alerts.channels.base import Connections
from offkilter.agents.alerts.notification import Notice, Notification
from offkilter.agents.alerts.settings import AlertSettings, AnyChannel
from offkilter.agents.alerts.state import Ledger
from offkilter.agents.alerts.trial import try_channels
from offkilter.agents.outbound import DeliveryError, open_session
from tests.agents.alerts import services
from tests.agents.alerts.services import DROP, HANG, SECRET, Service, Twilio, sms
from tests.agents.alerts.timeline import anomaly

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:twilio")

SETUPS = {
    "sms": (Twilio, lambda url: sms(url=url)),
    "bolt": (services.BoltCloud, lambda url: {"device": "BOLT&1#"}),
    "alertmanager": (Service, lambda url: {"url": url.replace("//", f"//user:{SECRET}@")}),
    "webhook": (Service, lambda url: {"url": f"{url}/{SECRET}", "secret": f"whsec_{SECRET}"}),
}
KINDS = [get_args(each.model_fields["type"].annotation)[0] for each in get_args(get_args(AnyChannel)[0])]
every_channel = pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "log"])


class Rig:
    def __init__(self, service, settings, session):
        self.service, self.settings = service, settings
        self.channel = settings.alerts.channels["it"]
        self.budget = CallBudget(PACES["free"], Ledger())
        self.connections = Connections(session, BoltCloud(settings.bolt, session, self.budget))
        self.notification = Notification(
            id="msg_1",
            recipient=self.channel.recipients[0],
            time=datetime.now(UTC),
            notices=[Notice("opened", anomaly(time.time()))],
            lit=True,
        )

    async def send(self, **changes):
        return await self.channel.deliver(replace(self.notification, **changes), self.connections)

    async def fail(self, answer):
        self.service.script.append(answer)
        with pytest.raises(DeliveryError) as caught:
            await self.send()
        return caught.value


@asynccontextmanager
async def rigged(kind, url=None, **options):
    make_service, configure = SETUPS[kind]
    with make_service() as service:
        url = url or service.url
        settings = AlertSettings(
            alerts={"channels": {"it": {"type": kind, **configure(url), **options}}},
            bolt={"api_key": SECRET, "url": url},
        )
        async with open_session() as session:
            yield Rig(service, settings, session)


@pytest.fixture(autouse=True)
def no_secret_is_logged(caplog):
    caplog.set_level(logging.DEBUG)
    yield
    assert not [each for each in caplog.get_records("call") if SECRET in each.getMessage()]


@every_channel
@pytest.mark.parametrize(
    ("answer", "fault"),
    [(429, "busy"), (503, "busy"), (500, "unknown"), (401, "broken"), (400, "refused"), (DROP, "unknown")],
)
async def test_failures_are_classed_tried_once_and_leak_no_secret(kind, answer, fault):
    async with rigged(kind) as rig:
        rig.service.outage = DROP
        error = await rig.fail(DROP if answer == DROP else (answer, {"message": SECRET, "value": SECRET}))
        assert (error.fault, len(rig.service.requests)) == (fault, 1)
        assert SECRET not in "".join(traceback.format_exception(error)) + repr(rig.settings)
        assert SECRET not in str(rig.channel.recipients)


@every_channel
async def test_a_hang_ends_at_the_timeout(kind):
    async with rigged(kind, timeout="100ms") as rig:
        error = await rig.fail(HANG)
    assert (error.fault, str(error)) == ("unknown", "no answer in 0.1 s")


@every_channel
async def test_a_closed_port_is_safe_to_retry(kind):
    async with rigged(kind, url=f"http://127.0.0.1:{free_port()}") as rig:
        error = await rig.fail(None)
    assert (error.fault, str(error)) == ("busy", "cannot connect: Connection refused")


@every_channel
async def test_a_redirect_is_not_followed(kind):
    with Service() as elsewhere:
        async with rigged(kind) as rig:
            await rig.fail((307, "", {"Location": elsewhere.url}))
        assert elsewhere.requests == []


@every_channel
async def test_a_test_message_goes_through(kind, monkeypatch):
    monkeypatch.setattr("offkilter.agents.alerts.trial._LIT", 0)
    async with rigged(kind) as rig:
        assert list((await try_channels(rig.settings)).values()) == [None]
        assert rig.service.accepted
        rig.service.outage = (401, "")
        assert list((await try_channels(rig.settings)).values()) == ["HTTP 401"]


async def test_an_sms_is_posted_as_twilio_documents(monkeypatch):
    monkeypatch.setenv("TWILIO_REGION", "ie1")
    monkeypatch.setenv("TWILIO_EDGE", "dublin")
    async with rigged("sms", api_key="SK1", to="+1 (555) 123-0001") as rig:
        assert await rig.send() == "SM1"
    [request] = rig.service.requests
    assert request.path == "/2010-04-01/Accounts/AC1/Messages.json"
    assert base64.b64decode(request.headers["Authorization"].split()[1]).decode() == f"SK1:{SECRET}"
    expected = {"To": "+15551230001", "From": "+15005550006", "ValidityPeriod": "900"}
    assert request.form == expected | {"Body": rig.channel.text(rig.notification)}


@pytest.mark.parametrize(
    ("answer", "fault", "words"),
    [
        ((401, {"code": 20003}), "broken", "credentials"),
        ((400, {"code": 21610}), "refused", "opted out"),
        ((400, {"code": 21212}), "broken", "sender"),
        ((400, {"code": 21611}), "busy", "queue is full"),
        ((429, {"type": "t", "title": "t", "status": 429, "code": 20429}), "busy", "20429"),
        ((200, "<html>"), "unknown", "not JSON"),
        ((200, "[]"), "unknown", "failed"),
    ],
)
async def test_twilios_errors(answer, fault, words):
    async with rigged("sms") as rig:
        error = await rig.fail(answer)
    assert error.fault == fault
    assert words in str(error)


async def test_an_sms_that_is_taken_but_never_arrives_is_recorded(monkeypatch):
    monkeypatch.setattr(dispatch, "RECEIPT_WAITS", (0,))
    async with rigged("sms") as rig:
        rig.service.receipt = {"status": "undelivered", "error_code": 30034}
        book = Book(rig.settings, [], time.time())
        book.receive(anomaly(time.time()), time.time() - 60)
        dispatcher = dispatch.Dispatcher(rig.settings, book, lambda: asyncio.sleep(0), None)
        running, outcomes = asyncio.create_task(dispatcher.run()), []
        while len(outcomes) < 2 and not running.done():
            outcomes += await asyncio.sleep(0.01, book.desk.journal.drain())
        dispatcher.stop()
        await running
    assert [each.outcome for each in outcomes] == ["sent", "undelivered"]
    assert "10DLC" in outcomes[1].reason


async def test_bolt_parameters_are_encoded():
    async with rigged("bolt", pin=3) as rig:
        await rig.send()
    [request] = rig.service.requests
    assert request.path == f"/remote/{SECRET}/digitalWrite"
    assert request.query == {"pin": "3", "state": "HIGH", "deviceName": "BOLT&1#"}


@pytest.mark.parametrize(
    ("answer", "fault", "paused"),
    [
        ((200, {"success": "0", "value": "Device is offline"}), "busy", False),
        ((200, {"success": 0, "value": "Command timed out"}), "busy", False),
        ((200, {"success": "0", "value": "Invalid pin value"}), "broken", False),
        ((200, {"success": "0", "value": f"Invalid API key {SECRET}"}), "broken", True),
        ((200, {"success": "0", "value": "Device rate limit reached"}), "busy", True),
        ((200, {"success": "0", "message": "something new"}), "busy", True),
        ((429, ""), "busy", True),
        ((200, "<html>"), "unknown", False),
    ],
)
async def test_bolts_errors(answer, fault, paused):
    async with rigged("bolt") as rig:
        error = await rig.fail(answer)
    assert (error.fault, not rig.budget.take(time.time(), poll=False)) == (fault, paused)
    assert SECRET not in str(error)


async def test_bolt_reads():
    async with rigged("bolt") as rig:
        rig.service.script += [(200, {"success": 1, "value": value}) for value in ("1024", 0, "1025")]
        cloud = rig.connections.bolt
        assert [await cloud.read("B", "A0"), await cloud.read("B", "2")] == [1024, 0]
        with pytest.raises(DeliveryError, match="1025"):
            await cloud.read("B", "A0")
    assert [each.path.split("/")[-1] for each in rig.service.requests[:2]] == ["analogRead", "digitalRead"]


async def test_a_webhook_verifies_with_either_key_and_stays_small_in_a_storm():
    keys = [SECRET, base64.b64encode(bytes(range(32))).decode()]
    async with rigged("webhook", secret=keys) as rig:
        await rig.send(notices=rig.notification.notices * 1000)
        assert (await rig.fail((429, "", {"Retry-After": 7}))).retry_after == 7
        assert (await rig.fail((410, ""))).retry_after == float("inf")
    request = rig.service.requests[0]
    for key in keys:
        assert Verifier(key).verify(request.body, request.headers)["data"]["count"] == 1000
    assert request.headers["webhook-id"] == "msg_1"
    assert len(request.body) < 20_000
