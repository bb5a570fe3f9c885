"""The state of one derived metric or group: the sums of its open periods, and the values of closed ones.

A *source* is a series that is read. A *member* is a device with its sources. A *whole* is a series that
results: a group's metric, or a device's derived metric. A *cell* is one source's sum over one period.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

import msgspec
import numpy as np

from offkilter.agents.engine.aggregation.aggregates import (
    CELL,
    PLACED,
    SOURCE,
    WHOLE,
    accumulate,
    combine,
    last_labels,
    place_readings,
    runs,
    sums,
)
from offkilter.agents.engine.aggregation.aggregations import Aggregation, Target
from offkilter.agents.engine.aggregation.comparison import comparison_state
from offkilter.agents.engine.aggregation.periods import period_ends, period_length
from offkilter.agents.engine.aggregation.row_tables import DenseRows, Key, KeyedRows
from offkilter.agents.engine.series.device_clock import columns_of
from offkilter.agents.engine.state.columns import StoredFamily
from offkilter.agents.engine.state.resolved_rules import NEVER
from offkilter.agents.schemas.controls import Selector
from offkilter.agents.schemas.readings import Labels, Readings, Series, pack_series
from offkilter.models.kernel import Floats, Ints, Records, record
from offkilter.models.options import micros

FORGET_PERIODS = 10  # that a source must also have been unseen for


class StoredAggregator(msgspec.Struct):
    """The keys of an aggregator's rows, and the rows of those tables that have any."""

    wholes: list[Key]
    members: list[Key]
    sources: list[Key]
    labels: list[Key]
    families: dict[str, StoredFamily]


@dataclass(frozen=True)
class ClosedPeriods:
    """Periods that have closed, in order of time within each whole; then the values of their members."""

    whole: Ints
    time: Ints
    """Of the period's last reading."""
    value: Floats
    starts: Ints
    """Where each period's members start, and last of all where they end."""
    member: Ints
    member_value: Floats
    member_labels: Ints
    """As they were in that period, for `Aggregator.labels`."""


