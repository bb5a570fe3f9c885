"""One scorer of an ensemble with its state, and what happens when it fails on a series.

A scorer whose numbers stop being finite starts afresh on that series. A user's scorer that raises an
exception is set aside for that series. Both happen at the exact reading, wherever batches are cut.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from offkilter.agents.engine.scorer_failures import Fallback, code_version, score_isolated
from offkilter.agents.engine.state.columns import ColumnFamily
from offkilter.models.kernel import Floats, Ints, Records, all_nan, kernel
from offkilter.models.scorer import PROPOSAL, SeriesScorer
from offkilter.models.scorers import is_built_in

_SET_ASIDE = 1 << 62  # in place of the count at which a scorer began


class Failure(NamedTuple):
    """A scorer that failed at one step."""

    scorer: str
    step: int
    traceback: str | None
    """Of the exception for which it was set aside. None if it has started afresh instead."""


class Member:
    """A built-in scorer. It runs on the state in place, so an exception in it ends the worker."""

    def __init__(self, name: str, scorer: SeriesScorer) -> None:
        self._name, self._scorer = name, scorer
        self._state = ColumnFamily.of(scorer, scorer.columns())
        # The series' count of readings when this scorer began. It is above 0 if it was added later or failed.
        self._began = ColumnFamily({"began": np.dtype("i8")}, options=self._state.options)
        self._any_began_late = False
        self.families = {name: self._state, f"{name}.began": self._began}

    def resume(self, rows: Ints, counts: Ints, kept: Collection[str]) -> Ints:
        """Carry on after a restore that kept the families `kept`. Returns the rows that start afresh."""
        afresh = self._stale(rows, kept)
        self._start_afresh(rows[afresh], counts[afresh])
        self._any_began_late |= bool(self._began["began"][rows].any())
        return rows[afresh]

    def propose(self, steps: Records, proposals: Records) -> list[Failure]:
        """Fill in `proposals`, which start as NaN, and learn from the steps."""
        tracebacks = self._score(steps, proposals)
        failures = []
        step = _first_failure(proposals, 0)
        while step >= 0:
            failure = Failure(self._name, step, tracebacks.get(step))
            began = _SET_ASIDE if failure.traceback else steps["count"][step] + 1
            self._start_afresh(steps["row"][[step]], np.array([began]))
            self._any_began_late = True
            # The series' later steps were scored with the state that has just been erased, so run them again.
            later = step + 1 + np.flatnonzero(steps["row"][step + 1 :] == steps["row"][step])
            again = all_nan(PROPOSAL, 1, len(later))[0]
            raised = self._score(steps.take(later), again)
            for index in later.tolist() if tracebacks else ():
                tracebacks.pop(index, None)
            tracebacks |= {int(later[index]): traceback for index, traceback in raised.items()}
            proposals[step], proposals[later] = np.nan, again
            failures.append(failure)
            step = _first_failure(proposals, step + 1)
        return failures

    def forecast(self, ahead: Records) -> tuple[Floats, Floats] | None:
        return self._scorer.forecast(self._state, ahead)

    def season(self, ahead: Records) -> Floats | None:
        return self._scorer.season(self._state, ahead)

    def notes(self, row: int) -> list[str]:
        return self._scorer.notes(self._state, row)

    def _score(self, steps: Records, proposals: Records) -> dict[int, str]:
        """Returns the traceback of each step that raised. Such a step's surprise is infinite."""
        self._scorer.score(self._state, self._with_own_counts(steps), proposals)
        return {}

    def _with_own_counts(self, steps: Records) -> Records:
        """The steps, with readings counted from when this scorer began on each series."""
        if self._any_began_late:
            steps = steps.copy()
            steps["count"] -= self._began["began"][steps["row"]]
        return steps

    def _stale(self, rows: Ints, kept: Collection[str]) -> Records:
        """A mask of the rows whose restored state cannot be used."""
        return np.full(len(rows), self._name not in kept)

    def _start_afresh(self, rows: Ints, counts: Ints) -> None:
        self._state.erase(rows)
        self._began["began"][rows] = counts


class IsolatedMember(Member):
    """A user's scorer. An exception in it affects only this scorer, and only on the series that caused it."""

    def __init__(self, name: str, scorer: SeriesScorer) -> None:
        super().__init__(name, scorer)
        # A restore drops this empty family if the code or options have changed. The scorer is then retried.
        self.families[f"{name}.code"] = ColumnFamily(
            {}, basis=code_version(scorer), options=self._state.options
        )
        self._fallback = Fallback(name)

    def forecast(self, ahead: Records) -> tuple[Floats, Floats] | None:
        if not self._scorer.has_forecasts():
            return None
        values, spreads = np.full((2, *ahead.shape), np.nan)

        def fill(lines: Ints) -> None:
            if own := self._scorer.forecast(self._state, ahead[lines]):
                values[lines], spreads[lines] = own

        self._fallback.each("forecast", fill, self._in_use(ahead["row"][:, 0]))
        return values, spreads

    def season(self, ahead: Records) -> Floats | None:
        if not self._scorer.has_season:
            return None
        shapes = np.zeros(ahead.shape)

        def fill(lines: Ints) -> None:
            if (own := self._scorer.season(self._state, ahead[lines])) is not None:
                shapes[lines] = own

        self._fallback.each("season", fill, self._in_use(ahead["row"][:, 0]))
        return np.where(np.isfinite(shapes), shapes, 0.0)

    def notes(self, row: int) -> list[str]:
        if not len(in_use := self._in_use(np.array([row]))):
            return [f"the scorer {self._name} raised an exception, and is set aside"]
        notes: list[str] = []
        self._fallback.each("notes", lambda _: notes.extend(self._scorer.notes(self._state, row)), in_use)
        return [str(note) for note in notes]

    def _score(self, steps: Records, proposals: Records) -> dict[int, str]:
        steps = self._with_own_counts(steps)

        def score(indices: Ints) -> None:
            own = all_nan(PROPOSAL, 1, len(indices))[0]
            self._scorer.score(self._state, steps.take(indices), own)
            proposals[indices] = own

        tracebacks = score_isolated(score, self._state, steps["row"], self._in_use(steps["row"]))
        proposals["surprise"][list(tracebacks)] = np.inf
        return tracebacks

    def _in_use(self, rows: Ints) -> Ints:
        """The indices of those `rows` for which the scorer is not set aside."""
        return np.flatnonzero(self._began["began"][rows] != _SET_ASIDE)

    def _stale(self, rows: Ints, kept: Collection[str]) -> Records:
        try_again = (self._began["began"][rows] == _SET_ASIDE) & (f"{self._name}.code" not in kept)
        return super()._stale(rows, kept) | try_again


def make_member(name: str, scorer: SeriesScorer) -> Member:
    """Isolation copies each series' state before every batch, so the built-in scorers go without it."""
    return Member(name, scorer) if is_built_in(scorer) else IsolatedMember(name, scorer)


@kernel
def _first_failure(proposals: Records, start: int) -> int:
    for i in range(start, len(proposals)):
        if np.isinf(proposals[i].surprise) or np.isinf(proposals[i].expected):
            return i
    return -1
