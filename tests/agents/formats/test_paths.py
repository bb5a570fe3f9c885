"""The formats that are read by paths: nested JSON, Kafka Connect and Avro."""

import base64
import io
import json
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest
from pydantic import ValidationError

from offkilter.agents.formats import registry as registry_module
from offkilter.models.errors import OffkilterError
from tests.agents.formats.decoding import NOON, SENT, decode, make_format, readings, reason
from tests.agents.formats.samples import registry

PLACE = {"type": "record", "name": "Place", "fields": [{"name": "site", "type": "string"}]}
READING = {
    "type": "record",
    "name": "Reading",
    "fields": [
        {"name": "place", "type": "Place"},
        {"name": "taken", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "temp", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}},
    ],
}
REPLIES = {
    "/schemas/ids/7": {"schema": json.dumps(READING), "references": [{"subject": "place", "version": 1}]},
    "/subjects/place/versions/1": {"schema": json.dumps(PLACE)},
    "/schemas/ids/8": {"schema": "message A {}", "schemaType": "PROTOBUF"},
}
EXPECTED = [("north", "temp", NOON, -18.25)]


def test_paths_name_the_device_the_time_the_values_and_the_labels():
    options = {
        "name": "nested-json",
        "device": ["$key", "meta.ids.0"],
        "time": "meta.at",
        "labels": "meta.floor",
    }
    body = {
        "meta": {"ids": [7], "at": "1768478400", "floor": 2},
        "data": {"temp": 1, "mode": "eco"},
        "rssi": "-70",
    }
    assert decode(options, body, key=b"hall").series == [("hall/7", "data.temp", (("meta.floor", "2"),))]
    assert readings(options | {"values": "data"}, body, key=b"hall") == [("hall/7", "temp", NOON, 1)]
    chosen = readings(options | {"values": ["rssi", "data", "absent"]}, body, key=b"hall")
    assert [(metric, value) for _, metric, _, value in chosen] == [("rssi", -70), ("data.temp", 1)]


@pytest.mark.parametrize(("values", "body"), [("tmep", {"temp": 1}), ((), {"type": "temp", "value": "n/a"})])
def test_a_record_with_no_value_where_one_is_looked_for_is_rejected(values, body):
    assert "no number" in reason({"name": "nested-json", "values": values}, body, key=b"hall")


def test_records_of_one_value_each_are_not_merged():
    bodies = [{"sensor_id": 4, "type": kind, "value": "1.5"} for kind in ("temp", "flow")]
    assert readings("nested-json", bodies) == [("4", "temp", SENT, 1.5), ("4", "flow", SENT, 1.5)]


def test_the_messages_of_a_zigbee_bridge_are_passed_over():
    assert readings("nested-json", {"version": 1}, key=b"zigbee2mqtt/bridge/info") == []


@pytest.mark.parametrize(
    ("options", "body", "cause"),
    [
        ({}, {"temp": 1}, "no key"),
        ({"device": "id"}, {"temp": 1}, "`id`"),
        ({"time": "at"}, {"device": "a", "temp": 1}, "`at`"),
        ({}, {"device": "a", "time": "01/02/2026", "temp": 1}, "`time`"),
        ({}, {"device": "a", "temp": "1.5"}, "no number"),
        ({}, {"device": "a", "temp": json.loads("[" * 17 + "1" + "]" * 17)}, "16 levels"),
    ],
)
def test_a_rejection_names_its_cause(options, body, cause):
    assert cause in reason({"name": "nested-json", **options}, body)


def test_connect_decimals_dates_and_timestamps_at_any_depth():
    def field(name, logical, **rest):
        return {"field": name, "name": f"org.apache.kafka.connect.data.{logical}", **rest}

    decimal = field("temp", "Decimal", parameters={"scale": "3"})
    schema = {
        "fields": [field("taken", "Timestamp"), field("made", "Date"), {"field": "in", "fields": [decimal]}]
    }
    payload = {
        "host": "a",
        "taken": NOON // 1000,
        "made": 20000,
        "in": {"temp": base64.b64encode(b"\x30\x39").decode()},
    }
    assert readings("connect-json", {"schema": schema, "payload": payload}) == [
        ("a", "in.temp", NOON, 12.345)
    ]


@pytest.mark.parametrize(
    ("values", "payload", "metrics"),
    [
        ((), {"temp": 1, "flow": None}, ["temp"]),
        (["temp", "flow"], {"temp": 1, "flow": None}, ["temp", "flow"]),
        ((), {"type": "temp", "value": None}, ["temp"]),
    ],
)
def test_with_a_schema_a_null_is_missing_only_where_a_value_is_due(values, payload, metrics):
    body = {"schema": None, "payload": {"host": "a", "comment": None, **payload}}
    found = readings({"name": "connect-json", "values": values}, body)
    assert [metric for _, metric, _, _ in found] == metrics


