"""Every series that an engine knows, and where its state is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from offkilter.agents.engine.incidents.series_transitions import INCIDENT_STATE, LATEST
from offkilter.agents.engine.series.admission import CLOCK
from offkilter.agents.engine.series.ensemble import Ensemble
from offkilter.agents.engine.series.steps import SENSOR
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.engine.state.columns import ColumnFamily, StateTable
from offkilter.agents.engine.state.series_index import SeriesIndex
from offkilter.models.device_scorer import DeviceScorer
from offkilter.models.kernel import Ints, Records
from offkilter.models.options import micros
from offkilter.models.rolling_windows import PANE, PANES
from offkilter.models.scorer import SeriesScorer


class SeriesStore(SeriesIndex):
    """The state of every series, in columns.

    What all series have is in `table`, at the series' row. The scorers' state is in the table of the series'
    ensemble, at its slot. `families` are further columns for `table`, which another stage defines.
    """

    def __init__(
        self, settings: EngineSettings, families: Mapping[str, ColumnFamily], elsewhere: Callable[[], int]
    ) -> None:
        self.window_names = list(settings.windows)
        self.pane_lengths = np.array([micros(span) // PANES for span in settings.windows.values()], np.int64)
        panes = {
            f"window.{length}": ColumnFamily({"panes": np.dtype((PANE, PANES))}, options=str(length))
            for length in self.pane_lengths
        }
        self.table = StateTable(
            {
                "clock": ColumnFamily({"clock": CLOCK, "timer": np.dtype("i8")}),
                "sensor": ColumnFamily({"sensor": SENSOR}),
                "incident": ColumnFamily({"incident": INCIDENT_STATE, "latest": LATEST}),
                "returned": ColumnFamily({"returned": np.dtype("?")}),  # after it was evicted
                **panes,
                **families,
            }
        )
        self._places = ColumnFamily(dict.fromkeys(("rule", "ensemble", "slot", "sub_batch"), np.dtype("i8")))
        families_here = self._places, *self.table.families.values()
        self._family_of = {name: family for family in families_here for name in family}
        self.ensembles: list[Ensemble] = []
        self._ensemble_of_rule: dict[int, int] = {}
        super().__init__(settings, self.table.claim, cache(self._bytes_under), elsewhere)

    def column(self, name: str) -> Records:
        """By name. `rule`, `ensemble` and `slot` say where each series belongs, and are not stored."""
        return self._family_of[name][name]

    def panes(self, length: int) -> Records:
        return self.table.families[f"window.{length}"]["panes"]

    def counts(self, rows: Ints) -> Ints:
        """Readings that each series' scorers have been given."""
        return self.column("sensor")["signal"]["count"][rows]

    def has_series_scorers(self, row: int) -> bool:
        return bool(self.ensembles[self._places["ensemble"][row]].scorers)

    def last_time(self, rows: list[int]) -> int:
        """The event time of the latest reading of any of these series."""
        return int(self.column("clock")["time"][rows].max())

    def by_ensemble(self, rows: Ints) -> Iterator[tuple[Ensemble, Ints, Ints]]:
        """Each ensemble, with which of `rows` are in it, and their slots."""
        numbers = self._places["ensemble"][rows]
        for number in np.unique(numbers).tolist():
            which = np.flatnonzero(numbers == number)
            yield self.ensembles[number], which, self._places["slot"][rows[which]]

    def allocate(self, added: Sequence[tuple[int, int]]) -> None:
        """Give blank state to new series, each given by its row and rule id."""
        self.table.reserve()
        self._places.reserve(self.table.size)
        rows = np.array([row for row, _ in added], np.int64)
        self._places["rule"][rows] = [rule for _, rule in added]
        self._places["ensemble"][rows] = [self._ensemble_number(rule) for _, rule in added]
        for ensemble, which, _ in self.by_ensemble(rows):
            self._places["slot"][rows[which]] = ensemble.table.allocate(len(which))

    def change_type(self, row: int, rule: int) -> bool:
        """Give a series another rule if only its declared type differs. Returns whether that was so."""
        if alike := self.rules[rule] is self.rules[self._places["rule"][row]]:
            self._places["rule"][row] = rule
        return alike

    def change_rule(self, row: int, rule: int) -> None:
        """Move a series to the ensemble of another rule, with the state of the scorers that both have."""
        rows, first = np.array([row]), np.zeros(1, np.int64)
        [(old, _, slots)] = self.by_ensemble(rows)
        stored = old.table.dump(slots)
        old.table.release(slots)
        self.allocate([(row, rule)])
        [(new, _, slots)] = self.by_ensemble(rows)
        new.restore(slots, stored, first, self.counts(rows))

    def drop(self, rows: Ints) -> None:
        for ensemble, _, slots in self.by_ensemble(rows):
            ensemble.table.release(slots)
        self.table.release(rows)
        for row in rows.tolist():
            self.remove(row)

    def _bytes_under(self, rule_id: int) -> int:
        """The size of a series' columns, with its share of its device's models."""
        ensemble_number = self._ensemble_number(rule_id)
        size = self.table.row_bytes + self.ensembles[ensemble_number].table.row_bytes
        for scorer in self.rules.scorers(rule_id).values():
            if isinstance(scorer, DeviceScorer):
                width = len(scorer.metrics or ()) or scorer.least_metrics
                with suppress(Exception):  # a user's scorer that raises is reported when it is first run
                    size += sum(dtype.itemsize for dtype in scorer.columns(width).values()) // width
        return size

    def _ensemble_number(self, rule: int) -> int:
        if rule not in self._ensemble_of_rule:
            scorers = {n: s for n, s in self.rules.scorers(rule).items() if isinstance(s, SeriesScorer)}
            known = [list(ensemble.scorers.items()) for ensemble in self.ensembles]
            if list(scorers.items()) not in known:
                known.append(list(scorers.items()))
                self.ensembles.append(Ensemble(scorers))
            self._ensemble_of_rule[rule] = known.index(list(scorers.items()))
        return self._ensemble_of_rule[rule]
