"""Asks the processor for memory a little before a kernel needs it. No result depends on it.

A fleet's state is far larger than the cache, and the processor foresees only a few streams of small records.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function, voidptr_t

from offkilter.models.kernel import Records, kernel
from offkilter.models.vectors import intrinsic

CACHE_LINE = 64  # bytes
AHEAD = 12  # steps; about as long as a load from memory takes
_FLAGS = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # for reading, into the nearest cache, as data


def offset_of(dtype: np.dtype[Any], field: str) -> int:
    """The bytes of a record that come before this field."""
    assert dtype.fields
    return int(dtype.fields[field][1])


@intrinsic
def prefetch(_: Any, record: Any, offset: Any) -> Any:
    """The cache line that is `offset` bytes past the start of a record. Any address is harmless."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.gep(builder.bitcast(arguments[0], voidptr_t), [arguments[1]])
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in (pointer, *_FLAGS)])
        builder.call(get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [pointer, *_FLAGS])
        return context.get_dummy_value()

    return types.none(record, types.intp), build


@kernel
def prefetch_state(states: Records, steps: Records, i: int, size: int) -> None:
    """The first `size` bytes of the state of a series whose steps begin a little after step `i`."""
    at = np.uint64(min(i + AHEAD, len(steps) - 1))
    if at and steps[at].row != steps[at - np.uint64(1)].row:
        for offset in range(0, size + CACHE_LINE - 1, CACHE_LINE):
            prefetch(states[steps[at].row], offset)
