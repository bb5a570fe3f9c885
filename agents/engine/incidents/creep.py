"""A drift is one incident for as long as it goes on, though the scorers soon come to expect each new level.

So it is measured from where it began: a leak that has doubled a process's memory is worse than at its start.
"""

from offkilter.models.kernel import LARGEST, Record, kernel, record
from offkilter.models.options import DAY
from offkilter.models.scorers.drift import SMOOTHING

# Distances are in tolerances, which are the distance that scored 1 when the drift began.
NEAR = 0.5  # it has recovered if the mean distance is less, or each of the readings in that mean
GROWTH = 0.1  # by which the mean distance must grow,
PAUSE, PAUSE_READINGS = DAY, 200  # within the longer of these, or the drift has come to rest

CREEP = record(
    origin="f8",
    grew_at="i8",
    distance="f4",  # a running mean; 0 unless a drift is being followed
    furthest="f4",  # that at `grew_at`
    near="i4",
)


@kernel
def begin(creep: Record, step: Record, origin: float, is_drift: bool) -> None:
    creep.origin, creep.grew_at, creep.near = origin, step.time, 0
    creep.distance = creep.furthest = is_drift


@kernel
def follow(creep: Record, step: Record, direction: int, tolerance: float) -> None:
    distance = min(direction * (step.tame - creep.origin) / tolerance, LARGEST)
    creep.distance += (distance - creep.distance) / SMOOTHING
    creep.near = creep.near + 1 if distance < NEAR else 0
    if creep.distance < NEAR or creep.near == SMOOTHING:
        creep.distance = 0.0
    elif creep.distance > creep.furthest + GROWTH:
        creep.furthest, creep.grew_at = creep.distance, step.time


@kernel
def _pauses_since_growth(creep: Record, step: Record) -> float:
    return (step.time - creep.grew_at) / max(PAUSE, PAUSE_READINGS * step.cadence)


@kernel
def goes_on(creep: Record, step: Record) -> bool:
    return creep.distance > 0 and _pauses_since_growth(creep, step) < 1


@kernel
def is_recent(creep: Record, step: Record) -> bool:
    """Whether the last anomaly was a drift so lately that the scorer may take its repair for another."""
    return creep.furthest > 1 + GROWTH and _pauses_since_growth(creep, step) < 2
