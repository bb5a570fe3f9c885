"""Scores each statistic of the scorers' errors against its limit, and learns the series' own sizes of it.

Every statistic is a moving mean of errors, if only of one, so the same steps serve all the lanes.
"""

import math

import numpy as np

from offkilter.models.calibration import lanes
from offkilter.models.calibration.lanes import (
    CURRENT,
    FIRST_BLOCKS,
    LANES,
    ROUND,
    lane_count,
    noise_of,
    tail_of,
)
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
from offkilter.models.clipping import cap_by_latest, clip
from offkilter.models.kernel import (
    LARGEST,
    SMALLEST,
    Float32s,
    Ints,
    Record,
    Records,
    bare_kernel,
    kernel,
    record,
)
from offkilter.models.prefetch import AHEAD, CACHE_LINE, prefetch
from offkilter.models.vectors import Mask, Vector, bits, load, lowest_bit, store, where

SHARP = 1.5  # spreads; smaller errors are not suppressed, so a smooth season is scored like any change
FLOOR_SHARE = 0.2  # past errors count as at least this share of the lowest limit
LEAST_RELATIVE = 0.02  # spreads; the same floor for a relative statistic
MOST_ERROR = 4 * LARGEST
NEGLIGIBLE = SMALLEST / 1e4  # a smaller mean counts as 0, or it would decay to the slow subnormal numbers
WARM_UP = FIRST_BLOCKS * BLOCK + 3
"""Readings before the first calibrated score."""

JUDGEMENT = record(
    **dict.fromkeys(("score", "size", "below", "above"), ("f4", (LANES,))),
    **dict.fromkeys(("scored", "limit", "least", "lowest", "unit"), ("f4", (LANES,))),
)
"""What each lane makes of one reading: fields of `CALIBRATED_SCORE`, and then what evidence is made from.

`score` is -1 where there is none, and `limit` is 0 where there is no evidence.
"""
WORKSPACE = record(current=CURRENT, judgement=JUDGEMENT)


