"""Makes the LSTM weights that ship with Offkilter, from generated signals alone.

python -m offkilter.app.simulator.pretraining [lstm] [traffic_lstm]
"""

import sys
from collections.abc import Callable

import numpy as np

from offkilter.app.files.progress import progress
from offkilter.app.simulator.signals import as_steps, signal
from offkilter.app.simulator.traffic import traffic
from offkilter.models.kernel import Floats
from offkilter.models.lstm.fitting import STRETCH
from offkilter.models.scorers.lstm import Lstm
from offkilter.models.scorers.traffic_lstm import TrafficLstm

FIRST_TRAFFIC_SEED = 1_000_000
"""Far from the seeds that anything is measured on."""


def _signals() -> list[Floats]:
    random = np.random.default_rng(0)
    return [signal(random, STRETCH + 1) for _ in range(10_000)]


def _roads() -> list[Floats]:
    roads = (traffic(FIRST_TRAFFIC_SEED + number, weeks=4) for number in range(300))
    return [road["vehicles"].to_numpy() for road in roads]


RECIPES: dict[str, tuple[Lstm, Callable[[], list[Floats]]]] = {
    "lstm": (Lstm(updates=20_000, learning_rate=0.01), _signals),
    "traffic_lstm": (TrafficLstm(updates=8_000, learning_rate=0.005), _roads),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        scorer, generate = RECIPES[name]
        with progress(name) as show:
            bundle = scorer.fit([as_steps(values) for values in generate()], show, start=None)
        bundle.save(scorer.shipped)
        print(f"{scorer.shipped}: {bundle.details}")
