"""Trend, seasons and holidays added together as Prophet does, but fitted online."""

import math
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, Field

from offkilter.models import additive_filter
from offkilter.models.additive_filter import FIRST_WEIGHT, LEVEL, OUTLIER, SLOPE
from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.kernel import Floats, Record, Records, kernel
from offkilter.models.options import DAY, WEEK
from offkilter.models.scorer import SeriesScorer, State, propose

YEAR = 365.2425 * DAY
PERIODS = {"daily": DAY, "weekly": WEEK, "yearly": YEAR}
# The default number of harmonics of each season, for a cadence under a day, about a day, or longer.
FAST_SEASONS, DAILY_SEASONS, SLOW_SEASONS = (
    {"daily": 4, "weekly": 3},
    {"weekly": 3, "yearly": 4},
    {"yearly": 7},
)
ABOUT_DAILY = 0.75 * DAY, 3.0 * DAY

WARM_UP = 6  # errors that the noise's variance must rest on; a monthly series has them in its second year
SETTLING = 6  # readings during which a change of cadence may still change the seasons
PRIOR = 100.0  # the prior variance of a first harmonic or a holiday, in units of the noise's variance
LEVEL_SHARE = 1 / 6  # the level's memory at first, as a share of the longest season
SEASON_MEMORY = 5  # repeats of a season that its harmonics remember
STIFFNESS = 8.0  # the slope changes as much as the level over this many of the longest season
SLOPE_SIGNIFICANCE = 4.0  # a slope under √4 = 2 standard errors is not extrapolated
NO_SEASON = 24.0  # readings that stand in for the longest season where there is none
RECURRING = range(1900, 2200)  # years

EPOCH = date(1970, 1, 1)


def _day_of_year(text: str) -> str:
    date.fromisoformat(f"2000-{text}")
    return text


Holiday = date | Annotated[str, Field(pattern=r"^\d\d-\d\d$"), AfterValidator(_day_of_year)]


class Additive(SeriesScorer):
    """value = trend + seasons + holidays + error, where the trend is locally linear and a season is a Fourier
    series.
    """

    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ()  # a few years of months are too few to calibrate on
    limit: ClassVar[float] = 6.0

    seasons: dict[Literal["daily", "weekly", "yearly"], Annotated[int, Field(ge=1, le=20)]] | None = None
    """The number of harmonics of each season. Without it, those that suit the series' cadence."""
    holidays: Annotated[dict[str, list[Holiday]], Field(max_length=30)] = {}
    """Days by name, as `2027-03-28` or, for every year, `12-25`. Each name has an effect of its own."""

    @property
    def basis(self) -> str:
        return repr((self.seasons, list(self.holidays)))

    @cached_property
    def _harmonics(self) -> tuple[tuple[tuple[float, int], ...], ...]:
        """The period and the order of each harmonic, for each of the three kinds of cadence."""
        choices = (
            (FAST_SEASONS, DAILY_SEASONS, SLOW_SEASONS)
            if self.seasons is None
            else (dict(self.seasons.items()),) * 3
        )
        return tuple(
            tuple(
                (PERIODS[name], harmonic + 1) for name, count in seasons.items() for harmonic in range(count)
            )
            for seasons in choices
        )

    @cached_property
    def _days(self) -> tuple[tuple[int, ...], ...]:
        """Each holiday's days, counted from 1970."""
        return tuple(
            tuple(sorted({n for day in days for n in _numbers(day)})) for days in self.holidays.values()
        )

    def columns(self) -> dict[str, np.dtype[Any]]:
        harmonics = len(self._harmonics[0])
        size = FIRST_WEIGHT + 2 * harmonics + len(self.holidays)
        own = {"count": "i8", "time": "i8", "cadence": "f8", "speeds": ("f8", (harmonics,))}
        return {"model": additive_filter.filter_type(size, **own)}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        harmonics = np.array(self._harmonics, float).reshape(3, len(self._harmonics[0]), 2)
        _score(state["model"], harmonics, self._holidays(steps["local"], steps["cadence"]), steps, proposals)

    def forecast(self, state: State, ahead: Records) -> tuple[Floats, Floats]:
        values, spreads = np.full((2, ahead.size), np.nan)
        points = ahead.ravel()
        holidays = self._holidays(points["local"], state["model"]["cadence"][points["row"]])
        _forecast(state["model"], holidays, points, values, spreads)
        return values.reshape(ahead.shape), spreads.reshape(ahead.shape)

    def _holidays(self, local: Records, cadence: Floats) -> Floats:
        """How many of each holiday's days a reading covers. A weekly one covers the week that it starts."""
        first = local // DAY
        end = first + np.maximum(np.rint(cadence / DAY), 1)
        counts = np.empty((len(local), len(self._days)))
        for place, days in enumerate(self._days):
            counts[:, place] = np.subtract(*np.searchsorted(days, [end, first]))
        return counts


def _numbers(day: date | str) -> list[int]:
    if isinstance(day, date):
        return [(day - EPOCH).days]
    numbers = []
    for year in RECURRING:
        with suppress(ValueError):  # 29 February
            numbers.append((date.fromisoformat(f"{year}-{day}") - EPOCH).days)
    return numbers


