"""CPU time to decode each message format, with no broker: `python -m benchmarks.decoding`."""

import asyncio
import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import TypeAdapter

from benchmarks.encoders import ENCODERS, source_format
from offkilter.agents.formats.base import Format
from offkilter.agents.formats.choice import AnyFormat
from offkilter.models.kernel import Ints

DEVICES = 2000
ROUNDS = 10
START = 1_798_761_600_000_000


@dataclass
class Keyless:
    values: list[bytes]
    timestamps: Ints

    def key(self, position: int) -> None:
        return None

    def headers(self, position: int) -> Sequence[tuple[str, bytes]]:
        return ()


async def micros_a_reading(format: Format, metrics: int) -> float:
    values = {f"metric_{number}": 21.375 + number for number in range(metrics)}
    encode = ENCODERS[format.name]
    bodies = [body for n in range(DEVICES) for body in encode(f"pump-{n}", values, START + n * 1000)]
    messages, least = Keyless(bodies, np.zeros(len(bodies), np.int64)), float("inf")
    for _ in range(ROUNDS):
        started = time.process_time()
        decoded = await format.decode(messages, "UTC")
        least = min(least, time.process_time() - started)
        if len(decoded.series) != DEVICES * metrics:
            raise RuntimeError(f"{format.name} lost readings: {decoded.rejected[:1]}")
    return least / (DEVICES * metrics) * 1e6


def main() -> None:
    gc.disable()  # the worker collects seldom
    print("| Format | µs a reading, 1 metric a device | 10 metrics |\n|---|---|---|")
    for name in ENCODERS:
        with source_format(name) as options:
            format: Format = TypeAdapter(AnyFormat).validate_python(options)
            one, ten = (asyncio.run(micros_a_reading(format, metrics)) for metrics in (1, 10))
        print(f"| {name} | {one:.2f} | {ten:.2f} |")


if __name__ == "__main__":
    main()
