"""The statistics of a scorer's errors. Their definitions are chosen, and their limits are fitted."""

import math
from typing import Any, NamedTuple

import numpy as np

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.calibration.tail_statistics import NOISE, TAIL
from offkilter.models.kernel import record

# The state of each kind of statistic. Each begins with its tail.
OF_ERROR = record(tail=TAIL, noise=NOISE)
OF_MEAN = record(tail=TAIL, mean="f4", scored_mean="f4")
OF_STRETCH = record(tail=TAIL)


class Statistic(NamedTuple):
    """A moving mean of errors."""

    memory: float
    """The number of readings that the error is averaged over."""
    resolutions: float
    """The lowest limit, in steps of the sensor's resolution, so that one step is never anomalous."""
    clip_spreads: float = math.inf
    """Each error is clipped to this many spreads, so that one outlier cannot look like a run of errors."""
    tracks_noise: bool = False
    """The statistic is one reading's error, whose moments show whether it is Gaussian noise."""
    relative: bool = False
    """Each error is divided by the scorer's spread at that moment, which compares it with recent errors."""
    of_stretch: bool = False
    """The scorer's surprise is already that of a stretch of readings, and is taken as it is. There is no
    band, and the season explains none of it."""
    every: int = 1
    """It is learnt from one reading in so many. A slow statistic would otherwise set a record, and have that
    raise its limit, within one fault."""

    @property
    def state(self) -> np.dtype[Any]:
        if self.tracks_noise:
            return OF_ERROR
        return OF_STRETCH if self.of_stretch else OF_MEAN


STATISTICS: dict[ErrorStatistic, Statistic] = {
    # The error of one reading. Four steps allow for counts, which are skewed.
    "instant": Statistic(1, 4.0, tracks_noise=True),
    # The same, relative to the scorer's spread, for a scorer that knows when it is unsure.
    "relative": Statistic(1, 4.0, clip_spreads=50.0, relative=True),
    # The mean of a few errors. Heavy-tailed noise seldom gives several large errors of one sign in a row.
    "quick": Statistic(4, 1.5),
    # The same, relative to the last few dozen errors, so that a rough past does not hide an anomaly.
    "local": Statistic(4, 1.5, clip_spreads=10.0, relative=True),
    # The mean of many errors, which shows a small error that lasts.
    "slow": Statistic(20, 1.05),
    # How far a running statistic is outside its envelope.
    "overshoot": Statistic(4, 1.05, relative=True, of_stretch=True),
    # How far the latest stretch is from earlier ones: of a few readings, or of a few hundred.
    "distance": Statistic(1, 1.05, of_stretch=True, every=2),
    "long_distance": Statistic(1, 1.05, of_stretch=True, every=12),
}
