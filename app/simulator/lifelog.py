"""A wearable's log by the minute, with anomalies that stay within each signal's usual range."""

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.signal import lfilter

from offkilter.app.simulator.traffic import START
from offkilter.models.kernel import Floats, Ints
from offkilter.models.options import DAY, MINUTE

PER_DAY = DAY // MINUTE
SLEEPING, LYING, STANDING, WALKING, FAST_WALKING, RUNNING = range(6)

# By activity, in the order above.
CHANCE = (0, 0.3, 0.33, 0.23, 0.09, 0.05)  # of being the next one, by day
MINUTES = (0, 35, 25, 12, 12, 20)  # that it usually lasts
STEPS = (0, 0, 4, 80, 122, 162)
CALORIES = (1.0, 1.2, 1.7, 4.0, 6.2, 11.0)
HEART_RATE = (54, 64, 74, 96, 118, 152)
GSR = (0.6, 1.0, 1.3, 2.0, 3.2, 5.5)  # µS
SKIN_TEMP = (34.6, 33.6, 33.0, 32.4, 32.0, 31.4)

GAP = (300, 1100)
"""Minutes from one anomaly to the next."""


def lifelog(seed: int, days: int = 70, anomalies: bool = True) -> pl.DataFrame:
    """The same wearer, whatever the seed, with a `label` of 1 on anomalies.

    In an anomaly one signal behaves, for some minutes, just as it would in another activity: a racing
    heart at rest, a resting heart during exercise, sweat at rest, or steps that the body does not take.
    """
    random = np.random.default_rng(seed)
    activity = _schedule(random, days)
    count = len(activity)
    acts_as = {name: activity.copy() for name in ("heart_rate", "gsr", "steps")}
    label = np.zeros(count, np.int8)
    first = PER_DAY // 2
    while anomalies and (first := first + int(random.integers(*GAP))) < count:
        signal, exercising = [("heart_rate", False), ("heart_rate", True), ("gsr", False), ("steps", False)][
            random.choice(4, p=[0.45, 0.15, 0.2, 0.2])
        ]
        minutes = int(random.integers(5, 16))
        suits = activity[first:] >= FAST_WALKING if exercising else activity[first:] <= STANDING
        starts = np.flatnonzero(np.convolve(suits, np.ones(minutes), "valid") == minutes)
        if len(starts):
            first += int(starts[0])
            other = random.choice([LYING, STANDING] if exercising else [FAST_WALKING, RUNNING])
            acts_as[signal][first : first + minutes] = other
            label[first : first + minutes] = 1

    def noise(deviation: float, minutes: float = 0.0) -> Floats:
        return deviation * np.sqrt(1 + 2 * minutes) * _lag(np.r_[0, random.normal(size=count - 1)], minutes)

    effort = 1 + noise(0.03, 10) * (activity >= WALKING)
    steps = np.take(STEPS, acts_as["steps"]) * effort
    heart_rate = _lag(np.take(HEART_RATE, acts_as["heart_rate"]) * effort, 0.8) + noise(2, 200) + noise(1.8)
    gsr = _lag(np.take(GSR, acts_as["gsr"]), 2) * np.exp(noise(0.08, 120) + noise(0.02))
    return pl.DataFrame(
        {
            "time": pl.Series(START + MINUTE * np.arange(count)).cast(pl.Datetime("us", "UTC")),
            "heart_rate": heart_rate.round(),
            "steps": np.maximum(steps + noise(3) * (steps > 0), 0).round(),
            "gsr": gsr.round(2),
            "calories": (np.take(CALORIES, activity) * effort * (1 + noise(0.05))).round(1),
            "skin_temp": (_lag(np.take(SKIN_TEMP, activity), 12) + noise(0.25, 90) + noise(0.04)).round(1),
            "label": label,
        }
    )


def _lag(targets: Floats, minutes: float) -> Floats:
    """The body's response, which takes this long on average."""
    keep = minutes / (1 + minutes)
    return lfilter([1 - keep], [1, -keep], targets, zi=[keep * targets[0]])[0]


def _schedule(random: Generator, days: int) -> Ints:
    activity = np.full((days, PER_DAY), SLEEPING)
    for day in activity:
        minute, bedtime = int(random.normal(7 * 60, 30)), int(random.normal(23 * 60, 25))
        while minute < bedtime:
            doing = random.choice(len(CHANCE), p=CHANCE)
            end = minute + 1 + int(random.gamma(3, MINUTES[doing] / 3))
            day[minute : min(end, bedtime)], minute = doing, end
    return activity.ravel()
