"""Road traffic of the kind that Amarendra et al. (2025) describe, with its anomalies labelled."""

import numpy as np
import polars as pl
from numpy.random import Generator

from offkilter.models.kernel import Floats
from offkilter.models.options import DAY, MINUTE

START = 1_799_020_800_000_000  # µs: Monday 4 January 2027, 00:00 UTC
STEP = 15 * MINUTE
PER_DAY = DAY // STEP
CALM_DAYS = 7
"""With no anomalies, at the start."""
GAP = (100, 900)
"""Readings from one anomaly to the next."""
SIZE = (8, 30)
"""Of an anomaly, in standard deviations of the noise. The daily cycle spans about 50."""
DRIFT_DAYS = 3


def traffic(seed: int, weeks: int = 16) -> pl.DataFrame:
    """One road's `vehicles` in each quarter of an hour, with a `label` of 1 on anomalies.

    Halfway comes concept drift, which is not labelled: the level, the rush hours, the weekend and the
    noise all change for good.
    """
    random = np.random.default_rng(seed)
    days = np.arange(weeks * 7 * PER_DAY) / PER_DAY
    drifted = np.clip((days - weeks * 7 / 2) / DRIFT_DAYS, 0, 1)
    earlier = _week(random, days)
    later = _week(random, days + random.choice([-1, 1]) * random.uniform(1, 3) / 24) * random.uniform(
        1.2, 1.6
    )
    trend = 1 + random.uniform(-0.001, 0.002) * days + 0.1 * np.expm1(random.uniform(0.002, 0.01) * days)
    level = random.uniform(500, 2000)
    clean = level * trend * ((1 - drifted) * earlier + drifted * later)
    noise = level * random.uniform(0.015, 0.025) * (1 + 0.5 * drifted)

    label = np.zeros(len(days), np.int8)
    first = CALM_DAYS * PER_DAY
    values = clean.copy()
    while (first := first + int(random.integers(*GAP))) < len(days) - PER_DAY:
        span = slice(first, first + int(random.integers(1, 5)))
        values[span] += _departure(random, clean[first - PER_DAY : first + 1], noise[first])
        label[span] = 1
    return pl.DataFrame(
        {
            "time": pl.Series(START + STEP * np.arange(len(days))).cast(pl.Datetime("us", "UTC")),
            "vehicles": np.maximum(random.normal(values, noise), 0).round(),
            "label": label,
        }
    )


def _week(random: Generator, days: Floats) -> Floats:
    """A daytime swell with two rush hours, which are lower at the weekend."""

    def peak(hour: float, sharpness: float) -> Floats:
        return np.exp(sharpness * (np.cos(2 * np.pi * (days - hour / 24)) - 1))

    rush = sum(random.uniform(0.3, 0.5) * peak(hour + random.uniform(-0.5, 0.5), 5) for hour in (8, 17.5))
    weekend = np.interp(days % 7, [0, 0.15, 5, 5.15, 7], [1, 0, 0, 1, 1])
    return 0.45 + 0.7 * peak(13, 1) + rush * (1 - random.uniform(0.5, 0.9) * weekend)


def _departure(random: Generator, last_day: Floats, noise: float) -> float:
    """A spike, a dip, or a contextual outlier: a value that was normal at another hour of the last day."""
    size = noise * np.exp(random.uniform(*np.log(SIZE)))
    others = last_day - last_day[-1]
    others = others[(abs(others) >= SIZE[0] * noise) & (abs(others) <= SIZE[1] * noise)]
    kind = random.choice(["spike", "dip", "contextual"])
    if kind == "contextual" and len(others):
        return random.choice(others)
    return -size if kind == "dip" and size < last_day[-1] else size
