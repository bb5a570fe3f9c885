"""The base class of a scorer in plain Python, with `predict` and `learn` for one series."""

import hashlib
import math
from abc import abstractmethod
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, ClassVar

import msgspec
import numpy as np

from offkilter.models.kernel import LARGEST, Records, record
from offkilter.models.python_scorer_state import decode_state, encode_state
from offkilter.models.scorer import SeriesScorer, State

SPREAD_WARM_UP = 5  # errors that are measured before the first score, if `predict` gives no spread
SPREAD_MEMORY = 200  # errors that the measured spread is a mean of
LARGEST_STATE = 65_536  # bytes; a series' state has to fit a checkpoint's record many times over

_HEAD = record(size="i4", errors="i4", variance="f8")
"""The length of a series' encoded state, and the count and mean square of its prediction errors."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class PythonScorer(SeriesScorer):
    """Subclass it with `predict` and `learn`. The class's fields are its options in the configuration.

    Each series has a `state` dictionary, which starts empty and is saved in checkpoints. It may hold None,
    booleans, numbers, strings, bytes, datetimes, lists, tuples, sets, deques, dictionaries and NumPy arrays.

    >>> class Previous(PythonScorer):
    ...     def predict(self, state, time):
    ...         return state.get("last")
    ...
    ...     def learn(self, state, value, time):
    ...         state["last"] = value
    """

    max_state_bytes: ClassVar[int] = 2048
    """The most that one series' state may take as msgpack, in which a float is 9 bytes. At most 65,536.

    Every series reserves this much. A state that outgrows it is an exception, as if `learn` had raised it.
    """

    @abstractmethod
    def predict(self, state: dict[str, Any], time: datetime) -> float | tuple[float, float] | None:
        """The value expected at `time`, or that and the standard deviation of its error, or None for now.

        Without a standard deviation, the root mean square of the recent errors is used.
        """

    @abstractmethod
    def learn(self, state: dict[str, Any], value: float, time: datetime) -> None:
        """Update `state` with a reading. An extreme outlier comes clipped, unless `n_sigma` is set."""

    @property
    def basis(self) -> str:
        """A series starts afresh when `version`, `max_state_bytes` or any option but `n_sigma` changes."""
        options = {name: value for name, value in self if name != "n_sigma"}
        basis = msgspec.json.encode(
            [self.version, self.max_state_bytes, options], enc_hook=repr, order="deterministic"
        )
        return hashlib.blake2b(basis, digest_size=8).hexdigest()

    def columns(self) -> dict[str, np.dtype[Any]]:
        if not 1 <= self.max_state_bytes <= LARGEST_STATE:
            raise ValueError(f"max_state_bytes must be from 1 to {LARGEST_STATE}")
        return {"head": _HEAD, "encoded": np.dtype(("u1", (self.max_state_bytes,)))}

    def score(self, state: State, steps: Records, proposals: Records) -> None:
        # The state is encoded after every reading, so the scorer sees the same whether or not a checkpoint
        # or the end of a batch came in between, and a state that cannot be saved is found at once.
        heads, encoded = state["head"], state["encoded"]
        readings = steps[["row", "time", "local", "value", "tame", "floor"]].tolist()
        for index, (row, micros, local, value, clipped, floor) in enumerate(readings):
            size, errors, variance = heads[row].item()
            own = decode_state(encoded[row, :size].tobytes()) if size else {}
            zone = timezone(timedelta(microseconds=local - micros))
            time = (_EPOCH + timedelta(microseconds=micros)).astimezone(zone)
            learnt = value if self.published else clipped

            expected, spread = _checked(self.predict(own, time))
            if expected is not None:
                if spread is None and errors >= SPREAD_WARM_UP:
                    spread = math.sqrt(variance)
                if spread is not None:
                    spread = max(spread, floor)
                    proposals[index] = expected, spread, (value - expected) / spread, math.nan
                errors = min(errors + 1, SPREAD_MEMORY)
                variance += ((learnt - expected) ** 2 - variance) / errors

            self.learn(own, learnt, time)
            data = encode_state(own)
            if len(data) > self.max_state_bytes:
                raise ValueError(
                    f"its state takes {len(data)} bytes, and max_state_bytes is {self.max_state_bytes}"
                )
            encoded[row, : len(data)] = np.frombuffer(data, np.uint8)
            heads[row] = len(data), errors, variance


def _checked(prediction: Any) -> tuple[float | None, float | None]:
    """The expected value and the spread in what `predict` returned. NaN, like None, stands for none."""
    pair = prediction if isinstance(prediction, tuple | list) else (prediction, None)
    try:
        expected, spread = (None if each is None or math.isnan(each) else float(each) for each in pair)
    except (TypeError, ValueError):
        raise TypeError(f"predict must return a number, two numbers or None, not {prediction!r}") from None
    if math.isinf(expected or 0) or not 0 <= (spread or 0) < math.inf:
        raise ValueError(f"predict returned {prediction!r}: both must be finite, and the spread not negative")
    return expected and min(max(expected, -LARGEST), LARGEST), spread and min(spread, LARGEST)
