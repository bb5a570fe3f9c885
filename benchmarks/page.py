"""What a scrape and the page's requests cost a worker with many series, and how long scoring waits for them.

    python -m benchmarks.page --broker HOST:PORT [--series 1000000 --scorers zscore]

The engines are filled directly. Requests go over HTTP, and history is read from the broker.
"""

import argparse
import asyncio
import gc
import itertools
import statistics
import time
import uuid
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import aiohttp
import numpy as np

from offkilter.agents.engine.engine import Engine
from offkilter.agents.kafka.producer import MAX_RECORD_BYTES, Producer, ProducerRecord
from offkilter.agents.kafka.topics import administer, ensure_topics, needed_topics
from offkilter.agents.schemas import frames
from offkilter.agents.schemas.packed_keys import KeyList
from offkilter.agents.schemas.readings import pack_series
from offkilter.app.settings import Settings
from offkilter.app.web.server import serve
from offkilter.models.options import MINUTE

DEVICE = "device-7"
SERIES = f"device={DEVICE}&metric=temp"
REQUESTS = [
    "/metrics",
    "/api/status",
    "/api/incidents",
    "/api/series",
    "/api/series?q=device-77+north",
    f"/api/series/state?{SERIES}",
    f"/api/series/forecast?{SERIES}",
    f"/api/series/history?{SERIES}",
]
START = 1_798_761_600_000_000
FAULTY = 0.001  # the share of series that end on a spike
REPEATS = 5
LIMITS = itertools.count(1000)


async def fill(settings: Settings, series: int, steps: int) -> Mapping[int, Engine]:
    """The partition of `DEVICE` is also written to the readings topic."""
    count, random = settings.topics.partitions, np.random.default_rng(0)
    keys: list[list[bytes]] = [[] for _ in range(count)]
    for device in (f"device-{number}" for number in range(series)):
        keys[frames.partition_of(device, count)].append(pack_series((device, "temp", (("site", "north"),))))
    engines = {partition: Engine(settings) for partition in range(count)}
    async with Producer(settings) as producer:
        for partition, own in enumerate(keys):
            rows = np.zeros(len(own), frames.ROW)
            rows["key"] = np.arange(len(own))
            for step in range(steps):
                rows["time"] = rows["sent"] = START + step * MINUTE
                rows["value"] = random.normal(20, 1, len(own))
                rows["value"] += 50 * (step == steps - 1) * (random.random(len(own)) < FAULTY)
                engines[partition].process(frames.to_readings(own, rows))
                if partition == frames.partition_of(DEVICE, count):
                    log = frames.encode_frames(
                        [], KeyList(own), rows, np.zeros(len(own), np.int32), MAX_RECORD_BYTES
                    )
                    await producer.write(
                        ProducerRecord(settings.topic("readings"), None, each, partition) for each in log
                    )
    return engines


async def time_request(session: aiohttp.ClientSession, url: str) -> tuple[float, float, float]:
    """Seconds by the wall clock, then of CPU, and then the longest that the loop was kept from scoring."""

    async def fetch() -> None:
        # A new limit each time has history read afresh, and not from the charts that are kept.
        asked = f"{url}&limit={next(LIMITS)}" if "history" in url else url
        async with session.get(asked, raise_for_status=True) as response:
            await response.read()

    wall, cpu = time.perf_counter(), time.process_time()
    await fetch()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    again, longest = asyncio.create_task(fetch()), 0.0
    while not again.done():
        before = time.thread_time()
        await asyncio.sleep(0)
        longest = max(longest, time.thread_time() - before)
    await again
    return wall, cpu, longest


async def measure(broker: str, series: int, steps: int, scorers: list[str] | None) -> None:
    name = f"page-{uuid.uuid4().hex[:8]}"
    settings = Settings.model_validate(
        {"name": name, "broker": broker, "http": {"port": 0}, "rules": [{"scorers": scorers}]}
    )
    used = [
        settings.topic(key)
        for key in ("readings", "anomalies", "evidence", "situations", "controls", "queries")
    ]
    await ensure_topics(settings, [topic for topic in needed_topics(settings) if topic.name in used])
    engines = await fill(settings, series, steps)
    gc.freeze()
    view = engines[frames.partition_of(DEVICE, len(engines))].describe(DEVICE, "temp")
    worker: Any = SimpleNamespace(
        settings=settings, engines=engines, series={(DEVICE, "temp"): view}, routes=[]
    )
    worker.alive = worker.ready = lambda: True
    worker.lag = worker.checkpoint_ages = dict
    worker.catch_up = worker.held = int
    print(f"{series:,} series of {steps} readings; medians of {REPEATS}\n")
    print("| Request | ms | CPU, ms | Longest hold on scoring, ms |\n|---|---|---|---|")
    async with serve(settings, worker) as site, aiohttp.ClientSession() as session:
        for path in REQUESTS:
            runs = [await time_request(session, site.url + path) for _ in range(REPEATS)]
            medians = (f"{1000 * statistics.median(column):.0f}" for column in zip(*runs, strict=True))
            print(f"| `{path}` | {' | '.join(medians)} |", flush=True)
    async with administer(settings) as admin:
        await admin.delete_topics(used)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--broker", default="localhost:9092", help="such as the one of `make kafka`")
    parser.add_argument("--series", type=int, default=100_000)
    parser.add_argument("--readings", type=int, default=110, help="for each series")
    parser.add_argument("--scorers", nargs="+", help="without it, the default ones")
    given = parser.parse_args()
    asyncio.run(measure(given.broker, given.series, given.readings, given.scorers))
