"""The ensemble's forecast: models combined by their recent error, with intervals calibrated on that error.

The season is subtracted from the value, smoothers forecast the rest, and the season is added back. Scorers
that make forecasts of their own are then averaged in, with more weight the smaller their errors are.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from offkilter.models.forecasting import backtest
from offkilter.models.forecasting.backtest import (
    BACKTEST,
    BANDS,
    CHANGE_ERROR,
    CHANGE_READINGS,
    SPANS,
    STRIDES,
)
from offkilter.models.forecasting.smoothers import MODELS, SLOPED, SMOOTHERS, significant_slope, smooth
from offkilter.models.kernel import Floats, Ints, Record, Records, kernel, record
from offkilter.models.options import HOUR, MINUTE
from offkilter.models.prefetch import AHEAD, prefetch, prefetch_state
from offkilter.models.scorer import State

CALIBRATED_BAND = 2  # the band of horizons whose errors calibrate the intervals
# On a faster series the first band is renewed only with the second, which halves the cost.
FAST_CADENCE = 5 * MINUTE
# The levels whose interval widths are tracked; other levels are interpolated from these two.
COVERAGES = (0.8, 0.96)
# Their half-widths in mean absolute errors: a slightly heavier tail than a normal's.
INITIAL_WIDTHS = (1.6, 2.8)
WIDTH_RATE = 0.02  # the share by which a half-width grows when a value falls outside it
HOUR_MEMORY = 20  # days that the errors of an hour of the day are averaged over
MEMBER_MEMORY = 100  # readings that a scorer's errors are averaged over
MEMBER_SHARPNESS = 4  # a scorer's weight is (the smoothers' error / its own) to this power
# Steps ahead at which a scorer's weight is halved: its errors are known for one step only.
MEMBER_HALF_WEIGHT = 3.0
MEMBER_HORIZON = 16  # steps ahead past which scorers' own forecasts are left out
STEADY = 1.2  # errors that grow by less than this from one band to the next are taken to have levelled off
UNTESTED_WIDENING = 1.0  # an interval is wider by this / the number of spans that its horizon was tested on

CALIBRATION = record(widths=("f4", 2), hours=("f4", 24))
"""Corrections of the intervals, each a ratio less 1.

`widths` has each half-width over its initial value, and `hours` each hour of the day's error over the mean.
"""

_NORMAL = tuple(NormalDist().inv_cdf((1 + coverage) / 2) for coverage in COVERAGES)


def columns(scorers: int) -> dict[str, np.dtype[Any]]:
    member_errors = np.dtype(("f4", (max(scorers, 1),)))  # each scorer's mean error, in its own spreads
    return {
        "smoothers": SMOOTHERS,
        "backtest": BACKTEST,
        "calibration": CALIBRATION,
        "member_errors": member_errors,
    }


def learn(state: State, steps: Records, proposals: Records, seasonal: Ints, forecasters: Ints) -> None:
    """Update the smoothers, their backtest, the intervals and the scorers' mean errors.

    `proposals` is indexed [scorer, step]. The last two list the scorers that have seasons, and forecasts.
    """
    columns = state["smoothers"], state["backtest"], state["calibration"], state["member_errors"]
    _learn(*columns, steps, proposals, seasonal, forecasters)


def combine(
    state: State, ahead: Records, season: Floats, values: Floats, spreads: Floats, level: float
) -> tuple[Floats, Floats]:
    """The forecast for `ahead`, and the half-width of its interval. Both are always finite.

    `values` and `spreads` hold each scorer's own forecast, or NaN.
    """
    value, half_width = np.empty((2, *ahead.shape))
    _extrapolate(state["smoothers"], state["backtest"], state["calibration"], ahead, value, half_width)
    value += season
    place = math.log(normal_quantile(level) / _NORMAL[0]) / math.log(_NORMAL[1] / _NORMAL[0])
    _add_members(
        state["calibration"], state["member_errors"], ahead, values, spreads, place, value, half_width
    )
    return value, half_width


def history(state: State, rows: Ints) -> Floats:
    """The readings that each series' forecast rests on: those since it last changed abruptly."""
    return state["smoothers"]["count"][rows]


def normal_quantile(level: float) -> float:
    """The standard deviations on either side that hold this share of a normal distribution."""
    return NormalDist().inv_cdf((1 + level) / 2)


@kernel
def _learn_members(member_errors: Floats, row: int, proposals: Records, at: int, forecasters: Ints) -> None:
    for scorer in forecasters:
        proposal = proposals[scorer, at]
        prefetch(proposal, AHEAD * proposals.itemsize)
        if abs(proposal.surprise) >= 0:
            usual = member_errors[np.uint64(row), scorer] or np.float32(1)
            error = np.float32(min(abs(proposal.surprise), 10.0))
            member_errors[np.uint64(row), scorer] = usual + (error - usual) * np.float32(1 / MEMBER_MEMORY)


