"""LLAD: each row becomes a log key, an LSTM predicts the next key, and an improbable key is anomalous."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from offkilter.models.bundle import Bundle, DeviceHistory, Progress
from offkilter.models.device_scorer import Rows
from offkilter.models.kernel import Float32s, Floats, Ints, kernel
from offkilter.models.lstm.keys import KeyDictionary
from offkilter.models.lstm.network import Network
from offkilter.models.lstm.rows import WARM_UP, RowContext, RowLstm
from offkilter.models.scorer import State

ONE_HOT = 4.0
"""The value of a key's one-hot input. At 1, three layers pass on too little of it to start learning."""


class _Encoder:
    def __init__(self, bundle: Bundle) -> None:
        self.context, self.dictionary = RowContext(bundle), KeyDictionary.of(bundle)
        self.keys = len(self.dictionary.keys)

    def look_up(self, local: Ints, values: Floats) -> Ints:
        return self.dictionary.look_up(values, self.context.activity(local, values))

    def inputs(self, local: Ints, keys: Ints) -> Float32s:
        """The key, one-hot, and then the time of day."""
        inputs = np.zeros((len(keys), self.keys + 2), np.float32)
        inputs[np.arange(len(keys)), keys] = ONE_HOT
        inputs[:, self.keys :] = self.context.clock(local)
        return inputs


class _Model:
    def __init__(self, bundle: Bundle) -> None:
        self._encoder = _Encoder(bundle)
        self._network = Network.of(bundle, self._encoder.keys + 2, self._encoder.keys)

    def columns(self) -> dict[str, np.dtype[Any]]:
        return {"seen": np.dtype("i8"), "memory": self._network.memory}

    def score(self, state: State, rows: Rows) -> None:
        inputs = self._encoder.inputs(rows.local, self._encoder.look_up(rows.local, rows.values))
        logits = self._network.run(state["memory"], rows.device, inputs)
        self._encoder.dictionary.score(logits, _count(state["seen"], rows.device), rows)


@kernel
def _count(seen: Ints, devices: Ints) -> NDArray[np.bool_]:
    """Which rows are past their device's warm-up."""
    ready = np.empty(len(devices), np.bool_)
    for n in range(len(devices)):
        ready[n] = seen[devices[n]] >= WARM_UP
        seen[devices[n]] += 1
    return ready


class Llad(RowLstm):
    """Made for life-logs, and suited to anything that moves between a few states. It is not for diagnosis."""

    kind: ClassVar[str] = "llad"

    bins: Annotated[int, Field(ge=2, le=64)] = 6
    """Bins for each metric that has more than 32 distinct values."""
    keys: Annotated[int, Field(ge=2, le=4096)] = 256
    """The size of the dictionary. The commonest keys are kept."""

    def open(self, bundle: Bundle) -> _Model:
        return _Model(bundle)

    def fit(self, bundle: Bundle, devices: Sequence[DeviceHistory], progress: Progress) -> Bundle:
        from offkilter.models.lstm import fitting, losses

        local = np.concatenate([device.local for device in devices])
        values = np.concatenate([device.values for device in devices])
        dictionary = KeyDictionary.learn(
            values, RowContext(bundle).activity(local, values), self.bins, self.keys
        )
        bundle = bundle.extended(dictionary.arrays)
        encoder = _Encoder(bundle)
        examples = []
        for device in devices:
            keys = encoder.look_up(device.local, np.ascontiguousarray(device.values))
            examples.append((encoder.inputs(device.local, keys), keys[:, None].astype(np.float32)))
        return bundle.extended(*fitting.fit(self, examples, encoder.keys, losses.next_key, progress))


SCORER = Llad
