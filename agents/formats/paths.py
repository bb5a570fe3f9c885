"""The base class of formats whose records may have any shape: paths say where device, time and values are."""

import re
from collections.abc import Collection
from datetime import datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, ClassVar
from uuid import UUID

import msgspec

from offkilter.agents.formats.debezium import changed_row, is_change_event
from offkilter.agents.formats.flatten import Unreadable, Values, flatten
from offkilter.agents.formats.limits import MAX_NAME_BYTES
from offkilter.agents.formats.logical_types import Timestamp
from offkilter.agents.formats.parser import Parser
from offkilter.agents.formats.rejection import FAULTS
from offkilter.agents.formats.rows import Rows
from offkilter.agents.formats.tags import join_names
from offkilter.agents.formats.times import Time
from offkilter.agents.formats.values import number_in
from offkilter.models.options import OneOrMany

KEY = "$key"

Fields = dict[str, Any]

# The fields that are tried, in this order, where no path is given.
_DEVICE = ("device", "device_id", "deviceId", "sensor_id", "sensorId", "machine_id", "station_id", "host")
_TIME = ("time", "timestamp", "ts", "Time", "Timestamp", "event_time", "eventTime", "last_seen", "created_at")
METRIC_FIELDS = ("metric", "measurement", "parameter", "sensor", "type", "name")

_SHAPES_CACHED = 32  # a topic has only a few kinds of record
_ID_TYPES = {str, int, UUID, Decimal, float, bytes}
_TIME_TYPES = {datetime, Timestamp}
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")


class ByPaths(Parser):
    """A format of nested records. A path is keys and array positions with dots between: `ENERGY.Power.0`.

    A subclass's `parse` turns a message into dicts, and passes each to `add`.
    """

    has_schema: ClassVar[bool] = False
    """With a schema, a string is meant as text, and a null may be an optional field of any type."""

    device: OneOrMany[str] = ()
    """The paths that name the device. By default a field like `device_id`, or else `$key`: the Kafka key."""
    time: str | None = None
    """The path of the time. By default a field like `timestamp`, or the record's Kafka timestamp."""
    values: OneOrMany[str] = ()
    """The paths of the values, or of objects that hold them. By default every number and boolean."""
    metric: str | None = None
    """The path of the metric's name. By default a field like `metric` or `type`, if there is a `value`."""
    labels: OneOrMany[str] = ()
    """The paths that become the device's labels."""
    skip_keys: OneOrMany[str] = ("*/bridge/*",)
    """Globs of keys that name no device, whose messages are skipped. The default is Zigbee2MQTT's."""

    def add(self, record: Fields, rows: Rows) -> None:
        """Add a record's readings. Device, time and labels are taken out of it, and the rest are values."""
        event = None
        if "op" in record and is_change_event(record):
            if (row := changed_row(record)) is None:
                return
            event, record = record, row
        device_fields, time_field, has_value = _usual_fields(*record)
        device, key_fields = self._device(record, event, device_fields, self.time or time_field, rows)
        if device is None:
            return
        time = self._time(record, event, time_field)
        labels = self._labels(record, event) if self.labels else ()
        if self.values or self.metric or has_value:
            values = self._chosen_values(record, event, key_fields, rows)
        else:
            values = self._numbers_in(record, event, key_fields, rows)
        rows.add([(device, name, labels) for name in values], values.values(), time)

    def add_each(self, records: list[Fields], rows: Rows) -> None:
        """Add the records of an array. One that is bad does not cost the others."""
        for number, record in enumerate(records, 1):
            try:
                self.add(record, rows)
            except FAULTS as error:
                rows.reject_part(f"object {number}", error)

    def read_key(self, key: bytes, rows: Rows) -> Any:
        """What a Kafka key holds: a dict of its fields, one value, or bytes if it is not understood."""
        try:
            if key.startswith(b"{"):
                fields = msgspec.json.decode(key)
                return fields["payload"] if fields.keys() == {"schema", "payload"} else fields
        except FAULTS:
            pass  # text in braces, such as a GUID
        try:
            return key if _CONTROL_BYTE.search(key) else key.decode()
        except UnicodeDecodeError:
            return key

    def _device(
        self, record: Fields, event: Fields | None, usual: tuple[str, ...], time_path: str, rows: Rows
    ) -> tuple[str | None, Collection[str]]:
        """The device, or None to skip the message; and the fields of its key, if that was read."""
        field = None
        if not self.device:
            for name in usual:
                if type(record[name]) in _ID_TYPES:
                    field = name
                    break
        if field and not event:
            return _text(record.pop(field)), ()
        paths = self.device or (KEY,)
        raw = rows.messages.key(rows.position) if event or KEY in paths else None
        key = self.read_key(raw, rows) if raw else None
        key_fields = key if isinstance(key, dict) else ()
        # A change event's key is the table's primary key. If the device's column is part of it, the rest of
        # it, such as a channel, is needed too. If not, it only numbers the rows.
        if field and field not in key_fields:
            return _text(record.pop(field)), key_fields
        names = []
        for path in paths:
            if path != KEY:
                names.append(_take_name(record, event, path))
            elif isinstance(key, str) and any(fnmatchcase(key, glob) for glob in self.skip_keys):
                return None, ()
            else:
                names += _key_names(key, time_path.removeprefix("after."))
        return join_names(names), key_fields

    def _time(self, record: Fields, event: Fields | None, usual: str) -> Time:
        time: Any
        if self.time:
            time = _take(record, event, self.time)
        elif (time := _default_time(record, event, usual)) is None:
            return None
        if type(time) is Timestamp or type(time) is datetime:
            return time
        try:
            return msgspec.convert(time, datetime) if type(time) is str and "-" in time else float(time)
        except (ValueError, TypeError):
            path = self.time or usual
            raise ValueError(f"it has no RFC 3339 time or count since 1970 at `{path}`") from None

    def _labels(self, record: Fields, event: Fields | None) -> tuple[tuple[str, str], ...]:
        found = [(path, _take(record, event, path)) for path in sorted(self.labels)]
        return tuple([(path, _text(label)) for path, label in found if label is not None])

    def _chosen_values(
        self, record: Fields, event: Fields | None, key_fields: Collection[str], rows: Rows
    ) -> Values:
        """The values of a record for which `values` or `metric` is set, or that has a field `value`."""
        metric = _take_name(record, event, self.metric) if self.metric else _default_metric(record)
        if self.values:
            chosen = {path: _unquoted(_take(record, event, path, absent="")) for path in self.values}
            # If the only path leads to an object, its members are named from there: `temp`, not `data.temp`.
            if len(chosen) == 1 and isinstance(only := chosen[self.values[0]], dict):
                chosen = only
            values = _flatten_some(chosen, rows, nulls=True, quoted=True)
        else:
            if "value" in record:
                record["value"] = _unquoted(record["value"])
            values = self._numbers_in(record, event, key_fields, rows)
            if record.get("value", "") is None:
                values["value"] = None
        if not metric:
            return values
        own = self.values[0] if len(self.values) == 1 else "value"
        return {metric if name == own else f"{metric}.{name}": value for name, value in values.items()}

    def _numbers_in(
        self, record: Fields, event: Fields | None, key_fields: Collection[str], rows: Rows
    ) -> Values:
        for field in key_fields:
            record.pop(field, None)
        untyped = not self.has_schema and event is None  # a table's columns are typed, with a schema or not
        return _flatten_some(record, rows, nulls=untyped, quoted=untyped)


