"""Queries about the series that a worker owns, like interactive queries in Kafka Streams.

Workers of different releases exchange these as JSON, so fields may be added but never changed.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.output import ANOMALOUS, FREE, SeriesView, Survey
from offkilter.agents.metrics.worker_view import STATES, TimeSlice, WorkerView, each_engine
from offkilter.agents.schemas.controls import Selector
from offkilter.agents.schemas.evidence import Evidence
from offkilter.agents.schemas.labels import shown_labels
from offkilter.agents.schemas.readings import Labels, Series
from offkilter.agents.schemas.records import Anomaly, Forecast, severity_key, to_datetime
from offkilter.app.web.incident_filter import IncidentFilter
from offkilter.models.kernel import Ints

_NAMES_PER_SLICE = 10_000  # about 5 ms of searching

_STATE_NAMES = {state: name for name, state in STATES.items()}


class IncidentRank(NamedTuple):
    """An open incident's place in a list that has the highest first."""

    critical: bool
    score: float
    incident: str


class SeriesRank(NamedTuple):
    """A series' place in a list that has the lowest first."""

    calm: bool
    device: str
    metric: str


class Query(msgspec.Struct, kw_only=True):
    """A request to the worker that owns `partition`, or with none, to every worker."""

    version: int = 1
    about: Literal["counts", "incidents", "search", "series"]
    partition: int | None = None
    """The readings partition of `device`."""
    device: str | None = None
    metric: str | None = None
    text: str = ""
    """Words that a series' device, metric or labels must all contain."""
    selector: Selector | None = None
    """Narrows a search."""
    filter: IncidentFilter | None = None
    after_incident: IncidentRank | None = None
    after_series: SeriesRank | None = None
    """The last of the previous page."""
    limit: int = 100
    horizon: int = 0


class SeriesMatch(msgspec.Struct):
    """A series that a search found, with its latest reading."""

    device: str
    metric: str
    labels: dict[str, str]
    state: str
    time: datetime
    value: float | None
    score: float | None


class QueryResult(msgspec.Struct, kw_only=True):
    """One worker's reply to a `Query`, or several merged. Which fields are filled depends on `about`."""

    version: int = 1
    partitions: list[int] = []
    """The readings partitions that this result covers."""
    states: dict[str, int] = {}
    total: int = 0
    """How many incidents or series match. The lists hold only the worst of them."""
    passed: int = 0
    """How many of those were on earlier pages."""
    newest: int | None = None
    """The event time of the latest reading of any series, in µs."""
    incidents: list[Anomaly] = []
    series: list[SeriesMatch] = []
    view: SeriesView | None = None
    forecast: Forecast | None = None
    evidence: Evidence | None = None


def merge_results(results: Iterable[QueryResult], limit: int) -> QueryResult:
    """Merge results. During a rebalance two may cover one partition, and then the second is left out."""
    merged = QueryResult()
    states: Counter[str] = Counter()
    for part in results:
        if set(part.partitions).isdisjoint(merged.partitions):
            merged.partitions += part.partitions
            states.update(part.states)
            merged.total += part.total
            merged.passed += part.passed
            merged.newest = max(filter(None, (merged.newest, part.newest)), default=None)
            merged.incidents += part.incidents
            merged.series += part.series
            merged.view = merged.view or part.view
            merged.forecast = merged.forecast or part.forecast
            merged.evidence = merged.evidence or part.evidence
    merged.states = dict(states)
    merged.incidents = heapq.nlargest(limit, merged.incidents, key=incident_rank)
    merged.series = sorted(merged.series, key=series_rank)[:limit]
    return merged


async def run_query(worker: WorkerView, query: Query) -> QueryResult:
    parts = []
    if query.partition is None:
        async for partition, engine in each_engine(worker):
            parts.append(await _query_engine(worker, engine, partition, query))
    elif (owned := worker.engines.get(query.partition)) is not None:
        parts.append(await _query_engine(worker, owned, query.partition, query))
    return merge_results(parts, query.limit)


async def _query_engine(worker: WorkerView, engine: Engine, partition: int, query: Query) -> QueryResult:
    part = QueryResult(partitions=[partition])
    device, metric = query.device, query.metric
    if query.about == "counts":
        survey = engine.survey()
        part.states = {name: int(np.count_nonzero(survey.state == each)) for name, each in STATES.items()}
        part.newest = int(survey.time[survey.state != FREE].max(initial=0))
    elif query.about == "incidents":
        wanted = query.filter or IncidentFilter(device=device, metric=metric, members=True)
        incidents, after = list(filter(wanted.fits_open, engine.incidents())), query.after_incident
        rest = [each for each in incidents if incident_rank(each) < after] if after else incidents
        part.total, part.passed = len(incidents), len(incidents) - len(rest)
        part.incidents = heapq.nlargest(query.limit, rest, key=incident_rank)
    elif query.about == "search":
        rows = await _search(query, list(engine.survey().series))
        part.total, part.passed, part.series = _first_series(engine.survey(), rows, query)
    elif device is not None and metric is not None:
        part.view = worker.series.get((device, metric))
        part.evidence = engine.latest_evidence(device, metric)
        if part.view and query.horizon:
            part.forecast = next(iter(engine.forecast(query.horizon, [(device, metric)])), None)
    return part


async def _search(query: Query, names: Sequence[Series | None]) -> Ints:
    """The positions of the names that match."""
    words = query.text.casefold().split()
    if not words and query.device is None and query.selector is None:
        return np.arange(len(names))
    time_slice = TimeSlice()
    rows: list[int] = []
    for start in range(0, len(names), _NAMES_PER_SLICE):
        some = names[start : start + _NAMES_PER_SLICE]
        found = [row for row, each in enumerate(some) if each and query.device in (None, each[0])]
        if selector := query.selector:
            found = [row for row in found if (each := some[row]) and selector.selects(*each)]
        if words:
            texts = [_searchable(each) if each else "" for each in some]
            for word in words:
                found = [row for row in found if word in texts[row]]
        rows += [start + row for row in found]
        await time_slice.yield_if_due()
    return np.array(rows, np.int64)


def _searchable(series: Series) -> str:
    """Its name as the page shows it, and its labels."""
    return f"{series[0]} · {series[1]} {_spell(series[2])}".casefold()


@lru_cache(maxsize=1024)
def _spell(labels: Labels) -> str:
    return " ".join(map("=".join, labels))


def _first_series(survey: Survey, rows: Ints, query: Query) -> tuple[int, int, list[SeriesMatch]]:
    """Returns how many of these rows are series, how many were on earlier pages, and the next page."""
    rows = rows[survey.state[rows] != FREE]
    states = zip((survey.state[rows] != ANOMALOUS).tolist(), rows.tolist(), strict=True)
    ranked = [(calm, series[0], series[1], row) for calm, row in states if (series := survey.series[row])]
    rest = [each for each in ranked if each[:3] > query.after_series] if query.after_series else ranked
    matches = [
        SeriesMatch(
            device,
            metric,
            shown_labels(series[2]),
            _STATE_NAMES[int(survey.state[row])],
            to_datetime(int(survey.time[row])),
            float(survey.value[row]),
            float(survey.score[row]),
        )
        for _, device, metric, row in heapq.nsmallest(query.limit, rest)
        if (series := survey.series[row])
    ]
    return len(ranked), len(ranked) - len(rest), matches


def incident_rank(record: Anomaly) -> IncidentRank:
    return IncidentRank(*severity_key(record), record.incident)


def series_rank(series: SeriesMatch) -> SeriesRank:
    return SeriesRank(series.state != "anomalous", series.device, series.metric)
