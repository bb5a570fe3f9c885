"""An extra input of the multivariate LSTMs, `llad` and `lstm_mv`, on data from a fitness tracker.

It says what the wearer is doing, from steps a minute, heart rate and the time of day. A heart rate that is
normal in running is not in sleep.
"""

import numpy as np

from offkilter.models.kernel import Floats, Ints
from offkilter.models.options import DAY, HOUR, Options

ACTIVITIES = ("sleeping", "lying", "standing", "walking", "fast walking", "running")
PACES = (1, 20, 110, 140)
"""Steps a minute from which the wearer is standing, walking, walking fast and running."""
NIGHT = (22 * HOUR, 8 * HOUR)


class Wearable(Options):
    """Globs of the metrics that the activity is derived from."""

    steps: str = "steps"
    """Steps a minute."""
    heart_rate: str = "heart?rate"
    """Beats a minute."""


def derive_activity(steps: Floats, heart_rate: Floats, local: Ints, calm: float) -> Ints:
    """Indices into `ACTIVITIES`. With no steps and a heart rate up to `calm`: lying, or asleep at night."""
    pace = np.searchsorted(PACES, np.nan_to_num(steps), "right")
    night = (local % DAY >= NIGHT[0]) | (local % DAY < NIGHT[1])
    still = np.where(heart_rate > calm, ACTIVITIES.index("standing"), np.where(night, 0, 1))
    return np.where(pace > 0, pace + 1, still)
