"""Writes numbers and durations for people, as in an incident's summary or a command's output."""

import math

from offkilter.models.options import DAY, HOUR, MINUTE, SECOND


def number(value: float, precision: float = math.inf) -> str:
    """Three significant digits, or as many as tell apart values that differ by `precision`."""
    digits = 3
    if 0 < precision < abs(value):
        digits = min(max(digits, math.ceil(math.log10(abs(value)) - math.log10(precision)) + 2), 15)
    whole = len(f"{abs(value):.0f}")
    return f"{value:.{max(digits, whole) if whole <= 12 else digits}g}"


def span(micros: float, decimals: int = 0) -> str:
    """A duration such as "90 min", in the largest unit of which it holds at least two.

    Seconds get three significant digits. Larger units are rounded to `decimals` places.
    """
    for unit, name in (DAY, "d"), (HOUR, "h"), (MINUTE, "min"):
        if micros >= 2 * unit:
            return f"{round(micros / unit, decimals):g} {name}"
    return f"{micros / SECOND:.3g} s"
