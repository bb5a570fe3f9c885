"""The state objects of Home Assistant's Apache Kafka integration."""

from datetime import datetime
from typing import Literal

import msgspec

from offkilter.agents.formats.parser import Parser
from offkilter.agents.formats.rows import Rows
from offkilter.agents.formats.values import json_parser, number_in


class _State(msgspec.Struct, gc=False):
    entity_id: str
    state: str
    last_updated: datetime | None = None
    last_changed: datetime | None = None


_parse = json_parser(_State)


class HomeAssistant(Parser):
    """The entity is the device, and its one metric is `state`, as in its exported history."""

    name: Literal["home-assistant"] = "home-assistant"

    def parse(self, body: bytes, rows: Rows) -> None:
        state: _State = _parse(body)
        value = number_in(state.state)
        if value is not None or state.state in ("unavailable", "unknown"):
            rows.add(((state.entity_id, "state", ()),), (value,), state.last_updated or state.last_changed)
