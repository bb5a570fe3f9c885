"""The fitted weights of `limits.py` and `network.py`, which together decide whether a reading is anomalous.

`python -m benchmarks.decision` makes them.
"""

from functools import cache
from pathlib import Path

import numpy as np

from offkilter.models.bundle import Bundle
from offkilter.models.calibration.limits import FORMULAS, TERMS, Terms
from offkilter.models.calibration.network import OF_SERIES, PER_STATISTIC, Network
from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.calibration.statistics import STATISTICS
from offkilter.models.dense import dense_layer

KIND = "decision"
SHIPPED = Path(__file__).parent / "weights"


class DecisionWeights:
    """The weights of each statistic's limit, and the network over all the statistics."""

    def __init__(self, bundle: Bundle) -> None:
        self.statistics: list[tuple[str, ErrorStatistic]] = [
            tuple(each) for each in bundle.details["statistics"]
        ]
        """Each with its default scorer's name, in the order of the network's inputs."""
        count, units = len(self.statistics), len(bundle.array("bias", None))
        self._formulas = bundle.array("formulas", count, FORMULAS, len(TERMS))
        self._spreads = bundle.array("spreads", count)
        hidden = bundle.array("bias", units), bundle.array("hidden", PER_STATISTIC * count + OF_SERIES, units)
        output = bundle.array("offset", count), bundle.array("output", count, units).T
        memories = np.array([STATISTICS[name].memory for _, name in self.statistics], np.float32)
        self.network = Network(dense_layer(np.vstack(hidden)), dense_layer(np.vstack(output)), memories)

    def of_limit(self, scorer: str, statistic: ErrorStatistic) -> tuple[Terms, float]:
        """The weights of the formulas, and the lowest limit in the scorer's spreads.

        A scorer that is not a default one takes those of the first default scorer with that statistic.
        """
        names = [name for _, name in self.statistics]
        own = (scorer, statistic)
        at = self.statistics.index(own) if own in self.statistics else names.index(statistic)
        return np.array(self._formulas[at]), float(self._spreads[at])


@cache
def shipped_weights() -> DecisionWeights:
    return DecisionWeights(Bundle.load(SHIPPED, KIND))
