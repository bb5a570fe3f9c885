"""What the decision is trained on: generated series, and real ones with labels or with faults put in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.decision import faults, healthy
from benchmarks.labelled import SINGLE_SERIES, Case
from offkilter.models.kernel import Floats, Ints

HEALTHY_SERIES, HEALTHY_READINGS = 420, 15_000
YOUNG_SERIES, YOUNG_READINGS = 800, 1_000  # healthy too; most false incidents are in the first readings
FAULTY_SERIES, FAULTY_READINGS = 700, (1_500, 12_000)
MOVED_SHARE, SETTLING = 0.15, 300  # of generated series move to a new normal; the readings that takes
COPIES, REAL_READINGS = 6, 10_000  # of each real series, that faults are put into, and the most rows of each
# A labelled file is also told in other ways, so that the network cannot learn its events by heart. Each has a
# direction in time, a sign, the readings whose mean is one, and the share that is skipped at the start.
VARIATIONS = (
    (1, 1, 1, 0.2),
    (1, 1, 1, 0.45),
    (1, -1, 2, 0.0),
    (1, 1, 3, 0.05),
    (-1, 1, 1, 0.0),
    (-1, 1, 1, 0.35),
    (-1, 1, 2, 0.15),
)


@dataclass(frozen=True)
class Example:
    """One series, with the rows of each of its faults."""

    source: str
    """`healthy`, `generated`, `put-in`, `labelled`, or `varied` for a labelled file told another way."""
    file: tuple[str, str] | None
    """The set and the name of the public file that it is made from."""
    times: Ints
    values: Floats
    events: list[tuple[int, int]]
    """The first and the last row of each."""
    ignored: list[tuple[int, int]]
    """Rows that count neither way."""


def examples(sets: Mapping[str, list[Case]], random: np.random.Generator) -> Iterator[Example]:
    for number, length in enumerate([HEALTHY_READINGS] * HEALTHY_SERIES + [YOUNG_READINGS] * YOUNG_SERIES):
        times, values, settled = healthy.series(random, number, length)
        values, moved = _sometimes_moved(random, values, settled)
        yield Example("healthy", None, times, values, [], [(0, settled), *moved])
    for number in range(FAULTY_SERIES):
        length = round(healthy.between(random, *FAULTY_READINGS))
        times, values, settled = healthy.series(random, number, length)
        values, moved = _sometimes_moved(random, values, settled)
        values, events = faults.put_in(random, values, max(settled, 200), moved)
        yield Example("generated", None, times, values, events, [(0, settled), *moved])
    for name in SINGLE_SERIES:
        for case in sets[name]:
            values = case.table["value"].to_numpy().astype(float)
            real = Example(
                "labelled", (name, case.name), case.times, values, case.events, [(0, case.unscored)]
            )
            yield real
            yield from _varied(real)
            for copy in range(COPIES):
                first = int(random.integers(max(len(values) - REAL_READINGS, 0) + 1)) if copy else 0
                rows = slice(first, first + REAL_READINGS)
                taken = [(max(start - first, 0), end - first) for start, end in case.events if end >= first]
                changed, events = faults.put_in(random, values[rows], case.unscored, taken)
                ignored = real.ignored + taken
                yield replace(
                    real,
                    source="put-in",
                    times=case.times[rows],
                    values=changed,
                    events=events,
                    ignored=ignored,
                )


def _sometimes_moved(
    random: np.random.Generator, values: Floats, settled: int
) -> tuple[Floats, list[tuple[int, int]]]:
    """The values, perhaps with a step to a new normal, and the rows in which the models settle there."""
    if random.random() > MOVED_SHARE or values.min() == 0:  # a series that rests at zero has no other level
        return values, []
    first = settled + int(random.integers(len(values) // 3))
    step = values.std() * healthy.between(random, 3, 300)
    return values + step * (np.arange(len(values)) >= first), [(first, first + SETTLING)]


def _varied(real: Example) -> Iterator[Example]:
    """The same events after other pasts."""
    for direction, sign, pooled, skipped in VARIATIONS:
        rows = np.arange(len(real.values))[::direction][round(skipped * len(real.values)) :]
        rows = rows[: len(rows) // pooled * pooled].reshape(-1, pooled)
        inside = [np.flatnonzero(((first <= rows) & (rows <= last)).any(1)) for first, last in real.events]
        yield replace(
            real,
            source="varied",
            times=real.times[len(real.times) - rows.size :: pooled].copy(),
            values=sign * real.values[rows].mean(1),
            events=sorted((int(each[0]), int(each[-1])) for each in inside if len(each)),
            ignored=[(0, real.ignored[0][1] * len(rows) // len(real.values))],
        )
