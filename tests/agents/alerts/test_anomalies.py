"""No record can make the state too large to write. `Simulation.store` checks the size of every write."""

from datetime import UTC, datetime

import pytest

from offkilter.agents.alerts.anomaly_reader import read_anomaly, trim
from offkilter.agents.schemas.records import Contributor, Ranked, to_json
from tests.agents.alerts.simulation import MINUTE, MONDAY_NOON, Simulation, anomaly

WIDE = {f"label{number}": "温" * 2048 for number in range(64)}
ESCAPED = "\x01" * 150_000
HUGE = {
    "labels": {"labels": WIDE | {"site": "north"}, "summary": "温" * 130_000},
    "many labels": {"labels": {f"l{number}": "x" for number in range(60_000)}},
    "scorers": {"scorers": {f"s{number}": 1.0 for number in range(60_000)}},
    "contributors": {"contributors": [Contributor("m" * 2048, 0.1, 1.0)] * 400},
    "ranking": {"ranking": [Ranked(f"pump-{number}", 1.0, 1.0, 1.0) for number in range(15_000)]},
    "everything": dict.fromkeys(["metric", "kind", "summary", "reason", "transform", "group"], ESCAPED)
    | {"device": ESCAPED, "labels": {f"l{number}": ESCAPED[:2048] for number in range(64)}},
}


@pytest.mark.parametrize("fields", HUGE.values(), ids=HUGE)
def test_a_huge_incident_is_sent_and_stored(fields):
    route = {"to": "log", "group": {"by": [f"l{number}" for number in range(64)]}}
    alerts = {"channels": {"log": {"type": "log"}}, "routes": [route], "link": "https://example.com/{device}"}
    sim = Simulation(alerts)
    sim.publish(**fields)
    sim.run(MINUTE)
    sim.restart()
    sim.publish(seq=1, status="closed", **fields)
    sim.run(MINUTE)
    assert [each.notices[0].event for each in sim.attempts] == ["opened", "resolved"]


def test_an_incident_that_keeps_changing_its_kind_stays_small():
    sim = Simulation({})
    for seq in range(100):
        sim.publish(seq=seq, kind=f"{seq}{'x' * 15_000}")
    assert len(sim.run()) == 1


def test_a_trimmed_record_is_routed_by_its_whole_labels_and_keeps_the_short_ones():
    route = {"to": "log", "match": {"labels": {"label63": "温" * 2048}}}
    sim = Simulation({"channels": {"log": {"type": "log"}}, "routes": [route]})
    sim.publish(labels=WIDE | {"site": "north"})
    sim.run(MINUTE)
    assert sim.attempts[0].notices[0].anomaly.labels["site"] == "north"


def test_a_record_with_the_most_labels_that_ingest_takes_is_not_trimmed():
    record = anomaly(MONDAY_NOON, labels={f"label{number:03}": "x" * 120 for number in range(64)})
    assert trim(record, ()) == record


@pytest.mark.parametrize(
    "fields",
    [
        {"incident": "x" * 500},
        {"since": datetime.min.replace(tzinfo=UTC)},
        {"eta": datetime.max.replace(tzinfo=UTC)},
        {"time": datetime(2027, 1, 4)},
    ],
)
def test_a_record_that_no_engine_writes_is_refused(fields):
    with pytest.raises(ValueError, match="its "):
        read_anomaly(to_json(anomaly(MONDAY_NOON, **fields)))
