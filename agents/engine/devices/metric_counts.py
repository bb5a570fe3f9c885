"""Tells each statistical finding how many metrics its device had at the reading that caused it."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import islice

import numpy as np
from msgspec.structs import replace

from offkilter.agents.engine.incidents.findings import Finding, Firing
from offkilter.agents.engine.state.series_index import Lookup
from offkilter.agents.engine.state.series_store import SeriesStore


class MetricCounts:
    """`derived` metrics are not counted: when each first appears depends on the watermarks.

    A device that has only device scorers counts as one metric, since it has one chance of a false incident.
    """

    def __init__(self, store: SeriesStore, derived: Sequence[str]) -> None:
        self._store, self._derived = store, set(derived)

    def fill(self, findings: list[Finding], lookup: Lookup, start: int) -> list[Finding]:
        """For the findings of readings in this lookup, which begins at position `start` of the batch."""
        arrivals = self._arrivals(lookup, start) if findings and lookup.added else {}
        filled: list[Finding] = []
        for finding in findings:
            if isinstance(finding, Firing) and finding.is_statistical:
                added = arrivals.get(finding.subject[0], ())
                later = len(added) - bisect_right(added, finding.position)
                filled.append(replace(finding, metrics=self._count(finding, later)))
            else:
                filled.append(finding)
        return filled

    def _count(self, finding: Firing, later: int) -> int:
        """The device's `later` newest metrics came after the finding."""
        device, metric, _ = finding.subject
        metrics = self._store.devices[device]
        rows = (
            row for name, row in islice(metrics.items(), len(metrics) - later) if name not in self._derived
        )
        if metric is None and not any(map(self._store.has_series_scorers, rows)):
            return 1
        return len(metrics) - later - sum(name in metrics for name in self._derived)

    def _arrivals(self, lookup: Lookup, start: int) -> dict[str, list[int]]:
        """By device, the position of each new series' first reading. The store has them all already."""
        new = np.flatnonzero(np.isin(lookup.rows, [row for row, _ in lookup.added]))
        firsts = np.sort(new[np.unique(lookup.rows[new], return_index=True)[1]])
        arrivals: dict[str, list[int]] = {}
        for first in firsts.tolist():
            arrivals.setdefault(self._store.at(int(lookup.rows[first]))[0], []).append(start + first)
        return arrivals
