"""What each scorer costs in the engine, with no Kafka: CPU time for a reading, and memory for a series."""

import time

from pydantic import ValidationError

from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.settings import EngineSettings
from offkilter.app.simulator.fleet import Fleet
from offkilter.models.scorers import scorer_names

DEVICES = 100  # of ten metrics
WARM_UP_STEPS = 600
TIMED_STEPS = 300


def measure() -> dict[str, str]:
    fleet = Fleet(DEVICES, kinds=["turbine"], fault_rate=1 / 10_000)
    warm_up, timed = fleet.readings(WARM_UP_STEPS), fleet.readings(TIMED_STEPS)
    results = {}
    for name in [None, *scorer_names()]:
        try:
            engine = Engine(EngineSettings.model_validate({"rules": [{"scorers": name}]}))
        except ValidationError:  # it needs a trained bundle
            continue
        engine.process(warm_up)
        start = time.process_time()
        engine.process(timed)
        cost = (time.process_time() - start) / len(timed) * 1e6
        size = sum(map(len, engine.shards())) / len(engine)
        what = f"The engine with `{name}` alone" if name else "The engine with the default scorers"
        results[what] = f"{cost:.2f} µs a reading, {size:,.0f} B of state a series"
    return results
