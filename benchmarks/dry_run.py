"""The CPU that `replay --notifications` adds to a replay, at two sizes. `python -m benchmarks.dry_run`"""

import random
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from benchmarks.incidents import closed, opened
from offkilter.agents.alerts.settings import AlertSettings
from offkilter.agents.schemas.records import Anomaly
from offkilter.app.dry_run.notifications import Replayed, dry_run

START = datetime(2027, 1, 4, tzinfo=UTC)
SIZES = (500, 5000)
CASES = {
    "brief and unrelated": (168, 0.1, 0.5),
    "open for days": (168, 24, 72),
    "one situation": (0.5, 2, 8),
}
"""In hours: the span in which incidents begin, and the least and most that they last."""


def _records(devices: int, span: float, shortest: float, longest: float) -> Iterator[Anomaly]:
    """One incident on each device."""
    generator = random.Random(0)
    for number in range(devices):
        device, since = f"pump-{number}", START + timedelta(hours=generator.uniform(0, span))
        labels = {"fleet": "all", "site": f"s{number // 50}", "gateway": f"g{number // 5}"}
        first = opened(device, since, labels, kind="shift")
        yield first
        yield closed(first, since + timedelta(hours=generator.uniform(shortest, longest)))


def _cpu_seconds(records: list[Anomaly]) -> float:
    replayed = Replayed(records, [(each.device, "temp", tuple(each.labels.items())) for each in records[::2]])
    before = time.process_time()
    dry_run(AlertSettings(), replayed)
    return time.process_time() - before


if __name__ == "__main__":
    print("| Incidents |", *(f"{size:,} |" for size in SIZES))
    for name, case in CASES.items():
        print(f"| {name} |", *(f"{_cpu_seconds(list(_records(size, *case))):.2f} CPU-s |" for size in SIZES))
