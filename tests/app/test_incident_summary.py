from offkilter.app.incident_summary import largest_of, summarise
from tests.agents.alerts.simulation import anomaly


def test_an_incident_is_its_worst_record_with_the_outcome_of_its_last():
    records = [
        anomaly(0, severity="warning", score=1.2),
        anomaly(60, seq=1, status="update", score=4.0, value=99.0),
        anomaly(90, seq=2, status="update", kind="shift", score=4.0, value=70.0),
        anomaly(120, seq=3, status="closed", kind="shift", score=4.0, value=60.0),
    ]
    (incident,) = summarise([*reversed(records), *records])
    assert (incident.status, incident.kind, incident.reason) == ("closed", "shift", "recovered")
    assert (incident.value, incident.severity, incident.ended) == (99.0, "critical", records[3].time)


def test_critical_comes_before_a_higher_score():
    records = [
        anomaly(0, "loud", severity="warning", score=9.0),
        anomaly(0, "silent", score=None),
        anomaly(0, "worst", score=3.0),
    ]
    assert [each.device for each in summarise(records)] == ["worst", "silent", "loud"]


def test_an_incident_has_the_peak_that_only_its_closing_record_tells_of():
    records = [anomaly(0, score=4.0, peak=87.0), anomaly(60, seq=1, status="closed", score=6.0, peak=92.0)]
    (incident,) = summarise(records)
    assert (incident.score, incident.peak) == (6.0, 92.0)


def test_a_false_alarm_is_marked_with_the_whole_length_of_a_silence():
    opened = anomaly(300, kind="silent", score=None, direction=None)
    closed = anomaly(
        1200, seq=1, status="closed", kind="silent", score=None, direction=None, since=opened.since
    )
    assert largest_of([opened, closed]) == closed
