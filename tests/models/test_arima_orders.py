import numpy as np
import pytest

from offkilter.app.simulator.signals import as_steps
from offkilter.models.bundle import Bundle
from offkilter.models.errors import OffkilterError
from offkilter.models.scorers.arima import Arima
from offkilter.models.scorers.traffic_arima import TrafficArima
from tests.models.scorers.stepping import proposed
from tests.signals import arma


def train(scorer, *series):
    return scorer.train([as_steps(values) for values in series], lambda share: None)


def test_the_search_finds_the_order_of_series_on_different_scales(tmp_path):
    walks = [scale * arma([0.6, -0.3], [], 600, seed).cumsum() + 50 for seed, scale in enumerate([1e-3, 1e6])]
    bundle = train(Arima(), *walks)

    assert bundle.details["order"] == [2, 1, 0]
    assert bundle.arrays["ar"] == pytest.approx([0.6, -0.3], abs=0.08)
    bundle.save(tmp_path)
    fixed = Arima(order=(2, 1, 0), ar=bundle.arrays["ar"].tolist())
    np.testing.assert_array_equal(
        *(proposed(each, walks[1])["expected"] for each in (Arima(bundle=tmp_path), fixed))
    )


def test_a_given_order_is_kept():
    bundle = train(Arima(order=(1, 0, 1)), 20 + arma([0.7], [0.4], 2000))

    assert [*bundle.arrays["ar"], *bundle.arrays["ma"]] == pytest.approx([0.7, 0.4], abs=0.06)
    assert train(TrafficArima(), arma([], [], 300)).details["order"] == [2, 1, 1]


def test_constant_or_short_series_are_refused():
    with pytest.raises(OffkilterError, match="50 readings that vary"):
        train(Arima(), np.ones(500), arma([], [], 20))


def test_an_explosive_model_is_refused(tmp_path):
    Bundle("arima", {"ar": np.array([1.5]), "ma": np.empty(0), "differences": np.array([1])}).save(tmp_path)

    with pytest.raises(OffkilterError, match="no stable ARIMA model"):
        _ = Arima(bundle=tmp_path).basis
