import re

import numpy as np
import pytest

from offkilter.agents.schemas.controls import Control
from offkilter.agents.schemas.records import to_datetime
from offkilter.models.options import DAY, HOUR, MINUTE
from tests.agents.engine.streams import START, Run, engine, noise, restarted, row_of, run, series, ticks


def with_faults(count=2000, **changes):
    values = noise(count)
    for where, change in changes.items():
        first, last = map(int, where.split("_")[1:])
        values[first:last] += change
    return values


def control(action, **fields):
    return Control(id="c", action=action, time=to_datetime(START), device="pump", **fields)


def test_a_spike_opens_and_recovers():
    opened, closed = run(with_faults(at_1000_1001=30)).anomalies
    assert (opened.seq, opened.kind, opened.direction, opened.severity) == (0, "spike", "up", "critical")
    assert opened.lower < opened.expected < opened.upper < opened.value
    assert opened.score == max(opened.scorers.values())
    assert re.fullmatch(r"pump temp is 8\d\.\d+, expected 4[45]\.\d+ to 5[56]\.\d+", opened.summary)
    assert (closed.seq, closed.status, closed.reason) == (1, "closed", "recovered")
    assert (closed.incident, closed.since) == (opened.incident, opened.time)
    assert closed.id != opened.id


def test_a_worsening_fault_becomes_critical():
    records = run(with_faults(at_1000_1001=-8, at_1002_1003=-40)).anomalies
    assert [(record.status, record.kind, record.severity) for record in records] == [
        ("open", "dip", "warning"),
        ("update", "dip", "critical"),
        ("closed", "dip", "critical"),
    ]


def test_a_large_fault_is_reported_every_time_it_comes():
    values, at = noise(20_000), np.arange(1000, 20_000, 777)
    values[at] += 15
    assert [row_of(record) for record in run(values).opened] == at.tolist()


def test_a_small_lasting_shift_is_found():
    [record] = run(with_faults(4000, at_3000_4000=3)).opened
    assert 3000 <= row_of(record) < 3030
    assert record.direction == "up"


def test_a_rough_past_does_not_hide_a_step():
    values = noise(800)
    values[:150] += 150 * np.sin(np.arange(150) / 4) + 20 * noise(150, seed=1, level=0)
    values[700:] += 15
    assert [row for record in run(values).opened if (row := row_of(record)) > 300] == [700]


@pytest.mark.parametrize("size", [5, 150])
def test_a_long_fault_is_unlearnt_once_it_is_over(size):
    values = noise(4600)
    values[3000:3300] += size * noise(300, seed=1, level=0)
    values[4500] += 10
    assert row_of(run(values).opened[-1]) == 4500


def test_slow_drift_is_found():
    [record] = run(noise(8000) + np.clip(np.arange(8000) - 6000, 0, None) / 500).opened
    assert (record.kind, record.direction) == ("drift", "up")
    assert 6000 < row_of(record) < 7200


def test_a_series_that_starts_up_after_days_at_zero_does_not_keep_drifting():
    minutes = np.arange(8000)
    running = 30_000 + 8_000 * np.sin(2 * np.pi * minutes / 1440) + 1_000 * noise(8000, level=0)
    opened = run(np.r_[np.zeros(6000), running.round()]).opened
    assert row_of(opened[0]) == 6000
    assert [row_of(each) for each in opened if row_of(each) > 7000] == []


@pytest.mark.parametrize(
    ("rows", "before", "after", "reported"), [(6000, 0, 1, [6000]), (2000, 0, 1, []), (6000, 21, 22, [])]
)
def test_a_flag_that_is_raised_after_days_is_one_warning(rows, before, after, reported):
    result = run(np.r_[np.full(rows, before), np.tile(np.repeat([after, before], 100), 10)] * 1.0)
    assert [row_of(each) for each in result.opened] == reported
    assert all(each.severity == "warning" for each in result.anomalies)


