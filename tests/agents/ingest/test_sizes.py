"""Input just past each limit is refused without taking memory, and input within them fits further on."""

import json
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

from offkilter.agents.formats import limits
from offkilter.agents.ingest import catalog as catalogs
from offkilter.agents.ingest.catalog import Catalog
from offkilter.agents.kafka.producer import MAX_RECORD_BYTES
from offkilter.agents.memory_budget import MIB
from offkilter.agents.schemas.records import to_json
from tests.agents.engine.streams import noise, run, series, together
from tests.agents.ingest.test_framing import batch_of, frame


def message(device="pump", values=1, labels=None):
    body = {"device": device, "values": {f"m{n}": n for n in range(values)}, "labels": labels}
    return json.dumps(body, ensure_ascii=False).encode()


def labels_of(size, letter="x"):
    """64 labels that take `size` bytes."""
    lengths = np.diff(np.linspace(0, size - 64 * 2, 65).astype(int))
    return {f"{n:02}": letter * length for n, length in enumerate(lengths)}


@contextmanager
def at_most(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"device": "温" * 683}, "limit of 2048 bytes"),
        ({"labels": labels_of(limits.MAX_LABEL_BYTES + 1)}, "labels take 8193 bytes"),
        ({"labels": labels_of(64 * 2050, "温")}, "limit of 2048 bytes"),
        ({"values": 15_000, "labels": labels_of(64 * 2000)}, "labels take 128000 bytes"),
        ({"values": 1000, "labels": labels_of(64 * 2000)}, "labels take 128000 bytes"),
        ({"values": 2100, "labels": labels_of(8000)}, "limit of 16777216 bytes"),
    ],
    ids=["name", "labels", "wide labels", "15,000 values", "1,000 values", "all names"],
)
def test_a_message_past_a_limit_is_rejected_and_its_neighbours_are_not(body, cause):
    catalog = Catalog(1, "UTC")
    frame(catalog, batch_of([message("first")] * 2))  # loads the kernels
    batch = batch_of([message("before"), message(**body), message("after")])
    with at_most(16 * MIB):
        rows, [rejected] = frame(catalog, batch)
    assert [name[0] for name, _ in rows] == ["before", "after"]
    assert (rejected.reason, rejected.offset) == ("bad_name", 1)
    assert cause in rejected.detail


def test_the_largest_names_make_records_that_fit_kafka_three_times_over():
    """JSON takes six bytes for a control character. A joint incident lists the most names."""
    longest = "\1" * (limits.MAX_NAME_BYTES - 2)
    labels = tuple(labels_of(limits.MAX_LABEL_BYTES, "\1").items())
    names = [(f"{longest}id", f"{longest}{n:02}", labels) for n in range(12)]
    assert not any(map(limits.fault_in, names))
    load, fault = 10 * noise(1500, level=0), 8.0 * (np.arange(1500) >= 1480)
    readings = [
        series(load + noise(1500, n + 1) + fault * (n % 2), name=name) for n, name in enumerate(names)
    ]
    result = run(together(*readings))
    assert "joint" in {record.kind for record in result.anomalies}
    assert (
        max(len(to_json(each)) for each in result.anomalies + result.all("forecasts")) < MAX_RECORD_BYTES / 3
    )


@pytest.mark.parametrize("changing", ["labels", "device"])
def test_names_that_change_in_every_message_take_bounded_memory_and_lose_nothing(monkeypatch, changing):
    monkeypatch.setattr(catalogs, "_SPARE_BYTES", MIB)
    if changing == "device":
        monkeypatch.setattr(catalogs, "catalog_memory", lambda: MIB)
    names = [(f"pump-{n}" if changing == "device" else "pump", f"{n:01000}") for n in range(200)]
    catalog = Catalog(1, "UTC")
    rows, rejected = frame(catalog, batch_of([message(device, 50, {"id": label}) for device, label in names]))
    assert not rejected
    assert [name for name, _ in rows] == [
        (device, f"m{n}", (("id", label),)) for device, label in names for n in range(50)
    ]
    assert len(catalog.packed.pack(np.arange(len(catalog.packed), dtype=np.int32))) < 2 * MIB