@lru_cache(_SHAPES_CACHED)
def _usual_fields(*keys: str) -> tuple[tuple[str, ...], str, bool]:
    """Of a record's keys: those that may name the device; the time's, if any; and whether one is `value`."""
    time = next((name for name in _TIME if name in keys), "")
    return tuple(name for name in _DEVICE if name in keys), time, "value" in keys


def _default_time(record: Fields, event: Fields | None, usual: str) -> Any:
    """The field with a usual name; else one of a timestamp type; else the time of a change event's commit."""
    time = record.pop(usual, None) if usual else None
    if event and event["op"] == "u":
        # An updated row keeps the time of its creation, so only a field named as the reading's time counts.
        time = None if usual == "created_at" else time
    elif time is None:
        time = next((value for value in record.values() if type(value) in _TIME_TYPES), None)
    return event["source"].get("ts_ms") if time is None and event else time


def _key_names(key: Any, time_field: str) -> list[str]:
    """The parts of a device's name that a Kafka key gives. A time in the key is not one of them."""
    fields = key if isinstance(key, dict) else {None: key}
    names = [
        _text(value)
        for field, value in fields.items()
        if value not in (None, "") and field != time_field and type(value) not in _TIME_TYPES
    ]
    if not names:
        raise ValueError("it has no key to name the device; give the format's `device` a path")
    return names


def _text(name: Any) -> str:
    return f"0x{name.hex()}" if type(name) is bytes else str(name)


def _unquoted(node: Any) -> Any:
    """For a field that should hold a value: text becomes its number, or else is marked as unreadable."""
    if type(node) is not str or not node:
        return node
    number = number_in(node)
    return Unreadable(f"{node[:40]!r} is not a number") if number is None else number


def _flatten_some(record: Fields, rows: Rows, *, nulls: bool, quoted: bool) -> Values:
    values = flatten(record, rows, nulls=nulls, quoted=quoted)
    if not values and None not in record.values():
        raise ValueError("it holds no number; give the paths of any, in quotes or not, in `values`")
    return values


def _take(record: Fields, event: Fields | None, path: str, absent: Any = None) -> Any:
    """Remove what is at a path, and return it. A key may itself hold dots.

    In a change event, a path starts in the row, or else in the envelope: `temp` or `after.temp`.
    """
    if path in record:
        return record.pop(path)
    node: Any = event if event and path.partition(".")[0] not in record else record
    while path:
        key: Any
        key, _, path = (path, "", "") if isinstance(node, dict) and path in node else path.partition(".")
        if isinstance(node, list) and key.isdecimal() and int(key) < len(node):
            key = int(key)
        elif not isinstance(node, dict) or key not in node:
            return absent
        parent, node = node, node[key]
        if not path:
            parent[key] = ""  # not deleted, since that would move the later items of a list
    return node


def _take_name(record: Fields, event: Fields | None, path: str) -> str:
    name = _take(record, event, path)
    if name is None or type(name) in (dict, list, Unreadable) or not 0 < len(_text(name)) <= MAX_NAME_BYTES:
        raise ValueError(f"it has no name of 1 to {MAX_NAME_BYTES} bytes at `{path}`")
    return _text(name)


def _default_metric(record: Fields) -> str | None:
    if "value" not in record:
        return None
    fields = (field for field in METRIC_FIELDS if isinstance(record.get(field), str))
    return next((_take_name(record, None, field) for field in fields), None)
