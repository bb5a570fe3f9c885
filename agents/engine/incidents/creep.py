"""A drift is one incident for as long as it goes on, though the scorers soon come to expect each new level.

So it is measured from where it began: a leak that has doubled a process's memory is worse than at its start.
"""

from offkilter.models.clipping import clip
from offkilter.models.kernel import LARGEST, Record, kernel, record
from offkilter.models.options import DAY
from offkilter.models.scorers.drift import SMOOTHING

# Distances are in units of the one at which the anomaly was found to be creeping.
NEAR = 0.5  # a drift has recovered when it has stayed nearer than this for `SMOOTHING` readings
# It has come to rest when its mean distance has not grown by `GROWTH` in the longer of these.
GROWTH, PAUSE, PAUSE_READINGS = 0.1, DAY, 200
MOST_SHARE = 0.25  # of that mean, or one unit, by which a reading counts as off it; so a spike is no growth

CREEP = record(
    origin="f8",
    unit="f8",  # signed; 0 unless a drift is being followed
    grew_at="i8",
    distance="f4",  # a running mean
    furthest="f4",  # that at `grew_at`
    near="i4",
)


@kernel
def begin(creep: Record, step: Record, origin: float, unit: float) -> None:
    creep.origin, creep.unit, creep.grew_at, creep.near = origin, unit, step.time, 0
    creep.distance = creep.furthest = 1.0


@kernel
def follow(creep: Record, step: Record) -> None:
    distance = clip((step.tame - creep.origin) / creep.unit, LARGEST)
    creep.distance += clip(distance - creep.distance, max(MOST_SHARE * creep.distance, 1.0)) / SMOOTHING
    creep.near = creep.near + 1 if min(distance, creep.distance) < NEAR else 0
    if creep.near == SMOOTHING:
        creep.unit = 0.0
    elif creep.distance > creep.furthest + GROWTH:
        creep.furthest, creep.grew_at = creep.distance, step.time


@kernel
def goes_on(creep: Record, step: Record) -> bool:
    return creep.unit != 0 and step.time - creep.grew_at < max(PAUSE, PAUSE_READINGS * step.cadence)
