"""The interface between the engine and calibration: scorers' proposals go in, and scores come out."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from offkilter.models.calibration import network, thresholds
from offkilter.models.calibration.aftermath import DISTURBANCE
from offkilter.models.calibration.decision_weights import DecisionWeights, shipped_weights
from offkilter.models.calibration.episodes import EPISODES
from offkilter.models.calibration.limits import TERMS, Terms
from offkilter.models.calibration.seasonal_suppression import SEASON_HISTORY, SUPPRESSION, find_suppressions
from offkilter.models.calibration.statistics import STATISTICS
from offkilter.models.kernel import Records, all_nan, record
from offkilter.models.scorer import SeriesScorer, State

WARM_UP = thresholds.WARM_UP
"""The readings that a series needs before its first calibrated score."""

CALIBRATED_SCORE = record(
    score="f8",  # at normal sensitivity
    size="f8",  # the signed error that has this score; filled in only if the score may be anomalous
    memory="f8",  # the number of readings that this error is a mean of
    below="f8",  # the band of normal values, as distances from the expected value
    above="f8",
)
"""One scorer's score of one reading. All NaN while the scorer has no prediction or no threshold."""


class Calibrator:
    """Scores the errors of an ensemble's scorers in two steps.

    Each statistic of each scorer's errors gets a limit from the series' own past. Then a network weighs
    them all together, and corrects the scores.

    The engine keeps its state in columns with a row for each series. A new series' rows are all zeros.
    """

    def __init__(self, scorers: Mapping[str, SeriesScorer], weights: DecisionWeights | None = None) -> None:
        self._scorers, self._weights = dict(scorers), weights or shipped_weights()
        self._statistics = {
            name: scorer.statistics if scorer.threshold is None else () for name, scorer in scorers.items()
        }
        own = [(name, statistic) for name, statistics in self._statistics.items() for statistic in statistics]
        # The network knows only the default scorers. Any other's evidence goes to a spare line.
        known = self._weights.statistics
        self._thresholds: dict[str, list[tuple[str, int, Callable[..., None]]]] = {
            name: [] for name in scorers
        }
        """Each scorer's statistics, with their lines of the evidence and the functions that score them."""
        for name, statistic in own:
            line = known.index((name, statistic)) if (name, statistic) in known else len(known)
            run = thresholds.adaptive_scorer(STATISTICS[statistic], self._weights.of_limit(name, statistic))
            self._thresholds[name].append((statistic, line, run))
        self._owners = np.array(
            [list(scorers).index(key[0]) if key in own else -1 for key in known], np.int64
        )
        self._weighed = np.unique(self._owners[self._owners >= 0])
        self._spans = np.array([scorer.span for scorer in scorers.values()], np.int64)
        self._seasonal = next((name for name, scorer in scorers.items() if scorer.has_season), None)
        self.shared_columns = {"season": SEASON_HISTORY, "disturbance": DISTURBANCE, "episodes": EPISODES}
        """The state that belongs to no one scorer."""
        self.shared_basis = self._seasonal or "[]"
        """Stored shared state is dropped when this changes: the seasonal scorer's name, or `[]` for none."""

    def columns(self, scorer: str) -> dict[str, np.dtype[Any]]:
        """The state that is learnt from one scorer's errors."""
        return {statistic: STATISTICS[statistic].state for statistic in self._statistics[scorer]}

    def calibrate(
        self,
        shared: State,
        by_scorer: Mapping[str, State],
        steps: Records,
        proposals: Records,
        views: Records,
    ) -> Records:
        """Score each proposal, then learn from it. `proposals` and the result are indexed [scorer, step].

        A seasonal prediction that is outside the series' range may be corrected in `proposals`.
        """
        terms = np.empty((len(self._owners) + 1, 0, len(TERMS)), np.float32)
        results, evidence = self.score_statistics(shared, by_scorer, steps, proposals, terms)
        if len(self._weighed):
            network.correct(
                self._weights.network,
                self._owners,
                self._weighed,
                self._spans,
                shared["disturbance"],
                shared["episodes"],
                evidence,
                steps,
                views,
                results,
            )
        return results

    def score_statistics(
        self, shared: State, by_scorer: Mapping[str, State], steps: Records, proposals: Records, terms: Terms
    ) -> tuple[Records, Records]:
        """The scores before the network corrects them, and the evidence that it takes.

        `terms` is indexed [statistic, step, term], and has no steps unless training wants it filled in.
        The evidence of a statistic that no scorer here has is left unset.
        """
        suppressions = np.zeros(len(steps), SUPPRESSION)
        if self._seasonal:
            seasonal = proposals[list(self._scorers).index(self._seasonal)]
            find_suppressions(shared["season"], steps, seasonal, suppressions)
        results = all_nan(CALIBRATED_SCORE, *proposals.shape)
        evidence = np.empty((len(self._owners) + 1, len(steps)), network.EVIDENCE)
        for (name, scorer), own, scores in zip(self._scorers.items(), proposals, results, strict=True):
            if not self._statistics[name]:
                limit, configured = scorer.threshold or scorer.limit, scorer.threshold is not None
                thresholds.score_fixed(
                    own, limit, configured, scorer.span, scorer.surprise_memory, suppressions, scores
                )
            states = by_scorer[name]
            for statistic, line, run in self._thresholds[name]:
                run(states[statistic], steps, own, suppressions, scores, evidence[line], terms[line])
        return results, evidence
