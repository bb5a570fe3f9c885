"""Scores each statistic of a scorer's errors against its limit, and learns the series' own sizes of it."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from offkilter.models.calibration.limits import FORMULAS, TERMS, Terms, noise_terms, set_limits, tail_terms
from offkilter.models.calibration.network import GATE, clear
from offkilter.models.calibration.statistics import Statistic
from offkilter.models.calibration.tail_statistics import (
    BLOCK,
    add_to_block,
    add_to_noise,
    close_block,
    close_noise,
    follow_cadence,
)
from offkilter.models.clipping import cap_by_latest
from offkilter.models.kernel import LARGEST, Record, Records, kernel, record

SHARP = 1.5  # spreads; smaller errors are not suppressed, so a smooth season is scored like any change
FLOOR_SHARE = 0.2  # past errors count as at least this share of the lowest limit
LEAST_RELATIVE = 0.02  # spreads; the same floor for a relative statistic
FIRST_BLOCKS = 2  # blocks of readings before there is a limit
WARM_UP = FIRST_BLOCKS * BLOCK + 3
"""Readings before the first calibrated score."""

THRESHOLD = record(
    memory="f8",
    resolutions="f8",
    clip_spreads="f8",
    tracks_noise="?",
    relative="?",
    of_stretch="?",
    every="i8",
    formulas=("f4", (FORMULAS, len(TERMS))),
    spreads="f8",  # the lowest limit, in the scorer's spreads
)
"""A `Statistic` as kernels take it, with its fitted weights."""


@kernel
def _note(evidence: Record, tail: Record, size: float, limit: float, least: float, unit: float) -> None:
    evidence.size, evidence.limit, evidence.least = min(max(size, -LARGEST), LARGEST), limit, least
    evidence.most = math.inf
    evidence.p90, evidence.p99 = tail.p90 * unit, tail.p99 * unit
    evidence.record = tail.records[int(size < 0)] * unit


@kernel
def _floor(threshold: Record, step: Record) -> float:
    """The least that a past size counts as."""
    return LEAST_RELATIVE if threshold.relative else step.floor * threshold.resolutions * FLOOR_SHARE


@kernel
def _is_suppressed(tail: Record, error: float, unit: float, suppression: Record) -> bool:
    """Whether the season explains this error. Small errors are kept, so their spread is still learnt."""
    size = abs(error)
    return suppression.least < size < suppression.most and size > unit * min(
        2 * tail.p99, tail.limits[int(error < 0)]
    )


@kernel
def _keep_worst(result: Record, score: float, size: float, memory: float, below: float, above: float) -> None:
    """Merge one threshold's result into the scorer's: the highest score and the narrowest band."""
    # Comparing two small scores is a branch that the CPU cannot predict, and costs as much as the rest of the
    # threshold. So the size is kept only for a score that may be anomalous.
    if score > GATE and not score <= result.score:
        result.size, result.memory = size, memory
    result.score = result.score if result.score > score else score
    result.above = result.above if result.above < above else above
    result.below = result.below if result.below < below else below


@kernel
def _score_errors(
    thresholds: Records,
    states: Records,
    steps: Records,
    proposals: Records,
    suppressions: Records,
    results: Records,
    evidence: Records,
    all_terms: Terms,
) -> None:
    """Score each reading's own error."""
    threshold, terms = thresholds[0], np.zeros(len(TERMS), np.float32)
    for i in range(len(steps)):
        step, proposal = steps[i], proposals[i]
        clear(evidence[i])
        error = proposal.surprise * proposal.spread
        if not math.isfinite(error):
            continue
        tail, noise = states[step.row].tail, states[step.row].noise
        follow_cadence(tail, step.cadence)
        if _is_suppressed(tail, error, 1.0, suppressions[i]):
            error = 0.0
            _keep_worst(results[i], 0.0, 0.0, 1.0, math.inf, math.inf)
        elif tail.blocks >= FIRST_BLOCKS:
            least = max(threshold.resolutions * step.floor, threshold.spreads * proposal.spread)
            above, below = max(tail.limits[0], least), max(tail.limits[1], least)
            limit = above if error > 0 else below
            _keep_worst(results[i], abs(error) / limit, error, 1.0, below, above)
            _note(evidence[i], tail, error, limit, threshold.resolutions * step.floor, 1.0)
            evidence[i].most = max(tail.last_limit, least)
            if len(all_terms):
                tail_terms(tail, int(error < 0), step.cadence, all_terms[i])
                noise_terms(noise, tail, all_terms[i])
        add_to_noise(noise, error)
        if add_to_block(tail, error):
            floor, highest = _floor(threshold, step), max(tail.highest[0], tail.highest[1])
            close_block(tail, floor, step.cadence, 1)
            close_noise(noise, tail, highest, floor)
            noise_terms(noise, tail, terms)
            set_limits(threshold.formulas, tail, step.cadence, terms)


@kernel
def _headroom(limit: float, memory: float, carried: float, most: float) -> float:
    """The largest error at this reading that would have left the moving mean under its limit."""
    return max(limit * memory - carried, limit / 2) if limit * memory - carried < most else math.inf


