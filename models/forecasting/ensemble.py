"""Combines the scorers' forecasts by their recent error."""

from statistics import NormalDist
from typing import Any

import numpy as np

from offkilter.models.kernel import Floats, Records, kernel, record
from offkilter.models.scorer import State


def columns(scorers: int) -> dict[str, np.dtype[Any]]:
    return {"ensemble": record(last="f8")}


def learn(state: State, steps: Records, proposals: Records) -> None:
    _learn(state["ensemble"], steps)


@kernel
def _learn(ensembles: Records, steps: Records) -> None:
    for step in steps:
        ensembles[step.row].last = step.tame


def combine(
    state: State, ahead: Records, values: Floats, spreads: Floats, level: float
) -> tuple[Floats, Floats, Floats]:
    weights = np.nan_to_num((ahead["floor"] / spreads) ** 2)
    total = weights.sum(0)
    shares = weights / np.where(total > 0, total, 1)
    value = np.where(total > 0, np.nansum(shares * values, 0), state["ensemble"]["last"][ahead["row"]])
    reach = NormalDist().inv_cdf((1 + level) / 2) * np.maximum(np.nansum(shares * spreads, 0), ahead["floor"])
    return value, value - reach, value + reach
