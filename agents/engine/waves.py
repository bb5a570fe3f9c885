"""Splitting a batch so that what happens between two readings of a series happens between two waves.

A forecast is made, and a series restarted, at one exact reading. Putting the series' later readings in a
later wave keeps the results the same wherever batches are cut.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from offkilter.models.kernel import Ints, Records, kernel

_PANEL_SHIFT = 32


def waves(panels: Ints, scratch: Ints, traces: Records, due: NDArray[np.bool_]) -> Iterator[tuple[int, Ints]]:
    """Each wave's panel and steps. A step that is `due` is its series' last in a wave; a restart, first."""
    keys = np.empty(len(traces), np.int64)
    _number(panels, scratch, traces, due, keys)
    order = np.argsort(keys, kind="stable")
    for steps in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ():
        yield int(keys[steps[0]]) >> _PANEL_SHIFT, steps


@kernel
def _number(panels: Ints, wave: Ints, traces: Records, due: NDArray[np.bool_], keys: Ints) -> None:
    for i in range(len(traces)):
        wave[traces[i].series] = 0
    for i in range(len(traces)):
        row = traces[i].series
        wave[row] += traces[i].restart
        keys[i] = panels[row] << _PANEL_SHIFT | wave[row]
        wave[row] += due[i]
