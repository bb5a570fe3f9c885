"""What the LSTM device scorers share: the bundle that they require, derived inputs and a threshold."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from offkilter.models.bundle import Bundle, DeviceHistory, Progress, TrainableDevice
from offkilter.models.device_scorer import Rows
from offkilter.models.errors import OffkilterError
from offkilter.models.kernel import Floats, Ints, kernel
from offkilter.models.lstm.options import LEAST_READINGS, LstmOptions
from offkilter.models.lstm.wearable_activity import ACTIVITIES, Wearable, derive_activity
from offkilter.models.options import DAY
from offkilter.models.scorer import State, new_state

WARM_UP = 8
"""Rows before the first score, while the hidden state settles."""
CLOCK_AFTER = 2 * DAY
"""The least history for the time of day to be an input. In less, what it seems to explain is chance."""
LEAST_THRESHOLD = 3.5
"""In standard deviations, for a device whose history holds no surprise at all."""
FURTHER_DECADES = 3
"""The threshold extrapolates the tail of the training surprises, from 1 in 1,000 to 1 in a million."""
TAIL_ROWS = 20
"""At least this many rows lie beyond the quantile of the tail, so that one fault does not set it."""
CARRY = 0.7
"""The share of the evidence that carries over to the next row.

A change of activity is one unlikely row, whereas a fault is a run of them.
"""
MOST_EVIDENCE = 200.0
"""In σ². The cap lets one extreme row be forgotten within a few rows."""
SLICE = 4096
"""Rows scored at a time, which bounds the memory that their inputs and outputs take."""


class RowContext:
    """Inputs that are derived from a row: the time of day and, for a wearable, the wearer's activity."""

    def __init__(self, bundle: Bundle) -> None:
        self._daily = bundle.array("daily", 1)[0]
        self.worn = "activity.columns" in bundle.arrays
        if self.worn:
            self._columns = bundle.array("activity.columns", 2).astype(np.int64) % len(bundle.metrics)
            self._calm = bundle.array("activity.calm", 1)[0]

    def clock(self, local: Ints) -> Floats:
        angle = local % DAY * (2 * np.pi / DAY)
        return self._daily * np.column_stack([np.sin(angle), np.cos(angle)])

    def activity(self, local: Ints, values: Floats) -> Ints:
        if not self.worn:
            return np.zeros(len(local), np.int64)
        steps, heart_rate = values[:, self._columns].T
        return derive_activity(steps, heart_rate, local, self._calm)

    @property
    def activities(self) -> int:
        return len(ACTIVITIES) if self.worn else 1


class RowModel(Protocol):
    """A bundle, opened for scoring."""

    def columns(self) -> dict[str, np.dtype[Any]]: ...

    def score(self, state: State, rows: Rows) -> None: ...


