"""Follows each series' combined scores, and notes when an anomaly begins, changes and ends.

The transitions become findings in `deviations.py`.
"""

import numpy as np

from offkilter.agents.engine.incidents import creep, repair, urgency
from offkilter.agents.engine.incidents.throttle import GROWTH, is_report_due
from offkilter.models.kernel import Ints, Record, Records, kernel, record
from offkilter.models.kinds.view import NO_FAULT, STRAY
from offkilter.models.options import DAY, HOUR

# Ordinary readings in a row that end an anomaly: as many as span the time, within the least and the most.
CALM_TIME, CALM_LEAST, CALM_MOST = 2 * HOUR, 4, 20  # if the series is back at its old level
SETTLED_TIME, SETTLED_LEAST, SETTLED_MOST = DAY, 6, 60  # if it is at another level
SETTLING = 2  # times as many, if no single reading is anomalous but the slow scorers still fire
SHIFT_READINGS = 8  # in a row away from the old level make the anomaly a shift
LEARNT_READINGS = 100  # of an incident, after which `drift` may expect its level
MEMORY = 200  # readings in a series' running median and mean error

INCIDENT_STATE = record(
    active="?",  # an anomaly is being followed
    reported="?",  # the tracker has been told of it
    wanted="?",  # the rule asks for anomalies of this direction and size
    stuck="?",
    settling="?",  # it ended as a new normal, which the slow scorers have yet to learn
    direction="i1",  # 1 up, -1 down
    fault="i1",  # the last fault of the series' kind that was part of it, or NO_FAULT
    away="i4",  # readings in a row that are more than half the tolerance from the baseline
    mean_distance="f4",  # of recent readings from the baseline, in tolerances
    since="i8",
    baseline="f8",  # what was expected when it began, less the seasonal part
    tolerance="f8",  # how far from the baseline was still normal; infinite if no scorer could say
    usual="f8",  # the series' mean level before it
    shifted_to="f8",  # the value when it became a shift
    level_before="f8",  # a real reading from before it began, or NaN
    peak_score="f8",
    peak="f8",  # the furthest anomalous value in its direction, or NaN
    peak_time="i8",
    reported_at="i8",
    reported_score="f8",  # `peak_score` at that time; 0 until the present direction has been reported
    reported_distance="f8",  # and the peak's distance from the baseline
    course=urgency.COURSE,
    creep=creep.CREEP,
    departure=repair.DEPARTURE,
    calm="i4",  # readings since the last anomalous one
    steady="i4",  # readings since the last that was anomalous by itself, and not only as part of a run
)

LATEST = record(
    value="f8",
    expected="f8",
    lower="f8",
    upper="f8",
    score="f8",
    median="f8",  # of recent values, roughly: each reading moves it a small step its own way
    typical="f8",  # a real reading near that median
    spread="f4",  # the recent mean of |value − median|, which sets the step
    error="f4",  # the recent mean of |value − expected|
    errors="i2",  # readings in that mean
    judged="?",  # the series has had a reading scored
)
"""A series' last reading with its combined score, and its recent level."""

NO_TRANSITION = -1
ANOMALOUS, SHIFTED, STUCK, CONTINUING, RECOVERED, NEW_NORMAL = range(6)
TRANSITION = record(
    what="i8",
    step="i8",  # index of the step that caused it
    since="i8",
    direction="i8",
    baseline="f8",  # with the seasonal part of this step
    tolerance="f8",
    level_before="f8",
    peak_score="f8",
    peak="f8",
    peak_time="i8",
    is_urgent="?",
)


@kernel
def _level_before(latest: Record, expected: float) -> float:
    """The last reading or the typical one, whichever is nearer to what was expected.

    The expected value itself will not do: a model can expect a level that the series never had.
    """
    if not latest.judged:
        return np.nan
    return latest.value if abs(latest.value - expected) < abs(latest.typical - expected) else latest.typical


@kernel
def _begin(state: Record, latest: Record, combined: Record, step: Record) -> None:
    """Start to follow an anomaly, or turn a reported one to the other direction."""
    known = combined.tolerance >= 0
    expected = combined.baseline if known else step.value
    state.baseline, state.tolerance = expected - combined.season, combined.tolerance if known else np.inf
    state.direction, state.reported_score, state.peak = combined.direction, 0.0, np.nan
    state.away = state.steady = 0
    state.mean_distance = 1.0
    urgency.clear(state.course)
    creep.begin(state.creep, step, expected, state.direction * state.tolerance if combined.is_drift else 0.0)
    if not state.reported:
        state.active, state.settling, state.wanted = True, False, False
        state.since, state.peak_score, state.fault = step.time, 0.0, NO_FAULT
        state.usual = expected if combined.is_drift else latest.median
        state.level_before = _level_before(latest, expected if known else np.nan)


