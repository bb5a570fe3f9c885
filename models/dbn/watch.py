"""Decides whether a stream of errors has left its usual level, and keeps away from it.

    shift = a short moving average of (error − level), each term clipped, so that a spike cannot carry it
    limit = threshold × the usual size of the shift × a penalty for errors that wander

Noise averages out of the shift and wandering does not. A wandering error has had few independent looks
at its own range, so much less is known of it than its count suggests.
"""

import math

from offkilter.models.kernel import Record, kernel, record

SHIFT_ROWS = 8  # in the short average
LEVEL_ROWS = 1000  # in the level
VARIANCE_ROWS = 2000  # in the usual sizes
LEAST_ROWS = 20  # before the first verdict; limits stay wider for a few times as long
CLIP = 3.0  # limits; with PATIENCE, it takes a run of six bad rows to raise the watch
WANDER_PENALTY = 3.0  # how much more the limit is for a random walk than for noise
PATIENCE = 6  # rows past the limit before the watch is raised
RELEASE = 0.7  # limits; once raised, the watch stays so until the shift is under this
FADE = 0.1  # or until it is this share of what it was, as a machine seldom settles exactly where it was
SCATTER = 1.0  # of threshold × the errors' deviation: the limit on their mean size
ROOM = 1.4  # × a past excursion is tolerated in the end, if it keeps coming

WATCH = record(
    count="f8",
    level="f8",
    offset="f8",  # the last error − level
    shift="f8",
    scatter="f8",  # the short average of |error − level|
    size="f8",  # the same, not clipped
    error_variance="f8",
    shift_variance="f8",
    peak="f8",  # the highest size of this excursion
    lasting="f8",  # the sum of the sizes of this excursion
    over="f8",  # rows in a run past the limit
    raised="f8",  # rows for which it has been; 0 while it is not
    tolerated="f8",  # the least limit, learned from excursions that ended
    ratio="f8",  # the verdict: above 1 while raised
)


@kernel
def observe(watch: Record, error: float, threshold: float, floor: float, armed: bool, scatters: bool) -> None:
    """Take one error. Unless `armed`, only learn. With `scatters`, errors of changing sign count too."""
    if watch.count == 0:
        watch.level = error
    error = watch.offset = error - watch.level
    watch.size += (abs(error) - watch.size) / SHIFT_ROWS
    limit = spread_limit = math.inf
    if watch.count >= LEAST_ROWS:
        wander = min(watch.shift_variance / watch.error_variance, 1.0) if watch.error_variance > 0 else 0.0
        caution = threshold * (1 + (LEAST_ROWS / watch.count) ** 2)
        limit = caution * math.sqrt(watch.shift_variance) * (1 + WANDER_PENALTY * wander**8)
        limit = max(limit + floor, watch.tolerated, 1e-150)
        spread_limit = max(limit, SCATTER * caution * math.sqrt(watch.error_variance) + floor)
    watch.scatter += (min(abs(error), CLIP * spread_limit) - watch.scatter) / SHIFT_ROWS
    clipped = min(max(error, -CLIP * limit), CLIP * limit)
    watch.shift += (clipped - watch.shift) / SHIFT_ROWS
    ratio = max(abs(watch.shift) / limit, watch.scatter / spread_limit if scatters else 0.0)

    watch.over = watch.over + 1 if armed and ratio > 1 else 0
    if watch.over >= PATIENCE or (watch.raised and ratio > RELEASE):
        watch.raised += 1
        watch.lasting += watch.size
        watch.peak = max(watch.peak, watch.size)
        watch.ratio = max(ratio, 1.01, watch.size / spread_limit)
        if watch.size >= FADE * watch.lasting / watch.raised:
            return
        accept(watch, watch.level + error)
        return
    watch.ratio = min(ratio, 0.99) if armed else 0.0
    watch.raised = 0
    if watch.over:
        return
    watch.count += 1
    error = min(max(error, -CLIP * spread_limit), CLIP * spread_limit)
    watch.level += clipped / min(watch.count, LEVEL_ROWS)
    rate = 1 / min(watch.count, VARIANCE_ROWS)
    watch.shift_variance += rate * (min(abs(watch.shift), limit) ** 2 - watch.shift_variance)
    watch.error_variance += rate * (error * error - watch.error_variance)


@kernel
def remember(watch: Record, habit: float, decay: float) -> None:
    """Once an excursion is over, move this share of the way to tolerating the like of it."""
    watch.tolerated *= decay
    if watch.peak and not watch.raised:
        usual = min(watch.peak, 2 * watch.lasting / SHIFT_ROWS)
        watch.tolerated += habit * max(ROOM * usual - watch.tolerated, 0.0)
        watch.peak = watch.lasting = 0.0


@kernel
def accept(watch: Record, error: float) -> None:
    """End an excursion by taking this error as the new level."""
    watch.level = error
    watch.shift = watch.scatter = watch.size = watch.over = watch.raised = watch.ratio = 0.0
