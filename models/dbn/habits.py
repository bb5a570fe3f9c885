"""Tolerates excursions that are part of a device's routine, such as a freezer's defrost.

A habit is an excursion of a metric's error that has come several times. It is tolerated only for about as
long, and as far, as it usually goes, so a fault that is larger or lasts longer is still reported.
"""

from offkilter.models.dbn.monitor import ALARM_ROWS, RELEASE
from offkilter.models.kernel import LARGEST, Record, kernel, record

VISITS = 6  # excursions that make a habit; a long fault that has come five times is still reported
BRIEF_VISITS, BRIEF_ROWS = 3, 50  # fewer will do, of excursions that end by themselves this soon
MARGIN = 2.0  # times the size that so many excursions have reached, and the length that half of them have
MOST_ROWS = 30_000  # of a length, so that it fits in two bytes

HABITS = record(
    sizes=("f4", VISITS),  # of the largest excursions so far, largest first; they fade
    lengths=("i2", VISITS),  # of the same ones, in rows
    size="f4",  # the highest of the open excursion
    length="i2",
    is_unusual="?",  # it has gone past the habit
    excused="f4",  # the last error, if it was large but allowed because the network was extrapolating
)


@kernel
def _remember(habits: Record) -> None:
    size, length = habits.size, habits.length
    for place in range(VISITS):
        if size > habits.sizes[place]:
            habits.sizes[place], size = size, habits.sizes[place]
            habits.lengths[place], length = length, habits.lengths[place]


@kernel
def _is_past_habit(habits: Record) -> bool:
    as_long = brief = 0
    for place in range(VISITS):
        if MARGIN * habits.lengths[place] > habits.length:
            as_long += 1
            brief += habits.lengths[place] <= BRIEF_ROWS and MARGIN * habits.sizes[place] > habits.size
    return brief < BRIEF_VISITS and (habits.size >= MARGIN * habits.sizes[-1] or 2 * as_long < VISITS)


@kernel
def is_habitual(habits: Record, monitor: Record) -> bool:
    """Follow the monitor for one row. Returns whether it is in an excursion like those that keep coming.

    An excused error counts too. Its excuse ends once the network's range has grown to take in the routine.
    """
    if monitor.alarm_rows or monitor.ratio > RELEASE or habits.excused:
        habits.size = min(max(monitor.size, habits.excused, habits.size), LARGEST)
        habits.length = min(habits.length + (monitor.calm == 0 or habits.excused > 0), MOST_ROWS)
        # An alarm outlasts its errors by some rows, and those are no reason to report it.
        habits.is_unusual |= monitor.over > 0 and _is_past_habit(habits)
        return habits.sizes[BRIEF_VISITS - 1] > 0 and not habits.is_unusual
    if habits.length >= ALARM_ROWS:
        _remember(habits)
    habits.size, habits.length, habits.is_unusual = 0.0, 0, False
    return False


@kernel
def fade(habits: Record, kept: float) -> None:
    for place in range(VISITS):
        habits.sizes[place] *= kept
