"""Reads anomaly records, and trims those that are too large to store or send.

An incident's entry holds two records and must fit one Kafka message, but a record may itself be nearly 1 MB.
"""

from collections.abc import Collection, Iterable
from datetime import MAXYEAR, MINYEAR
from itertools import accumulate, takewhile
from typing import Any, TypeVar

import msgspec

from offkilter.agents.schemas.records import Anomaly, to_json

_Item = TypeVar("_Item")

# With these limits a trimmed record is under 400 KB, even if every character needs a JSON escape.
_FIELD_BYTES = 20_000
"""The most JSON that one list or mapping keeps. No record under this size is trimmed."""
_ROUTING_LABEL_BYTES = 100_000
"""The most JSON kept of the labels that the configuration matches or groups by."""
_TEXT_CHARACTERS = 2048
"""The longest text that is kept. No device or metric has a longer name."""
_INCIDENT_ID_BYTES = 64

_decode = msgspec.json.Decoder(Anomaly).decode


def read_anomaly(value: bytes) -> Anomaly:
    """Raises `ValueError` for a record that no engine could have written."""
    anomaly = _decode(value)
    if not (anomaly.time.tzinfo and anomaly.since.tzinfo):
        raise ValueError("its times have no offset")
    if any(time and time.year in (MINYEAR, MAXYEAR) for time in (anomaly.time, anomaly.since, anomaly.eta)):
        raise ValueError("its times cannot be converted to another time zone")
    if len(to_json(anomaly.incident)) > _INCIDENT_ID_BYTES:
        raise ValueError(f"its incident's id is over {_INCIDENT_ID_BYTES} bytes")
    return anomaly


def trim(anomaly: Anomaly, routing_labels: Collection[str]) -> Anomaly:
    """Cut long texts and lists short, and drop the longest labels, but keep those that routes need."""
    if len(to_json(anomaly)) <= _FIELD_BYTES:
        return anomaly
    fields = {name: _trim_field(value) for name, value in msgspec.structs.asdict(anomaly).items()}
    labels = sorted(anomaly.labels.items(), key=lambda label: (len(to_json(label)), label))
    fields["labels"] = dict(
        _first((label for label in labels if label[0] in routing_labels), _ROUTING_LABEL_BYTES)
        + _first((label for label in labels if label[0] not in routing_labels), _FIELD_BYTES)
    )
    return Anomaly(**fields)


def _trim_field(value: Any) -> Any:
    match value:
        case str():
            return value[:_TEXT_CHARACTERS]
        case list():
            return _first(value, _FIELD_BYTES)
        case dict():
            return dict(_first(value.items(), _FIELD_BYTES))
    return value


def _first(items: Iterable[_Item], most_bytes: int) -> list[_Item]:
    """As many of the first items as fit."""
    listed = list(items)
    sizes = accumulate(len(to_json(item)) for item in listed)
    return listed[: sum(1 for _ in takewhile(most_bytes.__ge__, sizes))]
