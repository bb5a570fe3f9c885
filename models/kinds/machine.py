"""How a machine moves among its states: its stays in each, their absences, and its strays from them all."""

import math

from offkilter.models.kernel import Record, Records, kernel, record
from offkilter.models.kinds import pace, precedent
from offkilter.models.kinds.histogram import MOST_PEAKS
from offkilter.models.kinds.precedent import PRECEDENT, run_score
from offkilter.models.kinds.rests import FIRST_ZEROS
from offkilter.models.kinds.states import NONE, distance_of_zero, nearest, span, stay_in
from offkilter.models.kinds.view import ABSENT, EXPLAINED, FAMILIAR, HELD, RESTING, STRAY, suspect

STRAY_MARGIN, STRAY_CASES = 1.5, 3  # times the longest or farthest of at least so many strays is still normal
LASTING_STRAY = 3  # readings, after which a stray has ended the stay in a state
BRIEF_LEVEL = 12  # readings; a level that is held for fewer is too brief to be learnt as a state
RETURN = 0.75  # reaches from a state, within which a lasting stray is back: one at its edge would flicker
STEADY = 8.0  # a stray hardly moves if it is this many of its moves from the nearest state
AFTERMATH = 64  # readings that the scorers take to catch up with a switch
ONE_STEP = 1.5  # of the sensor's steps, or of 1 if that is less: a value this near a state is in it

MACHINE = record(
    state="i1",  # the known one that it is in, or was in before a brief stray; or NONE
    visiting="i1",  # the same for any state, known or not
    is_unproven="?",
    stray_reported="?",
    stray_readings="i4",
    steady_readings="i4",  # those of the open stray that hardly moved, as at a level and not on a ramp
    since_switch="i4",  # readings
    entered="f8",  # the series' age when the stay began
    overshoot="f8",  # how far the open stray has been beyond the outer states
    stray_lengths=PRECEDENT,  # in readings
    overshoots=PRECEDENT,
    pace=pace.PACE,
)


@kernel
def follow(
    machine: Record, states: Records, step: Record, previous: float, age: float, weight: float
) -> float:
    """Take a reading that came `weight` usual gaps after the last.

    Returns its distance from the nearest known state, in that state's reaches.
    """
    if machine.visiting != NONE:
        states[machine.visiting].readings += weight - 1
    slot, distance = nearest(states, step.value, True)
    if machine.stray_readings >= LASTING_STRAY and RETURN < distance <= 1:
        distance /= RETURN
    is_cut_off = False
    if step.value == 0 and distance <= 1:
        states[slot].zero_visits += previous != 0
        distance = max(distance, distance_of_zero(states[slot], step.floor))
        is_cut_off = distance > 1
    if distance > 1:
        gap = abs(step.value - states[slot].mean) if slot != NONE else math.inf
        machine.steady_readings += STEADY * abs(step.value - previous) < gap
        slot, other_distance = nearest(states, step.value, False)
        slot = slot if other_distance <= 1 and not is_cut_off else NONE
    if slot != NONE:
        states[slot].visits += slot != machine.visiting
    machine.visiting = slot
    machine.since_switch = min(machine.since_switch + 1, AFTERMATH)
    if distance > 1:
        machine.stray_readings = min(machine.stray_readings + 1, 2**30)
        if machine.stray_readings == LASTING_STRAY:
            _end_stay(machine, states, step.time, age)
    else:
        _end_stray(machine, states, slot, step.time)
        if slot != machine.state:
            if slot == span(states)[0] and _has_come_from_another(states, slot):
                pace.end_cycle(machine.pace, age, step.time)
            _end_stay(machine, states, step.time, age)
            machine.state, machine.entered = slot, age
            precedent.note_run(states[slot].absences, age - states[slot].left, step.time)
    if slot != NONE:
        stay_in(states[slot], step.value, 1.0, age)
    return distance


@kernel
def _end_stay(machine: Record, states: Records, time: int, age: float) -> None:
    if machine.state != NONE:
        precedent.note_run(states[machine.state].stays, age - machine.entered, time)
    machine.state, machine.since_switch = NONE, 0


@kernel
def _longest_stray(machine: Record) -> float:
    """In readings; 0 unless the machine has a habit of straying."""
    lengths = machine.stray_lengths
    return precedent.limit(lengths, STRAY_MARGIN, STRAY_CASES) if lengths.count >= STRAY_CASES else 0.0


@kernel
def _has_come_from_another(states: Records, slot: int) -> bool:
    """Whether the machine has been in some other known state since it was last in this one."""
    latest = states[slot].left
    for other in range(MOST_PEAKS):
        if states[other].known:
            latest = max(latest, states[other].left)
    return latest > states[slot].left


