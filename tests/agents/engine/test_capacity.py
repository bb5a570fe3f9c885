"""What happens when there are more series than `max_series`, or than memory holds."""

import numpy as np
import pytest

from offkilter.agents import memory_budget
from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.memory_budget import MIB
from offkilter.agents.schemas.controls import Control
from offkilter.agents.schemas.readings import Readings
from offkilter.agents.schemas.records import to_datetime
from offkilter.models.options import MINUTE
from tests.agents.engine.streams import START, Run, engine, noise, restarted, run, series, ticks, together

TOTAL = {"derived": [{"metric": "total", "formula": "temp"}]}


def passers_by(count, step=MINUTE // 4, start=START, prefix="id"):
    """A new device in every reading."""
    return Readings.of(((f"{prefix}-{n}", "temp", ()), start + n * step, 1.0) for n in range(count))


def pump(count=600, start=START + 100 * MINUTE):
    values = noise(count)
    values[-50] += 30
    return series(values, ticks(count, start=start))


def test_series_seen_once_give_way_to_a_real_one():
    result = run(together(passers_by(3000), pump()), max_series=100)
    assert not result.all("refusals")
    assert result.total("evicted") >= 2900
    assert result.records() == run(pump()).records() != []


def test_a_slow_series_that_was_evicted_stays_when_it_comes_back():
    slow = series(noise(20), ticks(20, 30 * MINUTE))
    target = engine(max_series=20)
    target.process(together(passers_by(2400), slow))
    assert target.describe("pump", "temp").readings == 19


def test_a_fleet_that_is_too_large_is_scored_as_far_as_it_fits():
    fleet = together(*(series(noise(10), name=(f"pump-{n}", "temp", ())) for n in range(300)))
    target, run = engine(max_series=100), Run()
    run.feed(target, fleet, [len(fleet) - 300])
    assert (run.outputs[-1].scored, len(run.outputs[-1].refusals)) == (100, 200)
    assert {refusal.detail for refusal in run.all("refusals")} == {
        "it would be a new series, and max_series is 100"
    }


def test_a_series_with_an_open_incident_is_not_evicted():
    target = engine({"range": {"max": 10}}, max_series=5)
    [opened] = target.process(together(series([99]), passers_by(50, start=START + 1))).anomalies
    assert target.incidents() == [opened]
    assert target.describe("pump", "temp").incidents == [opened]


def test_a_relearnt_series_that_was_evicted_comes_back_the_same_after_a_restart():
    target = engine(max_series=5)
    target.process(pump(start=START - 600 * MINUTE))
    target.control(Control(id="1", action="relearn", time=to_datetime(START), device="pump"))
    target.process(passers_by(50))
    assert target.describe("pump", "temp") is None
    other = restarted(target, max_series=5)
    assert target.process(pump()).anomalies == other.process(pump()).anomalies != []


def test_cuts_and_restarts_do_not_change_what_is_evicted():
    slow = (series(noise(30, n), ticks(30, (3 + n) * MINUTE), (f"slow-{n}", "temp", ())) for n in range(45))
    readings = together(passers_by(600), *slow)
    whole, parts, current = Run().feed(engine(max_series=40), readings), Run(), engine(max_series=40)
    for start in range(0, len(readings), 97):
        parts.feed(current, readings[start : start + 97])
        current = restarted(current, max_series=40)
    assert whole.total("evicted") == parts.total("evicted") > 0
    assert [(each.device, each.time) for each in whole.all("refusals")] == [
        (each.device, each.time) for each in parts.all("refusals")
    ]
    np.testing.assert_array_equal(whole.scores["value"], parts.scores["value"])


def test_a_workers_other_partitions_make_room():
    engines = []
    engines += [Engine(EngineSettings(max_series=50), True, lambda: engines) for _ in range(2)]
    engines[0].process(passers_by(200))
    assert not engines[1].process(pump()).refusals
    assert sum(map(len, engines)) <= 50


def test_a_checkpoint_from_a_larger_worker_keeps_its_real_series_and_drops_the_rest():
    old = engine()
    old.process(
        together(passers_by(500), *(series(noise(5), name=(f"pump-{n}", "temp", ())) for n in range(30)))
    )
    new = restarted(old, max_series=20)
    assert {series[0] for series in new.survey().series if series} == {f"pump-{n}" for n in range(30)}


@pytest.mark.parametrize(
    ("scorers", "most"), [(None, 32 * MIB // 8000), ({"zscore": {"window": 10_000}}, 32 * MIB // 80_000)]
)
def test_by_default_as_many_series_are_kept_as_memory_holds(monkeypatch, scorers, most):
    monkeypatch.setattr(memory_budget, "memory_limit", lambda: 512 * MIB)  # leaves series the least, 32 MiB
    target = engine(scorers and {"scorers": scorers})
    names = [(f"pump-{n}", "temp", ()) for n in range(2 * most)]
    output = target.process(Readings.of((name, START + n * MINUTE, n) for name in names for n in range(2)))
    assert most / 2 < len(target) < most
    assert "MiB of memory" in output.refusals[-1].detail


def test_sources_seen_once_give_way_to_those_of_a_real_derived_metric():
    target = Engine(EngineSettings(**TOTAL, max_series=50), partitioned=True)
    target.process(passers_by(100, step=1))
    target.advance(START + 2 * MINUTE)
    assert not target.process(pump()).refusals
    target.advance(START + 1000 * MINUTE)
    assert target.describe("pump", "total").readings == 600
