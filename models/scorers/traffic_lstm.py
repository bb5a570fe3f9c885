"""A trained LSTM for network traffic, as published by Amarendra et al. (2025)."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat

from offkilter.models.kernel import Records, kernel, record
from offkilter.models.lstm.options import Dropout, Units, Window
from offkilter.models.scorer import State, propose
from offkilter.models.scorers.lstm import Lstm

MEMORY = 300  # readings over which the squared error is averaged
OUTLIER = 4.0  # σ; a larger error counts as this much, so that one anomaly does not hide the next
WARM_UP = 10  # errors

ERRORS = record(count="i8", variance="f8")


class TrafficLstm(Lstm):
    """One layer of 64 units, trained on the squared error, and anomalous past 3σ of its recent errors."""

    shipped: ClassVar[Path] = Lstm.shipped.with_name("traffic")
    loss: ClassVar[str] = "squared_error"

    units: Units = 64
    dropout: Dropout = 0.2
    window: Window = 30
    n_sigma: PositiveFloat | None = 3.0
    """A surprise past this is anomalous. With `null`, the series' own history sets the threshold."""

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {**super().columns(), "errors": ERRORS}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        super().score(state, steps, proposals)
        _use_past_errors_as_spread(state["errors"], steps, proposals)


@kernel
def _use_past_errors_as_spread(all_errors: Records, steps: Records, proposals: Records) -> None:
    for n in range(len(steps)):
        step, proposal = steps[n], proposals[n]
        if np.isfinite(proposal.expected):
            errors, error = all_errors[step.row], abs(step.tame - proposal.expected)
            if errors.count >= WARM_UP:
                propose(proposal, step, proposal.expected, np.sqrt(errors.variance))
                error = min(error, OUTLIER * proposal.spread)
            else:
                proposal.expected = proposal.spread = proposal.surprise = np.nan
            errors.count += 1
            errors.variance += (error * error - errors.variance) / min(errors.count, MEMORY)


SCORER = TrafficLstm
