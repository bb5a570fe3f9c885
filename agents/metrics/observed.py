"""What a running worker lets the metrics, the probes and the page see."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from typing import Protocol

from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.output import ANOMALOUS, LEARNING, NORMAL, SeriesView

STATES = {"learning": LEARNING, "normal": NORMAL, "anomalous": ANOMALOUS}


class Observed(Protocol):
    @property
    def engines(self) -> Mapping[int, Engine]:
        """By readings partition: those that are owned and recovered."""

    @property
    def series(self) -> Mapping[tuple[str, str], SeriesView]:
        """The table of their series, by device and metric."""

    def alive(self) -> bool: ...

    def ready(self) -> bool: ...

    def lag(self) -> Mapping[tuple[str, int], int]: ...

    def checkpoint_ages(self) -> Mapping[int, float]: ...

    def catch_up(self) -> float | None: ...

    def held(self) -> int: ...


class Pace:
    """Long work shares the loop with scoring. Giving way more often would leave it waiting behind batches."""

    _TURN_SECONDS = 0.02

    def __init__(self) -> None:
        self._began = time.monotonic()

    async def give_way(self) -> None:
        if time.monotonic() - self._began > self._TURN_SECONDS:
            await asyncio.sleep(0)
            self._began = time.monotonic()


async def in_turn(worker: Observed) -> AsyncIterator[tuple[int, Engine]]:
    """Each partition with its engine. Scoring may run between one and the next, and give a partition up."""
    pace = Pace()
    for partition in sorted(worker.engines):
        if (engine := worker.engines.get(partition)) is not None:
            yield partition, engine
            await pace.give_way()
