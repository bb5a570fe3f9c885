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
from offkilter.models.lstm.design import LEAST_READINGS, Design
from offkilter.models.lstm.network import Singles

Loss = Callable[[Tensor, Tensor], Tensor]
"""From the head's outputs and the targets, a line of each for a reading, to their mean loss."""

BATCH = 32
"""Stretches that are trained on side by side."""
STRETCH = 512
"""The most readings that training carries the hidden state through, from zeros."""
HELD_OUT = 8
"""One stretch in this many only judges the weights, up to eight batches of them."""
CHECKS = 10
"""Times that the weights are judged. The best are kept, so more training never does harm."""


class Model(nn.Module):
    def __init__(self, design: Design, inputs: int, outputs: int) -> None:
        super().__init__()
        between = design.dropout if design.layers > 1 else 0.0
        self.lstm = nn.LSTM(inputs, design.units, design.layers, dropout=between)
        self.dropout = nn.Dropout(design.dropout)
        self.head = nn.Linear(design.units, outputs)

    def forward(self, inputs: Tensor, memory: Any = None) -> tuple[Tensor, Any]:
        hidden, memory = self.lstm(inputs, memory)
        return self.head(self.dropout(hidden)), memory


def fit(
    design: Design,
    lessons: Sequence[tuple[Singles, Singles]],
    outputs: int,
    loss: Loss,
    progress: Progress,
    start: Mapping[str, NDArray[Any]] | None = None,
) -> tuple[dict[str, Singles], dict[str, Any]]:
    """Learn each reading's target from the inputs before it. Returns a bundle's arrays and details.

    A lesson is one series' inputs and targets, a line a reading. A line of targets that is all NaN is
    not learnt.
    """
    device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
    inputs, targets = (torch.from_numpy(np.concatenate(part)) for part in zip(*lessons, strict=True))
    usable = ~targets.isnan().all(1)
    stretches = _stretches([len(lesson[0]) for lesson in lessons], usable)
    if (readings := int(usable.sum())) < LEAST_READINGS or len(stretches) < 2:
        raise OffkilterError(f"training needs {LEAST_READINGS} readings that vary, and there are {readings}")
    torch.manual_seed(design.seed)
    stretches = stretches[torch.randperm(len(stretches))]
    held = min(math.ceil(len(stretches) / HELD_OUT), 8 * BATCH)
    model = Model(design, inputs.shape[1], outputs).to(device)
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
                yield from losses(stretches[batch], design.window)

    def judge() -> tuple[float, dict[str, Tensor]]:
        model.eval()
        with torch.no_grad():
            judged = [float(x) for batch in stretches[:held].split(BATCH) for x in losses(batch, STRETCH)]
        model.train()
        return float(np.mean(judged)), copy.deepcopy(model.state_dict())

    optimiser = torch.optim.Adam(model.parameters(), design.learning_rate)
    first = best = judge()
    for done, error in enumerate(islice(training_losses(), design.updates), 1):
        share = done / design.updates
        optimiser.param_groups[0]["lr"] = design.learning_rate * min(20 * share, 1.01 - share)
        optimiser.zero_grad()
        error.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        if (design.updates - done) % math.ceil(design.updates / CHECKS) == 0:
            best = min(best, judge(), key=lambda judged: judged[0])
        progress(share)
    held_out = {"loss_before": round(first[0], 4), "loss_after": round(best[0], 4)}
    arrays = {name: tensor.cpu().numpy() for name, tensor in best[1].items()}
    return arrays, {**design.design, "readings": readings, **held_out}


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
