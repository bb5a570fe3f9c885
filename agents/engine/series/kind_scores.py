"""Corrects each reading's combined score for the kind of signal that its series is.

What is ordinary for that kind lowers the scorers' scores, and what is a fault for it has a score of its own.
"""

import math

from offkilter.agents.engine.series import nuisance
from offkilter.agents.engine.series.nuisance import NUISANCE
from offkilter.models.calibration.scale import CRITICAL
from offkilter.models.kernel import Ints, Record, Records, kernel, record
from offkilter.models.kinds.view import (
    CYCLING,
    EXPLAINED,
    FAMILIAR,
    LEVEL,
    NO_FAULT,
    OVERRUN,
    STATES,
    STRAY,
    UNFAMILIAR,
)
from offkilter.models.options import DAY, HOUR, WEEK
from offkilter.models.prefetch import CACHE_LINE, prefetch_state
from offkilter.models.seasons import month as months

ERRATIC_BAR = 1.5  # the highest bar where bursts differ widely, since one of a familiar size may be a fault

# A move is trivial, and so not critical, if it is under this share of the series' range,
TRIVIAL_SHARE = 0.01
# or if the series is untried, and the move is under this share of its level or starts from about zero.
SMALL_SHARE, ABOUT_ZERO = 0.05, 10.0  # the second is in steps of the sensor
TRIED_AGE, TRIED_HOURS = DAY, 4  # a series is untried until it is this old, and has moved in this many hours
FIRST_READINGS = 60  # in these, any move of an untried series is trivial: a thermostat has yet to switch
MOST_TRIVIAL = 0.95 * CRITICAL

CORRECTION = record(
    familiar=NUISANCE,
    missed=NUISANCE,  # of the seasonal scorer, while the series rests in an hour that usually has activity
    bursts=(nuisance.BURSTS, 2),  # upwards and downwards
    moved="i8",  # when `lively_hours` was last raised
    last="f8",
    lively_hours="i4",
)


@kernel
def correct_scores(
    corrections: Records,
    all_months: Records,
    rules: Records,
    rule_of_step: Ints,
    steps: Records,
    traces: Records,
    views: Records,
    proposals: Records,
    calibrated: Records,
    results: Records,
    all_combined: Records,
) -> None:
    """Change `all_combined`, `results` and `views`. A scorer with a fixed threshold is never overruled."""
    for i in range(len(steps)):
        step, trace, view, combined = steps[i], traces[i], views[i], all_combined[i]
        state, rule = corrections[step.row], rules[rule_of_step[i]]
        _count_moves(state, step)
        prefetch_state(corrections, steps, i, corrections.itemsize)
        prefetch_state(all_months, steps, i, CACHE_LINE)
        monthly = months.follow(all_months[step.row], step, step.value - combined.expected)
        raw, fixed, seasonal = combined.score, 0.0, 0.0
        if raw > 1:
            for j in range(len(results)):
                own = results[j, i].score if results[j, i].score > 0 else 0.0
                fixed = max(fixed, 0.0 if calibrated[j] else own)
                if math.isfinite(proposals[j, i].season) and proposals[j, i].surprise < 0:
                    seasonal = own
        if fixed <= 1:
            _excuse(state, step, view, seasonal, combined)
            if trace.turn and abs(step.value - combined.baseline) > trace.turn / 2:
                combined.score = 0.0  # the scorer has lost count of the turns
            if combined.score > 1 and monthly and abs(step.value - combined.expected) < monthly:
                combined.score = abs(step.value - combined.expected) / monthly
            if monthly:
                combined.lower = min(combined.lower, combined.expected - monthly)
                combined.upper = max(combined.upper, combined.expected + monthly)
        view.score /= rule.threshold_scale
        is_wanted = rule.stuck or view.fault in (STRAY, OVERRUN, CYCLING)
        if (
            view.score <= 1
            or not is_wanted
            or fixed > 1
            or (view.fault == STRAY and view.score * view.tolerance < monthly)
        ):
            view.fault, view.score = NO_FAULT, min(view.score, 1.0) * is_wanted
        if view.score > 0 and not view.score <= combined.score:
            combined.score = view.score
        if view.fault != NO_FAULT:
            _blame_fault(step, view, combined)
        if combined.score > MOST_TRIVIAL and fixed <= 1 and _is_trivial(state, step, view, combined):
            combined.score = MOST_TRIVIAL
        if combined.score < raw:
            for j in range(len(results)):
                if calibrated[j] and results[j, i].score > combined.score:
                    results[j, i].score = combined.score
        if not combined.score > 1:
            combined.baseline = combined.tolerance = math.nan
            combined.sustained = combined.gradual = combined.is_drift = False
            if raw > 1:  # the band agrees with the score
                combined.lower = min(combined.lower, step.value)
                combined.upper = max(combined.upper, step.value)
        _keep_within(view.lowest, view.highest, combined)
        trace.stuck = trace.stuck and view.lowest < step.value < view.highest
        if trace.turns:
            _wrap(trace.turns, step, combined)


