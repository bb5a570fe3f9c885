"""ARIMA(p,d,q), with coefficients that are given or learned online."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from offkilter.models.bundle import Bundle, Progress, TrainableSeries
from offkilter.models.kernel import Floats, Record, Records, kernel, record
from offkilter.models.prefetch import prefetch_state
from offkilter.models.scorer import State, propose

WARM_UP = 12  # readings; fewer errors than this give no usable spread
MEMORY = 300  # readings over which the error variance and the mean are averaged
OUTLIER = 4.0  # spreads; a larger error counts as this much, so that one anomaly changes the model little
PRIOR_VARIANCE = 0.3  # of each coefficient before any reading; process noise raises it no further
PROCESS_NOISE = 1e-6  # variance that a coefficient gains with each reading, so that learning never stops
MAX_PARTIAL = 0.995  # bound on partial autocorrelations, which keeps the model stationary and invertible

Lags = Annotated[int, Field(ge=0, le=24)]


class Arima(TrainableSeries):
    """wₜ = Σ φᵢ wₜ₋ᵢ + Σ θⱼ eₜ₋ⱼ + eₜ, where w is the series differenced d times, less its mean.

    φ and θ are learned by the recursive prediction error method, unless `ar` or `ma` gives them, or a bundle.
    """

    kind: ClassVar[str] = "arima"

    order: tuple[Lags, Annotated[int, Field(ge=0, le=2)], Lags] = (2, 1, 1)
    """p, d and q."""
    ar: tuple[float, ...] = ()
    """Fixed φ, p of them."""
    ma: tuple[float, ...] = ()
    """Fixed θ, q of them."""
    mean: float | None = None
    """Fixed mean of the differenced series. Without it: learned if d is 0, and otherwise 0."""
    variance: PositiveFloat | None = None
    """Fixed variance of the one-step error. Without it, learned."""

    @model_validator(mode="after")
    def _check_coefficients(self) -> Self:
        p, _, q = self.order
        if self.ar or self.ma:
            if (len(self.ar), len(self.ma)) != (p, q):
                raise ValueError(f"order {self.order} takes {p} `ar` and {q} `ma` coefficients")
            if (abs(np.roots([1, *np.negative(self.ar)])) >= 1).any():
                raise ValueError("`ar` is not stationary; raise d instead")
            if (abs(np.roots([1, *self.ma])) >= 1).any():
                raise ValueError("`ma` is not invertible")
        return self

    @cached_property
    def _effective(self) -> "Arima":
        """The order and coefficients that apply: the bundle's, or else the options'."""
        if not (bundle := self.trained):
            return self.model_copy()
        ar, ma = (tuple(bundle.array(name, None).tolist()) for name in ("ar", "ma"))
        try:
            return Arima(order=(len(ar), int(bundle.array("differences", 1)[0]), len(ma)), ar=ar, ma=ma)
        except ValueError:
            raise bundle.refusal("it holds no stable ARIMA model") from None

    @property
    def basis(self) -> str:
        return repr((self._effective.order, self._effective.ar, self._effective.ma, self.mean, self.variance))

    @property
    def fixed_order(self) -> tuple[int, int, int] | None:
        """The order that training must keep. With none, it searches."""
        return self.order if "order" in self.model_fields_set else None

    def train(self, series: Sequence[Records], progress: Progress) -> Bundle:
        from offkilter.models.arima_orders import fit_arima

        return fit_arima([steps["tame"] for steps in series], self.fixed_order, progress)

    def columns(self) -> dict[str, np.dtype[Any]]:
        p, d, q = self._effective.order
        return {
            "model": record(
                count="i8",
                mean="f8",
                variance="f8",
                levels=("f8", (d,)),  # the last value, and its last difference
                lags=("f8", (p + q,)),  # p past w, then q past errors, the newest first
                weights=("f8", (p + q,)),  # φ, then θ
                gradients=("f8", (q + 1, p + q)),  # of the latest predictions, with respect to each weight
                covariance=("f8", (p + q, p + q)),  # of the weights
            )
        }

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        mean = math.nan if self.mean is None else self.mean
        given = np.array(self._effective.ar + self._effective.ma, float)
        _score(state["model"], steps, proposals, given, mean, self.variance or math.nan)

    def forecast(self, state: State, ahead: Records) -> tuple[Floats, Floats]:
        values, spreads = np.full((2, *ahead.shape), np.nan)
        _forecast(state["model"], ahead, values, spreads)
        return values, spreads


@kernel
def _score(
    models: Records, steps: Records, proposals: Records, given: Floats, mean: float, variance: float
) -> None:
    scratch = np.empty((3, len(models[0].weights))) if len(models) else np.empty((3, 0))
    for i in range(len(steps)):
        step = steps[i]
        model = models[step.row]
        prefetch_state(models, steps, i, models.itemsize)
        d, size, q = len(model.levels), len(model.weights), len(model.gradients) - 1
        if model.count == 0:
            for j in range(size):
                model.covariance[j, j] = PRIOR_VARIANCE
                model.weights[j] = given[j] if len(given) else 0.0
            model.mean = mean if not math.isnan(mean) else 0.0 if d else step.tame
            model.variance = 0.0 if math.isnan(variance) else variance

        predicted = 0.0
        for j in range(size):
            predicted += model.weights[j] * model.lags[j]
        expected, change = predicted + model.mean, step.tame
        for j in range(d):
            expected += model.levels[j]
            model.levels[j], change = change, change - model.levels[j]
        spread = max(math.sqrt(model.variance), step.floor)
        if model.count >= WARM_UP:
            propose(proposals[i], step, expected, spread)
        else:
            proposals[i].expected = proposals[i].spread = proposals[i].surprise = math.nan
        model.count += 1
        if model.count <= d:
            continue

        change -= model.mean
        error = change - predicted
        rate = 1 / min(model.count - d, MEMORY)
        if math.isnan(variance):
            counted = min(abs(error), OUTLIER * spread) if model.count > WARM_UP else error
            model.variance += rate * (counted * counted - model.variance)
        if d == 0 and math.isnan(mean):
            model.mean += rate * change
        if size and not len(given):
            _learn(model, error, max(math.sqrt(model.variance), step.floor), scratch)
        for j in range(size - 1, 0, -1):
            model.lags[j] = model.lags[j - 1]
        if size > q:
            model.lags[0] = change
        if q:
            model.lags[size - q] = error


@kernel
def _learn(model: Record, error: float, spread: float, scratch: Floats) -> None:
    """One Kalman step on the weights, along the gradient ψₜ = lags − Σ θⱼ ψₜ₋ⱼ.

    The new φ is kept only if it is stationary, and the new θ only if it is invertible.
    """
    size, q = len(model.weights), len(model.gradients) - 1
    largest = abs(error)
    for j in range(size):
        gradient = model.lags[j]
        for k in range(q, 0, -1):
            model.gradients[k, j] = model.gradients[k - 1, j]
            gradient -= model.weights[size - q + k - 1] * model.gradients[k, j]
        model.gradients[0, j] = gradient
        largest = max(largest, abs(gradient) * 1e-3)  # keeps `covariance` well conditioned after a huge step
    unit = 1 / max(spread, largest / OUTLIER)
    total = 1.0
    for j in range(size):
        gain = 0.0
        for k in range(size):
            gain += model.covariance[j, k] * model.gradients[0, k]
        scratch[0, j] = gain * unit
        total += scratch[0, j] * model.gradients[0, j] * unit
    share = 1 / total
    for j in range(size):
        for k in range(size):
            model.covariance[j, k] -= scratch[0, j] * scratch[0, k] * share
        if model.covariance[j, j] < PRIOR_VARIANCE:
            model.covariance[j, j] += PROCESS_NOISE
        scratch[1, j] = model.weights[j] + scratch[0, j] * share * error * unit
        scratch[2, j] = scratch[1, j] if j < size - q else -scratch[1, j]
    for start, end in ((0, size - q), (size - q, size)):
        # Levinson's recursion, backwards, turns coefficients into partial autocorrelations.
        for last in range(end - 1, start - 1, -1):
            partial = scratch[2, last]
            if not abs(partial) < MAX_PARTIAL:
                break
            for j in range((last - start + 1) // 2):
                near, far = scratch[2, start + j], scratch[2, last - 1 - j]
                scratch[2, start + j] = (near + partial * far) / (1 - partial * partial)
                scratch[2, last - 1 - j] = (far + partial * near) / (1 - partial * partial)
        else:
            for j in range(start, end):
                model.weights[j] = scratch[1, j]


@kernel
def _forecast(models: Records, ahead: Records, values: Floats, spreads: Floats) -> None:
    """Run two paths: the model with no further errors, which gives the values, and its impulse response.

    The squares of the impulse response add up to the forecast's variance.
    """
    if ahead.size == 0:
        return
    d, size, q = len(models[0].levels), len(models[0].weights), len(models[0].gradients) - 1
    lags, levels, ends = np.empty((2, size)), np.empty((2, d)), np.empty(2)
    for line in range(len(ahead)):
        model = models[ahead[line, 0].row]
        if model.count < WARM_UP:
            continue
        for j in range(size):
            lags[0, j], lags[1, j] = model.lags[j], 0.0
        for j in range(d):
            levels[0, j], levels[1, j] = model.levels[j], 0.0
        done, squares = 0, 0.0
        for point in range(ahead.shape[1]):
            while done < ahead[line, point].steps:
                for path in range(2):
                    change = error = 1.0 if path == 1 and done == 0 else 0.0
                    for j in range(size - 1, -1, -1):
                        change += model.weights[j] * lags[path, j]
                        lags[path, j] = lags[path, j - 1]
                    if size > q:
                        lags[path, 0] = change
                    if q:
                        lags[path, size - q] = error
                    if path == 0:
                        change += model.mean
                    for j in range(d - 1, -1, -1):
                        change += levels[path, j]
                        levels[path, j] = change
                    ends[path] = change
                squares += ends[1] * ends[1]
                done += 1
            values[line, point] = ends[0]
            spread = max(math.sqrt(model.variance), ahead[line, point].floor)
            spreads[line, point] = spread * math.sqrt(squares)


SCORER = Arima
