"""Judging a device as a whole: its false incidents, the evidence of several metrics, and urgency."""

import numpy as np
import pytest
from scipy.signal import lfilter

from offkilter.models.calibration.scale import CRITICAL
from offkilter.models.scorers import DEFAULT_SCORERS
from tests.agents.engine.freezers import DAY, cold_rooms
from tests.agents.engine.streams import Run, engine, noise, restarted, row_of, run, series, ticks, together

WITHOUT_DBN = {"scorers": [name for name in DEFAULT_SCORERS if name != "dbn"]}
ROOMS, DAYS, SETTLED = 16, 10, 4 * DAY
DEAD, AJAR = (0, 6 * DAY + 600, 280), (1, 7 * DAY + 700, 60)
UNPOWERED = [(room, 9 * DAY + 300, 120) for room in range(8, 16)]


def leaders(result):
    return [record for record in result.opened if not record.part_of]


def device(values):
    return together(*(series(column, name=("server", f"m{n}", ())) for n, column in enumerate(values.T)))


@pytest.fixture(scope="module")
def fleet():
    return run(cold_rooms(0, ROOMS, DAYS, [DEAD], [AJAR], UNPOWERED), forecasts={"publish": False})


def during(records, room, first, rows):
    """Those of a fault, and of the three hours that the room takes to cool again."""
    return [
        each for each in records if each.device == f"room-{room}" and 0 <= row_of(each) - first < rows + 180
    ]


def test_each_fault_of_a_fleet_is_found_in_time_as_one_incident(fleet):
    allowed = [(DEAD, 120), (AJAR, 30), *((fault, 2) for fault in UNPOWERED)]
    found = [during(leaders(fleet), *fault) for fault, _ in allowed]
    assert all(row_of(own[0]) - fault[1] <= most for own, (fault, most) in zip(found, allowed, strict=True))
    assert sum(map(len, found)) <= 1.3 * len(found)


def test_defrosts_and_doors_raise_under_one_incident_in_four_device_weeks(fleet):
    true = sum(len(during(leaders(fleet), *fault)) for fault in (DEAD, AJAR, *UNPOWERED))
    false = sum(row_of(record) >= SETTLED for record in leaders(fleet)) - true
    assert false <= 0.25 * ROOMS * (DAYS - SETTLED / DAY) / 7


def test_a_new_rooms_defrosts_are_warnings_that_end_within_two_days(fleet):
    early = [each for each in fleet.anomalies if row_of(each) < SETTLED and not each.part_of]
    assert len({each.incident for each in early if each.severity == "critical"}) <= ROOMS / 8
    assert sum(each.status == "open" and row_of(each) >= 2 * DAY for each in early) <= ROOMS / 8


@pytest.mark.parametrize(
    ("metrics", "rows", "spike", "severity"),
    [
        (2, DAY, 30, "warning"),
        (2, DAY, 300, "critical"),
        (2, 3 * DAY, 30, "critical"),
        (1, DAY, 30, "critical"),
    ],
)
def test_a_new_device_of_several_metrics_needs_a_gross_spike_to_be_critical(metrics, rows, spike, severity):
    values = np.random.default_rng(0).normal(100, 1, (rows, metrics))
    values[-1, 0] += spike
    record = run(device(values)).anomalies[-1]
    assert (record.kind, record.score > CRITICAL, record.severity) == ("spike", True, severity)


def test_a_new_devices_fault_is_critical_once_it_has_lasted_an_hour():
    values = np.random.default_rng(0).normal(100, 1, (DAY, 2))
    values[1000:, 0] += 30
    critical = [row_of(each) for each in run(device(values)).anomalies if each.severity == "critical"]
    assert 1060 <= critical[0] <= 1120


@pytest.mark.parametrize("fault", [DEAD, UNPOWERED[0]])
def test_a_room_that_is_thawing_is_critical_while_it_can_still_be_saved(fleet, fault):
    records = [record for record in during(fleet.anomalies, *fault) if not record.part_of]
    assert next(row_of(record) for record in records if record.severity == "critical") - fault[1] <= 120


