"""The simulated readings as finished Kafka record batches, which every runner is then sent.

A client library needs longer to produce a backlog than the fastest runners need to read it. So the batches
are built once, and written to the broker's socket as they are.
"""

import socket
import struct
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from aiokafka.record.default_records import DefaultRecordBatchBuilder

from benchmarks.encoders import ENCODERS
from offkilter.app.simulator.devices import SINGLE_METRIC
from offkilter.app.simulator.fleet import FAULT_STEPS, Fleet
from offkilter.models.options import MINUTE, SECOND

PARTITIONS = 8
REQUEST_MESSAGES = 10_000  # about 100 KB a partition, as a busy producer sends
KEPT_SERIES = 10_000
FAULT_RATE = 1 / 10_000  # a device a step: at any time one device in 200 has a fault

Report = tuple[bytes, Sequence[bytes]]
"""A device's key, and the messages that carry its readings of one step."""


@dataclass(frozen=True)
class Shape:
    series: int = 10_000
    metrics: int = 1
    """Of a device, and so of a message: 1 or 10."""
    format: str | None = None
    """A key of `ENCODERS`. Without one, the native format with times as numbers."""


@dataclass(frozen=True)
class Request:
    """One record batch for each partition that has messages."""

    batches: dict[int, bytes]
    readings: int


class Feed:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        devices = shape.series // shape.metrics
        self.fleet = Fleet(
            devices,
            kinds=SINGLE_METRIC if shape.metrics == 1 else ["turbine"],
            step=MINUTE if devices > 1 else SECOND,  # or a lone series would run into the future
            calm=0,
            fault_rate=FAULT_RATE,
            fault_kinds=[kind for kind in FAULT_STEPS if kind != "silent"],  # every step is equally long
            labels=False,
        )
        self._steps_at_once = max(10, REQUEST_MESSAGES // devices)
        self._unbuilt = self._reports()
        self._built: dict[int, Request] = {}
        self._next = 0
        # A wordy format's batch would be past the megabyte that a broker takes.
        self._request_reports = REQUEST_MESSAGES // (shape.metrics if shape.format else 1)
        self.request_readings = self._request_reports * shape.metrics

    def requests(self, start: int, stop: int) -> list[Request]:
        """These stretches of the stream, each of `request_readings`. A small fleet's can be had again."""
        for number in range(self._next, stop):
            self._built[number] = self._request(islice(self._unbuilt, self._request_reports))
        self._next = max(self._next, stop)
        fetch = self._built.get if self.shape.series <= KEPT_SERIES else self._built.pop
        return list(map(fetch, range(start, stop)))

    def singles(self, count: int) -> list[Request]:
        """The messages after the last stretch built, each in a request and batch of its own."""
        return [self._request([message]) for message in islice(self._unbuilt, count)]

    def _request(self, reports: Iterable[Report]) -> Request:
        builders = [DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 1 << 30) for _ in range(PARTITIONS)]
        counts = [0] * PARTITIONS
        now = int(time.time() * 1000)
        readings = 0
        for key, values in reports:
            partition = zlib.crc32(key) % PARTITIONS
            for value in values:
                builders[partition].append(counts[partition], now, key, value, [])
                counts[partition] += 1
            readings += self.shape.metrics
        batches = {n: bytes(builder.build()) for n, builder in enumerate(builders) if counts[n]}
        return Request(batches, readings)

    def _reports(self) -> Iterator[Report]:
        while self.shape.format is None:
            for key, value in self.fleet.messages(self._steps_at_once):
                yield key, (value,)
        encode = ENCODERS[self.shape.format]
        metrics = [metric for _, metric, _ in self.fleet.series]
        while True:
            times, values = self.fleet.grid(self._steps_at_once)
            for moment, row in zip(times.tolist(), values.tolist(), strict=True):
                reported = zip(metrics, row, strict=True)
                for device in self.fleet.devices:
                    yield device.encode(), encode(device, dict(islice(reported, self.shape.metrics)), moment)


class Sender:
    """Speaks version 3 of Kafka's Produce request to a single broker."""

    def __init__(self, broker: str, topic: str) -> None:
        host, port = broker.split(":")
        self._socket = socket.create_connection((host, int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")
        self._topic = struct.pack(">ih", 1, len(topic)) + topic.encode()
        self.readings = 0

    def send(self, *requests: Request) -> None:
        for request in requests:
            # API key, version, correlation id, no client id, no transaction, acks, timeout in ms
            parts = [struct.pack(">hhihhhi", 0, 3, 0, -1, -1, 1, 60_000), self._topic]
            parts.append(struct.pack(">i", len(request.batches)))
            for partition, batch in request.batches.items():
                parts += [struct.pack(">ii", partition, len(batch)), batch]
            self._socket.sendall(b"".join([struct.pack(">i", sum(map(len, parts))), *parts]))
            reply = self._replies.read(*struct.unpack(">i", self._replies.read(4)))
            for partition, error, _, _ in struct.iter_unpack(">ihqq", reply[8 + len(self._topic) : -4]):
                if error:
                    raise RuntimeError(f"Kafka refused the batch for partition {partition}: error {error}")
            self.readings += request.readings

    def close(self) -> None:
        self._replies.close()
        self._socket.close()
