"""Equipment that is not a level with noise: what is normal for it by default, and what is a fault."""

import re

import numpy as np
import pytest

from offkilter.agents.schemas.records import to_micros
from offkilter.app.simulator import equipment
from offkilter.app.simulator.fleet import Fleet
from offkilter.models.options import DAY, HOUR, MINUTE, SECOND
from tests.agents.engine.streams import START, Run, engine, noise, restarted, run, series, ticks

# Each with its kind, the minutes between its readings and the days that it takes to learn.
EQUIPMENT = {
    equipment.sump_pump: ("states", 5, 5),
    equipment.compressor: ("states", 1, 2),
    equipment.fan: ("states", 5, 3),
    equipment.solar_inverter: ("bounded", 15, 7),
    equipment.rain_gauge: ("bounded", 15, 14),
    equipment.valve: ("bounded", 5, 5),
    equipment.disk: ("sawtooth", 10, 7),
    equipment.tank: ("sawtooth", 10, 7),
    equipment.daily_energy: ("sawtooth", 10, 4),
    equipment.wind_vane: ("angle", 10, 3),
}
SEEDS = range(4)
each_equipment = pytest.mark.parametrize("make", EQUIPMENT, ids=lambda make: make.__name__)


def history(make, days=28, seed=0):
    step = EQUIPMENT[make][1] * MINUTE
    times = ticks(int(days * DAY) // step, step)
    return make(np.random.default_rng(seed), times), times, (times - START) / DAY


def day_of(record):
    return (to_micros(record.time) - START) / DAY


def records_from(day, values, times, rule=None, **settings):
    """Of the incidents that open from that day on."""
    result = run(values, times, rule, **settings)
    late = {record.incident for record in result.opened if day_of(record) >= day}
    return [record for record in result.anomalies if record.incident in late]


def forecast(values, times, horizon, metric="temp", **settings):
    target = engine(**settings)
    target.process(series(values, times, ("pump", metric, ())))
    points = target.forecast(horizon)[0].points
    return np.array([(to_micros(each.time), each.value, each.lower, each.upper) for each in points]).T


def test_a_level_that_a_machine_passes_through_every_day_is_learnt():
    hours = np.arange(14 * 288) / 12 % 24
    values = np.select([hours < 9, hours < 18, hours < 19], [20, 80, 32], 20) * (
        1 + noise(len(hours), level=0) / 30
    )
    assert records_from(7, values, ticks(len(values), 5 * MINUTE)) == []


@each_equipment
def test_healthy_equipment_is_recognised_and_is_quiet(make):
    kind, _, learning = EQUIPMENT[make]
    false = 0
    for seed in SEEDS:
        values, times, _ = history(make, seed=seed)
        target = engine()
        opened = Run().feed(target, series(values, times)).opened
        false += sum(day_of(record) >= learning for record in opened)
        assert target.describe("pump", "temp").kind == kind
    assert false <= 1.5 * len(SEEDS)


@each_equipment
def test_cuts_and_a_restart_change_no_record_of_equipment(make):
    values, times, days = history(make, 12)
    values[days > 10] = 0
    readings, before, cut = series(values, times), engine(), len(values) * 2 // 3
    result = Run().feed(before, readings[:cut], range(97, cut, 97)).feed(restarted(before), readings[cut:])
    assert result.records() == run(readings).records()


@each_equipment
def test_an_ordinary_reading_is_inside_its_band(make):
    values, times, days = history(make)
    scores = run(values, times).scores[days > EQUIPMENT[make][2]]
    ordinary = scores[scores["score"] < 1]
    assert (
        np.mean((ordinary["lower"] <= ordinary["value"]) & (ordinary["value"] <= ordinary["upper"])) > 0.999
    )


def test_the_states_are_named_and_a_machine_has_the_band_of_its_state():
    values, times, _ = history(equipment.fan, 7)
    target = engine()
    scores = Run().feed(target, series(values, times)).scores[-500:]
    [note] = [note for note in target.describe("pump", "temp").notes if "states" in note]
    assert [int(level) for level in re.findall(r"\d+", note)] == pytest.approx([0, 700, 1400, 2100], abs=10)
    assert (scores["upper"] - scores["lower"]).max() < 400


@pytest.mark.parametrize(
    ("level", "kind", "words"),
    [
        (2, "idle", r"has been off for \d+ \w+; the longest before was \d+ min"),
        (112, "held", "has been at 112 for"),
    ],
)
def test_a_state_held_far_longer_than_ever_is_one_incident_until_it_ends(level, kind, words):
    values, times, days = history(equipment.compressor, 9)
    held = (days >= 6) & (days < 8)
    values[held] = np.round(level * np.random.default_rng(1).normal(1, 0.01, held.sum()), 1)
    opened, *_, closed = records = records_from(6, values, times)
    assert {record.incident for record in records} == {opened.incident}
    assert (opened.kind, closed.reason, closed.severity) == (kind, "recovered", "critical")
    assert day_of(opened) < 6.2 and 8 < day_of(closed) < 8.1
    assert re.search(words, opened.summary)


@pytest.mark.parametrize("speed", [1050, 2700])
def test_a_level_between_or_beyond_the_states_is_a_fault(speed):
    values, times, days = history(equipment.fan, 11)
    values[(days >= 10) & (days < 10.1)] = speed
    opened = records_from(10, values, times)[0]
    assert day_of(opened) < 10.02
    assert f"is {speed}, in none of its usual states" in opened.summary


def test_a_wrong_level_that_comes_and_goes_with_the_machine_is_one_incident():
    values, times, days = history(equipment.sump_pump, 16)
    values[(days >= 14) & (days < 15) & (values > 100)] *= 0.55
    opened, *_, closed = records = records_from(14, values, times)
    assert {record.incident for record in records} == {opened.incident}
    assert day_of(closed) > 15


def test_a_state_that_no_longer_comes_is_a_fault():
    values, times, days = history(equipment.fan, 20)
    values[(days >= 14) & (values > 1800)] -= 700
    [opened] = [record for record in records_from(14, values, times) if record.status == "open"]
    assert opened.kind == "absent"
    assert re.search(r"has not been at 2\d\d\d for", opened.summary)


@pytest.mark.parametrize("night_noise", [0, 0.4])
def test_a_dead_inverter_is_found_that_morning_and_is_never_a_new_normal(night_noise):
    values, times, days = history(equipment.solar_inverter, 40)
    values = np.round(values * (days < 14) + np.random.default_rng(0).normal(0, night_noise, len(days)), 1)
    records = records_from(14, values, times)
    assert 14.25 < day_of(records[0]) < 14.5
    assert {(record.incident, record.kind) for record in records} == {(records[0].incident, "idle")}
    assert (records[-1].status, records[-1].severity) == ("update", "critical")


def test_a_summary_gives_the_local_time_at_which_an_output_died():
    values, times, days = history(equipment.solar_inverter, 15)
    values[days >= 14 + 9 / 24] = 0
    idle = [each for each in records_from(14, values, times, timezone="Asia/Dubai") if each.kind == "idle"]
    assert "has read 0 since 13:00" in idle[0].summary


@pytest.mark.parametrize("dead", [0, 0.37])
def test_a_skewed_load_that_falls_to_zero_or_freezes_stays_an_incident(dead):
    random, times = np.random.default_rng(0), ticks(40 * 24, HOUR)
    values = np.round(0.2 + np.exp(0.8 * equipment.wander(random, times, 2 * HOUR)), 2)
    values[25 * 24 :] = dead
    records = records_from(25, values, times)
    assert day_of(records[0]) < 26
    assert [record.status for record in records if record.status != "update"] == ["open"]


def test_a_cloudburst_is_a_fault_and_a_long_dry_spell_is_not():
    values, times, days = history(equipment.rain_gauge, 60)
    values[(days >= 40) & (days < 58)] = 0
    values[58 * 96 :][:3] = 6 * values.max()
    assert [day_of(each) for each in records_from(40, values, times) if each.status == "open"][:1] == [58]


def test_resting_on_a_ceiling_is_not_stuck():
    times = ticks(1000, 15 * MINUTE)
    values = np.minimum(np.round(noise(1000, level=90) + 20 * (np.arange(1000) > 600), 1), 100)
    kinds = {each.kind for each in run(series(values, times, ("barn", "humidity", ()))).anomalies}
    assert "stuck" not in kinds
    assert "stuck" in {each.kind for each in run(values, times).anomalies}


@pytest.mark.parametrize(
    ("make", "sign"), [(equipment.disk, 1), (equipment.tank, -1), (equipment.daily_energy, 1)]
)
def test_passing_the_usual_turning_point_is_a_fault(make, sign):
    values, times, days = history(make, 23)
    moves = np.diff(values, prepend=values[0])
    moves[(days > 20) & (sign * moves < -0.3 * np.ptp(values))] = 0  # no more resets
    values = values[0] + np.cumsum(moves)
    [opened] = [each for each in records_from(20, values, times) if each.status == "open"][:1]
    usual = sign * np.max(sign * values[days < 20])
    assert (opened.kind, opened.transform) == ("overrun", None)
    assert 0 < sign * (opened.value - usual) < 0.7 * np.ptp(values[days < 20])


def test_a_counter_that_restarts_at_random_has_no_turning_point():
    random, times = np.random.default_rng(0), ticks(20_000)
    total = np.cumsum(random.normal(600, 20, 20_000))
    for restart in (700, 3000, 3500, 6500, 7300):
        total[restart:] -= total[restart]
    target = engine()
    assert not Run().feed(target, series(total, times)).anomalies
    assert (target.describe("pump", "temp").kind, target.describe("pump", "temp").transform) == (
        "level",
        "rate",
    )


@pytest.mark.parametrize("kept", [-600, -200, 1500])
def test_a_disk_that_keeps_more_data_or_less_is_still_cleaned_and_watched(kept):
    for seed in SEEDS:
        values, times, days = history(equipment.disk, 36, seed)
        values += 1000 + kept * (days > 12)
        values[days > 32] = values[days > 32][0] + 150 * (days[days > 32] - 32)  # the cleaning stops
        *steps, last = (each for each in records_from(12, values, times) if each.status == "open")
        assert all(day_of(each) < 12.1 for each in steps)
        assert last.kind == "overrun"
        assert day_of(last) > 32


@pytest.mark.parametrize("kept", [-400, 400])
@pytest.mark.parametrize("share", [0.15, 0.5])
def test_a_disk_that_moves_and_then_fills_more_slowly_is_one_change(kept, share):
    for seed in SEEDS:
        values, times, days = history(equipment.disk, 36, seed)
        values = 1000 + np.where(days > 12, kept + 210 + share * (values - 210), values)
        opened = [each for each in records_from(12, values, times) if each.status == "open"]
        assert day_of(opened[0]) < 12.1
        assert day_of(opened[-1]) < 14  # its first reset may be reported too


@pytest.mark.parametrize("make", [equipment.disk, equipment.tank], ids=lambda make: make.__name__)
def test_glitches_of_a_sawtooth_are_reported_and_its_resets_are_not(make):
    for seed in SEEDS:
        values, times, days = history(make, 30, seed)
        glitches = np.flatnonzero(days > 8)[::200]
        values[glitches] += 3 * np.ptp(values)
        opened = [each for each in records_from(8, values, times) if each.status == "open"]
        assert opened
        assert {to_micros(each.time) for each in opened} <= set(times[glitches].tolist())


def test_a_disk_is_scored_as_a_gauge():
    target = engine()
    target.process(series(*history(equipment.disk, 3)[:2]))
    assert target.describe("pump", "temp").transform is None


@pytest.mark.parametrize("first", [0, -180])
def test_passing_north_is_nothing_and_a_sudden_turn_is_something(first):
    values, times, _ = history(equipment.wind_vane, 12)
    values[10 * 144 :][:3] += 130
    [opened] = [each for each in records_from(3, values % 360 + first, times) if each.status == "open"]
    assert day_of(opened) == 10
    assert opened.value == values[10 * 144] % 360 + first
    assert 60 < abs(opened.value - opened.expected) < 180


def test_a_machine_that_draws_about_360_watts_is_no_angle():
    random, times = np.random.default_rng(0), ticks(5000)
    is_on = equipment.switching(random, times, (HOUR, HOUR), 0.3)
    target = engine()
    target.process(series(np.round(is_on * random.uniform(350, 360, 5000)), times))
    assert target.describe("pump", "temp").kind == "states"


@pytest.mark.parametrize("factor", [1e-3, 1e3, 1 / 60])
def test_a_change_of_unit_is_one_incident_and_then_normal(factor):
    times = ticks(24 * 96, 15 * MINUTE)
    values = (noise(len(times), level=60) + 20 * np.sin(times * 2 * np.pi / DAY)) * np.where(
        times < START + 10 * DAY, 1, factor
    )
    values[20 * 96 :][:2] += 15 * factor
    records = records_from(3, values, times)
    assert [day_of(each) for each in records if each.status == "open"] == [10, 20]
    assert [each.reason for each in records if each.status == "closed"] == ["new_normal", "recovered"]
    assert forecast(values, times, 96)[1] == pytest.approx(60 * factor, abs=25 * factor)


def test_a_slower_cadence_is_one_incident():
    times = np.r_[ticks(2000), ticks(300, HOUR, START + 2060 * MINUTE)]
    assert [record.kind for record in run(noise(2300), times).opened] == ["silent"]


@pytest.mark.parametrize(
    "values",
    [
        np.r_[np.zeros(500), np.linspace(0, 800, 300).round()],
        np.r_[np.round(noise(500, level=-3) / 5, 1), np.linspace(0, 800, 300).round()],
        np.r_[np.zeros(5000), 4096, np.zeros(50)],
        np.r_[np.round(noise(600, level=2100) / 100, 2), np.full(20, 21.6)],
    ],
    ids=["a first sunrise", "one after a noisy night", "a page written back", "a young thermometer"],
)
def test_an_untried_series_raises_nothing_critical_on_a_trivial_move(values):
    assert {record.severity for record in run(values).anomalies} == {"warning"}


def test_a_young_series_is_still_critical_on_a_large_move():
    assert run(np.r_[noise(300), 150]).opened[0].severity == "critical"


@pytest.mark.parametrize(
    ("make", "lowest", "highest"),
    [
        (equipment.solar_inverter, 0, np.inf),
        (equipment.rain_gauge, 0, np.inf),
        (equipment.valve, 0, 100),
        (equipment.fan, 0, 2300),
        (equipment.disk, 180, 390),
        (equipment.tank, 270, 1010),
        (equipment.daily_energy, 0, 25),
    ],
)
def test_forecasts_keep_within_the_bounds_that_the_data_has_shown(make, lowest, highest):
    values, times, _ = history(make, 28.6)
    _, value, lower, upper = forecast(values, times, 600)
    assert lowest <= lower.min() and upper.max() <= highest
    assert (lower <= value).all() and (value <= upper).all()


@pytest.mark.parametrize("make", [equipment.disk, equipment.tank, equipment.daily_energy])
def test_a_forecast_follows_resets(make):
    values, times, days = history(make, 22.6)
    past = days < 20.6
    _, value, lower, upper = forecast(values[past], times[past], (~past).sum())
    assert np.median(abs(value - values[~past])) < 0.15 * np.ptp(values)
    assert np.mean((lower <= values[~past]) & (values[~past] <= upper)) > 0.85


def test_a_sawtooth_warns_of_a_limit_only_once_it_passes_its_turning_point():
    values, times, days = history(equipment.disk, 24)
    values = values[0] + np.cumsum(
        np.where(days > 21, np.maximum(np.diff(values, prepend=0), 0), np.diff(values, prepend=values[0]))
    )
    breaches = [
        each for each in records_from(7, values, times, {"limits": {"max": 480}}) if each.kind == "breach"
    ]
    assert 21 < day_of(breaches[0]) < days[np.argmax(values > 480)]


def test_the_sun_is_not_forecast_to_shine_at_night():
    times, _, _, upper = forecast(*history(equipment.solar_inverter)[:2], 96)
    assert upper[equipment.hour_of_day(times) < 5].max() == 0
    assert upper[equipment.hour_of_day(times) == 12] > 1000


def test_an_angle_is_forecast_near_north_and_not_half_way_round():
    _, value, lower, upper = forecast(*history(equipment.wind_vane)[:2], 100)
    assert (abs((value - 352 + 180) % 360 - 180) < 45).all()
    assert value.min() >= 0 and value.max() < 360 and (upper - lower).max() < 150


@pytest.mark.parametrize(
    ("metric", "first", "stops"), [("temp", 90, False), ("charge_pct", 90, True), ("x_pct", -9, False)]
)
def test_a_name_may_suggest_a_floor_but_the_data_has_the_last_word(metric, first, stops):
    values = np.r_[first, np.linspace(90, 10, 400) + noise(400, level=0) / 5]
    assert (forecast(values, ticks(401, 10 * MINUTE), 200, metric)[1][-1] == 0) == stops


def test_a_rule_can_state_the_kind():
    values, times, _ = history(equipment.sump_pump, 10)
    stated = engine({"kind": "level"})
    stated.process(series(values, times))
    assert stated.describe("pump", "temp").kind == "level"

    crossing = np.round(np.r_[noise(400, level=0) + 3.05, noise(400, level=0) + 3.25] / 50 + 3.08, 3)
    radians = (crossing + np.pi) % (2 * np.pi) - np.pi
    assert run(np.r_[crossing[:400] - 0.1, radians[400:]]).opened
    angle = engine({"kind": "angle"})
    assert not Run().feed(angle, series(radians)).opened
    assert angle.describe("pump", "temp").kind == "angle"


def test_stuck_false_leaves_a_long_rest_unreported():
    values, times, days = history(equipment.compressor, 8)
    values[days >= 6] = 2
    assert "idle" in {each.kind for each in records_from(6, values, times)}
    assert "idle" not in {each.kind for each in records_from(6, values, times, {"stuck": False})}


def test_the_live_fleet_has_every_kind():
    fleet, target = Fleet.live(step=SECOND), engine()
    target.process(fleet.readings(1200))
    kinds = {target.describe(device, metric).kind for device, metric, _ in fleet.series}
    assert kinds == {"level", "states", "bounded", "sawtooth", "angle"}
