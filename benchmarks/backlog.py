"""Kafka to Kafka from a backlog: readings a second, under conditions that are checked."""

from functools import lru_cache

from benchmarks.contenders import Offkilter, Peer
from benchmarks.encoders import source_format
from benchmarks.feed import Feed, Shape
from benchmarks.trial import InvalidRunError, Trial, trial

PILOT_SECONDS = 1.0
LEAST_SECONDS = 4.0
# Saving lags behind a backlog, so one that ends with too few checkpoints is extended in steps of this share.
EXTENSION, MOST_EXTENSIONS = 0.2, 10
FORMAT_PARTITIONS = 2  # formats are timed on few series, and a small partition is saved less often

shared_feed = lru_cache(maxsize=1)(Feed)


def top_rate(run: Trial) -> float:
    """Readings a second by the wall clock, from backlogs that grow until one takes long enough to tell."""
    readings = 1.0
    while (pilot := run.backlog(readings)).wall < PILOT_SECONDS:
        readings = pilot.readings * min(5, 1.5 * PILOT_SECONDS / pilot.wall)
    return pilot.readings / pilot.wall


def measure(contender: Offkilter | Peer, shape: Shape, broker: str) -> dict[str, float]:
    with trial(contender, shared_feed(shape), broker) as run:
        run.warm_up()
        rate = top_rate(run)
        readings = max(contender.readings_for(shape.series, rate), rate * LEAST_SECONDS)
        used = run.backlog(readings)
        for _ in range(MOST_EXTENSIONS):
            if used.checkpoints >= contender.checkpoints:
                break
            used += run.backlog(EXTENSION * readings)
        if used.checkpoints < contender.checkpoints:
            raise InvalidRunError(f"only {used.checkpoints:.1f} checkpoints completed")
        # A peer's plain z-score loses sight of the faults once it has learnt the daily cycle's range.
        if not (used if isinstance(contender, Offkilter) else run.usage()).anomalies:
            raise InvalidRunError("no fault was found")
        if isinstance(contender, Offkilter) and not used.forecasts:
            raise InvalidRunError("no forecast was published")
        return {
            "Series": shape.series,
            "Readings per CPU-second": _rounded(used.readings / used.cpu),
            "Per second": _rounded(used.readings / used.wall),
            "Readings timed": used.readings,
            "Checkpoints": int(used.checkpoints),
            "Anomaly records": used.anomalies,
            "Forecasts": used.forecasts,
            "Peak memory, MB": run.peak_memory() / 1e6,
        }


def measure_format(shape: Shape, broker: str) -> dict[str, float]:
    with source_format(shape.format) as options:
        return measure(
            Offkilter({"topics": {"partitions": FORMAT_PARTITIONS}}, format=options), shape, broker
        )


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")
