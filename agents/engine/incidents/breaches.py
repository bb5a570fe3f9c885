"""Compares forecasts with a rule's `limits`, and finds the series that will reach one or already have."""

import numpy as np

from offkilter.agents.engine.forecasts.projection import Projection
from offkilter.agents.engine.forecasts.settings import ForecastSettings
from offkilter.agents.engine.incidents.findings import Firing, Peak, Resolved, name_of
from offkilter.agents.schemas.readings import Series
from offkilter.agents.schemas.records import Anomaly, Direction, to_datetime
from offkilter.models.forecasting.backtest import RARE_CHANGE
from offkilter.models.human_readable import number, span
from offkilter.models.kernel import Floats, Ints, Record, Records, kernel, record
from offkilter.models.options import DAY, HOUR, micros

LEVEL = 0.95  # of the forecast interval that gives the earliest and latest times
AHEAD_TIME, AHEAD_READINGS = DAY, 48  # how far ahead a breach opens by default; the longer applies
WARM_UP = 30  # readings before a forecast can open a breach
MOST_AHEAD = 3  # times the history so far; no breach opens from further ahead
OVERRUN = 2  # times that far are searched, to find the latest time and so that an open breach does not flap
POINTS = 64  # of the forecast that are compared with the limit; they are closer together near the present
LIKELY = 0.6  # share of the interval's half-width by which the forecast must pass: about nine chances in ten
CONFIRMING_CHECKS = 2  # in a row that close a breach
PERSISTENCE = 0.15  # share of the time left for which a crossing must stay forecast before a breach opens
RECEDING = 0.08  # share of the time left by which the crossing may move away meanwhile
URGENT_TIME, URGENT_READINGS = HOUR, 2  # a breach this near is critical; the longer applies
NO_CROSSING = -(1 << 62)  # in place of a time

BREACH = record(
    eta="i8",  # as last reported; before a breach opens, as it was at `since`
    since="i8",  # when the crossing was first forecast
    peak="f8",  # the furthest reading towards the limit while the breach has been open
    peak_time="i8",
    side="i1",  # of the open breach: 1 for the upper limit, -1 for the lower, 0 for none
    disagreements="i1",  # checks in a row that found another side
)

CROSSING = record(
    side="i8",  # 1 for the upper limit, -1 for the lower; 0 if the breach has just closed
    eta="i8",  # each is NO_CROSSING if it is not within the forecast
    earliest="i8",
    latest="i8",
    reached="?",
    critical="?",
    peak="f8",
    peak_time="i8",
    peak_side="i8",
)

_SPACING = (np.arange(POINTS) / (POINTS - 1)) ** 1.5


def look_ahead(options: ForecastSettings, origins: Records) -> Ints:
    """For each series, the steps ahead at which its forecast is compared with its limits."""
    if options.warn_ahead is None:
        steps = np.maximum(AHEAD_TIME / origins["cadence"], AHEAD_READINGS)
    else:
        steps = micros(options.warn_ahead) / origins["cadence"]
    steps = OVERRUN * np.maximum(np.minimum(steps, MOST_AHEAD * origins["count"]), 1)
    return 1 + np.rint((steps[:, None] - 1) * _SPACING).astype(np.int64)


def check_limits(
    breaches: Records, rows: Ints, limits: Floats, origins: Records, outside: Records, future: Projection
) -> tuple[Ints, Records]:
    """Which of these series have a breach to report or to close, and their crossings.

    `outside` marks those whose last few readings were all past a limit.
    """
    crossings, reported = np.zeros(len(rows), CROSSING), np.zeros(len(rows), bool)
    _check_limits(
        breaches,
        rows,
        limits,
        origins,
        outside,
        future.time,
        future.value,
        future.lower,
        future.upper,
        crossings,
        reported,
    )
    return np.flatnonzero(reported), crossings


class LimitReached(Firing, frozen=True, kw_only=True):
    """The series is past its limit. That is news even if the forecast of it was already critical."""

    def needs_update(self, last: Anomaly) -> bool:
        return last.eta != last.time


