"""Formats that are read one message at a time."""

from abc import abstractmethod

from offkilter.agents.formats.base import Decoded, Format, Messages
from offkilter.agents.formats.limits import MAX_MESSAGE_BYTES
from offkilter.agents.formats.rejection import FAULTS, TOO_LARGE, explain
from offkilter.agents.formats.rows import Rows


class Parser(Format):
    @abstractmethod
    def parse(self, body: bytes, rows: Rows) -> None:
        """Add a message's readings, or raise `ValueError`, which also takes back those added."""

    async def decode(self, messages: Messages, timezone: str) -> Decoded:
        rows, parse = Rows(messages), self.parse
        for rows.position, body in enumerate(messages.values):
            if len(body) > MAX_MESSAGE_BYTES:
                rows.rejected[rows.position] = TOO_LARGE
            elif body:
                try:
                    parse(body, rows)
                except FAULTS as error:
                    rows.rejected[rows.position] = explain(self.name, body, error)
        return rows.decoded(timezone)
