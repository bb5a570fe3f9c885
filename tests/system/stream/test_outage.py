"""After an outage, a producer that is slow to come back is not taken for silent devices."""

import time

import pytest

from deploy.kafka.cluster import Cluster
from deploy.processes import wait_for
from tests.system.stream.pipeline import Pipeline, reading

SILENT_SECONDS = 10
SLOW_SECONDS = 6  # of the 15 that the grace lasts


@pytest.mark.chaos
@pytest.mark.parametrize("restarted", [False, True], ids=["waiting", "started meanwhile"])
def test_producers_get_a_grace_after_an_outage(name, offkilter, tmp_path, restarted):
    with Cluster(tmp_path / "kafka") as kafka:
        pipeline = Pipeline(kafka.address, name, offkilter)
        pipeline.config["rules"] = [{"scorers": ["zscore"], "silent_after": f"{SILENT_SECONDS}s"}]
        pipeline.create(pipeline.source)
        worker = pipeline.start().wait_until_ready()
        began, sent = time.monotonic(), {}

        def report(*devices):
            """Each has a reading a second, and keeps those that it could not send."""
            due = int(time.monotonic() - began) + 1
            messages = [reading(each, n) for each in devices for n in range(sent.get(each, 0), due)]
            pipeline.produce(pipeline.source, messages)
            sent.update(dict.fromkeys(devices, due))
            time.sleep(0.5)

        def silent():
            return {each["device"] for each in pipeline.records("anomalies") if each["kind"] == "silent"}

        report("prompt", "slow", "dead")
        worker.wait_for_readings(3)
        kafka.kill(0)
        worker.process.wait_for(lambda: not worker.ready(), "the outage to be noticed")
        if restarted:
            assert worker.process.stop(10) == 0, "it has work to save, and nowhere to save it"
            worker = pipeline.start()
            worker.process.wait_for(lambda: "no Kafka broker answers" in worker.process.output, "it to wait")
        time.sleep(max(began + SILENT_SECONDS - time.monotonic(), 0))
        kafka.start(0)

        wait_for(lambda: report("prompt") or worker.ready(), "the worker to be back")
        back = time.monotonic()
        while time.monotonic() < back + SLOW_SECONDS:
            report("prompt")
        worker.process.wait_for(lambda: report("prompt", "slow") or silent(), "silence to count again")
        assert silent() == {"dead"}
        worker.wait_for_readings(sum(sent.values()), outcome="scored")
