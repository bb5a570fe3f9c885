"""Notices message keys that do not keep a series in one partition, such as random ids.

Readings with such keys can be fetched out of order, so they must go through the reorder buffer.
"""

import zlib

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.ingest.fastpath.words import digest_of, words_of
from offkilter.agents.kafka.batch import Batch
from offkilter.models.kernel import Ints, Records, kernel, record

_MOVES = 2  # one is not enough: a device may be given a new key, or its topic more partitions

_LAST_MESSAGE = record(topic="u4", route="u4", sent="i8", moves="i1")
"""Of one series. `route` is a hash of the message's key and partition, and `moves` counts its changes."""


class KeyCheck:
    """Remembers each series' last key and partition, by the series' number in the catalog."""

    def __init__(self) -> None:
        self._series = np.zeros(0, _LAST_MESSAGE)

    def finds_scattering(
        self, messages: Batch, rows: Records, partitions: Ints, message: Ints, series: NDArray[np.int32]
    ) -> bool:
        """`rows` has a frame's row for each message, and `partitions` the partition of each origin.

        `message` and `series` have an entry for each reading.
        """
        if (count := int(series.max(initial=-1)) + 1) > len(self._series):
            self._series = np.append(self._series, np.zeros(count, _LAST_MESSAGE))
        topic = zlib.crc32(messages.partition.topic.encode()) | 1
        data = words_of(messages.data)
        return _follow(self._series, topic, data, messages.records, rows, partitions, message, series)


@kernel
def _follow(
    known: Records,
    topic: int,
    data: Records,
    records: Records,
    rows: Records,
    partitions: Ints,
    message: Ints,
    series: NDArray[np.int32],
) -> bool:
    route = 0
    for i in range(len(message)):
        at, last = message[i], known[series[i]]
        if i == 0 or at != message[i - 1]:
            key, partition = records[at], np.uint64(partitions[rows[at].origin])
            route = digest_of(data, key.key, key.key_size, partition) * (key.key_size > 0)
        if last.topic == topic and last.route != route:
            # A move back in time shows at once that two partitions hold the series side by side.
            last.moves = min(last.moves + (_MOVES if rows[at].sent < last.sent else 1), _MOVES)
            if last.moves == _MOVES:
                return True
        last.topic, last.route, last.sent = topic, route, rows[at].sent
    return False