class RowLstm(LstmOptions, TrainableDevice):
    """The base of the LSTM device scorers, which must be trained before they can score."""

    only: tuple[str, ...] = ()
    """Globs of the metrics to train on. Without it, all that the rule covers."""
    activity: Wearable | None = None
    """For a wearable that reports by the minute: derive the wearer's activity from these metrics."""

    @abstractmethod
    def open(self, bundle: Bundle) -> RowModel: ...

    @abstractmethod
    def fit(self, bundle: Bundle, devices: Sequence[DeviceHistory], progress: Progress) -> Bundle:
        """Add the model to a bundle that has the metrics and the context."""

    @cached_property
    def _bundle(self) -> Bundle:
        if self.trained is None:
            raise OffkilterError(
                f"{self.kind} must be trained: give it `bundle: FOLDER`, and run `offkilter train`"
            )
        return self.trained

    @cached_property
    def _model(self) -> RowModel:
        return self.open(self._bundle)

    @property
    def basis(self) -> str:
        self.columns(len(self._bundle.metrics))  # refuses an unsuitable bundle before any device needs it
        return self._bundle.digest

    @property
    def least_metrics(self) -> int:
        return 1

    @property
    def threshold(self) -> float:
        return self.n_sigma or float(self._bundle.array("threshold", 1)[0])

    def columns(self, width: int) -> dict[str, np.dtype[Any]]:
        return _columns(self._model)

    def score(self, state: State, rows: Rows) -> None:
        _score(self._model, state, rows, 0.0 if self.n_sigma else CARRY)

    def train(self, metrics: tuple[str, ...], devices: Sequence[DeviceHistory], progress: Progress) -> Bundle:
        if self.only:
            chosen = self.matching(self.only, metrics, "only")
            metrics = tuple(metrics[place] for place in chosen)
            devices = [replace(device, values=device.values[:, chosen]) for device in devices]
        devices = [stretch for device in devices for stretch in _healthy_stretches(device)]
        if (count := sum(len(device.local) for device in devices)) < LEAST_READINGS:
            raise OffkilterError(f"training needs {LEAST_READINGS} normal rows, and there are {count}")
        values = np.concatenate([device.values for device in devices])
        if empty := [name for name, column in zip(metrics, values.T, strict=True) if np.isnan(column).all()]:
            raise OffkilterError(f"there are no values of {', '.join(empty)} to train on")
        span = sum(float(device.local[-1] - device.local[0]) for device in devices)
        arrays = {"daily": np.array([float(span >= CLOCK_AFTER)])}
        if self.activity:
            globs = self.activity.steps, self.activity.heart_rate
            columns = [self.matching([glob], metrics, "activity")[0] for glob in globs]
            arrays["activity.columns"] = np.array(columns)
            arrays["activity.calm"] = np.array([np.nanmedian(values[:, columns[1]])])
        bundle = self.fit(Bundle(self.kind, arrays, metrics=metrics), devices, progress)
        return bundle.extended({"threshold": np.array([_threshold(self.open(bundle), devices)])})

    @staticmethod
    def matching(globs: Sequence[str], metrics: Sequence[str], option: str) -> list[int]:
        """The indices of the metrics that these globs match, in the order of the globs."""
        matching = []
        for glob in globs:
            if not (
                found := [n for n, name in enumerate(metrics) if name == glob or fnmatchcase(name, glob)]
            ):
                raise OffkilterError(f"`{option}` names {glob!r}, but the metrics are {', '.join(metrics)}")
            matching += found
        return list(dict.fromkeys(matching))


def _columns(model: RowModel) -> dict[str, np.dtype[Any]]:
    return {**model.columns(), "evidence": np.dtype("f8")}


def _score(model: RowModel, state: State, rows: Rows, carry: float) -> None:
    for first in range(0, len(rows.device), SLICE):
        model.score(state, Rows._make(column[first : first + SLICE] for column in rows))
    _accumulate_evidence(state["evidence"], rows.device, rows.surprise, carry)


@kernel
def _accumulate_evidence(evidence: Floats, devices: Ints, surprises: Floats, carry: float) -> None:
    """surprise² = this row's² + carry × the last surprise²."""
    for n in range(len(devices)):
        if surprises[n] >= 0:
            total = surprises[n] ** 2 + carry * evidence[devices[n]]
            surprises[n], evidence[devices[n]] = np.sqrt(total), min(total, MOST_EVIDENCE)


def _healthy_stretches(device: DeviceHistory) -> list[DeviceHistory]:
    faulty = np.zeros(len(device.local), bool) if device.faulty is None else device.faulty
    edges = np.flatnonzero(np.diff(np.r_[True, faulty, True]))
    return [DeviceHistory(device.local[a:b], device.values[a:b]) for a, b in edges.reshape(-1, 2)]


def _threshold(model: RowModel, devices: Sequence[DeviceHistory]) -> float:
    surprises = []
    for device in devices:
        rows = Rows.of(np.ascontiguousarray(device.values), device.local)
        _score(model, new_state(_columns(model)), rows, CARRY)
        surprises.append(np.nan_to_num(rows.surprise))
    pooled = np.concatenate(surprises)
    share = min(max(0.001, TAIL_ROWS / len(pooled)), 0.02)
    common, rare = np.quantile(pooled, [1 - 10 * share, 1 - share])
    return max(rare + FURTHER_DECADES * (rare - common), LEAST_THRESHOLD)
