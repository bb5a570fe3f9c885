"""From verdicts on single readings to episodes: when one begins, changes and ends."""

import numpy as np

from offkilter.models.calibration import CRITICAL
from offkilter.models.kernel import Ints, Record, Records, kernel, record
from offkilter.models.options import DAY, HOUR

# Unsurprising readings in a row that end an episode: as many as span the time, within the bounds.
CALM_TIME, CALM_LEAST, CALM_MOST = 2 * HOUR, 4, 20  # back at the old level
SETTLED_TIME, SETTLED_LEAST, SETTLED_MOST = DAY, 6, 60  # at another one
SHIFT_READINGS = 8  # in a row on the far side of the old level make it a shift
WORSE = 1.25  # times the score last announced
REMINDER = HOUR
ERROR_MEMORY = 200  # readings

EPISODE = record(
    active="?",
    announced="?",
    wanted="?",  # the rules ask for a change of this direction and size
    stuck="?",
    direction="i4",
    since="i8",
    announced_at="i8",
    announced_score="f8",
    peak="f8",
    anchor="f8",  # what was expected when it began
    reach="f8",  # and how far from that was still normal
    away="i8",  # readings in a row that are still nearer the anomaly than the anchor
    calm="i8",
)

LATEST = record(
    value="f8", expected="f8", lower="f8", upper="f8", score="f8", error="f8", errors="i8", judged="?"
)

SURPRISED, SHIFTED, STUCK, LASTING, RECOVERED, NEW_NORMAL = range(6)
TURN = record(what="i8", step="i8", since="i8", direction="i8", peak="f8", anchor="f8", reach="f8")
"""A moment in an episode that may be worth a record."""


@kernel
def _begin(episode: Record, verdict: Record, step: Record) -> None:
    episode.direction = verdict.direction
    known = verdict.reach >= 0
    episode.anchor = verdict.anchor if known else step.value
    episode.reach = verdict.reach if known else np.inf
    episode.away = 0
    if not episode.announced:
        episode.active, episode.wanted, episode.since, episode.peak = True, False, step.time, 0.0


@kernel
def _calm_needed(cadence: float, away: bool) -> float:
    if away:
        return min(max(SETTLED_TIME / cadence, SETTLED_LEAST), SETTLED_MOST)
    return min(max(CALM_TIME / cadence, CALM_LEAST), CALM_MOST)


@kernel
def _turn(episode: Record, verdict: Record, step: Record, stuck: bool, plan: Record) -> int:
    """Move a series' episode on by one reading. Returns what happened, or -1."""
    surprised = verdict.score > 1
    if stuck and not episode.active:
        _begin(episode, verdict, step)
        episode.reach = np.inf
    elif surprised and not episode.active:
        _begin(episode, verdict, step)
    elif surprised and not episode.stuck:
        # Coming back surprises a model too. Only passing the old band's other edge is a new direction.
        crossed = -episode.direction * (step.value - episode.anchor) > episode.reach
        if verdict.direction != episode.direction and (plan.published or (crossed and not episode.announced)):
            _begin(episode, verdict, step)
            episode.announced_score = 0.0
    onward = surprised and verdict.direction == episode.direction
    far = episode.direction * (step.value - episode.anchor) > episode.reach / 2
    episode.away = episode.away + 1 if far and (episode.away > 0 or onward) else 0
    episode.calm = 0 if surprised or stuck else episode.calm + 1

    if onward:
        change = abs(step.value - episode.anchor) if episode.reach < np.inf else np.inf
        large = change >= max(plan.min_change, plan.min_share * abs(episode.anchor))
        if large and plan.direction * episode.direction >= 0:
            episode.since = episode.since if episode.wanted else step.time
            episode.wanted, episode.peak = True, max(episode.peak, verdict.score)
    elif not episode.away and not episode.announced:
        episode.wanted = False

    if stuck and not episode.stuck:
        episode.stuck = True
        return STUCK
    if episode.calm >= (1 if plan.published else _calm_needed(step.cadence, episode.away > 0)):
        return NEW_NORMAL if episode.away else RECOVERED
    if not episode.announced:
        if episode.wanted and step.time - episode.since >= plan.min_duration:
            return SHIFTED if episode.away >= SHIFT_READINGS else SURPRISED
        return -1
    episode.stuck = stuck
    if episode.away == SHIFT_READINGS and not stuck and not plan.published:
        return SHIFTED
    if episode.announced_score == 0 and episode.wanted and onward:
        return SURPRISED
    worse = (
        episode.peak > WORSE * episode.announced_score or episode.announced_score < CRITICAL <= episode.peak
    )
    return LASTING if worse or step.time - episode.announced_at >= REMINDER else -1


@kernel
def follow(
    episodes: Records,
    latests: Records,
    plans: Ints,
    terms: Records,
    steps: Records,
    traces: Records,
    verdicts: Records,
    turns: Records,
) -> int:
    """Fill `turns`, at most one a step, and return how many there are."""
    count = 0
    for i in range(len(steps)):
        step, trace, verdict = steps[i], traces[i], verdicts[i]
        episode, latest = episodes[trace.series], latests[trace.series]
        latest.value, latest.expected = step.value, verdict.expected
        latest.lower, latest.upper = verdict.lower, verdict.upper
        latest.score, latest.judged = verdict.score, True
        if trace.restart:
            latest.errors, episode.away = 0, 0
        if np.isfinite(verdict.expected):
            latest.errors += 1
            error = abs(step.tame - verdict.expected)
            latest.error += (error - latest.error) / min(latest.errors, ERROR_MEMORY)
        if not (episode.active or verdict.score > 1 or trace.stuck):
            continue
        what = _turn(episode, verdict, step, trace.stuck, terms[plans[trace.series]])
        ends = what in (RECOVERED, NEW_NORMAL)
        if what >= 0 and (episode.announced or not ends):
            turn = turns[count]
            turn.what, turn.step, turn.since, turn.direction = what, i, episode.since, episode.direction
            turn.peak, turn.anchor, turn.reach = episode.peak, episode.anchor, episode.reach
            count += 1
            episode.announced, episode.announced_at, episode.announced_score = True, step.time, episode.peak
        if ends:
            episode.active = episode.announced = episode.stuck = False
    return count
