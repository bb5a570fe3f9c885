"""A dictionary of log keys. Each metric is cut into bins, and a key is one bin of every metric."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from offkilter.models.bundle import Bundle
from offkilter.models.device_scorer import Rows
from offkilter.models.kernel import Float32s, Floats, Ints, kernel

MOST_STATES = 32
"""A metric with no more distinct values than this is a state, and each value has its own bin."""
MOST_COST = 50.0
"""In nats, and equal to 10σ: the cost of a value that is far from every bin, such as a new state."""
ACTIVITY_COST = 1.0
"""Nats. The activity follows from the metrics, so it only settles ties between keys."""
_LLOYD_ROUNDS = 20


@dataclass(frozen=True)
class KeyDictionary:
    """The bins of each metric, and the combinations of bins that were common in training."""

    bins: Floats
    """[metric, bin]: the lowest value, highest value and standard deviation seen in it."""
    keys: Ints
    """[key]: the bin of each metric, then the activity. The commonest key is first."""

    @classmethod
    def learn(cls, values: Floats, activity: Ints, bins: int, most_keys: int) -> Self:
        table = np.zeros((values.shape[1], max(bins, MOST_STATES), 3))
        codes = []
        for metric, column in enumerate(values.T):
            known = column[np.isfinite(column)]
            if len(centres := np.unique(known)) > MOST_STATES:
                known = known.clip(*np.quantile(known, [0.001, 0.999]))  # outliers must not widen a bin
                centres = _clusters(known, bins)
            edges = _midpoints(centres)
            code = np.searchsorted(edges, known)
            for place in np.unique(code):
                inside = known[code == place]
                table[metric, place] = inside.min(), inside.max(), inside.std() if np.ptp(inside) else 0
            codes.append(
                np.where(np.isfinite(column), np.searchsorted(edges, column), np.bincount(code).argmax())
            )
        keys, counts = np.unique(np.column_stack([*codes, activity]), axis=0, return_counts=True)
        keys = keys[np.argsort(-counts, kind="stable")[:most_keys]]
        return cls(table[:, : keys[:, :-1].max() + 1].copy(), keys)

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        bins = bundle.array("bins", len(bundle.metrics), None, 3).astype(np.float64)
        keys = bundle.array("keys", None, len(bundle.metrics) + 1).astype(np.int64)
        if not len(keys) or keys.min() < 0 or keys[:, :-1].max() >= bins.shape[1]:
            raise bundle.refusal("its keys do not match its bins")
        return cls(bins, keys)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"bins": self.bins, "keys": self.keys}

    def look_up(self, values: Floats, activity: Ints) -> Ints:
        """Each row's key or, where it is not in the dictionary or metrics are missing, the nearest."""
        return _look_up(self.bins, self.keys, values, activity)

    def score(self, logits: Float32s, ready: NDArray[np.bool_], rows: Rows) -> None:
        """Fill in the results of each row that is `ready`, from the network's logits for each key."""
        _score_rows(self.bins, self.keys, logits, ready, rows)


def _midpoints(centres: Floats) -> Floats:
    return (centres[1:] + centres[:-1]) / 2


def _clusters(values: Floats, count: int) -> Floats:
    """The centres of one-dimensional k-means clusters, by Lloyd's algorithm."""
    # Starting from quantiles alone would leave a rare state, such as running, without a bin.
    shares = (np.arange(count) + 0.5) / count
    centres = (np.quantile(values, shares) + values.min() + shares * np.ptp(values)) / 2
    for _ in range(_LLOYD_ROUNDS):
        code = np.searchsorted(_midpoints(centres), values)
        sizes = np.bincount(code)
        centres = np.bincount(code, values)[sizes > 0] / sizes[sizes > 0]
    return centres


@kernel
def _bin_costs(bins: Floats, values: Floats, costs: Floats) -> None:
    """d²/2, where d is how far outside a bin the value is, in the bin's deviations. 0 if it is missing."""
    for metric in range(len(bins)):
        for place in range(bins.shape[1]):
            low, high = bins[metric, place, 0], bins[metric, place, 1]
            value, cost = values[metric], 0.0
            if value < low or value > high:
                cost = min(0.5 * (max(low - value, value - high) / bins[metric, place, 2]) ** 2, MOST_COST)
            costs[metric, place] = cost


@kernel
def _look_up(bins: Floats, keys: Ints, values: Floats, activity: Ints) -> Ints:
    found = np.zeros(len(values), np.int64)
    costs = np.empty(bins.shape[:2])
    for n in range(len(values)):
        _bin_costs(bins, values[n], costs)
        least = np.inf
        for key in range(len(keys)):
            cost = ACTIVITY_COST * (keys[key, -1] != activity[n])
            for metric in range(len(bins)):
                cost += costs[metric, keys[key, metric]]
            if cost < least:
                found[n], least = key, cost
            if least == 0:
                break
    return found


@kernel
def _score_rows(bins: Floats, keys: Ints, logits: Float32s, ready: NDArray[np.bool_], rows: Rows) -> None:
    """surprise = √(−2 ln Σₖ p(k)·exp(−cost of the row in key k)), which is z for a Gaussian.

    A row just over the edge of a probable key is thus nearly as probable, though its own key is rare.
    A metric's blame is the same sum over that metric alone.
    """
    width = len(bins)
    costs, fits, alone = np.empty(bins.shape[:2]), np.empty(bins.shape[:2]), np.empty(width)
    for n in range(len(logits)):
        if not ready[n]:
            continue
        _bin_costs(bins, rows.values[n], costs)
        for metric in range(width):
            alone[metric] = rows.expected[n, metric] = 0.0
            for place in range(bins.shape[1]):
                fits[metric, place] = np.exp(-costs[metric, place])
        top, total, likelihood = logits[n].max(), 0.0, 1e-300
        for key in range(len(keys)):
            odds = joint = np.exp(max(np.float64(logits[n, key] - top), -MOST_COST))
            for metric in range(width):
                place = keys[key, metric]
                joint *= fits[metric, place]
                alone[metric] += odds * fits[metric, place]
                rows.expected[n, metric] += odds * (bins[metric, place, 0] + bins[metric, place, 1]) / 2
            total += odds
            likelihood += joint
        rows.surprise[n] = np.sqrt(max(2 * np.log(total / likelihood), 0.0))
        for metric in range(width):
            rows.expected[n, metric] /= total
            rows.blame[n, metric] = max(np.log(total / alone[metric]), 0.0)
