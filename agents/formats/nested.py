"""Any JSON, such as that of Zigbee2MQTT or Tasmota."""

from typing import Any, Literal

from offkilter.agents.formats.paths import ByPaths
from offkilter.agents.formats.rows import Rows
from offkilter.agents.formats.values import json_parser

_parse = json_parser(dict[str, Any] | list[dict[str, Any]])


class Nested(ByPaths):
    """An object, or an array of objects."""

    name: Literal["nested-json"] = "nested-json"

    def parse(self, body: bytes, rows: Rows) -> None:
        document = _parse(body)
        for record in document if type(document) is list else (document,):
            self.add(record, rows)
