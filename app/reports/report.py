"""What a run over files found, gathered file by file."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from offkilter.agents.engine.output import Output
from offkilter.agents.engine.rules import lines_of
from offkilter.agents.schemas.labels import shown_labels
from offkilter.agents.schemas.readings import Readings
from offkilter.agents.schemas.records import Anomaly, Forecast, to_micros
from offkilter.app.cli.printing import Table, printable
from offkilter.app.cli.summaries import ReplayTotals
from offkilter.app.files import Warn
from offkilter.app.incident_summary import IncidentSummary, summarise
from offkilter.app.reports.document import write_document
from offkilter.app.reports.final_state import FinalState, troubled_series
from offkilter.app.reports.points import (
    MOST_SERIES,
    FilePoints,
    PointSource,
    detail_for,
    moments_of,
    share_of,
    thinned,
)
from offkilter.app.reports.series import ReportedSeries, columns_of
from offkilter.app.settings import Settings
from offkilter.models.kernel import Records

_MOST_INCIDENTS = 10_000  # at about 700 bytes each

Label = tuple[str, int, int]
"""A known fault: its device, and its start and end in µs."""


@dataclass
class _File:
    """What is kept of a file once it has been read."""

    name: str
    records: Sequence[Anomaly]
    series: dict[PointSource, ReportedSeries] = field(default_factory=dict)
    device_scores: dict[PointSource, Records] = field(default_factory=dict)


@dataclass
class Findings:
    """All files together. A device that is in several has the file's name added to its own."""

    incidents: list[IncidentSummary]
    """Worst first, with those that are part of another."""
    series: list[ReportedSeries]
    """Those of the worst incidents come first."""
    device_scores: dict[PointSource, Records]

    @property
    def leaders(self) -> list[IncidentSummary]:
        return [each for each in self.incidents if not each.part_of]


