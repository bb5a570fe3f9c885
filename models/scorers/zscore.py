"""The rolling z-score: a band round the window's mean, or round the previous reading."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.kernel import Floats, Records, kernel, record
from offkilter.models.scorer import SeriesScorer, State, propose

WARM_UP = 10  # readings before a calibrated score; with a fixed threshold it waits for a full window
CANCELLATION = 1e-6  # a variance under this share of the largest sum of squares has lost too many digits

SUMS = record(count="i4", slot="i4", origin="f8", total="f8", squares="f8", largest="f8")
"""Σ(x − origin) and Σ(x − origin)² over the window."""


class ZScore(SeriesScorer):
    """z = (value − centre) / σ, where σ is taken over `window` readings and divides by n.

    The centre is their mean or, given `factor`, the previous reading.
    """

    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ("instant", "local")

    window: Annotated[int, Field(ge=2, le=100_000)] = 40
    """The number of readings that the centre and σ are taken over."""
    factor: PositiveFloat | None = None
    """Anomalous outside the previous reading ± `factor` × σ."""

    @model_validator(mode="after")
    def _one_threshold(self) -> Self:
        if self.factor and self.n_sigma:
            raise ValueError("give factor (round the previous reading) or n_sigma (round the mean), not both")
        return self

    @property
    def threshold(self) -> float | None:
        return self.factor or self.n_sigma

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"sums": SUMS, "window": np.dtype(("f8", self.window))}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        published = self.threshold is not None
        _score(state["sums"], state["window"], steps, proposals, published, self.factor is not None)


@kernel
def _score(
    all_sums: Records, windows: Floats, steps: Records, proposals: Records, published: bool, follows: bool
) -> None:
    size = windows.shape[1]
    warm_up = size if published else min(size, WARM_UP)
    for i in range(len(steps)):
        step = steps[i]
        row = step.row
        sums = all_sums[row]
        if sums.count >= warm_up:
            mean = sums.total / sums.count
            spread = np.sqrt(max(sums.squares / sums.count - mean * mean, 0.0))
            propose(
                proposals[i], step, windows[row, sums.slot - 1] if follows else sums.origin + mean, spread
            )

        value = step.value if published else step.tame
        if sums.count == size:
            leaving = windows[row, sums.slot] - sums.origin
            sums.total -= leaving
            sums.squares -= leaving * leaving
        else:
            sums.origin = sums.origin if sums.count else value
            sums.count += 1
        windows[row, sums.slot] = value
        sums.slot = sums.slot + 1 if sums.slot + 1 < size else 0
        sums.total += value - sums.origin
        sums.squares += (value - sums.origin) ** 2
        sums.largest = max(sums.largest, sums.squares)

        # Running sums gather rounding error, so they are recomputed once per window, and when a huge value
        # leaves it.
        if sums.slot == 0 or sums.squares - sums.total**2 / sums.count < CANCELLATION * sums.largest:
            total = squares = 0.0
            for slot in range(sums.count):
                total += windows[row, slot] - value
                squares += (windows[row, slot] - value) ** 2
            sums.origin, sums.total, sums.squares, sums.largest = value, total, squares, squares


SCORER = ZScore
