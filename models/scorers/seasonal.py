"""What is usual for this time: of the day and week, or of the machine's own cycle."""

import math
from typing import Any

import numpy as np

from offkilter.models.kernel import Floats, Record, Records, kernel
from offkilter.models.options import DAY, HOUR, MINUTE, SECOND
from offkilter.models.scorer import SeriesScorer, State, propose
from offkilter.models.seasons import calendar as calendars
from offkilter.models.seasons import cycle as cycles

NOTABLE = 0.25  # variance that a season must remove, as a share of what is left, to be called found


class Seasonal(SeriesScorer):
    """A level plus a repeating shape. Of the calendar and a cycle, the one that errs less is used."""

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"calendar": calendars.CALENDAR, "cycle": cycles.CYCLE}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        _score(state["calendar"], state["cycle"], steps, proposals)

    def forecast(self, state: State, ahead: Records) -> tuple[Floats, Floats]:
        values, spreads = np.full((2, *ahead.shape), np.nan)
        _forecast(state["calendar"], state["cycle"], ahead, values, spreads)
        return values, spreads

    def findings(self, state: State, row: int) -> list[str]:
        """What has been found in a series, in plain words."""
        calendar, cycle = state["calendar"][row], state["cycle"][row]
        if _cycle_leads(calendar, cycle):
            return [f"cycle of {_spoken(cycle['period'])} found"]
        seasons = zip(("daily", "weekly"), calendar["strength"], (2, 8), strict=True)
        return [
            f"{name} season found"
            for name, strength, days in seasons
            if calendar["spread"] and calendar["days"] >= days and strength > NOTABLE * calendar["variance"]
        ]


def _spoken(period: float) -> str:
    units = ((DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s"))
    size, name = next((unit for unit in units if period >= 2 * unit[0]), (SECOND // 1000, "ms"))
    return f"{float(f'{period / size:.3g}'):g} {name}"


@kernel
def _cycle_leads(calendar: Record, cycle: Record) -> bool:
    return cycle.found != 0 and (calendar.spread == 0 or cycle.variance < calendar.variance)


@kernel
def _score(by_calendar: Records, by_cycle: Records, steps: Records, proposals: Records) -> None:
    for i in range(len(steps)):
        step = steps[i]
        calendar, cycle = by_calendar[step.row], by_cycle[step.row]
        leads = _cycle_leads(calendar, cycle)
        expected, spread = calendars.expect(calendar, step)
        in_cycle = cycles.expect(cycle, step)
        if in_cycle[1] and (leads or not spread):
            expected, spread = in_cycle
        if spread:
            propose(proposals[i], step, expected, spread)
        else:
            proposals[i].expected = proposals[i].spread = proposals[i].surprise = math.nan


@kernel
def _forecast(
    by_calendar: Records, by_cycle: Records, ahead: Records, values: Floats, spreads: Floats
) -> None:
    for line in range(len(ahead)):
        for at in range(ahead.shape[1]):
            point = ahead[line, at]
            calendar, cycle = by_calendar[point.row], by_cycle[point.row]
            if _cycle_leads(calendar, cycle):
                value, spread = cycles.foresee(cycle, point.time)
            else:
                value, spread = calendars.foresee(calendar, point.local)
            if spread:
                values[line, at], spreads[line, at] = value, max(spread, point.floor)


SCORER = Seasonal
