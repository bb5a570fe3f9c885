"""A worker's peak memory, through a backlog and checkpoints. The chart's resources come from it."""

import re
from pathlib import Path

from benchmarks.contenders import Offkilter
from benchmarks.feed import Feed, Shape
from benchmarks.trial import Trial, trial

SERIES = (10_000, 100_000, 1_000_000)
STEPS = 30  # a series' state has its full size from its first reading
CONFIG = {"checkpoints": {"readings": 4}}


def measure(broker: str) -> dict[str, str]:
    results = {}
    for series in SERIES:
        with trial(Offkilter(CONFIG), Feed(Shape(series)), broker) as run:
            run.wait_until_ready()
            results.setdefault("Peak memory of a worker with no series", _peak(run))
            run.backlog(run.take(series * STEPS))
            run.processes[0].wait_for(lambda: run.usage().checkpoints >= 1, "a checkpoint")
            results[f"Peak memory with {series:,} series"] = _peak(run)
    return results


def _peak(run: Trial) -> str:
    status = Path(f"/proc/{run.processes[0].pid}/status").read_text()
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", status)
    return f"{int(kibibytes) / 1024:,.0f} MiB"
