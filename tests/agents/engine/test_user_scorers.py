"""Users' scorers: how they are found, what a plain Python one sees, and what happens when one raises."""

import doctest
import logging
from collections import Counter, deque
from datetime import UTC, datetime

import jsonschema
import numpy as np
import pytest
from pydantic import ValidationError

from offkilter.agents.schemas.records import to_micros
from offkilter.app.json_schemas import schema_of
from offkilter.app.testing import scorers as checks
from offkilter.models import python_scorer
from offkilter.models.device_scorer import DeviceScorer
from offkilter.models.kernel import kernel
from offkilter.models.options import MINUTE
from offkilter.models.python_scorer import PythonScorer
from offkilter.models.python_scorer_state import decode_state, encode_state
from offkilter.models.scorer import SeriesScorer
from offkilter.models.scorers import is_built_in, make_scorers, scorer_names, scorer_type
from tests.agents.engine.streams import START, Run, engine, noise, restarted, run, series, together
from tests.plugins import installed

POISON, POISON_AT = 50.125, 120


class Previous(PythonScorer):
    def predict(self, state, time):
        return state.get("last")

    def learn(self, state, value, time):
        state["last"] = value


class Brittle(Previous):
    poison: float = POISON

    def learn(self, state, value, time):
        super().learn(state, value, time)
        if value == self.poison:
            raise KeyError("poison")


class Mean(SeriesScorer):
    """Raises only after it has changed the state of every series in the batch, and the steps too."""

    def columns(self):
        return {"total": np.dtype("f8")}

    def score(self, state, steps, proposals):
        for step, proposal in zip(steps, proposals, strict=True):
            if step["count"]:
                expected = state["total"][step["row"]] / step["count"]
                proposal["expected"], proposal["spread"] = expected, 1.0
                proposal["surprise"] = step["value"] - expected
            state["total"][step["row"]] += step["value"]
        poisoned = POISON in steps["value"]
        steps["value"] = steps["tame"] = 0
        if poisoned:
            raise SystemExit("poison")


class Gap(DeviceScorer):
    def columns(self, width):
        if width > 2:
            raise ValueError("two metrics at most")
        return {"rows": np.dtype("i8")}

    def score(self, state, rows):
        for index, device in enumerate(rows.device):
            state["rows"][device] += 1
            rows.surprise[index] = abs(rows.values[index, 0] - rows.values[index, 1]) / state["rows"][device]
        if POISON in rows.values:
            raise KeyError("poison")


def fleet(metrics=("temp",)):
    """`frail` has the poison twice, and a spike later. So has `sound`, but for the poison."""
    batches = []
    for device in "frail", "sound":
        for metric in metrics:
            values = noise(400, seed=len(batches))
            values[300] += 40
            if (device, metric) == ("frail", "temp"):
                values[[POISON_AT, POISON_AT + 50]] = POISON
            batches.append(series(values, name=(device, metric, ())))
    return together(*batches)


def scores_of(result, name):
    return np.concatenate(
        [each.scorer_scores.get(name, np.full(len(each.scores), np.nan)) for each in result.outputs]
    )


SOURCE = """
from offkilter.models.python_scorer import PythonScorer

class Constant(PythonScorer):
    level: float = 0
    def predict(self, state, time): return self.level, 1
    def learn(self, state, value, time): pass
"""


@pytest.mark.parametrize("name", ["constant", "my_scorers:Constant"])
def test_a_scorer_is_found_by_entry_point_or_import_path(tmp_path, name):
    rule = {"scorers": {name: {"level": 50, "n_sigma": 5}}}
    with installed(tmp_path, "my_scorers", SOURCE, {"offkilter.scorers": {"constant": "Constant"}}):
        [record] = run([50, 51, 60], rule=rule).opened
        jsonschema.validate({"rules": [rule, {"scorers": [name]}]}, schema_of("config"))
        with pytest.raises(ValidationError, match="levle"):
            engine({"scorers": {name: {"levle": 50}}})
    assert (record.scorers, record.lower, record.upper) == ({name: 2.0}, 45, 55)


def test_every_shipped_scorer_runs_without_the_cost_of_isolation():
    assert all(is_built_in(scorer_type(name).model_construct()) for name in scorer_names())


class WithObjects(Mean):
    def columns(self):
        return {"model": np.dtype(object)}


class TooLarge(Previous):
    max_state_bytes = 10**9


