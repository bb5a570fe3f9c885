"""What has been learnt about a series' kind and calendar, in plain words."""

import math

from offkilter.models.human_readable import number, span
from offkilter.models.kernel import Record, Records
from offkilter.models.kinds.behaviour import IN_PILE
from offkilter.models.kinds.view import ANGLE, BOUNDED, SAWTOOTH, STATES
from offkilter.models.seasons.month import KNOWN, LAST


def kind_notes(behaviour: Record, states: Records, month: Record, pauses: Record) -> list[str]:
    notes = [note] if (note := _kind(behaviour, states)) else []
    days = [
        "last" if day == LAST else str(day + 1)
        for day, credit in enumerate(month["credits"])
        if credit >= KNOWN
    ]
    days = [day for day in days if day != "31" or "last" not in days]
    if days:
        notes.append(f"differs on these days of the month: {', '.join(days)}")
    if pauses["has_habit"]:
        notes.append("pauses at regular times")
    return notes


def kind_of(behaviour: Record) -> int:
    return SAWTOOTH if behaviour["is_sawtooth"] else int(behaviour["kind"])


def _kind(behaviour: Record, states: Records) -> str | None:
    kind = kind_of(behaviour)
    if kind == STATES:
        levels = sorted(states[states["known"]][["mean", "reach"]].tolist())
        return f"a machine with states at {', '.join(number(*level) for level in levels)}"
    if kind == BOUNDED:
        floor = behaviour["floor"]["value"] if behaviour["floor"]["known"] else math.nan
        floor = behaviour["rests"]["level"] if behaviour["rest"] == IN_PILE else floor
        bounds = [] if math.isnan(floor) else [f"a floor at {number(floor)}"]
        if behaviour["ceiling"]["known"]:
            bounds.append(f"a ceiling at {number(behaviour['ceiling']['value'])}")
        return f"has {' and '.join(bounds)}"
    if kind == SAWTOOTH:
        saw = behaviour["sawtooth"]
        end = saw["start"] + saw["direction"] * saw["heights"]["mean"]
        every = f", about every {span(saw['period'])}" if saw["period"] else ""
        return f"a sawtooth from {number(saw['start'])} to {number(end)}{every}"
    return "an angle" if kind == ANGLE else None
