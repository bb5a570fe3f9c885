import json
from pathlib import Path
from typing import get_args

import msgspec
import pytest
import yaml
from jsonschema import Draft202012Validator

from offkilter.app.cli.commands.schema import Subject, schema
from offkilter.app.json_schemas import RECORDS, schema_of
from tests.agents.alerts.simulation import Simulation
from tests.agents.engine.aggregation.fleets import SURVEILLANCE, regions, replay
from tests.plugins import installed

EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*/*.yaml"))


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    source = (Path(__file__).parents[2] / "examples/custom-scorer/rolling_median.py").read_text("utf-8")
    entry_points = {"offkilter.scorers": {"median": "Median"}}
    with installed(tmp_path_factory.mktemp("plugins"), "rolling_median", source, entry_points):
        return Draft202012Validator(schema_of("config"))


def test_the_command_prints_a_valid_schema_of_each_subject(capsys):
    assert set(get_args(Subject)) == {"config", *RECORDS}
    for subject in get_args(Subject):
        schema(subject)
        Draft202012Validator.check_schema(json.loads(capsys.readouterr().out))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_example_fits(config, example):
    config.validate(yaml.safe_load(example.read_text("utf-8")))


def test_short_forms_fit(config):
    sources = [{"topic": "a", "format": "influx-line", "start": "7d", "lateness": 30}]
    rules = [{"match": {"labels": {"floor": 2}}, "scorers": ["zscore"]}, {"scorers": {"arima": None}}]
    config.validate({"sources": sources, "rules": rules, "files": {"missing": -200}})


@pytest.mark.parametrize(
    "wrong",
    [
        {"brokers": "a"},
        {"forget_after": "a week"},
        {"sources": [{"topic": "a", "format": "xml"}]},
        {"rules": [{"scorers": ["zscores"]}]},
        {"rules": [{"scorers": {"zscore": {"windows": 5}}}]},
    ],
)
def test_a_mistake_does_not_fit(config, wrong):
    assert not config.is_valid(wrong)


def test_the_records_of_a_run_fit():
    validator = Draft202012Validator(schema_of("anomaly"))
    records = json.loads(msgspec.json.encode(replay(SURVEILLANCE, regions())[0]))
    assert records and all(map(validator.is_valid, records))
    assert not validator.is_valid(records[0] | {"status": "done"})


def test_the_records_of_a_situation_fit():
    sim = Simulation({})
    sim.enrol({f"d{number}": {"site": "north"} for number in range(10)})
    for devices, seq, status in (range(8), 0, "open"), (range(8, 10), 0, "open"), (range(10), 1, "closed"):
        for number in devices:
            sim.publish(f"d{number}", seq, status)
        sim.run(120)
    validator = Draft202012Validator(schema_of("situation"))
    records = json.loads(msgspec.json.encode(sim.situations))
    assert [record["status"] for record in records] == ["open", "update", "closed"]
    assert all(map(validator.is_valid, records))
    assert not validator.is_valid(records[0] | {"devices": "many"})
