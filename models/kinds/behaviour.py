"""Learns the kind of each series, and gives that kind's view of each reading."""

import math

from offkilter.models.kernel import LARGEST, Ints, Record, Records, kernel, record
from offkilter.models.kinds import bounds, precedent, sawtooth
from offkilter.models.kinds import histogram as histograms
from offkilter.models.kinds import machine as machines
from offkilter.models.kinds import rests as rest_runs
from offkilter.models.kinds import states as machine_states
from offkilter.models.kinds.histogram import HISTOGRAM, MOST_PEAKS
from offkilter.models.kinds.machine import AFTERMATH, MACHINE
from offkilter.models.kinds.rests import ACTIVE, AT_CEILING, AT_REST, REST_REACH, RESTS
from offkilter.models.kinds.states import NONE
from offkilter.models.kinds.view import (
    ANGLE,
    AUTO,
    BOUNDED,
    EXPLAINED,
    FAMILIAR,
    LEVEL,
    OVERRUN,
    RESTING,
    SAWTOOTH,
    STATES,
    STRAY,
    suspect,
)
from offkilter.models.options import DAY, WEEK
from offkilter.models.prefetch import AHEAD, CACHE_LINE, prefetch, prefetch_state

REVIEWS = (16, 128)  # readings between reviews of the kind, in a young series and in an old one
MEMORY, MEMORY_TIME = 2_000, 6 * WEEK  # readings and µs in the histogram; the longer holds
MOST_WEIGHT = 16.0  # readings that one value counts for, when a device that reports on change holds it
LONGEST_GAP = 4.0  # usual gaps; the rest of a longer one is an outage, and is not part of any run
FROZEN_READINGS, FROZEN_RUNS = 6, 3  # equal readings in a row, and times as many as ever before
THAW = 16  # readings after such a run, in which the scorers still expect no noise at all
SKIP_MEMORY = 32  # moves
STILL_FITS = 2.0  # a machine stays one until its misfit is this much, so that the kind does not flap
UNDERSHOOT = 0.5  # of a ramp's height, by which a reset may go further than usual
ACCEPTED, ACCEPTED_SCORE = WEEK, 4.0  # a fault this long and this bad is the new normal, unless it is a rest

AT_ZERO, ON_FLOOR, IN_PILE, IN_LOWEST_STATE = range(4)  # what it means for a series to rest

BEHAVIOUR = record(
    kind="i1",  # of the values that scorers see, which for a counter are its rate
    is_sawtooth="?",  # its readings are
    rest="i1",
    is_learning="?",  # not while a run is a fault, or it would become the usual thing
    is_skewed="?",
    thawing="i1",  # readings until the scorers have got over a frozen run
    has_peaks="?",  # more than one
    since_reset="i4",  # readings since a sawtooth's last large move back
    until_review="i4",
    since_review="i4",
    repeats="i4",  # readings in a row that equalled the one before
    most_repeats="i4",  # in any earlier run that was not of zeros
    skips="f4",  # the recent share of moves that were more than one step of the sensor
    count="i8",
    born="i8",
    time="i8",
    faulty_since="i8",  # the time of the last reading without a fault
    age="f8",  # µs for which the series has been seen, without its outages and holidays
    last="f8",
    last_tame="f8",
    top_of_pile="f8",
    lowest="f8",  # the bounds, as of the last reading
    highest="f8",
    turn="f4",  # of an angle
    is_signed="?",  # its values go from minus half a turn
    floor=bounds.BOUND,
    ceiling=bounds.BOUND,
    sawtooth=sawtooth.SAWTOOTH,
    machine=MACHINE,
    rests=RESTS,
    histogram=HISTOGRAM,
)

COLUMNS = {"behaviour": BEHAVIOUR, "states": machine_states.STATES}


