"""Telegraf's JSON."""

from datetime import datetime
from typing import Literal

import msgspec

from offkilter.agents.formats.rows import Rows
from offkilter.agents.formats.tags import Tagged
from offkilter.agents.formats.values import json_parser


class _Metric(msgspec.Struct, gc=False):
    name: str = ""
    fields: dict[str, float | bool | str | None] | None = None
    tags: dict[str, str] = {}
    timestamp: float | datetime | None = None
    metrics: "list[_Metric] | None" = None


_parse = json_parser(_Metric)


class Telegraf(Tagged):
    """`{"name": "climate", "tags": {…}, "fields": {…}, "timestamp": …}`, or several under `metrics`."""

    name: Literal["telegraf-json"] = "telegraf-json"

    def parse(self, body: bytes, rows: Rows) -> None:
        message: _Metric = _parse(body)
        for metric in (message,) if message.metrics is None else message.metrics:
            if metric.fields is None or not metric.name:
                raise ValueError("it needs `name` and `fields`")
            fields = {field: value for field, value in metric.fields.items() if not isinstance(value, str)}
            rows.add(self.series(metric.tags, metric.name, fields), fields.values(), metric.timestamp)