@kernel
def _end_stray(machine: Record, states: Records, slot: int, time: int) -> None:
    """The machine is in the known state of this `slot`."""
    if machine.stray_readings:
        has_lasted = machine.stray_readings >= LASTING_STRAY
        is_level = has_lasted and 2 * machine.steady_readings >= machine.stray_readings
        # A level on the way between two states is a stage. Any other that comes back is learnt as a state,
        # unless it is too brief to make a peak in the histogram.
        if not is_level or machine.stray_readings < BRIEF_LEVEL or _has_come_from_another(states, slot):
            usual = max(_longest_stray(machine), STRAY_MARGIN * machine.stray_lengths.largest)
            is_long = has_lasted and machine.stray_readings > usual
            precedent.note(machine.stray_lengths, machine.stray_readings, is_long, time)
            precedent.note(machine.overshoots, machine.overshoot, machine.stray_reported, time)
        machine.is_unproven = machine.is_unproven or (is_level and machine.stray_reported)
        machine.steady_readings = 0
        machine.stray_readings, machine.overshoot, machine.stray_reported = 0, 0.0, False


@kernel
def assess(machine: Record, states: Records, step: Record, age: float, distance: float, view: Record) -> bool:
    """Fill in the view of the reading that `follow` has just taken. Returns whether the machine is off."""
    lowest, highest = span(states)
    slot = nearest(states, step.value, True)[0]
    state = states[slot]
    view.expected, view.tolerance = state.mean, state.reach
    view.lower, view.upper = state.middle - state.reach, state.middle + state.reach
    if distance > 1:
        bottom = states[lowest].middle - states[lowest].reach
        top = states[highest].middle + states[highest].reach
        if step.value == 0 and view.lower <= 0 <= view.upper:  # see `distance_of_zero`
            view.tolerance = abs(state.mean) / distance
            view.lower, view.upper = state.mean - view.tolerance, state.mean + view.tolerance
            bottom = view.lower if slot == lowest else bottom
            distance = max(distance, machine.stray_readings / FIRST_ZEROS)  # critical if it lasts
        elif view.lower <= step.value <= view.upper:  # see `RETURN`
            view.tolerance = RETURN * state.reach
            view.lower, view.upper = state.middle - view.tolerance, state.middle + view.tolerance
        _assess_stray(machine, state, step.value, step.floor, distance, bottom, top, view)
    else:
        view.lower, view.upper = min(view.lower, step.value), max(view.upper, step.value)
        view.familiarity = EXPLAINED if machine.since_switch < AFTERMATH else FAMILIAR
        machine.is_unproven = machine.is_unproven and slot == lowest
        view.is_at_home, view.is_unproven = True, machine.is_unproven
        length = age - machine.entered
        fault, direction = (RESTING, -1) if slot == lowest else (HELD, 1)
        suspect(
            view,
            fault,
            run_score(state.stays, length, step.time),
            direction,
            state.mean,
            length,
            state.stays.largest,
        )

    pace.assess(machine.pace, age, view)

    # While one state is held, the others are absent too, and the first is the better account.
    stay = age - machine.entered if machine.state != NONE else 0.0
    for other in range(MOST_PEAKS):
        absent, length = states[other], age - states[other].left
        if absent.known and length > 0 and (length > 1.5 * stay or view.score <= 1):
            score = run_score(absent.absences, length, step.time)
            direction = 1 if absent.mean < step.value else -1
            if length > 1.5 * stay or score > 1.5:
                suspect(view, ABSENT, score, direction, absent.mean, length, absent.absences.largest)
    return distance <= 1 and slot == lowest


@kernel
def _assess_stray(
    machine: Record,
    state: Record,
    value: float,
    resolution: float,
    distance: float,
    bottom: float,
    top: float,
    view: Record,
) -> None:
    """A machine that often passes through other levels may do so as briefly, and as far, as it has before."""
    overshoot = max(bottom - value, value - top, 0.0)
    machine.overshoot = max(machine.overshoot, overshoot)
    farthest = precedent.limit(machine.overshoots, STRAY_MARGIN, 1)
    farthest = farthest if farthest < math.inf else 0.0
    if abs(value - state.mean) <= ONE_STEP * min(resolution, 1.0):
        view.familiarity, view.lower, view.upper = EXPLAINED, min(view.lower, value), max(view.upper, value)
    elif machine.stray_readings <= _longest_stray(machine) and overshoot <= farthest:
        view.familiarity, view.lower, view.upper = EXPLAINED, bottom - farthest, top + farthest
    else:
        machine.stray_reported = True
        suspect(view, STRAY, distance, 1 if value > state.middle else -1, state.mean, 0.0, 0.0)
