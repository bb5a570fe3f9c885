"""The JSON API, which the page uses too."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from aiohttp import web
from msgspec.structs import asdict
from pydantic import Field

from offkilter.agents.engine.output import SeriesView
from offkilter.agents.engine.rule_checks import KINDS
from offkilter.agents.engine.rules import lines_of
from offkilter.agents.schemas.records import to_datetime, to_json
from offkilter.agents.schemas.situations import Situation
from offkilter.app.incident_summary import summarise
from offkilter.app.settings import Settings
from offkilter.app.web.auth import check_change, user_of
from offkilter.app.web.charts.evidence import charted_metrics, read_device_scores, read_series
from offkilter.app.web.charts.series import SeriesCharts
from offkilter.app.web.controls import ControlRequest, Text, name_of, submit
from offkilter.app.web.cursors import read_cursor, write_cursor
from offkilter.app.web.explanations import explain_incident, in_words, rules_in_words
from offkilter.app.web.history.evidence_index import EvidenceIndex
from offkilter.app.web.history.listing import History, IncidentParameters
from offkilter.app.web.queries import Query, QueryResult, SeriesRank, series_rank
from offkilter.app.web.throttle import Throttle
from offkilter.app.web.topic_reader import NotFoundError
from offkilter.app.web.worker_group import WorkerGroup
from offkilter.models.options import Options

_INDEX_SECONDS = 4  # that a request waits for an index, before it answers with what has been indexed

Limit = Annotated[int, Field(ge=1, le=1000)]


class SearchParameters(Options):
    """The query string of `/api/series`."""

    q: Annotated[str, Field(max_length=1000)] = ""
    device: Text | None = None
    cursor: Annotated[str, Field(max_length=10_000)] = ""
    limit: Limit = 100


class SituationParameters(Options):
    """The query string of `/api/situations`."""

    status: Literal["open", "closed", "all"] = "open"
    limit: Limit = 100


class SilenceParameters(Options):
    """The query string of `/api/silences`. With `device`, only the silences that cover that series."""

    device: Text | None = None
    metric: Text | None = None
    label: list[Text] = []


class SeriesParameters(Options):
    """A query string that names one series."""

    device: Text
    metric: Text


class HistoryParameters(SeriesParameters):
    """The query string of `/api/series/history`."""

    limit: Annotated[int, Field(ge=1, le=100_000)] = 1000


class ForecastParameters(SeriesParameters):
    """The query string of `/api/series/forecast`."""

    horizon: Annotated[int, Field(ge=1, le=1000)] = 60


def reply(content: Any, status: int = 200) -> web.Response:
    return web.Response(body=to_json(content), status=status, content_type="application/json")


class Api:
    """The handlers under `/api/`. Any worker answers for all, by querying the others."""

    def __init__(self, current: Callable[[], Settings], workers: WorkerGroup) -> None:
        self._settings = settings = current()
        self._current = current
        """The settings with the rules as they have been reloaded."""
        self._workers = workers
        throttle = Throttle()
        self._history = History(workers, settings.timezone, throttle, _INDEX_SECONDS)
        self._evidence = EvidenceIndex(workers.topic_reader, throttle)
        self._charts = SeriesCharts(current, workers.topic_reader, self._evidence, throttle)

    async def close(self) -> None:
        await asyncio.gather(self._charts.close(), self._history.close(), self._evidence.close())

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/status", self.status),
            web.get("/api/incidents", self.incidents),
            web.get("/api/incidents/{id}", self.incident),
            web.get("/api/incidents/{id}/evidence", self.evidence),
            web.get("/api/overview", self.overview),
            web.get("/api/situations", self.situations),
            web.get("/api/situations/{id}", self.situation),
            web.get("/api/series", self.search),
            web.get("/api/series/state", self.state),
            web.get("/api/series/statistics", self.statistics),
            web.get("/api/series/forecast", self.forecast),
            web.get("/api/series/history", self.history),
            web.get("/api/silences", self.silences),
            web.post("/api/controls", self.control),
        ]

    async def status(self, request: web.Request) -> web.Response:
        counts, missing = await self._workers.ask(Query(about="counts"))
        settings = self._settings
        user = user_of(settings.http, request)
        writable = bool(user or settings.http.token)
        about = {"name": settings.name, "timezone": settings.timezone, "user": user, "writable": writable}
        times = {"now": datetime.now(UTC), "newest_reading": counts.newest and to_datetime(counts.newest)}
        return reply(about | times | {"kinds": KINDS, "series": counts.states, "missing_partitions": missing})

    async def incidents(self, request: web.Request) -> web.Response:
        return reply(await self._history.page(_incident_parameters(request)))

    async def incident(self, request: web.Request) -> web.Response:
        (incident,) = summarise(await self._history.records(request.match_info["id"]))
        return reply(self._history.with_controls(incident))

    async def evidence(self, request: web.Request) -> web.Response:
        records = await self._history.records(request.match_info["id"])
        (incident,) = summarise(records)
        indexed, series = await self._evidence.catch_up(incident.device), []
        metrics = charted_metrics(incident)
        answers = await asyncio.gather(
            *(
                self._workers.ask(Query(about="series", device=incident.device, metric=each))
                for each in metrics
            )
        )
        for metric, (found, _) in zip(metrics, answers, strict=True):
            recorded = await read_series(self._evidence, metric, incident, records, found.evidence)
            lines = lines_of(self._current().rules, (incident.device, metric, tuple(incident.labels.items())))
            series.append(asdict(recorded) | {"lines": lines})
        records = sorted({each.id: each for each in records}.values(), key=lambda each: each.seq)
        why = explain_incident(incident, records[0])
        latest = [found.evidence for found, _ in answers if found.evidence]
        scores = (
            await read_device_scores(self._evidence, incident, latest) if incident.kind == "joint" else []
        )
        return reply(
            {"series": series, "device_scores": scores, "records": records, "why": why, "indexed": indexed}
        )

    async def overview(self, request: web.Request) -> web.Response:
        overview, indexed = await self._history.overview(_incident_parameters(request))
        return reply(asdict(overview) | {"indexed": indexed})

    async def situations(self, request: web.Request) -> web.Response:
        parameters = SituationParameters.model_validate(dict(request.query))
        found = [
            each
            for each in await self._history.situations()
            if parameters.status in ("all", "closed" if each.status == "closed" else "open")
        ]
        return reply(
            {"situations": list(map(self._situation, found[: parameters.limit])), "total": len(found)}
        )

    async def situation(self, request: web.Request) -> web.Response:
        return reply(self._situation(await self._history.situation(request.match_info["id"])))

    async def search(self, request: web.Request) -> web.Response:
        parameters = SearchParameters.model_validate(dict(request.query))
        query = Query(about="search", text=parameters.q, device=parameters.device, limit=parameters.limit)
        query.after_series = read_cursor(parameters.cursor, SeriesRank)
        found, missing = await self._workers.ask(query)
        more = found.series and found.total - found.passed > len(found.series)
        cursor = write_cursor(series_rank(found.series[-1])) if more else None
        page = {"series": found.series, "total": found.total, "next_cursor": cursor}
        return reply(page | {"missing_partitions": missing})

    async def state(self, request: web.Request) -> web.Response:
        view, _ = await self._series(SeriesParameters.model_validate(dict(request.query)))
        series, rules = (view.device, view.metric, tuple(view.labels.items())), self._current().rules
        until = self._workers.controls.silenced_until(
            view.device, view.metric, view.labels, datetime.now(UTC)
        )
        about = {"words": in_words(view), "rules": rules_in_words(self._current(), series)}
        return reply(asdict(view) | about | {"lines": lines_of(rules, series), "silenced_until": until})

    async def statistics(self, request: web.Request) -> web.Response:
        view, _ = await self._series(SeriesParameters.model_validate(dict(request.query)))
        windows = [{"window": name, **asdict(each)} for name, each in view.windows.items()]
        return reply({"windows": windows})

    async def forecast(self, request: web.Request) -> web.Response:
        parameters = ForecastParameters.model_validate(dict(request.query))
        _, found = await self._series(parameters, parameters.horizon)
        return reply(
            found.forecast or {"device": parameters.device, "metric": parameters.metric, "points": []}
        )

    async def history(self, request: web.Request) -> web.Response:
        parameters = HistoryParameters.model_validate(dict(request.query))
        device, metric = parameters.device, parameters.metric
        found, _ = await self._workers.ask(Query(about="series", device=device, metric=metric))
        return reply(await self._charts.read(device, metric, parameters.limit, found.evidence))

    async def silences(self, request: web.Request) -> web.Response:
        parameters = SilenceParameters.model_validate(_with_lists(request, "label"))
        await self._workers.following.wait()
        silences = list(self._workers.controls.silences(datetime.now(UTC)))
        if device := parameters.device:
            labels = [(name, value) for name, _, value in (each.partition("=") for each in parameters.label)]
            silences = [each for each in silences if each.selects(device, parameters.metric, labels)]
        return reply({"silences": silences})

    async def control(self, request: web.Request) -> web.Response:
        check_change(self._settings.http, request)
        wanted = ControlRequest.model_validate_json(await request.read())
        author = user_of(self._settings.http, request) or wanted.author or "token"
        control, series = await submit(
            wanted, self._workers, author, self._settings.timezone, self._history.records
        )
        return reply(asdict(control) | {"series": series}, 202)

    async def _series(self, parameters: SeriesParameters, horizon: int = 0) -> tuple[SeriesView, QueryResult]:
        found, missing = await self._workers.ask(
            Query(about="series", device=parameters.device, metric=parameters.metric, horizon=horizon)
        )
        if missing:
            raise web.HTTPServiceUnavailable(
                text=f"no worker answers for partition {missing[0]}, which has it"
            )
        if found.view is None:
            raise NotFoundError(f"there is no series {name_of(parameters.device, parameters.metric)}")
        return found.view, found

    def _situation(self, situation: Situation) -> dict[str, Any]:
        """Without the ids of its members, which `/api/incidents?situation=ID` lists."""
        (marked,) = map(self._history.with_controls, summarise([situation.as_anomaly()]))
        verdict = {name: getattr(marked, name) for name in ("verdict", "verdict_author", "verdict_comment")}
        return {name: value for name, value in asdict(situation).items() if name != "incidents"} | verdict


def _incident_parameters(request: web.Request) -> IncidentParameters:
    return IncidentParameters.model_validate(_with_lists(request, "kind", "label"))


def _with_lists(request: web.Request, *repeatable: str) -> dict[str, Any]:
    return dict(request.query) | {name: request.query.getall(name, []) for name in repeatable}
