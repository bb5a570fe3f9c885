"""An ensemble: the series scorers of a rule, with the state of every series that uses them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from offkilter.agents.engine.series.combined_scores import COMBINED_SCORE, LAST_SCORE, combine_scores
from offkilter.agents.engine.series.kind_scores import CORRECTION, correct_scores
from offkilter.agents.engine.series.members import Failure, make_member
from offkilter.agents.engine.state.columns import ColumnFamily, StateTable, StoredFamily, store_column
from offkilter.models.calibration.calibrator import Calibrator
from offkilter.models.forecasting import combination
from offkilter.models.kernel import Floats, Ints, Records, all_nan
from offkilter.models.kinds import behaviour
from offkilter.models.kinds.view import VIEW
from offkilter.models.scorer import PROPOSAL, SeriesScorer
from offkilter.models.scorers import is_built_in
from offkilter.models.seasons import month, pauses


@dataclass(frozen=True, slots=True)
class ScoredSteps:
    """What an ensemble made of a sub-batch of steps."""

    combined: Records
    """One `COMBINED_SCORE` for each step."""
    by_scorer: Floats
    """Each scorer's own score, indexed [scorer, step]."""
    views: Records
    """One `VIEW` for each step: what the kind of its series says about it."""
    failures: list[Failure]


class Ensemble:
    """Runs its scorers, calibrates their errors and combines their scores. A series has a row in `table`."""

    def __init__(self, scorers: Mapping[str, SeriesScorer]) -> None:
        self.scorers = dict(scorers)
        self.members = {name: make_member(name, scorer) for name, scorer in scorers.items()}
        self._calibrator = Calibrator(scorers)
        self._calibrated = np.array([scorer.threshold is None for scorer in scorers.values()], bool)
        self._measure_drift = np.array([scorer.kinds[0] == "drift" for scorer in scorers.values()], bool)
        may_have_season = [scorer.has_season or not is_built_in(scorer) for scorer in scorers.values()]
        self._seasonal = np.flatnonzero(may_have_season)
        self._forecasters = np.flatnonzero([scorer.has_forecasts() for scorer in scorers.values()])
        names = ",".join(scorers)
        families = {
            "ensemble": ColumnFamily(combination.columns(len(scorers)), basis=names),
            "ensemble.last_scores": ColumnFamily(
                {"last": np.dtype((LAST_SCORE, (max(len(scorers), 1),)))}, basis=names
            ),
            "ensemble.calibration": ColumnFamily(
                self._calibrator.shared_columns, basis=self._calibrator.shared_basis
            ),
        }
        self.kinds: ColumnFamily | None = None
        """What kind of signal each series is. Scorers with fixed thresholds run as published, without it."""
        if self._calibrated.any():
            columns = {
                **behaviour.COLUMNS,
                "correction": CORRECTION,
                "month": month.MONTH,
                "pauses": pauses.PAUSE_TIMES,
            }
            self.kinds = families["ensemble.kind"] = ColumnFamily(columns, options="calibrated")
        self._calibrations: dict[str, ColumnFamily] = {}
        for name, member in self.members.items():
            self._calibrations[name] = ColumnFamily(
                self._calibrator.columns(name), options=member.families[name].options
            )
            families |= {**member.families, f"{name}.calibration": self._calibrations[name]}
        self.table = StateTable(families)

    def restore(self, rows: Ints, stored: Mapping[str, StoredFamily], which: Ints, counts: Ints) -> None:
        """Copy the stored rows `which` to `rows`. A scorer whose state no longer applies starts afresh.

        `counts` is the number of readings that each series has had.
        """
        if stored["ensemble.calibration"].basis == self._calibrator.shared_basis:  # the season is the same
            stored = {
                **stored,
                "ensemble": self._for_scorers(stored["ensemble"], "member_errors"),
                "ensemble.last_scores": self._for_scorers(stored["ensemble.last_scores"], "last"),
            }
        kept = self.table.restore(rows, stored, which)
        for name, member in self.members.items():
            self._calibrations[name].erase(member.resume(rows, counts, kept))

    def _for_scorers(self, stored: StoredFamily, column: str) -> StoredFamily:
        """A stored family whose `column` has a place for each scorer, rearranged for the present scorers."""
        before, names = stored.basis.split(","), ",".join(self.scorers)
        if stored.basis == names:
            return stored
        columns = dict(stored.columns)
        for path, old in stored.arrays().items():
            if path.partition("/")[0] == column:  # a migrated column is stored field by field
                new = np.zeros((len(old), max(len(self.scorers), 1)), old.dtype)
                for at, name in enumerate(self.scorers):
                    if name in before:
                        new[:, at] = old[:, before.index(name)]
                columns[path] = store_column(new)
        return StoredFamily(stored.version, names, columns)

    def score(self, steps: Records, traces: Records, rules: Records, rule_ids: Ints) -> ScoredSteps:
        """Score these steps, then learn from them. `rule_ids` gives each step's line of `rules`."""
        families, proposals = self.table.families, all_nan(PROPOSAL, len(self.members), len(steps))
        failures = [
            failure
            for member, own in zip(self.members.values(), proposals, strict=True)
            for failure in member.propose(steps, own)
        ]
        combination.learn(families["ensemble"], steps, proposals, self._seasonal, self._forecasters)
        views = np.zeros(len(steps), VIEW)
        if kinds := self.kinds:
            behaviour.observe(kinds["behaviour"], kinds["states"], rules, rule_ids, steps, traces, views)
            pauses.follow(kinds["pauses"], steps)
        results = self._calibrator.calibrate(
            families["ensemble.calibration"], self._calibrations, steps, proposals, views
        )
        combined = np.empty(len(steps), COMBINED_SCORE)
        last, threshold_scales = families["ensemble.last_scores"]["last"], rules["threshold_scale"][rule_ids]
        combine_scores(
            steps,
            proposals,
            results,
            self._calibrated,
            self._measure_drift,
            self._seasonal,
            threshold_scales,
            last,
            combined,
        )
        if kinds:
            correct_scores(
                kinds["correction"],
                kinds["month"],
                rules,
                rule_ids,
                steps,
                traces,
                views,
                proposals,
                self._calibrated,
                results,
                combined,
            )
        return ScoredSteps(combined, results["score"], views, failures)
