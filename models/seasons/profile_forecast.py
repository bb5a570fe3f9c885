"""The seasonal profile that forecasts use.

Detection needs profiles that change slowly. A forecast does better with an hourly blend of those, the last
few days and yesterday, in the proportions that have predicted this series best.
"""

import math

import numpy as np

from offkilter.models.clipping import clip
from offkilter.models.kernel import LARGEST, Record, kernel, record
from offkilter.models.options import DAY, HOUR
from offkilter.models.seasons.calendar import SLOWEST, slot_time
from offkilter.models.seasons.tables import (
    BIN,
    BINS,
    OUTLIER,
    hour_of_day,
    read,
    shrunk,
    weekly_at,
)

SHAPES = 4  # the last few days, yesterday, the calendar's day and the calendar's week
PRIOR = (0.55, 0.25, 0.15, 0.4)  # their weights until the series shows better ones
PRIOR_HOURS = 25.0  # hours of evidence that the prior is worth
MEMORY = 700  # hours that the weights remember
LEVEL_MEMORY = 7  # hours; shapes are judged on what they add to a mean over this long
DAYS = 5  # that "the last few days" averages
BLUR = 0.2  # the share of an hour's update that goes to each of its neighbours

PROFILE = record(
    # The calendar's current slot.
    slot="i8",
    shape="f8",
    cadence="f8",
    # The current hour, or a longer block for a slow series.
    start="i4",
    hours="i4",
    total="f8",
    count="f8",
    origin="f8",
    # Learnt from past hours.
    first="i4",  # the series' first hour
    updates="i4",
    level="f8",
    rise="f8",  # the usual distance of an hour from `level`, which a trend gives
    error="f8",  # the blend's mean absolute error
    # The calendar's daily and weekly profiles for the current hour, before it updated them.
    this_hour=("f4", 2),
    last_hour=("f4", 2),  # the recent profile and the daily one for the hour before, likewise
    weights=("f4", SHAPES),
    means=("f4", SHAPES),
    moments=("f4", (SHAPES, SHAPES + 1)),  # Σ shape × (shapes, outcome), in squared errors
    latest=("f4", 24),  # each hour's last mean; NaN until seen
    yesterday=("f4", 24),  # the same less the mean of the 24 hours that ended with it
    recent=("f4", 24),
)


