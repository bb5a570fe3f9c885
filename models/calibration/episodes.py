"""How often a series has been odd, and how lately. What is a fault in a calm series is a habit in another.

A reading is odd by its series' own past alone, so that training need not know the limits that it is fitting.
A worker skips the readings that are far under every limit, so in a bursty series it counts fewer episodes
than training does. Counting those too is slower, and detects no better.
"""

import math

import numpy as np
from numpy.typing import NDArray

from offkilter.models.kernel import Record, kernel, record

OVER_RECORD, OVER_P99 = 1.3, 3.0  # a statistic is odd at so many times either
PAUSE = 24  # ordinary readings in a row that end an episode
MEMORY = 5_000  # readings for an episode to fade by e
INPUTS = 3

EPISODES = record(first="i8", last="i8", earlier="i8", count="f8")
"""The numbers of the latest episode's first and last reading, and of the last of the one before; 0 for none.
`count` is the fading count of episodes, as of `first`."""


@kernel
def is_odd(evidence: Record) -> bool:
    return abs(evidence.size) > max(
        min(OVER_RECORD * evidence.record, OVER_P99 * evidence.p99), evidence.least
    )


@kernel
def follow_episodes(episodes: Record, step: Record, odd: bool, inputs: NDArray[np.float32]) -> None:
    """Take one reading, and fill in the network's `inputs`.

    They are the logarithms of the readings since the last episode that is over, of the number of those
    episodes, and of the length of the one that is open.
    """
    number = step.count + 1
    if number < episodes.last:  # the series has started afresh
        episodes.first = episodes.last = episodes.earlier = episodes.count = 0
    count = episodes.count * math.exp((episodes.first - number) / MEMORY)
    is_open = episodes.last > 0 and number - episodes.last <= PAUSE
    if odd and not is_open:
        count, is_open = count + 1, True
        episodes.first, episodes.earlier, episodes.count = number, episodes.last, count
    episodes.last = number if odd else episodes.last
    ended = episodes.earlier if is_open else episodes.last
    inputs[0] = math.log(min(number - ended, MEMORY) / (MEMORY / 10) if ended else 10) / 2
    inputs[1] = math.log(1 + max(count - is_open, 0.0)) - 1
    inputs[2] = math.log(1 + min(number - episodes.first, MEMORY)) / 2 if is_open else 0.0
