"""A short run of everything that has a kernel. Numba compiles a kernel when it is first called."""

import asyncio

from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.kafka.embedded import with_broker
from offkilter.agents.kafka.settings import EMBEDDED
from offkilter.app.feed import feed, native_topic, send
from offkilter.app.settings import Settings
from offkilter.app.simulator.fleet import Fleet
from offkilter.app.worker import Worker
from offkilter.models.errors import OffkilterError
from offkilter.models.scorers import DEFAULT_SCORERS, scorer_names

STEPS = 1500  # past every warm-up, and into the faults


async def rehearse(every_scorer: bool) -> None:
    _score(EngineSettings())
    if every_scorer:
        for name in sorted(set(scorer_names()) - set(DEFAULT_SCORERS)):
            settings = EngineSettings.model_validate({"rules": [{"scorers": name}]})
            try:
                Engine(settings)
            except OffkilterError:  # it needs a trained bundle
                continue
            _score(settings)
    await _stream()


def _score(settings: EngineSettings) -> None:
    engine, fleet = Engine(settings), Fleet(6, fault_rate=0.01)
    readings = fleet.readings(STEPS)
    engine.process(readings, keep_scores=True)
    engine.advance(int(readings.sent[-1]))
    engine.forecast(2)
    engine.describe(*fleet.series[0][:2])
    restored = Engine(settings)
    for shard in engine.shards():
        restored.load(shard)


async def _stream() -> None:
    """Until both ways of writing a time have been through ingest: `send` has dates, and `feed` numbers."""
    with with_broker(Settings.model_construct(broker=EMBEDDED)) as settings:
        worker, sent, fed = Worker(settings, ["ingest", "score"]), Fleet(1), Fleet.live(2, history=10)
        running = asyncio.create_task(worker.run())

        async def scored(fleet: Fleet) -> None:
            while fleet.series[-1][:2] not in worker.series:
                await asyncio.wait([running], timeout=0.1)
                if running.done():
                    running.result()

        await send(settings, native_topic(settings), [sent.readings(100)])
        await scored(sent)
        feeding = asyncio.create_task(feed(settings, fed))
        await scored(fed)
        feeding.cancel()
