"""A stack of LSTM layers with a dense head, of any width and depth. Torch trains it, and this runs it.

The arithmetic is float32 in a fixed order, with no fused or reordered operations, so a series gets the
same bits whatever else is in its batch.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from offkilter.models.bundle import Bundle
from offkilter.models.dense import Float32s, affine, aligned
from offkilter.models.kernel import Ints, Records, kernel, record

_HALF, _ONE = np.float32(0.5), np.float32(1)
_LINE = 64  # bytes of the processor's cache
# tanh x ≈ x·P(x²)/Q(x²), the continued fraction cut after nine terms. Unlike the library's tanh, it
# vectorises. It is within 7e-6 of tanh when x is held to ± this.
_SATURATED = np.float32(6.2)
_P = tuple(np.float32(c / 34459425) for c in (4729725, 135135, 990, 1))
_Q = tuple(np.float32(c / 34459425) for c in (16216200, 945945, 13860, 45))


@dataclass(frozen=True)
class Network:
    """A trained LSTM's weights, laid out for the kernel that runs it."""

    gates: Float32s
    """For each layer: a line of biases, then a line for each input and each hidden unit.

    The columns are the input, forget, cell and output gates. Those of the three sigmoid gates are
    halved, since σ(x) = (1 + tanh(x/2)) / 2: tanh then serves all four.
    """
    head: Float32s
    """A line of biases, then a line for each unit of the last layer. A column is an output."""
    sizes: Records
    """One record, whose field has the shape (layers, units). Sizes in a type let the compiler unroll."""

    @classmethod
    def of(cls, bundle: Bundle, inputs: int, outputs: int) -> Self:
        """From the arrays of a `torch.nn.LSTM` named `lstm` and a `torch.nn.Linear` named `head`."""
        units = bundle.array("head.weight", outputs, None).shape[1]
        layers = max(sum(name.startswith("lstm.weight_hh_l") for name in bundle.arrays), 1)
        lines = []
        for layer in range(layers):
            biases = [bundle.array(f"lstm.bias_{side}_l{layer}", 4 * units) for side in ("ih", "hh")]
            lines += [
                biases[0] + biases[1],
                bundle.array(f"lstm.weight_ih_l{layer}", 4 * units, units if layer else inputs).T,
                bundle.array(f"lstm.weight_hh_l{layer}", 4 * units, units).T,
            ]
        gates = np.vstack(lines) * np.repeat([0.5, 0.5, 1, 0.5], units)
        head = np.vstack([bundle.array("head.bias", outputs), bundle.arrays["head.weight"].T])
        sizes = np.zeros(1, record(units=("f4", (layers, units))))
        return cls(aligned(gates), np.ascontiguousarray(head, np.float32), sizes)

    @property
    def memory(self) -> np.dtype[Any]:
        """The type of one row's state: each layer's hidden and cell values."""
        _, layers, units = self.sizes["units"].shape
        return np.dtype(("f4", (layers, 2, units)))

    def run(self, memory: Float32s, rows: Ints, inputs: Float32s, after: bool = False) -> Float32s:
        """Step each row's memory with its line of `inputs`, in order.

        Returns the head's outputs before each step or, with `after`, after it.
        """
        outputs = np.empty((len(rows), self.head.shape[1]), np.float32)
        _run(self.gates, self.head, self.sizes, memory, np.ascontiguousarray(rows), inputs, outputs, after)
        return outputs

    def outputs(self, memory: Float32s, rows: Ints) -> Float32s:
        """The head's outputs for these rows as they stand."""
        return self.run(memory, rows, np.empty((len(rows), 0), np.float32))


@kernel
def _tanh(x: np.float32) -> np.float32:
    x = min(max(x, -_SATURATED), _SATURATED)
    s = x * x
    above = _ONE + s * (_P[0] + s * (_P[1] + s * (_P[2] + s * _P[3])))
    below = _ONE + s * (_Q[0] + s * (_Q[1] + s * (_Q[2] + s * _Q[3])))
    return x * above / below


@kernel
def _run(
    gates: Float32s,
    head: Float32s,
    sizes: Records,
    memory: Float32s,
    rows: Ints,
    inputs: Float32s,
    outputs: Float32s,
    after: bool,
) -> None:
    """c ← σ(f)·c + σ(i)·tanh(g) and h ← σ(o)·tanh(c), where (i, f, g, o) = b + [x, h]·W."""
    (layers, units), width = sizes[0].units.shape, inputs.shape[1]
    x = np.empty(max(width, units) + units, np.float32)
    z = np.empty(4 * units + _LINE // 4, np.float32)
    z = z[-np.int64(z.ctypes.data) % _LINE // 4 :][: 4 * units]  # a store across two cache lines is slow
    i, f, g, o = z[:units], z[units : 2 * units], z[2 * units : 3 * units], z[3 * units :]
    for n in range(len(rows)):
        if not after:
            affine(head, 0, memory[rows[n], layers - 1, 0], units, outputs[n])
        first, size = 0, width
        for k in range(width):
            x[k] = inputs[n, k]
        for layer in range(layers if width else 0):
            hidden, cell = memory[rows[n], layer, 0], memory[rows[n], layer, 1]
            recurrent = x[size:]
            for k in range(units):
                recurrent[k] = hidden[k]
            affine(gates, first, x, size + units, z)
            for k in range(units):
                cell[k] = _HALF * ((_ONE + _tanh(f[k])) * cell[k] + (_ONE + _tanh(i[k])) * _tanh(g[k]))
            for k in range(units):
                x[k] = hidden[k] = _HALF * (_ONE + _tanh(o[k])) * _tanh(cell[k])
            first, size = first + 1 + size + units, units
        if after:
            affine(head, 0, x, units, outputs[n])