@kernel
def _count_moves(state: Record, step: Record) -> None:
    if step.count == 0:
        state.moved, state.last = step.time - HOUR, step.value
    if state.lively_hours < TRIED_HOURS:
        if step.value != state.last and step.time - state.moved >= HOUR:
            state.lively_hours, state.moved = state.lively_hours + 1, step.time
        state.last = step.value


@kernel
def _excuse(state: Record, step: Record, view: Record, seasonal: float, combined: Record) -> None:
    """Lower the score of a familiar reading, and widen its band to match.

    `seasonal` is the seasonal scorer's score, if the reading is anomalous and lower than that expected.
    """
    raw, bar = combined.score, 1.0
    if view.is_due and seasonal > 1:
        nuisance.note(state.missed, step, seasonal)
        if seasonal > nuisance.bar(state.missed, step):
            combined.score, combined.direction = seasonal / nuisance.bar(state.missed, step), -1
            view.familiarity = UNFAMILIAR
            return
        bar = math.inf
    elif combined.is_drift and view.hides_drift:
        view.familiarity = UNFAMILIAR  # each tooth is like the last, but all of them are climbing
    elif view.familiarity == EXPLAINED:
        bar = math.inf
    elif view.familiarity == FAMILIAR:
        if raw > 1:
            nuisance.note(state.familiar, step, raw)
        bar = min(nuisance.bar(state.familiar, step), ERRATIC_BAR if view.is_erratic else math.inf)
    elif raw > 1 and step.count * step.cadence < WEEK and view.kind == LEVEL:
        nuisance.note(state.familiar, step, raw)  # it may yet turn out to be what this series does
    if raw > bar:
        bar = max(bar, nuisance.follow_bursts(state.bursts, step, raw, combined.direction))
    combined.score = raw / bar
    if view.kind == STATES and not combined.score > 1:
        combined.expected, combined.lower, combined.upper = view.expected, view.lower, view.upper
        combined.season = 0.0
    elif bar > 1 and not combined.score > 1:
        lower = combined.expected - bar * (combined.expected - combined.lower)
        upper = combined.expected + bar * (combined.upper - combined.expected)
        combined.lower = min(combined.lower, lower if math.isnan(view.lower) else max(lower, view.lower))
        combined.upper = max(combined.upper, upper if math.isnan(view.upper) else min(upper, view.upper))


@kernel
def _blame_fault(step: Record, view: Record, combined: Record) -> None:
    combined.direction, combined.sustained, combined.gradual = view.direction, view.fault != STRAY, False
    combined.is_drift = False
    if view.fault == STRAY:
        combined.expected, combined.lower, combined.upper = view.expected, view.lower, view.upper
        combined.baseline, combined.tolerance, combined.season = view.expected, view.tolerance, 0.0
    elif not combined.tolerance >= 0:
        combined.baseline = math.nan


@kernel
def _is_trivial(state: Record, step: Record, view: Record, combined: Record) -> bool:
    if view.fault not in (NO_FAULT, STRAY):
        return False
    move = abs(step.value - combined.baseline)
    if move < TRIVIAL_SHARE * (step.high - step.low):
        return True
    is_untried = step.count * step.cadence < TRIED_AGE or state.lively_hours < TRIED_HOURS
    from_zero = max(step.low, -step.high) <= ABOUT_ZERO * step.floor
    is_first = step.count < FIRST_READINGS or from_zero or view.fault == STRAY
    return is_untried and (is_first or move < SMALL_SHARE * abs(combined.baseline))


@kernel
def _keep_within(lowest: float, highest: float, combined: Record) -> None:
    if combined.lower < lowest or combined.upper > highest:
        combined.expected = min(max(combined.expected, lowest), highest)
        combined.lower = min(max(combined.lower, lowest), highest)
        combined.upper = min(max(combined.upper, lowest), highest)


@kernel
def _wrap(turns: float, step: Record, combined: Record) -> None:
    """Take away the whole turns that made an angle continuous.

    They count as a season, so that an open incident's baseline follows them.
    """
    step.value -= turns
    step.tame -= turns
    combined.expected -= turns
    combined.lower -= turns
    combined.upper -= turns
    combined.baseline -= turns
    combined.season -= turns
