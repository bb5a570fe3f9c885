"""The shape of a series' day and week in local time.

Readings are gathered into slots of five minutes or more. When a slot ends, its mean teaches a table of
the day and a table of the week. A wild slot teaches nothing until it has repeated.
"""

import math

import numpy as np
from numpy.typing import NDArray

from offkilter.models.kernel import Record, kernel, record
from offkilter.models.options import DAY, HOUR, MINUTE, WEEK

BIN = 5 * MINUTE  # of the day's table; the week's has hours
PART = 30 * MINUTE  # each has its own spread
BINS, HOURS, PARTS = DAY // BIN, WEEK // HOUR, DAY // PART
WIDTHS = tuple(minutes * MINUTE for minutes in (5, 10, 15, 30, 60, 120, 180, 240, 360, 720, 1440))
SLOWEST = 2 * DAY  # cadence past which days and weeks cannot be seen

WILD = 3.0  # spreads; a larger error is an event and not noise
WARM_UP = 12  # slots with a prediction, before there is a spread
DAY_MEMORY = 8  # days that the day's table averages
WEEK_MEMORY = 4  # weeks that the week's table averages
PART_MEMORY = 20  # slots that a part of the day's spread averages
SPREAD_MEMORY = 3 * DAY
LEVEL_MEMORY = 4 * HOUR  # so that slow weather is no surprise, and a missing peak is
LEVEL_SLOTS = 12  # the level's memory is never shorter than this
DAY_REPEATS = 3  # wild days in a row that make a habit; two are a weekend
WEEK_REPEATS = 2
BRIEF = 6  # slots; a longer run of wild ones is a change of level and not of spread
LASTING = 24  # slots of such a run, after which the level follows it
SETTLED = 60 * HOUR  # the same for the tables' base: longer than a weekend, shorter than three days
DOUBTFUL = 1.5  # spreads; this much of a shape may be noise, and counts only as far as it has predicted
FADE = 0.7  # what is left after a day of the room made for a loud part of the day
LARGEST = 1e30  # that a float32 bin takes

CALENDAR = record(
    # The open slot. A reading touches no more than this.
    start="i8",
    width="i8",
    expected="f8",  # at `middle`
    slope="f8",
    middle="i8",
    spread="f8",  # 0 while there is no view
    count="f8",
    total="f8",  # of values less `base`
    tame="f8",
    squares="f8",  # of errors, wild ones pulled in
    peak="f8",  # the largest error
    base="f8",  # the tables are relative to this, which moves over weeks
    daily="f8",  # the two shapes in this slot
    weekly="f8",
    # What slots have taught.
    cadence="f8",
    slots="i8",  # that had a prediction
    days="i8",
    level="f8",  # recent means: of the value less `base`, and of each shape
    mean_daily="f8",
    mean_weekly="f8",
    variance="f8",  # of a reading about its prediction
    scatter="f8",  # variance of a slot's mean about the tables
    run="i8",  # wild slots in a row, signed
    astray="i8",  # µs for which slots have been far from the tables, signed
    hour_total="f8",  # of the open hour's slots, less the day's shape
    hour_count="f8",
    part_peak="f8",
    agreement=("f8", 2),  # for the day and the week: mean of shape × outcome, and of shape²
    power=("f8", 2),
    strength=("f8", 2),  # the variance that each shape removes
    day=("f4", BINS),  # NaN until seen
    week=("f4", HOURS),
    ratio=("f4", PARTS),  # of each part's variance to `variance`
    loud=("f4", PARTS),  # each part's largest error at its last visit
    room=("f4", PARTS),  # the least spread of a part that is loud day after day
    day_odd=("i1", BINS),  # see `_repeated`
    week_odd=("i1", HOURS),
)


@kernel
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@kernel
def expect(calendar: Record, step: Record) -> tuple[float, float]:
    """The prediction and its spread, which is 0 if there is no view. Then the reading joins its slot."""
    local = _nudged(step.local, step.cadence)
    if not 0 <= local - calendar.start < calendar.width:
        if calendar.width == 0:
            calendar.base = step.tame
            calendar.day[:] = np.nan
            calendar.week[:] = np.nan
            calendar.ratio[:] = 1
        else:
            _close(calendar, local, step.floor)
        _open(calendar, local, step.cadence)
    expected = calendar.expected + calendar.slope * (local - calendar.middle)
    error = abs(step.value - expected)
    calendar.count += 1
    calendar.total += step.value - calendar.base
    calendar.tame += step.tame - calendar.base
    calendar.peak = max(calendar.peak, error)
    if calendar.spread:
        calendar.squares += min(error, WILD * max(calendar.spread, step.floor)) ** 2
    else:
        calendar.squares += min(error, abs(step.tame - expected)) ** 2
    return expected, calendar.spread


