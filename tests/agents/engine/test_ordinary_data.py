"""Inputs that are common in the field and that detectors are known to get wrong, under default settings."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from offkilter.agents.schemas.records import to_datetime, to_micros
from offkilter.models.options import DAY, HOUR, MINUTE, SECOND
from tests.agents.engine.streams import START, Run, engine, noise, row_of, run, series, ticks, together


def test_a_constant_has_finite_scores_and_no_incident():
    result = run(np.full(5000, 1.5990505637277868))
    assert np.isfinite(result.scores["score"][100:]).all()
    assert not result.anomalies


@pytest.mark.parametrize("start", [[137, 136, 135], [1, 1e-7, 0]])
def test_variance_comes_back_to_zero(start):
    target = engine()
    result = Run().feed(target, series(np.r_[start, np.full(200, start[-1])]))
    assert target.describe("pump", "temp").windows["1h"].std == 0
    assert np.isfinite(result.scores["score"][100:]).all()
    assert not result.anomalies


@pytest.mark.parametrize(("level", "step"), [(21.5, 0.1), (21.5, 0.0625), (0, 1), (512, -1), (20, 0.5)])
@pytest.mark.parametrize("moved_before", [False, True])
def test_one_step_of_a_flat_quantised_sensor_is_nothing(level, step, moved_before):
    before = level + step * np.random.default_rng(0).integers(2, size=200 * moved_before)
    assert not run(np.r_[before, np.full(900, level), np.full(900, level + step)]).anomalies


def test_a_flat_sensor_that_leaps_is_something():
    assert [row_of(record) for record in run(np.r_[np.zeros(500), 500, np.zeros(99)]).opened] == [500]


def test_two_spikes_a_reading_apart_both_score():
    values = noise(1200)
    values[[1000, 1002]] += 10
    assert (run(values).scores["score"][[1000, 1002]] > 1).all()


@pytest.mark.parametrize("wild", [1e12, 4294967295, 1e200, -1e200])
@pytest.mark.parametrize("at", [0, 2, 20, 1000])
def test_a_wild_reading_does_not_deafen(wild, at):
    values = noise(1400)
    values[at], values[1200] = wild, 60
    opened = [(row_of(record), record.value) for record in run(values).opened]
    assert opened == [(1000, wild), (1200, 60)][at < 1000 :]


def test_what_each_scorer_expected_is_shown_beside_a_wild_reading():
    target = engine()
    target.process(series(np.r_[noise(500), 4294967295]))
    views = target.describe("pump", "temp").scorers
    assert [views[name].expected for name in ("zscore", "arima", "lstm")] == pytest.approx([50] * 3, abs=2)


@pytest.mark.parametrize("season", [0, 5])
def test_a_lasting_step_is_one_incident_and_a_new_normal(season):
    values = noise(20_000, level=100) + season * np.sin(2 * np.pi * np.arange(20_000) / 1440)
    values[8000:] += 35
    records = run(values).anomalies
    assert len({record.incident for record in records}) == 1
    assert (row_of(records[0]), records[-1].kind, records[-1].reason) == (8000, "shift", "new_normal")


def test_counts_that_fall_to_zero_for_weeks_are_one_incident_however_they_arrive():
    values = np.r_[np.random.default_rng(0).poisson(80, 3000), np.zeros(6000)]
    readings = series(values, ticks(9000, 5 * MINUTE))
    whole = run(readings)
    assert [record.direction for record in whole.opened] == ["down"]
    assert Run().feed(engine(), readings, range(2900, 3300)).records() == whole.records()


def test_a_regular_sensor_is_silent_while_it_is_missing():
    target, times = engine(), ticks(200)
    target.process(series(noise(200), times))
    assert not target.advance(int(times[-1]) + 4 * MINUTE).anomalies
    [opened] = target.advance(int(times[-1]) + 6 * MINUTE).anomalies
    assert (opened.kind, opened.status, opened.since) == ("silent", "open", to_datetime(int(times[-1])))
    [closed] = target.process(series([50], [times[-1] + 30 * MINUTE])).anomalies
    assert (closed.incident, closed.reason) == (opened.incident, "recovered")


def test_a_sensor_that_reports_on_change_is_never_silent():
    gaps = np.random.default_rng(0).exponential(10 * MINUTE, 3000).astype(int)
    target, times = engine(), START + np.cumsum(gaps)
    records = (
        target.process(series(noise(3000), times)).anomalies + target.advance(int(times[-1]) + DAY).anomalies
    )
    assert not records


def test_a_counter_is_scored_as_a_rate_and_its_falls_are_dropped():
    rises = np.random.default_rng(0).normal(600, 20, 3000)
    rises[2500] = 2000
    values = np.cumsum(rises)
    values[1000:] -= values[1000]  # a reset
    values[1500] -= 700  # a slight dip
    values[2000] = 0  # a failed read
    [record] = run(values).opened
    assert (row_of(record), record.transform) == (2500, "rate")
    assert record.value == pytest.approx(2000 / 60)


def test_a_clock_change_is_quiet_given_the_time_zone():
    zone = ZoneInfo("Europe/Berlin")
    times = ticks(40 * 288, 5 * MINUTE, to_micros(datetime(2026, 3, 2, tzinfo=zone)))
    hours = np.array([to_datetime(time).astimezone(zone).hour for time in times.tolist()])
    result = run(noise(len(times)) + 40 * ((hours >= 8) & (hours < 18)), times, timezone="Europe/Berlin")
    assert not [record for record in result.opened if to_micros(record.time) > times[0] + 7 * DAY]


@pytest.mark.parametrize(("step", "minutes"), [(MINUTE, 10), (5 * MINUTE, 30), (15 * MINUTE, 60)])
def test_a_nightly_job_is_learnt_and_then_missed(step, minutes):
    times = ticks(16 * DAY // step, step)
    since_midnight, night = (times - START) % DAY, (times - START) // DAY
    job = (since_midnight >= 2 * HOUR) & (since_midnight < 2 * HOUR + minutes * MINUTE) & (night != 14)
    late = [r for r in run(noise(len(times)) + 40 * job, times).opened if to_micros(r.time) > START + 5 * DAY]
    assert [(row_of(record, DAY), record.direction) for record in late] == [(14, "down")]


def test_a_quiet_weekend_is_learnt_and_a_quiet_wednesday_is_not():
    times = ticks(7 * 7 * 96, 15 * MINUTE)
    day, hour = (times - START) // DAY, (times - START) % DAY // HOUR
    busy = (day % 7 < 5) & (hour >= 8) & (hour < 18) & (day != 44)
    late = [r for r in run(noise(len(times)) + 40 * busy, times).opened if row_of(r, DAY) >= 28]
    assert [(row_of(record, DAY), record.direction) for record in late] == [(44, "down")]


def test_one_odd_series_leaves_the_others_untouched():
    odd = series(np.r_[np.zeros(4), 19.68, np.zeros(134)], name=("odd", "count", ()))
    both = run(together(odd, series(noise(139))))
    assert not both.all("resets")
    assert both.records(lambda record: record.device == "pump") == run(noise(139)).records()


def test_missing_values_are_counted_and_not_learnt():
    values, gone = noise(1000), np.arange(500, 530)
    holed = values.copy()
    holed[gone] = np.resize([np.nan, np.inf, -np.inf], len(gone))
    result = run(holed)
    assert (result.total("missing"), result.total("scored"), result.anomalies) == (30, 970, [])
    without = run(np.delete(values, gone), np.delete(ticks(1000), gone))
    np.testing.assert_array_equal(np.delete(result.scores["score"], gone), without.scores["score"])


def test_lowess_follows_a_line():
    expected = run(np.arange(20.0), rule={"scorers": {"lowess": {"n_sigma": 3}}}).scores["expected"]
    np.testing.assert_allclose(expected[-5:], np.arange(15, 20), atol=1e-6)


def test_the_cadence_is_not_taken_from_the_first_gap():
    target = engine()
    result = Run().feed(target, series(noise(300), np.r_[START, ticks(299) + 678_000]))
    first, second = target.forecast(2)[0].points
    assert (second.time - first.time).total_seconds() == 60
    assert not result.anomalies


@pytest.mark.parametrize(("wrong", "reason"), [(START + 3 * DAY, "ahead"), (5 * SECOND, "late")])
def test_one_wild_timestamp_is_rejected_and_the_clock_stays(wrong, reason):
    times = ticks(600)
    times[300] = wrong
    result = run(series(noise(600), times, sent=ticks(600)))
    assert [(each.reason, to_micros(each.time)) for each in result.all("refusals")] == [(reason, wrong)]
    assert (result.total("scored"), result.anomalies) == (599, [])


def test_noise_is_forecast_flat_for_a_month():
    target = engine({"limits": {"max": 60}})
    result = Run().feed(target, series(noise(1000), ticks(1000, HOUR)))
    assert max(abs(point.value - 50) for point in target.forecast(28 * 24)[0].points) < 1
    assert not result.anomalies


@pytest.mark.parametrize("length", [1, 5, 40, 2000])
def test_a_drop_never_fires_when_only_rises_are_wanted(length):
    values = noise(3000)
    values[1000 : 1000 + length] = 0
    assert not run(values, rule={"direction": "up"}).anomalies
    assert run(values, rule={"direction": "down"}).opened


@pytest.mark.parametrize("change", [lambda values: values * 1e-9, lambda values: values + 1e9])
def test_scale_and_offset_change_no_incident(change):
    values = noise(8000) + 4 * np.sin(2 * np.pi * np.arange(8000) / 1440)
    values[3000] += 12
    values[4500] -= 25
    values[6000:] += 15

    def story(result):
        return [(record.time, record.status, record.kind, record.severity) for record in result.anomalies]

    assert len(run(values).opened) == 3
    assert story(run(change(values))) == story(run(values))


@pytest.mark.parametrize("seed", range(3))
def test_spikes_that_come_many_times_a_day_are_no_news_but_a_lasting_rise_is(seed):
    random, day = np.random.default_rng(seed), 1440
    lag = random.poisson(30, 12 * day) + (random.random(12 * day) < 0.01) * random.exponential(200, 12 * day)
    lag[10 * day :][:60] += 600
    rows = np.array([row_of(record) for record in run(lag).opened])
    assert ((rows > 4 * day) & (rows < 10 * day)).sum() <= 3  # of some 85 spikes
    assert ((rows >= 10 * day) & (rows < 10 * day + 20)).sum() == 1
