import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.agents.engine.streams import noise, run


@pytest.mark.parametrize("level", [0, 1e9])
def test_the_band_is_the_mean_of_the_window_before_plus_or_minus_n_sigma(level):
    values = noise(1000, level=level)
    values[400] = 1e15
    scores = run(values, rule={"scorers": {"zscore": {"window": 25, "n_sigma": 3}}}).scores
    windows = sliding_window_view(values, 25)[:-1]
    assert np.isnan(scores["score"][:25]).all()
    np.testing.assert_allclose(scores["expected"][25:], windows.mean(1), rtol=1e-9, atol=1e-6)
    z = (values[25:] - windows.mean(1)) / windows.std(1)
    np.testing.assert_allclose(scores["score"][25:], abs(z) / 3, rtol=1e-5, atol=1e-5)


def test_with_a_factor_the_band_is_round_the_previous_reading():
    values = noise(200)
    scores = run(values, rule={"scorers": {"zscore": {"window": 10, "factor": 0.5}}}).scores
    spread = sliding_window_view(values, 10)[:-1].std(1)
    np.testing.assert_allclose(scores["upper"][50:], (values[9:-1] + 0.5 * spread)[40:])


def test_darkness_and_light_are_told_apart_and_a_constant_is_neither():
    values = np.repeat([600.0, 20.0, 600.0], 30)
    opened = run(values, rule={"scorers": {"zscore": {"window": 10, "factor": 0.5}}}).opened
    assert [(record.direction, record.value) for record in opened] == [("down", 20), ("up", 600)]
