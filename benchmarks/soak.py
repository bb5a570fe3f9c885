"""A worker's memory over twenty minutes in which devices come and go."""

import json
import random
import time

from confluent_kafka import Producer

from benchmarks.contenders import Offkilter
from benchmarks.feed import Feed, Shape
from benchmarks.recovery import metric
from benchmarks.trial import InvalidRunError, trial

MINUTES = 20
DEVICES = 1000  # each reports once a second, half of them with no key
NEW_DEVICES = 10  # a second, and as many go for good
# What is remembered for days or an hour by default is remembered for a minute, so that it levels off in time.
CONFIG = {"forget_after": "1m", "alerts": {"max_age": "1m"}, "checkpoints": {"interval": "1m"}}


def measure(broker: str) -> dict[str, str]:
    chance, producer, memory = random.Random(0), Producer({"bootstrap.servers": broker}), []
    with trial(Offkilter(CONFIG), Feed(Shape(1)), broker) as run:
        run.wait_until_ready()
        start, seconds = time.time(), 60 * MINUTES
        for second in range(seconds):
            time.sleep(max(start + second - time.time(), 0))
            for number in range(second * NEW_DEVICES, second * NEW_DEVICES + DEVICES):
                device, value = f"device-{number}", round(chance.gauss(20, 1), 2)
                message = {"device": device, "metric": "level", "value": value, "time": start + second}
                producer.produce(f"{run.name}.source", json.dumps(message), device if number % 2 else None)
            producer.flush()
            if second % 60 == 59:
                memory.append(run.memory() / 1e6)
        run.processes[0].wait_for(lambda: metric(run, "readings_total") >= seconds * DEVICES, "every reading")
        if metric(run, "readings_total") != seconds * DEVICES:
            raise InvalidRunError("readings were counted twice")
        what = f"Memory as {DEVICES + seconds * NEW_DEVICES:,} devices come and go, every other minute"
        return {
            what: " ".join(f"{megabytes:.0f}" for megabytes in memory[1::2]) + " MB",
            "Series kept at the end": f"{metric(run, 'series'):,.0f}",
        }
