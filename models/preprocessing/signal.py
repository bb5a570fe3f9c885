"""Preprocessing that every scorer needs: rates of counters, the sensor's resolution, and outlier clipping."""

from offkilter.models.kernel import LARGEST, SMALLEST, Record, kernel, record
from offkilter.models.options import DAY, SECOND, WEEK

ROUNDING = 4e-15  # a change smaller than this share of the value is floating-point error

UNDECIDED, GAUGE, COUNTER = range(3)  # metric types
COUNTER_CREDIT = 32  # net rises that make a series a counter; a random walk gets there once in 10⁷
FALL_COST = 12  # rises that one fall cancels, so a counter may reset now and then, but not keep falling
GAUGE_FALLS = 4  # falls that make a series a gauge, if they come before it has become a counter
# A counter falls to about zero, or dips for a moment. One that falls to between these shares of its value,
# and stays more than this many rises below it, is a gauge: a disk that has been cleaned, say.
PARTIAL_FALL, RECOVERY_RISES = (0.25, 0.99), 8

# The resolution grows by this at two equal moves in a row, to forget an off-grid value.
RESOLUTION_CREEP = 1.5
# A flat series' first move is one step of the sensor if under this share of its level.
FIRST_STEP_SHARE = 0.03
# A series that has never moved, in both so many readings and so long, is a flag if its first move is half of
# its value or more. That move counts as this many steps, so that it is reported.
FLAG_READINGS, FLAG_TIME, FLAG_STEPS = 1_000, 3 * DAY, 10
CLIP_WIDTHS = 2  # values are clipped this many widths outside the range so far, which a clipped value triples
RANGE_MEMORY, RANGE_MEMORY_TIME = 2_000, 4 * WEEK  # the range forgets over the longer of these
CLIP_AFTER = 4  # readings
# The series restarts if, this early, its moves are this many times smaller than its range.
FALSE_START_READINGS, FALSE_START_RATIO = 16, 1e3

# A sensor is stuck when both hold:
STUCK_READINGS = 16  # at least this many readings in a row are equal
STUCK_RUNS = 3  # that run is this many times the longest before it
# A sensor that usually moves by fewer than `STUCK_STEPS` of its resolution may be merely quiet. It needs a
# run that is longer in proportion, after a day of readings over a range of `PROVEN_STEPS`.
STUCK_STEPS, PROVEN_STEPS = 5, 10

COUNTER_STATE = record(
    metric_type="i1", credit="i1", falls="i1", seen="?", fell="?", time="i8", value="f8", peak="f8"
)
"""What tells a counter from a gauge, and the last reading, from which a rate is computed.

`peak` is the value before the last fall.
"""

SIGNAL = record(
    count="i8",
    last="f8",
    resolution="f8",  # 0 until the value has moved
    move="f8",  # the size of the last change
    low="f8",
    high="f8",
    motion="f4",  # the recent mean change, in steps of the resolution
    calm="i4",  # readings in a row that moved by a tiny part of the range
    run="i8",  # readings in a row that equalled the one before
    longest_run="i8",
)


@kernel
def detect_counter(state: Record, value: float, is_hinted: bool) -> None:
    """Decide from its rises and falls whether a series is a counter. A gauge stays a gauge."""
    if is_hinted and not state.seen:
        state.credit = COUNTER_CREDIT - 1  # its first rise confirms it
    is_partial = state.fell and PARTIAL_FALL[0] * state.peak < state.value < PARTIAL_FALL[1] * state.peak
    stays_down = is_partial and state.peak - value > RECOVERY_RISES * (value - state.value)
    if value < 0 or (stays_down and not is_hinted):
        state.metric_type = GAUGE
    elif state.seen and value > state.value:
        state.credit = min(state.credit + 1, 2 * COUNTER_CREDIT)
        if state.credit >= COUNTER_CREDIT:
            state.metric_type = COUNTER
    elif state.seen and value < state.value:
        state.credit, state.peak = max(state.credit - FALL_COST, 0), state.value
        state.falls = min(state.falls + 1, GAUGE_FALLS)
        if state.credit == 0 if state.metric_type == COUNTER else state.falls >= GAUGE_FALLS:
            state.metric_type = GAUGE


