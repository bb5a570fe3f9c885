"""Pins and Alertmanagers follow a state."""

import itertools

import pytest

from offkilter.agents.alerts.bolt_cloud.budget import CallBudget
from offkilter.agents.alerts.state import PendingWrites
from offkilter.agents.outbound import DeliveryError
from tests.agents.alerts.services import sms
from tests.agents.alerts.simulation import HOUR, MINUTE, Simulation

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
    sim = Simulation({"channels": {"led": LED}}, bolt=BOLT)
    assert sim.run(MINUTE) == ["LOW"]
    sim.publish("a")
    assert sim.run() == ["HIGH"]
    sim.publish("b")
    sim.publish("a", seq=1, status="closed")
    assert sim.run(9 * MINUTE) == []
    assert sim.run(2 * MINUTE) == ["HIGH"]
    sim.publish("b", seq=1, status="closed")
    assert sim.run() == ["LOW"]


def test_a_latch_passes_only_changes_and_outlasts_its_incident_and_a_restart():
    titles = {"down": "Dark", "up": "Bright"}
    route = {"to": ["led", "phone"], "latch": "down", "group": "off", "resolved": False, "titles": titles}
    sim = Simulation({"channels": {"led": LED, "phone": sms()}, "routes": [route | {"repeat": 0}]}, bolt=BOLT)
    sim.run()
    names = map(str, itertools.count())

    def jump(*directions):
        name = next(names)
        texts = []
        for seq, direction in enumerate(directions):
            sim.publish(incident=name, seq=seq, direction=direction, severity="warning")
            texts += sim.run(10)
        sim.publish(incident=name, seq=9, status="closed")
        return [text.split(":")[0] for text in texts + sim.run(10)]

    assert jump("up") == []
    assert jump("down") == ["HIGH", "Dark"]
    assert jump("down") == []
    sim.run(30 * 24 * HOUR)
    sim.restart()
    assert sim.run() == ["HIGH"]
    assert jump("down") == []
    assert jump("up", "down", "up") == ["LOW", "Bright", "HIGH", "Dark", "LOW", "Bright"]


def test_a_flapping_pin_keeps_to_the_budget_over_restarts_and_ends_in_the_right_state():
    sim = Simulation({"channels": {"led": LED}}, bolt=BOLT)
    for number in range(500):
        sim.publish(incident=str(number))
        sim.run(1)
        sim.publish(incident=str(number), seq=1, status="closed")
        sim.run(1)
        if number % 25 == 0:
            sim.restart()
    sim.run(10)
    assert len(sim.attempts) > 150
    assert within_limits([each.time.timestamp() for each in sim.attempts], "free")
    assert not sim.attempts[-1].pin_high


def test_only_the_latest_state_is_written_after_an_outage():
    sim = Simulation({"channels": {"led": LED}}, bolt=BOLT)
    sim.failing["led"] = DeliveryError("busy", "Device is offline")
    sim.publish()
    sim.run(10 * MINUTE)
    assert len(sim.attempts) < 15
    sim.publish(seq=1, status="closed")
    sim.failing.clear()
    assert sim.run(3 * MINUTE) == ["LOW"]


@pytest.mark.parametrize("plan", PUBLISHED_LIMITS)
def test_greedy_polls_keep_to_the_limits_and_leave_room_for_a_write(plan):
    budget, calls = CallBudget(plan, PendingWrites()), []
    for tenth in range(2 * HOUR * 10):
        now = 1e9 + tenth / 10
        while budget.take(now, poll=True):
            calls.append(now)
        if tenth % 600 == 0:
            assert budget.take(now, poll=False)
            calls.append(now)
    assert within_limits(calls, plan)


def test_each_refusal_in_a_row_doubles_the_pause():
    budget = CallBudget("free", PendingWrites())
    pauses = []
    for _ in range(3):
        budget.record_refusal(1000, 0)
        pauses.append(budget.available_at(poll=False) - 1000)
    assert pauses == [60, 120, 240]


def test_every_alertmanager_is_refreshed_each_minute_and_told_of_the_end_for_five():
    sim = Simulation({"channels": {"am": {"type": "alertmanager", "url": ["http://a:1", "http://b:1"]}}})

    def events(seconds):
        sim.sent.clear()
        sim.run(seconds)
        assert len(sim.sent) % 2 == 0
        return [each.notices[0].event for _, each in sim.sent if each.recipient == "a:1"]

    sim.publish(severity="warning")
    assert events(150) == ["opened"] * 3
    sim.publish(seq=1, status="update")
    assert events(0) == ["changed"]
    sim.restart()
    assert events(0) == ["opened"]
    sim.publish(seq=2, status="closed")
    assert events(HOUR) == ["resolved"] * 6
    assert len(sim.outcomes) == 2 * 4  # refreshes are not recorded