@kernel
def _learn(
    all_smoothers: Records,
    tests: Records,
    calibrations: Records,
    member_errors: Floats,
    steps: Records,
    proposals: Records,
    seasonal: Ints,
    forecasters: Ints,
) -> None:
    scratch = np.empty(MODELS + SLOPED)
    for at in range(len(steps)):
        step = steps[at]
        smoothers, test, value = all_smoothers[step.row], tests[step.row], step.tame
        prefetch_state(all_smoothers, steps, at, all_smoothers.itemsize)
        prefetch_state(tests, steps, at, tests.itemsize)
        _learn_members(member_errors, step.row, proposals, at, forecasters)
        for scorer in seasonal:
            value -= proposals[scorer, at].season if math.isfinite(proposals[scorer, at].season) else 0.0
        for band in range(BANDS):
            if not 0 < test.age[band] <= SPANS[band]:
                continue
            if STRIDES[band] == 1 or test.age[band] % STRIDES[band] == 0:
                scale = max(test.scale[band], step.floor / 2)
                error = abs(backtest.score(test, band, step.time, value)) / scale
                tested = test.scored[band] * STRIDES[band] > SPANS[band]
                if band == CALIBRATED_BAND and tested:
                    _calibrate(calibrations[step.row], step, error)
                test.outliers[band] = test.outliers[band] + 1 if tested and error > CHANGE_ERROR else 0
                if test.outliers[band] == CHANGE_READINGS:
                    backtest.start_over(test, smoothers, step.count)
                    break
            test.age[band] += 1
        smooth(smoothers, step, value)
        needs_every_test = step.cadence > FAST_CADENCE or smoothers.count < SPANS[CALIBRATED_BAND]
        if needs_every_test or not 0 < test.age[1] <= SPANS[1]:
            backtest.renew(test, smoothers, scratch)


@kernel
def _calibrate(calibration: Record, step: Record, error: float) -> None:
    """Move each half-width towards the one that covers its share of errors. `error` is in mean errors."""
    hour = step.local // HOUR % 24
    usual = 1 + calibration.hours[hour]
    rate = min(step.cadence / HOUR, 1.0) / HOUR_MEMORY
    calibration.hours[hour] += rate * (min(max(error, 0.2), 8.0) - usual)
    for i in range(2):
        ratio = 1 + calibration.widths[i]
        missed = error > usual * ratio * INITIAL_WIDTHS[i]
        calibration.widths[i] = min(max(ratio * (1 + WIDTH_RATE * (missed - 1 + COVERAGES[i])), 0.5), 4) - 1


@kernel
def _extrapolate(
    all_smoothers: Records,
    tests: Records,
    calibrations: Records,
    ahead: Records,
    values: Floats,
    errors: Floats,
) -> None:
    """The smoothers' forecast and its mean error, both interpolated between the bands."""
    ranks, slopes, lines = np.empty(MODELS), np.empty(SLOPED), np.empty((BANDS, 3))
    for series in range(len(ahead)):
        row = ahead[series, 0].row
        smoothers, test = all_smoothers[row], tests[row]
        for line in range(SLOPED):
            slopes[line] = significant_slope(smoothers, line)
        growth, scale = 2.0, 0.0  # of the error from a band to the next; a random walk's, until it is known
        for band in range(BANDS):
            backtest.rank(test, band, ranks)
            lines[band, 0], lines[band, 1] = backtest.blend(smoothers, ranks, slopes)
            done = backtest.spans_done(test, band)
            if band == 0:
                scale = test.scale[0] * (1 + UNTESTED_WIDENING / max(done, 0.5))
            else:
                if done >= 1 and scale > 0:
                    seen = max(test.scale[band] * (1 + UNTESTED_WIDENING / (done + 3)) / scale, 1.0)
                    growth += (seen - growth) * (done / (done + 0.5) if seen < growth else 1.0)
                scale *= growth
                growth = min(growth, 4.0) if growth > STEADY else 1.0
            lines[band, 2] = scale
        for at in range(ahead.shape[1]):
            point = ahead[series, at]
            place = max(math.log(point.steps / (0.5 * SPANS[0])) / math.log(4), 0.0)
            band = min(int(place), BANDS - 2)
            share, elapsed = min(place - band, 1.0), point.time - smoothers.time
            near, far = (
                lines[band, 0] + lines[band, 1] * elapsed,
                lines[band + 1, 0] + lines[band + 1, 1] * elapsed,
            )
            values[series, at] = near + share * (far - near)
            error = lines[band, 2] + share * (lines[band + 1, 2] - lines[band, 2])
            beyond = growth ** (place - band - share) if share == 1 else 1.0  # the last band
            error *= beyond * (1 + calibrations[row].hours[point.local // HOUR % 24])
            errors[series, at] = max(error, point.floor / 2)


@kernel
def _add_members(
    calibrations: Records,
    member_errors: Floats,
    ahead: Records,
    forecasts: Floats,
    spreads: Floats,
    place: float,
    values: Floats,
    errors: Floats,
) -> None:
    """Average in the scorers' own forecasts, and turn the mean errors into half-widths of intervals."""
    for series in range(len(ahead)):
        row = ahead[series, 0].row
        inner = INITIAL_WIDTHS[0] * (1 + calibrations[row].widths[0])
        outer = max(INITIAL_WIDTHS[1] * (1 + calibrations[row].widths[1]), 1.2 * inner)
        half_width = inner * (outer / inner) ** place
        for at in range(ahead.shape[1]):
            total, pull, error = 1.0, 0.0, errors[series, at]
            errors[series, at] = 0.0
            for scorer in range(len(forecasts)):
                gap = forecasts[scorer, series, at] - values[series, at]
                own = spreads[scorer, series, at] * member_errors[row, scorer]
                if math.isfinite(gap) and own > 0 and ahead[series, at].steps <= MEMBER_HORIZON:
                    weight = min(error / own, 3.0) ** MEMBER_SHARPNESS
                    weight /= 1 + (ahead[series, at].steps / MEMBER_HALF_WEIGHT) ** 2
                    total, pull = total + weight, pull + weight * gap
                    errors[series, at] += weight * max(own, error / 2)
            values[series, at] += pull / total
            errors[series, at] = half_width * (error + errors[series, at]) / total
