"""A short run of everything that has a kernel. Numba compiles a kernel when it is first called."""

import asyncio
from typing import Any

from offkilter.agents.engine.engine import Engine
from offkilter.agents.kafka.embedded import with_broker
from offkilter.agents.kafka.producer import Producer, ProducerRecord
from offkilter.agents.kafka.settings import EMBEDDED
from offkilter.agents.prometheus.scanner import compile_scanner
from offkilter.app.settings import Settings, load_settings
from offkilter.app.simulator.fleet import Fleet
from offkilter.app.source_producer import native_topic, send
from offkilter.app.worker.worker import Worker
from offkilter.models.errors import OffkilterError
from offkilter.models.scorers import DEFAULT_SCORERS, scorer_names

STEPS = 1500  # past every warm-up, and into the faults
ROUND_STEPS = 50
_OPTIONAL: dict[str, Any] = {
    "holidays": ["2026-01-05"],
    "rules": [{"limits": {"max": 25}, "thresholds": [{"above": 25, "for": "10m"}]}],
    "groups": [{"name": "all", "match": {"metric": "temp"}, "against": True}],
}


async def rehearse(everything: bool) -> None:
    settings = load_settings(broker=EMBEDDED)
    _score(settings)
    if everything:
        compile_scanner()
        _score(load_settings(**_OPTIONAL))
        for name in sorted(set(scorer_names()) - set(DEFAULT_SCORERS)):
            alone = load_settings(rules=[{"scorers": name}])
            try:
                Engine(alone)
            except OffkilterError:  # it needs a trained bundle
                continue
            _score(alone)
    with with_broker(settings) as connected:
        await _stream(connected)


def _score(settings: Settings) -> None:
    engine, fleet = Engine(settings), Fleet(6, fault_rate=0.01)
    readings = fleet.readings(STEPS)
    engine.process(readings, keep_scores=True)
    engine.advance(int(readings.sent[-1]))
    engine.forecast(2)
    engine.describe(*fleet.series[0][:2])
    restored = Engine(settings)
    for shard in engine.shards():
        restored.load(shard)


async def _stream(settings: Settings) -> None:
    """Times as dates, then as numbers, keyed and keyless. Ingest makes a template when a layout recurs."""
    worker, topic = Worker(settings, ["ingest", "score"]), native_topic(settings)
    fleet = Fleet(1, fault_rate=0)
    series = fleet.series[0][:2]
    running = asyncio.create_task(worker.run())

    async def scored() -> None:
        while series not in worker.series or worker.series[series].readings < fleet.steps_taken:
            await asyncio.wait([running], timeout=0.1)
            if running.done():
                running.result()

    await send(settings, topic, [fleet.readings(ROUND_STEPS)])
    await scored()
    async with Producer(settings) as producer:
        # A number of seventeen digits has a kernel of its own. This device's readings are not waited for.
        long = b'{"device":"long","metric":"value","value":0.30000000000000004}'
        await producer.write([ProducerRecord(topic, b"long", long, 0)] * 2)
        for keyed in (True, True, False):
            messages = fleet.messages(ROUND_STEPS)
            await producer.write(
                ProducerRecord(topic, key if keyed else None, value, 0) for key, value in messages
            )
            await scored()
