"""The demo: a worker, a simulated fleet, and a reader of the anomalies topic."""

import asyncio
import logging
import secrets
import socket
import sys
from contextlib import suppress
from zoneinfo import ZoneInfo

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from pydantic import SecretStr

from offkilter.agents.kafka.embedded import with_broker
from offkilter.agents.kafka.security import connection
from offkilter.agents.kafka.settings import ClusterSettings, Source
from offkilter.agents.kafka.topics import ensure_topics, needed_topics
from offkilter.agents.schemas.records import Anomaly
from offkilter.app.settings import Settings
from offkilter.app.simulator.fleet import Fleet
from offkilter.app.source_producer import feed
from offkilter.app.web.server import serve
from offkilter.app.worker.worker import Worker

_NAME = "offkilter-demo"


async def run_demo(settings: Settings, as_json: bool, seconds: float | None) -> None:
    logging.getLogger("offkilter.alert").setLevel(logging.ERROR)  # the log channel would repeat each incident
    with with_broker(_for_demo(settings)) as settings:
        counts = await ensure_topics(settings, needed_topics(settings))
        topic = settings.topic("anomalies")
        worker, fleet = Worker(settings), Fleet.live()
        async with serve(settings, worker) as site, AIOKafkaConsumer(**connection(settings)) as reader:
            partitions = [TopicPartition(topic, number) for number in range(counts[topic])]
            reader.assign(partitions)
            await reader.seek_to_end(*partitions)
            print(
                f"{len(fleet.devices)} simulated devices are reporting. Watch at {site.link}", file=sys.stderr
            )
            print(
                f"For other commands: OFFKILTER_NAME={settings.name} OFFKILTER_BROKER={settings.broker}",
                file=sys.stderr,
            )
            print(
                "Incidents follow, first those of a simulated past. Ctrl-C stops everything.", file=sys.stderr
            )
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds), asyncio.TaskGroup() as tasks:
                        tasks.create_task(worker.run())
                        tasks.create_task(feed(settings, fleet))
                        tasks.create_task(_show(reader, as_json, ZoneInfo(settings.timezone)))
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None


def _for_demo(settings: Settings) -> Settings:
    """Simulated readings stay out of a real installation's topics, unless the configuration names them."""
    changes: dict[str, object] = {}
    plain = ClusterSettings()
    if settings.name == plain.name:
        changes["name"] = _NAME
    if settings.sources == plain.sources:
        changes["sources"] = (Source(topic=f"{changes.get('name', settings.name)}.sensors"),)
    http = settings.http
    token = http.token or SecretStr(secrets.token_urlsafe())
    port = http.port if "port" in http.model_fields_set or _is_free(http.host, http.port) else 0
    return settings.model_copy(
        update={**changes, "http": http.model_copy(update={"token": token, "port": port})}
    )


def _is_free(host: str, port: int) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True


async def _show(reader: AIOKafkaConsumer, as_json: bool, zone: ZoneInfo) -> None:
    async for record in reader:
        if as_json:
            print(record.value.decode(), flush=True)
        else:
            anomaly = msgspec.json.decode(record.value, type=Anomaly)
            time = anomaly.time.astimezone(zone)
            print(f"{time:%X}  {anomaly.status:6}  {anomaly.severity:8}  {anomaly.summary}", flush=True)