@kernel
def _reverses(state: Record, combined: Record, offset: float, rule: Record) -> bool:
    """Whether an anomalous reading is a new anomaly in the other direction.

    A return to the old level also scores high, so it has to pass the baseline and score above the peak.
    """
    if combined.direction == state.direction or state.stuck:
        return False
    if state.reported and rule.direction * combined.direction < 0:
        return False
    crossed = combined.direction * offset > state.tolerance
    return rule.fixed_threshold or (crossed and (not state.reported or combined.score > state.peak_score))


@kernel
def _observe(
    state: Record, latest: Record, combined: Record, step: Record, trace: Record, view: Record, rule: Record
) -> bool:
    """Count one reading into the state. Returns whether it is anomalous in the anomaly's direction."""
    anomalous, stuck = combined.score > 1, trace.stuck
    sudden = anomalous and not combined.sustained
    offset = step.value - combined.season - state.baseline
    if state.settling:
        ahead = urgency.lead_on_level(state.course, step, state.direction, abs(step.value - latest.value))
        # While the models catch up with a new normal, only a reading that has itself moved is sudden.
        has_jumped = sudden and abs(step.value - latest.value) > state.tolerance / 2
        is_new = has_jumped or stuck or (anomalous and ahead > combined.tolerance)
    else:
        is_new = anomalous and _reverses(state, combined, offset, rule)
    # A run that has gone on too long is a better account of the anomaly than the step that began it.
    is_run = view.fault not in (NO_FAULT, STRAY) and rule.direction * combined.direction >= 0
    if is_new or not state.active or (is_run and state.fault in (NO_FAULT, STRAY)):
        _begin(state, latest, combined, step)
    state.fault = view.fault if is_run else state.fault
    usual = state.baseline + combined.season
    onward = anomalous and (is_run or combined.direction == state.direction) and not state.settling
    distance = state.direction * (step.value - usual)
    # Noise brings single readings of a small shift back for a moment, so a shift goes by their recent mean.
    state.mean_distance += (
        min(max(distance / state.tolerance, -1.0), 2.0) - state.mean_distance
    ) / SHIFT_READINGS
    is_shifted = state.away >= SHIFT_READINGS and state.mean_distance > 0.5 and distance > 0
    far = (distance > state.tolerance / 2 or is_shifted) and not view.is_at_home
    if state.creep.unit:
        creep.follow(state.creep, step)
        far = state.creep.unit != 0
    state.away = state.away + 1 if far and (state.away > 0 or onward) else 0
    state.shifted_to = step.tame if state.away == SHIFT_READINGS else state.shifted_to
    cannot_end = stuck or view.is_unproven or (view.is_dead and state.away > 0)
    state.calm = 0 if anomalous or cannot_end else state.calm + 1
    state.steady = 0 if sudden or cannot_end else state.steady + 1

    change = abs(step.value - usual) if state.tolerance < np.inf else np.inf
    large = change >= max(rule.min_change, rule.min_share * abs(usual))
    is_repair = not (state.reported or is_run) and repair.is_repair(state.departure, step, combined)
    if onward and large and not is_repair and rule.direction * state.direction >= 0:
        if not state.wanted:
            state.since, state.peak = step.time, np.nan
        state.wanted, state.peak_score = True, max(state.peak_score, combined.score)
    elif not (onward or state.away or state.reported):
        state.wanted = False
    if state.wanted and state.creep.unit:
        state.peak_score = max(state.peak_score, state.creep.furthest)

    value = step.value if trace.counter else trace.reading
    # A reading inside its band is no peak, though the shape of the readings round it may still be anomalous.
    is_off = onward and not (np.isfinite(state.peak) and combined.lower <= step.value <= combined.upper)
    if state.wanted and (is_off or state.away) and not state.direction * (value - state.peak) <= 0:
        state.peak, state.peak_time = value, step.time
    return onward


@kernel
def _is_over(state: Record, cadence: float, fixed_threshold: bool) -> bool:
    if fixed_threshold:
        return state.calm > 0
    if not (state.away or state.settling):
        return state.calm >= min(max(CALM_TIME / cadence, CALM_LEAST), CALM_MOST)
    settled = min(max(SETTLED_TIME / cadence, SETTLED_LEAST), SETTLED_MOST)
    return state.calm >= settled or (state.reported and state.steady >= SETTLING * settled)


@kernel
def _peak_distance(state: Record, combined: Record) -> float:
    return state.direction * (state.peak - state.baseline - combined.season)


@kernel
def _has_crept(state: Record, step: Record) -> bool:
    """Whether a shift has since moved on by more than it first did, and so may well go further."""
    first = state.direction * (state.shifted_to - state.level_before)
    since = state.direction * (step.tame - state.shifted_to)
    return state.reported and state.away >= SHIFT_READINGS and since > abs(first) and since > state.tolerance


