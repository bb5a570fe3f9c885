"""The scale that every scorer's scores share: a score above 1 is anomalous."""

from typing import Literal

SENSITIVITIES = {"low": 1.3, "normal": 1.0, "high": 0.8}
"""The factor by which each `sensitivity` setting multiplies calibrated thresholds."""

CRITICAL = 3.2
"""The score from which an incident is critical.

Errors with a tail of x⁻⁴ pass it 100 times less often than they pass 1.
"""

ErrorStatistic = Literal[
    "instant",
    "relative",
    "quick",
    "local",
    "slow",
    "overshoot",
    "distance",
    "long_distance",
]
"""A statistic of a scorer's errors that gets a threshold of its own. docs/models.md describes each."""
