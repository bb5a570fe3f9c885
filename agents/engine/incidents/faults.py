"""Findings about faults of the sensor itself: silence, a wrong clock, and values that it cannot report."""

from collections.abc import Callable

from offkilter.agents.engine.incidents.findings import Firing, Peak, Resolved, Subject, name_of
from offkilter.agents.engine.rules import Bounds
from offkilter.agents.schemas.readings import Series
from offkilter.agents.schemas.records import Direction
from offkilter.models.human_readable import number, span
from offkilter.models.options import SECOND

SilenceTimeout = Callable[[Subject, int], int]
"""Given a series' usual silence timeout, returns the one that applies after any false alarms."""


def silent(series: Subject, last: int, quiet: int, cadence: float) -> Firing:
    """`quiet` µs have passed since the reading at `last`."""
    usual = f"; it usually does every {span(cadence)}" if cadence else ""
    summary = f"{name_of(series)} has not reported for {span(quiet)}{usual}"
    return Firing(
        subject=series, track="silent", time=last + quiet, since=last, kind="silent", summary=summary
    )


def resumed(series: Series, last: int, time: int, value: float) -> Resolved:
    """The reading at `time` is the first since the one at `last`."""
    summary = f"{name_of(series)} reports again after {span(time - last)}"
    return Resolved(subject=series, track="silent", time=time, summary=summary, details={"value": value})


def wrong_clock(series: Series, time: int, correction: int) -> Firing:
    """The series' times have needed `correction` µs added. All of a device's series share one incident."""
    device, _, labels = series
    error = f"{span(abs(correction))} {'behind' if correction > 0 else 'ahead'}"
    summary = f"{device} has a clock that is {error}; its readings are scored at corrected times"
    return Firing(
        subject=(device, None, labels),
        track="clock",
        time=time,
        since=time,
        kind="clock",
        alone=True,
        summary=summary,
        details={"value": -correction / SECOND},
    )


def right_clock(series: Series, time: int) -> Resolved:
    device, _, labels = series
    summary = f"{device} has the right time again"
    return Resolved(
        subject=(device, None, labels), track="clock", time=time, summary=summary, details={"value": None}
    )


def range_finding(series: Series, bounds: Bounds, time: int, value: float) -> Firing | Resolved:
    """For a reading that is outside the rule's `range`, or that ends a run of such readings."""
    name = name_of(series)
    direction: Direction
    if bounds.min is not None and value < bounds.min:
        direction, beyond = "down", f"below the least it can report, {bounds.min:.15g}"
    elif bounds.max is not None and value > bounds.max:
        direction, beyond = "up", f"above the most it can report, {bounds.max:.15g}"
    else:
        summary = f"{name} is back in range at {number(value)}"
        return Resolved(subject=series, track="range", time=time, summary=summary, details={"value": value})
    return Firing(
        subject=series,
        track="range",
        time=time,
        since=time,
        kind="out_of_range",
        direction=direction,
        peak=Peak(value, time, direction),
        critical=True,
        summary=f"{name} is {value:.15g}, {beyond}",
        details={"value": value, "lower": bounds.min, "upper": bounds.max},
    )
