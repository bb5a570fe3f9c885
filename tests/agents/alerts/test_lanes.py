"""Pins and Alertmanagers follow a state."""

import itertools

import pytest

from offkilter.agents.alerts.bolt.budget import CallBudget
from offkilter.agents.alerts.bolt.settings import PACES
from offkilter.agents.alerts.state import Ledger
from offkilter.agents.outbound import DeliveryError
from tests.agents.alerts.services import sms
from tests.agents.alerts.timeline import HOUR, MINUTE, Timeline

LED = {"type": "bolt", "device": "BOLT1"}
BOLT = {"api_key": "key"}
PUBLISHED_LIMITS = {"free": {60: 20, 360: 72, 1800: 360, 3600: 720}, "pro": {60: 240, 360: 1400, 1800: 6600}}


def within_limits(calls, plan):
    return all(
        later - earlier > span
        for span, most in PUBLISHED_LIMITS[plan].items()
        for earlier, later in zip(calls, calls[most:], strict=False)
    )


def test_a_pin_is_lit_while_any_incident_is_open_and_is_reasserted_slowly():
    time = Timeline({"channels": {"led": LED}}, bolt=BOLT)
    assert time.run(MINUTE) == ["LOW"]
    time.publish("a")
    assert time.run() == ["HIGH"]
    time.publish("b")
    time.publish("a", seq=1, status="closed")
    assert time.run(9 * MINUTE) == []
    assert time.run(2 * MINUTE) == ["HIGH"]
    time.publish("b", seq=1, status="closed")
    assert time.run() == ["LOW"]


def test_a_latch_passes_only_changes_and_outlasts_its_incident_and_a_restart():
    titles = {"down": "Dark", "up": "Bright"}
    route = {"to": ["led", "phone"], "latch": "down", "group": "off", "resolved": False, "titles": titles}
    time = Timeline({"channels": {"led": LED, "phone": sms()}, "routes": [route | {"repeat": 0}]}, bolt=BOLT)
    time.run()
    names = map(str, itertools.count())

    def jump(*directions):
        name = next(names)
        texts = []
        for seq, direction in enumerate(directions):
            time.publish(incident=name, seq=seq, direction=direction, severity="warning")
            texts += time.run(10)
        time.publish(incident=name, seq=9, status="closed")
        return [text.split(":")[0] for text in texts + time.run(10)]

    assert jump("up") == []
    assert jump("down") == ["HIGH", "Dark"]
    assert jump("down") == []
    time.run(30 * 24 * HOUR)
    time.restart()
    assert time.run() == ["HIGH"]
    assert jump("down") == []
    assert jump("up", "down", "up") == ["LOW", "Bright", "HIGH", "Dark", "LOW", "Bright"]


def test_a_flapping_pin_keeps_to_the_budget_over_restarts_and_ends_in_the_right_state():
    time = Timeline({"channels": {"led": LED}}, bolt=BOLT)
    for number in range(500):
        time.publish(incident=str(number))
        time.run(1)
        time.publish(incident=str(number), seq=1, status="closed")
        time.run(1)
        if number % 25 == 0:
            time.restart()
    time.run(10)
    assert len(time.attempts) > 150
    assert within_limits([each.time.timestamp() for each in time.attempts], "free")
    assert not time.attempts[-1].lit


def test_only_the_latest_state_is_written_after_an_outage():
    time = Timeline({"channels": {"led": LED}}, bolt=BOLT)
    time.failing["led"] = DeliveryError("busy", "Device is offline")
    time.publish()
    time.run(10 * MINUTE)
    assert len(time.attempts) < 15
    time.publish(seq=1, status="closed")
    time.failing.clear()
    assert time.run(3 * MINUTE) == ["LOW"]


@pytest.mark.parametrize("plan", PUBLISHED_LIMITS)
def test_greedy_polls_keep_to_the_limits_and_leave_room_for_a_write(plan):
    budget, calls = CallBudget(PACES[plan], Ledger()), []
    for tenth in range(2 * HOUR * 10):
        now = 1e9 + tenth / 10
        while budget.take(now, poll=True):
            calls.append(now)
        if tenth % 600 == 0:
            assert budget.take(now, poll=False)
            calls.append(now)
    assert within_limits(calls, plan)


def test_each_refusal_in_a_row_doubles_the_pause():
    budget = CallBudget(PACES["free"], Ledger())
    pauses = []
    for _ in range(3):
        budget.refused(1000, 0)
        pauses.append(budget.free_at(poll=False) - 1000)
    assert pauses == [60, 120, 240]


def test_every_alertmanager_is_refreshed_each_minute_and_told_of_the_end_for_five():
    time = Timeline({"channels": {"am": {"type": "alertmanager", "url": ["http://a:1", "http://b:1"]}}})

    def events(seconds):
        time.sent.clear()
        time.run(seconds)
        assert len(time.sent) % 2 == 0
        return [each.notices[0].event for _, each in time.sent if each.recipient == "a:1"]

    time.publish(severity="warning")
    assert events(150) == ["opened"] * 3
    time.publish(seq=1, status="update")
    assert events(0) == ["changed"]
    time.restart()
    assert events(0) == ["opened"]
    time.publish(seq=2, status="closed")
    assert events(HOUR) == ["resolved"] * 6
    assert len(time.outcomes) == 2 * 4  # refreshes are not recorded
