"""A return to the level from before a fault is no new anomaly, though the scorers now expect the fault."""

from offkilter.models.kernel import Record, kernel, record
from offkilter.models.options import DAY

MEMORY = 2 * DAY  # after an incident has closed; a level that has held for longer is the usual one
REACH = 0.3  # of the fault's size; a reading this near the old level, or within its old band, is back
CATCH_UP = 64  # readings at the old level that most scorers need to expect it again
SLOW_CATCH_UP = 500  # and that the seasonal one may need

DEPARTURE = record(
    time="i8",
    usual="f8",  # the series' mean level before it
    origin="f8",  # the level that it began from, less the seasonal part
    reach="f8",
    back="i4",  # readings that have been within `reach` of `origin`
    direction="i1",  # of the fault; 0 if there is none
)
"""The last incident that lasted for long enough to be learnt."""


@kernel
def note(departure: Record, incident: Record, step: Record, season: float) -> None:
    """Remember an incident as it closes. If the value is back already, so are all scorers but `drift`."""
    size = incident.direction * (step.value - season - incident.baseline)
    departure.time, departure.direction, departure.usual = step.time, incident.direction, incident.usual
    departure.origin, departure.reach = incident.baseline, max(incident.tolerance, REACH * size)
    departure.back = 0 if size > incident.tolerance else SLOW_CATCH_UP


@kernel
def _is_back(departure: Record, step: Record, season: float) -> bool:
    """The season may have learnt the fault too, so the level without it counts as well."""
    distance = min(abs(step.value - season - departure.origin), abs(step.value - departure.usual))
    return distance <= departure.reach


@kernel
def follow(departure: Record, step: Record, season: float) -> None:
    if departure.direction:
        departure.back = min(departure.back + _is_back(departure, step, season), SLOW_CATCH_UP)
        departure.direction *= 0 <= step.time - departure.time < MEMORY


@kernel
def is_repair(departure: Record, step: Record, combined: Record) -> bool:
    """Whether a reading is anomalous only because the last fault has ended."""
    if combined.direction != -departure.direction:
        return False
    expects_fault = departure.direction * (combined.baseline - departure.usual) > combined.tolerance / 2
    if combined.is_drift:
        return expects_fault
    is_catching_up = departure.back < (SLOW_CATCH_UP if expects_fault else CATCH_UP)
    return is_catching_up and _is_back(departure, step, combined.season)