@kernel
def _score_means(
    thresholds: Records,
    states: Records,
    steps: Records,
    proposals: Records,
    suppressions: Records,
    results: Records,
    evidence: Records,
    all_terms: Terms,
) -> None:
    """Score a moving mean of the errors.

    There are two means. The limits are learnt from `mean`. The score is that of `scored_mean`, which leaves
    out suppressed errors and decays fast once an anomaly has ended.
    """
    threshold, terms = thresholds[0], np.zeros(len(TERMS), np.float32)
    memory, rate = threshold.memory, 1 / threshold.memory
    for i in range(len(steps)):
        step, proposal = steps[i], proposals[i]
        clear(evidence[i])
        error = proposal.surprise * proposal.spread
        if not math.isfinite(error):
            continue
        state = states[step.row]
        tail = state.tail
        follow_cadence(tail, step.cadence)
        unit = proposal.spread if threshold.relative else 1.0
        clipped = step.tame - proposal.expected if math.isfinite(proposal.expected) else error
        clipped = (
            min(
                max(clipped, -threshold.clip_spreads * proposal.spread),
                threshold.clip_spreads * proposal.spread,
            )
            / unit
        )
        state.mean += rate * (clipped - state.mean)
        # The condition that seldom holds comes first, so the CPU does not have to guess the others.
        suppressed = _is_suppressed(tail, error, unit, suppressions[i]) and (
            abs(error) > SHARP * proposal.spread
            or (suppressions[i].least == 0 and np.isfinite(proposal.season))
        )
        if suppressed:
            error = clipped = 0.0
        carried = state.scored_mean * (memory - 1)
        state.scored_mean = rate * (carried + clipped)
        if tail.blocks >= FIRST_BLOCKS:
            size, carried = state.scored_mean * unit, carried * unit
            least = max(threshold.resolutions * step.floor, threshold.spreads * proposal.spread)
            above, below = max(tail.limits[0] * unit, least), max(tail.limits[1] * unit, least)
            limit = above if size > 0 else below
            scored = cap_by_latest(size, error)
            score = abs(scored) / limit
            _note(evidence[i], tail, scored, limit, threshold.resolutions * step.floor, unit)
            if len(all_terms):
                tail_terms(tail, int(size < 0), step.cadence, all_terms[i])
            if abs(size) > limit * max(2 * score, 1.0):
                state.scored_mean /= 2
            most = 0.0 if suppressed else threshold.clip_spreads * proposal.spread
            above, below = _headroom(above, memory, carried, most), _headroom(below, memory, -carried, most)
            if not math.isfinite(proposal.expected):
                above = below = math.inf
            _keep_worst(results[i], score, size, memory, below, above)
        if add_to_block(tail, state.mean):
            close_block(tail, _floor(threshold, step), step.cadence, 1)
            set_limits(threshold.formulas, tail, step.cadence, terms)


@kernel
def _score_stretches(
    thresholds: Records,
    states: Records,
    steps: Records,
    proposals: Records,
    suppressions: Records,
    results: Records,
    evidence: Records,
    all_terms: Terms,
) -> None:
    """Score a surprise that is already that of a stretch of readings.

    A spread of 0 says that the scorer has nothing to measure now. That scores 0, and is not learnt from.
    """
    threshold, terms = thresholds[0], np.zeros(len(TERMS), np.float32)
    for i in range(len(steps)):
        step, proposal = steps[i], proposals[i]
        clear(evidence[i])
        size = proposal.surprise * proposal.spread
        if proposal.spread == 0:
            _keep_worst(results[i], 0.0, 0.0, threshold.memory, math.inf, math.inf)
        if not (math.isfinite(size) and proposal.spread):
            continue
        tail, unit = states[step.row].tail, proposal.spread if threshold.relative else 1.0
        follow_cadence(tail, step.cadence)
        if tail.blocks >= FIRST_BLOCKS:
            least = threshold.resolutions * step.floor
            limit = max(tail.limits[int(size < 0)] * unit, least, threshold.spreads * proposal.spread)
            _keep_worst(results[i], abs(size) / limit, size, threshold.memory, math.inf, math.inf)
            _note(evidence[i], tail, size, limit, least, unit)
            if len(all_terms):
                tail_terms(tail, int(size < 0), step.cadence, all_terms[i])
        is_learnt = threshold.every == 1 or step.count % threshold.every == 0
        if is_learnt and add_to_block(tail, proposal.surprise if threshold.relative else size):
            close_block(tail, _floor(threshold, step), step.cadence, threshold.every)
            set_limits(threshold.formulas, tail, step.cadence, terms)


def adaptive_scorer(statistic: Statistic, weights: tuple[Terms, float]) -> Callable[..., None]:
    """A function of `states, steps, proposals, suppressions, results, evidence, all_terms`.

    It scores each error, merges the score into `results`, fills in `evidence`, and learns from the error.
    `all_terms` is empty, except in training: then its line for each step gets the terms of that step's limit.
    """
    run = (
        _score_errors
        if statistic.tracks_noise
        else _score_stretches
        if statistic.of_stretch
        else _score_means
    )
    # Numba passes an array of one to a kernel far quicker than a tuple or a lone record.
    return partial(run, np.array([(*statistic, *weights)], THRESHOLD))


@kernel
def score_fixed(
    proposals: Records,
    limit: float,
    configured: bool,
    span: int,
    memory: float,
    suppressions: Records,
    results: Records,
) -> None:
    """Score against a fixed number of spreads.

    A limit that the user `configured` is never suppressed. It gives the band, unless the scorer judges a
    `span` of readings together.
    """
    for i in range(len(proposals)):
        proposal, result = proposals[i], results[i]
        spread = proposal.spread if proposal.spread > 0 else 1.0
        result.score, result.size = abs(proposal.surprise) / limit, proposal.surprise * spread
        result.memory = 1.0 if configured else memory
        if configured:
            result.below = result.above = math.inf if span else limit * proposal.spread
        elif suppressions[i].least < abs(result.size) < suppressions[i].most:
            result.score = 0.0
