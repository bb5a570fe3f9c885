"""The state of one recipe: who has reported what in the open periods, and what a closed one comes to."""

from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from offkilter.agents.derived.comparison import standing_of
from offkilter.agents.derived.periods import period_ends, period_length
from offkilter.agents.derived.recipes import Place, Recipe
from offkilter.agents.derived.register import Name, Register, Stored, with_room
from offkilter.agents.derived.tallies import CELL, SOURCE, WHOLE, combine, runs, sums, tally
from offkilter.agents.readings import Labels, Readings, Series
from offkilter.models.kernel import Floats, Ints, record
from offkilter.models.options import micros

FORGET_PERIODS = 10  # that a series must also have been unseen for


class StoredLedger(msgspec.Struct):
    wholes: Stored
    members: Stored
    sources: Stored
    labels: dict[str, Labels]
    cells: bytes


@dataclass(frozen=True)
class Closed:
    """Periods that have closed, in order of time within each whole; then the values of their members."""

    whole: Ints
    time: Ints
    """Of the period's last reading."""
    value: Floats
    starts: Ints
    """Where each period's members start, and last of all where they end."""
    member: Ints
    member_value: Floats


class Ledger:
    def __init__(self, recipe: Recipe, timezone: str) -> None:
        self.recipe, self._timezone = recipe, timezone
        standing = standing_of(recipe.group)
        self.wholes = Register(record(**WHOLE, standing=standing))
        """By home and metric."""
        self.members = Register(standing)
        """By home, metric and device."""
        self.sources = Register(SOURCE)
        """By home, metric, device and the device's own metric."""
        self.labels: dict[str, Labels] = {}
        self._cells, self._used = np.zeros(0, CELL), 0

    def source(self, series: Series, place: Place, most: int) -> int:
        """-1 if it would be one more than `most`."""
        device, metric, labels = series
        name = place.home, place.metric, device, metric
        if len(self.sources.names) >= most and name not in self.sources.numbers:
            return -1
        number = self.sources.number(name)
        source = self.sources.rows[number]
        source["whole"] = self.wholes.number((place.home, place.metric))
        source["member"] = self.members.number((place.home, place.metric, device))
        source["inputs"] = place.inputs
        if labels:
            self.labels[device] = labels
        return number

    def add(self, readings: Readings, sources: Ints, mark: int) -> NDArray[np.bool_]:
        """Returns which came after their period had closed. None counts as sent before the last `mark`."""
        self._cells = with_room(self._cells, self._used + len(readings))
        ends = period_ends(readings.time, self.recipe.every, self._timezone)
        too_late = np.zeros(len(readings), bool)
        self._used = tally(
            *(self.wholes.rows, self.sources.rows, self._cells, self._used, sources, readings.time),
            *(readings.value, np.maximum(readings.sent, mark), ends, micros(self.recipe.wait), too_late),
        )
        return too_late

    def close(self, mark: int) -> Closed | None:
        """A period that is due closes, and all before it."""
        cells, wholes, sources = self._cells[: self._used], self.wholes.rows, self.sources.rows
        if not (due := cells["due"] <= mark).any():
            return None
        whole = sources["whole"][cells["source"]]
        due &= cells["count"] > 0
        latest = np.where(wholes["has_closed"], wholes["closed"], np.iinfo(np.int64).min)
        np.maximum.at(latest, whole[due], cells["end"][due])
        wholes["closed"], wholes["has_closed"][whole[due]] = latest, True
        done = (cells["end"] <= latest[whole]) | (cells["count"] == 0)
        taken = cells[done & (cells["count"] > 0)]
        sources["cell"] = np.append(0, np.cumsum(~done) * ~done)[sources["cell"]]
        self._cells = cells[~done]
        self._used = len(self._cells)
        return self._evaluate(taken) if len(taken) else None

    def _evaluate(self, cells: NDArray[np.void]) -> Closed:
        recipe, sources = self.recipe, self.sources.rows[cells["source"]]

        def by(*keys: Ints) -> tuple[Ints, Ints, Floats]:
            order, starts = runs(*keys, by=cells["total"])
            return (
                order,
                starts,
                recipe.formula(combine(recipe.inputs, cells[order], sources["inputs"][order], starts)),
            )

        order, starts, member_value = by(sources["whole"], cells["end"], sources["member"])
        first = order[starts]
        times = np.maximum.reduceat(cells["time"][order], starts)
        whole, member = sources["whole"][first], sources["member"][first]
        ranked, periods = runs(whole, cells["end"][first], by=member_value)
        value = member_value = np.where(np.isfinite(member_value), member_value, np.nan)[ranked]
        if recipe.group and recipe.group.combine == "pooled":
            _, _, value = by(sources["whole"], cells["end"])
        elif recipe.group:
            known = sums(np.isfinite(member_value), periods)
            share = np.where(known, 1 if recipe.group.combine == "sum" else known, np.nan)
            value = sums(np.nan_to_num(member_value), periods) / share
        time = np.maximum.reduceat(times[ranked], periods)
        return Closed(
            whole[ranked][periods], time, value, np.append(periods, len(ranked)), member[ranked], member_value
        )

    def forget(self, mark: int, after: int) -> list[Name] | None:
        """Drop the sources that are long gone. Returns the members that go too, or None if no source went."""
        every, sources = self.recipe.every, self.sources.rows
        kept = sources["sent"] >= mark - max(after, FORGET_PERIODS * period_length(every))
        kept[self._cells["source"][: self._used]] = True
        if kept.all():
            return None
        self._cells["source"][: self._used] = self.sources.keep(kept)[self._cells["source"][: self._used]]
        before, sources = self.members.names, self.sources.rows
        for register, column in (self.wholes, "whole"), (self.members, "member"):
            sources[column] = register.keep(np.isin(np.arange(len(register.names)), sources[column]))[
                sources[column]
            ]
        devices = {device for _, _, device in self.members.names}
        self.labels = {device: labels for device, labels in self.labels.items() if device in devices}
        return [name for name in before if name not in self.members.numbers]

    def dump(self) -> StoredLedger:
        registers = self.wholes.dump(), self.members.dump(), self.sources.dump()
        return StoredLedger(*registers, self.labels, self._cells[: self._used].tobytes())

    def restore(self, stored: StoredLedger) -> None:
        self.wholes.restore(stored.wholes)
        self.members.restore(stored.members)
        self.sources.restore(stored.sources)
        self.labels, self._cells = stored.labels, np.frombuffer(stored.cells, CELL).copy()
        self._used = len(self._cells)
