"""Deals an ensemble's statistics into lanes."""

import operator
from collections.abc import Mapping, Sequence

import numpy as np

from offkilter.models.calibration.decision_weights import DecisionWeights
from offkilter.models.calibration.lanes import LANES, LAYOUT, ROUND
from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.calibration.statistics import STATISTICS
from offkilter.models.kernel import Records
from offkilter.models.scorer import State
from offkilter.models.vectors import aligned_zeros

Statistics = Mapping[str, Sequence[ErrorStatistic]]
"""Those of each scorer, by its name, in the order of the proposals."""


class Layout:
    """The statistics of the scorers in `names`, which fit in the lanes together."""

    def __init__(self, names: Sequence[str], statistics: Statistics, weights: DecisionWeights) -> None:
        self._keys = [(name, statistic) for name in names for statistic in statistics[name]]
        self._states: list[Records] = []
        """The arrays whose addresses are in the record, which this keeps from being freed."""
        self._records = aligned_zeros((1,), LAYOUT)
        layout, lines = self._records[0], {name: line for line, name in enumerate(statistics)}
        layout["scorer_count"], layout["owner"], layout["line"], layout["memory"] = len(names), -1, -1, 1
        for at, name in enumerate(names):
            layout["scorers"][at] = lines[name]
            layout["firsts"][at + 1] = layout["firsts"][at] + len(statistics[name])
        for lane, key in enumerate(self._keys):
            statistic = STATISTICS[key[1]]
            for field, value in statistic._asdict().items():
                layout[field][lane] = value
            layout["owner"][lane], layout["row_bytes"][lane] = lines[key[0]], statistic.state.itemsize
            layout["formulas"][lane], layout["spreads"][lane] = weights.of_limit(*key)
            layout["is_learnt"][:, lane] = np.arange(ROUND) % statistic.every == 0
            if key in weights.statistics:
                layout["line"][lane] = weights.statistics.index(key)

    def of(self, by_scorer: Mapping[str, State]) -> Records:
        """An array of one `LAYOUT` that points to this state, whose columns move when they grow."""
        states = [by_scorer[name][statistic] for name, statistic in self._keys]
        if not (self._states and all(map(operator.is_, states, self._states))):
            self._states = states
            self._records["address"][0, : len(states)] = [state.ctypes.data for state in states]
        return self._records


def lay_out(statistics: Statistics, weights: DecisionWeights) -> list[Layout]:
    """A scorer's statistics stay together. The scorers that the network knows come first."""
    known = {name for name, _ in weights.statistics}
    groups: list[list[str]] = []
    free = 0
    for name in sorted(filter(statistics.get, statistics), key=lambda name: name not in known):
        if len(statistics[name]) > free:
            groups.append([])
            free = LANES
        groups[-1].append(name)
        free -= len(statistics[name])
    assert all(known.isdisjoint(names) for names in groups[1:]), "evidence comes from the first layout"
    return [Layout(names, statistics, weights) for names in groups]