@kernel
def _gather(
    layout: Record, step: Record, proposals: Records, i: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """For each lane: its scorer's error, that of the tame value, the spread and the season."""
    owners = load(layout.owner, 0)
    errors = tamed = spreads = seasons = owners * math.nan
    for k in range(layout.scorer_count):
        proposal, is_own = proposals[np.uint64(layout.scorers[k]), i], owners == layout.scorers[k]
        prefetch(proposal, AHEAD * proposals.itemsize)
        errors = where(is_own, proposal.surprise * proposal.spread, errors)
        tamed = where(is_own, step.tame - proposal.expected, tamed)
        spreads, seasons = where(is_own, proposal.spread, spreads), where(is_own, proposal.season, seasons)
    return errors, tamed, spreads, seasons


@kernel
def _is_number(values: Vector) -> Mask:
    return values == values


@kernel
def _is_suppressed(current: Record, errors: Vector, units: Vector, suppression: Record) -> Mask:
    """Whether the season explains each error. Small errors are kept, so their spread is still learnt."""
    sizes, limits = abs(errors), where(errors < 0, load(current.below, 0), load(current.above, 0))
    is_large = sizes > units * min(2 * load(current.p99, 0), limits)
    return (sizes > suppression.least) & (sizes < suppression.most) & is_large


@kernel
def _headroom(limits: Vector, memories: Vector, carried: Vector, most: Vector) -> Vector:
    """The largest error at this reading that would have left the moving mean under its limit."""
    room = limits * memories - carried
    return where(room < most, max(room, limits * 0.5), math.inf)


@kernel
def _judge(
    layout: Record, step: Record, proposals: Records, i: int, suppression: Record, work: Record
) -> tuple[Vector, Mask]:
    """Fill in the judgement of step `i`. Returns what each lane learns from it, and which lanes do.

    There are two means. The limits are learnt from `mean`. The score is that of `scored_mean`, which leaves
    out suppressed errors and decays fast once an anomaly has ended.
    """
    current, judgement = work.current, work.judgement
    errors, tamed, spreads, seasons = _gather(layout, step, proposals, i)
    tracks_noise, of_stretch = load(layout.tracks_noise, 0) > 0, load(layout.of_stretch, 0) > 0
    is_mean, has_band = ~(tracks_noise | of_stretch), _is_number(tamed) & ~of_stretch
    is_idle = of_stretch & (spreads == 0)  # the scorer has nothing to measure now, which scores 0
    is_judged = _is_number(errors) & ~is_idle
    lanes.follow_cadence(layout, step, is_judged, current)

    errors = clip(errors, MOST_ERROR)
    units = where(load(layout.relative, 0) > 0, spreads, 1)
    most = min(MOST_ERROR, load(layout.clip_spreads, 0) * spreads)
    signals = clip(clip(where(is_mean & has_band, tamed, errors), most) / units, MOST_ERROR)
    is_sharp = (abs(errors) > SHARP * spreads) | (_is_number(seasons) & (0 * spreads == suppression.least))
    is_suppressed = _is_suppressed(current, errors, units, suppression) & (tracks_noise | is_mean & is_sharp)
    errors, unexplained = where(is_suppressed, 0, errors), where(is_suppressed, 0, signals)

    memories = where(is_mean, load(layout.memory, 0), 1)
    rates = 1 / memories
    means = (1 - rates) * load(current.mean, 0) + rates * where(is_mean, signals, unexplained)
    carried = (memories - 1) * load(current.scored_mean, 0)
    scored_means = rates * (carried + unexplained)

    sizes, carried = scored_means * units, carried * units
    least = load(layout.resolutions, 0) * step.floor
    lowest = max(least, load(layout.spreads, 0) * spreads)
    above, below = max(load(current.above, 0) * units, lowest), max(load(current.below, 0) * units, lowest)
    limits, scored = where(sizes > 0, above, below), cap_by_latest(sizes, errors)
    scores = min(abs(scored) / limits, LARGEST)
    is_scored = is_judged & (load(current.is_ready, 0) > 0)
    has_ended = is_scored & (abs(sizes) > limits * max(2 * scores, 1))
    _keep(current.mean, means, is_judged)
    _keep(current.scored_mean, where(has_ended, 0.5 * scored_means, scored_means), is_judged)

    most = where(is_scored & has_band & ~is_suppressed, load(layout.clip_spreads, 0) * spreads, -math.inf)
    store(judgement.above, 0, _headroom(above, memories, carried, most))
    store(judgement.below, 0, _headroom(below, memories, 0 - carried, most))
    store(judgement.score, 0, where(is_scored, scores, where(is_idle, 0, -1)))
    store(judgement.limit, 0, where(is_scored & ~(is_suppressed & tracks_noise), limits, 0))
    store(judgement.size, 0, sizes)
    store(judgement.scored, 0, scored)
    store(judgement.least, 0, least)
    store(judgement.lowest, 0, lowest)
    store(judgement.unit, 0, units)
    return means, is_judged & (load(layout.is_learnt, step.count % ROUND) > 0)


@kernel
def _keep(field: Float32s, means: Vector, is_judged: Mask) -> None:
    store(field, 0, where(is_judged, where(abs(means) > NEGLIGIBLE, means, 0), load(field, 0)))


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
        upcoming = steps[min(max(end, first + AHEAD // 3), len(steps) - 1)].row
        for lane in range(lane_count(layout)):
            lanes.copy_in(layout, lane, row, work.current)
            for offset in 0, CACHE_LINE:
                prefetch(tail_of(layout, lane, upcoming), offset)
        for i in range(np.uint64(first), np.uint64(end)):
            step = steps[i]
            signals, is_learnt = _judge(layout, step, proposals, i, suppressions[i], work)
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
