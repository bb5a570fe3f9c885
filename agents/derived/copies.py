"""Sends the readings of a group's members to the group's partition as well as to their own."""

from collections.abc import Callable
from itertools import chain
from typing import TypeVar

import numpy as np

from offkilter.agents.derived.recipes import recipes_of
from offkilter.agents.derived.settings import DerivedSettings
from offkilter.agents.formats.base import Decoded
from offkilter.agents.formats.rows import checked
from offkilter.agents.readings import Series

_MARK = "\0"  # starts the metric of a copy, and is the name of the label that holds its device
_REMEMBERED = 1 << 20  # series

_Key = TypeVar("_Key")
_Answer = TypeVar("_Answer")


class Answers(dict[_Key, _Answer]):
    """A cache that is looked up at the speed of a dict, and starts again when full."""

    def __init__(self, ask: Callable[[_Key], _Answer]) -> None:
        self._ask = ask

    def __missing__(self, key: _Key) -> _Answer:
        if len(self) >= _REMEMBERED:
            self.clear()
        answer = self[key] = self._ask(key)
        return answer


def original_of(series: Series) -> Series | None:
    """None unless this is a copy, whose device is the group."""
    _, metric, labels = series
    if metric.startswith(_MARK) and labels and labels[0][0] == _MARK:
        return labels[0][1], metric[1:], labels[1:]
    return None


class Copies:
    def __init__(self, settings: DerivedSettings) -> None:
        self._groups = [recipe for recipe in recipes_of(settings) if recipe.group]
        self._with_copies = Answers(self._copied)

    def add_to(self, decoded: Decoded) -> Decoded:
        if not self._groups:
            return decoded
        lists = list(map(self._with_copies.__getitem__, decoded.series))
        counts = np.fromiter(map(len, lists), np.int64, len(lists))
        time, value, message = (
            decoded.time.repeat(counts),
            decoded.value.repeat(counts),
            decoded.message.repeat(counts),
        )
        return checked(list(chain.from_iterable(lists)), time, value, message, dict(decoded.rejected))

    def _copied(self, series: Series) -> tuple[Series, ...]:
        device, metric, labels = series
        homes = [place.home for recipe in self._groups if (place := recipe.place(series))]
        return series, *((home, _MARK + metric, ((_MARK, device), *labels)) for home in homes)
