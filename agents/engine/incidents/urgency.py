"""An anomaly that goes on getting worse is urgent, however low its score.

The scorers follow a steady climb, so no one reading of a thawing freezer is far out. It is critical because
it is further from its old level at each of several checks in a row.
"""

from offkilter.models.kernel import Record, kernel, record
from offkilter.models.options import DAY, HOUR, MINUTE

CHECK_GAP, CHECKS = 10 * MINUTE, 3
SLOWEST = 15 * MINUTE  # cadence; three slower readings in a row may be no more than the daily cycle
# An anomaly has worsened if it has moved on by this share of its distance, and by so many of its mean moves.
GROWTH, MOVES = 0.025, 0.5
MOVE_MEMORY = 16  # readings
LEAST_SHARE = 0.05  # of the series' range; a smaller distance is never urgent
LEAST_AGE = DAY  # until then, a long climb may be the series' first morning
LEVEL_MEMORY, LEVEL_MOVES = 3 * HOUR, 5.0  # of a new normal's level, and the mean moves that are its noise
RECOVERY_TIME = DAY  # after an urgent anomaly, in which a move the other way is its repair

COURSE = record(
    checked="?",  # the open anomaly has had a check
    was_abnormal="?",  # some reading since the last check was, so the climb is not just the daily one
    worsenings="i1",  # checks in a row that found it worse; it stays at CHECKS once it is there
    lulls="i1",  # checks in a row that did not, up to CHECKS
    urgent_direction="i1",  # of the last anomaly that was urgent,
    urgent_at="i8",  # and its last check
    checked_at="i8",
    distance="f8",  # at that check
    level="f8",  # after it has ended as a new normal: a slow average of the value
    move="f8",  # the recent mean change from one reading to the next
)


@kernel
def clear(course: Record) -> None:
    course.checked, course.worsenings = False, 0


@kernel
def is_urgent(course: Record) -> bool:
    return course.worsenings >= CHECKS


@kernel
def follow(
    course: Record, step: Record, direction: int, distance: float, move: float, is_abnormal: bool
) -> bool:
    """Take a reading of an anomaly whose peak is this far from the old level, and `move` from the last one.

    It `is_abnormal` if it is anomalous or outside the series' range. Returns whether the anomaly is still
    getting worse, and so cannot be a new normal yet.
    """
    course.move += (move - course.move) / MOVE_MEMORY if course.checked else -course.move
    if step.cadence > SLOWEST or step.count * step.cadence < LEAST_AGE or not distance > 0:
        return False
    if direction == -course.urgent_direction and step.time - course.urgent_at < RECOVERY_TIME:
        return False
    is_worse = course.checked and distance - course.distance > max(GROWTH * distance, MOVES * course.move)
    course.was_abnormal = is_abnormal or (course.was_abnormal and course.checked)
    is_worse = is_worse and course.was_abnormal and distance > LEAST_SHARE * (step.high - step.low)
    if not course.checked or step.time - course.checked_at >= CHECK_GAP:
        course.lulls = 0 if is_worse else min(course.lulls + 1, CHECKS)
        if not is_urgent(course):
            course.worsenings = course.worsenings + 1 if is_worse else 0
        if is_urgent(course):
            course.urgent_direction, course.urgent_at = direction, step.time
        course.was_abnormal = False
        course.checked, course.checked_at, course.distance = True, step.time, distance
    return is_worse or (course.worsenings > 0 and course.lulls < CHECKS)


@kernel
def lead_on_level(course: Record, step: Record, direction: int, move: float) -> float:
    """How far a reading is past the new normal at which an anomaly ended, or 0 if it is within its noise.

    The slow scorers go on firing at a new level, and are ignored. That must not hide a fresh climb from it.
    """
    ahead = direction * (step.value - course.level)
    course.level += (step.value - course.level) * min(step.cadence / LEVEL_MEMORY, 1.0)
    course.move += (move - course.move) / MOVE_MEMORY
    is_known = course.checked and step.cadence <= SLOWEST
    return ahead if is_known and ahead > LEVEL_MOVES * course.move else 0.0
