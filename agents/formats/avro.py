"""Avro, framed as Confluent's serializers do it, with its schemas in a registry."""

import io
import json
import uuid
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from offkilter.agents.formats.base import Decoded, Messages
from offkilter.agents.formats.paths import ByPaths, usual_fields
from offkilter.agents.formats.registry import Registry
from offkilter.agents.formats.rows import Rows

_Reader = Callable[[io.BytesIO], Any]

_PREFIX = 5  # bytes: a zero, then the schema's id
_GUID_HEADER = "__value_schema_id"  # newer clients may put a one and a 16-byte GUID here instead
_COUNTS_A_SECOND = {"timestamp-millis": 1e3, "timestamp-micros": 1e6}
_MOST_SECONDS = 1e10  # past any reading's time, and short of what would be taken for ms


class Avro(ByPaths):
    """A record of any schema."""

    optional_fields = True

    name: Literal["confluent-avro"] = "confluent-avro"
    registry: Annotated[
        Registry,
        BeforeValidator(
            lambda given: {"url": given} if isinstance(given, str) else given,
            json_schema_input_type=Registry | str,
        ),
    ]
    """Its URL, or `url` with `username`, `password` and `ca_file`."""

    @cached_property
    def _readers(self) -> dict[bytes, _Reader | str]:
        """By prefix or GUID. Text says why there is none, and is kept for one batch only."""
        return {}

    async def decode(self, messages: Messages, timezone: str) -> Decoded:
        readers = self._readers
        for unknown in [mark for mark, reader in readers.items() if isinstance(reader, str)]:
            del readers[unknown]
        for position, body in enumerate(messages.values):
            if not callable(readers.get(body[:_PREFIX])):
                mark = _schema_mark(messages, position, body)
                if mark and mark not in readers:
                    readers[mark] = await self._fetch(mark)
        return await super().decode(messages, timezone)

    async def _fetch(self, mark: bytes) -> _Reader | str:
        import fastavro

        path = f"ids/{int.from_bytes(mark)}" if len(mark) == _PREFIX else f"guids/{uuid.UUID(bytes=mark[1:])}"
        try:
            named: dict[str, Any] = {}
            texts = await self.registry.schemas(f"schemas/{path}")
            schemas = [fastavro.parse_schema(json.loads(text), named) for text in texts]
        except (ValueError, fastavro.schema.SchemaParseException) as error:
            return str(error)
        return self._reader(schemas[-1])

    def _reader(self, schema: Any) -> _Reader:
        """The record's time is read as a plain count, since to make a datetime takes a third of the time."""
        from fastavro import schemaless_reader

        fields = (
            {field["name"]: field for field in schema.get("fields", ())} if isinstance(schema, dict) else {}
        )
        time = self.time or usual_fields(*fields)[1]
        kind = fields.get(time, {}).get("type")
        if not (
            isinstance(kind, dict) and kind["type"] == "long" and kind.get("logicalType") in _COUNTS_A_SECOND
        ):
            return lambda stream: schemaless_reader(stream, schema, None)
        unit = _COUNTS_A_SECOND[kind["logicalType"]]
        fields[time] = fields[time] | {"type": "long"}
        plain = schema | {"fields": list(fields.values())}

        def read(stream: io.BytesIO) -> Any:
            record: Any = schemaless_reader(stream, plain, None)
            seconds = record[time] / unit
            record[time] = seconds if abs(seconds) < _MOST_SECONDS else _MOST_SECONDS
            return record

        return read

    def parse(self, body: bytes, rows: Rows) -> None:
        readers, mark = self._readers, body[:_PREFIX]
        if not callable(reader := readers.get(mark)):
            mark = _schema_mark(rows.messages, rows.position, body)
            reader = readers.get(mark, "it does not start with a zero byte and a schema id")
        if isinstance(reader, str):
            raise ValueError(reader)
        body = body[_PREFIX:] if len(mark) == _PREFIX else body
        stream = io.BytesIO(body)
        try:
            record = reader(stream)
        except Exception as error:  # for damaged data, fastavro raises whatever it runs into
            raise ValueError(f"it does not fit its schema ({type(error).__name__})") from None
        if stream.tell() < len(body):
            raise ValueError("it goes on past the end of its schema")
        self.add(record if isinstance(record, dict) else {"value": record}, rows)


def _schema_mark(messages: Messages, position: int, body: bytes) -> bytes:
    """Empty if there is none. Headers are slow to get, so this is not asked of a prefix that is known."""
    for name, value in messages.headers(position):
        if name == _GUID_HEADER and value and len(value) == 17 and value[0] == 1:
            return value
    return body[:_PREFIX] if len(body) >= _PREFIX and body[0] == 0 else b""
