"""Faults that last for hours or days, and their repairs: each is one incident."""

import re

import numpy as np
import pytest

from offkilter.app.simulator import equipment
from offkilter.models.options import DAY, HOUR, MINUTE
from tests.agents.engine.streams import START, ticks
from tests.agents.engine.test_equipment import day_of, records_from

TIMES = ticks(14 * 1440)
DAYS = (TIMES - START) / DAY


@pytest.fixture(params=range(200, 203))
def random(request):
    return np.random.default_rng(request.param)


def between(first, last):
    return (first < DAYS) & (last > DAYS)


def memory(random):
    return np.round(800 + 20 * equipment.wander(random, TIMES, 3 * HOUR) + random.normal(0, 3, len(TIMES)))


def only_incident(values):
    records = records_from(3, values, TIMES)
    assert [each.status for each in records if each.status != "update"] == ["open", "closed"]
    return records


def test_a_leak_is_one_incident_that_turns_critical_and_ends_with_the_restart(random):
    first, *_, last = only_incident(memory(random) + 300 * (DAYS - 8) * between(8, 11))
    assert (first.kind, first.severity) == ("drift", "warning")
    assert 8 < day_of(first) < 8.8
    assert (last.reason, last.severity) == ("recovered", "critical")
    assert 11 < day_of(last) < 11.2


def test_a_drift_that_has_stopped_for_a_day_is_the_new_normal(random):
    *_, last = only_incident(memory(random) + 300 * np.clip(DAYS - 8, 0, 2))
    assert last.reason == "new_normal"
    assert 10.7 < day_of(last) < 12.5


def test_a_heap_that_keeps_more_after_each_collection_drifts(random):
    heap = np.round(600 + 900 * equipment.ramps(random, TIMES, 23 * MINUTE, 0.1))
    assert records_from(3, heap, TIMES) == []
    first, *_, last = only_incident(heap + 600 * (DAYS - 8) * between(8, 10))
    assert first.kind == "drift"
    assert day_of(first) < 8.5 < 10 < day_of(last)


def test_a_coarse_sensor_is_stuck_after_a_run_far_longer_than_any_before(random):
    room = np.round(21 + np.sin(2 * np.pi * DAYS) + random.normal(0, 0.04, len(TIMES)), 1)
    assert records_from(3, room, TIMES) == []
    first, *_, last = only_incident(np.where(between(8, 10), room[8 * 1440], room))
    assert (first.kind, first.summary) == ("stuck", f"pump temp is stuck at {room[8 * 1440]:g}")
    assert day_of(first) < 9 < 10 < day_of(last)


def test_a_compressor_that_short_cycles_is_one_incident(random):
    hasty = 2 + (np.arange(len(TIMES)) % 6 < 2) * random.normal(110, 2, len(TIMES))
    first, *_, last = only_incident(np.where(between(8, 8.25), hasty, equipment.compressor(random, TIMES)))
    assert first.kind == "cycling"
    assert re.fullmatch(
        r"pump temp is cycling every 1\d min; the shortest before was [34]\d min", first.summary
    )
    assert day_of(first) < 8.04
    assert 8.25 < day_of(last) < 8.25 + 3 / 24


def test_a_machine_whose_pace_doubles_on_some_days_is_not_cycling(random):
    rows = np.cumsum(1 + (DAYS % 7 > 5))
    values = equipment.compressor(random, ticks(2 * len(TIMES)))[rows]
    assert "cycling" not in {each.kind for each in records_from(0, values, TIMES)}


def test_brief_visits_to_other_levels_become_a_habit(random):
    values = equipment.compressor(random, TIMES)
    for start in range(300, len(TIMES), 700):
        values[start : start + 4] = random.uniform(30, 80) + random.normal(0, 0.3, 4)
    opened = [each for each in records_from(5, values, TIMES) if each.status == "open"]
    assert [each.summary for each in opened if 20 < each.value < 90] == []


def test_a_climb_that_another_scorer_sees_first_stays_open_while_it_goes_on(random):
    first, *_, last = only_incident(memory(random) + 3000 * np.clip(DAYS - 8, 0, 2))
    assert first.kind != "drift"
    assert day_of(last) > 10.5


@pytest.mark.parametrize("days", [0.3, 1.5])
def test_the_repair_of_a_fault_that_had_become_the_new_normal_is_no_incident(random, days):
    *_, last = only_incident(memory(random) - 250 * between(8, 8 + days))
    assert last.reason == "new_normal"


@pytest.mark.parametrize(
    ("after", "back"), [(3, 250), (1, 600), (1, 130)], ids=["days later", "past the old level", "short of it"]
)
def test_any_other_move_from_a_new_normal_is_an_incident(random, after, back):
    values = memory(random) - 250 * (DAYS > 8) + back * (8 + after < DAYS)
    opened = [each for each in records_from(3, values, TIMES) if each.status == "open"]
    assert [(round(day_of(each), 1), each.direction) for each in opened[:2]] == [
        (8, "down"),
        (8 + after, "up"),
    ]


def test_a_fault_that_comes_again_after_its_repair_is_reported_again(random):
    values = memory(random) - 250 * (between(8, 8.5) | between(9, 9.5))
    opened = [each for each in records_from(3, values, TIMES) if each.status == "open"]
    assert [round(day_of(each), 1) for each in opened if each.severity == "critical"] == [8, 9]


def test_a_spike_does_not_end_a_leak(random):
    values = memory(random) + 300 * np.maximum(DAYS - 8, 0) + 3000 * between(10, 10.005)
    assert [each.status for each in records_from(3, values, TIMES) if each.status != "update"] == ["open"]


@pytest.mark.parametrize("faster", [3, 5])
def test_a_pace_that_lasts_is_at_most_one_incident_and_is_then_learnt(random, faster):
    times = ticks(24 * 1440)
    rows = np.cumsum(np.where(times < START + 8 * DAY, 1, faster))
    values = equipment.compressor(random, ticks(rows[-1] + 1))[rows]
    changes = [
        each for each in records_from(3, values, times) if each.kind == "cycling" and each.status != "update"
    ]
    assert [each.status for each in changes] in (["open", "closed"], [] if faster == 3 else None)
    assert all(day_of(each) < 16 for each in changes)


def test_an_outlier_is_no_drift_to_a_scorer_that_has_a_fixed_limit(random):
    values = random.normal(50, 1, 3000) + 30 * (np.arange(3000) == 2500)
    first, *_, last = records_from(1, values, TIMES[:3000], {"scorers": ["additive"]})
    assert day_of(last) - day_of(first) < 30 / 1440
