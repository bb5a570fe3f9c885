"""Fits the limits' weights and the network together, by gradient descent on bags of readings."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import nn
from torch.nn import functional

from benchmarks.decision.corpus import Example
from benchmarks.decision.recording import Bags
from offkilter.models.bundle import Bundle
from offkilter.models.calibration import network
from offkilter.models.calibration.decision_weights import KIND
from offkilter.models.calibration.limits import FORMULAS, TERMS
from offkilter.models.calibration.statistics import STATISTICS
from offkilter.models.calibration.tail_statistics import OUTLIER
from offkilter.models.scorer import SeriesScorer
from offkilter.models.scorers import DEFAULT_SCORERS, make_scorers

FITS, UNITS = 3, 32  # one fit owes much to its seed, so several small ones are averaged
UPDATES, FINAL_UPDATES, BATCH = 2_500, 300, 512
REDRAW = 500  # updates between two choices of the bags that are worth learning from
RATE, DECAY = 0.01, 0.05
INPUT_NOISE = 0.18  # added to the network's inputs, so that it cannot learn single events by heart
SHARPNESS = (5.0, 10.0)  # of the logistic function that stands for "the score is above 1": first and last
SOFTNESS = (0.3, 0.02)  # of the maximum over the statistics: first and last
ANCHOR = 0.002  # pulls the limits' weights towards where they start
# Pulls the network's outputs towards 0. One that saturates stops learning, and a statistic that seldom
# decides anything, such as a shape's, would stay muted for good.
SATURATION = 0.007
HOPELESS = 0.04  # the chance that a fault cannot be seen in the evidence, which bounds its loss
LIMITS_SHARE = 0.15  # of the loss is that of the limits alone, which scorers other than the defaults rely on
# Users choose their own scorers, so each may be absent from a bag. Some bags stand for a short list of them.
LEFT_OUT = 0.04
SHORT_SHARE, SHORT_LEFT_OUT = 0.1, 0.7
# The weight of a series, by its source, and of a false alarm in it against a miss.
SERIES_WEIGHTS = {"healthy": 1.0, "generated": 0.12, "put-in": 0.18, "labelled": 0.7, "varied": 0.35}
FALSE_WEIGHTS = {"healthy": 1.0, "generated": 0.8, "put-in": 0.3, "labelled": 0.4, "varied": 0.4}
NAB_MISS, NAB_FALSE = 5.0, 0.4  # in NAB's own score a miss is dear, and a false alarm cheap

_FORMULA_STARTS = (
    {"constant": 0.2, "tail": 0.5, "highest": 0.6, "third": 0.5, "youth": 1.5, "immaturity": 0.5},
    {"constant": 1.2, "tail": 0.9, "youth": 1.5, "immaturity": 0.5},
    {"constant": 0.3, "tail": 1.5, "fifth": 0.7, "youth": 1.5, "immaturity": 0.5},
)
_SPREADS_STARTS = {"overshoot": 0.15}
# Gaussian noise passes z σ about exp(−z² / 2) of the time, so each tenfold rate adds this to ln z.
_NOISE_SPEED = math.log(10) / OUTLIER**2
_NOISE_FIXED = {"constant": math.log(OUTLIER), "deviation": 1.0, "speed": _NOISE_SPEED}
_NOISE_START = _NOISE_FIXED | {
    "kurtosis": 2.0,
    "outliers": 0.01,
    "youth": 2.0,
    "speed_tail": 0.3,
}
_NOISE_SPREADS = math.log(0.82 * OUTLIER)  # the most for such a statistic, as a spread is itself uncertain


def default_statistics() -> list[tuple[str, str]]:
    scorers = make_scorers(DEFAULT_SCORERS).items()
    return [
        (name, each)
        for name, scorer in scorers
        if isinstance(scorer, SeriesScorer)
        for each in scorer.statistics
    ]


class Decision(nn.Module):
    """The calibration's limits and network, in a form that can be differentiated."""

    def __init__(self, units: int = UNITS) -> None:
        super().__init__()
        self.statistics = default_statistics()
        starts = [
            [*_FORMULA_STARTS[:-1], _NOISE_START if STATISTICS[name].tracks_noise else _FORMULA_STARTS[-1]]
            for _, name in self.statistics
        ]
        assert len(starts[0]) == FORMULAS
        self.start = torch.tensor(
            [[[one.get(term, 0.0) for term in TERMS] for one in each] for each in starts]
        )
        self.formulas = nn.Parameter(self.start.clone())
        self.tracks_noise = torch.tensor([STATISTICS[name].tracks_noise for _, name in self.statistics])
        self.is_fixed = torch.zeros_like(self.start, dtype=torch.bool)
        self.is_fixed[self.tracks_noise, -1] = torch.tensor(
            [term in _NOISE_FIXED or term not in _NOISE_START for term in TERMS]
        )
        self.spreads = nn.Parameter(
            torch.tensor([_SPREADS_STARTS.get(name, 0.6) for _, name in self.statistics]).log()
        )
        self.hidden = nn.Linear(network.PER_STATISTIC * len(starts) + network.OF_SERIES, units)
        self.output = nn.Linear(units, len(starts))
        names = [name for name, _ in self.statistics]
        self.owners = torch.tensor([names.index(name) for name in names])

    @classmethod
    @torch.no_grad()
    def mean_of(cls, members: Sequence["Decision"]) -> "Decision":
        """The mean of their limits' weights, and one wide network whose output is the mean of theirs."""
        mean = cls(UNITS * len(members))
        for name, parameter in mean.named_parameters():
            parts = [member.get_parameter(name) for member in members]
            if name.startswith("hidden"):
                parameter.copy_(torch.cat(parts))
            elif name == "output.weight":
                parameter.copy_(torch.cat(parts, 1) / len(parts))
            else:
                parameter.copy_(torch.stack(parts).mean(0))
        return mean

    def forward(self, inputs, terms, sizes, softness=0.01):
        """The logarithm of each bag's score: by the limits alone, and as the network corrects it.

        Third is how far the network's outputs are from 0, for the statistics that it would correct.
        """
        size, least, spread = sizes.unbind(-1)
        limits = torch.einsum("brkt,kft->brkf", terms, self.formulas)
        lowest = torch.maximum(least, spread + self.spreads)
        limit = torch.maximum(limits.amin(-1), lowest)
        most = torch.maximum(limits[..., -1], lowest).masked_fill(~self.tracks_noise, math.inf)
        count = len(self.statistics)
        left_out = torch.where(torch.rand(len(size), 1, 1) < SHORT_SHARE, SHORT_LEFT_OUT, LEFT_OUT)
        is_absent = (torch.rand(len(size), 1, count) < left_out)[..., self.owners]
        size = size.masked_fill(is_absent, -20.0)
        own = (size - limit).clamp(network.LEAST_INPUT, network.MOST_INPUT).detach()
        groups = inputs[..., count : -network.OF_SERIES].unflatten(-1, (-1, count))
        absent = torch.tensor([network.LEAST_INPUT] * 4 + [0.0])[:, None]
        groups = torch.where(is_absent[:, :, None], absent, groups).flatten(-2)
        inputs = torch.cat([own, groups, inputs[..., -network.OF_SERIES :]], -1)
        noise = INPUT_NOISE * torch.randn(len(inputs), 1, inputs.shape[-1])
        outputs = self.output(torch.relu(self.hidden(inputs + noise)))
        share = torch.sigmoid(outputs)
        correction = network.LEAST_CORRECTION + (network.MOST_CORRECTION - network.LEAST_CORRECTION) * share
        corrected = size - torch.minimum(torch.maximum(limit - correction, least), most)
        # A soft maximum lets a statistic that is not yet the highest learn that it could be.
        scores = (
            softness * torch.logsumexp(each.amax(1) / softness, 1) for each in (size - limit, corrected)
        )
        return *scores, (outputs.square() * (own > math.log(network.GATE))).sum(-1).mean()

    @torch.no_grad()
    def constrain(self) -> None:
        self.formulas[..., 1:].clamp_(min=0)  # a rougher past, or less of it, never lowers a limit
        self.formulas[self.is_fixed] = self.start[self.is_fixed]
        self.spreads[self.tracks_noise] = self.spreads[self.tracks_noise].clamp(max=_NOISE_SPREADS)

    def bundle(self) -> Bundle:
        arrays = {
            "formulas": self.formulas,
            "spreads": self.spreads.exp(),
            "hidden": self.hidden.weight.T,
            "bias": self.hidden.bias,
            "output": self.output.weight,
            "offset": self.output.bias,
        }
        arrays = {name: np.ascontiguousarray(array.detach().numpy()) for name, array in arrays.items()}
        return Bundle(KIND, arrays, {"statistics": self.statistics})


