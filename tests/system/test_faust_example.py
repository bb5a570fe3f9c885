import sys

import offkilter
from offkilter.agents.schemas.records import to_json
from tests.app.python_api.plant import wide_frame
from tests.conftest import ROOT


def test_the_example_agent_follows_an_incident_on_the_anomalies_topic(pipeline, spawn):
    records = offkilter.detect(wide_frame()).records
    topic = pipeline.topic("anomalies")
    pipeline.create(topic)
    pipeline.produce(topic, ({"key": record.key, "value": to_json(record)} for record in records))

    command = sys.executable, ROOT / "examples/faust-agent/agent.py", "worker", "--without-web"
    agent = spawn(*command, env={"BROKER": pipeline.broker, "TOPIC": topic})
    order = f"order {records[0].incident}"
    agent.wait_for(lambda: f"{order} done" in agent.output, "the closing record", timeout=120)
    assert f"{order} to do, since 04 Jan 05:00: pump-1 temp is 90" in agent.output
