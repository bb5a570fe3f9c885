"""What the DBN keeps of each device."""

from typing import Any

import numpy as np

from offkilter.models.dbn.network import head_type, network_type
from offkilter.models.dbn.watch import WATCH
from offkilter.models.kernel import record

SAMPLE_ROWS = 128  # kept of each device, to learn from; at 4 bytes a value, half of the state


def columns(width: int, units: int, layers: int) -> dict[str, np.dtype[Any]]:
    head = head_type(units, layers)
    device = record(
        age="i8",  # rows that the network has learned from; set back to relearn
        local="i8",  # of the last row
        alarmed="i8",  # rows for which some watch has been raised
        alarmed_at="i8",
        waited="i8",  # rows since the relations were last checked
        restless="?",  # a related metric is outside what the network knows
        active=("f4", (layers + 1, units)),  # the network's view of the last row
        verdict=head,  # trained on labels: the log-odds of a fault
        suspicion="f8",  # their short average
    )
    metric = record(
        # What is fitted, and stored in a bundle:
        origin="f8",  # an early value; the sample holds differences from it, which float32 keeps well
        mean="f8",
        deviation="f8",
        low="f8",
        high="f8",
        loading=("f4", units),
        recall=head,  # reconstructs this metric from the others
        ahead=head,  # forecasts its next change
        reversion=("f4", 2),  # the forecast's weights on the ways back to `smooth` and to `recent`
        # What follows the stream:
        count="f8",
        last="f8",
        smooth="f8",
        recent="f8",
        step="f8",  # the mean size of a change, where there is one
        changes="f8",  # the share of readings that are a change
        miss="f8",  # the variance of the forecast's error
        scaled="f4",
        novelty="f4",  # standard deviations outside the range of the sample
        unrest="f4",  # the least novelty, for a while after its scale has moved
        waiting="?",  # has a reading that no check of the relations has seen
        related="?",  # the others explain it
        own=WATCH,  # on its value
        joint=WATCH,  # on its reconstruction error
    )
    return {
        "device": device,
        "network": network_type(units, layers),
        "metrics": np.dtype((metric, (width,))),
        "sample": np.dtype(("f4", (SAMPLE_ROWS, width))),
    }
