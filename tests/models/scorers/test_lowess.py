import numpy as np
import pytest
from statsmodels.nonparametric.smoothers_lowess import lowess

from offkilter.models.options import DAY
from offkilter.models.scorers.lowess import Lowess
from tests.models.scorers.stepping import Stepped


@pytest.mark.parametrize("window", [8, 24])
def test_the_line_is_statsmodels_lowess_of_the_past_alone(window):
    random = np.random.default_rng(0)
    days = np.cumsum(random.integers(28, 62, 80))
    values = 10 + 5 * np.sin(days / 300) + random.normal(size=80)
    expected = Stepped(Lowess(window=window), values, DAY, days * DAY).expected
    for now in range(13, 80):
        past = slice(max(0, now - window), now)
        [smoothed] = lowess(values[past], days[past], frac=1, it=0, xvals=np.array([float(days[now])]))
        assert expected[now] == pytest.approx(smoothed, rel=1e-9)


def test_a_straight_line_is_its_own_fit():
    assert Stepped(Lowess(), np.arange(20.0)).expected[13:] == pytest.approx(np.arange(13, 20))


def test_the_band_holds_the_share_that_is_asked_for():
    scorer = Lowess(confidence=0.95)
    surprise = Stepped(scorer, np.random.default_rng(1).normal(size=20_000)).surprise
    assert np.mean(np.abs(surprise[13:]) < scorer.threshold) == pytest.approx(0.95, abs=0.01)


def test_the_band_widens_after_a_gap():
    values = np.random.default_rng(2).normal(size=60)
    spread = Stepped(Lowess(), values, DAY, np.append(np.arange(59), 500) * DAY).spread
    assert spread[-1] > 10 * spread[-2]
