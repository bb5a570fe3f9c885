"""How large an incident is, whatever its kind. Updates and false alarms both compare by this."""

from typing import Literal

from offkilter.agents.schemas.records import Anomaly

MUCH_WORSE = 2.0  # times the magnitude last published; an incident that reaches it gets an update
FALSE_ALARM_MARGIN = 0.5  # share of a false alarm's magnitude by which the next incident must exceed it
SMALL_EXCESS = 0.05  # share of a limit; growth that stays this near to the limit is not "much worse"

Measure = Literal["score", "excess", "error", "duration"]
_MEASURES: dict[str, Measure] = {
    "out_of_range": "excess",
    "breach": "excess",
    "threshold": "excess",
    "clock": "error",
    "stuck": "duration",
}


def measure_of(record: Anomaly) -> Measure:
    return _MEASURES.get(record.kind, "duration" if record.score is None else "score")


def magnitude(record: Anomaly) -> float:
    """One of these figures, by `measure_of`.

    score: the highest score so far.
    excess: how far the peak is past the limit, as a share of the limit. It is negative for a breach that is
        only forecast. For a limit of zero it is in the series' own unit.
    error: the size of the `value`, which is itself how far off the subject is.
    duration: the seconds since the incident began. Its detector has to go on firing while it lasts, or it
        could never pass the bar of a false alarm.
    """
    measure = measure_of(record)
    if measure == "score":
        return record.score or 0.0
    if measure == "error":
        return abs(record.value or 0.0)
    if measure == "duration":
        return (record.time - record.since).total_seconds()
    up = record.direction == "up"
    limit = record.limit if record.limit is not None else record.upper if up else record.lower
    value = record.value if record.peak is None else record.peak  # records of release 0.1.0 have no peak
    if value is None or limit is None:
        return 0.0
    return (value - limit if up else limit - value) / (abs(limit) or 1)


def is_much_worse(record: Anomaly, last: Anomaly) -> bool:
    """Both are of one kind and direction. That an incident has lasted longer is left to reminders."""
    if measure_of(record) == "duration":
        return False
    if record.peak is not None and record.peak == last.peak:  # only a slower scorer has caught up
        return False
    earlier = 0.0 if measure_of(last) == "duration" else magnitude(last)
    return magnitude(record) >= MUCH_WORSE * max(earlier, SMALL_EXCESS)


def bar_name(record: Anomaly) -> str:
    """Incidents of one series share a false-alarm bar if this is the same for them.

    Scored incidents share one for each direction, since a spike can become a shift.
    """
    if measure_of(record) == "score":
        return record.direction or record.kind
    return f"{record.kind} {record.direction}" if record.direction else record.kind


def bar_after(false_alarm: Anomaly) -> float:
    """The magnitude that a like incident must exceed to open."""
    size = magnitude(false_alarm)
    return size + FALSE_ALARM_MARGIN * abs(size)