class Aggregator:
    """A tumbling-window aggregation over event time."""

    def __init__(self, aggregation: Aggregation, timezone: str) -> None:
        self.aggregation, self._timezone = aggregation, timezone
        state = comparison_state(aggregation.group)
        self.wholes = KeyedRows(record(**WHOLE, state=state))
        """By owner and metric."""
        self.members = KeyedRows(state)
        """By owner, metric and device."""
        self.sources = KeyedRows(SOURCE)
        """By owner, metric, device and the device's own metric."""
        self._cells = DenseRows(CELL)
        self._labels = KeyedRows(record(unused="?"))
        self.number_labels(())

    @property
    def size_bytes(self) -> int:
        return (
            self.wholes.size_bytes
            + self.members.size_bytes
            + self.sources.size_bytes
            + self._labels.size_bytes
        )

    def has_source(self, series: Series, target: Target) -> bool:
        return (target.owner, target.metric, *series[:2]) in self.sources.numbers

    def number_source(self, series: Series, target: Target) -> int:
        """The number of an input series, which is added if new. Numbers hold until `forget` drops one."""
        device, metric, _ = series
        number = self.sources.number((target.owner, target.metric, device, metric))
        source = self.sources.rows[number]
        source["whole"] = self.wholes.number((target.owner, target.metric))
        source["member"] = self.members.number((target.owner, target.metric, device))
        source["inputs"] = target.inputs
        return number

    def number_labels(self, labels: Labels) -> int:
        """Zero for none. The numbers hold until `forget` drops something."""
        return self._labels.number(tuple(chain.from_iterable(labels)))

    def labels(self, number: int) -> Labels:
        texts = self._labels.keys[number]
        return tuple(zip(texts[::2], texts[1::2], strict=True))

    def add(self, readings: Readings, sources: Ints, labels: Ints, mark: int) -> Ints:
        """Returns why each reading is left out, or 0. None counts as sent before the watermark `mark`."""
        placed, reasons = np.zeros(len(readings), PLACED), np.zeros(len(readings), np.int64)
        readings = replace(readings, sent=np.maximum(readings.sent, mark))
        place_readings(self.sources.rows, sources, columns_of(readings, self._timezone), placed, reasons)
        ends = period_ends(placed["time"].copy(), self.aggregation.every, self._timezone)
        cells = self._cells.with_room(len(readings))
        self._cells.size = accumulate(
            *(self.wholes.rows, self.sources.rows, cells, self._cells.size, sources, labels, placed),
            *(readings.value, readings.sent, ends, micros(self.aggregation.wait), reasons),
        )
        return reasons

    def close(self, mark: int) -> ClosedPeriods | None:
        """Close each period that is due, and all earlier ones of the same whole."""
        cells, wholes, sources = self._cells.rows, self.wholes.rows, self.sources.rows
        if not (due := cells["due"] <= mark).any():
            return None
        whole = sources["whole"][cells["source"]]
        due &= cells["count"] > 0
        latest = np.where(wholes["has_closed"], wholes["closed"], np.iinfo(np.int64).min)
        np.maximum.at(latest, whole[due], cells["end"][due])
        wholes["closed"], wholes["has_closed"][whole[due]] = latest, True
        done = (cells["end"] <= latest[whole]) | (cells["count"] == 0)
        taken = cells[done & (cells["count"] > 0)]
        sources["cell"] = np.append(0, (self._cells.keep(~done) + 1) * ~done)[sources["cell"]]
        return self._evaluate(taken) if len(taken) else None

    def readings(self, closed: ClosedPeriods, sent: int | None) -> Readings:
        """One for each period. Without `sent`, each counts as sent at its own time."""
        group = self.aggregation.group
        labels = np.zeros_like(closed.whole) if group else closed.member_labels
        pairs, index = np.unique(labels * self.wholes.size + closed.whole, return_inverse=True)
        keys = [
            pack_series((*self.wholes.keys[whole], (("group", group.name),) if group else self.labels(own)))
            for own, whole in (divmod(pair, self.wholes.size) for pair in pairs.tolist())
        ]
        sending = closed.time if sent is None else np.full(len(index), sent)
        return Readings(keys, index.astype(np.int32), closed.time, closed.value, sending)

    def forget(self, mark: int, after: int, evict: bool) -> list[Key] | None:
        """Drop sources unseen for `after`, and with `evict` those seen only once; and unused labels.

        Returns the members that go too, or None if nothing was dropped.
        """
        sources, cells = self.sources.rows, self._cells.rows
        kept = sources["sent"] >= mark - max(after, FORGET_PERIODS * period_length(self.aggregation.every))
        if evict:
            kept &= sources["count"] > 1
        kept[cells["source"]] = True
        if kept.all() and self._labels.size <= 2 * (len(sources) + len(cells)) + 1:
            return None
        cells["source"] = self.sources.keep(kept)[cells["source"]]
        before, sources = self.members.keys, self.sources.rows
        for table, column in (self.wholes, "whole"), (self.members, "member"):
            sources[column] = table.keep(np.isin(np.arange(table.size), sources[column]))[sources[column]]
        in_use = np.concatenate(([0], sources["labels"], cells["labels"]))
        renumbered = self._labels.keep(np.isin(np.arange(self._labels.size), in_use))
        for rows in sources, cells:
            rows["labels"] = renumbered[rows["labels"]]
        return [key for key in before if key not in self.members.numbers]

    def retire(self, selector: Selector) -> tuple[list[Key], list[Key]]:
        """Make the selected sources expire. Returns the members and the wholes that have no others."""
        sources = self.sources.rows
        for number, (_, _, device, metric) in enumerate(self.sources.keys):
            if selector.selects(device, metric, self.labels(sources["labels"][number])):
                sources["sent"][number] = -NEVER
        staying = sources[sources["sent"] > -NEVER]
        members, wholes = (
            [table.keys[number] for number in np.setdiff1d(sources[column], staying[column]).tolist()]
            for table, column in ((self.members, "member"), (self.wholes, "whole"))
        )
        return members, wholes

    def copy_from(self, other: "Aggregator", owns: Callable[[str], bool]) -> None:
        """Add the other's state for these owners, none of which this one has yet."""

        def copy(to: KeyedRows, of: KeyedRows) -> Ints:
            """Returns the new number of each of the other's rows, or -1."""
            numbers = np.array([to.number(key) if owns(key[0]) else -1 for key in of.keys], np.int64)
            to.rows[numbers[numbers >= 0]] = of.rows[numbers >= 0]
            return numbers

        wholes, members = copy(self.wholes, other.wholes), copy(self.members, other.members)
        sources = copy(self.sources, other.sources)
        labels = np.array([self._labels.number(key) for key in other._labels.keys], np.int64)
        taken = sources[other._cells.rows["source"]] >= 0
        cells, first = other._cells.rows[taken], self._cells.size
        cells["source"], cells["labels"] = sources[cells["source"]], labels[cells["labels"]]
        self._cells.with_room(len(cells))[first : first + len(cells)] = cells
        self._cells.size += len(cells)
        newest_cells = np.append(0, first + np.cumsum(taken))
        rows, added = self.sources.rows, sources[sources >= 0]
        for name, numbers in {
            "whole": wholes,
            "member": members,
            "labels": labels,
            "cell": newest_cells,
        }.items():
            rows[name][added] = numbers[rows[name][added]]

    def dump(self) -> StoredAggregator:
        families = {name: table.dump() for name, table in self._tables().items() if table.size}
        return StoredAggregator(
            self.wholes.keys, self.members.keys, self.sources.keys, self._labels.keys, families
        )

    def restore(self, stored: StoredAggregator) -> None:
        self.wholes.set_keys(stored.wholes)
        self.members.set_keys(stored.members)
        self.sources.set_keys(stored.sources)
        self._labels.set_keys(stored.labels)
        for name, family in stored.families.items():
            self._tables()[name].restore(name, family)

    def _tables(self) -> dict[str, DenseRows]:
        return {"wholes": self.wholes, "members": self.members, "sources": self.sources, "cells": self._cells}

    def _evaluate(self, cells: Records) -> ClosedPeriods:
        """Apply the formula to each member's cells in each period, then combine the members."""
        aggregation, sources = self.aggregation, self.sources.rows[cells["source"]]
        group = aggregation.group

        def values_by(*keys: Ints) -> tuple[Ints, Ints, Floats]:
            order, starts = runs(*keys, by=cells["total"])
            inputs = combine(aggregation.inputs, cells[order], sources["inputs"][order], starts)
            return order, starts, aggregation.formula(inputs)

        order, starts, member_value = values_by(sources["whole"], cells["end"], sources["member"])
        first = order[starts]
        times = np.maximum.reduceat(cells["time"][order], starts)
        whole, member = sources["whole"][first], sources["member"][first]
        labels = last_labels(cells, order, starts)
        ranked, periods = runs(whole, cells["end"][first], by=member_value)
        value = member_value = np.where(np.isfinite(member_value), member_value, np.nan)[ranked]
        if group and group.combine == "pooled":
            _, _, value = values_by(sources["whole"], cells["end"])
        elif group:
            known = sums(np.isfinite(member_value), periods)
            divisor = np.where(known, 1 if group.combine == "sum" else known, np.nan)
            value = sums(np.nan_to_num(member_value), periods) / divisor
        time = np.maximum.reduceat(times[ranked], periods)
        bounds = np.append(periods, len(ranked))
        return ClosedPeriods(
            whole[ranked][periods], time, value, bounds, member[ranked], member_value, labels[ranked]
        )
