import numpy as np
import pytest

from offkilter.models.options import DAY, HOUR, MINUTE, SECOND
from offkilter.models.scorers.seasonal import Seasonal
from tests.models.scorers.stepping import MONDAY, Stepped, rms
from tests.signals import white

CADENCES = pytest.mark.parametrize("cadence", [MINUTE, 5 * MINUTE, HOUR], ids=["1min", "5min", "1h"])


def over_days(days, cadence, shape):
    """The hours since the start, the values of `shape` at them plus unit noise, and their run."""
    hours = np.arange(days * DAY // cadence) * cadence / HOUR
    values = shape(hours) + white(len(hours))
    return hours, values, Stepped(Seasonal(), values, cadence)


def wave(hours):
    return 10 * np.sin(2 * np.pi * hours / 24)


def at_two(hours):
    return (hours % 24 >= 2) & (hours % 24 < 2.16)


@CADENCES
def test_it_has_no_view_on_the_first_day_and_then_learns_the_day(cadence):
    hours, values, run = over_days(21, cadence, wave)
    assert np.isnan(run.surprise[hours < 24]).all()
    assert rms((values - run.expected)[hours > 7 * 24]) < 1.15
    assert rms(run.surprise[hours > 7 * 24]) == pytest.approx(1, abs=0.1)
    assert run.notes == ["daily season found"]


@CADENCES
@pytest.mark.parametrize("shape", [np.zeros_like, lambda hours: 3 * hours], ids=["flat", "steep ramp"])
def test_it_finds_nothing_where_nothing_repeats(cadence, shape):
    hours, values, run = over_days(14, cadence, shape)
    assert run.notes == []
    assert rms((values - run.expected)[hours > 48]) < 1.15


@CADENCES
def test_a_new_nightly_job_is_learnt_and_then_missed(cadence):
    hours, _, run = over_days(25, cadence, lambda h: 40.0 * (at_two(h) & (h > 14 * 24) & (h < 24 * 24)))
    night = np.where(at_two(hours), hours // 24, -1)
    assert run.surprise[night == 14].min() > 20
    assert abs(run.surprise[(night >= 17) & (night < 24)]).max() < 5
    assert run.surprise[night == 24].max() < -10


def test_a_job_shorter_than_a_bin_stops_being_a_surprise():
    hours, _, run = over_days(14, MINUTE, lambda h: 40.0 * (abs(h % 24 - 2) < 0.01))
    assert abs(run.surprise[hours > 5 * 24]).max() < 5


@CADENCES
@pytest.mark.parametrize("first_day", [0, 5], ids=["from Monday", "from Saturday"])
def test_a_quiet_weekend_is_learnt_and_a_quiet_weekday_is_a_surprise(cadence, first_day):
    missed = 44 - first_day

    def office(hours):
        working = ((hours // 24 + first_day) % 7 < 5) & (hours // 24 != missed)
        return 30.0 * (working & (hours % 24 >= 9) & (hours % 24 < 17))

    hours, _, run = over_days(missed + 1, cadence, office)
    assert abs(run.surprise[(hours > 28 * 24) & (hours < missed * 24)]).max() < 6.5
    assert run.surprise[hours >= missed * 24 + 9][0] < -10
    assert "weekly season found" in run.notes


@CADENCES
def test_one_anomaly_leaves_no_trace(cadence):
    hours, _, run = over_days(25, cadence, lambda h: wave(h) + 1e12 * (h == 400) + 10 * (h == 424))
    assert run.surprise[hours == 424] > 6
    assert abs(run.surprise[(hours > 400) & (hours != 424)]).max() < 5


@pytest.mark.parametrize("end", [1005, 1040, 3000])
def test_what_the_first_day_showed_once_is_not_missed_later(end):
    at = np.arange(10 * 1440)
    run = Stepped(Seasonal(), white(len(at)) - 50 * ((at >= 1000) & (at < end)))
    assert np.nanmax(abs(run.surprise[(at < end) | (at > end + 130)])) < 5


@pytest.mark.parametrize("start", range(8000, 9440, 360))
def test_a_step_is_not_taken_for_a_trend(start):
    at = np.arange(start + 8 * 1440)
    surprise = Stepped(Seasonal(), white(len(at)) + 35 * (at >= start)).surprise
    assert abs(surprise[start + 240 :].reshape(-1, 120).mean(1)).max() < 0.5


@CADENCES
def test_a_lasting_step_does_not_echo_on_later_days(cadence):
    hours, _, run = over_days(35, cadence, lambda h: wave(h) + 35 * (h >= 400))
    assert run.surprise[hours == 400] > 20
    assert abs(run.surprise[hours > 425]).max() < 5


def test_each_part_of_the_day_has_its_own_spread():
    hours = np.arange(21 * 288) / 12
    busy = hours % 24 >= 12
    run = Stepped(Seasonal(), white(len(hours)) * np.where(busy, 5, 1), 5 * MINUTE)
    late = hours > 14 * 24
    assert run.spread[late & busy].mean() == pytest.approx(5, rel=0.15)
    assert run.spread[late & ~busy].mean() == pytest.approx(1, rel=0.15)


def test_irregular_readings_with_a_gap_of_days():
    times = np.random.default_rng(1).exponential(10 * MINUTE, 5000).cumsum().astype(np.int64)
    times = times[(times < 15 * DAY) | (times > 18.3 * DAY)]
    values = wave(times / HOUR) + white(len(times))
    run = Stepped(Seasonal(), values, 10 * MINUTE, MONDAY + times)
    assert rms((values - run.expected)[times > 10 * DAY]) < 1.2
    assert run.notes == ["daily season found"]


def test_daily_readings_show_their_week():
    _, values, run = over_days(140, DAY, lambda hours: 10.0 * (hours // 24 % 7 < 5))
    assert run.notes == ["weekly season found"]
    assert rms((values - run.expected)[70:]) < 1.4


SHAPES = {
    "sine": lambda turns: 10 * np.sin(2 * np.pi * turns),
    "square": lambda turns: 20.0 * (turns % 1 < 0.3),
    "saw": lambda turns: 20 * (turns % 1),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("cadence", "period", "words"),
    [
        (SECOND // 100, 37, "0.37 s"),
        (SECOND, 61.7, "61.7 s"),
        (SECOND, 1234.5, "20.6 min"),
        (HOUR, 60, "2.5 d"),
    ],
)
def test_a_cycle_is_found_at_any_period(shape, cadence, period, words):
    turns = (np.arange(int(60 * period)) + 0.01) / period
    values = SHAPES[shape](turns) + white(len(turns))
    run = Stepped(Seasonal(), values, cadence)
    assert run.notes == [f"cycle of {words} found"]
    assert rms((values - run.expected)[turns > 20]) < 2
    assert abs(run.surprise[turns > 20]).max() < 6


def test_a_missing_beat_of_a_cycle_is_a_surprise():
    at = np.arange(2000)
    run = Stepped(Seasonal(), 30.0 * ((at % 37 == 0) & (at != 37 * 50)) + white(2000), SECOND)
    assert run.surprise[37 * 50] < -15


def test_a_cycle_that_changes_is_found_again():
    turns = np.r_[np.arange(3000) / 50, np.arange(6000) / 21]
    assert Stepped(Seasonal(), SHAPES["sine"](turns) + white(9000), SECOND).notes == ["cycle of 21 s found"]


@pytest.mark.parametrize("seed", range(10))
def test_a_random_walk_has_no_cycle(seed):
    assert Stepped(Seasonal(), white(20_000, seed).cumsum(), SECOND).notes == []
