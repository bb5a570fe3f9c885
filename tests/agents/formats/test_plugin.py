"""A format in a user's own package, and the public checks that its tests would run."""

import doctest
import logging

import jsonschema
import pytest
from pydantic import ValidationError

from offkilter.agents.ingest.catalog import Catalog
from offkilter.agents.kafka.settings import Source
from offkilter.app.json_schemas import schema_of
from offkilter.app.testing import formats
from offkilter.app.testing.formats import check_format, decode
from offkilter.models.errors import OffkilterError
from tests.agents.formats.decoding import NOON, readings
from tests.agents.ingest.test_framing import batch_of, frame
from tests.plugins import installed

SOURCE = """
import sys
from dataclasses import replace

from offkilter.agents.formats.parser import Parser
from offkilter.models.errors import OffkilterError


class Graphite(Parser):
    separator: str = "."

    def parse(self, body, rows):
        for line in body.decode().splitlines():
            path, value, time = line.split()
            device, _, metric = path.rpartition(self.separator)
            rows.add([(device, metric, ())], [float(value)], float(time))


class Buggy(Graphite):
    def parse(self, body, rows):
        super().parse(b"lost.reading 1 1768478400" if b" " not in body else body, rows)
        series = ("a", "b", ())
        match body:
            case b"raises": {}["field"]
            case b"exits": sys.exit(1)
            case b"uneven": rows.add([series, series], [1.0], None)
            case b"halfway": rows.add((series if n else 1 / n for n in (1, 0)), [1.0, 2.0], None)
            case b"value": rows.add([series], ["warm"], None)
            case b"time": rows.add([series], [1.0], object())
            case b"name": rows.add([(7, "b", {})], [1.0], None)

    async def decode(self, messages, timezone):
        decoded = await super().decode(messages, timezone)
        if b"outage" in messages.values:
            raise OffkilterError("the service is down")
        if b"position" in messages.values:
            return replace(decoded, message=decoded.message + 100)
        return None if b"nothing" in messages.values else decoded


class Careless(Graphite):
    def parse(self, body, rows):
        rows.add([("a", "b", ())], [float(body.split()[1])], None)


class Counting(Graphite):
    def parse(self, body, rows):
        rows.add([("a", "b", ())], [rows.position], None)
"""
GOOD = b"pump-7.temp 21.5 1768478400"


@pytest.fixture(scope="module", autouse=True)
def package(tmp_path_factory):
    entry_points = {"offkilter.formats": {"graphite": "Graphite", "native": "Buggy"}}
    with installed(tmp_path_factory.mktemp("plugins"), "my_formats", SOURCE, entry_points):
        yield


@pytest.mark.parametrize("name", ["graphite", "my_formats:Graphite"])
def test_it_is_found_by_entry_point_or_by_class_and_takes_its_options(name):
    assert readings(name, GOOD) == [("pump-7", "temp", NOON, 21.5)]
    assert readings({"name": name, "separator": "-"}, GOOD) == [("pump", "7.temp", NOON, 21.5)]
    for format in name, {"name": name, "separator": "-"}:
        jsonschema.validate({"sources": [{"topic": "t", "format": format}]}, schema_of("config"))


def test_it_cannot_take_over_a_built_in_name():
    assert readings("native", {"device": "a", "metric": "b", "value": 1})


@pytest.mark.parametrize(
    ("format", "cause"),
    [
        ("graphit", "no format 'graphit'; choose from .*graphite, home-assistant"),
        ("my_formats:Absent", "cannot load the format"),
        ("json:JSONDecoder", "is not a format"),
        ({"name": "graphite", "seperator": "-"}, "format.seperator"),
        ({"separator": "-"}, "needs a `name`"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(format, cause):
    with pytest.raises(ValidationError, match=cause):
        Source(topic="t", format=format)


@pytest.mark.parametrize(
    "bug", [b"raises", b"exits", b"uneven", b"halfway", b"value", b"time", b"name", b"position", b"nothing"]
)
def test_a_bug_rejects_its_message_and_no_other(bug):
    source = Source(topic="t", format="my_formats:Buggy")
    batch = batch_of([GOOD, GOOD, GOOD, bug, GOOD])
    rows, [rejected] = frame(Catalog(1, "UTC"), batch, lambda each: source.format.decode(each, "UTC"), source)
    assert [(series, row["position"] >> 16, row["value"]) for series, row in rows] == [
        (("pump-7", "temp", ()), offset, 21.5) for offset in (0, 1, 2, 4)
    ]
    assert (rejected.reason, rejected.offset, rejected.original) == ("unreadable", 3, bug)
    assert "my_formats:Buggy: the format's code raised" in rejected.detail


def test_a_bug_is_logged_once_with_its_traceback(caplog, monkeypatch):
    monkeypatch.setattr("offkilter.agents.formats.rejection._logged_bugs", set())
    with caplog.at_level(logging.ERROR):
        assert len(decode("my_formats:Buggy", *[b"raises"] * 5).rejected) == 5
    [record] = caplog.records
    assert record.exc_info[0] is KeyError


def test_an_error_that_is_meant_to_stop_the_worker_does():
    with pytest.raises(OffkilterError, match="service is down"):
        decode("my_formats:Buggy", GOOD, b"outage")


def test_the_checks_pass_a_sound_format_and_say_what_is_wrong_with_another():
    check_format("graphite", GOOD)
    with pytest.raises(AssertionError, match=r"b'p' should be read, or raise ValueError: .* IndexError"):
        check_format("my_formats:Careless", GOOD)
    with pytest.raises(AssertionError, match="changes the readings of a good message"):
        check_format("my_formats:Counting", GOOD)


def test_the_examples_in_the_docstrings_run():
    failed, attempted = doctest.testmod(formats)
    assert attempted and not failed
