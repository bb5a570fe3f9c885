"""Rolling statistics over event time. A window is a ring of panes, and slides by one pane."""

import numpy as np

from offkilter.models.kernel import Records, kernel, record

PANES = 6
_LARGEST = 1e150  # so that sums of squares stay finite

PANE = record(number="u4", count="u4", mean="f8", squares="f8", min="f8", max="f8")
"""`number` is the pane's start divided by its length, modulo 2³², and `squares` is Σ(value − mean)²."""


@kernel
def add_to_window(panes: Records, length: int, entries: Records) -> None:
    """Welford's update of each reading's pane, of `length` µs. `panes` is (series, PANES)."""
    number = start = slot = 0
    for i in range(len(entries)):
        entry = entries[i]
        if not start <= entry.time < start + length:
            number = entry.time // length
            start, slot, number = number * length, number % PANES, number % 2**32
        pane = panes[entry.series, slot]
        value = min(max(entry.value, -_LARGEST), _LARGEST)
        if pane.number != number or pane.count == 0:
            pane.number, pane.count, pane.squares = number, 0, 0.0
            pane.mean = pane.min = pane.max = value
        pane.count += 1
        change = value - pane.mean
        pane.mean += change / pane.count
        pane.squares += change * (value - pane.mean)
        pane.min, pane.max = min(pane.min, value), max(pane.max, value)


def summarise(panes: Records, last: int) -> tuple[int, float, float, float, float]:
    """Count, mean, population standard deviation, minimum and maximum of the window ending in pane `last`."""
    live = panes[(panes["count"] > 0) & ((last - panes["number"].astype(np.int64)) % 2**32 < PANES)]
    count = int(live["count"].sum())
    if not count:
        return 0, np.nan, np.nan, np.nan, np.nan
    mean = float(live["mean"][0] + np.average(live["mean"] - live["mean"][0], weights=live["count"]))
    squares = (live["squares"] + live["count"] * (live["mean"] - mean) ** 2).sum()
    return count, mean, float(np.sqrt(squares / count)), float(live["min"].min()), float(live["max"].max())
