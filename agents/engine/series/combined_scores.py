"""Combines the calibrated scores of an ensemble's scorers into one score and one band for each reading."""

import numpy as np

from offkilter.models.kernel import Floats, Ints, Records, kernel, record
from offkilter.models.prefetch import AHEAD, prefetch

GRADUAL_MEMORY = 10  # an anomaly is gradual if it shows in a mean of more errors than this,
STANDS_OUT = 4  # and the reading's own error is less than this many times that mean

COMBINED_SCORE = record(
    expected="f8",
    lower="f8",
    upper="f8",
    score="f8",
    baseline="f8",  # what the scorer with the highest score expected
    tolerance="f8",  # how far from the baseline would still have been normal
    season="f8",  # the part of the value that repeats, or 0
    top_scorer="i4",  # the index of the scorer with the highest score; -1 unless that is anomalous
    direction="i2",  # 1 or -1
    sustained="?",  # the anomaly is in the last few readings together, and not in this one alone
    gradual="?",  # it is in many readings together, and this one does not stand out from them
    is_drift="?",  # it is in the level that the series has crept to
)

LAST_SCORE = record(error="f4", below="f4", above="f4", score="f4")
"""One scorer's result for a series' last reading, kept for display.

`error` is the combined expected value less this scorer's. Where there is no combined one, the reading takes
its place. It is not always measured from the reading, since an outlier's error would lose the digits of a
float32.
"""


@kernel
def _find_best(results: Records, i: int, calibrated: Records, scale: float) -> tuple[float, int]:
    """The highest score of step `i`, and the scorer with the narrowest band. Each is -1 if there is none."""
    score, least_width, band = -1.0, np.inf, -1
    for j in range(len(results)):
        result = results[j, i]
        prefetch(result, AHEAD * results.itemsize)
        if scale != 1 and calibrated[j]:
            result.score /= scale
            result.below, result.above = result.below * scale, result.above * scale
        width = result.below + result.above
        band = j if width < least_width else band
        least_width = width if width < least_width else least_width
        score = result.score if result.score > score else score
    return score, band


@kernel
def combine_scores(
    steps: Records,
    proposals: Records,
    results: Records,
    calibrated: Records,
    measure_drift: Records,
    seasonal: Ints,
    threshold_scales: Floats,
    last_scores: Records,
    all_combined: Records,
) -> None:
    """Scale `results` to the rules' sensitivity, fill in `all_combined`, and update `last_scores`.

    The combined score is the highest of the scorers'. The band is the narrowest of theirs or, if the reading
    is anomalous, that of the scorer with the highest score.
    """
    for i in range(len(steps)):
        combined, row, value = all_combined[i], steps[i].row, steps[i].value
        (score, band), top = _find_best(results, i, calibrated, threshold_scales[i]), -1
        for j in range(len(results) if score > 1 else 0):
            top = j if top < 0 and results[j, i].score == score else top
        combined.season = 0.0
        for j in seasonal:
            combined.season = (
                proposals[j, i].season if np.isfinite(proposals[j, i].season) else combined.season
            )
        combined.top_scorer, combined.score = top, score if score >= 0 else np.nan
        combined.direction, combined.baseline, combined.tolerance = 1, np.nan, np.nan
        combined.sustained = combined.gradual = combined.is_drift = False
        if score > 1:
            result, expected = results[top, i], proposals[top, i].expected
            combined.direction, combined.sustained = 1 if result.size >= 0 else -1, result.memory > 1
            if np.isfinite(expected):
                combined.is_drift = measure_drift[top] and calibrated[top]
                # A scorer that has no band may measure its size from elsewhere, such as from a record.
                has_band = result.above < np.inf
                size = max(abs(result.size), 0.0 if has_band or combined.is_drift else abs(value - expected))
                combined.baseline, combined.tolerance = expected, size / score
                alike = abs(value - expected) < STANDS_OUT * size
                combined.gradual = combined.is_drift or (result.memory > GRADUAL_MEMORY and alike)
                band = top if has_band else band
            elif band >= 0 and calibrated[top]:
                combined.baseline, combined.sustained = proposals[band, i].expected, True
                combined.direction = 1 if value >= combined.baseline else -1
                combined.tolerance = (
                    results[band, i].above if combined.direction > 0 else results[band, i].below
                )
        combined.expected = combined.lower = combined.upper = np.nan
        if band >= 0:
            combined.expected = expected = proposals[band, i].expected
            prefetch(proposals[band, i], AHEAD * proposals.itemsize)
            combined.lower, combined.upper = (
                expected - results[band, i].below,
                expected + results[band, i].above,
            )
        if score > 1 and band != top and calibrated[top] and not combined.sustained:
            # The top scorer finds this very reading wrong, so another's band will not do.
            half = min(combined.tolerance, abs(value - combined.baseline) / np.sqrt(score))
            combined.expected = expected = combined.baseline
            combined.lower, combined.upper = expected - half, expected + half
        if i + 1 == len(steps) or steps[i + 1].row != row:  # or the next step would overwrite them
            base = combined.expected if np.isfinite(combined.expected) else value
            for j in range(len(proposals)):
                last, result = last_scores[row, j], results[j, i]
                last.score, last.below, last.above = result.score, result.below, result.above
                prefetch(proposals[j, i], AHEAD * proposals.itemsize)
                last.error = base - proposals[j, i].expected
