"""A result as a notebook shows it: a few charts and a table.

The charts are small SVG images with no script, so they also show where a notebook is only viewed.
"""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from offkilter.agents.schemas.records import to_datetime, to_micros
from offkilter.app.cli.printing import local_time, printable
from offkilter.app.incident_summary import IncidentSummary
from offkilter.app.reports.report import Report
from offkilter.models.human_readable import number
from offkilter.models.kernel import Floats, Ints, Records

_MOST_CHARTS, _MOST_POINTS, _MOST_INCIDENTS = 4, 1500, 10
_WIDTH, _HEIGHT = 800, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 90, 790, 26, 146  # the edges of the plot, in pixels
_LEAST_SHADED_PIXELS = 4
_GAP_RATIO = 5  # a pause of this many times the usual one is a gap, as in the chart's script
_COLOURS = {"warning": "#f59e0b", "critical": "#dc2626"}


def notebook_html(totals: str, report: Report) -> str:
    found, timezone = report.findings(_MOST_CHARTS, _MOST_POINTS), report.timezone
    incidents, charts = found.leaders, found.series
    parts = [f"<p><b>{escape(totals)}</b>; times in {escape(timezone)}</p>"]
    if learning := report.totals.learning:
        parts.append(f"<p>{learning:,} series had too few readings to be judged.</p>")
    for series in charts:
        points = series.in_one_unit()
        if not len(points := points[np.isfinite(points["value"])]):
            continue
        name = printable(f"{series.device} {series.metric}") + ", rise per second" * bool(series.transform)
        own = [
            each
            for each in found.incidents
            if each.device == series.device and each.metric in (None, series.metric)
        ]
        image = b64encode(_svg(name, points, own, timezone).encode()).decode()
        parts.append(f'<div><img alt="{escape(name)}" src="data:image/svg+xml;base64,{image}"></div>')
    if incidents:
        parts.append(_table(incidents[:_MOST_INCIDENTS], timezone))
    if report.series_count > len(charts) or len(incidents) > _MOST_INCIDENTS:
        parts.append(
            f"<p>The worst are shown, of {report.series_count:,} series. See <code>.incidents</code> and"
            " <code>.write_report(path)</code> for more.</p>"
        )
    return "\n".join(parts)


def _table(incidents: Sequence[IncidentSummary], timezone: str) -> str:
    def row(tag: str, *cells: str) -> str:
        texts = (f'<{tag} style="text-align:left">{escape(printable(cell))}</{tag}>' for cell in cells)
        return f"<tr>{''.join(texts)}</tr>"

    rows = (
        row("td", local_time(each.since, timezone), each.severity, each.kind, each.summary)
        for each in incidents
    )
    # The class keeps MathJax from reading a name with dollar signs as a formula.
    heading = row("th", "Since", "Severity", "Kind", "Summary")
    return f'<table class="tex2jax_ignore">{heading}{"".join(rows)}</table>'


def _stretches(history: Records) -> list[Ints]:
    """The positions of each run of points that has no gap in it."""
    pauses = np.diff(history["time"]) / history["weight"][1:]
    usual = np.quantile(pauses[pauses > 0], 0.75) if pauses.any() else 0
    return np.split(np.arange(len(history)), np.flatnonzero(pauses > _GAP_RATIO * usual) + 1)


def _svg(name: str, history: Records, incidents: Sequence[IncidentSummary], timezone: str) -> str:
    """The readings as a line, the expected band behind it, and each incident's span shaded."""
    time, value, lower, upper = (history[column] for column in ("time", "value", "lower", "upper"))
    low, high = float(value.min()), float(value.max())
    margin = (high - low) / 10 or abs(high) / 10 or 1

    def x_of(times: Any) -> Floats:
        return np.interp(times, (time[0], max(time[-1], time[0] + 1)), (_LEFT, _RIGHT))

    def y_of(values: Any) -> Floats:
        return np.interp(values, (low - margin, high + margin), (_BOTTOM, _TOP))

    def points(times: Ints, values: Floats) -> str:
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(x_of(times), y_of(values), strict=True))

    def text(x: float, y: float, content: str, anchor: str) -> str:
        return f'<text x="{x}" y="{y:.0f}" text-anchor="{anchor}" fill="#374151">{escape(content)}</text>'

    shapes, stretches = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>'], _stretches(history)
    for stretch in stretches:
        at = stretch[np.isfinite(lower[stretch] + upper[stretch])]
        band = f"{points(time[at], lower[at])} {points(time[at][::-1], upper[at][::-1])}"
        shapes.append(f'<polygon points="{band}" fill="#dbeafe"/>')
    for incident in incidents:
        start, end = x_of(
            [to_micros(incident.since), to_micros(incident.ended) if incident.ended else time[-1]]
        )
        shapes.append(
            f'<rect x="{start - 1:.1f}" y="{_TOP}" width="{max(end - start, _LEAST_SHADED_PIXELS):.1f}"'
            f' height="{_BOTTOM - _TOP}" fill="{_COLOURS[incident.severity]}" opacity="0.35"/>'
        )
    for stretch in stretches:
        at = np.append(stretch, stretch[-1])  # so that a reading by itself is a dot
        line = points(time[at], value[at])
        shapes.append(f'<polyline points="{line}" fill="none" stroke="#1d4ed8" stroke-linecap="round"/>')
    shapes.append(text(_LEFT, _TOP - 8, name, "start"))
    shapes += [text(_LEFT - 6, float(y_of(end)) + 4, number(end, margin), "end") for end in {low, high}]
    for x, end, anchor in (_LEFT, 0, "start"), (_RIGHT, -1, "end"):
        shapes.append(text(x, _BOTTOM + 16, local_time(to_datetime(int(time[end])), timezone), anchor))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}"'
        f' viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="12">{"".join(shapes)}</svg>'
    )
