"""The straight line through a series' last few values, and whether its slope is more than noise."""

import numpy as np

from offkilter.models.kernel import Floats, Record, kernel, record

NOISE_MEMORY = 24  # windows that the usual variance is a mean of
NOISE_GROWTH = 9.0  # one window counts for at most this many times the usual variance

LINE = record(count="i8", variance="f8", level="f8", change="f8", strength="f8", large="f8")
"""A fitted line.

`level` is its newest point, and `change` its rise over the window. `strength` is that rise in standard
errors, and `large` is its size as a multiple of the least change that matters.
"""


@kernel
def extend(line: Record, window: Floats, value: float, floor: float, least: tuple[float, float]) -> bool:
    """Add a value and, once the window is full, fit by least squares. Returns whether it is full.

    strength = slope · √Σ(k − k̄)² / σ, with σ the larger of this window's scatter about the line and the
    usual one. So a lone spike, which scatters as much as it tilts, is no trend.
    """
    size = len(window)
    window[line.count % size] = value
    line.count += 1
    if line.count < size:
        return False
    middle, spread = (size - 1) / 2, size * (size * size - 1) / 12
    mean = slope = scatter = 0.0
    for k in range(size):
        mean += (window[(line.count + k) % size] - value) / size
        slope += (window[(line.count + k) % size] - value) * (k - middle) / spread
    for k in range(size):
        scatter += (window[(line.count + k) % size] - value - mean - slope * (k - middle)) ** 2 / (size - 2)
    line.level, line.change = value + mean + slope * middle, slope * (size - 1)
    line.strength = slope * np.sqrt(spread / max(scatter, line.variance, floor * floor))
    matters = max(least[0], least[1] * abs(line.level - line.change))
    line.large = abs(line.change) / matters if matters else np.inf
    fits = line.count - size + 1
    capped = min(scatter, NOISE_GROWTH * max(line.variance, floor * floor)) if fits > 1 else scatter
    line.variance += (capped - line.variance) / min(fits, NOISE_MEMORY)
    return True
