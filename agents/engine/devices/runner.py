"""Runs one device scorer on all its devices.

The size of a model depends on the number of its device's metrics, its width. So models are kept in a cohort
for each width, and a device moves to another cohort, where it starts afresh, when its metrics change.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from offkilter.agents.engine.devices.cohorts import Cohort, make_cohort
from offkilter.agents.engine.devices.rows import END, LINK, MEMBER, OPEN_ROW, Cells, Layout, close_rows
from offkilter.agents.engine.incidents.device_transitions import (
    DEVICE_INCIDENT_STATE,
    DEVICE_TRANSITION,
    RowResults,
    empty_results,
    find_device_transitions,
)
from offkilter.agents.engine.state.columns import ColumnFamily, StateTable, StoredFamily
from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.models.calibration.device_thresholds import DEVICE_CALIBRATION
from offkilter.models.device_scorer import DeviceScorer, Rows
from offkilter.models.kernel import Floats, Ints, Records, kernel, record

PLACE = record(width="i8", slot="i8")
"""The cohort and slot of a device's model. The width is 0 until it has one."""


class StoredCohort(msgspec.Struct):
    """The stored models of a shard's devices that have the same number of metrics."""

    devices: list[int]
    """Indices into `StoredDeviceScorer.devices`."""
    families: dict[str, StoredFamily]


class StoredDeviceScorer(msgspec.Struct):
    """The state of one device scorer in a shard."""

    scorer: str
    series: list[int]
    """Indices into the shard's series."""
    members: StoredFamily
    devices: list[str]
    families: dict[str, StoredFamily]
    cohorts: dict[int, StoredCohort]


@dataclass(frozen=True, slots=True)
class ScoredRows:
    """A batch of closed rows with their scores. See `devices.rows` for `lines` and `cells`."""

    lines: Records
    cells: Cells
    blame: Floats
    offset: Floats
    """How far off each cell's value is. `blame` is by cell too."""
    scores: Floats
    transitions: Records
    rows: list[tuple[Rows, Ints]]
    """The rows as each cohort's scorer took them, with the indices of their cells."""
    tracebacks: dict[int, str]
    """Of the exceptions for which the scorer was set aside, by line."""


