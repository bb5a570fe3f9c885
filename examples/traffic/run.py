"""Generate labelled road traffic, and compare the scorers on it."""

import argparse
import subprocess
import sys
from pathlib import Path

import polars as pl

from offkilter.app.simulator.traffic import PER_DAY, traffic

WEEKS = 16
WEEK = 7 * PER_DAY
CONFIG = Path(__file__).with_name("config.yaml")


def evaluate(title: str, file: Path, scorers: str, *options: object) -> None:
    print(f"\n=== {title} ===\n", flush=True)
    command = [Path(sys.executable).with_name("offkilter"), "evaluate", file, *map(str, options)]
    if status := subprocess.call([*command, *(f"--scorer={name}" for name in scorers.split())]):
        sys.exit(status)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--roads", type=int, default=20)
parser.add_argument("--seed", type=int, default=5000, help="of the first road")
parser.add_argument("--folder", type=Path, default=Path("build/traffic"), help="for the generated file")
arguments = parser.parse_args()

arguments.folder.mkdir(parents=True, exist_ok=True)
roads = arguments.folder / "roads.csv"
seeds = range(arguments.seed, arguments.seed + arguments.roads)
pl.concat(traffic(seed, WEEKS).with_columns(device=pl.lit(f"road-{seed}")) for seed in seeds).write_csv(roads)

configured = "zscore traffic_arima traffic_lstm arima_lstm lstm"
for title, skip in (("After the first week", WEEK), ("From a week after the drift", (WEEKS // 2 + 1) * WEEK)):
    evaluate(f"{title}, calibrated", roads, configured, "--config", CONFIG, "--skip", skip)
    evaluate(
        f"{title}: the defaults, and the paper's thresholds",
        roads,
        "all traffic_arima traffic_lstm",
        "--skip",
        skip,
    )
