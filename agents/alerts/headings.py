"""Where each series is heading: the far end of its latest forecast."""

from collections import OrderedDict
from datetime import datetime

import msgspec

from offkilter.agents.records import Anomaly, Point

_MOST_SERIES = 100_000
"""The stalest is dropped past this, which bounds the memory at about 50 MB."""


class _Outline(msgspec.Struct):
    device: str
    metric: str
    time: datetime
    points: list[msgspec.Raw]


_read_outline = msgspec.json.Decoder(_Outline).decode
_read_point = msgspec.json.Decoder(Point).decode


class Headings:
    """They are not stored: a message without one lacks nothing that matters."""

    def __init__(self) -> None:
        self._latest: OrderedDict[tuple[str, str | None], tuple[datetime, Point]] = OrderedDict()

    def add(self, forecast: bytes) -> None:
        outline = _read_outline(forecast)
        if outline.points:
            series = (outline.device, outline.metric)
            self._latest[series] = (outline.time, _read_point(outline.points[-1]))
            self._latest.move_to_end(series)
            if len(self._latest) > _MOST_SERIES:
                self._latest.popitem(last=False)

    def of(self, anomaly: Anomaly) -> Point | None:
        """Only a forecast that has seen the incident begin says anything about it."""
        made, point = self._latest.get((anomaly.device, anomaly.metric), (anomaly.since, None))
        return point if point and made >= anomaly.since and point.time > anomaly.time else None
