"""Statistics are scored side by side, and none is affected by its lane or by its neighbours."""

import numpy as np
import pytest

from offkilter.models.calibration.calibrator import Calibrator
from offkilter.models.calibration.lanes import LANES
from offkilter.models.calibration.network import GATE
from offkilter.models.kinds.view import VIEW
from offkilter.models.options import MINUTE
from offkilter.models.scorer import PROPOSAL, STEP
from offkilter.models.scorers.arima import Arima
from offkilter.models.scorers.level import Level
from offkilter.models.scorers.long_shape import LongShape
from offkilter.models.scorers.lstm import Lstm

READINGS, SERIES = 900, 3
KINDS = [Arima(), Lstm(), Level(), LongShape()]


def errors_of(seed):
    errors = np.random.default_rng(seed).normal(size=(READINGS, SERIES)) * [1, 1e-12, 1e12]
    errors[800] *= 30
    errors[: 5 * seed] = np.nan  # so that their blocks end at different readings
    return errors.ravel()


def calibrate(scorers, errors, cuts=()):
    """The names are not those of default scorers, so the network leaves the scores alone."""
    calibrator = Calibrator({f"own{at}": scorer for at, scorer in enumerate(scorers)})
    steps, proposals = np.zeros(READINGS * SERIES, STEP), np.zeros(np.shape(errors), PROPOSAL)
    steps["count"], steps["row"] = np.divmod(np.arange(len(steps)), SERIES)
    steps["cadence"], steps["floor"] = MINUTE, 1e-20
    proposals["spread"], proposals["season"] = np.tile([1, 1e-12, 1e12], READINGS), np.nan
    proposals["expected"], proposals["surprise"] = np.negative(errors), errors / proposals["spread"]
    state = {
        f"own{at}": {name: np.zeros(SERIES, dtype) for name, dtype in calibrator.columns(f"own{at}").items()}
        for at in range(len(scorers))
    }
    results = []
    for part in np.split(np.arange(len(steps)), cuts):
        own = steps[part], np.ascontiguousarray(proposals[:, part]), np.zeros(len(part), VIEW)
        results.append(calibrator.calibrate({}, state, *own))
        for columns in state.values():  # they move, as they do when they grow
            columns |= {name: column.copy() for name, column in columns.items()}
    return np.concatenate(results, axis=1)


def test_a_scorer_gets_the_same_scores_alone_and_among_more_than_fit_in_the_lanes():
    scorers, errors = KINDS * 3, [errors_of(seed) for seed in range(12)]
    assert sum(len(scorer.statistics) for scorer in scorers) > LANES
    together = calibrate(scorers, errors, cuts=[1, 100, 101, 1777])
    for scorer, own, results in zip(scorers, errors, together, strict=True):
        [alone] = calibrate([scorer], [own])
        assert (alone["score"][800 * SERIES :][:SERIES] > GATE).any()
        for field in "score", "below", "above":
            np.testing.assert_array_equal(results[field], alone[field])


@pytest.mark.parametrize("scorer", KINDS[:2], ids=["arima", "lstm"])
def test_an_error_scores_above_one_exactly_when_it_is_outside_the_band(scorer):
    errors = errors_of(1) * np.repeat(
        np.random.default_rng(0).choice([1, 30], READINGS, p=[0.99, 0.01]), SERIES
    )
    [results] = calibrate([scorer], [errors])
    is_outside = (errors > results["above"]) | (-errors > results["below"])
    assert is_outside.sum() > 3
    np.testing.assert_array_equal(results["score"] > 1, is_outside)
