"""Training in torch, by truncated backpropagation through time. Scoring never imports this."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from offkilter.models.bundle import Progress
from offkilter.models.errors import OffkilterError
from offkilter.models.kernel import Float32s
from offkilter.models.lstm.options import LEAST_READINGS, LstmOptions

Loss = Callable[[Tensor, Tensor], Tensor]
"""From the head's outputs and the targets, a line of each for a reading, to their mean loss."""

BATCH = 32
"""Stretches of readings that are trained on side by side."""
STRETCH = 512
"""The most readings that training carries the hidden state through, from zeros."""
HELD_OUT = 8
"""One stretch in this many is held out for validation, up to eight batches of them."""
CHECKS = 10
"""Validations in one training. The best weights are kept, so the held-out loss never gets worse."""


class TorchLstm(nn.Module):
    """The network as torch trains it. `network.Network` runs the same weights without torch."""

    def __init__(self, options: LstmOptions, inputs: int, outputs: int) -> None:
        super().__init__()
        between = options.dropout if options.layers > 1 else 0.0
        self.lstm = nn.LSTM(inputs, options.units, options.layers, dropout=between)
        self.dropout = nn.Dropout(options.dropout)
        self.head = nn.Linear(options.units, outputs)

    def forward(self, inputs: Tensor, memory: Any = None) -> tuple[Tensor, Any]:
        hidden, memory = self.lstm(inputs, memory)
        return self.head(self.dropout(hidden)), memory


def fit(
    options: LstmOptions,
    examples: Sequence[tuple[Float32s, Float32s]],
    outputs: int,
    loss: Loss,
    progress: Progress,
    start: Mapping[str, NDArray[Any]] | None = None,
) -> tuple[dict[str, Float32s], dict[str, Any]]:
    """Learn each reading's target from the inputs before it. Returns a bundle's arrays and details.

    An example is one series' inputs and targets, with one line for each reading. A line of targets that is
    all NaN is skipped.
    """
    device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
    inputs, targets = (torch.from_numpy(np.concatenate(part)) for part in zip(*examples, strict=True))
    usable = ~targets.isnan().all(1)
    stretches = _stretches([len(example[0]) for example in examples], usable)
    if (readings := int(usable.sum())) < LEAST_READINGS or len(stretches) < 2:
        raise OffkilterError(f"training needs {LEAST_READINGS} readings that vary, and there are {readings}")
    torch.manual_seed(options.seed)
    stretches = stretches[torch.randperm(len(stretches))]
    held = min(math.ceil(len(stretches) / HELD_OUT), 8 * BATCH)
    model = TorchLstm(options, inputs.shape[1], outputs).to(device)
    if start:
        model.load_state_dict({name: torch.tensor(array) for name, array in start.items()})

    def losses(batch: Tensor, window: int) -> Iterator[Tensor]:
        first, end = batch.T
        memory = None
        for offsets in torch.arange(int((end - first).max())).split(window):
            at = torch.minimum(first + offsets[:, None], end - 1)
            predicted, memory = model(inputs[at].to(device), memory)
            memory = tuple(part.detach() for part in memory)
            if (known := (first + offsets[:, None] < end) & usable[at + 1]).any():
                yield loss(predicted[known.to(device)], targets[at[known] + 1].to(device))

    def training_losses() -> Iterator[Tensor]:
        while True:
            for batch in (held + torch.randperm(len(stretches) - held)).split(BATCH):
                yield from losses(stretches[batch], options.window)

    def validate() -> tuple[float, dict[str, Tensor]]:
        model.eval()
        with torch.no_grad():
            validated = [float(x) for batch in stretches[:held].split(BATCH) for x in losses(batch, STRETCH)]
        model.train()
        return float(np.mean(validated)), copy.deepcopy(model.state_dict())

    optimiser = torch.optim.Adam(model.parameters(), options.learning_rate)
    first = best = validate()
    for done, error in enumerate(islice(training_losses(), options.updates), 1):
        share = done / options.updates
        optimiser.param_groups[0]["lr"] = options.learning_rate * min(20 * share, 1.01 - share)
        optimiser.zero_grad()
        error.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        if (options.updates - done) % math.ceil(options.updates / CHECKS) == 0:
            best = min(best, validate(), key=lambda validated: validated[0])
        progress(share)
    held_out = {"loss_before": round(first[0], 4), "loss_after": round(best[0], 4)}
    arrays = {name: tensor.cpu().numpy() for name, tensor in best[1].items()}
    return arrays, {**options.hyperparameters, "readings": readings, **held_out}


def _stretches(lengths: list[int], usable: Tensor) -> Tensor:
    """The first and end position of the inputs of each stretch that has something to learn."""
    length = min(STRETCH, max(sum(lengths) // (2 * HELD_OUT), 1))
    ends = np.cumsum(lengths).tolist()
    spans = [
        (first, min(first + length, end - 1))
        for size, end in zip(lengths, ends, strict=True)
        for first in range(end - size, end - 1, length)
    ]
    return torch.tensor([(first, end) for first, end in spans if usable[first + 1 : end + 1].any()])