@kernel
def observe(
    behaviours: Records,
    all_states: Records,
    rules: Records,
    rule_of_step: Ints,
    steps: Records,
    traces: Records,
    views: Records,
) -> None:
    """Fill in `views`, which start as zeros, and learn from each step.

    A rule has the `kind` that is stated, or AUTO, and the hints `is_amount` and `is_percentage`. A trace has
    the `reading` as it came, whether it is a `counter`, and the `turn` of an angle.
    """
    for i in range(len(steps)):
        step, trace, rule, view = steps[i], traces[i], rules[rule_of_step[i]], views[i]
        behaviour = behaviours[step.row]
        prefetch_state(behaviours, steps, i, behaviours.itemsize)
        soon = steps[min(i + AHEAD // 3, len(steps) - 1)].row
        if soon != step.row and (behaviours[soon].has_peaks or behaviours[soon].until_review <= 1):
            for slot in range(MOST_PEAKS):
                prefetch(all_states[soon, slot], 0)
                prefetch(all_states[soon, slot], CACHE_LINE)
        previous, previous_tame = behaviour.last if behaviour.count else step.value, behaviour.last_tame
        weight = _learn_values(behaviour, step)
        if behaviour.until_review <= 0:
            _review(behaviour, all_states[step.row], step, trace, rule.kind)
        view.kind = behaviour.kind
        view.expected = view.lower = view.upper = math.nan
        behaviour.lowest, behaviour.highest = _known_bounds(behaviour, step, trace, rule)
        view.lowest, view.highest = behaviour.lowest, behaviour.highest
        if trace.turn:
            behaviour.kind = view.kind = ANGLE
            behaviour.turn, behaviour.is_signed = (
                trace.turn,
                behaviour.is_signed or trace.reading < -trace.turn / 100,
            )
        view.is_skewed = behaviour.is_skewed
        is_off = False
        if behaviour.has_peaks:
            machine, states = behaviour.machine, all_states[step.row]
            distance = machines.follow(machine, states, step, previous, behaviour.age, weight)
            if behaviour.kind == STATES:
                is_off = machines.assess(machine, states, step, behaviour.age, distance, view)
        if rule.kind != LEVEL:
            _follow_rests(behaviour, step, previous, is_off, view)
        can_ramp = trace.counter or step.high - step.low > sawtooth.RAMP_READINGS * step.floor
        if rule.kind in (AUTO, SAWTOOTH) and can_ramp and not trace.turn:
            _follow_ramp(behaviour, step, trace, previous, previous_tame, view)
        is_frozen = behaviour.repeats >= max(FROZEN_READINGS, FROZEN_RUNS * behaviour.most_repeats)
        if behaviour.thawing and not is_frozen and view.kind == LEVEL and step.low <= step.value <= step.high:
            view.familiarity, view.lower, view.upper = EXPLAINED, step.low, step.high
        behaviour.thawing = THAW if is_frozen else max(behaviour.thawing - 1, 0)
        view.is_dead = (step.value == 0 and not trace.turn) or is_frozen
        _heed_fault(behaviour, all_states, step, view)


@kernel
def _known_bounds(behaviour: Record, step: Record, trace: Record, rule: Record) -> tuple[float, float]:
    """The floor and the ceiling that the data has shown, or that the name suggests and it has kept to."""
    low, high = min(step.low, step.value), max(step.high, step.value)
    lowest, highest = -math.inf, math.inf
    if trace.turn:
        return lowest, highest
    if behaviour.floor.known and step.value >= min(behaviour.floor.value, step.low):
        lowest = min(behaviour.floor.value, low)
    elif behaviour.rest in (IN_PILE, IN_LOWEST_STATE):
        lowest = 0.0 if low >= 0 else min(low, behaviour.rests.level - REST_REACH * behaviour.rests.scatter)
    elif low >= 0 and (trace.counter or rule.is_amount or behaviour.is_skewed):
        lowest = 0.0
    if behaviour.ceiling.known and step.value <= max(behaviour.ceiling.value, step.high):
        highest = max(behaviour.ceiling.value, high)
    elif rule.is_percentage and high <= 100:
        highest = 100.0
    return lowest, highest


@kernel
def _learn_values(behaviour: Record, step: Record) -> float:
    """Move the series' age on, and count the last value. Returns the usual gaps for which that was held."""
    if behaviour.count == 0:
        behaviour.born = behaviour.time = behaviour.faulty_since = step.time
        behaviour.last = behaviour.last_tame = step.value
        behaviour.machine.state = behaviour.machine.visiting = NONE
        behaviour.until_review, behaviour.is_learning = REVIEWS[0], True
    gap, last = step.time - behaviour.time, behaviour.last
    weight = min(max(gap / step.cadence, 1.0), MOST_WEIGHT) if gap > step.cadence > 0 else 1.0
    if not step.holiday:
        behaviour.age += min(gap, LONGEST_GAP * step.cadence)
    if behaviour.is_learning:
        histograms.add(behaviour.histogram, last, behaviour.last_tame, step.value, weight)
        bounds.follow(behaviour.floor, 1.0, step.value, last, step.floor, step.high - step.low)
        bounds.follow(behaviour.ceiling, -1.0, step.value, last, step.floor, step.high - step.low)
        behaviour.until_review -= 1 if gap < DAY / 4 else REVIEWS[1] // 4
        behaviour.since_review += 1
    if step.value == last:
        behaviour.repeats = min(behaviour.repeats + 1, 2**28)
    else:
        behaviour.most_repeats = max(behaviour.most_repeats, behaviour.repeats if last != 0 else 0)
        behaviour.repeats = 0
        behaviour.skips += ((abs(step.value - last) > 1.5 * step.floor) - behaviour.skips) / SKIP_MEMORY
    behaviour.count += 1
    behaviour.time, behaviour.last, behaviour.last_tame = step.time, step.value, step.tame
    return weight


@kernel
def _review(behaviour: Record, states: Records, step: Record, trace: Record, stated: int) -> None:
    """Decide anew what kind the series is, and so what it means for it to rest."""
    readings, behaviour.since_review = behaviour.since_review, 0
    behaviour.until_review = min(max(behaviour.count // 16, REVIEWS[0]), REVIEWS[1])
    if trace.turn or stated == LEVEL:
        behaviour.kind, behaviour.has_peaks = ANGLE if trace.turn else LEVEL, False
        behaviour.is_sawtooth = False
        behaviour.floor.known = behaviour.ceiling.known = False
        behaviour.rest = AT_ZERO
        return
    histogram = behaviour.histogram
    total = histograms.fade(histogram, max(MEMORY, MEMORY_TIME / step.cadence), step.floor)
    misfit = machine_states.review(states, histogram, total, step, behaviour.born, readings, behaviour.skips)
    is_machine = misfit < (math.inf if stated == STATES else STILL_FITS if behaviour.kind == STATES else 1.0)
    peaks = 0
    for slot in range(MOST_PEAKS):
        peaks += states[slot].reach > 0
    machine, behaviour.has_peaks = behaviour.machine, peaks > 1
    if machine.state != NONE and not (behaviour.has_peaks and states[machine.state].known):
        machine.state = NONE
    bounds.review(behaviour.floor, step, stated == BOUNDED)
    bounds.review(behaviour.ceiling, step, stated == BOUNDED)
    top_of_pile = histograms.top_of_pile(histogram, total)

    behaviour.is_skewed = step.low >= 0 and histograms.is_skewed(histogram, total)

    kind, rest = LEVEL, AT_ZERO
    if is_machine and stated in (AUTO, STATES):
        kind, rest = STATES, IN_LOWEST_STATE
    elif behaviour.floor.known:
        kind, rest = BOUNDED, ON_FLOOR if behaviour.floor.value else AT_ZERO
    elif not math.isnan(top_of_pile) and (stated == BOUNDED or step.time - behaviour.born >= DAY):
        kind, rest = BOUNDED, IN_PILE
    elif behaviour.ceiling.known:
        kind = BOUNDED
    may_be_sawtooth = stated in (AUTO, SAWTOOTH) and (trace.counter or kind != STATES)
    behaviour.is_sawtooth = may_be_sawtooth and sawtooth.is_known(behaviour.sawtooth, stated == SAWTOOTH)
    if behaviour.is_sawtooth and not trace.counter:
        kind = SAWTOOTH
    if rest != behaviour.rest:
        rest_runs.clear(behaviour.rests, behaviour.age)
    if kind == STATES and behaviour.kind != STATES:
        machine.stray_readings, machine.overshoot, machine.stray_reported = 0, 0.0, False
    behaviour.kind, behaviour.rest, behaviour.top_of_pile = kind, rest, top_of_pile


@kernel
def _follow_rests(behaviour: Record, step: Record, previous: float, is_off: bool, view: Record) -> None:
    rests, floor, ceiling, value = behaviour.rests, behaviour.floor, behaviour.ceiling, step.value
    bound, inwards, has_floor = 0.0, 1.0, floor.known or behaviour.rest != AT_ZERO
    if behaviour.rest == IN_LOWEST_STATE:
        is_resting = is_off
    elif behaviour.rest == IN_PILE:
        bound, is_resting = behaviour.top_of_pile, value <= behaviour.top_of_pile
    elif floor.known:
        bound, is_resting = floor.value, value <= floor.value
    else:
        is_resting = value == 0
        if ceiling.known:
            bound, inwards = ceiling.value, -1.0
    zone = AT_REST if is_resting else AT_CEILING if ceiling.known and value >= ceiling.value else ACTIVE
    rest_runs.follow(rests, step, zone, behaviour.age, inwards * (value - bound), abs(value - previous))
    if behaviour.kind == BOUNDED:
        rest_runs.assess_bounded(rests, step, behaviour.age, previous, bound, inwards, view)
    # A slow sensor with coarse steps may stay at zero for a while on its way down.
    if is_resting and (has_floor or rests.readings > FROZEN_RUNS * behaviour.most_repeats):
        rest_runs.assess_hours(rests, step, behaviour.age, view)
        if not has_floor:
            rest_runs.assess_zeros(rests, step, behaviour.age, view)


@kernel
def _follow_ramp(
    behaviour: Record, step: Record, trace: Record, previous: float, previous_tame: float, view: Record
) -> None:
    """A counter's ramp is in its readings, while the scorers see its rate."""
    saw = behaviour.sawtooth
    if trace.counter:
        value = min(trace.reading, LARGEST)
        sawtooth.follow_counter(saw, value, step.local)
    else:
        value = step.value
        sawtooth.follow(saw, step, previous_tame)
    if not behaviour.is_sawtooth or saw.credit == 0:
        return
    height, usual, most = saw.direction * (value - saw.start), saw.heights.mean, sawtooth.highest_normal(saw)
    turning_point = saw.start + saw.direction * usual
    suspect(view, OVERRUN, (height - usual) / (most - usual), saw.direction, turning_point, 0.0, 0.0)
    if trace.counter:
        return
    view.hides_drift = sawtooth.MEMORY * saw.period < DAY
    move, large = saw.direction * (value - previous), sawtooth.LARGE_MOVE * max(saw.move, step.floor)
    is_reset = move < -large or saw.heading != saw.direction
    behaviour.since_reset = 0 if is_reset else min(behaviour.since_reset + 1, AFTERMATH)
    ends = (
        saw.start - saw.direction * UNDERSHOOT * usual,
        saw.start + saw.direction * min(most, saw.direction * (previous - saw.start) + large),
    )
    view.lower, view.upper = min(ends), max(ends)
    if view.lower <= value <= view.upper:
        view.familiarity = EXPLAINED if behaviour.since_reset < AFTERMATH else FAMILIAR


@kernel
def _heed_fault(behaviour: Record, all_states: Records, step: Record, view: Record) -> None:
    """Stop learning while a run is a fault, and start again from nothing once the fault is the new normal."""
    behaviour.is_learning = view.score <= 1 or view.fault == STRAY
    if view.score <= 1 or view.fault == RESTING or view.is_dead:
        behaviour.faulty_since = step.time
    elif step.time - behaviour.faulty_since > ACCEPTED and (
        view.score > ACCEPTED_SCORE or view.fault == OVERRUN
    ):
        _forget(behaviour, all_states[step.row])


@kernel
def _forget(behaviour: Record, states: Records) -> None:
    behaviour.count, behaviour.age = 0, 0.0
    behaviour.kind, behaviour.rest, behaviour.has_peaks = LEVEL, AT_ZERO, False
    behaviour.histogram.bins[:] = behaviour.histogram.width = 0.0
    behaviour.sawtooth.credit, behaviour.is_sawtooth = 0, False
    for bound in (behaviour.floor, behaviour.ceiling):
        bound.visits, bound.known = 0, False
    for slot in range(MOST_PEAKS):
        states[slot].reach, states[slot].known = 0.0, False
    precedent.clear(behaviour.machine.stray_lengths)
    precedent.clear(behaviour.machine.overshoots)
    precedent.clear(behaviour.machine.pace.rates)
    rest_runs.clear(behaviour.rests, 0.0)
