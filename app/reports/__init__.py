"""Self-contained HTML reports. Their code loads only when one is asked for."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from offkilter.app.reports.report import Report


def report_on(files: list[Path], timezone: str) -> "Report":
    from offkilter.app.reports.report import Report

    return Report(", ".join(path.name for path in files), timezone)
