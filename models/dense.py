"""One dense layer of a small network, as the LSTM and the calibration run it."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offkilter.models.kernel import kernel

Float32s = NDArray[np.float32]

_ZEROS = (np.float32(0),) * 4


def aligned(weights: NDArray[Any]) -> Float32s:
    """A copy at the start of a page, so that fewer of the vectors read from it straddle two cache lines."""
    copy: Float32s = np.ndarray(weights.shape, np.float32, mmap.mmap(-1, 4 * weights.size))
    copy[:] = weights
    return copy


@kernel
def _dot(x: tuple[np.float32, ...], weights: Float32s, line: int, j: int) -> np.float32:
    """The dot product of x with four weights of column j. Unsigned indices skip the check for negatives."""
    a, b, c, d = np.uint64(line), np.uint64(line + 1), np.uint64(line + 2), np.uint64(line + 3)
    return (x[0] * weights[a, j] + x[1] * weights[b, j]) + (x[2] * weights[c, j] + x[3] * weights[d, j])


@kernel
def affine(weights: Float32s, first: int, x: Float32s, size: int, y: Float32s) -> None:
    """y = b + x[:size]·W, where line `first` of the weights is b, and W follows it."""
    for j in range(len(y)):
        y[j] = weights[first, j]
    whole = size - size % 8
    for k in range(0, whole, 8):  # eight lines at once save seven loads and stores of y
        a, b = (x[k], x[k + 1], x[k + 2], x[k + 3]), (x[k + 4], x[k + 5], x[k + 6], x[k + 7])
        if a != _ZEROS or b != _ZEROS:  # a one-hot input is nearly all zeros
            line = first + 1 + k
            for j in range(len(y)):
                y[j] = y[j] + _dot(a, weights, line, j) + _dot(b, weights, line + 4, j)
    for k in range(whole, size):
        a = x[k]
        for j in range(len(y)):
            y[j] += a * weights[first + 1 + k, j]