def avro_body():
    named, stream = {}, io.BytesIO()
    fastavro.parse_schema(PLACE, named)
    record = {
        "place": {"site": "north"},
        "taken": datetime(2026, 1, 15, 12, tzinfo=UTC),
        "temp": Decimal("-18.25"),
    }
    fastavro.schemaless_writer(stream, fastavro.parse_schema(READING, named), record)
    return stream.getvalue()


def avro(url, **more):
    return {"name": "confluent-avro", "device": "place.site", "registry": {"url": url, **more}}


def answer(path, headers):
    return (200, REPLIES[path]) if path in REPLIES else (404, {"error_code": 40403})


def test_avro_asks_once_for_a_schema_and_its_references_with_its_credentials():
    asked = []

    def recording(path, headers):
        asked.append((path, headers["Authorization"]))
        return answer(path, headers)

    with registry(recording) as url:
        bodies = [b"\0\0\0\0\x07" + avro_body()] * 3
        assert readings(avro(url, username="reader", password="pw"), *bodies) == EXPECTED * 3
    assert asked == [
        ("/schemas/ids/7", "Basic cmVhZGVyOnB3"),
        ("/subjects/place/versions/1", "Basic cmVhZGVyOnB3"),
    ]


@pytest.mark.parametrize(("unit", "micros"), [("millis", 1000), ("micros", 1)])
def test_avro_keeps_the_unit_of_a_timestamp_whatever_its_size(unit, micros):
    stamp = {"type": "long", "logicalType": f"timestamp-{unit}"}
    fields = [{"name": "ts", "type": stamp}, {"name": "temp", "type": "double"}]
    schema = {"type": "record", "name": "Sample", "fields": fields}
    counts, bodies = [NOON // micros + 7, 5000, -5000, 10**18 // micros], []
    for count in counts:
        fastavro.schemaless_writer(stream := io.BytesIO(), schema, {"ts": count, "temp": 1.0})
        bodies.append(b"\0\0\0\0\x07" + stream.getvalue())
    with registry(lambda *_: (200, {"schema": json.dumps(schema)})) as url:
        decoded = decode({"name": "confluent-avro", "registry": url}, *bodies, key=b"hall")
    assert decoded.time.tolist() == [count * micros for count in counts[:3]]
    assert [position for position, _ in decoded.rejected] == [3]


def test_a_missing_file_of_certificates_is_named(tmp_path):
    with registry(answer) as url, pytest.raises(OffkilterError, match="No such file"):
        secured = avro(url.replace("http:", "https:"), ca_file=str(tmp_path / "ca.pem"))
        decode(secured, b"\0\0\0\0\x07" + avro_body())


def test_avro_finds_the_schema_id_in_a_header():
    guid = uuid.UUID(int=5)
    with registry(lambda path, headers: answer(path.replace(f"guids/{guid}", "ids/7"), headers)) as url:
        assert (
            readings(avro(url), avro_body(), headers=[("__value_schema_id", b"\x01" + guid.bytes)])
            == EXPECTED
        )


def test_avro_rejects_what_the_registry_cannot_explain():
    with registry(answer) as url:
        assert "no schemas/ids/9" in reason(avro(url), b"\0\0\0\0\x09" + avro_body())
        assert "PROTOBUF" in reason(avro(url), b"\0\0\0\0\x08" + avro_body())
        assert "past the end" in reason(avro(url), b"\0\0\0\0\x07" + avro_body() + b"\0")


def test_avro_waits_out_an_outage_of_the_registry():
    failures = [(503, {}), (429, {})]
    with registry(lambda *request: failures.pop() if failures else answer(*request)) as url:
        assert readings(avro(url), b"\0\0\0\0\x07" + avro_body()) == EXPECTED


@pytest.mark.parametrize(("status", "cause"), [(401, "`password`"), (404, "`url`"), (500, "out of reach")])
def test_a_registry_that_is_no_use_stops_the_worker_and_rejects_nothing(monkeypatch, status, cause):
    monkeypatch.setattr(registry_module, "PATIENCE", 0.0)
    with registry(lambda *_: (status, "no")) as url, pytest.raises(OffkilterError, match=cause) as raised:
        decode(avro(url, username="reader", password="hunter2"), b"\0\0\0\0\x07" + avro_body())
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("user", ["reader", ""])
def test_credentials_in_the_url_are_refused_and_not_shown(user):
    with pytest.raises(ValidationError, match="`username` and `password`") as raised:
        make_format(avro(f"https://{user}:hunter2@registry"))
    assert "hunter2" not in str(raised.value.errors(include_input=False))
