"""What is different for series from Prometheus. It is the target that goes silent, and not each series.

A series that stops while its target goes on has ended, as Prometheus' series often do. Its incidents close,
and it keeps what it has learnt in case it comes back. A target has one `silent` incident while its `up` is 0,
or while all its series are quiet.
"""

import numpy as np

from offkilter.agents.engine.incidents import faults
from offkilter.agents.engine.incidents.findings import Dropped, Finding, Firing, Resolved, Subject, caused_at
from offkilter.agents.engine.state.resolved_rules import NEVER, SCRAPE_REPORTS
from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.agents.schemas.labels import IMPORTED_LABEL, NAME_LABEL
from offkilter.agents.schemas.readings import Series
from offkilter.models.kernel import Records


def follow_up(store: SeriesStore, entries: Records) -> list[Finding]:
    """The findings of the accepted readings of `up`, which Prometheus sets to 0 when a scrape fails."""
    findings = []
    if store.rules.has_up:
        ups = entries[store.rules.table["is_up"][store.column("rule")[entries["series"]]]]
        for row, position, time, value in ups[["series", "position", "time", "value"]].tolist():
            series = store.as_of(row, position)
            findings += caused_at(position, [target_back(series, time) if value else _down(series, time)])
    return findings


def target_back(series: Series, time: int) -> Resolved:
    """This series of the target has a reading at `time`."""
    summary = f"{series[0]} reports again"
    return Resolved(subject=(series[0], None, ()), track="silent", time=time, summary=summary)


def on_quiet(
    store: SeriesStore, rows: list[int], watermark: int, timeout_of: faults.SilenceTimeout
) -> list[Finding]:
    """For series of one target that have just been marked as silent, or that are due a reminder."""
    clocks = store.column("clock")
    findings: list[Finding] = [Dropped(store.at(row), int(clocks["time"][row]), "stale") for row in rows]
    names = {row: dict(store.at(row)[2]) for row in store.devices[store.at(rows[0])[0]].values()}
    own = [row for row, labels in names.items() if NAME_LABEL in labels and clocks["count"][row]]
    if any(names[row][NAME_LABEL] == "up" and clocks["value"][row] == 0 for row in own):
        # Prometheus goes on reporting its failed scrapes, which are no sign of life.
        own = [row for row in own if names[row][NAME_LABEL] not in SCRAPE_REPORTS] or own
    last = own[int(np.argmax(clocks["sent"][own]))]
    series, time, quiet = store.at(last), int(clocks["time"][last]), watermark - int(clocks["sent"][last])
    timeout = int(clocks["silence_timeout"][rows].min())
    # One scrape's samples arrive a little apart, and a series that is new has no timeout of its own yet.
    if not (clocks["silent"][own] | (clocks["silence_timeout"][own] == NEVER)).all() or quiet < timeout // 2:
        return findings
    clocks["silent"][own] = True  # so that a reading of any of them ends the incident
    target, cadence = _target_of(store, series), float(clocks["cadence"]["usual"][last])
    if all(IMPORTED_LABEL in names[row] for row in own):
        return [*findings, Dropped(target, time, "stale")]
    if quiet >= timeout_of(target, 0):
        findings.append(faults.silent(target, time, max(quiet, timeout), cadence))
    return findings


def _down(series: Series, time: int) -> Firing:
    summary = f"{series[0]} is down: Prometheus cannot scrape it"
    return Firing(
        subject=(series[0], None, series[2]),
        track="silent",
        time=time,
        since=time,
        kind="silent",
        summary=summary,
    )


def _target_of(store: SeriesStore, series: Series) -> Subject:
    """With the labels that all its series share."""
    shared = set(series[2]).intersection(*(store.at(row)[2] for row in store.devices[series[0]].values()))
    return series[0], None, tuple(sorted(shared))
