import numpy as np
import pytest
from scipy.stats import linregress
from statsmodels.nonparametric.smoothers_lowess import lowess

from offkilter.models.options import DAY
from offkilter.models.scorer import PROPOSAL, STEP
from offkilter.models.scorers.lowess import Lowess
from offkilter.models.scorers.trend import Trend


def proposals_of(scorer, values, days=None):
    steps = np.zeros(len(values), STEP)
    steps["time"] = (np.arange(len(values)) if days is None else days) * DAY
    steps["value"], steps["tame"], steps["floor"] = values, values, 1e-9
    proposals = np.full(len(values) * len(PROPOSAL), np.nan).view(PROPOSAL)
    scorer.score({name: np.zeros(1, kind) for name, kind in scorer.columns().items()}, steps, proposals)
    return proposals


@pytest.mark.parametrize("window", [8, 24])
def test_the_line_is_statsmodels_lowess_of_the_past_alone(window):
    random = np.random.default_rng(0)
    days = np.cumsum(random.integers(28, 62, 80))
    values = 10 + 5 * np.sin(days / 300) + random.normal(size=80)
    expected = proposals_of(Lowess(window=window), values, days)["expected"]
    for now in range(13, 80):
        past = slice(max(0, now - window), now)
        [smoothed] = lowess(values[past], days[past], frac=1, it=0, xvals=np.array([float(days[now])]))
        assert expected[now] == pytest.approx(smoothed, rel=1e-9)


def test_a_straight_line_is_its_own_fit():
    assert proposals_of(Lowess(), np.arange(20.0))["expected"][13:] == pytest.approx(np.arange(13, 20))


def test_the_band_holds_the_share_that_is_asked_for():
    scorer = Lowess(confidence=0.95)
    surprise = proposals_of(scorer, np.random.default_rng(1).normal(size=20_000))["surprise"]
    assert np.mean(np.abs(surprise[13:]) < scorer.threshold) == pytest.approx(0.95, abs=0.01)


def test_the_band_widens_after_a_gap():
    values = np.random.default_rng(2).normal(size=60)
    spread = proposals_of(Lowess(), values, np.append(np.arange(59), 500))["spread"]
    assert spread[-1] > 10 * spread[-2]


def test_small_rises_that_stay_in_the_band_are_a_trend():
    values = np.random.default_rng(3).normal(20, 0.3, 80) + 0.35 * np.clip(np.arange(80) - 60, 0, None)
    assert np.nanmax(np.abs(proposals_of(Lowess(window=12), values)["surprise"])[60:]) < 4
    surprise = proposals_of(Trend(n_sigma=4), values)["surprise"]
    assert np.nanmax(np.abs(surprise[:60])) < 4 < surprise[60:68].max()


def test_the_strength_of_a_first_trend_is_the_t_statistic_of_its_slope():
    values = np.array([5.0, 4.6, 4.7, 4.1, 3.6, 3.7, 3.0])
    fit = linregress(np.arange(7), values)
    assert proposals_of(Trend(), values)["surprise"][-1] == pytest.approx(fit.slope / fit.stderr)


@pytest.mark.parametrize(("change", "found"), [("2%", False), ("1%", True), (2, False), (1, True)])
def test_a_trend_must_come_to_the_least_change(change, found):
    surprise = proposals_of(Trend(n_sigma=3, change=change), 100 + 0.25 * np.arange(7))["surprise"]
    assert (surprise[-1] > 3) == found


def test_a_lone_spike_is_no_trend():
    values = np.random.default_rng(4).normal(20, 0.1, 60)
    values[40] = 100
    assert np.abs(proposals_of(Trend(n_sigma=3), values)["surprise"][40:47]).max() < 3
