import numpy as np
import pytest
from scipy.stats import linregress

from offkilter.models.scorers.lowess import Lowess
from offkilter.models.scorers.trend import Trend
from tests.models.scorers.stepping import Stepped


def test_small_rises_that_stay_in_the_band_are_a_trend():
    values = np.random.default_rng(3).normal(20, 0.3, 80) + 0.35 * np.clip(np.arange(80) - 60, 0, None)
    assert np.nanmax(np.abs(Stepped(Lowess(window=12), values).surprise)[60:]) < 4
    surprise = Stepped(Trend(n_sigma=4), values).surprise
    assert np.nanmax(np.abs(surprise[:60])) < 4 < surprise[60:68].max()


def test_the_strength_of_a_first_trend_is_the_t_statistic_of_its_slope():
    values = np.array([5.0, 4.6, 4.7, 4.1, 3.6, 3.7, 3.0])
    fit = linregress(np.arange(7), values)
    assert Stepped(Trend(), values).surprise[-1] == pytest.approx(fit.slope / fit.stderr)


@pytest.mark.parametrize(("change", "found"), [("2%", False), ("1%", True), (2, False), (1, True)])
def test_a_trend_must_come_to_the_least_change(change, found):
    surprise = Stepped(Trend(n_sigma=3, change=change), 100 + 0.25 * np.arange(7)).surprise
    assert (surprise[-1] > 3) == found


def test_a_lone_spike_is_no_trend():
    values = np.random.default_rng(4).normal(20, 0.1, 60)
    values[40] = 100
    assert np.abs(Stepped(Trend(n_sigma=3), values).surprise[40:47]).max() < 3
