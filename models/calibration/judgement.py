"""Scores one reading's statistics against their limits, in all the lanes at once.

Every statistic is a moving mean of errors, if only of one, so the same steps serve them all.
"""

import math

import numpy as np

from offkilter.models.calibration.lanes import LANES, ROUND, follow_cadence
from offkilter.models.clipping import cap_by_latest, clip
from offkilter.models.kernel import LARGEST, SMALLEST, Float32s, Record, Records, kernel, record
from offkilter.models.prefetch import AHEAD, prefetch
from offkilter.models.vectors import Mask, Vector, load, store, where

SHARP = 1.5  # spreads; smaller errors are not suppressed, so a smooth season is scored like any change
MOST_ERROR = 4 * LARGEST  # which leaves a sum of errors room in a float32
NEGLIGIBLE = SMALLEST / 1e4  # a smaller mean counts as 0, or it would decay to the slow subnormal numbers

_EACH = ("f4", (LANES,))

JUDGEMENT = record(
    score=_EACH,  # -1 where there is none
    size=_EACH,  # the statistic, signed
    below=_EACH,  # the band, as distances from the expected value
    above=_EACH,
    # The rest are for the network's evidence.
    scored=_EACH,  # the size, as far as the latest error bears it out
    limit=_EACH,  # 0 where there is no evidence
    least=_EACH,  # the lowest limit that the sensor's resolution allows
    lowest=_EACH,  # and that the scorer's spread allows too
    unit=_EACH,  # of the sizes in the statistic's tail
)
"""What each lane makes of one reading."""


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
def _is_explained(current: Record, errors: Vector, units: Vector, suppression: Record) -> Mask:
    """Whether the season explains each error. Small errors are kept, so their spread is still learnt."""
    sizes, limits = abs(errors), where(errors < 0, load(current.below, 0), load(current.above, 0))
    is_large = sizes > units * min(2 * load(current.p99, 0), limits)
    return (sizes > suppression.least) & (sizes < suppression.most) & is_large


@kernel
def _headroom(limits: Vector, memories: Vector, carried: Vector, most: Vector) -> Vector:
    """The largest error at this reading that would have left the moving mean under its limit.

    It is infinite from `most` on, where errors are clipped.
    """
    room = limits * memories - carried
    return where(room < most, max(room, limits * 0.5), math.inf)


@kernel
def _keep(field: Float32s, means: Vector, is_judged: Mask) -> None:
    store(field, 0, where(is_judged, where(abs(means) > NEGLIGIBLE, means, 0), load(field, 0)))


@kernel
def judge(
    layout: Record,
    step: Record,
    proposals: Records,
    i: int,
    suppression: Record,
    current: Record,
    judgement: Record,
) -> tuple[Vector, Mask]:
    """Fill in the judgement of step `i`. Returns what each lane learns from it, and which lanes do."""
    errors, tamed, spreads, seasons = _gather(layout, step, proposals, i)
    tracks_noise, of_stretch = load(layout.tracks_noise, 0) > 0, load(layout.of_stretch, 0) > 0
    is_mean, has_band = ~(tracks_noise | of_stretch), _is_number(tamed) & ~of_stretch
    is_idle = of_stretch & (spreads == 0)  # the scorer has nothing to measure now, which scores 0
    is_judged = _is_number(errors) & ~is_idle
    follow_cadence(layout, step, is_judged, current)

    # Each lane's signal is its error, clipped and in its own unit. One that the season explains counts as 0.
    errors, most = clip(errors, MOST_ERROR), load(layout.clip_spreads, 0) * spreads
    units = where(load(layout.relative, 0) > 0, spreads, 1)
    signals = clip(clip(where(is_mean & has_band, tamed, errors), most) / units, MOST_ERROR)
    is_sharp = abs(errors) > SHARP * spreads
    if suppression.least == 0:  # the seasonal scorer's band is wide here
        is_sharp = is_sharp | _is_number(seasons)
    is_suppressed = _is_explained(current, errors, units, suppression) & (tracks_noise | (is_mean & is_sharp))
    errors, unexplained = where(is_suppressed, 0, errors), where(is_suppressed, 0, signals)

    # The limits are learnt from one mean, and the score is that of another, which has no suppressed errors.
    memories = where(is_mean, load(layout.memory, 0), 1)
    rates = 1 / memories
    means = (1 - rates) * load(current.mean, 0) + rates * where(is_mean, signals, unexplained)
    carried = (memories - 1) * load(current.scored_mean, 0)
    scored_means = rates * (carried + unexplained)

    # score = |size| / limit
    sizes, least = scored_means * units, load(layout.resolutions, 0) * step.floor
    lowest = max(least, load(layout.spreads, 0) * spreads)
    above, below = max(load(current.above, 0) * units, lowest), max(load(current.below, 0) * units, lowest)
    limits, scored = where(sizes > 0, above, below), cap_by_latest(sizes, errors)
    scores = min(abs(scored) / limits, LARGEST)
    is_scored = is_judged & (load(current.is_ready, 0) > 0)

    # The scored mean decays fast once an anomaly has ended.
    has_ended = is_scored & (abs(sizes) > limits * max(2 * scores, 1))
    _keep(current.mean, means, is_judged)
    _keep(current.scored_mean, where(has_ended, 0.5 * scored_means, scored_means), is_judged)

    most = where(is_scored & has_band & ~is_suppressed, most, -math.inf)
    store(judgement.above, 0, _headroom(above, memories, carried * units, most))
    store(judgement.below, 0, _headroom(below, memories, 0 - carried * units, most))
    store(judgement.score, 0, where(is_scored, scores, where(is_idle, 0, -1)))
    store(judgement.limit, 0, where(is_scored & ~(is_suppressed & tracks_noise), limits, 0))
    store(judgement.size, 0, sizes)
    store(judgement.scored, 0, scored)
    store(judgement.least, 0, least)
    store(judgement.lowest, 0, lowest)
    store(judgement.unit, 0, units)
    return means, is_judged & (load(layout.is_learnt, step.count % ROUND) > 0)
