"""A stack of LSTM layers with a dense head, of any width and depth. Torch trains it, and this runs it.

The arithmetic is float32 in a fixed order, with no fused or reordered operations, so a series gets the
same bits whatever else is in its batch.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from offkilter.models.bundle import Bundle
from offkilter.models.dense import WIDEST_BLOCK, affine, apply_layer, dense_layer
from offkilter.models.kernel import Float32s, Ints, Records, bare_kernel, kernel, record
from offkilter.models.vectors import Vector, load, load_like, store

# tanh x ≈ x·P(x²)/Q(x²), the continued fraction cut after nine terms. Unlike the library's tanh, it
# vectorises. It is within 7e-6 of tanh when x is held to ± this.
_SATURATED = np.float32(6.2)
_P = tuple(np.float32(c / 34459425) for c in (4729725, 135135, 990, 1))
_Q = tuple(np.float32(c / 34459425) for c in (16216200, 945945, 13860, 45))


@dataclass(frozen=True)
class Network:
    """A trained LSTM's weights, laid out for the kernel that runs it."""

    gates: Records
    """A dense layer. For each of the LSTM's layers it has a line of biases, then one for each input and unit.

    The outputs are the input, forget, cell and output gates. Those of the three sigmoid gates are
    halved, since σ(x) = (1 + tanh(x/2)) / 2: tanh then serves all four.
    """
    head: Records
    """A dense layer on the units of the last layer."""
    output_count: int
    memory: np.dtype[Any]
    """The type of one row's state: each layer's hidden and cell values."""
    workspace: np.dtype[Any]

    @classmethod
    def of(cls, bundle: Bundle, inputs: int, outputs: int, used: int | None = None) -> Self:
        """From the arrays of a `torch.nn.LSTM` named `lstm` and a `torch.nn.Linear` named `head`.

        With `used`, it computes only the first so many outputs.
        """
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
        gates = dense_layer(np.vstack(lines) * np.repeat([0.5, 0.5, 1, 0.5], units))
        head = np.vstack([bundle.array("head.bias", outputs), bundle.arrays["head.weight"].T])[:, :used]
        workspace = record(
            gates=("f4", (4 + WIDEST_BLOCK // units + 1, units)),  # the lines past four take any padding
            x=("f4", (max(inputs, units) + units,)),
        )
        return cls(gates, dense_layer(head), head.shape[1], np.dtype(("f4", (layers, 2, units))), workspace)

    def run(self, memory: Float32s, rows: Ints, inputs: Float32s, after: bool = False) -> Float32s:
        """Step each row's memory with its line of `inputs`, in order.

        Returns the head's outputs before each step or, with `after`, after it.
        """
        outputs = np.empty((len(rows), len(self.head) * self.head.itemsize // 4), np.float32)
        work = np.empty(1, self.workspace)
        _run(self.gates, self.head, work, memory, np.ascontiguousarray(rows), inputs, outputs, after)
        return np.ascontiguousarray(outputs[:, : self.output_count])

    def outputs(self, memory: Float32s, rows: Ints) -> Float32s:
        """The head's outputs for these rows as they stand."""
        return self.run(memory, rows, np.empty((len(rows), 0), np.float32))


@kernel
def _tanh(x: Vector) -> Vector:
    x = min(max(x, -_SATURATED), _SATURATED)
    s = x * x
    above = 1 + s * (_P[0] + s * (_P[1] + s * (_P[2] + s * _P[3])))
    below = 1 + s * (_Q[0] + s * (_Q[1] + s * (_Q[2] + s * _Q[3])))
    return x * above / below


@bare_kernel
def _run(
    gates: Records,
    head: Records,
    workspaces: Records,
    memory: Float32s,
    rows: Ints,
    inputs: Float32s,
    outputs: Float32s,
    after: bool,
) -> None:
    """c ← σ(f)·c + σ(i)·tanh(g) and h ← σ(o)·tanh(c), where (i, f, g, o) = b + [x, h]·W."""
    work, layers, width = workspaces[0], memory.shape[1], inputs.shape[1]
    x, z, units = work.x, work.gates, work.gates.shape[1]
    for n in range(len(rows)):
        own, first, size = memory[rows[n]], 0, width
        if not after:
            apply_layer(head, own[-1, 0], outputs[n])
        for k in range(width):
            x[k] = inputs[n, k]
        for layer in range(layers if width else 0):
            store(x[size:], 0, load_like(own, 2 * layer, z))
            for block in range(len(gates)):
                store(z, block, _tanh(affine(gates, block, first, x, size + units)))
            i, f, g, o = load(z, 0), load(z, 1), load(z, 2), load(z, 3)
            cell = 0.5 * ((1 + f) * load_like(own, 2 * layer + 1, z) + (1 + i) * g)
            hidden = 0.5 * (1 + o) * _tanh(cell)
            store(own, 2 * layer, hidden)
            store(own, 2 * layer + 1, cell)
            store(x, 0, hidden)
            first, size = first + 1 + size + units, units
        if after:
            apply_layer(head, own[-1, 0], outputs[n])
