"""A running backtest of the smoothers, which gives their weights and the size of errors at each horizon.

Each band of horizons takes the smoothers' forecasts as they stand, scores them on the readings that
follow, and takes new ones when its span is over.
"""

import math

import numpy as np

from offkilter.models.forecasting.smoothers import FLAT, MODELS, SLOPED, sure_slope
from offkilter.models.kernel import LARGEST, Floats, Record, kernel, record

SPANS = (2, 8, 32, 128, 512)  # readings
STRIDES = (1, 1, 1, 5, 17)  # between those scored; odd, so that they meet every part of a cycle
MEMORIES = (200.0, 400.0, 800.0, 300.0, 200.0)  # readings scored
BANDS = len(SPANS)
SHARPNESS = 16  # weight = 1 / error to this power
LINE_HANDICAP = 1.2  # times its error: a line must beat a mean clearly, as it can go much further wrong
INHERITED = 5.0  # spans of its own that the next shorter band's evidence is worth to a band
UPSET, UPSET_READINGS = 10.0, 3  # mean errors, so many times in a row, that mean the series has changed
FORGETFUL = 3  # the first band that a rare upset clears; shorter ones soon forget by themselves
RARE = 1000  # readings; upsets that are closer together are part of what is to be expected

BACKTEST = record(
    upset_at="i8",  # the series' count of readings at its last upset
    anchor=("f8", BANDS),  # the combined forecast's level
    drift=("f8", BANDS),  # and its slope
    since=("i8", BANDS),
    scale=("f4", BANDS),  # its mean absolute error
    scored=("i4", BANDS),
    age=("i2", BANDS),  # readings since the forecasts were taken
    upsets=("i2", BANDS),
    levels=("f4", (BANDS, MODELS)),  # less `anchor`
    slopes=("f4", (BANDS, SLOPED)),
    losses=("f4", (BANDS, MODELS)),
)


@kernel
def score(test: Record, band: int, time: int, value: float) -> float:
    """Score a band's forecasts on a reading, and return the error of their combination."""
    elapsed, rise = time - test.since[band], value - test.anchor[band]
    test.scored[band] = min(test.scored[band] + 1, 1 << 30)
    rate = 1 / min((test.scored[band] + 1) / 2, MEMORIES[band])  # early errors are forgotten sooner
    near, pace, later = np.float32(min(max(rise, -LARGEST), LARGEST)), np.float32(rate), np.float32(elapsed)
    for i in range(FLAT):
        test.losses[band, i] += pace * (abs(near - test.levels[band, i]) - test.losses[band, i])
    for i in range(FLAT, MODELS):
        miss = abs(near - test.levels[band, i] - test.slopes[band, i - FLAT] * later)
        test.losses[band, i] += pace * (min(miss, np.float32(LARGEST)) - test.losses[band, i])
    error = rise - test.drift[band] * elapsed
    test.scale[band] += rate * (abs(error) - test.scale[band])
    return error


@kernel
def start_over(test: Record, smoothers: Record, count: int) -> None:
    """After an upset, the past no longer tells where the series is going, nor how far to trust that."""
    is_rare = test.upset_at == 0 or count - test.upset_at > RARE
    test.upset_at, smoothers.count = count, 0
    for band in range(BANDS):
        test.upsets[band] = 0
        if is_rare and band >= FORGETFUL:
            test.age[band] = test.scored[band] = 0
        elif band < FORGETFUL:
            test.age[band] = SPANS[band] + 1


@kernel
def spans_done(test: Record, band: int) -> float:
    return test.scored[band] * STRIDES[band] / SPANS[band]


@kernel
def rank(test: Record, band: int, ranks: Floats) -> None:
    """Bring each smoother's error, as a ratio to the least, from the next shorter band to this one."""
    least, done = math.inf, spans_done(test, band)
    for i in range(MODELS):
        least = min(least, test.losses[band, i] + 1e-37)
    share = done / (done + INHERITED) if done >= 1 else 0.0
    for i in range(MODELS):
        ratio = (test.losses[band, i] + 1e-37) / least * (LINE_HANDICAP if i >= FLAT else 1.0)
        ranks[i] = ranks[i] + share * (ratio - ranks[i]) if band else ratio


@kernel
def blend(smoothers: Record, ranks: Floats, slopes: Floats) -> tuple[float, float]:
    """The level and slope of the smoothers together."""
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
    """Take new forecasts for the bands whose span is over."""
    ranks, slopes, ranked = scratch[:MODELS], scratch[MODELS:], 0
    for band in range(BANDS):
        if 0 < test.age[band] <= SPANS[band] or (smoothers.count < SPANS[band] // 2 and not test.age[band]):
            continue
        if ranked == 0:
            for line in range(SLOPED):
                slopes[line] = sure_slope(smoothers, line)
        while ranked <= band:
            rank(test, ranked, ranks)
            ranked += 1
        test.anchor[band], test.drift[band] = blend(smoothers, ranks, slopes)
        test.since[band], test.age[band] = smoothers.time, 1
        for i in range(MODELS):
            test.levels[band, i] = min(max(smoothers.levels[i] - test.anchor[band], -LARGEST), LARGEST)
        for line in range(SLOPED):
            test.slopes[band, line] = min(max(slopes[line], -LARGEST), LARGEST)