@pytest.mark.parametrize(
    ("scorers", "cause"),
    [
        ({"mine": WithObjects()}, "'model' .* holds Python objects"),
        ({"mine": TooLarge()}, "max_state_bytes must be from 1 to 65536"),
        ({"ensemble": Previous()}, "cannot name one"),
        ("offkilter.models.scorer:Scorer", "must subclass PythonScorer"),
    ],
)
def test_an_unusable_scorer_is_refused_with_the_configuration(scorers, cause):
    with pytest.raises(ValueError, match=cause):
        make_scorers(scorers)


def test_without_a_spread_the_root_mean_square_error_is_used():
    values = noise(100)
    result = run(values, rule={"scorers": {"previous": Previous(n_sigma=3)}})
    moves = np.diff(values)
    assert np.isnan(result.scores["score"][:6]).all()
    assert result.scores["score"][-1] == pytest.approx(
        abs(moves[-1]) / (3 * np.sqrt(np.mean(moves[:-1] ** 2)))
    )
    assert not doctest.testmod(python_scorer).failed


def test_the_time_is_on_the_configured_clock():
    class Hour(Previous):
        def predict(self, state, time):
            assert to_micros(time) == START
            return time.hour, 1

    result = run([1.0], rule={"scorers": {"hour": Hour(n_sigma=3)}}, timezone="Asia/Tokyo")
    assert result.scores["expected"].tolist() == [9]


def test_state_comes_back_with_its_types():
    state = {
        "plain": [None, True, -(2**63), float("inf"), "é", b"\0"],
        (1, ("a",)): {3: (1.5, [{2}])},
        "recent": deque([(1, 2.0)], maxlen=3),
        "times": [datetime(2026, 1, 5, 1, 2, 3, 4), datetime(2026, 1, 5, tzinfo=UTC)],
        "array": np.arange(6, dtype="f4").reshape(2, 3).T,
    }
    again = decode_state(encode_state(state))
    assert repr(again) == repr(state)
    again["array"] += 1
    assert decode_state(encode_state([np.float64(1.5), np.int8(2)])) == [1.5, 2]


@pytest.mark.parametrize(
    ("prediction", "kept", "cause"),
    [
        (None, [0.5] * 300, "its state takes 2709 bytes, and max_state_bytes is 2048"),
        (None, Counter(), "its state holds a Counter"),
        (None, np.array([None]), "its state holds a ndarray"),
        ("warm", None, "predict must return a number, two numbers or None, not 'warm'"),
        ((1, 2, 3), None, "predict must return"),
        ((1, -1), None, "the spread not negative"),
        (float("inf"), None, "must be finite"),
    ],
)
def test_a_mistake_in_a_python_scorer_is_named(prediction, kept, cause):
    class Mistaken(PythonScorer):
        def predict(self, state, time):
            return prediction

        def learn(self, state, value, time):
            state["kept"] = kept

    [reset] = run(noise(50), rule={"scorers": {"mine": Mistaken()}}).all("resets")
    assert cause in reset.traceback


@pytest.mark.parametrize("scorer", [Brittle(), Mean()])
@pytest.mark.parametrize("cuts", [(), range(1, 800, 7)])
def test_a_scorer_that_raises_is_set_aside_for_that_series_alone(scorer, cuts):
    readings, rule = fleet(), {"scorers": {"mine": scorer, "zscore": {}}}
    frail, target = readings.index == 0, engine(rule)
    result = Run().feed(target, readings, cuts)

    [reset] = result.all("resets")
    assert (reset.device, reset.scorer, to_micros(reset.time)) == (
        "frail",
        "mine",
        START + POISON_AT * MINUTE,
    )
    assert "poison" in reset.traceback
    assert "set aside" in target.describe("frail", "temp").notes[-1]
    own = scores_of(result, "mine")
    before = scores_of(run(readings[frail][:POISON_AT], rule=rule), "mine")
    assert np.isfinite(before).any()
    np.testing.assert_array_equal(own[frail], np.r_[before, np.full(400 - POISON_AT, np.nan)])
    np.testing.assert_array_equal(own[~frail], scores_of(run(readings[~frail], rule=rule), "mine"))
    alone = run(readings, rule={"scorers": "zscore"})
    np.testing.assert_array_equal(scores_of(result, "zscore"), scores_of(alone, "zscore"))
    assert [record.device for record in result.opened] == ["frail", "sound"]


