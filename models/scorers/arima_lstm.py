"""The ARIMA-LSTM hybrid: ARIMA takes the linear part of a series, and an LSTM what it leaves."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from offkilter.models.bundle import Bundle, Progress
from offkilter.models.kernel import Floats, Records
from offkilter.models.lstm.rows import new_state
from offkilter.models.scorer import PROPOSAL, State
from offkilter.models.scorers.arima import Arima
from offkilter.models.scorers.lstm import Lstm


class ArimaLstm(Lstm):
    """expected = ARIMA's prediction + the LSTM's prediction of ARIMA's error."""

    kind: ClassVar[str] = "arima_lstm"

    arima: Arima = Arima()
    """The options of the linear part, such as its `order`."""

    @property
    def basis(self) -> str:
        return super().basis + self.arima.basis

    def columns(self) -> dict[str, np.dtype[Any]]:
        return self.arima.columns() | super().columns()

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        linear, viewed, residuals = self._residuals(state, steps)
        corrected = np.full(len(residuals), np.nan, PROPOSAL)
        super().score(state, residuals, corrected)
        corrected["expected"] += linear["expected"][viewed]
        proposals[:] = linear  # which says so where ARIMA has failed
        proposals[viewed] = corrected

    def forecast(self, state: State, ahead: Records) -> tuple[Floats, Floats]:
        values, spreads = self.arima.forecast(state, ahead)
        return values + np.nan_to_num(super().forecast(state, ahead)[0]), spreads

    def train(self, series: Sequence[Records], progress: Progress) -> Bundle:
        """Only the LSTM is trained: ARIMA learns each series' coefficients as it goes."""
        residuals = [self._residuals(new_state(self.arima.columns()), steps)[2] for steps in series]
        return super().train(residuals, progress)

    def _residuals(self, state: State, steps: Records) -> tuple[Records, NDArray[np.bool_], Records]:
        """ARIMA's proposals, which of them hold a view, and its errors there as a series."""
        linear = np.full(len(steps), np.nan, PROPOSAL)
        self.arima.score(state, steps, linear)
        viewed = np.isfinite(linear["surprise"])
        residuals = steps[viewed]
        for field in ("value", "tame"):
            residuals[field] -= linear["expected"][viewed]
        return linear, viewed, residuals


SCORER = ArimaLstm
