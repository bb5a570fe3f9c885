"""How a partition's state is stored in the state topic: as numbered parts. A stored format.

A checkpoint counts only if all its parts are there. Each has keys of its own, so writing one never overwrites
the previous one, which is deleted afterwards.
"""

import secrets
from collections.abc import Iterable, Iterator
from typing import Any

import cramjam
import msgspec

from offkilter.agents.schemas.versions import Versioned, decoder
from offkilter.agents.score.processor import PartitionProcessor
from offkilter.agents.score.rule_sets import EngineFactory

PART_BYTES = 880_000
_ACCELERATION = 16  # of LZ4: it takes 40% less time than the default, and the result is 15% larger


class CheckpointPart(Versioned):
    """One record of a checkpoint. A piece, which is the head or an engine's shard, may take several."""

    checkpoint: str
    number: int
    data: bytes
    """All or some of one piece, compressed as an LZ4 block that starts with its size."""
    ends_piece: bool
    last: bool


_read_part = decoder(CheckpointPart, "a checkpoint")


class CheckpointEncoder:
    """Turns the pieces of one checkpoint into keys and values. It holds one back, to mark the last."""

    def __init__(self) -> None:
        self._checkpoint, self._number = secrets.token_hex(8), 0
        self._held = memoryview(b"")

    def add(self, piece: bytes) -> list[tuple[bytes, bytes]]:
        """Each piece is compressed as it comes, while it is still in the CPU's cache."""
        compressed = cramjam.lz4.compress_block(piece, mode="fast", acceleration=_ACCELERATION)
        data, self._held = self._held, memoryview(compressed)
        return list(self._parts(data, last=False))

    def finish(self) -> list[tuple[bytes, bytes]]:
        return list(self._parts(self._held, last=True))

    def _parts(self, data: memoryview, last: bool) -> Iterator[tuple[bytes, bytes]]:
        for start in range(0, len(data), PART_BYTES):
            ends = start + PART_BYTES >= len(data)
            chunk: Any = data[start : start + PART_BYTES]  # msgspec encodes the view as bytes, uncopied
            part = CheckpointPart(self._checkpoint, self._number, chunk, ends, ends and last)
            yield f"{self._checkpoint}/{self._number}".encode(), msgspec.msgpack.encode(part)
            self._number += 1


def to_parts(pieces: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values of a whole checkpoint."""
    encoder = CheckpointEncoder()
    for piece in pieces:
        yield from encoder.add(piece)
    yield from encoder.finish()


class _Assembly:
    """A checkpoint of which some parts have been read."""

    def __init__(self) -> None:
        self.processor: PartitionProcessor | None = None
        self.expected = 0
        self.piece: list[bytes] = []


class Restorer:
    """Rebuilds one partition from its parts. Each piece is loaded as it completes, so no copy is kept."""

    def __init__(self, engines: EngineFactory) -> None:
        self._engines = engines
        self._assemblies: dict[str, _Assembly] = {}

    def add(self, value: bytes) -> PartitionProcessor | None:
        """The processor that this part completes, if it does. Raises `ValueError` if the part is damaged."""
        part: CheckpointPart = _read_part(value)
        assembly = self._assemblies.get(part.checkpoint) or _Assembly()
        if part.number != assembly.expected:  # it was written twice, or compaction has removed one before it
            return None
        self._assemblies.pop(part.checkpoint, None)
        assembly.expected += 1
        assembly.piece.append(part.data)
        if part.ends_piece:
            try:
                piece = bytes(cramjam.lz4.decompress_block(b"".join(assembly.piece)))
            except cramjam.DecompressionError as error:
                raise ValueError(str(error)) from None
            assembly.piece = []
            if assembly.processor is None:
                assembly.processor = PartitionProcessor(self._engines, 0, piece)
            else:
                assembly.processor.engine.load(piece)
        if part.last:
            return assembly.processor
        # Two may be interleaved, if a worker that the group has dropped is still writing.
        self._assemblies = dict([*self._assemblies.items(), (part.checkpoint, assembly)][-2:])
        return None
