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
WANDER_PENALTY = 2.0  # how much more the limit is for a random walk than for noise
PATIENCE = 6  # rows past the limit before the watch is raised
RELEASE = 0.6  # limits; once raised, the watch stays so until the shift is under this
FADE = 0.1  # or until it is this share of what it was, as a machine seldom settles exactly where it was
SCATTER_CALM = 20  # rows under RELEASE that end a scatter: unrelated values agree for a while by chance
RENEWAL = 100  # rows of fading that one row near the tolerated limit makes up for
SETTLING_ROWS, SETTLING_MEAN = 60, 40  # a new level is the mean of the last of these rows
DRIFT_ROWS = 200  # in the longer average
SUDDEN = 0.75  # limits that a shift must be from that average; a level that creeps there is not at fault
ROOM = 1.4  # × a past excursion is tolerated in the end, if it keeps coming

WATCH = record(
    count="f8",
    level="f8",
    offset="f8",  # the last error − level that was on the side of the excursion
    shift="f8",
    drift="f8",  # a longer average of the same
    scatter="f8",  # the short average of |error − level|
    size="f8",  # the same, but able to grow past any limit if the errors last
    error_variance="f8",
    shift_variance="f8",
    peak="f8",  # the highest size of this excursion
    lasting="f8",  # the sum of the sizes of this excursion
    over="f8",  # rows in a run past the limit
    calm="f8",  # rows in a run under RELEASE
    raised="f8",  # rows for which it has been; 0 while it is not
    settling="f8",  # rows left in which to find a new level
    before="f8",  # the size of the last excursion
    tolerated="f8",  # the least limit, learned from excursions that ended
    ratio="f8",  # the verdict: above 1 while raised
)


@kernel
def observe(watch: Record, error: float, threshold: float, floor: float, armed: bool, scatters: bool) -> None:
    """Take one error. Unless `armed`, only learn. With `scatters`, errors of changing sign count too."""
    if watch.count == 0:
        watch.level = error
    if watch.settling:
        watch.settling -= 1
        watch.level += (error - watch.level) / max(SETTLING_MEAN - watch.settling, 1)
        return
    error -= watch.level
    if scatters or not watch.raised or error * watch.shift > 0:
        watch.offset = error
    limit = spread_limit = math.inf
    if watch.count >= LEAST_ROWS:
        wander = min(watch.shift_variance / watch.error_variance, 1.0) if watch.error_variance > 0 else 0.0
        caution = threshold * (1 + (LEAST_ROWS / watch.count) ** 2)
        limit = caution * math.sqrt(watch.shift_variance) * (1 + WANDER_PENALTY * wander**8)
        limit = max(limit + floor, watch.tolerated, 1e-150)
        spread_limit = max(limit, caution * math.sqrt(watch.error_variance) + floor)
    watch.size += (min(abs(error), CLIP * max(spread_limit, watch.size)) - watch.size) / SHIFT_ROWS
    watch.scatter += (min(abs(error), CLIP * spread_limit) - watch.scatter) / SHIFT_ROWS
    clipped = min(max(error, -CLIP * limit), CLIP * limit)
    watch.shift += (clipped - watch.shift) / SHIFT_ROWS
    ratio = max(abs(watch.shift) / limit, watch.scatter / spread_limit if scatters else 0.0)

    watch.calm = 0 if ratio > RELEASE else watch.calm + 1
    sudden = scatters or watch.over > 0 or abs(watch.shift - watch.drift) > SUDDEN * limit
    watch.over = watch.over + 1 if armed and sudden and ratio > 1 else 0
    if watch.over >= PATIENCE or (watch.raised and watch.calm <= (SCATTER_CALM if scatters else 0)):
        watch.raised += 1
        watch.lasting += watch.size
        watch.peak = max(watch.peak, watch.size)
        watch.ratio = max(ratio, 1.01, watch.size / spread_limit)
        if not scatters and watch.size < FADE * watch.lasting / watch.raised:
            accept(watch)
        return
    watch.ratio = min(ratio, 0.99) if armed else 0.0
    watch.raised = 0
    if watch.over:
        return
    watch.count += 1
    error = min(abs(error), spread_limit * (1 if scatters else CLIP))
    watch.drift += (clipped - watch.drift) / DRIFT_ROWS
    watch.level += clipped / min(watch.count, LEVEL_ROWS)
    rate = 1 / min(watch.count, VARIANCE_ROWS)
    watch.shift_variance += rate * (min(abs(watch.shift), limit) ** 2 - watch.shift_variance)
    watch.error_variance += rate * (error * error - watch.error_variance)


@kernel
def blame(watch: Record) -> float:
    """The squared standardised error, which is largest for the metric at fault if only one is."""
    return (
        min(watch.ratio, 1.0) ** 2 * watch.size**2 / watch.error_variance
        if watch.error_variance
        else watch.ratio
    )


@kernel
def remember(watch: Record, habit: float, decay: float) -> None:
    """After an excursion that is like the last, move this share of the way to tolerating the next."""
    watch.tolerated *= decay
    watch.before *= decay
    if watch.tolerated and not watch.raised and not watch.over and watch.ratio > 1 / ROOM:
        watch.tolerated /= decay**RENEWAL
    if watch.peak and not watch.raised:
        usual = min(watch.peak, 2 * watch.lasting / SHIFT_ROWS)
        watch.tolerated += habit * max(ROOM * min(usual, watch.before) - watch.tolerated, 0.0)
        watch.before, watch.peak, watch.lasting = usual, 0.0, 0.0


@kernel
def accept(watch: Record) -> None:
    """End an excursion, and take wherever the errors now settle as their level."""
    watch.settling = SETTLING_ROWS
    watch.shift = watch.drift = watch.scatter = watch.size = watch.over = watch.raised = watch.ratio = 0.0
