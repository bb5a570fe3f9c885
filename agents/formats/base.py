"""What every message format is: whole fetches in, columns of readings out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.readings import Series
from offkilter.models.options import Options

MAX_READINGS_PER_MESSAGE = 1 << 16


class Message(Protocol):
    """One Kafka record."""

    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def timestamp(self) -> int:
        """In ms since 1970 UTC."""

    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


@dataclass(frozen=True, slots=True)
class Decoded:
    """The readings of some messages, in order. All fields but the last have one entry a reading."""

    series: list[Series]
    time: NDArray[np.int64]
    value: NDArray[np.float64]
    message: NDArray[np.int64]
    """Which of the messages it came from."""
    rejected: list[tuple[int, str]]
    """The messages that could not be read, each with the cause. They give no readings."""


class Format(Options, ABC):
    """A format with its options."""

    @abstractmethod
    async def decode(self, messages: Sequence[Message], timezone: str) -> Decoded:
        """Never raises for what is in a message. A time with no offset is in `timezone`."""
