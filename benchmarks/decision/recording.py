"""Runs examples through the engine, and keeps the evidence at the readings that could decide an incident.

An incident needs only one reading to score above 1. So a fault, and likewise a stretch of healthy readings,
is one bag of readings, whose score is that of its highest.
"""

from dataclasses import dataclass, fields
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from benchmarks.decision.corpus import Example
from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.series import ensemble
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.schemas.readings import Readings, pack_series
from offkilter.models.calibration.aftermath import AFTERMATH
from offkilter.models.calibration.calibrator import Calibrator
from offkilter.models.calibration.decision_weights import DecisionWeights
from offkilter.models.calibration.limits import TERMS
from offkilter.models.calibration.network import describe
from offkilter.models.kernel import Float32s, Ints, Records, kernel
from offkilter.models.kinds.view import EXPLAINED

STRETCH = 64  # healthy readings in a bag
KEPT = 4  # readings of each bag
WORTH_KEEPING = 0.65  # the score under the starting weights, from which a healthy stretch could alarm


@dataclass
class Bags:
    """Each array is indexed by bag first, and the last four by its readings next."""

    example: Ints
    is_fault: NDArray[np.bool_]
    inputs: Float32s
    terms: Float32s
    """[bag, reading, statistic, term]"""
    sizes: Float32s
    """[bag, reading, statistic, 3]: the logarithms of the size, the lowest limit and the spread, over p90."""

    @classmethod
    def joined(cls, parts: list["Bags"]) -> "Bags":
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))


@kernel
def _describe_all(evidence: Records, steps: Records, views: Records, past: Records, inputs: Float32s) -> None:
    for i in range(len(steps)):
        describe(evidence[i], steps[i], views[i], past[0], inputs[i])


def record(number: int, example: Example, weights: DecisionWeights) -> Bags:
    count, seen = len(weights.statistics), []

    class Recorder(Calibrator):
        def calibrate(self, shared, by_scorer, steps, proposals, views):
            terms = np.zeros((len(steps), count, len(TERMS)), np.float32)
            results, _, evidence = self.score_statistics(shared, by_scorer, steps, proposals, terms)
            inputs = np.empty((len(steps), weights.network.hidden.shape[1] - 1), np.float32)
            _describe_all(evidence, steps, views, shared["episodes"], inputs)
            spreads = proposals["spread"][self._owners]
            is_explained = views["familiarity"] == EXPLAINED
            seen.append((steps["time"], is_explained, inputs, terms, evidence, spreads.T))
            return results

    settings = EngineSettings.model_validate({"forecasts": {"publish": False}})
    index = np.zeros(len(example.values), np.int32)
    with mock.patch.object(ensemble, "Calibrator", lambda scorers: Recorder(scorers, weights)):
        Engine(settings).process(
            Readings([pack_series(("a", "b", ()))], index, example.times, example.values, example.times)
        )
    times, is_explained, inputs, terms, evidence, spreads = map(np.concatenate, zip(*seen, strict=True))
    scores = np.where(is_explained[:, None], 0, np.exp(inputs[:, :count]) * (evidence["limit"] > 0))
    rows, is_fault = _choose(example, np.searchsorted(example.times, times), scores)

    own = evidence[rows]
    with np.errstate(all="ignore"):
        sizes = np.log(np.stack([abs(own["size"]), own["least"], spreads[rows]], -1) / own["p90"][..., None])
    sizes = np.where(own["limit"][..., None] > 0, sizes, [-20, 0, 0]).clip(-20, 20).astype(np.float32)
    return Bags(np.full(len(rows), number), is_fault, inputs[rows], terms[rows], sizes)


def _choose(example: Example, rows: Ints, scores: Float32s) -> tuple[Ints, NDArray[np.bool_]]:
    """The steps that are kept of each bag: those at which its few highest statistics peak."""
    bag_of_row = len(example.events) + np.arange(len(example.values)) // STRETCH
    for first, last in example.ignored + example.events:
        bag_of_row[first : last + AFTERMATH] = -1
    for number, (first, last) in enumerate(example.events):
        if first > example.ignored[0][1]:
            bag_of_row[first : last + 6] = number
    bags = bag_of_row[rows]
    order = np.argsort(bags, kind="stable")
    chosen, is_fault = [], []
    for steps in np.split(order, np.flatnonzero(np.diff(bags[order])) + 1):
        bag, peaks = bags[steps[0]], scores[steps].max(0)
        if bag >= 0 and peaks.max() > (0.1 if bag < len(example.events) else WORTH_KEEPING):
            best = dict.fromkeys(steps[scores[steps].argmax(0)[np.argsort(-peaks)[: 2 * KEPT]]].tolist())
            chosen.append(np.resize(list(best), KEPT))
            is_fault.append(bag < len(example.events))
    return np.array(chosen, np.int64).reshape(-1, KEPT), np.array(is_fault, bool)
