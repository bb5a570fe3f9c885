"""Records tell the truth about every kind of incident: its peak, its score and the level that it left."""

import re

import numpy as np
import pytest

from offkilter.agents.schemas.records import to_json, to_micros
from offkilter.models.options import MINUTE, SECOND
from offkilter.models.scorers.level import Level
from tests.agents.engine import test_joint as joint
from tests.agents.engine.aggregation.fleets import PUMPS, pumps, replay
from tests.agents.engine.streams import START, Run, engine, noise, restarted, row_of, run, series, ticks


def of_kind(records, *kinds):
    """The records of the only incident that opens as one of these kinds."""
    [incident] = {record.incident for record in records if record.status == "open" and record.kind in kinds}
    return [record for record in records if record.incident == incident]


def worsening(sign=1):
    """A reading a second that goes from 80 to 87, then to 580 and 590, and back."""
    values = 80 + noise(1200, level=0) / 4
    values[1000:1003], values[1003:1006], values[1004] = 87, 580, 590
    return series(sign * values, ticks(1200, SECOND))


@pytest.mark.parametrize("sign", [1, -1])
def test_an_incident_that_gets_much_worse_is_updated_and_closes_with_its_peak(sign):
    opened, update, *_, closed = run(worsening(sign)).anomalies
    assert (opened.value, opened.peak, opened.severity) == (sign * 87, sign * 87, "critical")
    assert (update.status, update.value, update.peak) == ("update", sign * 580, sign * 580)
    assert f"is {sign * 580}," in update.summary
    assert closed.score >= update.score > 10 * opened.score
    assert (closed.reason, closed.peak) == ("recovered", sign * 590)
    assert to_micros(closed.peak_time) == START + 1004 * SECOND
    assert closed.value == pytest.approx(sign * 80, abs=1)


def test_a_peak_that_no_record_has_told_of_survives_a_restart():
    readings, before = worsening(), engine()
    result = Run().feed(before, readings[:1005]).feed(restarted(before), readings[1005:])
    assert result.records() == run(readings).records()
    assert result.anomalies[-1].peak == 590


def test_a_climb_that_the_scorers_follow_is_updated_as_it_runs_away():
    values = 80 + noise(1600, level=0) / 4
    values[1000:] += 7 + 0.82 * np.arange(600)
    records = run(values, ticks(1600, SECOND), rule={"counter": False}).anomalies
    first = [record for record in records if record.incident == records[0].incident]
    highest = values[: row_of(first[-1], SECOND) + 1].max() if first[-1].reason else values.max()
    assert max(record.peak for record in first) - 80 > (highest - 80) / 2.5
    assert len(first) < 15


def test_an_ordinary_rise_after_an_anomaly_is_not_its_peak():
    values = 50 + 40 * np.sin(np.arange(3100) * 2 * np.pi / 50) + noise(3100, level=0) / 4
    values[2990] += 20  # in a trough; the next crest comes while the incident is still open
    closed = [record for record in run(values).anomalies if row_of(record) >= 2990][-1]
    assert (closed.status, closed.peak) == ("closed", values[2990])


def test_out_of_range_is_updated_and_closes_with_its_peak():
    values = noise(200)
    values[100:105] = 301.7, 303.5, 2200, 2300, 400
    opened, update, closed = run(values, rule={"range": {"max": 300}}).anomalies
    assert (opened.value, update.value, closed.peak) == (301.7, 2200, 2300)
    assert to_micros(closed.peak_time) == START + 103 * MINUTE


def test_a_breach_is_updated_and_closes_with_a_peak_that_came_between_checks():
    values = noise(1500)
    values[1000:1100], values[1100:1200], values[1151] = 95, 200, 210
    records = of_kind(run(values, ticks(1500, SECOND), rule={"limits": {"max": 90}}).anomalies, "breach")
    assert [record.value for record in records[:2]] == [95, 200]
    assert (records[-1].status, records[-1].peak) == ("closed", 210)


def test_a_joint_incident_is_updated_and_its_score_never_falls():
    surprise = np.zeros(400)
    surprise[100:300], surprise[110], surprise[111] = 4, 40, 44
    readings = joint.readings_of({"fan": np.c_[surprise, np.ones(400)]})
    records = of_kind(joint.probing(joint.Probe(n_sigma=1)).process(readings).anomalies, "joint")
    unit = records[0].score / 4
    assert [record.score / unit for record in records] == pytest.approx([4, 40, 44, 44, 44, 44])
    assert (records[-1].status, records[-1].peak) == ("closed", None)


def test_a_group_member_is_updated_and_closes_with_its_peak():
    def hotter(name, time, value):
        minute = (time - pumps(1, minutes=1)[0][1]) // MINUTE
        return name, time, value + (name[0] == "pump-3") * (4 * (200 <= minute < 300) + 50 * (minute == 230))

    rows = [hotter(*row) for row in pumps()]
    records = of_kind(replay(PUMPS, rows)[0], "unlike_peers")
    scores, highest = [record.score for record in records], max(value for *_, value in rows)
    assert scores == sorted(scores)
    assert highest in [record.value for record in records]
    assert (records[-1].status, records[-1].peak) == ("closed", highest)


def test_a_band_with_one_edge_is_told_without_infinity():
    class Clipped(Level):
        statistics = ("local",)  # no one reading, however low, can outweigh a few high ones

    random = np.random.default_rng(0)
    values = np.round(random.lognormal(3, 1, 3000))
    values[2500:2530] += 1.5 * np.quantile(values, 0.99)
    records = run(values, rule={"kind": "level", "scorers": {"level": Clipped()}}).anomalies
    assert any(re.search(r"\d, above \d", each.summary) for each in records)
    for record in records:
        assert not re.search(r"inf|nan", record.summary)
        assert np.isfinite([edge for edge in (record.lower, record.upper) if edge is not None]).all()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_new_normal_is_from_a_level_that_the_series_had(seed):
    """The series loses its daily wave, so the models go on expecting levels that it never reaches."""
    values = 20 * np.sin(np.arange(3000) * 2 * np.pi / 100) + noise(3000, seed, level=0) / 4
    start = 2000 + 10 * seed
    values[start:] = 45 + noise(3000 - start, seed, level=0) / 4
    values[start - 1] -= 3
    settled = [record for record in run(values).anomalies if record.reason == "new_normal"]
    assert settled
    for record in settled:
        shown = re.search(r"from (\S+)$", record.summary)[1]
        earlier = values[: (to_micros(record.since) - START) // MINUTE]
        assert float(shown) in np.round(earlier, len(shown.partition(".")[2]))


def test_a_new_normal_is_from_the_old_level_when_the_change_was_gradual():
    values = noise(4000) + 4 * np.clip((np.arange(4000) - 3000) / 20, 0, 1)
    closed = run(values).anomalies[-1]
    assert float(re.search(r"new normal of \S+, from (\S+)$", closed.summary)[1]) == pytest.approx(50, abs=1)


def test_a_kind_with_no_peak_has_nulls():
    times = np.r_[ticks(200), ticks(50, start=START + 230 * MINUTE)]
    for record in run(noise(250), times).anomalies:
        assert b'"peak":null,"peak_time":null' in to_json(record)