class DeviceScorerRunner:
    """Builds the rows of one device scorer's devices, scores them and follows their incident states."""

    def __init__(self, name: str, scorer: DeviceScorer, store: SeriesStore) -> None:
        self.name, self.scorer, self._store = name, scorer, store
        self.devices: dict[str, int] = {}
        self._members = ColumnFamily({"member": MEMBER})
        self._links = ColumnFamily({"link": LINK})
        self._table = StateTable(
            {
                "row": ColumnFamily({"row": OPEN_ROW}),
                "incident": ColumnFamily({"incident": DEVICE_INCIDENT_STATE}),
                "calibration": ColumnFamily({"calibration": DEVICE_CALIBRATION}),
            }
        )
        self._places = ColumnFamily({"first": np.dtype("i8"), "place": PLACE})
        self._cohorts: dict[int, Cohort] = {}
        self._allocated: Counter[int] = Counter()
        self._columns = {metric: column for column, metric in enumerate(scorer.metrics or ())}
        self._widest = 0

    def takes(self, metric: str) -> bool:
        return not self._columns or metric in self._columns

    def has(self, row: int) -> bool:
        return row < len(self._links["link"]) and bool(self._links["link"]["listed"][row])

    def reported(self, devices: Iterable[str]) -> dict[str, float]:
        """Those of these devices that have an incident, each with the score last reported."""
        incidents = self._column("incident")[["reported", "row_score"]]
        own = [device for device in devices if device in self.devices]
        states = incidents[[self.devices[device] for device in own]].tolist()
        return {device: score for device, (reported, score) in zip(own, states, strict=True) if reported}

    def clear_incident(self, device: str) -> None:
        if device in self.devices:
            self._table.families["incident"].erase(np.array([self.devices[device]]))

    def add(self, rows: list[int]) -> None:
        """Take on these series. Each enters its device's rows at its first step, not now."""
        devices = dict.fromkeys(self._store.at(row)[0] for row in rows)
        for device in devices:
            if device not in self.devices:
                self.devices[device] = self._table.claim()
        self._reserve()
        self._links["link"]["listed"][rows] = True
        self._link(devices)

    def remove(self, rows: list[int]) -> None:
        members, links, open_rows = self._members["member"], self._links["link"], self._column("row")
        for row in rows:
            member, open_row = members[row], open_rows[links["device"][row]]
            open_row["members"] -= member["joined"]
            open_row["fresh"] -= member["fresh"]
            open_row["changed"] |= member["joined"]
        self._members.erase(np.array(rows))
        self._links.erase(np.array(rows))
        devices = dict.fromkeys(self._store.at(row)[0] for row in rows)
        self._link(devices)
        empty = [device for device in devices if self._places["first"][self.devices[device]] == END]
        device_ids = np.array([self.devices.pop(device) for device in empty], np.int64)
        self._vacate(self._places["place"][device_ids])
        self._places.erase(device_ids)
        self._table.release(device_ids)

    def score(self, steps: Records, traces: Records, every: int) -> Iterator[ScoredRows]:
        """Score the rows that these steps close, and learn from them. `every` is as in `Layout`."""
        self._reserve()
        series = self._members["member"], self._links["link"]
        devices = self._column("row"), self._places["first"]
        layout = Layout(*series, *devices, self.scorer.least_metrics, len(self._columns), every)
        for lines, cells in close_rows(layout, steps, traces, self._widest):
            yield self._score_rows(lines, cells)

    def models(self, devices: Iterable[str]) -> Iterator[tuple[Cohort, Ints, Ints, Records]]:
        """For each cohort: these devices' slots in it, their series by column, and their open rows."""
        device_ids = np.array(
            [self.devices[device] for device in devices if device in self.devices], np.int64
        )
        device_ids = device_ids[~self._column("row")["changed"][device_ids]]
        members, links = self._members["member"], self._links["link"]
        for width, which, slots in self._by_width(self._places["place"][device_ids]):
            series = np.empty((len(which), width), np.int64)
            _list_series(members, links, self._places["first"][device_ids[which]], series)
            yield (
                self._cohorts[width],
                slots,
                series,
                self._column("row")[device_ids[which]],
            )

    @property
    def series_bytes(self) -> int:
        """The most bytes that it stores for one series."""
        return (
            MEMBER.itemsize
            + self._table.row_bytes
            + max((cohort.table.row_bytes // width for width, cohort in self._cohorts.items()), default=0)
        )

    def dump(self, devices: list[str], rows: Ints) -> StoredDeviceScorer:
        """`rows` are all the series of these devices."""
        self._reserve()
        listed = np.flatnonzero(self._links["link"]["listed"][rows])
        own = [device for device in devices if device in self.devices]
        device_ids = np.array([self.devices[device] for device in own], np.int64)
        cohorts = {
            width: StoredCohort(which.tolist(), self._cohorts[width].table.dump(slots))
            for width, which, slots in self._by_width(self._places["place"][device_ids])
        }
        members = self._members.dump(rows[listed])
        return StoredDeviceScorer(
            self.name, listed.tolist(), members, own, self._table.dump(device_ids), cohorts
        )

    def restore(self, stored: StoredDeviceScorer, rows: Ints) -> None:
        """`rows` are the shard's series, -1 for any now ignored. What no longer fits is relearned."""
        self._reserve()
        links, series = self._links["link"], rows[stored.series]
        kept = np.flatnonzero((series >= 0) & links["listed"][series])
        self._members.restore("member", series[kept], stored.members, kept)
        device_ids = np.array([self.devices.get(device, END) for device in stored.devices], np.int64)
        known = np.flatnonzero(np.isin(device_ids, links["device"][series[kept]]))
        self._table.restore(device_ids[known], stored.families, known)

        open_rows, places = self._column("row"), self._places["place"]
        for width, cohort in stored.cohorts.items():
            which = np.flatnonzero(np.isin(cohort.devices, known))
            own = device_ids[cohort.devices][which]
            if len(which) and len(self._columns) in (0, width):
                slots = self._allocate(width, len(which))
                places["width"][own], places["slot"][own] = width, slots
                if self.name in self._cohorts[width].table.restore(slots, cohort.families, which):
                    continue
            open_rows["changed"][own] = True
        own, owner = np.unique(links["device"][series[kept]], return_inverse=True)
        joined, fresh = (
            np.bincount(owner, self._members["member"][flag][series[kept]]) for flag in ("joined", "fresh")
        )
        open_rows["changed"][own] |= (open_rows["members"][own] != joined) | (places["width"][own] == 0)
        open_rows["members"][own], open_rows["fresh"][own] = joined, fresh

    def _column(self, name: str) -> Records:
        return self._table.families[name][name]

    def _reserve(self) -> None:
        self._table.reserve()
        self._places.reserve(self._table.size)
        self._members.reserve(self._store.table.size)
        self._links.reserve(self._store.table.size)

    def _link(self, devices: Iterable[str]) -> None:
        links, listed = self._links["link"], self._links["link"]["listed"]
        for device in devices:
            device_id, following = self.devices[device], END
            metrics = self._store.devices[device]
            for metric, row in sorted(metrics.items(), reverse=True):
                if listed[row]:
                    links[row], following = (True, device_id, following, self._columns.get(metric, END)), row
            self._places["first"][device_id] = following
            self._widest = max(self._widest, len(metrics))

    def _allocate(self, width: int, count: int) -> Ints:
        if width not in self._cohorts:
            self._cohorts[width] = make_cohort(self.name, self.scorer, width)
        self._allocated[width] += count
        return self._cohorts[width].table.allocate(count)

    def _by_width(self, places: Records) -> Iterator[tuple[int, Ints, Ints]]:
        widths = np.ascontiguousarray(places["width"])
        for width in (np.flatnonzero(np.bincount(widths)[1:]) + 1).tolist():
            which = np.flatnonzero(widths == width)
            yield width, which, places["slot"][which]

    def _vacate(self, places: Records) -> None:
        for width, _, slots in self._by_width(places):
            self._allocated[width] -= len(slots)
            if self._allocated[width]:
                self._cohorts[width].table.release(slots)
            else:  # a device that gains one metric at a time would leave an empty cohort at every width
                del self._cohorts[width]

    def _score_rows(self, lines: Records, cells: Cells) -> ScoredRows:
        changed = np.flatnonzero(lines["changed"])
        for width, which, _ in self._by_width(lines.take(changed)):
            lines["slot"][changed[which]] = self._allocate(width, len(which))
        left = np.empty(len(changed), PLACE)
        _assign_slots(lines, self._places["place"], left)

        results, (blame, offset) = empty_results(len(lines)), np.empty((2, len(cells.values)))
        scored, tracebacks = [], {}
        for width, which, slots in self._by_width(lines):
            by_device = slots.argsort(kind="stable")  # so that each model is loaded into the cache once
            which, slots = which[by_device], slots[by_device]
            own = lines["start"][which, None] + np.arange(width)
            rows = Rows.of(cells.values[own], lines["local"][which], slots, cells.fresh[own])
            for index, traceback in self._cohorts[width].score(rows).items():
                tracebacks[int(which[index])] = traceback
            _gather(rows, lines.take(which), which, cells, self._store.column("rule"), results, blame, offset)
            scored.append((rows, own))
        self._vacate(left)

        scores, transitions = np.empty(len(lines)), np.empty(len(lines), DEVICE_TRANSITION)
        states = self._column("incident"), self._column("calibration"), self._store.rules.table
        limits = float(self.scorer.threshold or 0), self.scorer.n_sigma is None
        count = find_device_transitions(*states, lines, results, *limits, scores, transitions)
        return ScoredRows(lines, cells, blame, offset, scores, transitions[:count], scored, tracebacks)


@kernel
def _assign_slots(lines: Records, places: Records, left: Records) -> None:
    """Move a device to its new slot at a row whose metrics changed. `left` gets the slots it leaves."""
    count = 0
    for line in lines:
        place = places[line.device]
        if line.changed:
            left[count].width, left[count].slot = place.width, place.slot
            place.width, place.slot = line.width, line.slot
            count += 1
        line.slot = place.slot


@kernel
def _gather(
    rows: Rows,
    lines: Records,
    which: Ints,
    cells: Cells,
    rule_ids: Ints,
    results: RowResults,
    blame: Floats,
    offset: Floats,
) -> None:
    """Put a cohort's results back in the order of the lines."""
    for row in range(len(which)):
        start, top = lines[row].start, END
        for column in range(rows.values.shape[1]):
            cell, off = start + column, rows.offset[row, column]
            blame[cell] = rows.blame[row, column]
            offset[cell] = rows.values[row, column] - rows.expected[row, column] if np.isnan(off) else off
            if cells.series[cell] != END and (top == END or blame[cell] > blame[top]):
                top = cell
        line = which[row]
        results.surprise[line], results.settled[line] = rows.surprise[row], rows.settled[row]
        results.rule[line] = rule_ids[cells.series[top]]
        results.value[line], results.offset[line] = cells.values[top], offset[top]


@kernel
def _list_series(members: Records, links: Records, firsts: Ints, series: Ints) -> None:
    for device in range(len(firsts)):
        for column in range(series.shape[1]):
            series[device, column] = END
        row, column = firsts[device], 0
        while row != END:
            if members[row].joined:
                series[device, column if links[row].column == END else links[row].column] = row
                column += 1
            row = links[row].next
