"""The commands that work on files, by the wall clock, start-up included."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl

from offkilter.app.simulator.fleet import Fleet

OFFKILTER = Path(sys.executable).with_name("offkilter")
TRAINING = "rules: [{match: {}, scorers: {lstm: {bundle: bundle}}}]"


def fastest(work: Callable[[], object], runs: int = 3) -> float:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def measure_files() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        small = _write(Path(folder, "small.csv"), 1, 5000)
        long = _write(Path(folder, "long.csv"), 1, 1_000_000)
        many = _write(Path(folder, "many.csv"), 1000, 1000)
        return {
            "`offkilter --help`": _time(folder, "--help", runs=5),
            "`replay`, 5,000 rows": _time(folder, "replay", small, runs=3),
            "`replay`, one series of a million rows": _time(folder, "replay", long),
            "`replay`, 1,000 series of 1,000 rows": _time(folder, "replay", many),
            "`forecast`, 5,000 rows": _time(folder, "forecast", small, "--horizon", "48", runs=3),
            "`forecast`, 1,000 series of 1,000 rows": _time(folder, "forecast", many, "--horizon", "48"),
        }


def measure_training() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(TRAINING)
        history = _write(Path(folder, "history.csv"), 4, 5000)
        return {
            "`train`, an LSTM on 4 series of 5,000 rows": _time(
                folder, "train", history, "--config", "config.yaml"
            )
        }


def _write(file: Path, series: int, rows: int) -> Path:
    fleet = Fleet(series, kinds=["meter"], fault_rate=1 / 10_000)
    readings = fleet.readings(rows)
    columns = {
        "device": pl.Series(fleet.devices).gather(readings.index),
        "time": pl.Series(readings.time).cast(pl.Datetime("us")),
        "value": readings.value,
    }
    pl.DataFrame(columns).with_columns(metric=pl.lit("power")).write_csv(file, datetime_format="%FT%TZ")
    return file


def _time(folder: str, *arguments: str | Path, runs: int = 1) -> str:
    def run() -> None:
        subprocess.run([OFFKILTER, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    return f"{fastest(run, runs):.2f} s"
