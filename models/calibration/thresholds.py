"""Scores the scorers' errors against their limits, and learns each series' own sizes of them."""

import math

import numpy as np

from offkilter.models.calibration import lanes
from offkilter.models.calibration.judgement import JUDGEMENT, judge
from offkilter.models.calibration.lanes import CURRENT, FIRST_BLOCKS, lane_count, noise_of, tail_of
from offkilter.models.calibration.limits import (
    NoiseTerms,
    Terms,
    noise_terms,
    set_limits,
    shared_terms,
    terms_of,
)
from offkilter.models.calibration.network import GATE, clear
from offkilter.models.calibration.tail_statistics import BLOCK, close_block, close_noise
from offkilter.models.clipping import clip
from offkilter.models.kernel import LARGEST, Ints, Record, Records, bare_kernel, kernel, record
from offkilter.models.prefetch import AHEAD, CACHE_LINE, prefetch
from offkilter.models.vectors import bits, load, lowest_bit, store

FLOOR_SHARE = 0.2  # past errors count as at least this share of the lowest limit
LEAST_RELATIVE = 0.02  # spreads; the same floor for a relative statistic
WARM_UP = FIRST_BLOCKS * BLOCK + 3
"""Readings before the first calibrated score."""

WORKSPACE = record(current=CURRENT, judgement=JUDGEMENT)


@kernel
def _merge(layout: Record, judgement: Record, results: Records, i: int) -> None:
    """Each scorer's result is the highest score and the narrowest band of its statistics."""
    for k in range(layout.scorer_count):
        first, end = np.uint64(layout.firsts[k]), np.uint64(layout.firsts[k + 1])
        score, below, above = judgement.score[first], judgement.below[first], judgement.above[first]
        for lane in range(first + np.uint64(1), end):
            score = max(score, judgement.score[lane])
            below, above = min(below, judgement.below[lane]), min(above, judgement.above[lane])
        result = results[np.uint64(layout.scorers[k]), i]
        prefetch(result, AHEAD * results.itemsize)
        if score < 0:
            score = below = above = np.float32(math.nan)
        result.score, result.below, result.above = score, below, above
        for lane in range(first, end if score > GATE else first):
            if judgement.score[lane] == score:
                result.size, result.memory = judgement.size[lane], layout.memory[lane]


@kernel
def _note_evidence(layout: Record, step: Record, judgement: Record, evidence: Records, terms: Terms) -> None:
    """`evidence` has a place for each statistic that the network knows. So has `terms`, in training."""
    for lane in range(lane_count(layout)):
        line = int(layout.line[lane])
        if line < 0:
            continue
        own, tail, unit = evidence[line], tail_of(layout, lane, step.row), judgement.unit[lane]
        if not judgement.limit[lane]:
            clear(own)
            continue
        own.size, own.limit = clip(judgement.scored[lane], LARGEST), judgement.limit[lane]
        own.least, own.most = judgement.least[lane], math.inf
        own.p90, own.p99, own.record = (
            tail.p90 * unit,
            tail.p99 * unit,
            tail.records[int(own.size < 0)] * unit,
        )
        if layout.tracks_noise[lane]:
            own.most = max(tail.last_limit, judgement.lowest[lane])
        if len(terms):
            noise = _noise_terms(layout, lane, step.row)
            shared, log_p90 = shared_terms(load(layout.formulas, 0), tail, step.cadence, noise)
            store(terms, line, terms_of(shared, tail, int(judgement.size[lane] < 0), log_p90))


@kernel
def _noise_terms(layout: Record, lane: int, row: int) -> NoiseTerms:
    if not layout.tracks_noise[lane]:
        return 0.0, 0.0, 0.0
    return noise_terms(noise_of(layout, lane, row), tail_of(layout, lane, row))


@kernel
def _close(layout: Record, lane: int, step: Record, work: Record) -> None:
    """Learn from a lane's full block, and set its limits anew."""
    lanes.copy_out(layout, lane, step.row, work.current)
    tail = tail_of(layout, lane, step.row)
    floor = LEAST_RELATIVE if layout.relative[lane] else step.floor * layout.resolutions[lane] * FLOOR_SHARE
    highest = max(tail.highest[0], tail.highest[1])
    close_block(tail, floor, step.cadence, layout.every[lane])
    if layout.tracks_noise[lane]:
        close_noise(noise_of(layout, lane, step.row), tail, highest, floor)
    set_limits(layout.formulas, lane, tail, step.cadence, _noise_terms(layout, lane, step.row))
    lanes.copy_in(layout, lane, step.row, work.current)


@bare_kernel
def score_lanes(
    layouts: Records,
    workspaces: Records,
    steps: Records,
    proposals: Records,
    suppressions: Records,
    results: Records,
    unusual: Ints,
    evidence: Records,
    terms: Terms,
) -> int:
    """Score the proposals of one layout's scorers, and learn from them. Returns the count of unusual steps.

    Those are the steps that the network should weigh. `unusual` gets their indices, and `evidence` a line for
    each. `terms` is indexed as `evidence` is, and is empty unless training wants every step's evidence.
    """
    layout, work, count, end = layouts[0], workspaces[0], 0, 0
    while end < len(steps):
        first, row = end, steps[end].row
        while end < len(steps) and steps[end].row == row:
            end += 1
        # The next series, or one a little further on if each has few steps.
        upcoming = steps[min(max(end, first + AHEAD // 3), len(steps) - 1)].row
        for lane in range(lane_count(layout)):
            lanes.copy_in(layout, lane, row, work.current)
            for offset in 0, CACHE_LINE:
                prefetch(tail_of(layout, lane, upcoming), offset)
        for i in range(np.uint64(first), np.uint64(end)):
            step = steps[i]
            signals, is_learnt = judge(
                layout, step, proposals, i, suppressions[i], work.current, work.judgement
            )
            _merge(layout, work.judgement, results, i)
            if terms.shape[1] or bits((load(work.judgement.score, 0) > GATE) & (load(layout.line, 0) > -1)):
                _note_evidence(layout, step, work.judgement, evidence[count], terms[count])
                unusual[count] = i
                count += 1
            full = lanes.add_to_blocks(work.current, signals, is_learnt)
            while full:
                _close(layout, lowest_bit(full), step, work)
                full &= full - 1
        for lane in range(lane_count(layout)):
            lanes.copy_out(layout, lane, row, work.current)
    return count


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
        result.memory, result.below, result.above = 1.0 if configured else memory, math.nan, math.nan
        if configured:
            has_band = not span and math.isfinite(proposal.expected)
            result.below = result.above = limit * proposal.spread if has_band else math.inf
        elif suppressions[i].least < abs(result.size) < suppressions[i].most:
            result.score = 0.0
