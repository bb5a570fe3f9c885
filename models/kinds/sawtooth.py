"""A sawtooth: a slow ramp, up or down, and a quick return to where it began.

The series is cut into legs at its turning points. Legs are compared by the readings that they spend in the
middle half of the range, which leaves out any rest at either end.
"""

import numpy as np

from offkilter.models.kernel import SMALLEST, Record, kernel, record
from offkilter.models.kinds import precedent
from offkilter.models.kinds.precedent import PRECEDENT
from offkilter.models.options import DAY, WEEK

REVERSAL = 0.3  # of the range: a retreat by this much ends a leg
RAMP_READINGS = 6  # the least in the middle of a ramp
RAMP_SHARE = 0.1  # and of all the readings of its leg
QUICKER = 4.0  # times as fast as the ramp, and as its moves from one reading to the next, is a reset
KNOWN = 2  # credit, which each tooth raises by one and any other pair of legs lowers by two
MOST_CREDIT = 6
MEMORY = 6  # teeth
ALIKE = 1.15  # the most that a counter's highest tooth is of its mean one, if its level sets off the reset
PUNCTUAL = 0.03  # the variation in their periods, under which resets go by the clock
# How far past the farthest turning point is still normal, as a factor of the ramp's height: where the
# level sets off the reset, and where the clock does.
MARGIN, TIMED_MARGIN = 1.1, 1.5
LARGE_MOVE = 8.0  # times a ramp's mean move
# A large fall of between these shares of a tooth, or of the ramp before it, is a reset wherever it ends. If
# that is more than `MOVED` teeth from where they begin, the sawtooth has moved, as when a disk has been given
# data to keep, or been rid of some.
LEAST_TOOTH, MOST_TOOTH, MOVED = 0.6, 1.5, 0.45
WIDEST = 2.0  # times a reset; a wider range is left from larger teeth or an outlier, and hides the turns

LEG = record(
    start="f8",
    began="i8",
    readings="f4",
    middle="f4",  # readings in the middle half of the range
    travel="f4",  # the sum of the moves' sizes
    jump="f4",  # and the largest
)

SAWTOOTH = record(
    last="f8",
    low="f8",  # the series' range, less any part that the sawtooth has moved away from
    high="f8",
    extreme="f8",  # of the open leg
    reached="i8",  # the last time, so that a rest at the turning point belongs to the leg before it
    leg=LEG,  # as far as the extreme
    retreat=LEG,  # since then; it becomes the next leg if it goes far enough
    previous=LEG,
    heading="i1",  # of the open leg: 1 or -1
    direction="i1",  # of the ramps
    credit="i1",
    teeth="i4",
    # Means over the last few teeth.
    start="f8",  # the value after a reset
    slope="f8",  # the ramp's size for each µs
    move="f8",  # its mean move from one reading to the next
    period="f8",
    period_error="f4",  # as a share of the period
    slope_error="f4",
    reset="i8",  # when the last ramp ended
    heights=PRECEDENT,  # of the turning points, from `start`
)


@kernel
def is_known(saw: Record, is_stated: bool) -> bool:
    return saw.credit >= (1 if is_stated else KNOWN)


@kernel
def timed_period(saw: Record) -> int:
    """A day or a week if the clock sets off the resets, whatever the level, as with a daily total. Else 0."""
    for period in (DAY, WEEK):
        if saw.teeth > 1 and max(saw.period_error, abs(saw.period / period - 1)) < PUNCTUAL:
            return period
    return 0


@kernel
def highest_normal(saw: Record) -> float:
    """The height above `start`, along the ramp, past which a reset is overdue."""
    return precedent.limit(saw.heights, TIMED_MARGIN if timed_period(saw) else MARGIN, KNOWN + 1)


@kernel
def _empty(leg: Record) -> None:
    leg.readings = leg.middle = leg.travel = leg.jump = 0.0


@kernel
def _move(source: Record, target: Record) -> None:
    """Add the counts of one leg to another's, and empty it."""
    target.readings += source.readings
    target.middle += source.middle
    target.travel += source.travel
    target.jump = max(target.jump, source.jump)
    _empty(source)


@kernel
def _begin_leg(saw: Record, heading: int, value: float, time: int) -> None:
    """With no leg before it."""
    saw.heading, saw.last, saw.extreme, saw.leg.start = heading, value, value, value
    saw.reached = saw.leg.began = time
    for leg in saw.previous, saw.leg, saw.retreat:
        _empty(leg)


@kernel
def _is_like(fall: float, ramp: float) -> bool:
    return LEAST_TOOTH * ramp < fall < MOST_TOOTH * ramp


@kernel
def _is_jump(saw: Record, value: float) -> bool:
    return saw.credit > 0 and abs(value - saw.last) > LARGE_MOVE * saw.move


@kernel
def _new_tooth(saw: Record, value: float) -> float:
    """If a jump to `value` is a reset that shows the range to be out of date, the teeth's height. Else 0."""
    fall, tooth = saw.direction * (saw.last - value), saw.heights.mean
    rise = saw.direction * (saw.last - saw.leg.start)
    height = tooth if _is_like(fall, tooth) else fall if _is_like(fall, rise) else 0.0
    has_moved = abs(value - saw.start) > MOVED * tooth
    return height if has_moved or saw.high - saw.low > WIDEST * height else 0.0


