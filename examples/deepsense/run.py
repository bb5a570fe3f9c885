"""Train the DeepSense network on a pump's history, and find faults that no single metric shows."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

FOLDER = Path("build/deepsense")
CONFIG = Path(__file__).with_name("config.yaml")
FAULT_GAP, FAULT_ROWS = 1500, 120


def pump(seed: int, days: int) -> pl.DataFrame:
    """Flow follows the speed, pressure its square and power its cube.

    In a fault, one of them eases over to what it would be at a middling speed, and then eases back.
    """
    random, minutes = np.random.default_rng(seed), np.arange(days * 1440)
    speed = 1 + sum(
        0.15 * np.sin(2 * np.pi * (minutes / period + random.random())) for period in (47, 113, 1440)
    )
    metrics, label = {"speed": 1450 * speed}, np.zeros(len(minutes), np.int8)
    for power, (name, rated) in enumerate({"flow": 32, "pressure": 4.2, "power": 7.5}.items(), 1):
        fault = np.zeros(len(minutes))
        for start in range(power * FAULT_GAP, len(minutes) - FAULT_ROWS, 3 * FAULT_GAP):
            fault[start : start + FAULT_ROWS] = np.minimum(2 * np.hanning(FAULT_ROWS), 1)
            label[start : start + FAULT_ROWS] = 1
        metrics[name] = rated * (speed + fault * (1 - speed)) ** power
    for values in metrics.values():
        values += 0.01 * values.mean() * random.normal(size=len(minutes))
        values[random.random(len(minutes)) < 0.01] = np.nan
    return pl.DataFrame({"time": 1_798_761_600 + 60 * minutes, **metrics, "label": label}).fill_nan(None)


def offkilter(*arguments: object) -> None:
    print("\n$ offkilter", *arguments, flush=True)
    command = [Path(sys.executable).with_name("offkilter"), *map(str, arguments), "--config", CONFIG]
    if status := subprocess.call(command):
        sys.exit(status)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="*", help="your own: the history, then the files to look through")
files = parser.parse_args().files

if files:
    offkilter("train", files[0])
    offkilter("replay", *(files[1:] or files))
else:
    FOLDER.mkdir(parents=True, exist_ok=True)
    pump(seed=1, days=7).write_csv(FOLDER / "history.csv")
    pump(seed=2, days=7).write_csv(FOLDER / "pump.csv")
    offkilter("train", FOLDER / "history.csv")
    offkilter("replay", FOLDER / "pump.csv")
    offkilter("evaluate", FOLDER / "pump.csv")