@kernel
def foresee(calendar: Record, local: int) -> tuple[float, float]:
    """The prediction and its spread for a later time."""
    cadence = calendar.cadence
    local = _nudged(local, cadence)
    if calendar.slots < WARM_UP or cadence > SLOWEST or math.isnan(calendar.day[local // BIN % BINS]):
        return math.nan, 0.0
    daily = calendar.day[local // BIN % BINS] + _day_slope(calendar, local, cadence) * (local % BIN - BIN / 2)
    return _predict(calendar, daily, _weekly(calendar, local, cadence)), _spread(calendar, local)


@kernel
def _nudged(local: int, cadence: float) -> int:
    """A reading that comes a little early belongs to the slot that it was meant for."""
    return local + int(min(cadence / 4, 3 * HOUR))


@kernel
def _open(calendar: Record, local: int, cadence: float) -> None:
    width = BIN
    for wider in WIDTHS:
        if wider <= 1.2 * cadence:
            width = wider
    calendar.width, calendar.start = width, local - local % width
    calendar.middle, calendar.cadence = calendar.start + width // 2, cadence
    calendar.count = calendar.total = calendar.tame = calendar.squares = calendar.peak = 0.0
    calendar.daily = calendar.day[local // BIN % BINS]
    calendar.weekly = _weekly(calendar, calendar.middle, cadence)
    calendar.expected = _predict(calendar, calendar.daily, calendar.weekly)
    calendar.slope = _day_slope(calendar, local, cadence)
    has_view = calendar.slots >= WARM_UP and cadence <= SLOWEST and not math.isnan(calendar.daily)
    calendar.spread = _spread(calendar, local) if has_view else 0.0


@kernel
def _spread(calendar: Record, local: int) -> float:
    part = local // PART % PARTS
    return max(math.sqrt(calendar.variance * calendar.ratio[part]), calendar.room[part], 1e-300)


@kernel
def _gentler(before: float, after: float) -> float:
    """The slope through a bin, from the steps on either side. It is 0 at an edge, which stays sharp."""
    return 2 * before * after / (before + after) if before * after > 0 else 0.0


@kernel
def _day_slope(calendar: Record, local: int, cadence: float) -> float:
    if cadence > BIN / 2:
        return 0.0
    at = local // BIN % BINS
    here = np.float64(calendar.day[at])
    slope = _gentler(here - calendar.day[at - 1], calendar.day[(at + 1) % BINS] - here)
    return slope / BIN * _trust(calendar, 0)


@kernel
def _hour_of_day(calendar: Record, hour: int) -> float:
    total, count = 0.0, 0
    for at in range(hour % 24 * (HOUR // BIN), (hour % 24 + 1) * (HOUR // BIN)):
        if not math.isnan(calendar.day[at]):
            total, count = total + calendar.day[at], count + 1
    return total / count


@kernel
def _weekly(calendar: Record, local: int, cadence: float) -> float:
    """How this hour of the week differs from the same hour of any day."""
    hour = local // HOUR % HOURS
    here = calendar.week[hour] - _hour_of_day(calendar, hour)
    if math.isnan(here):
        return 0.0
    if cadence > HOUR / 1.5:
        return here
    before = calendar.week[hour - 1] - _hour_of_day(calendar, hour - 1)
    after = calendar.week[(hour + 1) % HOURS] - _hour_of_day(calendar, hour + 1)
    return here + _gentler(here - before, after - here) * (local % HOUR / HOUR - 0.5)


@kernel
def _trust(calendar: Record, season: int) -> float:
    """The slope of outcomes on the shape's doubtful part."""
    if calendar.power[season] <= 0:
        return 1.0 - season
    return min(max(calendar.agreement[season] / calendar.power[season], 0.0), 1.0)


@kernel
def _trusted(calendar: Record, season: int, shape: float) -> float:
    return shape - (1 - _trust(calendar, season)) * clip(shape, DOUBTFUL * math.sqrt(calendar.scatter))


@kernel
def _predict(calendar: Record, daily: float, weekly: float) -> float:
    shapes = _trusted(calendar, 0, daily - calendar.mean_daily)
    return calendar.base + calendar.level + shapes + _trusted(calendar, 1, weekly - calendar.mean_weekly)


@kernel
def _close(calendar: Record, local: int, floor: float) -> None:
    start, width = calendar.start, calendar.width
    first, bins = start // BIN % BINS, width // BIN
    mean = calendar.total / calendar.count
    if math.isnan(calendar.daily):
        mean = clip(calendar.tame / calendar.count, LARGEST)
        for at in range(first, first + bins):
            calendar.day[at] = mean
        calendar.daily = mean
    else:
        calendar.slots += 1
        if calendar.slots <= WARM_UP:
            mean = calendar.tame / calendar.count
        _follow(calendar, mean, floor)
        _teach_day(calendar, mean, floor)
    calendar.hour_total += mean - calendar.day[first]
    calendar.hour_count += 1
    if local // HOUR != start // HOUR:
        _teach_week(calendar, floor)
    if local // PART != start // PART:
        for part in range(start // PART % PARTS, (start + width - 1) // PART % PARTS + 1):
            peak = min(calendar.part_peak, LARGEST)
            calendar.room[part] = max(FADE * calendar.room[part], min(peak, calendar.loud[part]) / WILD)
            calendar.loud[part] = peak
        calendar.part_peak = 0.0
    if local // DAY > start // DAY:
        calendar.days += 1


@kernel
def _follow(calendar: Record, mean: float, floor: float) -> None:
    """Update what makes a prediction of the tables: the level, the trust in each shape and the spread."""
    start, width = calendar.start, calendar.width
    error = mean + calendar.base - calendar.expected
    limit = WILD * max(calendar.spread, floor) if calendar.spread else math.inf
    side = 0 if abs(error) <= limit else 1 if error > 0 else -1
    calendar.run = calendar.run + side if calendar.run * side > 0 else side
    if abs(calendar.run) <= BRIEF:
        square, part = calendar.squares / calendar.count, start // PART % PARTS
        rate = 1 / min(calendar.slots, max(SPREAD_MEMORY / width, 4 * PART_MEMORY))
        calendar.variance += rate * (square / calendar.ratio[part] - calendar.variance)
        if calendar.spread:
            ratio = min(max(square / max(calendar.variance, floor * floor), 0.01), 100.0)
            for at in range(part, (start + width - 1) // PART % PARTS + 1):
                calendar.ratio[at] += (ratio - calendar.ratio[at]) / PART_MEMORY
            if calendar.peak > WILD * math.sqrt(calendar.variance * calendar.ratio[part]):
                calendar.part_peak = max(calendar.part_peak, calendar.peak)

    counted = clip(error, limit)
    shapes = (calendar.daily - calendar.mean_daily, calendar.weekly - calendar.mean_weekly)
    for season in range(2):
        rate = 1 / min(calendar.slots, max((1 + season) * WEEK / width, 100))
        doubtful = clip(shapes[season], DOUBTFUL * math.sqrt(calendar.scatter))
        outcome = counted + _trust(calendar, season) * doubtful
        used = _trusted(calendar, season, shapes[season])
        calendar.strength[season] += rate * (used * (used + 2 * counted) - calendar.strength[season])
        calendar.agreement[season] += rate * (doubtful * outcome - calendar.agreement[season])
        calendar.power[season] += rate * (doubtful * doubtful - calendar.power[season])

    rate = 1 / min(calendar.slots, max(LEVEL_MEMORY / width, LEVEL_SLOTS))
    calendar.level += rate * (calendar.expected - calendar.base + counted - calendar.level)
    calendar.mean_daily += rate * shapes[0]
    calendar.mean_weekly += rate * shapes[1]
    if abs(calendar.run) >= LASTING:
        calendar.level += clip(error, abs(calendar.tame / calendar.count + calendar.base - calendar.expected))
        calendar.run = 0


@kernel
def _repeated(odd: NDArray[np.int8], at: int, error: float, spread: float, repeats: int) -> float:
    """Note a wild error. Returns the part of it that has come `repeats` times in a row, or else 0.

    One byte a bin holds the streak: its side as the sign, then its size in half octaves of the spread,
    and in the lowest bit whether it has come twice.
    """
    side = 1 if error > 0 else -1
    size = min(int(2 * math.log2(min(abs(error) / spread, 1e12))), 63)
    before = odd[at] * side
    streak = 2 + before % 2 if before > 0 else 1
    if streak < repeats:
        odd[at] = side * (2 * size + streak - 1)
        return 0.0
    odd[at] = 0
    return clip(error, min(spread * 2 ** (before // 2 / 2 + 1), LARGEST))


@kernel
def _gate(calendar: Record, floor: float) -> float:
    """The spread of the open slot's mean about the tables."""
    if calendar.slots <= WARM_UP:
        return math.inf
    return max(math.sqrt(calendar.scatter * calendar.ratio[calendar.start // PART % PARTS]), floor)


@kernel
def _teach_day(calendar: Record, mean: float, floor: float) -> None:
    width = calendar.width
    first, part = calendar.start // BIN % BINS, calendar.start // PART % PARTS
    error = mean - calendar.daily - _trusted(calendar, 1, calendar.weekly)
    spread = _gate(calendar, floor)
    side = 0 if abs(error) <= WILD * spread else 1 if error > 0 else -1
    calendar.astray = calendar.astray + side * width if calendar.astray * side > 0 else side * width
    if abs(calendar.astray) <= BRIEF * width:
        rate = 1 / min(calendar.slots, max(SPREAD_MEMORY / width, 4 * PART_MEMORY))
        calendar.scatter += rate * (clip(error, WILD * spread) ** 2 / calendar.ratio[part] - calendar.scatter)
    shift = 0.0
    if side == 0:
        calendar.day_odd[first] = 0
        for at in range(first, first + width // BIN):
            usual = calendar.daily if math.isnan(calendar.day[at]) else calendar.day[at]
            calendar.day[at] = clip(usual + (mean - usual) / min(calendar.days + 1, DAY_MEMORY), LARGEST)
        shift = error * min(width / WEEK, 0.1)
    elif abs(calendar.astray) >= SETTLED:
        shift = clip(error, abs(error + (calendar.tame - calendar.total) / calendar.count))
        calendar.astray = 0
        calendar.day_odd.fill(0)
        calendar.week_odd.fill(0)
    elif abs(calendar.astray) < DAY:
        habit = _repeated(calendar.day_odd, first, error, spread, DAY_REPEATS)
        if habit:
            _adopt(calendar, habit)
    calendar.base += shift
    calendar.level -= shift
    calendar.hour_total -= shift


@kernel
def _adopt(calendar: Record, habit: float) -> None:
    """Add a daily habit to the open slot in both tables. It needs no more room in the spread."""
    first, part = calendar.start // BIN % BINS, calendar.start // PART % PARTS
    for at in range(first, first + calendar.width // BIN):
        calendar.day[at] += habit
        for day in range(7):
            hour = 24 * day + at * BIN // HOUR
            calendar.week[hour] += habit * BIN / HOUR
            calendar.week_odd[hour] = 0
    calendar.room[part] = calendar.loud[part] = calendar.part_peak = 0.0


@kernel
def _teach_week(calendar: Record, floor: float) -> None:
    first = calendar.start // HOUR % HOURS
    mean = calendar.hour_total / calendar.hour_count + _hour_of_day(calendar, first)
    calendar.hour_total = calendar.hour_count = 0.0
    spread = _gate(calendar, floor)
    usual = calendar.week[first]
    if math.isnan(usual):
        usual, rate = _hour_of_day(calendar, first), 1.0
    else:
        rate = 1 / min(calendar.days // 7 + 1, WEEK_MEMORY)
    if abs(mean - usual) <= WILD * spread:
        calendar.week_odd[first] = 0
        usual += rate * (mean - usual)
    else:
        usual += _repeated(calendar.week_odd, first, mean - usual, spread, WEEK_REPEATS)
    for hour in range(first, first + max(calendar.width // HOUR, 1)):
        calendar.week[hour] = clip(usual, LARGEST)
