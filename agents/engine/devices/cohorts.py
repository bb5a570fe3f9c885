"""A cohort: one device scorer's state for all the devices that have the same number of metrics."""

import numpy as np

from offkilter.agents.engine.scorer_failures import Fallback, code_version, score_isolated
from offkilter.agents.engine.state.columns import ColumnFamily, StateTable
from offkilter.models.device_scorer import DeviceScorer, Rows
from offkilter.models.kernel import Floats, Ints
from offkilter.models.scorers import is_built_in


class Cohort:
    """Runs a built-in scorer on its state in place. A device has a row in `table`."""

    def __init__(self, name: str, scorer: DeviceScorer, width: int) -> None:
        self._scorer, self._width = scorer, width
        self._state = self._new_state()
        self.table = StateTable({name: self._state})

    def score(self, rows: Rows) -> dict[int, str]:
        """Fill in `rows` and learn from them. Returns the traceback of each row that raised, by index."""
        self._scorer.score(self._state, rows)
        return {}

    def forecast(self, slots: Ints, horizon: int) -> tuple[Floats, Floats] | None:
        return self._scorer.forecast(self._state, slots, horizon)

    def _new_state(self) -> ColumnFamily:
        return ColumnFamily.of(self._scorer, self._scorer.columns(self._width))


class IsolatedCohort(Cohort):
    """Runs a user's scorer, which is set aside for a device on which it raises an exception."""

    def __init__(self, name: str, scorer: DeviceScorer, width: int) -> None:
        self._has_columns = True
        super().__init__(name, scorer, width)
        # A restore drops these flags if the code or options have changed. The scorer is then retried.
        self._flags = ColumnFamily(
            {"set_aside": np.dtype("?")}, basis=code_version(scorer), options=self._state.options
        )
        self.table.families[f"{name}.set_aside"] = self._flags
        self._fallback = Fallback(name)

    def score(self, rows: Rows) -> dict[int, str]:
        def score(indices: Ints) -> None:
            if not self._has_columns:
                self._scorer.columns(self._width)  # raises again, and this time for a device
            own = Rows._make(column[indices] for column in rows)
            self._scorer.score(self._state, own)
            for result in "surprise", "blame", "expected", "offset", "settled":
                getattr(rows, result)[indices] = getattr(own, result)

        tracebacks = score_isolated(score, self._state, rows.device, self._in_use(rows.device))
        failed = rows.device[list(tracebacks)]
        self._state.erase(failed)
        self._flags["set_aside"][failed] = True
        return tracebacks

    def forecast(self, slots: Ints, horizon: int) -> tuple[Floats, Floats] | None:
        values, spreads = np.full((2, len(slots), horizon, self._width), np.nan)

        def fill(indices: Ints) -> None:
            if own := self._scorer.forecast(self._state, slots[indices], horizon):
                values[indices], spreads[indices] = own

        self._fallback.each("forecast", fill, self._in_use(slots))
        return values, spreads

    def _in_use(self, slots: Ints) -> Ints:
        return np.flatnonzero(~self._flags["set_aside"][slots])

    def _new_state(self) -> ColumnFamily:
        try:
            return super()._new_state()
        except Exception:  # it cannot take this many metrics
            self._has_columns = False
            return ColumnFamily({}, basis="no columns", options="")


def make_cohort(name: str, scorer: DeviceScorer, width: int) -> Cohort:
    return (Cohort if is_built_in(scorer) else IsolatedCohort)(name, scorer, width)
