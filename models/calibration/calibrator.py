"""The interface between the engine and calibration: scorers' proposals go in, and scores come out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from offkilter.models.calibration import network, thresholds
from offkilter.models.calibration.aftermath import DISTURBANCE
from offkilter.models.calibration.decision_weights import DecisionWeights, shipped_weights
from offkilter.models.calibration.episodes import EPISODES
from offkilter.models.calibration.layout import lay_out
from offkilter.models.calibration.limits import TERMS, Terms
from offkilter.models.calibration.seasonal_suppression import SEASON_HISTORY, SUPPRESSION, find_suppressions
from offkilter.models.calibration.statistics import STATISTICS
from offkilter.models.kernel import Ints, Records, record
from offkilter.models.scorer import SeriesScorer, State
from offkilter.models.vectors import aligned_zeros

WARM_UP = thresholds.WARM_UP
"""The readings that a series needs before its first calibrated score."""

CALIBRATED_SCORE = record(
    score="f8",  # at normal sensitivity
    size="f8",  # the signed error that has this score; filled in only if the score may be anomalous
    memory="f8",  # the number of readings that this error is a mean of
    below="f8",  # the band of normal values, as distances from the expected value
    above="f8",
)
"""One scorer's score of one reading. The score and band are NaN without a prediction and a threshold."""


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
        self._layouts = lay_out(self._statistics, self._weights)
        self._workspace = aligned_zeros((1,), thresholds.WORKSPACE)
        self._owners = np.array(
            [list(scorers).index(key[0]) if key in own else -1 for key in self._weights.statistics], np.int64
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
        terms = np.empty((len(steps), 0, len(TERMS)), np.float32)
        results, unusual, evidence = self.score_statistics(shared, by_scorer, steps, proposals, terms)
        if len(self._weighed):
            network.correct(
                self._weights.network,
                self._owners,
                self._weighed,
                self._spans,
                shared["disturbance"],
                shared["episodes"],
                unusual,
                evidence,
                steps,
                views,
                results,
            )
        return results

    def score_statistics(
        self, shared: State, by_scorer: Mapping[str, State], steps: Records, proposals: Records, terms: Terms
    ) -> tuple[Records, Ints, Records]:
        """The scores before the network corrects them, the steps that it should weigh, and their evidence.

        `terms` is indexed [step, statistic, term], and has no statistics unless training wants it filled in.
        The evidence of a statistic that no scorer here has is left unset.
        """
        suppressions = np.zeros(len(steps), SUPPRESSION)
        if self._seasonal:
            seasonal = proposals[list(self._scorers).index(self._seasonal)]
            find_suppressions(shared["season"], steps, seasonal, suppressions)
        results = np.empty(proposals.shape, CALIBRATED_SCORE)
        for line, (name, scorer) in enumerate(self._scorers.items()):
            if not self._statistics[name]:
                limit, configured = scorer.threshold or scorer.limit, scorer.threshold is not None
                thresholds.score_fixed(
                    proposals[line],
                    limit,
                    configured,
                    scorer.span,
                    scorer.surprise_memory,
                    suppressions,
                    results[line],
                )
        unusual, count = np.empty(len(steps), np.int64), 0
        evidence = np.empty((len(steps), len(self._owners)), network.EVIDENCE)
        for layout in self._layouts:  # only the first can have statistics that the network knows
            count += thresholds.score_lanes(
                layout.of(by_scorer),
                self._workspace,
                steps,
                proposals,
                suppressions,
                results,
                unusual,
                evidence,
                terms,
            )
        return results, unusual[:count], evidence[:count]
