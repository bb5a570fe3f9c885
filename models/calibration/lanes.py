"""Up to sixteen statistics side by side, one in each lane of a vector, so that a reading passes all at once.

Each statistic's state is stored with its scorer's. The part that every reading uses is copied into the lanes
while a series' readings are scored, and copied back after them.
"""

import math
from typing import Any

from offkilter.models.calibration.limits import FORMULAS, TERMS
from offkilter.models.calibration.statistics import OF_ERROR, OF_MEAN, OF_STRETCH, STATISTICS, Statistic
from offkilter.models.calibration.tail_statistics import BLOCK, OUTLIER
from offkilter.models.kernel import Record, kernel, record
from offkilter.models.vectors import Mask, Vector, add_to, bits, intrinsic, load, store, where

LANES = 16
FIRST_BLOCKS = 2  # blocks of readings before there is a limit
NEW_CADENCE = 5.0  # times as fast or as slow
ROUND = math.lcm(*(each.every for each in STATISTICS.values()))  # readings, after which `is_learnt` repeats

_EACH = ("f4", (LANES,))

LAYOUT = record(
    # For each lane:
    owner=_EACH,  # its scorer's line
    line=_EACH,  # of the evidence, or -1 if the network does not know the statistic
    address=("i8", LANES),  # of the first row of its state
    row_bytes=("i8", LANES),
    formulas=("f4", (LANES, FORMULAS, len(TERMS))),
    spreads=_EACH,  # the lowest limit, in the scorer's spreads
    **dict.fromkeys(Statistic._fields, _EACH),  # with 1 for true
    is_learnt=("f4", (ROUND, LANES)),  # by the series' count of readings
    # For the scorers:
    scorer_count="i8",
    scorers=("i8", LANES),  # their lines of the proposals and the results
    firsts=("i8", LANES + 1),  # each one's first lane, and then the number of lanes in use
)
"""The statistics in the lanes: their definitions, their fitted weights and where their state is."""

CURRENT = record(
    **dict.fromkeys(("above", "below", "p90", "p99", "cadence", "is_ready"), _EACH),
    **dict.fromkeys(("highest_up", "highest_down", "over_p90", "over_p99", "filled"), _EACH),
    **dict.fromkeys(("mean", "scored_mean"), _EACH),
    **dict.fromkeys(("unit", "squares", "fourths", "outlying"), _EACH),
)
"""The lanes' copy of one series' state: fields of `TAIL`, of the moving means, and of `NOISE`."""


@kernel
def lane_count(layout: Record) -> int:
    return int(layout.firsts[layout.scorer_count])


@intrinsic
def _record_at(_: Any, address: Any, dtype: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(dtype.dtype))

    return dtype.dtype(address, dtype), build


@kernel
def tail_of(layout: Record, lane: int, row: int) -> Record:
    return _record_at(layout.address[lane] + row * layout.row_bytes[lane], OF_STRETCH).tail


@kernel
def noise_of(layout: Record, lane: int, row: int) -> Record:
    """Only for a statistic that tracks its noise."""
    return _record_at(layout.address[lane] + row * layout.row_bytes[lane], OF_ERROR).noise


@kernel
def _means_of(layout: Record, lane: int, row: int) -> Record:
    return _record_at(layout.address[lane] + row * layout.row_bytes[lane], OF_MEAN)


@kernel
def copy_in(layout: Record, lane: int, row: int, current: Record) -> None:
    tail = tail_of(layout, lane, row)
    current.above[lane], current.below[lane] = tail.limits[0], tail.limits[1]
    current.p90[lane], current.p99[lane], current.cadence[lane] = tail.p90, tail.p99, tail.cadence
    current.is_ready[lane], current.filled[lane] = tail.blocks >= FIRST_BLOCKS, tail.filled
    current.highest_up[lane], current.highest_down[lane] = tail.highest[0], tail.highest[1]
    current.over_p90[lane], current.over_p99[lane] = tail.over_p90, tail.over_p99
    if layout.tracks_noise[lane]:
        noise = noise_of(layout, lane, row)
        current.unit[lane], current.outlying[lane] = noise.unit, noise.outlying
        current.squares[lane], current.fourths[lane] = noise.squares, noise.fourths
    elif not layout.of_stretch[lane]:
        means = _means_of(layout, lane, row)
        current.mean[lane], current.scored_mean[lane] = means.mean, means.scored_mean


@kernel
def copy_out(layout: Record, lane: int, row: int, current: Record) -> None:
    """Only what a reading changes."""
    tail = tail_of(layout, lane, row)
    tail.highest[0], tail.highest[1] = current.highest_up[lane], current.highest_down[lane]
    tail.over_p90, tail.over_p99 = current.over_p90[lane], current.over_p99[lane]
    tail.filled = current.filled[lane]
    if layout.tracks_noise[lane]:
        noise = noise_of(layout, lane, row)
        noise.squares, noise.fourths = current.squares[lane], current.fourths[lane]
        noise.outlying = current.outlying[lane]
    elif not layout.of_stretch[lane]:
        means = _means_of(layout, lane, row)
        means.mean, means.scored_mean = current.mean[lane], current.scored_mean[lane]


@kernel
def follow_cadence(layout: Record, step: Record, is_judged: Mask, current: Record) -> None:
    """Start afresh if readings now come at a very different rate, which changes the size of every error."""
    usual = load(current.cadence, 0)
    is_alike = (usual < NEW_CADENCE * step.cadence) & (usual > step.cadence / NEW_CADENCE)
    changed = bits(is_judged & (usual > 0) & ~is_alike)
    for lane in range(lane_count(layout) if changed else 0):
        if changed >> lane & 1:
            tail = tail_of(layout, lane, step.row)
            tail.blocks = tail.calm = tail.cadence = current.cadence[lane] = current.is_ready[lane] = 0


@kernel
def add_to_blocks(current: Record, signals: Vector, is_learnt: Mask) -> int:
    """Count one reading. Returns a bit for each lane whose block it fills, which must then be closed."""
    signals = where(is_learnt, signals, 0)
    store(current.highest_up, 0, max(load(current.highest_up, 0), signals))
    store(current.highest_down, 0, max(load(current.highest_down, 0), 0 - signals))
    add_to(current.over_p90, 0, where(abs(signals) > load(current.p90, 0), 1, 0))
    add_to(current.over_p99, 0, where(abs(signals) > load(current.p99, 0), 1, 0))
    add_to(current.filled, 0, where(is_learnt, 1, 0))

    deviations = signals * load(current.unit, 0)
    is_outlying = abs(deviations) > OUTLIER
    squares = where(is_outlying, 0, deviations * deviations)
    add_to(current.squares, 0, squares)
    add_to(current.fourths, 0, squares * squares)
    add_to(current.outlying, 0, where(is_outlying, 1, 0))
    return int(bits(load(current.filled, 0) == BLOCK))
