"""One call budget for an API key: a token bucket, kept as the time when it will be full again."""

from offkilter.agents.alerts.bolt.settings import Pace
from offkilter.agents.alerts.state import Budget, Ledger

_KEPT_FOR_WRITES = 2
"""Calls that polls leave in the bucket, so that an LED never waits for them."""
_FIRST_PAUSE = 60
_LONGEST_PAUSE = 1800
"""Seconds without any call after Bolt refuses the key. The pause doubles with each refusal in a row."""


class CallBudget:
    def __init__(self, pace: Pace, ledger: Ledger, stored: Budget | None = None) -> None:
        self._pace = pace
        self._ledger = ledger
        self._state = stored or Budget(id="bolt")

    def free_at(self, *, poll: bool) -> float:
        spare = self._pace.burst - 1 - (_KEPT_FOR_WRITES if poll else 0)
        return max(self._state.repaid - spare * self._pace.gap, self._state.paused_until)

    def take(self, now: float, *, poll: bool) -> bool:
        """Pay for a call, if that can be afforded. The ledger must be written before the call is made."""
        if now < self.free_at(poll=poll):
            return False
        self._state.repaid = max(self._state.repaid, now) + self._pace.gap
        self._ledger.keep(self._state)
        return True

    def refused(self, now: float, retry_after: float) -> None:
        pause = retry_after or min(_FIRST_PAUSE * 2**self._state.strikes, _LONGEST_PAUSE)
        self._state.paused_until = now + pause
        self._state.strikes += 1
        self._ledger.keep(self._state)

    def accepted(self) -> None:
        if self._state.strikes:
            self._state.strikes = 0
            self._ledger.keep(self._state)
