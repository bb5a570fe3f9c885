"""What is usual for this time: of the day and week, or of the machine's own cycle."""

from typing import Any, ClassVar

import numpy as np

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.human_readable import span
from offkilter.models.kernel import Floats, Record, Records, kernel
from offkilter.models.prefetch import offset_of, prefetch_state
from offkilter.models.scorer import SeriesScorer, State, propose
from offkilter.models.seasons import calendar as calendars
from offkilter.models.seasons import cycle as cycles
from offkilter.models.seasons import profile_forecast as profiles
from offkilter.models.seasons.tables import CALENDAR

NOTABLE = 0.25  # a season is reported as found if the variance that it explains is this share of what is left
MARGIN = 0.8  # the cycle is used if its error variance is under this share of the calendar's
# The bytes before each record's tables, which hold the fields that every reading uses.
CALENDAR_HEAD, CYCLE_HEAD = offset_of(CALENDAR, "ratio"), offset_of(cycles.CYCLE, "bins")
PROFILE_HEAD = offset_of(profiles.PROFILE, "latest")


class Seasonal(SeriesScorer):
    """A level plus a repeating shape, from the calendar or from a cycle, whichever has the smaller errors."""

    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ("instant", "quick", "slow")

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"calendar": CALENDAR, "profile": profiles.PROFILE, "cycle": cycles.CYCLE}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        _score(state["calendar"], state["profile"], state["cycle"], steps, proposals)

    def season(self, state: State, ahead: Records) -> Floats:
        shapes = np.empty(ahead.shape)
        _season(state["calendar"], state["profile"], state["cycle"], ahead, shapes)
        return shapes

    def notes(self, state: State, row: int) -> list[str]:
        calendar, cycle = state["calendar"][row], state["cycle"][row]
        if _cycle_leads(calendar, cycle):
            return [f"cycle of {span(cycle['period'], decimals=1)} found"]
        seasons = zip(("daily", "weekly"), calendar["explained"], (2, 8), strict=True)
        return [
            f"{name} season found"
            for name, strength, days in seasons
            if calendar["spread"] and calendar["days"] >= days and strength > NOTABLE * calendar["variance"]
        ]


@kernel
def _cycle_leads(calendar: Record, cycle: Record) -> bool:
    return cycle.found != 0 and (calendar.spread == 0 or cycle.variance < MARGIN * calendar.variance)


@kernel
def _score(
    by_calendar: Records, by_profile: Records, by_cycle: Records, steps: Records, proposals: Records
) -> None:
    for i in range(len(steps)):
        step, proposal = steps[i], proposals[i]
        prefetch_state(by_calendar, steps, i, CALENDAR_HEAD)
        prefetch_state(by_profile, steps, i, PROFILE_HEAD)
        prefetch_state(by_cycle, steps, i, CYCLE_HEAD)
        calendar, cycle = by_calendar[step.row], by_cycle[step.row]
        leads = _cycle_leads(calendar, cycle)
        expected, spread = calendars.expect(calendar, step)
        season = profiles.follow(by_profile[step.row], calendar, step)
        in_cycle = cycles.expect(cycle, step)
        if in_cycle[1] and (leads or not spread):
            expected, spread, season = in_cycle
        if spread:
            propose(proposal, step, expected, spread)
        proposal.season = season


@kernel
def _season(
    by_calendar: Records, by_profile: Records, by_cycle: Records, ahead: Records, shapes: Floats
) -> None:
    for line in range(len(ahead)):
        for at in range(ahead.shape[1]):
            point = ahead[line, at]
            calendar, profile, cycle = by_calendar[point.row], by_profile[point.row], by_cycle[point.row]
            if _cycle_leads(calendar, cycle):
                shapes[line, at] = cycles.shape_at(cycle, point.time)
            else:
                shapes[line, at] = profiles.shape_at(profile, calendar, point.local, point.stand_in)


SCORER = Seasonal
