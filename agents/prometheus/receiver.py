"""The remote-write receiver. It answers a request once Kafka has acknowledged its samples.

    POST /api/v1/write ─► decoder ─► frames ─► <name>.readings

Prometheus sends a request again after 5xx, and drops it after 4xx. It sends no later sample
of a series until then, so a series stays in order whichever workers receive it.
"""

import asyncio

from aiohttp import hdrs, web

from offkilter.agents.http_auth import require_token
from offkilter.agents.ingest.catalog import CopiesOf
from offkilter.agents.kafka.fetcher import now
from offkilter.agents.kafka.producer import Producer
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.metrics.pipeline import DECODED, REJECTED, REMOTE_WRITES
from offkilter.agents.prometheus.decoder import DecodedRequest, RequestDecoder
from offkilter.agents.prometheus.framing import Samples, open_framer
from offkilter.agents.prometheus.messages import VERSIONS
from offkilter.agents.prometheus.scanner import TooLargeError, compile_scanner
from offkilter.agents.prometheus.settings import WRITE_PATH, Receive

MAX_BODY_BYTES = 8 << 20
MAX_WAITING_SAMPLES = 500_000  # for Kafka, before senders are told to slow down
WRITE_SECONDS = 20  # Prometheus gives up on a request after 30
_RETRY_SOON = {hdrs.RETRY_AFTER: "1"}


class RemoteWriteReceiver:
    """Serves `routes`, which answer 503 until `run` has begun."""

    def __init__(self, options: Receive, settings: ClusterSettings, copies_of: CopiesOf) -> None:
        self._token, self._settings, self._copies_of = options.token, settings, copies_of
        self._decoder: RequestDecoder | None = None
        self._waiting: dict[asyncio.Future[None], Samples] = {}
        self._has_waiting = asyncio.Event()
        self.routes = [web.post(WRITE_PATH, self._handle)]

    @property
    def ready(self) -> bool:
        return self._decoder is not None

    async def run(self) -> None:
        """Write what is received, for ever. Requests that come during one write share the next."""
        await asyncio.to_thread(compile_scanner)
        framer = await open_framer(self._settings, self._copies_of)
        self._decoder = RequestDecoder(framer)
        try:
            async with Producer(self._settings) as producer:
                while await self._has_waiting.wait():
                    self._has_waiting.clear()
                    batches, self._waiting = self._waiting, {}
                    await producer.write(framer.records(list(batches.values())))
                    for written, samples in batches.items():
                        DECODED.inc(samples.received)
                        if not written.done():
                            written.set_result(None)
        finally:
            self._decoder = None

    async def _handle(self, request: web.Request) -> web.Response:
        headers = {
            f"X-Prometheus-Remote-Write-{what}-Written": "0"
            for what in ("Samples", "Histograms", "Exemplars")
        }
        try:
            decoded = await self._receive(request)
            headers["X-Prometheus-Remote-Write-Samples-Written"] = str(written := decoded.samples.received)
            if decoded.problems:
                raise web.HTTPBadRequest(
                    text="; ".join([*decoded.problems, f"{written} samples were written"])
                )
            response = web.Response(status=204, headers=headers)
        except web.HTTPError as error:  # in plain text, which Prometheus puts in its log
            response = web.Response(
                status=error.status, body=error.body, headers={**error.headers, **headers}
            )
        REMOTE_WRITES.labels(response.status).inc()
        return response

    async def _receive(self, request: web.Request) -> DecodedRequest:
        require_token(
            request, self._token, "remote write needs the token of `prometheus.receive`, as a bearer"
        )
        version = _version_of(request)
        body = await _read_body(request)
        if self._decoder is None:
            raise web.HTTPServiceUnavailable(text="the worker is starting or stopping", headers=_RETRY_SOON)
        # Not 429, which Prometheus sends again only if it is told to.
        if sum(len(samples.rows) for samples in self._waiting.values()) > MAX_WAITING_SAMPLES:
            raise web.HTTPServiceUnavailable(
                text="too many samples are waiting for Kafka", headers=_RETRY_SOON
            )
        try:
            decoded = self._decoder.decode(body, version, now())
        except TooLargeError as error:
            raise _too_large(str(error)) from None
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"the request cannot be read: {error}") from None
        if decoded.samples.received:
            await self._write(decoded.samples)
        if decoded.refused:
            REJECTED.labels("bad_sample").inc(decoded.refused)
        return decoded

    async def _write(self, samples: Samples) -> None:
        written: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting[written] = samples
        self._has_waiting.set()
        try:
            await asyncio.wait_for(written, WRITE_SECONDS)
        except TimeoutError:
            raise web.HTTPServiceUnavailable(
                text="Kafka has not taken the samples", headers=_RETRY_SOON
            ) from None
        finally:
            self._waiting.pop(written, None)  # a sender that has given up will send them again


def _version_of(request: web.Request) -> int:
    """The specification has the Content-Type decide, and not the version header."""
    if request.headers.get(hdrs.CONTENT_ENCODING, "snappy").lower() != "snappy":
        raise web.HTTPUnsupportedMediaType(text="Content-Encoding must be snappy")
    content_type = request.headers.get(hdrs.CONTENT_TYPE, "application/x-protobuf")
    media_type, *parameters = (part.strip() for part in content_type.split(";"))
    named = {
        name.lower(): value.strip('"') for name, _, value in (each.partition("=") for each in parameters)
    }
    version = VERSIONS.get(named["proto"]) if "proto" in named else 1
    if media_type.lower() != "application/x-protobuf" or version is None:
        raise web.HTTPUnsupportedMediaType(
            text=f"Content-Type must be application/x-protobuf, with proto={' or '.join(VERSIONS)}"
        )
    return version


async def _read_body(request: web.Request) -> bytes:
    """Read a body up to the limit. One that declares a greater length is refused unread."""
    parts: list[bytes] = []
    size = 0
    while max(size, request.content_length or 0) <= MAX_BODY_BYTES:
        if not (part := await request.content.readany()):
            return b"".join(parts)
        parts.append(part)
        size += len(part)
    raise _too_large(f"its body is past the limit of {MAX_BODY_BYTES:,} bytes")


def _too_large(cause: str) -> web.HTTPError:
    advice = "lower the sender's `max_samples_per_send`"
    return web.HTTPRequestEntityTooLarge(
        MAX_BODY_BYTES, 0, text=f"the request is too large: {cause}; {advice}"
    )
