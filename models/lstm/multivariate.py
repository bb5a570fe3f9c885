"""An LSTM that predicts each metric of a row, and the spread of its error."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offkilter.models.bundle import Bundle, DeviceHistory, Progress
from offkilter.models.device_scorer import Rows
from offkilter.models.errors import OffkilterError
from offkilter.models.kernel import LARGEST, Float32s, Floats, Ints, kernel
from offkilter.models.lstm.network import Network
from offkilter.models.lstm.rows import WARM_UP, RowContext, RowLstm
from offkilter.models.lstm.series import LEAST_LOG_SPREAD, MOST_LOG_SPREAD, TO_DEVIATION
from offkilter.models.scorer import State, new_state

MOST_INPUT = 10.0
"""Standard deviations. An outlier is scored in full, but is clipped to this as an input of the network."""


class Features:
    """The network's inputs for predicting a row: the row before, and this row's `given` metrics."""

    def __init__(self, bundle: Bundle) -> None:
        self.width = len(bundle.metrics)
        self.mean, self.deviation = bundle.array("scaling", 2, self.width)
        self.given = bundle.array("given", self.width) != 0
        self._context = RowContext(bundle)

    @property
    def size(self) -> int:
        return self.width + 2 + self._context.activities

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"last": np.dtype(("f8", self.width)), "streak": np.dtype(("i8", self.width))}

    def describe(self, rows: Rows, known: Floats) -> list[Floats]:
        """Columns of inputs. `known` is standardised."""
        activity = self._context.activity(rows.local, self.mean + known * self.deviation)
        return [known, self._context.clock(rows.local), np.eye(self._context.activities)[activity]]

    def follow(self, state: State, rows: Rows) -> tuple[Float32s, Floats, Floats]:
        """Returns the inputs, each metric's last value, and its change since then (NaN if it is not scored).

        The last two are standardised.
        """
        standard = (rows.values.clip(-LARGEST, LARGEST) - self.mean) / self.deviation
        last, changes = _follow(state["last"], state["streak"], rows.device, standard)
        changes[self.given | ~rows.fresh] = np.nan
        known = np.where(self.given & ~np.isnan(standard), standard.clip(-MOST_INPUT, MOST_INPUT), last)
        return np.hstack(self.describe(rows, known), dtype=np.float32), last, changes


@kernel
def _follow(latest: Floats, streak: Ints, devices: Ints, standard: Floats) -> tuple[Floats, Floats]:
    """A metric that has just begun, or come back from a gap, has no change to score."""
    last, changes = np.empty_like(standard), np.empty_like(standard)
    for n in range(len(devices)):
        device = devices[n]
        for metric in range(standard.shape[1]):
            value = standard[n, metric]
            last[n, metric] = latest[device, metric]
            changes[n, metric] = value - last[n, metric] if streak[device, metric] >= WARM_UP else np.nan
            if np.isnan(value):
                streak[device, metric] = min(streak[device, metric], WARM_UP - 1)
            else:
                streak[device, metric] += 1
                latest[device, metric] = min(max(value, -MOST_INPUT), MOST_INPUT)
    return last, changes


class Predictor:
    """A trained network with its features, ready to score rows."""

    def __init__(self, bundle: Bundle, features: Features) -> None:
        self._features = features
        self._network = Network.of(bundle, features.size, 2 * features.width)

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {**self._features.columns(), "memory": self._network.memory}

    def score(self, state: State, rows: Rows) -> None:
        """The surprise is the largest of the metrics' errors, each in its own predicted spread."""
        features = self._features
        inputs, last, changes = features.follow(state, rows)
        outputs = self._network.run(state["memory"], rows.device, inputs, after=True)
        predicted, log_spreads = np.hsplit(outputs.astype(np.float64), 2)
        spreads = TO_DEVIATION * np.exp(log_spreads.clip(LEAST_LOG_SPREAD, MOST_LOG_SPREAD))
        errors = np.minimum(np.abs(changes - predicted) / spreads, LARGEST)
        rows.surprise[:] = np.fmax.reduce(errors, axis=1)
        rows.blame[:] = np.nan_to_num(errors) ** 2
        expected = features.mean + (last + predicted) * features.deviation
        rows.expected[:] = np.where(np.isnan(changes), np.nan, expected)


class MultivariateLstm(RowLstm):
    """Predicts each metric's change from all the metrics of the row before."""

    given: tuple[str, ...] = ()
    """Globs of metrics that drive the others, such as load. They inform the prediction and are not scored."""

    def features(self, bundle: Bundle) -> Features:
        return Features(bundle)

    def open(self, bundle: Bundle) -> Predictor:
        return Predictor(bundle, self.features(bundle))

    def fit(self, bundle: Bundle, devices: Sequence[DeviceHistory], progress: Progress) -> Bundle:
        from offkilter.models.lstm import fitting, losses

        values = np.concatenate([device.values for device in devices]).clip(-LARGEST, LARGEST)
        values = values.clip(
            *np.nanquantile(values, [0.001, 0.999], axis=0)
        )  # outliers must not set the scale
        mean, deviation = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        varies = np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
        given = np.isin(np.arange(len(mean)), self.matching(self.given, bundle.metrics, "given"))
        if given.all():
            raise OffkilterError("`given` leaves no metric to predict")
        bundle = bundle.extended(
            {"scaling": np.array([mean, np.where(varies, deviation, 1)]), "given": given}
        )
        features = self.features(bundle)
        examples = []
        for device in devices:
            rows = Rows.of(np.ascontiguousarray(device.values), device.local)
            inputs, _, changes = features.follow(new_state(features.columns()), rows)
            # Training predicts each target from earlier inputs. Shift them, as a row's own inputs count too.
            targets = np.roll(changes, 1, axis=0).clip(-2 * MOST_INPUT, 2 * MOST_INPUT)
            examples.append((inputs, targets.astype(np.float32)))
        return bundle.extended(*fitting.fit(self, examples, 2 * features.width, losses.next_row, progress))
