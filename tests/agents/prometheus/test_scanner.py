"""The scanner against the protobuf library, on requests that are damaged at random."""

import random
import struct
import sys

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from offkilter.agents.digests import DigestTable
from offkilter.agents.prometheus import scanner
from offkilter.agents.prometheus.messages import request_class
from offkilter.agents.prometheus.scanner import TooLargeError, scan
from tests.agents.prometheus.senders import STALE, field, message, node, varint

ROUNDS = 15_000
SERIES = [
    (node("up"), [(1_798_761_600_000, 1.0), (-1, STALE)]),
    (node("node_cpu_seconds_total", cpu="0", mode="idle"), [(0, 0.0)]),
    (node("up", "db-2:9100"), []),
]


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        piece = chance.choice(
            [chance.randbytes(1), b"", b"\xff" * 9 + b"\x01", varint(chance.getrandbits(33))]
        )
        data[at : at + chance.choice([len(piece), len(piece), 0, 1, len(data)])] = piece
    return bytes(data)


def meaning(request, series, version):
    if version == 1:
        return tuple((label.name, label.value) for label in series.labels)
    symbols = dict(enumerate(request.symbols))
    return *map(symbols.get, series.labels_refs), series.metadata.type


@pytest.mark.parametrize("version", [1, 2])
def test_it_reads_what_the_library_reads_and_nothing_past_the_end(version):
    chance, meanings, compared = random.Random(version), {}, 0
    unknown_fields = field(9, "x") + b"\x55abcd" + b"\x59abcdefgh" + b"\x60\x81\x01"
    sound = message(version, SERIES, {"up": "gauge"}, unknown_fields)
    for _ in range(ROUNDS):
        data = damaged(sound, chance)
        try:
            request = request_class(version).FromString(data)
        except DecodeError:
            request = None
        try:
            scanned = scan(data, version)
        except ValueError:
            # The library also skips groups, which are not part of proto3.
            assert request is None or has_group(request)
            continue
        if (
            request is None
        ):  # the damage is within labels or metadata, which the library reads when they are new
            continue
        compared += 1
        assert scanned.samples.tolist() == [
            (at, each.timestamp, *struct.unpack("<Q", struct.pack("<d", each.value)))
            for at, series in enumerate(request.timeseries)
            for each in series.samples
        ]
        for digest, series in zip(scanned.digests.tolist(), request.timeseries, strict=True):
            assert meanings.setdefault(digest, own := meaning(request, series, version)) == own
    assert compared > ROUNDS / 10


def has_group(parsed):
    parts = [
        each
        for descriptor, value in parsed.ListFields()
        if descriptor.message_type
        for each in (value if hasattr(value, "append") else [value])
    ]
    return any(each.wire_type == 3 for each in UnknownFieldSet(parsed)) or any(map(has_group, parts))


@pytest.mark.parametrize("version", [1, 2])
def test_no_index_is_out_of_bounds(version, monkeypatch):
    """As plain Python, where NumPy checks every index that the compiled kernels take on trust."""
    for module in scanner, sys.modules[DigestTable.__module__]:
        for name, value in list(vars(module).items()):
            if hasattr(value, "py_func"):
                monkeypatch.setattr(module, name, value.py_func)
    plain = scanner._scan

    def with_fields_as_attributes(*arguments):
        return plain(
            *(each.view(np.recarray) if np.asarray(each).dtype.names else each for each in arguments)
        )

    monkeypatch.setattr(scanner, "_scan", with_fields_as_attributes)
    chance, sound, refused = random.Random(version), message(version, SERIES), 0
    with np.errstate(over="ignore"):
        for data in [
            *(sound[:end] for end in range(len(sound))),
            *(damaged(sound, chance) for _ in range(400)),
        ]:
            try:
                scan(data, version)
            except ValueError as error:
                refused += "not a protobuf message" in str(error)
    assert refused > 300


def test_a_series_keeps_its_digest_when_the_symbols_are_in_another_order():
    forward, backward = (scan(message(2, order), 2).digests.tolist() for order in (SERIES, SERIES[::-1]))
    assert forward == backward[::-1]
    assert len(set(forward)) == 3


def test_the_table_tells_many_like_series_apart_as_it_grows():
    series = [(node("m", f"host-{n // 100}", cpu=str(n % 100)), []) for n in range(5000)]
    digests, table = scan(message(1, series), 1).digests, DigestTable()
    for start in range(0, 4000, 500):
        table.put(digests[start : start + 500], np.arange(start, start + 500, dtype=np.int32))
    assert table.get(digests).tolist() == [*range(4000), *[-1] * 1000]


@pytest.mark.parametrize(
    ("version", "data"),
    [(1, field(1) * 100_001), (1, field(1, field(2) * 500_001)), (2, field(4) * 500_001)],
    ids=["series", "samples", "symbols"],
)
def test_too_many_are_refused(version, data):
    with pytest.raises(TooLargeError):
        scan(data, version)
