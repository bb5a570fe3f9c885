"""The device stage, through the engine."""

import tracemalloc
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pytest

from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.rules import Rule
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.schemas.controls import Control
from offkilter.agents.schemas.readings import Readings, pack_series
from offkilter.agents.schemas.records import to_micros
from offkilter.models.device_scorer import DeviceScorer
from offkilter.models.options import MINUTE, SECOND
from offkilter.models.scorers.zscore import ZScore
from tests.models.dbn import devices

START = 1_800_000_000 * SECOND
FAULT = slice(700, 800)


def readings_of(tables, delays=0):
    """From each device's [row, metric] values, a row a minute. A NaN is not sent; `delays` is by metric."""
    keys, columns = [], []
    for device, values in tables.items():
        rows, metrics = np.nonzero(~np.isnan(values))
        times = START + rows * MINUTE + np.broadcast_to(delays, values.shape[1])[metrics]
        columns.append((metrics + len(keys), times, values[rows, metrics]))
        keys += [pack_series((device, "abcdefgh"[metric], ())) for metric in range(values.shape[1])]
    index, time, value = map(np.concatenate, zip(*columns, strict=True))
    return Readings(keys, index.astype(np.int32), time, value, time)[np.argsort(time, kind="stable")]


def engine_with(*rules, **settings):
    return Engine(EngineSettings(rules=list(rules) or [{"scorers": ["dbn"]}], **settings))


def row_of(record):
    return (to_micros(record.time) - START) // MINUTE


def opened(records):
    return [record for record in records if record.status == "open"]


def broken(seed=0, rows=1000, kind=devices.linear):
    return devices.break_relation(kind(np.random.default_rng(seed), rows), FAULT)


class Probe(DeviceScorer):
    """Surprised by as much as its first metric's value."""

    named: tuple[str, ...] | None = None

    @property
    def metrics(self):
        return self.named

    def columns(self, width):
        return {"unused": np.dtype("i8")}

    def score(self, state, rows):
        rows.surprise[:], rows.blame[:] = abs(rows.values[:, 0]), abs(np.nan_to_num(rows.values))


def probing(*probes, **keys):
    scorers = {f"probe{number}": probe for number, probe in enumerate(probes or [Probe(n_sigma=1e9)])}
    return Engine(EngineSettings(rules=[Rule(counter=False, **keys).model_copy(update={"scorers": scorers})]))


def rows_seen(readings, *probes):
    lots = probing(*probes).process(readings, keep_scores=True).rows["probe0"]
    return [row for rows, _ in lots for row in rows.values.tolist()]


def test_a_whole_row_is_scored_at_once():
    values = np.arange(15.0).reshape(5, 3)
    assert rows_seen(readings_of({"d": values})) == values.tolist()


def test_metrics_in_separate_messages_make_one_row():
    values = np.arange(30.0).reshape(10, 3)
    assert rows_seen(readings_of({"d": values}, delays=[2 * SECOND, 0, 5 * SECOND])) == values.tolist()


