import numpy as np
import pytest
from pydantic import ValidationError
from statsmodels.tsa.arima.model import ARIMA

from offkilter.models.scorers.arima import Arima
from tests.models.scorers.stepping import Stepped, rms
from tests.signals import arma, white


def process(ar, d, ma, count):
    values = arma(ar, ma, count)
    for _ in range(d):
        values = values.cumsum()
    return values


@pytest.mark.parametrize(
    ("ar", "d", "ma", "mean"),
    [((0.5, -0.3), 1, (0.4,), None), ((0.7,), 0, (-0.3, 0.2), 12.0), ((), 2, (-0.6,), None)],
)
def test_given_coefficients_it_equals_statsmodels(ar, d, ma, mean):
    values, order = process(ar, d, ma, 300) + (mean or 0), (len(ar), d, len(ma))
    ours = Stepped(Arima(order=order, ar=ar, ma=ma, mean=mean, variance=1.7), values)
    theirs = ARIMA(values, order=order).filter([*([mean] if mean else []), *ar, *ma, 1.7])

    settled = theirs.get_prediction(start=60)
    np.testing.assert_allclose(ours.expected[60:], settled.predicted_mean, atol=1e-6)
    np.testing.assert_allclose(ours.spread[60:], settled.se_mean, rtol=1e-6)
    ahead = theirs.get_forecast(30)
    np.testing.assert_allclose(ours.forecast(30), [ahead.predicted_mean, ahead.se_mean], rtol=1e-6, atol=1e-6)


def test_it_learns_the_coefficients_of_a_process():
    run = Stepped(Arima(), process((0.5, -0.3), 1, (0.4,), 6000))
    np.testing.assert_allclose(run.state["model"]["weights"][0], [0.5, -0.3, 0.4], atol=0.08)
    assert run.spread[-1] == pytest.approx(1, abs=0.12)


def test_it_follows_a_process_that_changes():
    first = process((0.8, 0), 1, (0,), 5000)
    values = np.r_[first, first[-1] + process((-0.6, 0), 1, (0,), 5000)]
    assert rms((values - Stepped(Arima(), values).expected)[-1000:]) < 1.1


def test_differencing_does_not_double_the_variance_of_plain_noise():
    values = white(3000)
    assert rms((values - Stepped(Arima(), values).expected)[500:]) < 1.03


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e50, 0), (1, 1e9)])
def test_scale_and_offset_change_no_surprise(scale, offset):
    values = process((0.5, -0.3), 1, (0.4,), 1000)
    moved = Stepped(Arima(), values * scale + offset)
    np.testing.assert_allclose(moved.surprise, Stepped(Arima(), values).surprise, atol=1e-3)


@pytest.mark.parametrize(
    "values",
    [1.05 ** np.arange(2000), np.arange(2000) % 2, np.r_[np.zeros(4), 19.68, np.zeros(134)]],
    ids=["explosive", "alternating", "one blip"],
)
def test_the_learned_model_stays_stable(values):
    run = Stepped(Arima(), values)
    *ar, ma = run.state["model"]["weights"][0]
    assert abs(np.roots([1, *np.negative(ar)])).max() < 1
    assert abs(ma) < 1
    assert np.isfinite(run.forecast(5000)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ar": [0.5]}, "takes 2 `ar` and 1 `ma`"),
        ({"ar": [0.9, 0.2], "ma": [0]}, "not stationary"),
        ({"ar": [0, 0], "ma": [1.2]}, "not invertible"),
    ],
)
def test_unsound_coefficients_are_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        Arima(**options)
