"""The way back from a fault is no new anomaly, though the scorers have by then come to expect the fault."""

from offkilter.models.kernel import Record, kernel, record
from offkilter.models.options import DAY

MEMORY = 2 * DAY  # after an incident has closed; a level that has held for longer is the usual one
OVERSHOOT = 0.5  # of the fault's size, by which the way back may pass the old level, or by its tolerance
# Readings more than halfway back, after which most scorers have caught up, and all but `drift`.
CATCH_UP, SLOW_CATCH_UP = 64, 500

DEPARTURE = record(
    time="i8",
    usual="f8",  # the series' mean level before it
    halfway="f8",  # to the level that it began from. This and `limit` are less the seasonal part
    limit="f8",  # the far edge of that level
    back="i4",  # readings that have been past `halfway`
    direction="i1",  # of the fault; 0 if there is none
)
"""The last incident that lasted for long enough to be learnt."""


@kernel
def note(departure: Record, incident: Record, step: Record, season: float) -> None:
    """As an incident closes. One that has come back by then leaves only `drift` behind."""
    direction, origin = incident.direction, incident.baseline
    size = direction * (step.value - season - origin)
    departure.time, departure.direction, departure.usual = step.time, direction, incident.usual
    departure.halfway = origin + direction * size / 2
    departure.limit = origin - direction * max(incident.tolerance, OVERSHOOT * size)
    departure.back = 0 if size > incident.tolerance else SLOW_CATCH_UP


@kernel
def follow(departure: Record, step: Record, season: float) -> None:
    if departure.direction:
        is_back = departure.direction * (departure.halfway + season - step.value) > 0
        departure.back = min(departure.back + is_back, SLOW_CATCH_UP)
        departure.direction *= 0 <= step.time - departure.time < MEMORY


@kernel
def is_way_back(departure: Record, step: Record, combined: Record) -> bool:
    """For an anomalous reading."""
    if combined.direction != -departure.direction:
        return False
    expects_fault = departure.direction * (combined.baseline - departure.usual) > combined.tolerance / 2
    if combined.is_drift:
        return expects_fault
    has_passed = departure.direction * (departure.limit + combined.season - step.value) > 0
    return departure.back < (SLOW_CATCH_UP if expects_fault else CATCH_UP) and not has_passed
