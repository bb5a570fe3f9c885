"""Aware datetimes as µs since 1970, a batch at a time."""

import numpy as np
from numpy.typing import NDArray

from offkilter.models.kernel import Ints, kernel


@kernel
def unpack_instants(packed: NDArray[np.uint8], micros: Ints) -> bool:
    """Read a MessagePack array of timestamps, or return False if it holds anything else.

    Packing datetimes and reading them here takes a tenth of the time of `datetime.timestamp`.
    """
    at = 1 if len(micros) < 1 << 4 else 3 if len(micros) < 1 << 16 else 5
    for i in range(len(micros)):
        if packed[at] != 0xD6 and packed[at] != 0xD7:  # 32 bits of s; or 30 bits of ns, then 34 of s
            return False
        end = at + (6 if packed[at] == 0xD6 else 10)
        bits = 0
        for j in range(at + 2, end):
            bits = bits << 8 | packed[j]
        micros[i] = (bits & (1 << 34) - 1) * 1_000_000 + (bits >> 34 & (1 << 30) - 1) // 1000
        at = end
    return True
