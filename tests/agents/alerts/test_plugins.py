"""A channel in a user's own package."""

import asyncio
import time

import jsonschema
import pytest
from pydantic import ValidationError

from offkilter.agents.alerts.dispatcher import Dispatcher
from offkilter.agents.alerts.pipeline import AlertPipeline
from offkilter.agents.alerts.settings import AlertSettings
from offkilter.app.json_schemas import schema_of
from offkilter.app.settings import explain, load_settings
from offkilter.app.testing.channels import SECRET, check_channel
from tests.agents.alerts.simulation import anomaly
from tests.plugins import installed

SOURCE = """
import asyncio, logging, sys
from typing import Literal

from offkilter.agents.alerts.channels.base import MessageChannel
from offkilter.agents.outbound import require_success
from offkilter.models.secret import Secret

class Chat(MessageChannel):
    type: Literal["chat"]
    url: Secret
    mistake: str = ""
    rooms: list[str] = []

    async def send(self, notification, connections):
        url, body = self.url.get_secret_value(), {"text": self.text(notification)}
        if self.mistake == "logs":
            logging.getLogger("chat").debug("Posting to %s", url)
        follow = self.mistake == "redirects"
        for _ in range(2 if self.mistake == "retries" else 1):
            async with connections.session.post(url, json=body, allow_redirects=follow) as reply:
                if reply.status == 200:
                    return
        if self.mistake != "ignores":
            require_success(reply)

class Faulty(MessageChannel):
    fault: str

    @property
    def recipients(self):
        return {}["to"] if self.fault == "recipients" else ("",)

    def text(self, notification):
        return "\\ud800" * 2_000_000 if self.fault == "long" else 1 / 0

    async def send(self, notification, connections):
        if self.fault == "exit":
            sys.exit(1)
        if self.fault == "cancel":
            raise asyncio.CancelledError
        if self.fault == "raise":
            raise KeyError("c2VjcmV0LXRoYXQtbXVzdC1uZXZlci1sZWFrLTAx")
        return object()
"""


@pytest.fixture(autouse=True)
def package(tmp_path):
    with installed(tmp_path, "rooms", SOURCE, {"offkilter.channels": {"room": "Chat"}}):
        yield


@pytest.mark.parametrize("name", ["room", "rooms:Chat"])
def test_it_is_found_by_entry_point_or_by_its_class_and_passes_the_shared_checks(name):
    check_channel(lambda url: {"type": name, "url": f"{url}/{SECRET}"})


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("logs", "logged"),
        ("retries", "must be|retry"),
        ("redirects", "redirect"),
        ("ignores", "reported success"),
    ],
)
def test_the_shared_checks_catch_mistakes(mistake, words):
    with pytest.raises(AssertionError, match=words):
        check_channel(lambda url: {"type": "room", "url": f"{url}/{SECRET}", "mistake": mistake})


@pytest.mark.parametrize(
    ("channel", "words"),
    [
        (
            {"type": "rom"},
            "no channel 'rom'; choose from alertmanager, bolt, log, pagerduty, room, slack, sms, webhook",
        ),
        ({}, "needs a `type`"),
        ({"type": "room"}, "alerts.channels.it.url: Field required"),
        ({"type": "rooms:Secret"}, "is not a channel"),
        ({"type": "rooms:Faulty", "fault": "recipients"}, "raised KeyError in rooms.py"),
    ],
)
def test_mistakes_in_its_configuration_are_named(channel, words):
    with pytest.raises(ValidationError) as caught:
        AlertSettings(alerts={"channels": {"it": channel}})
    assert words in explain(caught.value)


def test_the_schema_takes_its_options_and_still_checks_those_of_built_in_channels():
    is_valid = jsonschema.Draft202012Validator(schema_of("config")).is_valid
    assert is_valid({"alerts": {"channels": {"it": {"type": "room", "colour": "red"}}}})
    assert not is_valid({"alerts": {"channels": {"it": {"type": "log", "colour": "red"}}}})


async def test_code_that_raises_is_retried_and_stops_no_other_channel(caplog):
    channels = {
        fault: {"type": "rooms:Faulty", "fault": fault} for fault in ("raise", "exit", "cancel", "long")
    }
    settings = AlertSettings(alerts={"channels": channels | {"log": {"type": "log"}}})
    pipeline = AlertPipeline(settings, [], time.time())
    pipeline.add_anomaly(anomaly(time.time()), time.time() - 60)
    dispatcher, outcomes = Dispatcher(settings, pipeline, lambda: asyncio.sleep(0), lambda: True, None), {}
    dispatcher.start(asyncio.create_task)
    async with asyncio.timeout(60):
        while len(outcomes) < 5:
            outcomes |= {each.channel: each for each in await asyncio.sleep(0.01, pipeline.log.drain())}
    await dispatcher.stop()
    assert {name for name, each in outcomes.items() if each.outcome == "retrying"} == {
        "raise",
        "exit",
        "cancel",
    }
    assert "KeyError in rooms.py, line" in outcomes["raise"].reason
    assert outcomes["raise"].text.startswith("CRITICAL spike")
    assert len(outcomes["long"].text.encode()) <= 10_000
    assert SECRET not in caplog.text


def test_its_lists_can_come_from_variables_and_its_texts_stay_texts(monkeypatch):
    options = {"TYPE": "room", "URL": "http://127.0.0.1:1", "ROOMS": '["a", "b"]', "MISTAKE": '["a"]'}
    for name, value in options.items():
        monkeypatch.setenv(f"OFFKILTER_ALERTS__CHANNELS__TEAM__{name}", value)
    channel = load_settings().alerts.channels["team"]
    assert (channel.rooms, channel.mistake) == (["a", "b"], '["a"]')
