"""One dense layer of a small network, as the LSTM and the calibration run it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offkilter.models.kernel import Float32s, Records, kernel, record
from offkilter.models.vectors import Vector, aligned_zeros, load, store

WIDEST_BLOCK = 96  # outputs whose sums fit in the processor's registers


def dense_layer(lines: NDArray[Any]) -> Records:
    """From a line of biases and then a line of weights for each input. A column is an output.

    The result is indexed [block of outputs, line]. The last block is padded with zeros.
    """
    count, outputs = lines.shape
    width = min(outputs, WIDEST_BLOCK)
    blocks = np.pad(lines, ((0, 0), (0, -outputs % width))).reshape(count, -1, width).swapaxes(0, 1)
    layer = aligned_zeros(blocks.shape[:2], record(weights=("f4", (width,))))
    layer["weights"] = blocks
    return layer


@kernel
def padded_size(layer: Records) -> int:
    """The outputs of all its blocks."""
    return len(layer) * len(layer[0, 0].weights)


@kernel
def affine(layer: Records, block: int, first: int, x: Float32s, size: int) -> Vector:
    """One block of b + x[:size]·W, where line `first` of the layer is b, and W follows it."""
    y = load(layer[block, first].weights, 0)
    for k in range(size):
        y += x[k] * load(layer[block, np.uint64(first + 1 + k)].weights, 0)
    return y


@kernel
def apply_layer(layer: Records, x: Float32s, y: Float32s) -> None:
    """y = b + x·W, where `y` has room for the layer's `padded_size`."""
    for block in range(len(layer)):
        store(y, block, affine(layer, block, 0, x, layer.shape[1] - 1))
