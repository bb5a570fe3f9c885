"""Times lists of past incidents, and how long scoring waits for the index.

    python -m benchmarks.history --broker HOST:PORT [--incidents 1000000]

The incidents are written straight to the anomalies topic, two records each, over 30 days and 10,000 series.
"""

import argparse
import asyncio
import time
import uuid
from collections.abc import Awaitable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from types import SimpleNamespace
from typing import Any

import aiohttp
import numpy as np

from benchmarks.incidents import closed, opened
from offkilter.agents.engine.engine import Engine
from offkilter.agents.kafka.producer import Producer, ProducerRecord
from offkilter.agents.kafka.topics import administer, ensure_topics, needed_topics
from offkilter.agents.schemas.records import Anomaly, to_json
from offkilter.app.settings import Settings
from offkilter.app.web.server import serve

SERIES = 10_000
REQUESTS = [
    "incidents?status=closed",
    "incidents?since=7d",
    "incidents?since=20d&until=19d",
    "incidents?status=all&severity=critical&kind=dip",
    "incidents?status=all&label=site=site-3",
    "incidents?status=all&q=device-77+temp",
    "incidents?status=all&q=temp",
    "overview",
]
REPEATS = 5
TICK_SECONDS = 0.01


def incidents(count: int) -> Iterator[Anomaly]:
    now, random = datetime.now(UTC), np.random.default_rng(0)
    for number in range(count):
        series, since = int(random.integers(SERIES)), now - timedelta(days=30) * (1 - number / count)
        value, lower, upper, score = (random.random(4) + np.array([80, 58, 66, 1])).tolist()
        first = opened(
            f"device-{series}",
            since,
            {"site": f"site-{series % 20}"},
            kind=("spike", "dip", "shift")[number % 3],
            severity="warning" if number % 10 else "critical",
            value=value,
            lower=lower,
            upper=upper,
            score=score,
            summary=f"device-{series} temp is {value:.1f}, expected {lower:.1f} to {upper:.1f}",
        )
        yield first
        yield closed(first, since + timedelta(minutes=5))


async def timed(what: str, work: Awaitable[object]) -> None:
    """Prints how late a task that stands in for scoring wakes up meanwhile."""
    running, delays = asyncio.ensure_future(work), []
    wall, cpu = time.perf_counter(), time.process_time()
    while not running.done():
        before = time.perf_counter()
        await asyncio.sleep(TICK_SECONDS)
        delays.append(1000 * (time.perf_counter() - before - TICK_SECONDS))
    await running
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    median, p99 = np.percentile(delays, [50, 99])
    print(
        f"{what}: {wall:.0f} s, {cpu:.0f} s of CPU; scoring waits {median:.1f} ms, p99 {p99:.0f} ms",
        flush=True,
    )


async def time_lists(session: aiohttp.ClientSession) -> None:
    async def get(path: str) -> Any:
        async with session.get(f"/api/{path}", raise_for_status=True) as response:
            return await response.json()

    async def build() -> None:
        while (await get("incidents?status=all&limit=1"))["indexed"] < 1:
            pass

    await timed("Building the index", build())
    print("\n| Request | Total | ms | CPU, ms |\n|---|---|---|---|")
    for path in REQUESTS:
        runs = []
        for _ in range(REPEATS):
            wall, cpu, page = time.perf_counter(), time.process_time(), await get(path)
            runs.append((time.perf_counter() - wall, time.process_time() - cpu))
        wall, cpu = 1000 * np.median(runs, axis=0)
        print(f"| `{path}` | {page['total']:,} | {wall:.0f} | {cpu:.0f} |", flush=True)


async def measure(broker: str, count: int) -> None:
    name = f"history-{uuid.uuid4().hex[:8]}"
    settings = Settings.model_validate(
        {"name": name, "broker": broker, "http": {"port": 0}, "topics": {"partitions": 1}}
    )
    used = [settings.topic(key) for key in ("readings", "anomalies", "evidence", "controls", "queries")]
    await ensure_topics(settings, [topic for topic in needed_topics(settings) if topic.name in used])
    worker: Any = SimpleNamespace(settings=settings, engines={0: Engine(settings)}, series={}, routes=[])
    worker.ready = lambda: True
    try:
        async with Producer(settings) as producer, serve(settings, worker) as site:
            records = (ProducerRecord(used[1], each.key, to_json(each)) for each in incidents(count))
            while await producer.write(islice(records, 20_000)):
                pass
            async with aiohttp.ClientSession(site.url) as session:
                await time_lists(session)
    finally:
        async with administer(settings) as admin:
            await admin.delete_topics(used)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--broker", default="localhost:9092", help="such as the one of `make kafka`")
    parser.add_argument("--incidents", type=int, default=100_000)
    given = parser.parse_args()
    asyncio.run(measure(given.broker, given.incidents))
