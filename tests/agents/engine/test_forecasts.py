from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.signal import lfilter
from statsmodels.tsa.arima.model import ARIMA

from offkilter.agents.schemas.records import to_micros
from offkilter.models.options import DAY, HOUR, MINUTE, SECOND
from tests.agents.engine.streams import engine, noise, row_of, run, series, ticks, together


def fleet(lines, step=MINUTE):
    return together(
        *(series(line, ticks(len(line), step), (f"d{n}", "v", ())) for n, line in enumerate(lines))
    )


def forecast(values, horizon, times=None, rule=None, **settings):
    target = engine(rule, **settings)
    target.process(series(values, times))
    return target.forecast(horizon)[0]


def columns(record):
    return np.array([(point.value, point.lower, point.upper) for point in record.points]).T


def gaussian(random, shape):
    return random.normal(size=shape)


SIGNALS = {  # each with the least error that a forecast can have, one step ahead and 48
    "noise": (gaussian, 1, 1),
    "heavy tails": (lambda random, shape: random.standard_t(4, shape), 1.42, 1.42),
    "walk": (lambda random, shape: gaussian(random, shape).cumsum(1), 1, 48**0.5),
    "reverting": (lambda random, shape: lfilter([1], [1, -0.9], gaussian(random, shape)), 1, 2.3),
    "ramp": (lambda random, shape: gaussian(random, shape) + np.arange(shape[1]) / 20, 1, 1),
    "day": (
        lambda random, shape: gaussian(random, shape) + 9 * np.sin(np.arange(shape[1]) * np.pi / 48),
        1,
        1,
    ),
    "cycle": (lambda random, shape: gaussian(random, shape) + 20 * (np.arange(shape[1]) % 37 < 9), 1, 1),
}


@pytest.mark.parametrize("name", SIGNALS)
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_forecasts_are_near_the_best_possible_and_intervals_hold_their_level(name, level):
    signal, first, last = SIGNALS[name]
    lines = signal(np.random.default_rng(7), (30, 2500))
    readings, target = fleet(lines, 15 * MINUTE), engine(forecasts={"level": level, "publish": False})
    errors, inside, done = [], [], 0
    for origin in range(1500, 2450, 53):
        target.process(readings[30 * done : 30 * origin])
        value, lower, upper = np.array([columns(record) for record in target.forecast(48)]).swapaxes(0, 1)
        actual, done = lines[:, origin : origin + 48], origin
        errors.append(value - actual)
        inside.append((lower <= actual) & (actual <= upper))
    error = np.sqrt(np.mean(np.square(errors), (0, 1)))
    assert error[0] < 1.2 * first
    assert error[-1] < 1.2 * last
    assert np.mean(inside) == pytest.approx(level, abs={0.8: 0.07, 0.95: 0.03}[level])


@pytest.mark.parametrize("days", [2.5, 4, 8])
def test_a_young_daily_wave_is_forecast_better_than_by_yesterday_wherever_it_began(days):
    random, count = np.random.default_rng(3), int(days * 1440)
    wave = 30 * np.sin(2 * np.pi * (np.arange(count + 360) / 1440 + random.uniform(size=(16, 1))))
    lines, target = wave + gaussian(random, wave.shape), engine(forecasts={"publish": False})
    target.process(fleet(lines[:, :count]))
    values = {record.device: columns(record)[0] for record in target.forecast(360)}
    for n, (truth, yesterday) in enumerate(zip(wave[:, count:], lines[:, count - 1440 :], strict=True)):
        assert abs(values[f"d{n}"] - truth).mean() < abs(yesterday[:360] - truth).mean()


@pytest.mark.parametrize("history", [300, 5000])
@pytest.mark.parametrize("seed", range(4))
def test_constant_plus_noise_stays_flat_for_28_days(history, seed):
    record = forecast(noise(history, seed), 28 * 288, ticks(history, 5 * MINUTE))
    value, lower, upper = columns(record)
    assert abs(value - 50).max() < 0.6
    assert (upper - lower).max() < (8 if history > 1000 else 25)


@pytest.mark.parametrize("slope", [0.5, -0.5])
def test_a_clean_ramp_goes_on_whether_or_not_it_is_taken_for_a_counter(slope):
    line = 100 + slope * np.arange(340)
    np.testing.assert_allclose(columns(forecast(line[:300], 40))[0], line[300:], atol=0.1)


def test_a_counter_is_forecast_in_its_own_units():
    lines = np.random.default_rng(0).poisson(20, (60, 1100)).cumsum(1)
    target = engine()
    target.process(fleet(lines[:, :1000]))
    assert target.describe("d0", "v").transform == "rate"
    value, lower, upper = np.array([columns(record)[:, -1] for record in target.forecast(100)]).T
    assert np.mean((lower <= lines[:, -1]) & (lines[:, -1] <= upper)) > 0.9
    assert abs(value - lines[:, -1]).mean() < 60  # the counts' own spread is 45
    assert np.median(upper - lower) < 500