def bag_weights(bags: Bags, examples: Sequence[Example]) -> np.ndarray:
    """As in an F1 score for each series: a miss or a false alarm costs less where there are many faults."""
    faults = np.array([len(each.events) for each in examples])[bags.example]
    series = np.array([SERIES_WEIGHTS[each.source] for each in examples])[bags.example]
    false = np.array([FALSE_WEIGHTS[each.source] for each in examples])[bags.example]
    weights = series * np.where(bags.is_fault, 1.0, false) / np.maximum(faults, 1) ** 0.8
    is_nab = np.array([each.file is not None and each.file[0] == "nab" for each in examples])[bags.example]
    is_put_in = np.array([each.source == "put-in" for each in examples])[bags.example]
    weights[is_nab & bags.is_fault & ~is_put_in] *= NAB_MISS
    weights[is_nab & ~bags.is_fault] *= NAB_FALSE
    return weights


def _loss(scores, is_fault):
    found = torch.sigmoid(scores)
    return torch.where(
        is_fault,
        -torch.log(HOPELESS + (1 - HOPELESS) * found),
        torch.log1p(functional.softplus(scores)),
    )


def fit(bags: Bags, weights: np.ndarray, seed: int) -> Bundle:
    """`weights` has one for each bag, which is 0 for a bag that is left out."""
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)  # the gradients of far-off statistics are so small that they are slow
    random, members = np.random.default_rng(seed), [Decision() for _ in range(FITS)]
    for member in members:
        layers = [*member.hidden.parameters(), *member.output.parameters()]
        groups = [{"params": layers}, {"params": [member.formulas, member.spreads], "weight_decay": 0}]
        _descend(member, groups, UPDATES, bags, weights, random)
    # A mean alarms only where most of its members do, which is less often than the loss asks.
    mean = Decision.mean_of(members)
    _descend(mean, [{"params": mean.output.parameters()}], FINAL_UPDATES, bags, weights, random)
    torch.set_flush_denormal(False)
    return mean.bundle()


