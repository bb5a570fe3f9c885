"""Opens a file or standard input, and tells its format by what it starts with."""

import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from offkilter.app.files.delimited import delimited_tables
from offkilter.app.files.settings import FileOptions
from offkilter.app.files.structured import json_tables, parquet_tables
from offkilter.app.files.table import CHUNK_CHARACTERS, Table, clean_name
from offkilter.models.errors import OffkilterError

_ENDINGS = (
    ".gz",
    ".csv",
    ".tsv",
    ".tab",
    ".txt",
    ".dat",
    ".log",
    ".jsonl",
    ".ndjson",
    ".json",
    ".parquet",
    ".pq",
)


def device_name(path: Path) -> str:
    """`pump-7.v2.csv.gz` is the device `pump-7.v2`."""
    while path.suffix.lower() in _ENDINGS:
        path = path.with_suffix("")
    return "stdin" if str(path) == "-" else clean_name(os.fsencode(path.name).decode(errors="replace"))


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """A file that can be read twice. A pipe is copied first."""
    with ExitStack() as stack:
        file = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        yield file if file.seekable() and file is not sys.stdin.buffer else stack.enter_context(_copied(file))


@contextmanager
def _copied(stream: IO[bytes] | gzip.GzipFile) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def tables(file: IO[bytes], options: FileOptions) -> Iterator[tuple[Table, float]]:
    """Each with the share of the file that has been read."""
    size = file.seek(0, io.SEEK_END)
    try:
        stream = gzip.GzipFile(fileobj=file, mode="rb") if _start(file).startswith(b"\x1f\x8b") else file
        start = _start(stream)
        if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise OffkilterError("it is a workbook or a zip archive; save or unpack it as CSV")
        if start == b"PAR1":
            with ExitStack() as stack:
                yield from parquet_tables(file if stream is file else stack.enter_context(_copied(stream)))
        else:
            yield from ((table, file.tell() / size) for table in _text_tables(stream, options))
    except UnicodeError:
        encoding = options.encoding.removesuffix("-sig")
        raise OffkilterError(
            f"it is not {encoding} text; give its --encoding, such as cp1252 or utf-16"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise OffkilterError(f"its gzip data is damaged or cut short: {error}") from None


def _start(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    stream.seek(0)
    start = stream.read(4)
    stream.seek(0)
    return start


def _text_tables(stream: IO[bytes] | gzip.GzipFile, options: FileOptions) -> Iterator[Table]:
    text = io.TextIOWrapper(stream, options.encoding)
    try:
        lines = text.readlines(CHUNK_CHARACTERS)
        first = next(
            (line.strip() for line in lines if line.strip() and not line.startswith(("#", "//"))), ""
        )
        if first.startswith(("{", "[{")) or first == "[":
            yield from json_tables(lines, text)
        else:
            yield from delimited_tables(lines, text, options)
    finally:
        if not text.closed:
            text.detach()  # or it would close the file
