"""Splits a batch into sub-batches, each of which one ensemble can score in one call.

A forecast is made, and a series restarted, at one exact reading. Both happen between sub-batches, with the
series' later readings in a later sub-batch, so the results do not depend on where batches are cut.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offkilter.agents.engine.series.ensemble import Ensemble
from offkilter.agents.engine.series.steps import TRACE
from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.models.kernel import Ints, Records, kernel
from offkilter.models.scorer import STEP


class SubBatch(NamedTuple):
    """Some steps of a batch, whose `row` is their series' slot in the ensemble."""

    which: Ints
    """Where they are in the batch."""
    steps: Records
    traces: Records
    rule_ids: Ints
    restarts: bool
    """Whether any of them restarts its series."""


def sub_batches(
    store: SeriesStore, steps: Records, traces: Records, triggers: Ints
) -> Iterator[tuple[Ensemble, SubBatch]]:
    """A step that triggers a forecast is the last of its series in its sub-batch, and a step that restarts
    its series is the first.
    """
    order, ends, depth = _sort(store.column("ensemble"), store.column("sub_batch"), traces, triggers)
    slots, rule_ids, start = store.column("slot"), store.column("rule"), 0
    for number, end in enumerate(ends.tolist()):
        if size := end - start:
            own = order[start:end], np.empty(size, STEP), np.empty(size, TRACE), np.empty(size, np.int64)
            yield (
                store.ensembles[number // depth],
                SubBatch(*own, _copy(steps, traces, slots, rule_ids, *own)),
            )
        start = end


@kernel
def _sort(ensembles: Ints, scratch: Ints, traces: Records, triggers: Ints) -> tuple[Ints, Ints, int]:
    """Counting sort of the steps by ensemble, then by sub-batch, then by series.

    With a series' steps together, each kernel loads its state once, and their branches are predictable.
    Returns the sorted step indices, where each sub-batch ends, and the number of sub-batches per ensemble.
    """
    count = len(traces)
    by_series, keys, order = _by_series(scratch, traces), np.empty(count, np.int64), np.empty(count, np.int64)
    width = depth = 1
    last, sub_batch = -1, 0
    for i in by_series:
        row = traces[i].series
        keys[i] = (sub_batch if row == last else 0) + traces[i].restart
        last, sub_batch = row, keys[i] + (triggers[i] > 0)
        width, depth = max(width, ensembles[row] + 1), max(depth, keys[i] + 1)
    offsets = np.empty(width * depth + 1, np.int64)
    for key in range(len(offsets)):
        offsets[key] = 0
    for i in range(count):
        keys[i] += depth * ensembles[traces[i].series]
        offsets[keys[i] + 1] += 1
    for key in range(1, len(offsets)):
        offsets[key] += offsets[key - 1]
    for i in by_series:
        order[offsets[keys[i]]] = i
        offsets[keys[i]] += 1
    return order, offsets[:-1], depth


@kernel
def _by_series(scratch: Ints, traces: Records) -> Ints:
    """The step indices, series by series. `scratch` has a row for each series."""
    order, taken = np.empty(len(traces), np.int64), 0
    for trace in traces:
        scratch[trace.series] = 0
    for trace in traces:
        scratch[trace.series] -= 1
    for i in range(len(traces)):
        row = traces[i].series
        if scratch[row] < 0:  # it is minus the count of the series' steps, and becomes the place of the next
            scratch[row], taken = taken, taken - scratch[row]
        order[scratch[row]] = i
        scratch[row] += 1
    return order


@kernel
def _copy(
    steps: Records,
    traces: Records,
    slots: Ints,
    rule_ids: Ints,
    which: Ints,
    own_steps: Records,
    own_traces: Records,
    own_rule_ids: Ints,
) -> bool:
    restarts = False
    for i in range(len(which)):
        trace = traces[which[i]]
        own_steps[i], own_traces[i], own_rule_ids[i] = steps[which[i]], trace, rule_ids[trace.series]
        own_steps[i].row = slots[trace.series]
        restarts |= trace.restart
    return restarts