@kernel
def _begin(model: Record, harmonics: Floats, step: Record) -> None:
    size, longest = len(model.weights), 0.0
    for i in range(size):
        model.weights[i] = model.process_noise[i] = 0.0
        for j in range(size):
            model.covariance[i, j] = PRIOR if i == j else 0.0
    for i in range(len(model.speeds)):
        season, harmonic = harmonics[i, 0], harmonics[i, 1]
        is_seen = season / harmonic > 2.05 * step.cadence  # above the Nyquist frequency it would alias
        model.speeds[i] = 2 * math.pi * harmonic / season if is_seen else 0.0
        longest = max(longest, season / step.cadence if is_seen else 0.0)
        for at in range(FIRST_WEIGHT + 2 * i, FIRST_WEIGHT + 2 * i + 2):
            model.covariance[at, at] = PRIOR / harmonic**2 if is_seen else 0.0
            model.process_noise[at] = 2 * (step.cadence / season / SEASON_MEMORY) ** 2 if is_seen else 0.0
    longest = longest or NO_SEASON
    model.weights[LEVEL], model.covariance[SLOPE, SLOPE] = step.tame, PRIOR / longest**2
    model.level_noise, model.slope_ratio = 1 / (LEVEL_SHARE * longest) ** 2, 1 / (STIFFNESS * longest) ** 2
    model.time, model.cadence, model.errors, model.variance = step.time, step.cadence, 0, 0.0


@kernel
def _fill(model: Record, local: int, holidays: Floats, regressors: Floats) -> None:
    regressors[LEVEL], regressors[SLOPE] = 1.0, 0.0
    for i in range(len(model.speeds)):
        angle = model.speeds[i] * local
        regressors[FIRST_WEIGHT + 2 * i], regressors[FIRST_WEIGHT + 2 * i + 1] = (
            math.cos(angle),
            math.sin(angle),
        )
    for i in range(len(holidays)):
        regressors[len(regressors) - len(holidays) + i] = holidays[i]


@kernel
def _score(models: Records, harmonics: Floats, holidays: Floats, steps: Records, proposals: Records) -> None:
    size = FIRST_WEIGHT + 2 * harmonics.shape[1] + holidays.shape[1]
    regressors, gain = np.empty(size), np.empty(size)
    for i in range(len(steps)):
        step = steps[i]
        model = models[step.row]
        if step.cadence == 0:
            continue
        if model.count < SETTLING and not 0.5 < model.cadence / step.cadence < 2:
            _begin(
                model,
                harmonics[int(step.cadence > ABOUT_DAILY[0]) + int(step.cadence > ABOUT_DAILY[1])],
                step,
            )
        additive_filter.advance(model, max(step.time - model.time, 0) / model.cadence)
        model.time, model.count = step.time, model.count + 1
        _fill(model, step.local, holidays[i], regressors)
        expected, factor = additive_filter.predict(model, regressors, gain)
        if model.errors >= WARM_UP:
            spread = math.sqrt(factor) * max(_noise(model), step.floor)
            propose(proposals[i], step, expected, spread)
            is_inlier = abs(step.value - expected) <= OUTLIER * spread  # a holiday may be far out of range
            additive_filter.correct(
                model, gain, (step.value if is_inlier else step.tame) - expected, factor, OUTLIER * spread
            )
        else:
            additive_filter.correct(model, gain, step.tame - expected, factor, math.inf)


@kernel
def _noise(model: Record) -> float:
    """The noise's standard deviation, widened as by Student's t while it rests on few errors."""
    return math.sqrt(model.variance) * (1 + 3 / model.errors)


@kernel
def _noise_share(square: float, variance: float) -> float:
    """The share of an estimate that its own variance could account for."""
    return variance / square if square > variance else 1.0


@kernel
def _forecast(models: Records, holidays: Floats, points: Records, values: Floats, spreads: Floats) -> None:
    for i in range(len(points)):
        model = models[points[i].row]
        if model.errors < WARM_UP:
            continue
        regressors, gain = np.empty(len(model.weights)), np.empty(len(model.weights))
        _fill(model, points[i].local, holidays[i], regressors)
        regressors[SLOPE] = steps = (points[i].time - model.time) / model.cadence
        values[i], factor = additive_filter.predict(model, regressors, gain)
        # A slope or a harmonic that may well be noise is followed only in part.
        variance = SLOPE_SIGNIFICANCE * model.variance * model.covariance[SLOPE, SLOPE]
        values[i] -= steps * model.weights[SLOPE] * _noise_share(model.weights[SLOPE] ** 2, variance)
        for at in range(FIRST_WEIGHT, FIRST_WEIGHT + 2 * len(model.speeds), 2):
            cosine, sine = model.weights[at], model.weights[at + 1]
            variance = model.variance * (model.covariance[at, at] + model.covariance[at + 1, at + 1])
            values[i] -= (cosine * regressors[at] + sine * regressors[at + 1]) * _noise_share(
                cosine**2 + sine**2, variance
            )
        factor += steps * model.level_noise * (1 + model.slope_ratio * steps**2 / 3)
        for at in range(len(regressors)):
            factor += steps * model.process_noise[at] * regressors[at] ** 2
        spreads[i] = math.sqrt(factor) * max(_noise(model), points[i].floor)


SCORER = Additive
