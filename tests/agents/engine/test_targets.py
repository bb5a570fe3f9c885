"""Series from Prometheus: stale series, targets that go, declared types and rules."""

import math

import numpy as np
import pytest

from offkilter.agents.engine.engine import Engine
from offkilter.agents.prometheus.naming import name_series
from offkilter.agents.schemas.controls import Control
from offkilter.agents.schemas.readings import Readings
from offkilter.agents.schemas.records import to_datetime
from offkilter.app.settings import Settings
from offkilter.models.options import SECOND
from tests.agents.engine.test_joint import Probe, probing
from tests.agents.prometheus.senders import node

START, GAP = 1_798_761_600 * SECOND, 15 * SECOND
DEVICE = "node/db-1:9100"
FANS = [node("fan_rpm", fan=str(number), site="north") for number in range(5)]


class Target:
    def __init__(self, *rules):
        self.engine = Engine(
            Settings(rules=[{"match": {"metric": "fan_rpm"}, "scorers": ["zscore"]}, *rules])
        )
        self.time, self.records, self._noise = START, [], np.random.default_rng(1)

    def scrape(self, times, fans=FANS, up=1, value=None, also=(), hidden=()):
        for _ in range(times):
            self.time += GAP
            samples = [(fan, value or 900 + self._noise.uniform()) for fan in fans]
            if up is not None:
                samples += [
                    (node("up", site="north"), up),
                    (node("scrape_samples_scraped", site="north"), len(fans)),
                ]
            named = [(name_series(labels, {}), value) for labels, value in [*samples, *also]]
            rows = [
                ((device, metric, tuple(sorted(labels + hidden))), self.time, value)
                for (device, metric, labels), value in named
            ]
            self.records += self.engine.process(Readings.of(rows)).anomalies if rows else []
            self.records += self.engine.advance(self.time).anomalies
        return self

    def story(self):
        return [
            (each.metric, each.kind, each.status, each.reason)
            for each in self.records
            if each.status != "update"
        ]


GONE_AND_BACK = [(None, "silent", "open", None), (None, "silent", "closed", "recovered")]


def test_a_stale_series_ends_quietly_with_its_incident_and_keeps_what_it_learnt():
    target = Target().scrape(150).scrape(1, FANS[1:], also=[(FANS[0], 5000)])
    target.scrape(1, FANS[1:], also=[(FANS[0], math.nan)])
    assert np.isfinite(target.engine.survey().upper).sum() == 4
    target.scrape(20, FANS[1:]).scrape(1)
    metric = "fan_rpm{fan=0,site=north}"
    assert target.story() == [(metric, "spike", "open", None), (metric, "spike", "closed", "stale")]
    assert target.engine.describe(DEVICE, metric).readings == 152


@pytest.mark.parametrize("up", [0, None], ids=["its scrapes fail", "nothing more is sent"])
@pytest.mark.parametrize("markers", [0, 1])
def test_a_target_that_goes_is_one_incident(up, markers):
    target = Target().scrape(150).scrape(markers, up=up, value=math.nan).scrape(300, [], up).scrape(5)
    assert target.story() == GONE_AND_BACK
    for record in target.records:
        assert record.labels == {"job": "node", "instance": "db-1:9100", "site": "north"}


def test_a_target_needs_no_up_to_go_and_come_back():
    assert (
        Target().scrape(50, up=None).scrape(10, [], None).scrape(1, FANS[3:], None).story() == GONE_AND_BACK
    )


def test_imported_history_that_nothing_follows_is_not_silence():
    target = Target().scrape(50, hidden=(("__imported__", "true"),)).scrape(50, [], None)
    assert target.story() == []
    assert target.scrape(3).scrape(50, [], None).story() == GONE_AND_BACK[:1]
    assert target.engine.describe(DEVICE, "fan_rpm{fan=0,site=north}").readings == 53


def test_rules_choose_by_bare_name_and_label_and_our_own_metrics_are_not_scored():
    target = Target({"match": {"metric": "fan_rpm", "labels": {"fan": "[1-4]"}}, "ignore": True})
    target.scrape(
        1, up=None, also=[(node("offkilter_series_upper", metric="fan_rpm"), 1), (node("ALERTS"), 1)]
    )
    assert [metric for _, metric, _ in target.engine.survey().series] == ["fan_rpm{fan=0,site=north}"]


def test_a_declared_type_holds_while_another_worker_sends_the_series_without_it():
    engine = Engine(Settings(rules=[{"scorers": ["zscore"]}]))
    typed, untyped = (name_series(node("uptime"), types) for types in ({"uptime": "gauge"}, {}))
    rows = [(untyped if n else typed, START + n * GAP, float(n)) for n in range(100)]
    for part in rows[:3], rows[3:]:
        engine.process(Readings.of(part))
    assert engine.describe(DEVICE, "uptime").transform is None


@pytest.mark.parametrize(
    ("hours", "rule", "severity"),
    [(2, {}, "warning"), (25, {}, "critical"), (2, {"severity": "critical"}, "critical")],
)
def test_a_score_is_critical_only_after_the_first_day(hours, rule, severity):
    values = [*(900 + np.random.default_rng(1).uniform(size=hours * 240)), 5000]
    readings = Readings.of(
        (name_series(FANS[0], {}), START + n * GAP, value) for n, value in enumerate(values)
    )
    (record,) = Engine(Settings(rules=[{"scorers": ["zscore"], **rule}])).process(readings).anomalies
    assert (record.severity, record.score > 10) == (severity, True)


@pytest.mark.parametrize(("hours", "severity"), [(2, "warning"), (25, "critical")])
def test_a_targets_only_scorer_is_also_critical_only_after_the_first_day(hours, severity):
    values = np.random.default_rng(1).normal(size=(hours * 240, 2))
    values[-1, 0] = 500
    names = [name_series(fan, {}) for fan in FANS]
    readings = Readings.of((names[fan], START + n * GAP, value) for (n, fan), value in np.ndenumerate(values))
    record = probing(Probe()).process(readings).anomalies[-1]
    assert (record.kind, record.severity, record.score > 10) == ("joint", severity, True)


def test_relearning_each_series_in_turn_ends_the_targets_own_incident():
    target = Target().scrape(50).scrape(1, up=0)
    for _, metric, _ in list(target.engine.series):
        assert target.story() == GONE_AND_BACK[:1]
        control = Control(id=metric, action="relearn", time=to_datetime(START), device=DEVICE, metric=metric)
        target.records += target.engine.control(control).anomalies
    assert target.story()[1:] == [(None, "silent", "closed", "relearned")]


def test_types_that_arrive_in_mid_stream_give_the_same_scores_wherever_batches_are_cut():
    names, settings = ["jobs", "uptime", "queue"], Settings(rules=[{"scorers": ["zscore"]}])
    types = {"jobs": "counter", "uptime": "gauge", "queue": "gauge"}
    readings = Readings.of(
        (name_series(node(name), types if n >= 60 + at else {}), START + n * GAP, float(n * n))
        for n in range(120)
        for at, name in enumerate(names)
    )

    def values(size):
        engine, starts = Engine(settings), range(0, len(readings), size)
        return np.concatenate(
            [engine.process(readings[at : at + size], True).scores["value"] for at in starts]
        )

    whole = values(len(readings))
    assert whole[-1] == 119**2 > whole[-3]  # the gauge is its value again, and the counter still a rate
    for size in 1, 3, 7:
        np.testing.assert_array_equal(values(size), whole)