@kernel
def rate(state: Record, time: int, value: float) -> float:
    """The rise per second, or -1 if there is none: at a fall, and just after one, which may be a glitch."""
    rise, elapsed = value - state.value, time - state.time
    known = state.seen and rise >= 0 and not state.fell and elapsed > 0
    state.fell = state.seen and rise < 0
    state.seen, state.time, state.value = True, time, value
    return min(rise * SECOND / elapsed, LARGEST) if known else -1.0


@kernel
def _first_step(before: float, after: float) -> float:
    """Guess the resolution at a series' first change, from its last decimal place and its level."""
    place = 1.0
    while (
        place > 1e-6
        and abs(before / place - round(before / place)) + abs(after / place - round(after / place)) > 1e-6
    ):
        place /= 10
    return max(2 * place, FIRST_STEP_SHARE * abs(before))


@kernel
def is_false_start(signal: Record, value: float) -> bool:
    """Whether the series' first values have since turned out to be outliers."""
    if signal.count > FALSE_START_READINGS or signal.count < 2:
        return False
    move = abs(value - signal.last)
    if move > 0:
        signal.calm = signal.calm + 1 if move * FALSE_START_RATIO < signal.high - signal.low else 0
    return signal.calm > CLIP_AFTER


@kernel
def preprocess(signal: Record, step: Record) -> bool:
    """Fill in the step's `count`, `tame`, `floor`, `low` and `high`. Returns whether the sensor is stuck."""
    value = step.value
    if signal.count == 0:
        signal.low = signal.high = signal.last = value
        signal.resolution = signal.motion = 0.0
        signal.calm = signal.run = signal.longest_run = 0
    move, most_floor = abs(value - signal.last), LARGEST
    if move > ROUNDING * abs(value):
        was_flat = signal.run == signal.count >= max(FLAG_READINGS, FLAG_TIME / step.cadence)
        if was_flat and 2 * move >= max(abs(value), abs(signal.last)):
            most_floor = move / FLAG_STEPS
        creep = RESOLUTION_CREEP if abs(move - signal.move) < 1e-3 * move else 1.0
        limit = creep * signal.resolution if signal.resolution else _first_step(signal.last, value)
        signal.resolution, signal.move = min(move, limit), move
        steps = min(move / signal.resolution, 4 * STUCK_STEPS)
        signal.motion += (steps / (1 + signal.run) - signal.motion) / 32
        signal.longest_run = max(signal.longest_run, signal.run)
        signal.run = 0
    else:
        signal.run += 1
    resolution = min(signal.resolution, most_floor)
    step.floor = max(resolution, ROUNDING * min(abs(signal.low), abs(signal.high)), SMALLEST)

    margin = CLIP_WIDTHS * max(signal.high - signal.low, 4 * step.floor)
    tame = min(max(value, signal.low - margin), signal.high + margin) if signal.count >= CLIP_AFTER else value
    step.low, step.high = signal.low, signal.high
    fade = min(1 / RANGE_MEMORY, step.cadence / RANGE_MEMORY_TIME)
    signal.low = min(tame, signal.low + fade * (tame - signal.low))
    signal.high = max(tame, signal.high + fade * (tame - signal.high))
    step.tame, step.count = tame, signal.count
    signal.last = value
    signal.count += 1
    # Zero is where a healthy sensor rests when its machine is off.
    return signal.run >= STUCK_READINGS and value != 0 and _is_stuck(signal, step)


@kernel
def _is_stuck(signal: Record, step: Record) -> bool:
    liveliness = min(signal.motion / STUCK_STEPS, 1.0)
    is_proven = (
        signal.count - signal.run
    ) * step.cadence >= DAY and step.high - step.low >= PROVEN_STEPS * step.floor
    is_long = liveliness * signal.run >= max(STUCK_READINGS, STUCK_RUNS * signal.longest_run)
    return is_long and (liveliness == 1 or is_proven)
