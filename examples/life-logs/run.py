"""Train LLAD and LSTM-MV on a wearable's log, and look for anomalies."""

import argparse
import subprocess
import sys
from pathlib import Path

from offkilter.app.simulator.lifelog import lifelog

FOLDER = Path("build/life-logs")


def offkilter(*arguments: object) -> None:
    print("\n$ offkilter", *arguments, flush=True)
    if status := subprocess.call([Path(sys.executable).with_name("offkilter"), *map(str, arguments)]):
        sys.exit(status)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="your own log; without it, one is generated, with labels")
parser.add_argument("--config", default=Path(__file__).with_name("config.yaml"))
parser.add_argument("--seed", type=int, default=5000)
arguments = parser.parse_args()

if arguments.file:
    offkilter("train", arguments.file, "--config", arguments.config)
    offkilter("replay", arguments.file, "--config", arguments.config)
else:
    FOLDER.mkdir(parents=True, exist_ok=True)
    lifelog(arguments.seed, days=42, anomalies=False).write_csv(FOLDER / "normal.csv")
    lifelog(arguments.seed + 1, days=70).write_csv(FOLDER / "wearer.csv")
    offkilter("train", FOLDER / "normal.csv", "--config", arguments.config)
    offkilter("evaluate", FOLDER / "wearer.csv", "--config", arguments.config)
