"""A running backtest of the smoothers, which gives their weights and the size of errors at each horizon.

Horizons are grouped into bands. Each band takes a snapshot of the smoothers' forecasts, scores it on the
readings that follow, and takes a new one after its span of readings.
"""

import math

import numpy as np

from offkilter.models.forecasting.smoothers import FLAT, MODELS, SLOPED, significant_slope
from offkilter.models.kernel import LARGEST, Floats, Record, kernel, record
from offkilter.models.vectors import load, load_like, store

SPANS = (2, 8, 32, 128, 512)  # readings that each band's snapshot is scored over
# Every nth reading is scored; n is odd, so that those scored cover every part of a cycle.
STRIDES = (1, 1, 1, 5, 17)
MEMORIES = (200.0, 400.0, 800.0, 300.0, 200.0)  # scored readings that each band's mean errors cover
BANDS = len(SPANS)
SHARPNESS = 16  # weight = 1 / error to this power
LINE_PENALTY = 1.2  # multiplies a line's error: it must beat a mean clearly, as it can go much further wrong
INHERITED = 5.0  # a band starts from the ranking of the next shorter one, which counts as this many spans
CHANGE_ERROR, CHANGE_READINGS = 10.0, 3  # so many mean errors, so many times in a row, are a change point
FIRST_LONG_BAND = 3  # a rare change point clears the errors from this band on; shorter ones soon forget
# Readings; change points that are closer together than this are part of the series' behaviour.
RARE_CHANGE = 1000

assert FLAT == SLOPED, "`score` takes the means and the lines as two vectors of one length"

BACKTEST = record(
    changed_at="i8",  # the series' count of readings at its last change point
    level=("f8", BANDS),  # the level and slope of the combined forecast
    slope=("f8", BANDS),
    since=("i8", BANDS),  # when the snapshot was taken
    scale=("f4", BANDS),  # the combined forecast's mean absolute error
    scored=("i4", BANDS),
    age=("i2", BANDS),  # readings since the snapshot was taken
    outliers=("i2", BANDS),  # errors in a row above `CHANGE_ERROR`
    levels=("f4", (BANDS, MODELS)),  # each smoother's level, less `level`
    slopes=("f4", (BANDS, SLOPED)),
    losses=("f4", (BANDS, MODELS)),  # each smoother's mean absolute error
)


@kernel
def score(test: Record, band: int, time: int, value: float) -> float:
    """Score a band's forecasts on a reading, and return the error of their combination."""
    elapsed, rise = time - test.since[band], value - test.level[band]
    test.scored[band] = min(test.scored[band] + 1, 1 << 30)
    rate = 1 / min((test.scored[band] + 1) / 2, MEMORIES[band])  # early errors are forgotten sooner
    near, pace, later = np.float32(min(max(rise, -LARGEST), LARGEST)), np.float32(rate), np.float32(elapsed)
    for half in range(2):  # the means, then the lines
        line = 2 * band + half
        miss = near - load_like(test.levels, line, test.slopes)
        if half:
            miss = miss - load(test.slopes, band) * later
        loss = load_like(test.losses, line, test.slopes)
        store(test.losses, line, loss + pace * (min(max(miss, 0 - miss), LARGEST) - loss))
    error = rise - test.slope[band] * elapsed
    test.scale[band] += rate * (abs(error) - test.scale[band])
    return error


@kernel
def start_over(test: Record, smoothers: Record, count: int) -> None:
    """At a change point, restart the lines and, if such changes are rare, the long bands' errors."""
    is_rare = test.changed_at == 0 or count - test.changed_at > RARE_CHANGE
    test.changed_at, smoothers.count = count, 0
    for band in range(BANDS):
        test.outliers[band] = 0
        if is_rare and band >= FIRST_LONG_BAND:
            test.age[band] = test.scored[band] = 0
        elif band < FIRST_LONG_BAND:
            test.age[band] = SPANS[band] + 1


@kernel
def spans_done(test: Record, band: int) -> float:
    return test.scored[band] * STRIDES[band] / SPANS[band]


@kernel
def rank(test: Record, band: int, ranks: Floats) -> None:
    """Set `ranks` to each smoother's error as a ratio to the smallest.

    On entry it holds the next shorter band's ratios, which count for more the less this band has been tested.
    """
    least, done = math.inf, spans_done(test, band)
    for i in range(MODELS):
        least = min(least, test.losses[band, i] + 1e-37)
    share = done / (done + INHERITED) if done >= 1 else 0.0
    for i in range(MODELS):
        ratio = (test.losses[band, i] + 1e-37) / least * (LINE_PENALTY if i >= FLAT else 1.0)
        ranks[i] = ranks[i] + share * (ratio - ranks[i]) if band else ratio


@kernel
def blend(smoothers: Record, ranks: Floats, slopes: Floats) -> tuple[float, float]:
    """The weighted mean level and slope of the smoothers."""
    least = math.inf
    for i in range(MODELS):
        least = min(least, ranks[i])
    total = level = slope = 0.0
    for i in range(MODELS):
        weight = (least / ranks[i]) ** SHARPNESS
        total += weight
        level += weight * (smoothers.levels[i] - smoothers.levels[0])
        slope += weight * slopes[i - FLAT] if i >= FLAT else 0.0
    return smoothers.levels[0] + level / total, slope / total


@kernel
def renew(test: Record, smoothers: Record, scratch: Floats) -> None:
    """Take a new snapshot for each band whose span is over."""
    ranks, slopes, ranked = scratch[:MODELS], scratch[MODELS:], 0
    for band in range(BANDS):
        if 0 < test.age[band] <= SPANS[band] or (smoothers.count < SPANS[band] // 2 and not test.age[band]):
            continue
        if ranked == 0:
            for line in range(SLOPED):
                slopes[line] = significant_slope(smoothers, line)
        while ranked <= band:
            rank(test, ranked, ranks)
            ranked += 1
        test.level[band], test.slope[band] = blend(smoothers, ranks, slopes)
        test.since[band], test.age[band] = smoothers.time, 1
        for i in range(MODELS):
            test.levels[band, i] = min(max(smoothers.levels[i] - test.level[band], -LARGEST), LARGEST)
        for line in range(SLOPED):
            test.slopes[band, line] = min(max(slopes[line], -LARGEST), LARGEST)