def _descend(
    model: Decision, groups: list[dict], updates: int, bags: Bags, weights: np.ndarray, random: Generator
) -> None:
    """Fit these `groups` of the model's parameters."""
    arrays = [torch.from_numpy(each) for each in (bags.inputs, bags.terms, bags.sizes)]
    is_fault = torch.from_numpy(bags.is_fault)
    optimiser = torch.optim.AdamW(groups, RATE, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=updates, pct_start=0.1)
    for update in range(updates):
        if update % REDRAW == 0:
            # Most healthy bags are far from alarming. Drawing the others more often makes each update count.
            with torch.no_grad():
                scores = torch.cat(
                    [
                        torch.maximum(*model(*each)[:2])
                        for each in zip(*(a.split(8192) for a in arrays), strict=True)
                    ]
                )
            chances = weights * np.where(
                bags.is_fault, 1.0, 0.02 + torch.sigmoid(4 * scores + 1).numpy() ** 2
            )
            chances /= chances.sum()
            draws = iter(random.choice(len(chances), (REDRAW, BATCH), p=chances))
        drawn = next(draws)
        importance = torch.from_numpy(weights[drawn] / chances[drawn] / weights[bags.is_fault].sum()).float()
        sharpness, softness = (
            np.interp(updates - update, (0.2 * UPDATES, UPDATES), each[::-1])
            for each in (SHARPNESS, SOFTNESS)
        )
        *scores, saturation = model(*(each[drawn] for each in arrays), softness)
        alone, corrected = (_loss(sharpness * each, is_fault[drawn]) for each in scores)
        loss = (importance * (LIMITS_SHARE * alone + (1 - LIMITS_SHARE) * corrected)).mean()
        model.zero_grad()
        (loss + ANCHOR * (model.formulas - model.start).square().sum() + SATURATION * saturation).backward()
        optimiser.step()
        schedule.step()
        model.constrain()
