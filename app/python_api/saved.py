"""The file that `Detector.save` writes. A stored format: every release reads those of all earlier ones.

It is the line `offkilter detector`, the SHA-256 of the rest, and a MessagePack map. The map holds the same
shards as a worker's checkpoint, which have versions and migrations of their own. Loading runs no code.
"""

import hashlib
from pathlib import Path

import msgspec

from offkilter.app.files.writing import replacing
from offkilter.models.errors import OffkilterError

VERSION = 1
_SIGNATURE = b"offkilter detector\n"
_DIGEST_BYTES = 32


class _Versioned(msgspec.Struct):
    version: int


class SavedDetector(_Versioned):
    """What a detector has learnt. Its configuration is left out, since that may hold secrets."""

    configured: bool
    """Whether it had a configuration, which must then be given again."""
    shards: list[bytes]


def write_saved(path: Path, saved: SavedDetector) -> None:
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(len(_SIGNATURE)) != _SIGNATURE:
                raise OffkilterError(f"{path}: it exists, and is not a saved detector; choose another name")
    content = msgspec.msgpack.encode(saved)
    with replacing(path) as file:
        file.writelines((_SIGNATURE, hashlib.sha256(content).digest(), content))


def read_saved(path: Path) -> SavedDetector:
    with path.open("rb") as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            raise OffkilterError(f"{path}: it is not a saved detector")
        digest, content = file.read(_DIGEST_BYTES), file.read()
    if hashlib.sha256(content).digest() != digest:
        raise OffkilterError(f"{path}: it is damaged or cut short")
    try:
        if (version := msgspec.msgpack.decode(content, type=_Versioned).version) > VERSION:
            raise OffkilterError(f"{path}: it has version {version}, and this release reads up to {VERSION}")
        return msgspec.msgpack.decode(content, type=SavedDetector)
    except msgspec.DecodeError as error:
        raise OffkilterError(f"{path}: it is damaged: {error}") from None
