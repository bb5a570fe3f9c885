"""An LSTM that predicts a series' next reading and the spread of its error."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from offkilter.models.bundle import Bundle, Progress, TrainableSeries
from offkilter.models.calibration.scale import ErrorStatistic
from offkilter.models.kernel import Floats, Records
from offkilter.models.lstm import series as encoding
from offkilter.models.lstm.network import Network
from offkilter.models.lstm.options import Dropout, Layers, LstmOptions, Rate, Units, Window
from offkilter.models.scorer import State

_load_shipped = cache(Bundle.load)


class Lstm(LstmOptions, TrainableSeries):
    """It carries its hidden state, so a reading costs one step. The shipped weights serve any series."""

    kind: ClassVar[str] = "lstm"
    shipped: ClassVar[Path] = Path(encoding.__file__).parent / "weights" / "general"
    loss: ClassVar[str] = "likelihood"
    statistics: ClassVar[tuple[ErrorStatistic, ...]] = ("instant", "relative", "local")

    units: Units = 24
    layers: Layers = 1
    dropout: Dropout = 0.0
    window: Window = 64
    learning_rate: Rate = 0.003

    @cached_property
    def _weights(self) -> Bundle:
        return self.trained or _load_shipped(self.shipped, self.kind)

    @cached_property
    def _network(self) -> Network:
        return Network.of(self._weights, encoding.INPUTS, len(encoding.HORIZONS) * encoding.OUTPUTS)

    @cached_property
    def _one_step(self) -> Network:
        return Network.of(self._weights, encoding.INPUTS, self._network.output_count, used=encoding.OUTPUTS)

    @property
    def basis(self) -> str:
        self.columns()  # refuses an unsuitable bundle before any series needs it
        return self._weights.digest

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"track": encoding.TRACK, "memory": self._network.memory}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        before, inputs = (
            np.empty(len(steps), encoding.TRACK),
            np.empty((len(steps), encoding.INPUTS), np.float32),
        )
        encoding.follow(state["track"], steps, before, inputs)
        outputs = self._one_step.run(state["memory"], steps["row"], inputs)
        encoding.propose_next(before, outputs, steps, proposals)

    def forecast(self, state: State, ahead: Records) -> tuple[Floats, Floats]:
        values, spreads = np.full((2, *ahead.shape), np.nan)
        outputs = self._network.outputs(state["memory"], ahead["row"][:, 0])
        encoding.look_ahead(state["track"], outputs, ahead, values, spreads)
        return values, spreads

    def train(self, series: Sequence[Records], progress: Progress) -> Bundle:
        """Fine-tunes the shipped weights, unless `units` or `layers` asks for another shape."""
        shipped = _load_shipped(self.shipped, self.kind)
        same_shape = (self.units, self.layers) == (shipped.details["units"], shipped.details["layers"])
        return self.fit(series, progress, shipped if same_shape else None)

    def fit(self, series: Sequence[Records], progress: Progress, start: Bundle | None) -> Bundle:
        from offkilter.models.lstm import fitting, losses

        examples = [encoding.examples(steps) for steps in series]
        outputs, loss = len(encoding.HORIZONS) * encoding.OUTPUTS, getattr(losses, self.loss)
        arrays, details = fitting.fit(
            self, examples, outputs, loss, progress, start.arrays if start else None
        )
        return Bundle(self.kind, arrays, details)


SCORER = Lstm
