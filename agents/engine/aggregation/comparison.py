"""Compares each member of a group with its peers, and its trend with the group's, period by period.

The results become findings in `member_findings.py`.
"""

from typing import Any

import numpy as np

from offkilter.agents.engine.aggregation.settings import Against, Group, Peers
from offkilter.models.kernel import Floats, Ints, Record, Records, kernel, record
from offkilter.models.trend.line_fit import LINE, extend

LEAST_PEERS = 4  # members with a value; among fewer, one odd member would set the spread
SPREAD_MEMORY = 30  # periods in the mean spread between members
SPREAD_SCATTER = (
    2.0  # times the mean spread that one period's can be by chance; beyond it, the period's counts
)
WARM_UP = 10  # periods, before whole_numbers the spread between members is too rough to judge by
MAD_TO_SIGMA = 1.4826  # from a median absolute deviation to the standard deviation of a normal distribution
RESOLVE_SCORE = 0.7  # a member is resolved only at or below this score, so that one near 1 does not flap
ROUNDING = 1e-12  # share of a value; a smaller change is floating-point error

NO_FINDING, FIRING, RESOLVED = range(3)

COMPARISON = record(
    level="f8",  # where the member's trend line ends
    change="f8",  # along that line
    whole_change="f8",  # along the group's
    against="i8",  # NO_FINDING, FIRING or RESOLVED, for its trend against the group's
    against_score="f8",  # negative if it is falling
    unlike="i8",  # the same, for its value against its peers'
    unlike_score="f8",  # negative if it is below them
    since="i8",  # when it began to be unlike them
    median="f8",  # of all members
    tolerance="f8",  # the distance from the median that scores 1
)
"""The results for one member in one period."""

THRESHOLDS = record(n_sigma="f8", periods="i8", slope_sigma="f8", direction="i8", amount="f8", share="f8")
"""A group's options as kernels read them. An `n_sigma` or `slope_sigma` of zero turns its comparison off."""


def comparison_state(group: Group | None) -> np.dtype[Any]:
    """The type of the state of each member, and of the group as a whole."""
    if group is None:
        return record(unused="?")
    window = (group.against or Against()).window
    return record(
        line=LINE,
        window=window,  # the recent values that the line is fitted to
        value="f8",
        time="i8",
        against="i8",  # 1 or -1 while it is rising or falling against the group, and otherwise 0
        unlike="?",
        run="i8",  # periods in a row that contradict `unlike`
        since="i8",
    )


def thresholds_of(group: Group) -> Records:
    peers, against = group.peers or Peers(), group.against or Against()
    direction = {"up": 1, "down": -1, "both": 0}[against.direction]
    thresholds = (
        peers.n_sigma * bool(group.peers),
        peers.periods,
        against.n_sigma * bool(group.against),
        direction,
    )
    return np.array([(*thresholds, *against.least)], THRESHOLDS)


@kernel
def _median(ordered: Floats) -> float:
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


@kernel
def _median_deviation(ordered: Floats, median: float) -> float:
    """The median distance from the median, found by walking outwards from it."""
    low, high = (len(ordered) - 1) // 2, (len(ordered) - 1) // 2 + 1
    last = distance = 0.0
    for _ in range(len(ordered) // 2 + 1):
        last = distance
        if high == len(ordered) or (low >= 0 and median - ordered[low] <= ordered[high] - median):
            distance, low = median - ordered[low], low - 1
        else:
            distance, high = ordered[high] - median, high + 1
    return distance if len(ordered) % 2 else (last + distance) / 2


@kernel
def _trend_score(state: Record, value: float, thresholds: Record) -> float:
    """Refit the trend line with this value. Returns the score of the trend, negative if it falls."""
    line = state.line
    state.value = value
    if not extend(
        line, state.window, value, ROUNDING * abs(value) + 1e-100, (thresholds.amount, thresholds.share)
    ):
        line.level = value
        return 0.0
    return (
        np.copysign(min(abs(line.strength) / thresholds.slope_sigma, line.large), line.change)
        if line.change
        else 0.0
    )


@kernel
def _against(member: Record, score: float, whole: Record, whole_score: float, thresholds: Record) -> int:
    """Fires when the member has a clear trend and the group goes the other way, until either changes."""
    if member.against:
        if (
            thresholds.slope_sigma
            and member.against * score > RESOLVE_SCORE
            and member.against * whole_score <= 1
        ):
            return FIRING
        member.against = 0
        return RESOLVED
    if (
        thresholds.slope_sigma
        and abs(score) > 1
        and score * whole.line.change < 0
        and score * thresholds.direction >= 0
    ):
        member.against = 1 if score > 0 else -1
        return FIRING
    return NO_FINDING


@kernel
def _unlike(member: Record, score: float, time: int, thresholds: Record) -> int:
    """Fires once the member has been far from its peers for `periods` in a row. As many resolve it."""
    contradicts = not abs(score) > RESOLVE_SCORE if member.unlike else abs(score) > 1
    member.run = member.run + 1 if contradicts else 0
    if member.run == 1 and not member.unlike:
        member.since = time
    if member.run >= thresholds.periods:
        member.run, member.unlike = 0, not member.unlike
        return FIRING if member.unlike else RESOLVED
    return FIRING if member.unlike and abs(score) > 1 else NO_FINDING


@kernel
def compare(
    wholes: Records,
    members: Records,
    all_thresholds: Records,
    whole_numbers: Ints,
    times: Ints,
    values: Floats,
    starts: Ints,
    member_numbers: Ints,
    member_values: Floats,
    results: Records,
) -> None:
    """Fill `results`, by member and period. Each period's member values are sorted, with NaN last."""
    thresholds = all_thresholds[0]
    for period in range(len(whole_numbers)):
        whole, start, end = wholes[whole_numbers[period]], starts[period], starts[period + 1]
        while end > start and np.isnan(member_values[end - 1]):
            end -= 1
        if end == start or not np.isfinite(values[period]):
            continue
        whole_score = _trend_score(whole.state, values[period], thresholds)
        whole.state.time = times[period]
        median, tolerance = _median(member_values[start:end]), np.nan
        if end - start >= LEAST_PEERS:
            spread = MAD_TO_SIGMA * _median_deviation(member_values[start:end], median)
            whole.periods += 1
            whole.spread += (spread - whole.spread) / min(whole.periods, SPREAD_MEMORY)
            # If most members agree exactly the spread is zero, so the sensor's resolution is its floor.
            if whole.periods > WARM_UP and whole.resolution and thresholds.n_sigma:
                tolerance = thresholds.n_sigma * max(spread / SPREAD_SCATTER, whole.spread, whole.resolution)
        for at in range(start, end):
            member, result, value = members[member_numbers[at]], results[at], member_values[at]
            move = abs(value - member.value)
            if member.line.count and move > ROUNDING * abs(value):
                whole.resolution = min(move, whole.resolution or move)
            score = _trend_score(member, value, thresholds)
            member.time = times[period]
            result.level, result.change = member.line.level, member.line.change
            result.whole_change = whole.state.line.change
            result.against, result.against_score = (
                _against(member, score, whole.state, whole_score, thresholds),
                score,
            )
            result.median, result.tolerance, result.unlike_score = (
                median,
                tolerance,
                (value - median) / tolerance,
            )
            result.unlike = _unlike(member, result.unlike_score, times[period], thresholds)
            result.since = member.since