@kernel
def _advance(
    state: Record, latest: Record, combined: Record, step: Record, trace: Record, view: Record, rule: Record
) -> int:
    """Move a series' state on by one reading, and return the transition."""
    onward, stuck = _observe(state, latest, combined, step, trace, view, rule), trace.stuck
    froze, state.stuck = stuck and not state.stuck, stuck
    if froze:
        return STUCK
    # While a rule's `min_duration` is running and the series is still away, the anomaly cannot end.
    waiting = state.wanted and state.away > 0 and not state.reported
    was_urgent, is_worsening = urgency.is_urgent(state.course), False
    if state.away and state.reported and not rule.fixed_threshold:
        before = state.level_before if np.isfinite(state.level_before) else state.baseline
        distance, move = state.direction * (state.peak - before), abs(step.value - latest.value)
        is_abnormal = combined.score > 1 or not step.low <= step.value <= step.high
        is_worsening = urgency.follow(state.course, step, state.direction, distance, move, is_abnormal)
    if _is_over(state, step.cadence, rule.fixed_threshold) and not (waiting or is_worsening):
        if not (rule.fixed_threshold or state.creep.unit) and _has_crept(state, step):
            creep.begin(state.creep, step, state.level_before, step.tame - state.level_before)
        if not creep.goes_on(state.creep, step):
            return NEW_NORMAL if state.away else RECOVERED
    if not state.reported:
        if state.wanted and step.time - state.since >= rule.min_duration:
            return SHIFTED if state.away >= SHIFT_READINGS else ANOMALOUS
        return NO_TRANSITION
    if state.away == SHIFT_READINGS and not stuck and not rule.fixed_threshold:
        return SHIFTED
    if state.reported_score == 0 and state.wanted and onward:
        return ANOMALOUS
    # The scorers follow a steady climb, so the value can run away while the score does not.
    least = GROWTH * max(state.reported_distance, state.tolerance)
    ran_away = state.peak_time == step.time and _peak_distance(state, combined) > least
    turned_urgent = urgency.is_urgent(state.course) and not was_urgent
    return CONTINUING if ran_away or turned_urgent or is_report_due(state, step.time) else NO_TRANSITION


@kernel
def _remember(latest: Record, combined: Record, step: Record) -> None:
    latest.value, latest.expected = step.value, combined.expected
    latest.lower, latest.upper = combined.lower, combined.upper
    latest.score, latest.judged = combined.score, True
    if np.isfinite(combined.expected):
        latest.errors = min(latest.errors + 1, MEMORY)
        latest.error += (abs(step.tame - combined.expected) - latest.error) / latest.errors
    if step.count == 0:
        latest.median = latest.typical = step.value
    weight, distance = 1 / min(step.count + 1, MEMORY), step.tame - latest.median
    latest.spread += weight * (abs(distance) - latest.spread)
    latest.median += np.copysign(min(abs(distance), 2 * weight * latest.spread), distance)
    if abs(step.value - latest.median) <= abs(latest.typical - latest.median):
        latest.typical = step.value


@kernel
def _note(transition: Record, state: Record, what: int, index: int, step: Record, combined: Record) -> None:
    transition.what, transition.step = what, index
    transition.since, transition.direction = state.since, state.direction
    transition.baseline, transition.tolerance = state.baseline + combined.season, state.tolerance
    transition.level_before, transition.peak_score = state.level_before, state.peak_score
    transition.peak, transition.peak_time = state.peak, state.peak_time
    transition.is_urgent = urgency.is_urgent(state.course)
    state.reported, state.reported_at, state.reported_score = True, step.time, state.peak_score
    state.reported_distance = _peak_distance(state, combined) if np.isfinite(state.peak) else 0.0


@kernel
def find_transitions(
    states: Records,
    latests: Records,
    rule_ids: Ints,
    rules: Records,
    steps: Records,
    traces: Records,
    combined_scores: Records,
    views: Records,
    transitions: Records,
) -> int:
    """Fill `transitions`, with at most one for each step, and return how many there are."""
    count = 0
    for i in range(len(steps)):
        step, trace, combined = steps[i], traces[i], combined_scores[i]
        state, latest = states[trace.series], latests[trace.series]
        if trace.restart:
            latest.errors, latest.judged = 0, False
            state.creep.unit, state.departure.direction = 0.0, 0
            state.away = state.away if trace.rescaled else 0  # a new unit still ends as a new normal
        repair.follow(state.departure, step, combined.season)
        if state.active or combined.score > 1 or trace.stuck:
            rule = rules[rule_ids[trace.series]]
            what = _advance(state, latest, combined, step, trace, views[i], rule)
            ends = what in (RECOVERED, NEW_NORMAL)
            if what != NO_TRANSITION and (state.reported or not ends):
                _note(transitions[count], state, what, i, step, combined)
                count += 1
            is_learnt = what == NEW_NORMAL or step.time - state.since > LEARNT_READINGS * step.cadence
            if ends and is_learnt and state.reported and not rule.fixed_threshold:
                repair.note(state.departure, state, step, combined.season)
            if ends:
                state.active = state.settling = (
                    what == NEW_NORMAL and state.reported and not rule.fixed_threshold
                )
                state.reported = state.wanted = False
                state.calm, state.course.level, state.creep.unit = 0, step.value, 0.0
        _remember(latest, combined, step)
    return count
