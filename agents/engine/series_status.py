"""Reads out what an engine knows of its series (status, band, windows), for the page, API and metrics."""

import numpy as np

from offkilter.agents.engine.incidents.tracker import IncidentTracker
from offkilter.agents.engine.output import (
    ANOMALOUS,
    FREE,
    LEARNING,
    NORMAL,
    ScorerView,
    SeriesView,
    Survey,
    Window,
)
from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.agents.schemas.labels import prometheus_name, shown_labels
from offkilter.agents.schemas.records import finite, to_datetime
from offkilter.models.calibration.calibrator import WARM_UP
from offkilter.models.human_readable import span
from offkilter.models.kinds.notes import kind_notes, kind_of
from offkilter.models.kinds.view import KINDS, LEVEL
from offkilter.models.rolling_windows import PANES, summarise


def survey(store: SeriesStore, tracker: IncidentTracker) -> Survey:
    size = len(store.series)
    latest = store.column("latest")[:size]
    names = "value", "expected", "lower", "upper", "score"
    value, expected, lower, upper, score = (
        np.where(latest["judged"], latest[name], np.nan) for name in names
    )
    state = np.where(store.column("timer")[:size] == 0, FREE, np.where(np.isnan(score), LEARNING, NORMAL))
    unscored = [number for number, ensemble in enumerate(store.ensembles) if not ensemble.scorers]
    # A series that only device scorers see has nothing to learn by itself.
    state[np.isin(store.column("ensemble")[:size], unscored) & (state == LEARNING)] = NORMAL
    rows = (store.row_of(each.device, each.metric) for each in tracker if each.metric and not each.group)
    state[[row for row in rows if row is not None]] = ANOMALOUS
    error = np.where(latest["errors"] > 0, latest["error"], np.nan)
    clocks = store.column("clock")[:size]
    time = clocks["time"]
    for row in np.flatnonzero((state != FREE) & (clocks["silent"] | (clocks["empty"] > 0))).tolist():
        if prometheus_name(store.at(row)[2]):  # it is stale, and Prometheus has no value for it either
            for column in value, expected, lower, upper, score, error:
                column[row] = np.nan
    return Survey(store.series, state, time, value, expected, lower, upper, score, error)


def windows(store: SeriesStore, row: int) -> dict[str, Window]:
    """The windows that end with the pane of the series' last reading."""
    clock, found = store.column("clock")[row], {}
    for name, length in zip(store.window_names, store.pane_lengths.tolist(), strict=True):
        last = int(clock["time"]) // length
        count, *figures = summarise(store.panes(length)[row], last)
        if count:
            start, end = to_datetime((last + 1 - PANES) * length), to_datetime((last + 1) * length)
            found[name] = Window(start, end, count, *figures)
    return found


def describe(store: SeriesStore, tracker: IncidentTracker, row: int) -> SeriesView:
    device, metric, labels = store.at(row)
    clock, latest, sensor = (store.column(name)[row] for name in ("clock", "latest", "sensor"))
    ensemble, slot = store.ensembles[store.column("ensemble")[row]], int(store.column("slot")[row])
    families = ensemble.table.families

    def view(*figures: float) -> ScorerView:
        return ScorerView(*(finite(figure) if latest["judged"] else None for figure in figures))

    combined = view(latest["expected"], latest["lower"], latest["upper"], latest["score"])
    last_scores = dict(
        zip(ensemble.scorers, families["ensemble.last_scores"]["last"][slot].tolist(), strict=False)
    )
    incidents = tracker.devices.get(device)
    own = [record for record in incidents.published() if record.metric == metric] if incidents else []
    notes = [note for member in ensemble.members.values() for note in member.notes(slot)]
    if cadence := float(clock["cadence"]["usual"]):
        notes.insert(0, f"reports about every {span(cadence)}")
    kind = KINDS[LEVEL]
    if kinds := ensemble.kinds:
        kind = KINDS[kind_of(kinds["behaviour"][slot])]
        notes += kind_notes(
            kinds["behaviour"][slot], kinds["states"][slot], kinds["month"][slot], kinds["pauses"][slot]
        )
    if sensor["counter"]:
        notes.append("a counter, scored as its rise per second")
    if incidents:
        notes += [
            f"marked as a false alarm: {like}" for name, like in incidents.false_alarms if name == metric
        ]
    readings, value = int(sensor["signal"]["count"]), float(latest["value"])
    base = value if combined.expected is None else combined.expected
    return SeriesView(
        device=device,
        metric=metric,
        labels=shown_labels(labels),
        state="anomalous" if own else "learning" if combined.score is None and ensemble.scorers else "normal",
        readings=readings,
        needed=WARM_UP if combined.score is not None else max(WARM_UP, readings + 1),
        kind=kind,
        notes=notes,
        transform="rate" if sensor["counter"] else None,
        time=to_datetime(int(clock["time"])),
        value=value if latest["judged"] else None,
        expected=combined.expected,
        lower=combined.lower,
        upper=combined.upper,
        score=combined.score,
        scorers={
            name: view(base - error, base - error - below, base - error + above, score)
            for name, (error, below, above, score) in last_scores.items()
        },
        windows=windows(store, row),
        incidents=own,
    )
