"""How soon 100,000 series are scored again after their worker is killed, and how long a stop takes."""

import re
import time

from benchmarks.contenders import Offkilter
from benchmarks.feed import Feed, Shape
from benchmarks.trial import PATIENCE, InvalidRunError, Trial, trial
from deploy.processes import Process
from offkilter.agents.kafka.settings import Topics

PARTITIONS = Topics().partitions
SERIES = 100_000
WARM_UP = 150  # readings a series: a checkpoint, and half the way to the next


def measure(broker: str, series: int = SERIES) -> dict[str, str]:
    with trial(Offkilter(warm_up=WARM_UP), Feed(Shape(series)), broker) as run:
        run.warm_up()
        (killed,) = run.processes
        killed.wait_for(lambda: run.usage().checkpoints >= 1, "a checkpoint of every partition", PATIENCE)
        saved = metric(run, "checkpoint_bytes_total") / metric(run, "checkpoints_total")
        killed.kill()
        run.sender.send(*run.take(series))
        with Process(killed.popen.args, killed.log, cwd=killed.log.parent) as worker:
            worker.wait_for(lambda: "Recovering" in worker.output, "an assignment", PATIENCE)
            assigned = time.monotonic()
            worker.wait_for(lambda: metric(run, "readings_total"), "scoring", PATIENCE)
            scoring = time.monotonic()
            if f"with {series} series" not in worker.output:
                raise InvalidRunError("not every series was restored")
            worker.wait_for(
                lambda: (
                    metric(run, "decoded_readings_total") >= series
                    and metric(run, "lag_messages") <= PARTITIONS
                ),
                "the lag to go",
                PATIENCE,
            )
            caught_up, repeated = time.monotonic(), metric(run, "readings_total") - series
            worker.stop()
            stopped, whole = time.monotonic(), "before all is saved" not in worker.output
        return {
            f"{series:,} series: from assignment until scoring again": f"{scoring - assigned:.1f} s",
            f"and caught up, after repeating {repeated:,.0f} readings": f"{caught_up - assigned:.1f} s",
            "SIGTERM until exit": f"{stopped - caught_up:.1f} s, {'all' if whole else 'not all'} saved",
            "A checkpoint": f"{saved * PARTITIONS / series:,.0f} bytes a series",
        }


def metric(run: Trial, name: str) -> float:
    samples = re.findall(rf"^offkilter_{name}(?:{{.*}})? (.+)", run.get("/metrics"), re.MULTILINE)
    return sum(map(float, samples))
