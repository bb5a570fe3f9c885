"""Generated signals of the shapes that sensors and services make, for pre-training."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from offkilter.models.kernel import Floats, Records
from offkilter.models.scorer import STEP


def as_steps(values: Floats, floor: float = 1e-6) -> Records:
    steps = np.zeros(len(values), STEP)
    steps["count"] = np.arange(len(values))
    steps["value"] = steps["tame"] = values
    steps["floor"] = floor
    return steps


def signal(random: Generator, length: int) -> Floats:
    """A few sources of movement, added together and then measured by an imperfect sensor."""
    parts = [
        _unit(source(random, length)) * _between(random, least, most)
        for source, chance, least, most in (
            (_noise, 0.85, 0.05, 1),
            (_wander, 0.6, 0.1, 5),
            (_cycle, 0.55, 0.3, 10),
            (_cycle, 0.1, 0.2, 2),
            (_levels, 0.2, 0.5, 8),
            (_bursts, 0.25, 0.2, 5),
            (_ramp, 0.15, 0.5, 20),
        )
        if random.random() < chance
    ]
    values = _unit(np.sum(parts, axis=0) if parts else _wander(random, length))
    return _measured(random, values) * random.choice([-1, 1], p=[0.25, 0.75])


def _between(random: Generator, least: float, most: float) -> float:
    return float(np.exp(random.uniform(np.log(least), np.log(most))))


def _unit(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() or 1)


def _smooth(values: Floats, readings: float) -> Floats:
    return lfilter([1], [1, -np.exp(-1 / readings)], values)


def _shocks(random: Generator, length: int) -> Floats:
    shocks = random.standard_t(random.choice([3, 5, 10, 100, 100]), length)
    if random.random() < 0.3:  # calm and rough spells
        shocks *= np.exp(random.uniform(0.2, 0.9) * _unit(_smooth(random.normal(size=length), 30)))
    return shocks


def _noise(random: Generator, length: int) -> Floats:
    if random.random() < 0.65:
        return _shocks(random, length)
    first, second = random.uniform(-0.6, 0.9), random.uniform(-0.6, 0.5)  # partial autocorrelations
    return lfilter(
        [1, random.uniform(-0.6, 0.8)], [1, -first * (1 - second), -second], _shocks(random, length)
    )


def _wander(random: Generator, length: int) -> Floats:
    values = _smooth(_shocks(random, length), _between(random, 2, 2000))
    return _smooth(values, _between(random, 0.5, 30)) if random.random() < 0.4 else values


def _cycle(random: Generator, length: int) -> Floats:
    """Periods that clocks and calendars make are the likeliest."""
    usual = random.choice([2, 3, 4, 5, 6, 7, 10, 12, 24, 24, 24, 24, 48, 96, 144, 288])
    period = usual if random.random() < 0.5 else _between(random, 4, 1500)
    phase = (np.arange(length) / period + random.random()) % 1
    shape = random.random()
    if shape < 0.7:
        harmonics = np.arange(1, random.integers(2, 7))[:, None]
        sizes = random.normal(size=harmonics.shape) / harmonics ** random.uniform(1, 2.5)
        values = (sizes * np.sin(2 * np.pi * (harmonics * phase + random.random(harmonics.shape)))).sum(0)
    elif shape < 0.9:  # a machine that switches on and off
        values = _smooth(
            np.where(phase < random.uniform(0.05, 0.6), 1.0, 0.0), _between(random, 0.1, 1 + period / 4)
        )
    else:  # a tank that fills and is emptied
        values = phase
    return _unit(values) * (1 + random.uniform(0, 0.3) * _unit(_smooth(random.normal(size=length), 100)))


def _levels(random: Generator, length: int) -> Floats:
    jumps = random.normal(size=length) * (random.random(length) < _between(random, 0.002, 0.05))
    return _smooth(jumps.cumsum(), _between(random, 0.1, 4))


def _bursts(random: Generator, length: int) -> Floats:
    starts = random.lognormal(size=length) * (random.random(length) < _between(random, 0.003, 0.15))
    return _smooth(starts, _between(random, 0.1, 4))


def _ramp(random: Generator, length: int) -> Floats:
    return np.exp(np.linspace(0, random.uniform(-3, 3), length)) * random.choice([-1, 1])


def _measured(random: Generator, values: Floats) -> Floats:
    sensor = random.random()
    if sensor < 0.12:  # noise in proportion to the level
        return np.exp(random.uniform(0.2, 1) * values.clip(-6, 6))
    if sensor < 0.24:  # counts
        return 1.0 * random.poisson(_between(random, 0.1, 300) * np.exp(0.6 * values.clip(-6, 6)))
    if sensor < 0.34:  # coarse resolution
        return np.round(values * _between(random, 0.7, 15))
    if sensor < 0.40:  # rests at a bound
        return np.maximum(values, random.uniform(-1, 1))
    if sensor < 0.44:  # repeats its last value between updates
        fresh = random.random(len(values)) < random.uniform(0.1, 0.8)
        return values[np.maximum.accumulate(np.arange(len(values)) * fresh)]
    return values