class Report:
    """Give it each batch of a file with `add`, and then call `end_file`. `write` makes the page."""

    def __init__(self, settings: Settings) -> None:
        self.timezone, self._rules = settings.timezone, settings.rules
        self.totals = ReplayTotals()
        self.warnings: list[str] = []
        self._files: list[_File] = []
        self._points = FilePoints()
        self.series_count = 0

    def add(self, readings: Readings, output: Output) -> None:
        """A batch with its output, which must have scores."""
        self.totals.readings += output.scored
        self._points.add(readings, output)

    def copying(self, warn: Warn) -> Warn:
        """A function that gives each warning both to `warn` and to the report."""

        def copy(message: str) -> None:
            warn(message)
            self.warnings.append(message)

        return copy

    def end_file(self, file_name: str, state: FinalState, labelled: Sequence[Label] = ()) -> None:
        points, self._points, file = (
            self._points,
            FilePoints(),
            _File(file_name, state.records),
        )
        self.totals.series += state.totals.series
        self.totals.learning += state.totals.learning
        self.series_count += state.series_count
        joint = {record.device for record in file.records if record.kind == "joint"}
        scorers = [each for each in points.sources() if each.scorer and each.device in joint]
        for name, own in points.take([*state.views, *scorers]).items():
            if name.metric is None:
                file.device_scores[name] = own
                continue
            view, labels = state.views[name], tuple(points.labels.get(name, {}).items())
            if view:  # a time that leapt ahead at the end was never accepted
                own = own[own["time"] <= to_micros(view.time)]
            lines = lines_of(self._rules, (name.device, name.metric, labels))
            faults = [(start, end) for device, start, end in labelled if device == name.device]
            file.series[name] = ReportedSeries(
                name.device, name.metric, shown_labels(labels), own, view, lines, faults
            )
        self._files.append(file)

    def add_forecasts(self, forecasts: Iterable[Forecast]) -> None:
        """Add the forecasts of the file that was ended last. Its charts then show no incidents."""
        file = self._files[-1]
        file.records = []
        for forecast in forecasts:
            if series := file.series.get(PointSource(forecast.device, forecast.metric)):
                series.forecast = forecast

    def findings(self, most_series: int = MOST_SERIES, most_points: int | None = None) -> Findings:
        """Each series is thinned to `most_points`, or by default to its share of a report."""
        records, series, device_scores = self._merged()
        incidents = summarise(records)
        names = list(dict.fromkeys(name for name in (*troubled_series(incidents), *series) if name in series))
        chosen = [series[name] for name in names[:most_series]]
        moments: dict[str, set[int]] = defaultdict(set)
        for record in records:
            moments[record.device].update(moments_of(record))
        most = most_points or share_of(len(chosen))
        detail = detail_for(sum(len(moments[each.device]) for each in chosen))

        def thin(device: str, points: Records) -> Records:
            return thinned(
                points, most, dict.fromkeys(points["series"][:1].tolist(), moments[device]), detail
            )

        devices = {each.device for each in chosen}
        return Findings(
            incidents,
            [replace(each, points=thin(each.device, each.points)) for each in chosen],
            {name: thin(name.device, own) for name, own in device_scores.items() if name.device in devices},
        )

    def write(self, path: Path, remarks: Sequence[str] = (), tables: Sequence[Table] = ()) -> None:
        """`remarks` and the first table go above the charts. With no tables, the totals are a remark too."""
        found = self.findings()
        leaders, is_forecast = found.leaders, any(each.forecast for each in found.series)
        kept = {each.incident for each in leaders[:_MOST_INCIDENTS]}
        incidents = [each for each in found.incidents if (each.part_of or each.incident) in kept]
        cuts = []
        if len(found.series) == MOST_SERIES < self.series_count:
            cuts.append(f"This report holds only {MOST_SERIES} series, the most troubled first.")
        if len(leaders) > _MOST_INCIDENTS:
            cuts.append(f"This report holds only the worst {_MOST_INCIDENTS:,} incidents.")
        if not tables:
            remarks = [self.totals.describe(None if is_forecast else len(leaders)), *remarks]
        device_scores: dict[str, dict[str | None, object]] = defaultdict(dict)
        for name, points in found.device_scores.items():
            device_scores[name.device][name.scorer] = columns_of(points, "score")
        content = {
            "timezone": self.timezone,
            "remarks": remarks,
            "warnings": ["\n".join(map(printable, each.split("\n"))) for each in (*self.warnings, *cuts)],
            "totals": {**vars(self.totals), "incidents": len(leaders)},
            "incidents": None if is_forecast else incidents,
            "series": [each.as_json() for each in found.series],
            "deviceScores": device_scores,
            "tables": tables,
        }
        write_document(path, ", ".join(self._file_names()), content)

    def _file_names(self) -> list[str]:
        """The shortest that tell the files apart. Bytes that are not UTF-8 are replaced."""
        whole = [os.fsencode(file.name).decode(errors="replace") for file in self._files]
        short = [Path(name).name for name in whole]
        names = short if len(set(short)) == len(set(whole)) else whole
        return [f"{name} #{at + 1}" if name in names[:at] else name for at, name in enumerate(names)]

    def _merged(self) -> tuple[list[Anomaly], dict[PointSource, ReportedSeries], dict[PointSource, Records]]:
        """The files' records, series and device scores, renamed where two files have one device."""
        devices = [
            {name.device for name in file.series} | {record.device for record in file.records}
            for file in self._files
        ]
        files_of = Counter(device for own in devices for device in own)
        records, series, device_scores = [], {}, {}
        for number, (file, file_name) in enumerate(zip(self._files, self._file_names(), strict=True)):
            renamed = {each: f"{each} ({file_name})" for each in devices[number] if files_of[each] > 1}
            for record in file.records:
                if record.device in renamed:  # ids depend on the device and time alone, so they could clash
                    record = msgspec.structs.replace(
                        record,
                        device=renamed[record.device],
                        incident=f"{record.incident}-{number + 1}",
                        part_of=record.part_of and f"{record.part_of}-{number + 1}",
                    )
                records.append(record)
            for name, each in file.series.items():
                device = renamed.get(name.device, name.device)
                series[name._replace(device=device)] = replace(each, device=device)
            for name, points in file.device_scores.items():
                device_scores[name._replace(device=renamed.get(name.device, name.device))] = points
        return records, series, device_scores
