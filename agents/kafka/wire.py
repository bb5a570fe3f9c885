"""Moves requests and responses with few copies. It uses private names of aiokafka, which is pinned.

aiokafka reads a response in small pieces into a growing buffer, and copies a request once for each level of
its nesting. With megabytes in each, that takes longer than decoding the readings in them.
"""

import asyncio
import io
import weakref
from collections.abc import Iterator
from typing import Any

import aiokafka.conn
from aiokafka.conn import AIOKafkaConnection, AIOKafkaProtocol
from aiokafka.protocol.api import RequestStruct
from aiokafka.protocol.types import Array, Bytes, Int32, Schema

_SIZE_BYTES = 4  # before each response


class _ResponseProtocol(AIOKafkaProtocol, asyncio.BufferedProtocol):  # type: ignore[misc]
    """Receives a response's size, and then the response into a buffer of that size.

    aiokafka's reader gets no data, but still learns of errors and of the connection's end.
    """

    connection: "weakref.ref[DirectConnection]"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._expect(_SIZE_BYTES, is_size=True)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer.getbuffer()[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        if self._filled == self._size:
            buffer, is_size = self._buffer, self._is_size
            if is_size and (size := Int32.decode(buffer)) > 0:
                self._expect(size, is_size=False)
            else:
                self._expect(_SIZE_BYTES, is_size=True)
                # Once the transport has let go of its view, the buffer gives its bytes without a copy.
                self._loop.call_soon(self._deliver, io.BytesIO() if is_size else buffer)

    def _expect(self, size: int, is_size: bool) -> None:
        self._buffer, self._size, self._filled, self._is_size = io.BytesIO(bytes(size)), size, 0, is_size

    def _deliver(self, buffer: io.BytesIO) -> None:
        if (connection := self.connection()) and (reader := connection._reader):
            try:
                connection._handle_frame(buffer.getvalue())
            except Exception as error:
                reader.set_exception(error)


class DirectConnection(AIOKafkaConnection):  # type: ignore[misc]
    """Takes whole responses from its protocol."""

    def _create_reader_task(self) -> Any:
        self._protocol.connection = weakref.ref(self)  # as in aiokafka, a leaked connection closes itself
        return super()._create_reader_task()


def _pieces(kind: Any, value: Any) -> Iterator[bytes]:
    """A value's encoding, in which long bytes are pieces of their own."""
    if isinstance(kind, Schema):
        for field, item in zip(kind.fields, value, strict=True):
            yield from _pieces(field, item)
    elif type(kind) is Array and value:
        yield Int32.encode(len(value))
        for item in value:
            yield from _pieces(kind.array_of, item)
    elif kind is Bytes and value:
        yield Int32.encode(len(value))
        yield value
    else:
        yield kind.encode(value)


def _encode(request: Any) -> bytes:
    return b"".join(_pieces(request.SCHEMA, [getattr(request, name) for name in request.SCHEMA.names]))


def use_connections(kind: type[DirectConnection]) -> None:
    """For every aiokafka client in the process. aiokafka has no option for the class of its connections."""
    aiokafka.conn.AIOKafkaConnection, aiokafka.conn.AIOKafkaProtocol = kind, _ResponseProtocol
    RequestStruct.encode = _encode
