"""The worker's HTTP server: probes, metrics, the page and its API."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware
from aiokafka.errors import KafkaError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import ValidationError
from yarl import URL

from offkilter.agents.kafka.producer import Producer
from offkilter.agents.kafka.topics import UnreachableError
from offkilter.agents.metrics.scrape import Scraper
from offkilter.agents.metrics.worker_view import WorkerView
from offkilter.agents.outbound import is_loopback
from offkilter.agents.prometheus.settings import WRITE_PATH
from offkilter.app.charts.assets import chart_script, chart_style
from offkilter.app.settings import Settings, explain
from offkilter.app.web import auth
from offkilter.app.web.api import Api, reply
from offkilter.app.web.assets import STATIC
from offkilter.app.web.settings import HttpSettings
from offkilter.app.web.topic_reader import NotFoundError
from offkilter.app.web.worker_group import WorkerGroup, first_cause
from offkilter.models.errors import OffkilterError

log = logging.getLogger(__name__)

_REQUEST_SECONDS = 20  # a request that takes longer is answered as if Kafka were down
_RETRY_SECONDS = 5
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class ServedWorker(WorkerView, Protocol):
    """What the server needs of its worker."""

    routes: list[web.RouteDef]
    """The inbound webhooks, under `/hooks/`. Each checks its own token."""

    @property
    def settings(self) -> Settings:
        """With what has been reloaded."""


@dataclass(frozen=True)
class PageAddress:
    """Where the running server's page is."""

    url: str
    link: str = field(repr=False)
    """The page's address with the token, for a terminal and never for a log."""


@contextlib.asynccontextmanager
async def serve(settings: Settings, worker: ServedWorker) -> AsyncIterator[PageAddress]:
    http = settings.http
    async with Producer(settings) as producer:
        workers = WorkerGroup(settings, producer, worker)
        api = Api(lambda: worker.settings, workers)
        begun = asyncio.Event()
        app = web.Application(middlewares=[_middleware(http, worker, begun)])
        app.add_routes([*_monitoring(settings, worker, workers), *_page(), *api.routes()])
        app.add_routes(worker.routes)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2, handler_cancellation=True)
        await runner.setup()
        following = asyncio.create_task(_follow(worker, workers, begun))
        try:
            try:
                await web.TCPSite(runner, http.host, http.port).start()
            except OSError as error:
                advice = "set `http.port`, or OFFKILTER_HTTP__PORT; 0 takes any free port"
                raise OffkilterError(
                    f"cannot listen on {http.host}:{http.port}: {error.strerror}; {advice}"
                ) from None
            host = _EVERY_ADDRESS.get(http.host, http.host)
            url = str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
            log.info("The page is at %s", url)
            token = http.token or http.read_token
            yield PageAddress(url, f"{url}/#token={quote(token.get_secret_value())}" if token else url)
        finally:
            following.cancel()
            await runner.cleanup()
            await asyncio.wait([following, asyncio.create_task(api.close())], timeout=0.5)


async def _follow(worker: WorkerView, workers: WorkerGroup, begun: asyncio.Event) -> None:
    """Follow controls and queries once the worker is ready, and so has its topics. Errors are retried."""
    while not worker.ready():  # noqa: ASYNC110 - it has no event to wait on
        await asyncio.sleep(0.1)
    begun.set()
    while True:
        try:
            await workers.follow()
        except Exception as failure:
            error = first_cause(failure)
            foreseen = isinstance(error, OffkilterError | KafkaError)
            log.warning(
                "Cannot follow controls and queries, and will try again: %s", error, exc_info=not foreseen
            )
            await asyncio.sleep(_RETRY_SECONDS)


def _monitoring(settings: Settings, worker: WorkerView, workers: WorkerGroup) -> list[web.RouteDef]:
    scraper = Scraper(settings.metrics, worker, workers.controls)

    async def health(request: web.Request) -> web.Response:
        return web.Response(text="alive\n") if worker.alive() else web.Response(text="stuck\n", status=503)

    async def readiness(request: web.Request) -> web.Response:
        return (
            web.Response(text="ready\n") if worker.ready() else web.Response(text="not ready\n", status=503)
        )

    async def metrics(request: web.Request) -> web.Response:
        if worker.ready():  # wait for the controls, or a silenced incident would briefly show as not
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(workers.following.wait(), 2)
        return web.Response(
            body=await scraper.scrape(), headers={hdrs.CONTENT_TYPE: CONTENT_TYPE_PLAIN_0_0_4}
        )

    return [web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", metrics)]


def _page() -> list[web.RouteDef]:
    def file(path: Path) -> Handler:
        async def send(request: web.Request) -> web.FileResponse:
            return web.FileResponse(path)

        return send

    def text(content: str, content_type: str) -> Handler:
        async def send(request: web.Request) -> web.Response:
            return web.Response(text=content, content_type=content_type)

        return send

    return [
        web.get("/", file(STATIC / "index.html")),
        web.get("/static/chart.js", text(chart_script(), "text/javascript")),
        web.get("/static/chart.css", text(chart_style(), "text/css")),
        *(web.get(f"/static/{path.name}", file(path)) for path in STATIC.iterdir()),
    ]


def _middleware(http: HttpSettings, worker: WorkerView, begun: asyncio.Event) -> Middleware:
    """Checks each request, and turns each failure into JSON that names the cause."""
    # These paths skip the host and origin checks. Off loopback, Prometheus may use any name for a worker.
    unchecked = (
        "/healthz",
        "/readyz",
        "/hooks/",
        WRITE_PATH,
        *([] if is_loopback(http.host) else ["/metrics"]),
    )

    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == "/metrics" and auth.is_forwarded(request):  # they have names and readings too
            auth.check_login(http, request)
        if request.path.startswith(unchecked):
            return await handler(request)
        auth.check_host(http, request)
        auth.check_origin(request)
        if request.path.startswith("/api/"):
            auth.check_login(http, request)
        if request.path.startswith("/api/") and not begun.is_set():
            if not worker.ready():
                raise web.HTTPServiceUnavailable(text="the worker is starting")
            await begun.wait()
        async with asyncio.timeout(_REQUEST_SECONDS):
            return await handler(request)

    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await admit(request, handler)
        except web.HTTPError as error:
            response = reply({"error": error.text}, error.status)
            for name in error.headers.keys() & {hdrs.ALLOW, hdrs.WWW_AUTHENTICATE}:
                response.headers[name] = error.headers[name]
        except ValidationError as error:
            response = reply({"error": explain(error)}, 400)
        except (TimeoutError, KafkaError, UnreachableError) as error:
            response = reply({"error": f"Kafka does not answer: {str(error) or 'it took too long'}"}, 503)
        except OffkilterError as error:
            response = reply({"error": str(error)}, 404 if isinstance(error, NotFoundError) else 400)
        response.headers.update(auth.HEADERS)
        return response

    return gate