@kernel
def _take_jump(saw: Record, value: float, time: int) -> None:
    """Begin a new ramp after a reset that changes the range, or a step out of it, which costs credit."""
    fall, height = saw.direction * (saw.last - value), saw.direction * (value - saw.start)
    is_step = fall > 0 or -fall > REVERSAL * saw.heights.mean  # a ramp that has only grown steeper makes none
    tooth = _new_tooth(saw, value)
    if tooth > 0:
        _begin_leg(saw, saw.direction, value, time)
        saw.start, saw.reset, top = value, time, value + saw.direction * tooth
        saw.low, saw.high = min(value, top), max(value, top)
    elif is_step and not -MOVED * saw.heights.mean <= height <= MARGIN * saw.heights.largest:
        _begin_leg(saw, saw.direction, value, time)  # so that the next reset is compared with its ramp alone
        saw.credit -= 1


@kernel
def follow(saw: Record, step: Record, previous: float) -> None:
    """Take one step, whose series' last `tame` value was `previous`.

    A jump waits for the next reading, and the median of the three is taken, so that a glitch spoils no tooth.
    A reset that changes the range cannot wait, or it would be reported.
    """
    value, low, high = step.tame, min(step.low, step.tame), max(step.high, step.tame)
    if _is_jump(saw, value) and previous != saw.last:
        median = min(max(previous, min(saw.last, value)), max(saw.last, value))
        _take(saw, median, step.local - int(step.cadence), low, high)
    if not _is_jump(saw, value) or _new_tooth(saw, value) > 0:
        _take(saw, value, step.local, low, high)


@kernel
def _take(saw: Record, value: float, time: int, low: float, high: float) -> None:
    """Take one reading of a series whose range is from `low` to `high`."""
    leg, retreat = saw.leg, saw.retreat
    if saw.heading == 0:
        _begin_leg(saw, 1, value, time)
        saw.low, saw.high = low, high
    elif _is_jump(saw, value):
        _take_jump(saw, value, time)
    low = saw.low = max(min(saw.low, value), low)
    high = saw.high = min(max(saw.high, value), high)
    retreat.readings += 1
    retreat.middle += abs(2 * value - low - high) < (high - low) / 2
    retreat.travel += abs(value - saw.last)
    retreat.jump = max(retreat.jump, np.float32(abs(value - saw.last)))  # in one type, it needs no branch
    saw.last = value
    back = saw.heading * (saw.extreme - value)
    if back > REVERSAL * (high - low):
        _turn(saw, high - low)
    elif back > 0:
        return
    saw.extreme, saw.reached = value, time
    _move(retreat, leg)


@kernel
def follow_counter(saw: Record, value: float, time: int) -> None:
    """Take one reading of a counter, in which any large fall is a reset.

    Resets are teeth only if they are alike in time or in height: a process may restart at any moment.
    """
    ramp, leg = saw.previous, saw.leg
    if saw.heading == 0:
        leg.start, leg.began, saw.direction = value, time, 1
    elif value < saw.last / 2:
        ramp.start, ramp.began, ramp.readings, ramp.travel = (
            leg.start,
            leg.began,
            leg.readings,
            saw.last - leg.start,
        )
        leg.start, leg.began, saw.extreme, saw.heading = saw.last, saw.reached, 0.0, -1
        _learn_tooth(saw)
        is_regular = timed_period(saw) > 0 or saw.heights.largest <= ALIKE * saw.heights.mean
        saw.credit = saw.credit if is_regular and saw.teeth > KNOWN else 1
        leg.start, leg.began, leg.readings = value, time, 0.0
    leg.readings += 1
    saw.last, saw.extreme, saw.reached, saw.heading = value, value, time, 1


@kernel
def _turn(saw: Record, width: float) -> None:
    """End the open leg. With the one before, it may make a tooth: a ramp and its reset."""
    ramp, reset = saw.previous, saw.leg
    is_ramp = ramp.middle >= max(RAMP_READINGS, RAMP_SHARE * ramp.readings, QUICKER * reset.middle)
    is_smooth = ramp.jump < REVERSAL * abs(reset.start - ramp.start)
    if is_ramp and is_smooth and width / 2 / (reset.middle + 1) >= QUICKER * ramp.travel / ramp.readings:
        _learn_tooth(saw)
    elif saw.heading != saw.direction and saw.credit:
        saw.credit = max(saw.credit - 2, 0)
    _empty(ramp)
    _move(reset, ramp)
    ramp.start, ramp.began = reset.start, reset.began
    reset.start, reset.began = saw.extreme, saw.reached
    saw.heading = -saw.heading


@kernel
def _learn_tooth(saw: Record) -> None:
    ramp, reset, direction = saw.previous, saw.leg, -saw.heading
    if saw.credit == 0 or direction != saw.direction:
        saw.direction, saw.credit, saw.teeth, saw.start = direction, 0, 0, saw.extreme
        precedent.clear(saw.heights)
    height = max(direction * (reset.start - saw.start), abs(reset.start - saw.extreme) / 2, SMALLEST)
    was_reported = height > highest_normal(saw)
    precedent.note(saw.heights, height, was_reported, saw.reached)
    saw.credit, saw.teeth = min(saw.credit + 1, MOST_CREDIT), min(saw.teeth + 1, 2**30)

    rate = 1 / min(saw.teeth, MEMORY)
    slope = abs(reset.start - ramp.start) / max(reset.began - ramp.began, 1)
    if saw.teeth > 1:
        period, later_rate = max(reset.began - saw.reset, 1.0), 1 / min(saw.teeth - 1, MEMORY)
        period /= (
            max(round(period / saw.period), 1) if timed_period(saw) else 1
        )  # a day with nothing to reset
        saw.period += later_rate * (period - saw.period)
        saw.period_error += later_rate * (abs(period / saw.period - 1) - saw.period_error)
        saw.slope_error += later_rate * (min(abs(slope / saw.slope - 1), 1.0) - saw.slope_error)
    saw.reset = reset.began
    saw.start += rate * (saw.extreme - saw.start)
    saw.slope += rate * (slope - saw.slope)
    saw.move += rate * (ramp.travel / ramp.readings - saw.move)
