"""How often the score agent fetches.

A fetch costs a call to every partition's engine, and loads every series' state into the processor's cache.
So readings for which a short wait makes no difference are left to pile up into larger batches.
"""

from collections.abc import Sequence
from typing import NamedTuple

from offkilter.models.options import SECOND

LIVE_INTERVAL, PATIENT_INTERVAL, LONGEST_INTERVAL = 0.03, 0.4, 1.0  # seconds
_BACKLOG_AGE = 5 * SECOND
# A worker that is this far behind a heavy load catches up sooner with larger batches. It waits for a share
# of the readings' age, so that the wait alone does not keep it behind.
_BEHIND_AGE, _HEAVY_BYTES, _WAIT_SHARE = SECOND, 1 << 20, 0.3


class Arrival(NamedTuple):
    """The first reading of a scored batch."""

    sent: int
    is_remote_write: bool
    """Prometheus has held it for up to five seconds, to send it with others."""


class Pace(NamedTuple):
    """How to go on after some scoring."""

    interval: float = LIVE_INTERVAL
    """The least seconds between two fetches."""
    has_backlog: bool = False

    @property
    def is_hurried(self) -> bool:
        return self.interval == LIVE_INTERVAL

    @classmethod
    def after(cls, arrivals: Sequence[Arrival], size: int, now: int) -> "Pace":
        """`size` is the bytes that were waiting to be scored."""
        if not arrivals:
            return cls()
        age = now - max(each.sent for each in arrivals)
        if age > _BEHIND_AGE and size > _HEAVY_BYTES:
            return cls(min(_WAIT_SHARE * age / SECOND, LONGEST_INTERVAL), has_backlog=True)
        has_backlog = age > _BACKLOG_AGE
        can_wait = has_backlog or all(each.is_remote_write for each in arrivals)
        return cls(PATIENT_INTERVAL if can_wait else LIVE_INTERVAL, has_backlog)