def breach_finding(series: Series, origin: Record, limits: Floats, crossing: Record) -> Firing | Resolved:
    name, time, value = name_of(series), int(origin["time"]), float(origin["reading"])
    side, eta, earliest, latest, reached, critical, furthest, furthest_time, peak_side = crossing.tolist()
    direction: Direction = "up" if peak_side > 0 else "down"
    peak = Peak(furthest, furthest_time, direction)
    if side == 0:
        return Resolved(
            subject=series,
            track="breach",
            time=time,
            peak=peak,
            summary=f"{name} is {number(value)}, and no longer heading for its limit",
            details={"value": value, "eta": None, "earliest": None, "latest": None},
        )
    limit = float(limits[int(side > 0)])
    if reached:
        summary = f"{name} is {number(value, abs(value - limit))}, past its limit of {limit:.15g}"
    else:
        summary = f"{name} {'reaches' if side > 0 else 'falls to'} {limit:.15g} in about {span(eta - time)}"
    return (LimitReached if reached else Firing)(
        subject=series,
        track="breach",
        time=time,
        since=time,
        kind="breach",
        direction=direction,
        peak=peak,
        critical=critical,
        summary=summary,
        details={
            "value": value,
            "limit": limit,
            "eta": to_datetime(eta),
            "earliest": to_datetime(earliest),
            "latest": None if latest == NO_CROSSING else to_datetime(latest),
        },
    )


@kernel
def note_peaks(breaches: Records, steps: Records, traces: Records) -> None:
    """Keep the peak of each open breach, which may come between two checks."""
    for i in range(len(steps)):
        breach, reading = breaches[traces[i].series], traces[i].reading
        if breach.side * (reading - breach.peak) > 0:
            breach.peak, breach.peak_time = reading, steps[i].time


@kernel
def _first_past(now: int, times: Ints, gaps: Floats, reaches: Floats, share: float, start: float) -> int:
    """When gap + share × reach first rises to 0, on straight lines from `start` at `now`."""
    for at in range(len(times)):
        gap = gaps[at] + share * reaches[at]
        if gap >= 0:
            return now + int((times[at] - now) * (start / (start - gap) if start < 0 else 1.0))
        now, start = times[at], gap
    return NO_CROSSING


@kernel
def _check_limits(
    breaches: Records,
    rows: Ints,
    limits: Floats,
    origins: Records,
    outside: Records,
    times: Ints,
    values: Floats,
    lowers: Floats,
    uppers: Floats,
    crossings: Records,
    reported: Records,
) -> None:
    gaps, towards, away = np.empty((3, values.shape[1]))
    found = np.empty(4, np.int64)
    shares = (0.0, 1.0, -1.0, -LIKELY)
    for i in range(len(rows)):
        breach, origin, crossing = breaches[rows[i]], origins[i], crossings[i]
        for side in (1, -1):
            limit = limits[i, int(side > 0)]
            if not np.isfinite(limit) or breach.side == -side or crossing.side:
                continue
            for at in range(len(gaps)):
                gaps[at] = side * (values[i, at] - limit)
                below, above = values[i, at] - lowers[i, at], uppers[i, at] - values[i, at]
                towards[at], away[at] = (above, below) if side > 0 else (below, above)
            start = side * (origin.reading - limit)
            for at in range(4):
                reaches = towards if shares[at] > 0 else away
                found[at] = _first_past(origin.time, times[i], gaps, reaches, shares[at], start)
            eta, earliest, latest, likely = found[0], found[1], found[2], found[3]
            reached = start >= 0 and (outside[i] or gaps[0] >= 0)
            soon = eta - origin.time <= (times[i, -1] - origin.time) / OVERRUN and origin.count >= WARM_UP
            if reached or (eta != NO_CROSSING and breach.side != 0) or (likely != NO_CROSSING and soon):
                crossing.side, crossing.reached = side, reached
                crossing.eta = origin.time if reached else eta
                crossing.earliest = origin.time if reached else earliest
                crossing.latest = origin.time if reached else latest
                urgent = eta - origin.time <= max(URGENT_TIME, URGENT_READINGS * origin.cadence)
                crossing.critical = reached or (urgent and latest != NO_CROSSING)
        if breach.side and not crossing.side and origin.count < RARE_CHANGE and breach.eta > times[i, -1]:
            continue  # the models have restarted, and cannot yet see as far as the open breach
        breach.disagreements = (
            min(breach.disagreements + 1, CONFIRMING_CHECKS) if crossing.side != breach.side else 0
        )
        confirmed = breach.disagreements >= CONFIRMING_CHECKS
        if crossing.side and not breach.side:
            # A step, or the rising side of a wave, looks like a climb for a while.
            left = crossing.eta - origin.time
            if breach.disagreements == 1 or crossing.eta - breach.eta > RECEDING * left + origin.cadence:
                breach.since, breach.eta = origin.time, crossing.eta
            confirmed = crossing.reached or origin.time - breach.since > PERSISTENCE * left
        if not breach.side:
            breach.peak, breach.peak_time = origin.reading, origin.time
        crossing.peak, crossing.peak_time = breach.peak, breach.peak_time
        crossing.peak_side = breach.side or crossing.side
        if confirmed:
            breach.side, breach.disagreements = crossing.side, 0
            reported[i] = True
        reported[i] |= crossing.side != 0 and crossing.side == breach.side
        if reported[i]:
            breach.eta = crossing.eta
