"""What a report needs of an engine that has finished a file."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from offkilter.agents.engine.engine import Engine
from offkilter.agents.schemas.records import Anomaly
from offkilter.app.cli.summaries import ReplayTotals
from offkilter.app.incident_summary import IncidentSummary, summarise
from offkilter.app.reports.points import MOST_SERIES, PointSource


class FinalState:
    """The series that get a chart, as the engine left them. It is plain data, so the engine can go."""

    def __init__(self, engine: Engine, records: Sequence[Anomaly], devices: str = "*") -> None:
        """Of the `devices` that fit this glob, those with the worst of the `records` come first."""
        survey = engine.survey()
        self.records, self.totals = records, ReplayTotals()
        self.totals.add(survey)
        # Ignored series are in neither list. One that was silent for long is forgotten, but has an incident.
        known = (PointSource(*each[:2]) for each in survey.series if each)
        names = dict.fromkeys([*troubled_series(summarise(records)), *known])
        shown = [name for name in names if fnmatchcase(name.device, devices)]
        self.series_count = len(shown)
        self.views = {name: engine.describe(name.device, name.metric or "") for name in shown[:MOST_SERIES]}


def troubled_series(incidents: Sequence[IncidentSummary]) -> list[PointSource]:
    """The series that these incidents are about, in the order of their leaders."""
    return [
        PointSource(incident.device, metric)
        for incident in sorted(incidents, key=lambda each: each.part_of is not None)
        for metric in (incident.metric, *(each.metric for each in incident.contributors or ()))
        if metric is not None
    ]
