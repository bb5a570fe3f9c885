"""The call budget of one API key: a token bucket, stored as the time when it will be full again."""

from offkilter.agents.alerts.bolt_cloud.settings import CALL_RATES
from offkilter.agents.alerts.state import BudgetEntry, PendingWrites

_RESERVED_FOR_WRITES = 2
"""Calls that polls leave in the bucket, so that an LED never waits for them."""
_FIRST_PAUSE = 60
_LONGEST_PAUSE = 1800
"""Seconds without any call after Bolt refuses the key. The pause doubles with each refusal in a row."""


class CallBudget:
    """Keeps polls, writes and retries together within the limits of a Bolt plan."""

    def __init__(self, plan: str, writes: PendingWrites, stored: BudgetEntry | None = None) -> None:
        self._rate = CALL_RATES[plan]
        self._writes = writes
        self._state = stored or BudgetEntry(id="bolt")

    def available_at(self, *, poll: bool) -> float:
        spare = self._rate.burst - 1 - (_RESERVED_FOR_WRITES if poll else 0)
        return max(self._state.full_at - spare * self._rate.gap, self._state.paused_until)

    def take(self, now: float, *, poll: bool) -> bool:
        """Take one call from the bucket, if it has one. Save the pending writes before making the call."""
        if now < self.available_at(poll=poll):
            return False
        self._state.full_at = max(self._state.full_at, now) + self._rate.gap
        self._writes.put(self._state)
        return True

    def record_refusal(self, now: float, retry_after: float) -> None:
        pause = retry_after or min(_FIRST_PAUSE * 2**self._state.refusals, _LONGEST_PAUSE)
        self._state.paused_until = now + pause
        self._state.refusals += 1
        self._writes.put(self._state)

    def record_success(self) -> None:
        if self._state.refusals:
            self._state.refusals = 0
            self._writes.put(self._state)
