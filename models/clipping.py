"""Kernels that limit how much one value can count. They take vectors too."""

from offkilter.models.kernel import kernel


@kernel
def clip(value: float, limit: float) -> float:
    """The value, held within ±limit."""
    return min(max(value, 0 - limit), limit)


@kernel
def cap_by_latest(mean: float, error: float) -> float:
    """A moving mean of errors, held between 0 and twice the latest error.

    The mean stays large for a while after an anomaly has ended, and would otherwise still be reported.
    """
    return min(max(mean, min(2 * error, 0.0)), max(2 * error, 0.0))
