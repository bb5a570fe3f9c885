import json

import pytest
from jsonschema import Draft7Validator

from deploy.programs import npm_package
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.schemas.records import to_json
from offkilter.app.asyncapi import asyncapi_document
from offkilter.app.cli.commands.asyncapi import asyncapi
from offkilter.app.json_schemas import RECORDS
from tests.agents.alerts.test_situations import power_cut
from tests.agents.engine.streams import noise, run

SOURCES = [{"topic": "own"}, {"pattern": "metrics-.*", "format": "influx-line"}]
SECURED = ClusterSettings(
    name="plant", broker="a:9093,b:9093", security={"tls": True}, sources=SOURCES, topics={"alerts": "sent"}
)


def test_the_command_prints_what_asyncapis_own_schema_accepts(capsys):
    file = npm_package("@asyncapi/specs@6.11.1") / "schemas/3.0.0-without-$id.json"
    validator = Draft7Validator(json.loads(file.read_text("utf-8")))
    asyncapi()
    document = json.loads(capsys.readouterr().out)
    for each in document, asyncapi_document(SECURED):
        validator.validate(each)
    document["operations"]["anomalies"]["action"] = "publish"
    assert not validator.is_valid(document)


def test_it_has_every_record_under_the_configured_names():
    document = asyncapi_document(SECURED)
    channels = {each["address"]: [*each.get("messages", ())] for each in document["channels"].values()}
    assert {record for records in channels.values() for record in records} == set(RECORDS)
    assert (channels["sent"], channels["plant.anomalies"], channels[None]) == (["alert"], ["anomaly"], [])
    assert document["servers"]["broker2"] == {"host": "b:9093", "protocol": "kafka-secure"}


@pytest.fixture(scope="module")
def records():
    sim = power_cut()
    sim.control("false_alarm", incident=sim.publish())
    sim.run(120)
    forecasts = run(noise(60)).all("forecasts")
    return {
        "alert": sim.outcomes,
        "situation": sim.situations,
        "control": sim.controls,
        "forecast": forecasts,
    }


@pytest.mark.parametrize("name", ["alert", "situation", "control", "forecast"])
def test_real_records_fit_their_payloads(records, name):
    components = asyncapi_document(SECURED)["components"]
    validator = Draft7Validator({"components": components, **components["messages"][name]["payload"]})
    record = json.loads(to_json(records[name][0]))
    validator.validate(record)
    assert not validator.is_valid(record | {"time": 5})
