"""The network: principal components, under a stack of restricted Boltzmann machines (RBMs).

    a₀ = Σᵢ zᵢ loadingᵢ                 the components of the scaled row z
    aₗ = 2 σ(Wₗ aₗ₋₁ + bₗ) − 1          each RBM's hidden units, centred
    output = head · [a₀ … a_L] + bias

A metric is reconstructed with itself left out of a₀, so the network cannot merely copy it. Sizes are part
of the record types, so a layer is one vector.
"""

from typing import Any

import numpy as np

from offkilter.models.kernel import Record, Records, kernel, record
from offkilter.models.vectors import add_to, load, store, total, with_lane

CD_RATE = 0.02  # of contrastive divergence; Gaussian visible units diverge at much more
HIDDEN_RATE = 15.0  # of back-propagation into the RBMs, as a multiple of the head's rate
LOADING_RATE = 0.5  # the same for the components' loadings
VISIBLE_VARIANCE = 0.25  # the variance of the first RBM's Gaussian visible units
MAX_ERROR = 1.5  # standard deviations; a larger error is clipped to this
FIRST_WEIGHT = 1.0  # weights start evenly spread within ± this

_f4 = np.float32


def head_type(units: int, layers: int) -> np.dtype[Any]:
    return record(weights=("f4", (layers + 1, units)), bias="f4")


def network_type(units: int, layers: int) -> np.dtype[Any]:
    return record(
        random="u8",
        weights=("f4", (layers, units, units)),
        hidden_bias=("f4", (layers, units)),
        visible_bias=("f4", (layers, units)),
    )


def new_workspace(units: int, layers: int) -> Records:
    """Working space for one pass through the network."""
    layered = ("f4", (layers + 1, units))
    return np.zeros(1, record(active=layered, error=layered, whole=("f4", units), gradient=("f4", units)))


@kernel
def draw(network: Record) -> float:
    """The next number in [0, 1) of the network's own sequence (Knuth's MMIX generator)."""
    network.random = network.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (network.random >> np.uint64(40)) / 2.0**24


@kernel
def squash(x: Any) -> Any:
    """2σ(x) − 1 = tanh(x/2), by a Padé approximant."""
    half = min(max(_f4(0.5) * x, _f4(-3)), _f4(3))
    return half * (_f4(27) + half * half) / (_f4(27) + _f4(9) * half * half)


@kernel
def randomise(network: Record) -> None:
    layers, units = network.hidden_bias.shape
    for layer in range(layers):
        for unit in range(units):
            network.hidden_bias[layer, unit] = FIRST_WEIGHT * (2 * draw(network) - 1)
            for below in range(units):
                network.weights[layer, unit, below] = FIRST_WEIGHT * (2 * draw(network) - 1)


@kernel
def project(metrics: Records, work: Record) -> None:
    """The components of the whole row, from each metric's `scaled`."""
    whole = metrics[0].scaled * load(metrics[0].loading, 0)
    for index in range(1, len(metrics)):
        whole += metrics[index].scaled * load(metrics[index].loading, 0)
    store(work.whole, 0, whole)


@kernel
def propagate(network: Record, work: Record, without: Record, share: Any) -> None:
    """Activate every layer from the projected row, with this share of one metric taken out."""
    layers, units = network.hidden_bias.shape
    active = load(work.whole, 0) - share * without.scaled * load(without.loading, 0)
    store(work.active, 0, active)
    for layer in range(layers):
        inputs = active  # only for its length: each lane is replaced
        for unit in range(units):
            inputs = with_lane(inputs, unit, total(load(network.weights, layer * units + unit) * active))
        active = squash(inputs + load(network.hidden_bias, layer))
        store(work.active, layer + 1, active)


@kernel
def _inner(a: Any, b: Any) -> Any:
    """The dot product of two fields of one shape, which have a line for each layer."""
    products = load(a, 0) * load(b, 0)
    for layer in range(1, a.shape[0]):
        products += load(a, layer) * load(b, layer)
    return total(products)


@kernel
def read_out(head: Record, active: Any) -> Any:
    return head.bias + _inner(head.weights, active)


@kernel
def reconstruct(network: Record, work: Record, metric: Record) -> float:
    """A metric's scaled value, as the other metrics of the projected row imply it."""
    propagate(network, work, metric, _f4(1))
    return float(read_out(metric.decoder, work.active))


@kernel
def squared_norm(active: Any) -> Any:
    """1 + |a|²: dividing a step by it keeps the step stable whatever the input."""
    return _f4(1) + _inner(active, active)


@kernel
def update_head(head: Record, active: Any, step: Any) -> None:
    head.bias += step
    for layer in range(head.weights.shape[0]):
        add_to(head.weights, layer, step * load(active, layer))


@kernel
def back_propagate(network: Record, work: Record, head: Record, error: float, rate: float) -> None:
    """One step of gradient descent on the head and the RBMs. a₀'s gradient is left in `work.error[0]`."""
    layers, units = network.hidden_bias.shape
    step = _f4(rate * min(max(error, -MAX_ERROR), MAX_ERROR) / squared_norm(work.active))
    errors = step * load(head.weights, layers)
    for layer in range(layers - 1, -1, -1):
        above, below = load(work.active, layer + 1), load(work.active, layer)
        gradients = errors * 0.5 * (1 - above * above)
        add_to(network.hidden_bias, layer, HIDDEN_RATE * gradients)
        store(work.error, layer + 1, gradients)
        errors = step * load(head.weights, layer)
        for unit in range(units):
            gradient, line = work.error[layer + 1, unit], layer * units + unit
            errors += gradient * load(network.weights, line)
            add_to(network.weights, line, _f4(HIDDEN_RATE) * gradient * below)
    store(work.error, 0, errors)
    update_head(head, work.active, step)


@kernel
def contrastive_divergence(network: Record, work: Record, layer: int) -> None:
    """One step of CD-1 on one RBM, from the activations in `work`: ΔW ∝ ⟨h v⟩ of data − ⟨h v⟩ of model.

    Units are ±1, with means tanh(input/2). The first RBM's visible units are Gaussian instead.
    """
    units = len(work.whole)
    sample, reconstruction = work.error[0], work.error[1]
    for unit in range(units):
        sample[unit] = 1 if 2 * draw(network) - 1 < work.active[layer + 1, unit] else -1
    for below in range(units):
        drive = network.visible_bias[layer, below]
        for unit in range(units):
            drive += network.weights[layer, unit, below] * sample[unit]
        reconstruction[below] = squash(drive) if layer else drive * _f4(VISIBLE_VARIANCE / 2)
    for unit in range(units):
        drive = network.hidden_bias[layer, unit]
        for below in range(units):
            drive += network.weights[layer, unit, below] * reconstruction[below]
        seen, reconstructed = work.active[layer + 1, unit], squash(drive)
        network.hidden_bias[layer, unit] += CD_RATE * (seen - reconstructed)
        network.visible_bias[layer, unit] += CD_RATE * (work.active[layer, unit] - reconstruction[unit])
        for below in range(units):
            change = seen * work.active[layer, below] - reconstructed * reconstruction[below]
            network.weights[layer, unit, below] += CD_RATE * change
