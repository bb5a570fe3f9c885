from datetime import UTC, datetime
from itertools import count, islice
from random import Random

import msgspec
import numpy as np
import pytest

from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.schemas import frames
from offkilter.agents.schemas.controls import Control
from offkilter.agents.schemas.packed_keys import KeyList, PackedKeys
from offkilter.agents.schemas.readings import pack_series
from offkilter.models.options import MINUTE
from tests.agents.frames import readings_in


def test_frames_are_split_to_fit_and_carry_only_their_own_keys():
    keys = [pack_series((f"device-{n}", "level", (("note", "x" * 500),))) for n in range(1000)]
    rows = np.zeros(3000, frames.ROW)
    rows["key"], rows["time"] = np.arange(3000) * 7 % 500, np.arange(3000)
    encoded = list(frames.encode_frames([], KeyList(keys), rows, np.zeros(len(keys), np.int32), 20_000))
    assert max(map(len, encoded)) <= 20_000
    found = [
        (r.keys[key], time)
        for r in map(readings_in, encoded)
        for key, time in zip(r.index, r.time, strict=True)
    ]
    assert found == [(keys[n * 7 % 500], n) for n in range(3000)]


@pytest.mark.parametrize(("number", "size"), [(0, 0), (15, 7), (16, 255), (3, 256), (2, 70_000), (70_000, 9)])
def test_keys_of_any_number_and_length_are_told_apart_by_their_digests(number, size):
    keys = [b"%0*d" % (size, n) for n in range(number)]
    read = frames.decode(frames.encode(frames.Frame([], keys * 2, b""))).keys
    assert list(read) == keys * 2
    digests = read.digests.tolist()
    assert digests[:number] == digests[number:]
    assert len(set(digests)) == number


def test_damaged_keys_are_refused_exactly_when_msgspec_refuses_them():
    random, whole = Random(0), msgspec.msgpack.encode([b"", b"a", b"b" * 20, b"c" * 300])
    read = 0
    for _ in range(5000):
        data = bytearray(whole[: random.choice([len(whole), random.randrange(len(whole))])])
        for _ in range(random.randrange(3) if data else 0):
            data[random.randrange(min(len(data), 32))] = random.choice(
                b"\0\1\x90\x93\xc4\xc5\xc6\xdc\xdd\xff"
            )
        try:
            expected = msgspec.msgpack.decode(data, type=list[bytes])
        except ValueError:
            with pytest.raises(ValueError, match="not an array of bytes"):
                PackedKeys.read(msgspec.Raw(bytes(data)))
        else:
            assert len(PackedKeys.read(msgspec.Raw(bytes(data)))) == len(expected)
            read += 1
    assert 100 < read < 4900


def test_keys_that_an_engine_knows_by_digest_follow_new_labels_and_reused_rows():
    engine, minutes = Engine(EngineSettings(rules=[{"scorers": "zscore"}])), count()

    def send(*series):
        for minute in islice(minutes, 3):
            rows = np.zeros(len(series), frames.ROW)
            rows["key"], rows["time"] = np.arange(len(series)), 1_800_000_000_000_000 + minute * MINUTE
            frame = frames.Frame([], list(map(pack_series, series)), rows.tobytes())
            engine.process(readings_in(frames.encode(frame)))

    north, south, other = ("a", "m", (("at", "north"),)), ("a", "m", (("at", "south"),)), ("b", "m", ())
    for series in north, south, north:
        send(series)
        assert engine.series == [series]
    engine.control(Control(id="1", action="retire", time=datetime.now(UTC), device="a"))
    send(other)
    send(north, other)
    assert engine.series == [other, north]
    assert [engine.describe(device, "m").readings for device in "ab"] == [3, 6]
