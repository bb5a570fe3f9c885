"""Finds the readings that trigger a forecast: one to publish, or one to check against the series' limits."""

import math
import zlib
from typing import NamedTuple

import numpy as np

from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.models.kernel import Floats, Ints, Records, kernel, record
from offkilter.models.options import DAY, MINUTE

# The bits of a trigger. OUTSIDE comes with CHECK, and says that the last readings were all past a limit.
PUBLISH, CHECK, OUTSIDE = 1, 2, 4

FIRST_FORECAST = 24  # it comes after one to two times this many readings, which spreads a fleet's forecasts
JUMP = 10.0  # a change of this many usual changes brings the next forecast forward
MOVE_MEMORY = 32  # readings that the usual change is a mean of
SETTLE = 5  # readings from a jump to its forecast, and from the crossing of a limit to its check
CHECK_READINGS, CHECK_TIME = 30, 15 * MINUTE  # a check is due after whichever of these comes first

SCHEDULE = record(
    published="i8",  # the event times of the last forecast and the last check
    checked="i8",
    last="f8",  # the last value
    move="f8",  # the mean absolute change from one reading to the next
    jitter="f4",  # from 0 to 1: a hash of the series' name, which spreads a fleet's forecasts over time
    wait="i4",  # readings until the next forecast
    unchecked="i2",  # readings since the last check
    expedited="i1",  # 1 while a forecast brought forward is pending, 2 after it, and 0 after a regular one
    begun="?",  # the first forecast has been published
    outside="i1",  # readings in a row past a limit, up to one more than `SETTLE`
)


class ScheduleOptions(NamedTuple):
    """The options of the schedule, as kernels take them."""

    every: int
    least_gap: int
    points: int


def find_triggers(
    options: ScheduleOptions | None, store: SeriesStore, limits: Floats, steps: Records, traces: Records
) -> Ints:
    """The trigger bits of each step. `limits` has each rule's lower and upper limit.

    Without `options`, no forecast is published.
    """
    schedules, triggers = store.column("schedule"), np.zeros(len(steps), np.int64)
    if _has_first(steps):
        for row in traces["series"][steps["count"] == 0].tolist():
            device, metric, _ = store.at(row)
            schedules["jitter"][row] = zlib.crc32(f"{device} {metric}".encode(errors="replace")) / 2**32
    if options:
        _plan_forecasts(schedules, steps, traces, options.every, options.least_gap, triggers)
    _plan_checks(schedules, store.column("breach"), store.column("rule"), limits, steps, traces, triggers)
    return triggers


@kernel
def _has_first(steps: Records) -> bool:
    found = False
    for step in steps:
        found |= step.count == 0
    return found


@kernel
def horizons(origins: Records, every: int, least_gap: int, points: int) -> Ints:
    """How many readings ahead each point of a published forecast is, indexed [series, point]."""
    steps = np.empty((len(origins), points), np.int64)
    for line in range(len(origins)):
        cadence = origins[line].cadence
        between = min(max(every, least_gap / cadence), max(DAY, least_gap) / cadence)
        for point in range(points):
            steps[line, point] = math.ceil(max(2 * between / points, 1) * (point + 1) - 1e-9)
    return steps


@kernel
def _plan_forecasts(
    schedules: Records, steps: Records, traces: Records, every: int, least_gap: int, triggers: Ints
) -> None:
    for i in range(len(steps)):
        step, schedule = steps[i], schedules[traces[i].series]
        move, schedule.last = abs(step.value - schedule.last), step.value
        if step.count == 0:
            if not schedule.begun:
                schedule.wait = min(int(FIRST_FORECAST * (1 + schedule.jitter)), every)
                schedule.published = step.time
            move = schedule.move = 0.0
        jump = JUMP * max(schedule.move, step.floor)
        if move > jump and schedule.begun and schedule.expedited == 0 and schedule.wait > SETTLE:
            schedule.wait, schedule.expedited = SETTLE + 1, 1
        schedule.move += (min(move, jump) - schedule.move) / min(step.count + 1, MOVE_MEMORY)
        schedule.wait = max(schedule.wait - 1, 0)
        elapsed = abs(step.time - schedule.published)  # time goes back when a wrong clock is put right
        early = elapsed < least_gap and schedule.begun and schedule.expedited != 1
        if step.cadence and not early and (schedule.wait == 0 or elapsed + step.cadence / 2 >= DAY):
            triggers[i] |= PUBLISH
            share = 1.0 if schedule.begun else 0.25 + 0.75 * (schedule.jitter * FIRST_FORECAST % 1)
            schedule.wait = max(int(every * share), 1)
            schedule.published = step.time - int(least_gap * (1 - share))
            schedule.begun, schedule.expedited = True, 2 if schedule.expedited == 1 else 0


@kernel
def _plan_checks(
    schedules: Records,
    breaches: Records,
    rule_ids: Ints,
    limits: Floats,
    steps: Records,
    traces: Records,
    triggers: Ints,
) -> None:
    for i in range(len(steps)):
        row = traces[i].series
        least, most = limits[rule_ids[row], 0], limits[rule_ids[row], 1]
        # A breach may still be open from before the limits were taken out of the rules.
        if -least == most == np.inf and breaches[row].side == 0:
            continue
        step, schedule = steps[i], schedules[row]
        schedule.unchecked = min(schedule.unchecked + 1, CHECK_READINGS)
        schedule.outside = 0 if least < traces[i].reading < most else min(schedule.outside, SETTLE) + 1
        late = schedule.unchecked == CHECK_READINGS or abs(step.time - schedule.checked) >= CHECK_TIME
        if step.cadence and (late or schedule.outside == SETTLE):
            triggers[i] |= CHECK | (OUTSIDE if schedule.outside >= SETTLE else 0)
            schedule.checked, schedule.unchecked = step.time, 0