@pytest.mark.parametrize("mended", [False, True])
def test_it_stays_set_aside_after_a_restart_until_its_code_changes(tmp_path, mended):
    rule, values = {"scorers": "my_scorers:Constant"}, noise(200, level=0)
    broken = SOURCE.replace("pass", "1 / 0")
    with installed(tmp_path / "old", "my_scorers", broken):
        old = engine(rule)
        assert len(old.process(series(values)[:100]).resets) == 1
    with installed(tmp_path / "new", "my_scorers", SOURCE if mended else broken):
        result = Run().feed(restarted(old, rule), series(values)[100:])
    assert not result.all("resets")
    assert np.isfinite(result.scores["score"]).any() == mended


def test_a_kernel_that_does_not_compile_is_tried_once_a_batch():
    calls = []

    @kernel
    def wrong(steps):
        return steps[0].no_such_field

    class Untyped(Mean):
        def score(self, state, steps, proposals):
            calls.append(len(steps))
            wrong(steps)

    resets = run(fleet(), rule={"scorers": {"mine": Untyped()}}).all("resets")
    assert [(each.device, "no_such_field" in each.traceback) for each in resets] == [
        ("frail", True),
        ("sound", True),
    ]
    assert len(calls) == 1


def test_an_exception_in_a_forecast_leaves_the_ensemble_to_stand_in(caplog):
    class Oracle(Previous):
        def forecast(self, state, ahead):
            assert 0 not in ahead["row"]
            return np.full(ahead.shape, 7.0), np.ones(ahead.shape)

        def notes(self, state, row):
            raise KeyError

    target = engine({"scorers": {"mine": Oracle()}})
    with caplog.at_level(logging.WARNING):
        target.process(fleet())
        frail, sound = target.forecast(3)
        assert target.describe("frail", "temp").notes == ["reports about every 60 s"]
    assert (frail.model, sound.model, sound.points[0].value) == ("ensemble", "mine", 7)
    assert [message.split()[0] for message in caplog.messages] == ["mine.forecast", "mine.notes"]


def test_a_device_scorer_that_raises_is_set_aside_for_that_device_alone():
    readings, rule = fleet(("load", "temp")), {"scorers": {"mine": Gap(n_sigma=1)}}
    first = Run().feed(old := engine(rule), readings[: 4 * 150], cuts=[333])
    result = first.feed(restarted(old, rule), readings[4 * 150 :])

    [reset] = result.all("resets")
    assert (reset.device, reset.metric, to_micros(reset.time)) == ("frail", None, START + POISON_AT * MINUTE)
    frail, own = readings.index < 2, scores_of(result, "mine")
    assert np.isfinite(own[frail][: 2 * POISON_AT]).any()
    assert np.isnan(own[frail][2 * POISON_AT :]).all()
    np.testing.assert_array_equal(own[~frail], scores_of(run(readings[~frail], rule=rule), "mine"))


def test_a_device_scorer_is_set_aside_for_a_device_that_it_has_no_columns_for():
    resets = run(fleet(("a", "b", "c")), rule={"scorers": {"mine": Gap()}}).all("resets")
    assert [(each.device, "two metrics at most" in each.traceback) for each in resets] == [
        ("frail", True),
        ("sound", True),
    ]


class LooksAhead(Mean):
    def score(self, state, steps, proposals):
        proposals["expected"], proposals["spread"] = steps["tame"].mean(), 1.0
        proposals["surprise"] = steps["value"] - proposals["expected"]


class SharesState(Previous):
    shared: dict = {}

    def predict(self, state, time):
        return self.shared.get("last")

    def learn(self, state, value, time):
        self.shared["last"] = value


class Mute(Previous):
    def predict(self, state, time):
        return None


class Divides(Previous):
    def learn(self, state, value, time):
        state["last"] = value * value / value


class Hoards(Previous):
    def learn(self, state, value, time):
        state.setdefault("all", []).append(value)


@pytest.mark.parametrize(
    ("scorer", "check", "cause"),
    [
        (Mute(), checks.check_gives_scores, "only 0 scores"),
        (LooksAhead(), checks.check_no_look_ahead, "later readings"),
        (LooksAhead(), checks.check_batch_cuts, "where batches are cut"),
        (SharesState(), checks.check_restarts, "after a restart"),
        (SharesState(), checks.check_independent_devices, "one device's readings"),
        (Divides(), checks.check_awkward_values, "(?s)on zeros.*ZeroDivisionError"),
        (Hoards(), checks.check_fixed_memory, "max_state_bytes"),
    ],
)
def test_each_public_check_catches_its_fault(scorer, check, cause):
    with pytest.raises(AssertionError, match=cause):
        check(scorer)
