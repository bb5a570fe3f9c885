"""The formats whose tags name the series, and those whose names are their own."""

import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from tests.agents.formats.decoding import NOON, SENT, decode, make_format, readings, reason

TAGS = st.dictionaries(
    st.text("a,=\\", min_size=1, max_size=3), st.text("a,=\\", min_size=1, max_size=4), max_size=2
)


@given(st.lists(TAGS, min_size=20, max_size=40))
def test_different_tags_never_give_one_series(tag_sets):
    for format in map(make_format, ["influx-line", {"name": "influx-line", "device_tags": "a"}]):
        names = {format.series(tags, "cpu")[0][:2] for tags in tag_sets}
        assert len(names) == len({frozenset(tags.items()) for tags in tag_sets})


def test_chosen_tags_name_the_device_and_the_others_stay_apart():
    options = {"name": "influx-line", "device_tags": "host", "drop_tags": ["pid"]}
    decoded = decode(
        options, b"cpu,pid=9,host=gw,core=0 idle=1\ncpu,host=gw,core=1 idle=2\nmem,host=gw used=3"
    )
    assert decoded.series == [
        ("gw", "cpu.idle{core=0}", (("core", "0"), ("host", "gw"))),
        ("gw", "cpu.idle{core=1}", (("core", "1"), ("host", "gw"))),
        ("gw", "mem.used", (("host", "gw"),)),
    ]


def test_too_many_tags_are_rejected_with_the_remedy():
    tags = ",".join(f"t{number}=1" for number in range(65))
    assert "drop_tags" in reason("influx-line", f"cpu,{tags} idle=1".encode())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (b"cpu idle=1 1768478400", [("cpu", "cpu.idle", NOON, 1)]),
        (b'# a="\n\ncpu  idle=F  1768478400000\r\n', [("cpu", "cpu.idle", NOON, 0)]),
        (b'my\\ cpu,a="b" s="x\ny z=\\"1\\\\",id\\=le=-2i', [('a="b"', "my cpu.id=le", SENT, -2)]),
        (b'log message="only text"', []),
    ],
)
def test_line_protocol(line, expected):
    assert readings("influx-line", line) == expected


@pytest.mark.parametrize(
    "line", [b"cpu", b"cpu,a idle=1", b"cpu idle=", b"cpu idle=1.5i", b"cpu a=1 2 3", b'cpu a="x']
)
def test_one_bad_line_rejects_its_whole_message(line):
    assert "influx-line" in reason("influx-line", b"mem used=1\n" + line)


def test_otlp_reads_the_same_from_json_as_from_protobuf():
    def attribute(key, **value):
        return {"key": key, "value": value}

    time = {"timeUnixNano": str(NOON * 1000)}
    own = [
        attribute("zone", stringValue="b"),
        attribute("up", boolValue=False),
        attribute("port", intValue="80"),
    ]
    metrics = [
        {"name": "load", "gauge": {"dataPoints": [{"asDouble": 0.0, "attributes": own, **time}]}},
        {"name": "latency", "histogram": {"dataPoints": [{"count": "4", "sum": 2.5, **time}]}},
    ]
    listed = attribute("ips", arrayValue={"values": [{"stringValue": "x"}, {"doubleValue": 1.5}]})
    resource = {"attributes": [attribute("zone", stringValue="a"), listed]}
    request = {"resourceMetrics": [{"resource": resource, "scopeMetrics": [{"metrics": metrics}]}]}
    binary = ParseDict(request, ExportMetricsServiceRequest()).SerializeToString()
    assert readings("otlp-json", request) == readings("otlp-proto", binary)
    assert readings("otlp-json", request) == [
        ("ips=[x 1.5],port=80,resource.zone=a,up=false,zone=b", "load", NOON, 0),
        ("ips=[x 1.5],zone=a", "latency.count", NOON, 4),
        ("ips=[x 1.5],zone=a", "latency.sum", NOON, 2.5),
    ]


def test_senml_sums_booleans_and_records_that_differ_only_in_unit():
    pack = [
        {"bn": "urn:dev:ow:10e2:", "bt": 1768478400, "bu": "%RH", "bs": 100},
        {"v": 20},
        {"u": "lat", "v": 60.07},
        {"n": "energy", "s": 5},
        {"n": "open", "vb": False},
    ]
    found = {
        metric: value
        for device, metric, _, value in readings("senml-json", pack)
        if device == "urn:dev:ow:10e2"
    }
    assert found == {"value": 20, "value{unit=lat}": 60.07, "energy.sum": 105, "open": 0}
    assert "version" in reason("senml-json", [{"bver": 11, "n": "a", "v": 1}])


def test_home_assistant_states():
    states = [{"entity_id": "sensor.a", "state": state} for state in ("on", "sunny", "unavailable", "-1.5")]
    assert str(decode("home-assistant", *states).value.tolist()) == "[1.0, nan, -1.5]"


def test_an_uplink_that_was_not_decoded_says_what_is_missing():
    event = {"end_device_ids": {"device_id": "soil-7"}}
    assert readings("ttn-uplink", event | {"join_accept": {}}) == []
    assert "payload formatter" in reason("ttn-uplink", event | {"uplink_message": {"frm_payload": "AF8f"}})
