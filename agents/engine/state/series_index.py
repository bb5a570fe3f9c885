"""The stage that finds the row of each reading's series, and adds new series while there is room."""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.digests import DigestTable
from offkilter.agents.engine.output import Refusal
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.engine.state.resolved_rules import ResolvedRules
from offkilter.agents.memory_budget import MIB, series_memory
from offkilter.agents.schemas.controls import Selector
from offkilter.agents.schemas.labels import TYPE_LABEL
from offkilter.agents.schemas.packed_keys import PackedKeys
from offkilter.agents.schemas.readings import Labels, Readings, Series, pack_series, unpack_series
from offkilter.agents.schemas.records import to_datetime
from offkilter.models.kernel import Ints

UNKNOWN, IGNORED, TOO_MANY_SERIES, TOO_MANY_METRICS = -1, -2, -3, -4  # in place of a row
_IGNORED_BYTES = 4 * MIB  # of keys that are remembered, so that ignored series cost little time
# Measured: Python's objects for a series (with its digest), for each label, and for an entry of a dictionary.
_SERIES_BYTES, _LABEL_BYTES, _ENTRY_BYTES = 1100, 170, 100


@dataclass(frozen=True, slots=True)
class Lookup:
    """Where the series of some readings are."""

    rows: Ints
    """For each reading; negative where it is ignored or refused. It ends early where room ran out."""
    added: list[tuple[int, int]] = field(default_factory=list)
    """The row and rule id of each new series."""
    rule_changes: list[tuple[int, int, int]] = field(default_factory=list)
    """The index in `rows`, the row and the rule id at each change of labels that other rules match."""
    refusals: list[Refusal] = field(default_factory=list)
    ignored: int = 0