@kernel
def follow(profile: Record, calendar: Record, step: Record) -> float:
    """The profile's value at a reading that the calendar has just taken. Then add it to its hour."""
    if calendar.width == 0:
        return 0.0
    if profile.slot != calendar.start or profile.hours == 0:
        hour, stand_in = calendar.start // HOUR, calendar.stand_in * DAY
        if profile.hours == 0:
            profile.origin, profile.first = step.tame, hour
            for at in range(24):
                profile.latest[at] = np.nan
        elif not 0 <= hour - profile.start < profile.hours:
            profile.last_hour[0], profile.last_hour[1] = (
                _recent_profile(profile, profile.start),
                profile.this_hour[0],
            )
            _close(profile, step.floor)
        if profile.count == 0:
            profile.start, profile.hours = hour, max(calendar.width // HOUR, 1)
            profile.this_hour[0] = _daily_profile(calendar, hour)
            profile.this_hour[1] = weekly_at(calendar, hour * HOUR + HOUR // 2 + stand_in, calendar.width)
        profile.slot, profile.cadence = calendar.start, step.cadence
        profile.shape = shape_at(profile, calendar, step.local, stand_in)
    profile.total += step.tame - profile.origin
    profile.count += 1
    return profile.shape


@kernel
def shape_at(profile: Record, calendar: Record, local: int, stand_in: int) -> float:
    """The shape at a time whose weekly part is taken from `stand_in` µs later."""
    cadence = profile.cadence
    if profile.updates == 0 or cadence > SLOWEST:
        return 0.0
    local = slot_time(local, cadence)
    middle = local - local % calendar.width + calendar.width // 2
    weekly = profile.weights[3] * weekly_at(calendar, middle + stand_in, calendar.width)
    if calendar.width >= HOUR:
        hour = (middle - calendar.width // 2) // HOUR
        return _recent_profile(profile, hour) + profile.weights[2] * _daily_profile(calendar, hour) + weekly
    hour, share = (middle - HOUR // 2) // HOUR, (middle - HOUR // 2) % HOUR / HOUR
    recent = usual = 0.0
    for at, part in ((hour, 1 - share), (hour + 1, share)):
        # An hour's latest update is meant for tomorrow, so today's line goes through its earlier value.
        if at == profile.start - 1:
            recent, usual = recent + part * profile.last_hour[0], usual + part * profile.last_hour[1]
        else:
            recent += part * _recent_profile(profile, at)
            usual += part * (profile.this_hour[0] if at == profile.start else _daily_profile(calendar, at))
    # What the day's table adds to a straight line between its hours, such as a short job.
    detail = read(calendar, middle // BIN % BINS) - calendar.day_total / calendar.day_seen - usual
    detail = 0.0 if math.isnan(detail) else shrunk(calendar, calendar.weights[0], detail)
    daily = min(max(profile.weights[0] + profile.weights[1] + profile.weights[2], 0.0), 1.0)
    return recent + profile.weights[2] * usual + weekly + daily * detail


@kernel
def _daily_profile(calendar: Record, hour: int) -> float:
    usual = hour_of_day(calendar, hour) - calendar.day_total / calendar.day_seen
    return 0.0 if math.isnan(usual) else usual


@kernel
def _recent_profile(profile: Record, hour: int) -> float:
    """The weighted sum of the last few days' profile and yesterday's, at this hour."""
    recent, yesterday = np.float64(profile.recent[hour % 24]), np.float64(profile.yesterday[hour % 24])
    return profile.weights[0] * recent + profile.weights[1] * yesterday


@kernel
def _close(profile: Record, floor: float) -> None:
    hour, mean = profile.start, profile.total / profile.count
    profile.total = profile.count = 0.0
    first, days = hour % 24, (hour - profile.first) // 24
    if days and not math.isnan(profile.latest[first]):
        _fit_weights(profile, mean, floor)
    profile.level += (mean - profile.level) / min(hour - profile.first + 1, LEVEL_MEMORY)

    total, seen = 0.0, 0
    for at in range(24):
        if first <= at < first + profile.hours:
            profile.latest[at] = mean
        if not math.isnan(profile.latest[at]):
            total, seen = total + profile.latest[at], seen + 1
    if days == 0:
        for at in range(24):
            if not math.isnan(profile.latest[at]):
                profile.recent[at] = profile.yesterday[at] = profile.latest[at] - total / seen
        # So far each daily shape is this day itself, so its running mean is the level's.
        for shape in range(SHAPES - 1):
            profile.means[shape] = profile.level - total / seen
        return
    change = mean - total / seen - profile.recent[first]
    if days > DAYS:
        change = clip(change, 2 * OUTLIER * max(profile.error, floor))
    change /= min(days, DAYS)  # the first day is replaced, since a trend is part of its shape
    blur = BLUR if profile.hours == 1 and days > 1 else 0.0
    for at in range(first, min(first + profile.hours, 24)):
        profile.yesterday[at] = mean - total / seen
        profile.recent[at] += (1 - 2 * blur) * change
    profile.recent[first - 1] += blur * change
    profile.recent[(first + 1) % 24] += blur * change


@kernel
def _follow_trend(profile: Record, mean: float) -> None:
    """Update `rise` from the change since this hour of the day before, in which the daily shape cancels.

    Learning it from the blend's errors would let it take the place of weights that are not yet known.
    """
    seen = 0
    for at in range(24):
        seen += not math.isnan(profile.latest[at])
    slope = (mean - profile.latest[profile.start % 24]) * profile.hours / seen
    profile.rise += (LEVEL_MEMORY * slope - profile.rise) / min(profile.updates, MEMORY // 4)


@kernel
def _fit_weights(profile: Record, mean: float, floor: float) -> None:
    """Ridge regression of the hour's mean on the shapes.

    It shrinks the weights towards `PRIOR`, scaled by how well the prior itself has predicted.
    """
    hour, weights, moments = profile.start, profile.weights, profile.moments
    profile.updates += 1
    _follow_trend(profile, mean)
    line = np.empty(SHAPES + 1)
    line[0], line[1] = profile.recent[hour % 24], profile.yesterday[hour % 24]
    line[2], line[3] = profile.this_hour[0], profile.this_hour[1]
    line[SHAPES] = error = mean - profile.level - profile.rise
    for i in range(SHAPES):
        line[i] -= profile.means[i]
        profile.means[i] += line[i] / LEVEL_MEMORY
        error -= weights[i] * line[i]
    profile.error += (abs(error) - profile.error) / min(profile.updates / 2 + 0.5, MEMORY / 2)
    unit = max(profile.error, floor)
    weight = 1 / max(1.0, abs(error) / (2 * unit))
    agreement = power = 0.0
    for i in range(SHAPES):
        for j in range(SHAPES + 1):
            moment = clip(weight * (line[i] / unit) * (line[j] / unit), LARGEST)
            moments[i, j] += moment - moments[i, j] / MEMORY
        agreement += PRIOR[i] * moments[i, SHAPES]
        for j in range(SHAPES):
            power += PRIOR[i] * PRIOR[j] * moments[i, j]
    gain = min(max(agreement / (power + 1), 0.0), 1.1)
    for _ in range(3):  # Gauss-Seidel, from the last hour's answer
        for i in range(SHAPES):
            wanted = moments[i, SHAPES] + PRIOR_HOURS * (gain * PRIOR[i] - weights[i])
            for j in range(SHAPES):
                wanted -= moments[i, j] * weights[j]
            weights[i] = clip(weights[i] + wanted / (moments[i, i] + PRIOR_HOURS), 2.0)