def test_the_forecast_moves_to_a_new_level_within_a_few_readings():
    value, _, _ = columns(forecast(noise(2030) + 40 * (np.arange(2030) >= 2000), 200))
    assert abs(value - 90).max() < 3


def test_it_keeps_within_what_the_sensor_can_report():
    lines = columns(forecast(np.linspace(50, 5, 200), 100, rule={"range": {"min": 0}}))
    assert lines.min() == lines[0, -1] == 0


def test_a_lone_scorer_forecasts_as_it_is_published():
    values = noise(400).cumsum() - 50 * np.arange(400)
    arima = {"ar": [0.5, -0.3], "ma": [0.4], "variance": 4}
    record = forecast(values, 24, rule={"scorers": {"arima": arima}})
    theirs = ARIMA(values, order=(2, 1, 1)).filter([0.5, -0.3, 0.4, 4]).get_forecast(24)
    assert record.model == "arima"
    np.testing.assert_allclose(columns(record), [theirs.predicted_mean, *theirs.conf_int().T], atol=1e-6)


def test_a_scorer_that_predicts_better_gets_its_say():
    values = lfilter([1], [1, -1.6, 0.9], np.random.default_rng(3).normal(size=1200))

    def error(scorers):
        records = run(values, rule={"scorers": scorers}, forecasts={"every": 1, "points": 1}).all("forecasts")
        return np.std([r.points[0].value - values[row_of(r.points[0])] for r in records[600:-2]])

    assert error(["zscore", "arima"]) < 0.9 * error(["zscore"])


def test_only_a_scorer_that_forecasts_can_be_the_model():
    with pytest.raises(ValidationError, match="makes no forecasts"):
        engine(forecasts={"model": "zscore"})


@pytest.mark.parametrize(
    ("zone", "history", "expected"),
    [
        ("UTC", [(2027, month, 1) for month in range(1, 13)], [(2028, 1, 1), (2028, 2, 1), (2028, 3, 1)]),
        (
            "UTC",
            [(2027, 10, 31), (2027, 11, 30), (2027, 12, 31)],
            [(2028, 1, 31), (2028, 2, 29), (2028, 3, 31)],
        ),
        ("UTC", [(2027, month, 1) for month in (1, 4, 7, 10)], [(2028, 1, 1), (2028, 4, 1), (2028, 7, 1)]),
        ("Europe/Berlin", [(2027, month, 1) for month in range(4, 10)], [(2027, m, 1) for m in (10, 11, 12)]),
    ],
    ids=["months", "ends of months", "quarters", "across a clock change"],
)
def test_monthly_series_are_forecast_for_calendar_months(zone, history, expected):
    times = [to_micros(datetime(*day, tzinfo=ZoneInfo(zone))) for day in history]
    record = forecast(noise(len(times)), 3, times, timezone=zone)
    moments = [datetime(*day, tzinfo=ZoneInfo(zone)).astimezone(UTC) for day in expected]
    assert [point.time for point in record.points] == moments


@pytest.mark.parametrize("values", [[1.0, 2.0], [5.0, 5.0], [1e300, -1e300, 1e300]])
def test_very_short_series_have_finite_forecasts(values):
    value, lower, upper = columns(forecast(values, 1000))
    assert np.isfinite([lower, upper]).all()
    assert ((lower <= value) & (value <= upper)).all()


@pytest.mark.parametrize(
    ("step", "count", "between"),
    [(SECOND // 100, 25_000, 6000), (MINUTE, 1000, 120), (HOUR, 300, 24), (DAY, 30, 1)],
    ids=["10ms", "minute", "hour", "day"],
)
def test_the_schedule_suits_the_cadence(step, count, between):
    records = run(noise(count), ticks(count, step)).all("forecasts")
    rows = [row_of(record, step) for record in records]
    assert rows[0] <= 48
    assert set(np.diff(rows[1:])) == {between}
    assert len(records[-1].points) == 10
    assert row_of(records[-1].points[-1], step) - rows[-1] == max(2 * between, 10)


def test_a_fleet_is_not_due_all_at_once():
    records = run(fleet([noise(400, seed) for seed in range(200)])).all("forecasts")
    assert np.bincount([row_of(record) for record in records])[50:].max() <= 10


def test_a_jump_brings_a_forecast_forward():
    calm = [row_of(record) for record in run(noise(600)).all("forecasts")]
    jump = calm[3] + 20
    records = run(noise(600) + 40 * (np.arange(600) >= jump)).all("forecasts")
    assert row_of(records[4]) == jump + 5


def test_nothing_is_published_when_that_is_off():
    assert run(noise(500), forecasts={"publish": False}).all("forecasts") == []
