"""What `replay` and `forecast` print for a person."""

from collections.abc import Sequence
from dataclasses import dataclass

from offkilter.agents.engine.output import FREE, LEARNING, Survey
from offkilter.agents.schemas.records import Anomaly, Forecast, to_micros
from offkilter.app.cli.printing import MOST_ROWS, counted, local_time, print_table
from offkilter.app.incident_summary import worst_of
from offkilter.models.human_readable import number, span


@dataclass
class ReplayTotals:
    """What the last line of `replay` counts, over all files."""

    readings: int = 0
    series: int = 0
    learning: int = 0

    def add(self, survey: Survey) -> None:
        self.series += int((survey.state != FREE).sum())
        self.learning += int((survey.state == LEARNING).sum())

    def describe(self, incidents: int | None) -> str:
        """The last line of `replay`, or with no number of incidents only what was read."""
        read = f"{counted(self.readings, 'reading')} of {self.series:,} series"
        if incidents is None:
            return f"{read}."
        learning = f"; {self.learning:,} had too few readings to be judged" if self.learning else ""
        return f"{counted(incidents, 'incident') if incidents else 'No incidents'} in {read}{learning}."


def print_incidents(anomalies: Sequence[Anomaly], totals: ReplayTotals, timezone: str) -> None:
    """A row for each incident that is not part of another, with the summary of its worst record."""
    histories: list[list[Anomaly]] = []
    latest: dict[str, list[Anomaly]] = {}
    for record in anomalies:
        if record.part_of:
            continue
        if record.status == "open":  # two files of one device can give the same id
            latest[record.incident] = []
            histories.append(latest[record.incident])
        latest[record.incident].append(record)
    histories.sort(key=lambda history: history[0].time)  # a silence is found only later than it opens
    rows = []
    for history in histories:
        opened, final = history[0], history[-1]
        lasted = span(to_micros(final.time) - to_micros(opened.since))
        ending = f"{final.reason} after {lasted}".replace("_", " ") if final.reason else "still open"
        summary = worst_of(history).summary
        rows.append((local_time(opened.time, timezone), final.severity, final.kind, ending, summary))
    if rows:
        print_table((f"Time ({timezone})", "Severity", "Kind", "Ending", "Summary"), rows)
    print(totals.describe(len(rows)))


def print_forecasts(forecasts: Sequence[Forecast], timezone: str) -> None:
    """Print as many of each forecast's points as fit on a screen, always with its last one."""
    rows = []
    for forecast in forecasts:
        stride = -(-len(forecast.points) // max(MOST_ROWS // len(forecasts), 1))
        for point in reversed(forecast.points[::-stride]):
            figures = (
                number(each, point.upper - point.lower) for each in (point.value, point.lower, point.upper)
            )
            rows.append((forecast.device, forecast.metric, local_time(point.time, timezone), *figures))
    print_table(("Device", "Metric", f"Time ({timezone})", "Value", "Lower", "Upper"), rows)
    # A table that is cut short says so itself.
    if len(rows) <= MOST_ROWS and len(rows) < (total := sum(len(each.points) for each in forecasts)):
        print(f"{len(rows)} of {total:,} points are shown; --json prints them all")
