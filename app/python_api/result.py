"""What `detect` returns."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.output import Output
from offkilter.agents.schemas.readings import Readings
from offkilter.agents.schemas.records import Anomaly
from offkilter.app.cli.outputs import output_problem
from offkilter.app.cli.printing import counted
from offkilter.app.python_api.data_frames import for_caller, incident_frame
from offkilter.app.reports.final_state import FinalState
from offkilter.app.reports.notebook import notebook_html
from offkilter.app.reports.report import Report
from offkilter.app.reports.scores import ScoreRows
from offkilter.app.settings import Settings
from offkilter.models.errors import OffkilterError


class Result:
    """The incidents and scores of a history. As the last line of a notebook's cell, it draws itself.

    Its frames are pandas' if the data was, and otherwise polars'.
    """

    def __init__(
        self,
        batches: Sequence[tuple[Readings, Output]],
        warnings: Sequence[str],
        engine: Engine,
        source: Path | pl.DataFrame,
        settings: Settings,
        as_pandas: bool,
    ) -> None:
        self.records: list[Anomaly] = [record for _, output in batches for record in output.anomalies]
        """Every record of every incident, as a worker would publish them."""
        self._batches, self._warnings, self._state = batches, warnings, FinalState(engine, self.records)
        self._title = source.name if isinstance(source, Path) else "Anomalies"
        self._settings, self._timezone, self._as_pandas = settings, settings.timezone, as_pandas

    @cached_property
    def incidents(self) -> Any:
        """A row for each incident, in the order in which they opened. Those `part_of` another have none."""
        return for_caller(incident_frame(self.records), self._timezone, self._as_pandas)

    @cached_property
    def scores(self) -> Any:
        """A row for each reading, in order of time: device, metric, time, value, its band, and score."""
        rows = ScoreRows()
        frame = pl.concat(
            [
                rows.of(readings, output.scores)
                for readings, output in self._batches
                if readings and output.scores is not None
            ]
        )
        if not frame["time"].is_sorted():  # derived readings come in batches of their own
            frame = frame.sort("time", maintain_order=True)
        return for_caller(frame, self._timezone, self._as_pandas)

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write the page of interactive charts that `replay --report` writes."""
        if problem := output_problem(Path(path), "report"):
            raise OffkilterError(f"{path}: {problem}")
        self._report().write(Path(path))

    def __repr__(self) -> str:
        return f"<offkilter.Result: {self._totals()}>"

    def _repr_html_(self) -> str:
        return notebook_html(self._totals(), self._report())

    def _totals(self) -> str:
        incidents = {record.incident for record in self.records if not record.part_of}
        readings = sum(output.scored for _, output in self._batches)
        return f"{counted(len(incidents), 'incident')} in {counted(readings, 'reading')}"

    def _report(self) -> Report:
        report = Report(self._settings)
        report.warnings += self._warnings
        for batch in self._batches:
            report.add(*batch)
        report.end_file(self._title, self._state)
        return report