def test_a_machine_that_runs_at_the_edge_of_a_wide_state_is_found():
    random, hours = np.random.default_rng(0), np.arange(14 * 288) % 288 / 12
    running = (hours >= 9) & (hours < 18)
    warming, cooling = np.exp(3 * np.minimum(9 - hours, 0)), np.exp(-1.5 * ((hours - 18) % 24))
    load = np.where(running, 80 - 20 * warming, 20 + 16 * cooling)
    load[10 * 288 : 11 * 288] *= np.where(running[:288], 0.55, 1)
    result = run(load * random.uniform(0.9, 1.1, len(load)), ticks(len(load), 5 * MINUTE))
    assert 10 in [row_of(each, 5 * MINUTE) // 288 for each in result.opened]
    anomalous = result.scores[result.scores["score"] > 1]
    assert ((anomalous["value"] < anomalous["lower"]) | (anomalous["value"] > anomalous["upper"])).all()


def test_a_rise_in_variance_is_found():
    values = noise(4000, level=0)
    values[3000:] *= 2.5
    assert 3000 <= row_of(run(values).opened[0]) < 3100


def test_a_frozen_value_is_stuck_until_it_moves():
    values = noise(2000)
    values[1000:1300] = values[999]
    records = run(values).anomalies
    assert {(record.kind, record.incident) for record in records} == {("stuck", records[0].incident)}
    assert row_of(records[0]) < 1030 < 1300 < row_of(records[-1])
    assert not run(values, rule={"stuck": False}).anomalies


def test_a_reading_out_of_range_is_reported_and_not_learnt():
    values = with_faults(at_1000_1003=-1000, at_1004_1005=-1000)
    result = run(values, rule={"range": {"min": -40, "max": 150}})
    assert [(r.kind, r.status, row_of(r)) for r in result.anomalies] == [
        ("out_of_range", "open", 1000),
        ("out_of_range", "closed", 1009),
    ]
    assert np.nanmin(result.scores["expected"][1000:]) > 45


@pytest.mark.parametrize(
    ("rule", "rows"),
    [
        ({}, [600, 1000, 1400]),
        ({"direction": "up"}, [600, 1400]),
        ({"direction": "down"}, [1000]),
        ({"min_change": 20}, [1000, 1400]),
        ({"min_change": "70%"}, [1400]),
        ({"min_duration": "10m"}, [1410]),
    ],
)
def test_rules_choose_what_opens(rule, rows):
    values = with_faults(at_600_601=12, at_1000_1004=-30, at_1400_1415=45)
    assert [row_of(record) for record in run(values, rule=rule).opened] == rows


def test_an_unwanted_drop_does_not_hide_a_rise():
    values = with_faults(at_1000_1001=-30, at_1005_1006=30)
    assert [row_of(record) for record in run(values, rule={"direction": "up"}).opened] == [1005]


def test_sensitivity_scales_the_score():
    low, normal, high = (
        run(noise(500), sensitivity=level).scores["score"][-1] for level in ("low", "normal", "high")
    )
    assert low < normal < high


def test_a_backlog_is_not_silence():
    """The readings are a day old and sent at once, as when a file is published."""
    target, now = engine(), START + DAY
    target.process(series(noise(200), sent=np.full(200, now)))
    assert not target.advance(now + MINUTE).anomalies


def test_a_gap_is_the_same_incident_live_and_afterwards():
    times = np.r_[ticks(200), ticks(50, start=START + 230 * MINUTE)]
    readings, live = series(noise(250), times), engine()
    records = live.process(readings[:200]).anomalies + live.advance(times[200] - 1).anomalies
    records += live.process(readings[200:]).anomalies
    assert [record.kind for record in records] == ["silent", "silent"]
    assert records == run(readings).anomalies


def test_a_nightly_pause_becomes_a_habit():
    times = ticks(14 * 144, 10 * MINUTE)
    times = times[(times - START) % DAY < 9 * HOUR]
    assert len(run(noise(len(times)), times).opened) == 3


def test_a_series_long_gone_is_dropped_and_its_incidents_closed():
    target = engine(forget_after="2d")
    target.process(series(noise(200)))
    [opened] = target.advance(START + DAY).anomalies
    closed = target.advance(START + 3 * DAY).anomalies[-1]
    assert (closed.incident, closed.reason, len(target)) == (opened.incident, "evicted", 0)
    assert Run().feed(target, series(noise(300))).records() == run(noise(300)).records()


def test_relearning_closes_incidents_and_starts_again():
    target = engine()
    target.process(series(with_faults(1005, at_1000_1005=30)))
    [closed] = target.control(control("relearn")).anomalies
    view = target.describe("pump", "temp")
    assert (closed.reason, view.state, view.readings, view.time) == ("relearned", "learning", 0, closed.time)


def test_readings_that_come_again_after_a_relearn_open_new_incidents():
    """As in an import, which relearns each series and then sends its history."""
    readings, target = series(with_faults(1005, at_800_801=30, at_1000_1005=60)), engine()
    lives = []
    for _ in range(3):
        lives.append(Run().feed(target, readings).opened)
        target.control(control("relearn"))
        target = restarted(target)
    assert [[row_of(record) for record in life] for life in lives] == [[800, 1000]] * 3
    assert len({tuple(record.score for record in life) for life in lives}) == 1
    assert len({record.incident for life in lives for record in life}) == 6


def test_a_relearnt_series_that_never_reports_again_expires():
    target = engine(forget_after="2d")
    target.process(series(noise(200)))
    target.control(control("relearn"))
    assert (target.advance(START + 2 * DAY).anomalies, len(target)) == ([], 1)
    assert (target.advance(START + 3 * DAY).anomalies, list(target.shards())) == ([], [])


def test_a_false_alarm_quiets_its_like_but_not_worse_or_opposite_ones():
    readings = series(with_faults(at_1000_1001=10, at_1300_1301=10, at_1500_1501=-10, at_1800_1801=40))
    target = engine()
    [opened] = target.process(readings[:1002]).anomalies
    [closed] = target.control(control("false_alarm", metric="temp", incident=opened)).anomalies
    assert closed.reason == "false_alarm"
    assert closed.summary.endswith(" temp was marked as a false alarm")
    assert [row_of(record) for record in Run().feed(restarted(target), readings[1002:]).opened] == [
        1500,
        1800,
    ]
