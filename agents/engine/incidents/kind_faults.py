"""The kind and the words of an incident that a series' kind of signal has found, and no scorer."""

from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from offkilter.agents.engine.incidents.findings import Details
from offkilter.agents.schemas.records import to_datetime
from offkilter.models.human_readable import number, span
from offkilter.models.kernel import Record
from offkilter.models.kinds.view import ABSENT, CYCLING, HELD, OVERRUN, RESTING, RESTLESS, STATES, STRAY

_KINDS = {
    RESTING: "idle",
    HELD: "held",
    RESTLESS: "held",
    ABSENT: "absent",
    OVERRUN: "overrun",
    CYCLING: "cycling",
}
RUN_KINDS = frozenset(_KINDS.values())
"""The kinds of incident in which something has gone on for too long, and no one reading is wrong."""
OFF_SHARE = 0.1  # of its highest value: a machine's lowest state is called "off" if it is under this


class KindFault(NamedTuple):
    """What an incident's record says of the fault."""

    kind: str | None
    """None for a value outside a machine's states, which is a spike, a dip or a shift like any other."""
    text: str
    """The summary, after the series' name."""
    details: Details


def kind_fault(view: Record, step: Record, trace: Record, timezone: str) -> KindFault:
    fault, details = int(view["fault"]), Details()
    unit = "/s" if trace["counter"] and fault != OVERRUN else ""
    level, lasted = f"{number(view['level'])}{unit}", span(view["duration"])
    if fault == STRAY:
        value = number(step["value"], view["tolerance"])
        text = f"is {value}{unit}, in none of its usual states; the nearest is {level}"
    elif fault == OVERRUN:
        details = {"value": float(trace["reading"]), "transform": None}
        text = f"is {number(trace['reading'])}, past its usual turning point of about {level}"
    elif fault == CYCLING:
        text = f"is cycling every {lasted}"
    elif fault == ABSENT:
        text = f"has not been at {level} for {lasted}"
    elif fault == RESTLESS:
        text = f"has not been back to {level} for {lasted}"
    elif fault == RESTING and view["kind"] != STATES:
        text = f"has read {level} since {_clock_time(int(step['time']), float(view['duration']), timezone)}"
    elif fault == RESTING and abs(view["level"]) <= OFF_SHARE * abs(step["high"]):
        text = f"has been off for {lasted}"
    else:
        text = f"has been at {level} for {lasted}"
    if view["longest"]:
        text += f"; the {'shortest' if fault == CYCLING else 'longest'} before was {span(view['longest'])}"
    elif fault == RESTING:
        text += ", at hours when it is usually active"
    return KindFault(_KINDS.get(fault), text, details)


def _clock_time(now: int, ago: float, timezone: str) -> str:
    """The local time so many µs ago, with its date unless that is today."""
    end = to_datetime(now).astimezone(ZoneInfo(timezone))
    start = (to_datetime(now) - timedelta(microseconds=ago)).astimezone(end.tzinfo)
    return f"{start:%H:%M}" if start.date() == end.date() else f"{start:%H:%M} on {start.day} {start:%b}"
