"""The scorers that compare a series with the envelope of its past."""

import numpy as np
import pytest

from offkilter.models.envelope import MEMORY
from offkilter.models.scorers.extremes import Extremes
from offkilter.models.scorers.roughness import Roughness
from tests.models.scorers.stepping import Stepped


def wave(length=4000):
    return 10 * np.sin(np.arange(length) / 30) + np.random.default_rng(0).normal(0, 0.3, length)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_smooth_excursion_is_a_surprise_the_first_time_only(sign):
    values = wave()
    for start in 1508, 3016:  # eight periods apart
        values[start : start + 100] += 15 * np.hanning(100)
    surprise = sign * Stepped(Extremes(), sign * values).surprise
    assert surprise[1508:1608].max() > 0.3
    assert abs(surprise[2000:]).max() < 0.05


def test_an_extreme_is_forgotten_in_time():
    values = wave(3 * MEMORY)
    values[[1000, -1]] = 40
    assert Stepped(Extremes(), values).surprise[-1] > 0.5


@pytest.mark.parametrize(("noise", "sign"), [(1.5, 1), (0.0, -1)])
def test_a_stretch_that_is_rougher_or_smoother_is_a_surprise(noise, sign):
    values = wave()
    values[3000:3100] = np.random.default_rng(1).normal(10 * np.sin(np.arange(3000, 3100) / 30), noise)
    surprise = sign * Stepped(Roughness(), values).surprise
    assert surprise[3000:3100].max() > 2 * abs(surprise[1000:3000]).max()


@pytest.mark.parametrize("scorer", [Extremes, Roughness])
def test_the_surprise_is_the_same_in_any_unit(scorer):
    surprises = [Stepped(scorer(), values).surprise for values in (wave(), 1e4 * wave() + 1e7)]
    np.testing.assert_allclose(*surprises, atol=1e-3)
