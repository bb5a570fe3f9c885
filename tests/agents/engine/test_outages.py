"""Traffic whose noise grows with it, and which fades to a fraction of what is usual."""

import numpy as np
import pytest

from offkilter.app.simulator import equipment
from offkilter.models.options import DAY, HOUR, MINUTE
from offkilter.models.scorers import DEFAULT_SCORERS
from tests.agents.engine.streams import START, row_of, run, ticks

SEEDS = range(2**41, 2**41 + 4)


def traffic(seed, cadence, days=17):
    random, times = np.random.default_rng(seed), ticks(days * DAY // cadence, cadence)
    noise = 0.08 * random.normal(size=len(times)) + 0.12 * equipment.wander(random, times, 3 * HOUR)
    return 100 * np.exp(0.9 * np.sin(2 * np.pi * times / DAY) + noise), times, (times - START) / HOUR


def opened_hours(values, times, rule=None, **settings):
    hours = [row_of(record, MINUTE) / 60 for record in run(values, times, rule, **settings).opened]
    return [hour for hour in hours if hour > 9 * 24]


@pytest.mark.parametrize("cadence", [MINUTE, 15 * MINUTE])
def test_a_fade_to_a_twentieth_is_one_incident_which_the_other_scorers_mostly_miss(cadence):
    others, found_without = [name for name in DEFAULT_SCORERS if name != "shortfall"], 0
    for number, seed in enumerate(SEEDS):
        values, times, hours = traffic(seed, cadence)
        start = 15 * 24 + 6 * number
        values *= np.interp(hours - start, [0, 3, 6, 9], [1, 0.05, 0.05, 1])
        [opened] = opened_hours(values, times)
        assert start < opened < start + 3.5
        found_without += bool(opened_hours(values, times, {"scorers": others}))
    assert found_without < len(SEEDS)


def test_a_fall_that_lasts_is_one_incident_and_a_later_fade_is_another():
    values, times, hours = traffic(SEEDS[0], 5 * MINUTE, 24)
    values *= np.interp(hours, [360, 361, 540, 543, 546, 549], [1, 0.15, 0.15, 0.005, 0.005, 0.15])
    assert opened_hours(values, times) == pytest.approx([361, 543], abs=1)


def test_quiet_weekends_and_holidays_are_no_shortfall():
    values, times, hours = traffic(SEEDS[0], 5 * MINUTE)
    day, rule = hours // 24, {"scorers": ["shortfall"]}
    values *= np.where((day % 7 >= 5) | (day == 15), 0.1, 1)
    assert [hour // 24 for hour in opened_hours(values, times, rule)] == [15]
    assert not opened_hours(values, times, rule, holidays=["2026-01-20"])


def test_a_nightly_restart_is_no_shortfall():
    values, times, hours = traffic(SEEDS[0], MINUTE)
    values[(hours % 24 > 3.3) & (hours % 24 < 3.5)] = 0
    assert not opened_hours(values, times, {"scorers": ["shortfall"]})


def test_a_series_that_goes_below_zero_is_no_amount():
    values, times, _ = traffic(SEEDS[0], 15 * MINUTE)
    scores = [run(each, times, {"scorers": ["shortfall"]}).scores["score"] for each in (values, values - 60)]
    assert np.isfinite(scores[0][-100:]).all()
    assert np.isnan(scores[1]).all()