def climb(rows, rate):
    """Two days of a wandering level, then a climb of this many rows, a plateau, and the way back."""
    ramp = rate * np.arange(rows)
    offset = np.r_[np.zeros(2 * DAY), ramp, np.full(600, ramp[-1]), ramp[::-1], np.zeros(200)]
    return offset + lfilter([0.2], [1, -0.9], noise(len(offset), level=0))


def test_a_steady_climb_is_critical_though_its_score_is_not_and_the_way_back_is_not():
    records = run(climb(150, 0.06)).anomalies
    critical = [record for record in records if record.severity == "critical"]
    assert critical[0].score < CRITICAL
    assert row_of(critical[0]) < 2 * DAY + 120
    assert {record.incident for record in critical} == {records[0].incident}
    assert row_of(critical[-1]) >= 2 * DAY + 150, "it is no new normal while it still climbs"


def test_a_step_of_about_the_same_score_stays_a_warning():
    records = run(climb(2, 2.5)).anomalies
    assert {record.severity for record in records} == {"warning"}


@pytest.fixture(scope="module")
def heavy_tails():
    return np.random.default_rng(0).standard_t(2.5, (12_000, 40))


def test_false_incidents_do_not_grow_with_the_number_of_metrics(heavy_tails):
    apart = together(*(series(column, name=(f"d{n}", "m", ())) for n, column in enumerate(heavy_tails.T)))
    each_alone = len(run(apart).opened) / heavy_tails.shape[1]
    assert each_alone * heavy_tails.shape[1] >= 20
    assert len(leaders(run(device(heavy_tails)))) <= each_alone + 4


def mild_spike(metrics):
    """After several mild spikes that have shown the device to be noisy, one in the first `metrics`."""
    values = np.random.default_rng(1).normal(size=(6000, 6))
    values[[1000, 1500, 2000, 2500], [2, 3, 4, 5]] = 9
    values[5500, :metrics] = 10
    return device(values)


def test_metrics_that_go_wrong_together_open_what_one_alone_would_not():
    alone, both = (run(mild_spike(metrics), rule=WITHOUT_DBN) for metrics in (1, 3))
    assert alone.scores["score"][6 * 5500] > 1
    assert [record for record in alone.opened if row_of(record) >= 5500] == []
    opened = [record for record in both.opened if row_of(record) >= 5500]
    assert sorted(record.metric for record in opened) == ["m0", "m1", "m2"]
    assert [record.part_of for record in opened] == [None, *[opened[0].incident] * 2]


def test_withheld_evidence_outlives_a_restart():
    readings, old, cut = mild_spike(3), engine(WITHOUT_DBN), 6 * 5500 + 1
    result = Run().feed(old, readings[:cut]).feed(restarted(old, WITHOUT_DBN), readings[cut:])
    assert result.anomalies == run(readings, rule=WITHOUT_DBN).anomalies


def test_metrics_that_appear_later_in_a_batch_do_not_count_yet():
    values = noise(1000)
    values[800] = 57
    later = [series([1.0], ticks(1000)[-1:], ("pump", f"m{n}", ())) for n in range(200)]
    [alone] = run(values).opened
    assert alone.score**2 < 2
    assert run(together(series(values), *later)).opened == [alone]


def test_a_scorer_with_its_own_threshold_is_never_withheld():
    result = run(mild_spike(1), rule={"scorers": {"zscore": {"window": 200, "n_sigma": 7}}})
    assert [row_of(record) for record in result.opened] == [1000, 1500, 2000, 2500, 5500]


def test_a_climb_just_after_a_new_normal_is_not_hidden():
    values = lfilter([0.2], [1, -0.9], noise(2 * DAY + 500, level=0))
    values[2 * DAY :] += 2.5
    settled = row_of(run(values).anomalies[-1])
    values[settled + 10 :] += 0.05 * np.arange(len(values) - settled - 10)
    assert any(settled < row_of(record) < settled + 120 for record in run(values).opened)


def test_a_climb_that_goes_on_is_not_taken_for_a_new_normal():
    values = lfilter([0.2], [1, -0.9], noise(2 * DAY + 400, level=0))
    values[2 * DAY :] += 0.05 * np.arange(400)
    records = run(values).anomalies
    assert len({record.incident for record in records}) == 1
    assert (records[-1].status, records[-1].severity) == ("update", "critical")