class SeriesIndex:
    """The names of an engine's series, by row and by device. A series has the labels that it last sent.

    `claim` gives a free row. `state_bytes` is the size of a series' columns under a resolved rule, and
    `elsewhere` the `occupancy` of the worker's other engines.
    """

    def __init__(
        self,
        settings: EngineSettings,
        claim: Callable[[], int],
        state_bytes: Callable[[int], int],
        elsewhere: Callable[[], int],
    ) -> None:
        self._settings, self._claim, self._state_bytes, self._elsewhere = (
            settings,
            claim,
            state_bytes,
            elsewhere,
        )
        self.rules = ResolvedRules(settings)
        self.series: list[Series | None] = []
        """By row; None for a free one."""
        self.devices: dict[str, dict[str, int]] = {}
        """The row of each device's metrics."""
        self.occupancy = 0
        """How much of the limit is taken: series under `max_series`, and otherwise their bytes."""
        self._occupancies = array("q")
        self._count = 0
        self._renamed: set[int] = set()
        self._rows: dict[bytes, int] = {}  # only keys that leave their series' labels as they are
        self._rows_by_digest = DigestTable()  # some of the same; it is cleared when `_rows` loses a key
        self._ignored: list[bytes] = []
        self._ignored_bytes = 0
        # For a series whose labels changed in this batch: the positions, and its packed names from each on.
        self._histories: dict[int, tuple[list[int], list[bytes]]] = {}

    def __len__(self) -> int:
        return self._count

    def rows(self) -> list[int]:
        """The rows that are in use, device by device."""
        return [row for metrics in self.devices.values() for row in metrics.values()]

    def row_of(self, device: str, metric: str) -> int | None:
        return self.devices.get(device, {}).get(metric)

    def select(self, selector: Selector) -> list[int]:
        rows = self.rows() if selector.glob else self.devices.get(selector.device, {}).values()
        return [row for row in rows if selector.selects(*self.at(row))]

    def at(self, row: int) -> Series:
        series = self.series[row]
        assert series is not None
        return series

    def as_of(self, row: int, position: int) -> Series:
        """The series with the labels that it had at this reading of the current batch."""
        if history := self._histories.get(row):
            series: Series = unpack_series(history[1][bisect_right(history[0], position) - 1])
            return series
        return self.at(row)

    @property
    def relabelled(self) -> list[int]:
        """The rows whose labels change within the current batch."""
        return list(self._histories)

    def take_renamed(self) -> list[int]:
        """The rows that have got a new series or new labels since the last call."""
        renamed, self._renamed = list(self._renamed), set()
        return renamed

    def room(self) -> int:
        """What is left of the limit, in the unit of `occupancy`."""
        return (self._settings.max_series or series_memory()) - self._elsewhere() - self.occupancy

    def add(self, series: Series, rule_id: int) -> int:
        row = self._claim()
        if row == len(self.series):
            self.series.append(None)
            self._occupancies.append(0)
        self._forget(pack_series((series[0], series[1], ())))
        series = self._list(row, series, rule_id)
        self.devices.setdefault(series[0], {})[series[1]] = row
        self._count += 1
        return row

    def remove(self, row: int) -> None:
        device, metric, _ = self._unlist(row)
        del self.devices[device][metric]
        if not self.devices[device]:
            del self.devices[device]
        self.series[row] = None
        self._count -= 1

    def look_up(self, readings: Readings, start: int, stop_when_full: bool) -> Lookup:
        """For readings that begin at position `start` of their batch.

        A new series that has no room is refused, or with `stop_when_full`, ends the lookup just before it.
        """
        self._histories = {}
        keys = readings.keys
        index: NDArray[np.integer] = readings.index
        if len(keys) > len(readings):  # as from a file, whose every batch lists all its series
            used, index = np.unique(readings.index, return_inverse=True)
            keys = [keys[number] for number in used.tolist()]
        by_key = self._known_rows(keys)
        rows = by_key.take(index)
        if rows[rows.argmin()] >= 0:  # `min` takes longer to call
            return Lookup(rows)

        unknown = np.flatnonzero(rows == UNKNOWN)
        firsts = np.sort(unknown[np.unique(index[unknown], return_index=True)[1]])
        most = self.occupancy + self.room()
        added: list[tuple[int, int]] = []
        relabelled: set[int] = set()
        for first, number in zip(firsts.tolist(), index[firsts].tolist(), strict=True):
            by_key[number] = row = self._find_or_add(keys[number], most, added, relabelled)
            if row == TOO_MANY_SERIES and stop_when_full:
                index = index[:first]
                break
        rows = by_key[index]
        rule_changes = []
        for at in np.flatnonzero(np.isin(rows, list(relabelled))).tolist() if relabelled else ():
            if (rule_id := self._relabel(start + at, int(rows[at]), keys[index[at]])) is not None:
                rule_changes.append((at, int(rows[at]), rule_id))
        refusals = [
            self._refusal(readings, at, start, rows[at]) for at in np.flatnonzero(rows < IGNORED).tolist()
        ]
        return Lookup(rows, added, rule_changes, refusals, int((rows == IGNORED).sum()))

    def end_batch(self) -> None:
        """Forget the earlier labels that `as_of` gives."""
        self._histories = {}

    def _known_rows(self, keys: Sequence[bytes]) -> Ints:
        """Each key's entry in `_rows`, or UNKNOWN."""
        if not isinstance(keys, PackedKeys):
            return np.fromiter(map(self._rows.get, keys, repeat(UNKNOWN)), np.int64, len(keys))
        rows = self._rows_by_digest.get(keys.digests)
        if len(missing := (rows == UNKNOWN).nonzero()[0]):
            rows[missing] = self._known_rows(list(map(list(keys).__getitem__, missing.tolist())))
            found = missing[rows[missing] != UNKNOWN]
            found = found[np.unique(keys.digests["low"][found], return_index=True)[1]]
            self._rows_by_digest.put(keys.digests.take(found), rows[found])
        return rows.astype(np.int64)

    def _forget(self, key: bytes) -> None:
        if self._rows.pop(key, None) is not None and len(self._rows_by_digest):
            self._rows_by_digest = DigestTable()

    def _find_or_add(self, key: bytes, most: int, added: list[tuple[int, int]], relabelled: set[int]) -> int:
        """The row for a key that was not known when the batch began, or the reason why it has none."""
        if key in self._rows:  # a batch may list a key twice
            return self._rows[key]
        device, metric, labels = series = unpack_series(key)
        row = self.row_of(device, metric)
        if row is not None and labels in _same_labels(self.at(row)):
            self._rows[pack_series(series)] = row
            return row
        rule_id = self.rules.resolve(series)
        if self.rules[rule_id].ignore:
            self._ignore(key)
            return IGNORED
        if row is not None:
            relabelled.add(row)
            return row
        if len(self.devices.get(device, ())) >= self._settings.max_metrics:
            return TOO_MANY_METRICS
        if self.occupancy >= most:
            return TOO_MANY_SERIES
        added.append((self.add(series, rule_id), rule_id))
        return added[-1][0]

    def _refusal(self, readings: Readings, at: int, start: int, why: int) -> Refusal:
        device, metric, _ = unpack_series(readings.keys[readings.index[at]])
        reading = device, metric, to_datetime(int(readings.time[at])), float(readings.value[at]), start + at
        if why == TOO_MANY_METRICS:
            detail = (
                f"it would be a new metric of its device, and max_metrics is {self._settings.max_metrics}"
            )
            return Refusal("too_many_metrics", detail, *reading)
        return Refusal(
            "too_many_series", f"it would be a new series, and {self._settings.why_full()}", *reading
        )

    def _ignore(self, key: bytes) -> None:
        if self._ignored_bytes > _IGNORED_BYTES:
            for old in self._ignored:
                if self._rows.get(old) == IGNORED:
                    self._forget(old)
            self._ignored, self._ignored_bytes = [], 0
        self._ignored.append(key)
        self._ignored_bytes += _ENTRY_BYTES + len(key)
        self._rows[key] = IGNORED

    def _relabel(self, position: int, row: int, key: bytes) -> int | None:
        """Give a series the labels in `key`, if it has any. Returns its rule id, if that changes."""
        series = unpack_series(key)
        if series[2] in _same_labels(self.at(row)):
            return None
        before, rule_id = self._unlist(row), self.rules.resolve(series)
        if row not in self._histories:
            self._histories[row] = [-1], [pack_series(before)]
        self._histories[row][0].append(position)
        self._histories[row][1].append(key)
        self._list(row, series, rule_id)
        return None if rule_id == self.rules.resolve(before) else rule_id

    def _list(self, row: int, series: Series, rule_id: int) -> Series:
        """Returns the series with the very strings that others have, which saves a tenth of the memory."""
        device, metric, labels = series
        if siblings := self.devices.get(device):
            device, _, theirs = self.at(next(iter(siblings.values())))
            labels = theirs if labels == theirs else labels
        self.series[row] = series = device, sys.intern(metric), labels
        key = pack_series(series)
        self._rows[key] = row
        self._renamed.add(row)
        size = self._state_bytes(rule_id) + _SERIES_BYTES + _LABEL_BYTES * len(labels) + 2 * len(key)
        self._occupancies[row] = 1 if self._settings.max_series else size
        self.occupancy += self._occupancies[row]
        return series

    def _unlist(self, row: int) -> Series:
        series = self.at(row)
        for labels in _same_labels(series):
            self._forget(pack_series((series[0], series[1], labels)))
        self.occupancy -= self._occupancies[row]
        return series


def _same_labels(series: Series) -> tuple[Labels, ...]:
    """The labels that leave a series as it is: its own, none, and its own without the declared type.

    Remote write 1.0 declares types now and then to one worker, so the others send the series without.
    """
    labels = series[2]
    return labels, (), tuple(pair for pair in labels if pair[0] != TYPE_LABEL)
