"""Floors under the learnt decision, which a collapse would break. Its fit used other seeds."""

import numpy as np
import pytest
import torch

from benchmarks import labelled
from benchmarks.decision import corpus, faults, fitting, healthy, recording
from offkilter.models.bundle import Bundle
from offkilter.models.calibration import calibrator
from offkilter.models.calibration.decision_weights import KIND, SHIPPED, DecisionWeights, shipped_weights
from offkilter.models.options import MINUTE, SECOND
from offkilter.models.scorers import DEFAULT_SCORERS
from tests.agents.engine.streams import noise, row_of, run, ticks

SEED = 2**40  # training uses small ones


def opened_rows(values, times):
    result = run(values, times, forecasts={"publish": False})
    return np.searchsorted(times, [round(record.time.timestamp() * SECOND) for record in result.opened])


def share_found():
    random, found = np.random.default_rng(SEED), []
    for number in range(48):
        times, values, settled = healthy.series(random, number, 6000)
        values, events = faults.put_in(random, values, max(settled, 500), [])
        rows = opened_rows(values, times)
        found += [((first <= rows) & (rows <= last + 5)).any() for first, last in events]
    return np.mean(found)


def test_most_faults_put_into_generated_series_are_found():
    assert share_found() > 0.65


def test_that_floor_notices_a_network_that_has_collapsed(monkeypatch):
    bundle = Bundle.load(SHIPPED, KIND)
    deaf = DecisionWeights(bundle.extended({"offset": bundle.arrays["offset"] - 100}))
    monkeypatch.setattr(calibrator, "shipped_weights", lambda: deaf)
    assert share_found() < 0.65


def test_healthy_generated_series_give_under_one_false_incident_in_100_000_readings():
    random, false, readings = np.random.default_rng(SEED), 0, 0
    for number in range(64):
        times, values, settled = healthy.series(random, number, 20_000)
        false += (opened_rows(values, times) >= settled).sum()
        readings += len(values) - settled
    assert false < readings / 100_000


def test_series_are_as_quiet_after_a_step_to_a_new_normal():
    false = 0
    for number, step in enumerate([8, 35, -200] * 10):
        values = noise(20_000, SEED + number) + step * (np.arange(20_000) >= 3000)
        false += (opened_rows(values, ticks(20_000)) > 3300).sum()
    assert false < 30 * 16_700 / 100_000


@pytest.mark.parametrize("step", [SECOND, MINUTE])
def test_spikes_of_eight_deviations_are_found(step):
    values, spikes = noise(200_000, SEED), np.arange(3000, 200_000, 1000)
    values[spikes] += 8 * np.resize([1, -1, -1], len(spikes))
    assert np.isin(spikes, opened_rows(values, ticks(200_000, step))).mean() >= 0.98


@pytest.mark.parametrize("period", [40, 300])
def test_a_beat_of_another_shape_is_found_though_every_value_is_in_range(period):
    phase = np.cumsum(1 + 0.05 * np.sin(np.arange(12_000) / 777)) / period % 1
    values = np.where(
        phase < 0.7, np.sin(phase / 0.7 * np.pi / 2) ** 2, np.cos((phase - 0.7) / 0.3 * np.pi / 2) ** 2
    )
    start = 9000 + np.argmin(phase[9000 : 9000 + period])
    values[start : start + period] = 0.55 * np.sin(np.linspace(0, 2 * np.pi, period)) ** 2
    values += noise(12_000, level=0) / 50

    def rows(scorers):
        opened = run(values, ticks(12_000, SECOND), {"scorers": scorers}).opened
        return [row_of(record, SECOND) - start for record in opened if row_of(record, SECOND) > 2000]

    for scorers in DEFAULT_SCORERS, ["shape", "long_shape"]:
        [row] = rows(scorers)
        assert 0 < row < period + 24
    assert not rows(["zscore", "level"])


def test_a_score_above_one_is_that_of_the_highest_scorer_and_agrees_with_the_band():
    values = noise(6000, SEED)
    values[1000::500] += np.linspace(3, 12, 10)
    result = run(values)
    scores = result.scores[100:]
    by_scorer = np.fmax.reduce(list(result.outputs[0].scorer_scores.values()))[100:]
    np.testing.assert_allclose(scores["score"], by_scorer)
    is_inside = (scores["lower"] <= scores["value"]) & (scores["value"] <= scores["upper"])
    assert is_inside[scores["score"] <= 1].all()
    assert not is_inside[scores["score"] > 1.5].any()


def test_an_envelope_with_a_threshold_of_its_own_gives_no_band():
    values = noise(2000, SEED)
    values[1500] += 5
    scores = run(values, rule={"scorers": {"extremes": {"n_sigma": 0.5}}}).scores[100:]
    assert (scores["score"] > 0).any()
    assert np.isnan(scores["upper"]).all()


def test_training_computes_the_scores_that_the_engine_does(monkeypatch):
    monkeypatch.setattr(fitting, "INPUT_NOISE", 0.0)
    monkeypatch.setattr(fitting, "LEFT_OUT", 0.0)
    monkeypatch.setattr(fitting, "SHORT_SHARE", 0.0)
    torch.manual_seed(0)
    model = fitting.Decision()
    weights = DecisionWeights(model.bundle())
    assert weights.statistics == shipped_weights().statistics
    values, events = (
        50 + np.random.default_rng(SEED).standard_t(8, 5000),
        [(at, at) for at in range(1000, 5000, 400)],
    )
    values[1000::400] = 50 + np.linspace(7, 13, 10)
    example = corpus.Example("generated", None, ticks(5000), values, events, [(0, 100)])
    monkeypatch.setattr(recording, "KEPT", 6)
    bags = recording.record(0, example, weights)
    with torch.no_grad():
        _, trained, _ = model(*map(torch.from_numpy, (bags.inputs, bags.terms, bags.sizes)), 1e-4)

    monkeypatch.setattr(calibrator, "shipped_weights", lambda: weights)
    scores = run(values).scores["score"]
    by_engine = np.array([scores[first : first + 6].max() for first, _ in events])
    doubtful = (by_engine > 0.6) & (by_engine < 1.05)  # a gross fault keeps its own score
    assert doubtful.any()
    np.testing.assert_allclose(
        np.exp(trained.numpy()[bags.is_fault])[doubtful], by_engine[doubtful], rtol=0.08
    )


@pytest.mark.parametrize(("name", "floor"), [("nab", 0.5), ("cloud", 0.55), ("kpi", 0.62), ("ucr", 0.35)])
def test_the_labelled_sets_keep_above_a_floor(shared, name, floor):
    cases = labelled.load(shared / "data", [name])[name]
    assert labelled.figure(name, [(case, case.alarms()) for case in cases]) > floor
