"""The leader's store of texts from the inbox topic. It drops copies, and keeps each until it is sent."""

from collections.abc import Iterable, Iterator

from offkilter.agents.alerts.incidents import LEAST_RETENTION, UNSENT_RETENTION
from offkilter.agents.alerts.state import PendingWrites, RelayedText

_COPY_SECONDS = 30
"""An equal post within this time is a retry, or from a second Alertmanager. A later one is a reminder."""


class RelayedTextStore:
    """The texts that Alertmanager has lately posted."""

    def __init__(self, writes: PendingWrites, stored: Iterable[RelayedText]) -> None:
        self._writes = writes
        self._texts = {text.id: text for text in stored}
        self._last_received = {text.fingerprint: text.received for text in self}

    def __iter__(self) -> Iterator[RelayedText]:
        return iter(self._texts.values())

    def add(self, text: RelayedText) -> bool:
        """False if it is a copy of one that is known."""
        gap = abs(text.received - self._last_received.get(text.fingerprint, 0))
        if text.id in self._texts or gap < _COPY_SECONDS:
            return False
        self._texts[text.id] = text
        self._last_received[text.fingerprint] = text.received
        self._writes.put(text)
        return True

    def has_expired(self, text: RelayedText, now: float, unsent: bool) -> bool:
        return now - text.received > (UNSENT_RETENTION if unsent else LEAST_RETENTION)

    def remove(self, text: RelayedText) -> None:
        del self._texts[text.id]
        if self._last_received.get(text.fingerprint) == text.received:
            del self._last_received[text.fingerprint]
        self._writes.delete(text)
