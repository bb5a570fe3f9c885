"""Figures from files that took no part in the fit that scores them, neither with their labels nor without."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import labelled
from benchmarks.decision import fitting
from benchmarks.decision.corpus import Example
from benchmarks.decision.recording import Bags
from benchmarks.labelled import Case
from offkilter.models.calibration import calibrator
from offkilter.models.calibration.decision_weights import DecisionWeights
from offkilter.models.scorers import DEFAULT_SCORERS

FOLDS = 4


class Validation:
    def __init__(
        self, sets: Mapping[str, list[Case]], examples: Sequence[Example], bags: Bags, seed: int
    ) -> None:
        self._sets, self._examples, self._bags, self._seed = sets, examples, bags, seed

    def print_all(self) -> None:
        print(f"| | {' | '.join(self._sets)} | mean |")
        labelled.print_row("Cross-validated by file", self.by_file())
        for level in "low", "high":
            labelled.print_row(f"`sensitivity: {level}`", self.by_file({"sensitivity": level}))
        for absent in ["lstm"], ["dbn"], ["shortfall"], ["shape", "long_shape"], ["extremes", "roughness"]:
            rule = {"scorers": [name for name in DEFAULT_SCORERS if name not in absent]}
            labelled.print_row(
                f"Without {' and '.join(f'`{name}`' for name in absent)}", self.by_file({"rules": [rule]})
            )
        labelled.print_row("With the whole set left out", self.by_set())

    def by_file(self, config: Mapping[str, Any] | None = None) -> dict[str, float]:
        return {
            name: labelled.figure(
                name, [_alarms(case, self._folds[at % FOLDS], config) for at, case in enumerate(cases)]
            )
            for name, cases in self._sets.items()
        }

    def by_set(self) -> dict[str, float]:
        figures = {}
        for name, cases in self._sets.items():
            weights = self._fit_without({(name, case.name) for case in cases})
            figures[name] = labelled.figure(name, [_alarms(case, weights, None) for case in cases])
        return figures

    @cached_property
    def _folds(self) -> list[DecisionWeights]:
        return [
            self._fit_without(
                {(name, case.name) for name, cases in self._sets.items() for case in cases[fold::FOLDS]}
            )
            for fold in range(FOLDS)
        ]

    def _fit_without(self, files: Collection[tuple[str, str]]) -> DecisionWeights:
        is_used = np.array([each.file not in files for each in self._examples])[self._bags.example]
        weights = fitting.bag_weights(self._bags, self._examples) * is_used
        return DecisionWeights(fitting.fit(self._bags, weights, self._seed))


def _alarms(
    case: Case, weights: DecisionWeights, config: Mapping[str, Any] | None
) -> tuple[Case, np.ndarray]:
    with mock.patch.object(calibrator, "shipped_weights", lambda: weights):
        return case, case.alarms(config)