@pytest.mark.parametrize("delays", [[0, 1], [1, 0]])
def test_a_slow_metric_is_carried_forward(delays):
    fast = np.arange(40.0)
    values = np.column_stack([fast, np.where(fast % 4 == 0, fast, np.nan)])
    assert rows_seen(readings_of({"d": values}, delays))[8:] == [[row, row // 4 * 4] for row in range(8, 39)]


def test_a_metric_that_stops_goes_missing():
    values = np.ones((60, 3))
    values[30:, 1] = np.nan
    middle = np.array(rows_seen(readings_of({"d": values})))[:, 1]
    assert not np.isnan(middle[:39]).any()
    assert np.isnan(middle[41:]).all()


def test_a_new_metric_takes_its_place_by_name():
    values = np.tile([1.0, 2, 3], (8, 1))
    values[:4, 1] = np.nan
    assert rows_seen(readings_of({"d": values})) == [[1, 3]] * 4 + [[1, 2, 3]] * 4


def test_a_scorer_gets_the_metrics_that_it_names():
    seen = rows_seen(readings_of({"d": np.tile([1.0, 2, 3], (4, 1))}), Probe(named=("c", "z", "a")))
    np.testing.assert_array_equal(seen, [[3, np.nan, 1]] * 4)


def test_a_device_with_one_metric_has_no_rows():
    assert probing().process(readings_of({"d": np.ones((9, 1))}), keep_scores=True).rows == {}


def test_one_fast_metric_among_many_costs_bounded_work():
    once = [(("d", f"m{number}", ()), START, 1.0) for number in range(500)]
    often = [(("d", "fast", ()), START + step * SECOND, 1.0) for step in range(1000)]
    assert 0 < sum(map(len, rows_seen(Readings.of(once + often)))) <= 16 * 1500


def test_a_device_that_keeps_gaining_metrics_holds_one_model():
    engine = engine_with()
    engine.process(readings_of({"other": np.ones((3, 2))}))
    tracemalloc.start()
    for width in range(2, 100):
        engine.process(Readings.of((("d", f"m{n}", ()), START + width * MINUTE, 1.0) for n in range(width)))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2_000_000  # a model of every width would be 5 MB


def test_two_scorers_hold_one_incident():
    values = np.zeros((60, 2))
    values[10:20, 0], values[15:30, 1] = 3, 9
    engine = probing(Probe(n_sigma=2), Probe(n_sigma=2, named=("b", "a")))
    records = engine.process(readings_of({"d": values})).anomalies
    assert [(r.status, row_of(r), r.severity) for r in records] == [
        ("open", 10, "warning"),
        ("update", 15, "critical"),
        ("closed", 34, "critical"),
    ]
    assert records[1].scorers == {"probe0": 1.5, "probe1": 4.5}


def test_a_scorer_with_no_threshold_is_calibrated():
    values = np.random.default_rng(0).normal(size=(1500, 2))
    values[1400, 0] = 40
    records = probing(Probe()).process(readings_of({"d": values})).anomalies
    assert [row_of(record) for record in opened(records)] == [1400]


@pytest.mark.parametrize(
    ("series_scorers", "all_open"), [({}, True), ({"zscore": ZScore(n_sigma=1e9)}, False)]
)
def test_mild_anomalies_are_withheld_only_if_metrics_are_also_scored_one_by_one(series_scorers, all_open):
    values, spikes = np.random.default_rng(0).normal(size=(2000, 8)), [1000, 1300, 1600, 1900]
    values[spikes] = 0
    values[spikes, 0] = 7
    rule = Rule(counter=False).model_copy(update={"scorers": {"probe": Probe(), **series_scorers}})
    records = Engine(EngineSettings(rules=[rule])).process(readings_of({"d": values})).anomalies
    assert ([row_of(record) for record in opened(records)] == spikes) == all_open


def test_a_derived_metric_with_scorers_does_not_withhold_its_devices_anomalies():
    values, spikes = np.random.default_rng(0).normal(size=(2000, 8)), [1000, 1300, 1600, 1900]
    values[spikes] = 0
    values[spikes, 0] = 7
    rule = Rule(counter=False).model_copy(update={"scorers": {"probe": Probe()}})
    own_rule = {"match": {"metric": "total"}, "scorers": {"zscore": {"n_sigma": 1e9}}}
    derived = [{"metric": "total", "formula": "b + c", "every": "1h"}]
    readings = readings_of({"d": values})
    for size in len(readings), 800:
        engine = engine_with(rule, own_rule, derived=derived)
        batches = (readings[at : at + size] for at in range(0, len(readings), size))
        records = [record for batch in batches for record in engine.process(batch).anomalies]
        assert engine.describe("d", "total").scorers.keys() == {"zscore"}
        assert [row_of(record) for record in opened(records)] == spikes


@pytest.mark.parametrize("seed", range(3))
def test_only_the_dbn_finds_a_broken_relation(seed):
    healthy, values = devices.linear(np.random.default_rng(seed), 1000), broken(seed)
    assert healthy[:, 1].min() <= values[FAULT, 1].min() < values[FAULT, 1].max() <= healthy[:, 1].max()
    first, *_, last = records = Engine(EngineSettings()).process(readings_of({"pump": values})).anomalies

    assert {(record.kind, record.metric, record.incident) for record in records} == {
        ("joint", None, first.incident)
    }
    assert FAULT.start < row_of(first) < FAULT.start + 30
    assert first.contributors[0].metric == "b"
    assert first.contributors[-1].metric == "d"
    assert sum(each.share for each in first.contributors) == pytest.approx(1, abs=0.01)
    assert first.summary.startswith("pump is out of its usual pattern: b is ")
    assert (last.status, last.reason) == ("closed", "recovered")
    assert FAULT.stop - 20 < row_of(last) < FAULT.stop + 45


def test_a_broken_relation_is_found_at_different_rates():
    values = devices.daily(np.random.default_rng(1), 4000)[:, :3]
    values[3500:3700, 1] += 0.8
    values[np.arange(4000) % 5 > 0, 1] = np.nan
    records = engine_with().process(readings_of({"d": values}, [0, 7 * SECOND, 20 * SECOND])).anomalies
    [record] = opened(records)
    assert 3500 < row_of(record) < 3600


@pytest.mark.parametrize("size", [3, 50, 1e12])
def test_a_spike_is_left_to_the_series_scorers(size):
    values = devices.linear(np.random.default_rng(0), 1000)
    values[[500, 600, 601], 1] += size
    values[[550, 650, 651], 3] += size
    [record] = opened(
        engine_with().process(readings_of({"d": devices.break_relation(values, FAULT)})).anomalies
    )
    assert row_of(record) > FAULT.start


def test_a_changed_relation_becomes_the_new_normal():
    values = devices.linear(np.random.default_rng(0), 3000)
    values[700:, 1] *= -1
    records = engine_with().process(readings_of({"d": values})).anomalies
    assert len(opened(records)) == 1
    assert (records[-1].status, records[-1].reason) == ("closed", "new_normal")
    assert [record.seq for record in records] == list(range(len(records)))


@pytest.mark.parametrize(
    ("rule", "incidents"),
    [
        ({}, 1),
        ({"direction": "down"}, 1),
        ({"direction": "up"}, 0),
        ({"min_change": 20}, 0),
        ({"min_duration": "1h"}, 1),
        ({"min_duration": "3h"}, 0),
        ({"ignore": True}, 0),
    ],
)
def test_the_rules_of_the_metric_at_fault_apply(rule, incidents):
    values = devices.unrelated(np.random.default_rng(0), 1000)[:, :3]
    values[FAULT, 1] -= 8
    engine = engine_with({"scorers": ["dbn"]}, {"match": {"metric": "b"}, **rule})
    assert len(opened(engine.process(readings_of({"d": values})).anomalies)) == incidents


def mixed_fleet():
    tables = {"p": broken(0), "q": broken(1), "r": broken(2, kind=devices.curved), "s": broken(3)[:, :1]}
    tables["q"][:200, 0] = np.nan
    tables["r"][::7, 2] = np.nan
    return readings_of(tables)


def run(engine, readings, cuts=(), restart=None):
    anomalies, forecasts = [], []
    for start, end in pairwise([0, *cuts, len(readings)]):
        output = engine.process(readings[start:end])
        anomalies += output.anomalies
        forecasts += output.forecasts
        if restart:
            shards, engine = list(engine.shards()), restart()
            for shard in shards:
                engine.load(shard)
    by_id = {record.id: record for record in [*anomalies, *forecasts, *engine.forecast(3)]}
    return dict(sorted(by_id.items()))


@pytest.mark.parametrize("restart", [None, engine_with])
def test_results_do_not_depend_on_cuts_or_restarts(restart):
    readings = mixed_fleet()
    cuts = np.unique([1, 2, 3, 6, *np.random.default_rng(0).integers(len(readings), size=40)])
    whole = run(engine_with(), readings)
    assert {record.device for record in whole.values() if hasattr(record, "kind")} == set("pqr")
    assert run(engine_with(), readings, cuts, restart) == whole


def test_devices_are_independent():
    together = run(engine_with(), mixed_fleet())
    alone = run(engine_with(), readings_of({"p": broken(0)}))
    assert alone == {id: record for id, record in together.items() if record.device == "p"}


def in_the_fault():
    engine, readings = engine_with(), readings_of({"d": broken()})
    engine.process(readings[: 4 * 760])
    assert len(engine.incidents()) == 1
    return engine, readings[4 * 760 :]


@pytest.mark.parametrize("metric", [None, "b"])
def test_relearning_closes_the_incident(metric):
    engine, rest = in_the_fault()
    control = Control(id="1", action="relearn", time=datetime.now(UTC), device="d", metric=metric)
    assert [(r.status, r.reason) for r in engine.control(control).anomalies] == [("closed", "relearned")]
    assert engine.process(rest).anomalies == []


def test_a_new_metric_closes_the_incident():
    engine, rest = in_the_fault()
    renamed = replace(rest, keys=[*rest.keys[:3], pack_series(("d", "new", ()))])
    assert [(r.status, r.reason) for r in engine.process(renamed).anomalies] == [("closed", "relearned")]


@pytest.mark.parametrize(
    "rules",
    [
        [{"scorers": ["zscore"]}],
        [{"scorers": {"dbn": {"smoothing": 5}}}],
        [{"scorers": ["dbn"]}, {"match": {"metric": "a"}, "ignore": True}],
    ],
)
def test_a_restart_with_other_rules_closes_the_incident(rules):
    before, rest = in_the_fault()
    engine = engine_with(*rules)
    for shard in before.shards():
        engine.load(shard)
    records = [record for record in engine.process(rest).anomalies if record.kind == "joint"]
    assert [(record.status, record.reason) for record in records] == [("closed", "relearned")]


def test_the_dbn_forecasts_series_that_have_no_other_scorer():
    values = devices.curved(np.random.default_rng(0), 1205)
    engine = engine_with({"scorers": ["dbn"]}, {"match": {"metric": "c"}, "scorers": ["dbn", "arima"]})
    published = engine.process(readings_of({"d": values[:1200]})).forecasts
    assert {record.metric for record in published if record.model == "dbn"} == {"a", "b"}

    asked = {record.metric: record for record in engine.forecast(5)}
    assert [asked[metric].model == "dbn" for metric in "abc"] == [True, True, False]
    assert [row_of(point) for point in asked["a"].points] == list(range(1200, 1205))
    assert all(
        p.lower < value < p.upper for p, value in zip(asked["a"].points, values[1200:, 0], strict=True)
    )
