"""Troubles that a worker carries on through, and costs that do not grow with its age."""

import pytest

from deploy.kafka.cluster import Cluster
from deploy.processes import wait_for
from tests.system.stream.pipeline import Pipeline, reading
from tests.system.stream.plant import Plant, lose_replica, start_altered

pytestmark = pytest.mark.chaos

BRITTLE = """
import math
from offkilter.models.scorers.zscore import ZScore

def score(self, state, steps, proposals, sound=ZScore.score):
    sound(self, state, steps, proposals)
    proposals["expected"][steps["value"] == 4.5] = math.inf

ZScore.score = score
"""


def test_a_model_that_fails_on_one_series_is_reported(pipeline, spawn, tmp_path):
    plant = Plant(pipeline, tmp_path)
    pipeline.produce(pipeline.source, [reading("frail", n, 4.5 if n == 100 else n % 10) for n in range(200)])
    plant.spike("sound")
    worker = start_altered(pipeline, spawn, tmp_path, BRITTLE)
    plant.check()
    worker.wait_for_readings(200 + 401, outcome="scored")
    assert worker.metric("model_resets_total", scorer="zscore") == 1
    assert "zscore failed on 'frail' 'level' and began again" in worker.process.output


def test_only_the_last_checkpoint_is_kept_and_recovered(pipeline, tmp_path):
    plant, state = Plant(pipeline, tmp_path), pipeline.topic("state")
    pipeline.config |= {"topics": {"partitions": 1}, "checkpoints": {"interval": "1s"}}
    plant.spike("pump")
    worker = pipeline.start().wait_until_ready()
    worker.process.wait_for(lambda: worker.metric("checkpoints_total"), "a checkpoint")
    pipeline.produce(state, [{"key": "tripwire", "value": b"recovery reports this as damage"}])
    enough = worker.metric("checkpoints_total") + 4
    worker.process.wait_for(lambda: worker.metric("checkpoints_total") >= enough, "more checkpoints")
    assert worker.process.stop() == 0

    compacted = {message.key(): message.value() for message in pipeline.messages("state")}
    assert len({key.split(b"/")[0] for key, value in compacted.items() if value} - {b"tripwire"}) == 1
    worker = pipeline.start().wait_until_ready()
    plant.check()
    assert "damaged" not in worker.process.output
    assert worker.metric("readings_total", outcome="scored") <= 200, "it learnt the first readings again"


def test_scoring_goes_on_while_a_checkpoint_cannot_be_written(name, offkilter, tmp_path):
    with Cluster(tmp_path / "kafka", 3) as kafka:
        pipeline = Pipeline(kafka.address, name, offkilter)
        plant, state = Plant(pipeline, tmp_path), pipeline.topic("state")
        pipeline.create(state, 2, **{"min.insync.replicas": "3"})
        worker = pipeline.start(checkpoints={"interval": "1s"}).wait_until_ready()
        lose_replica(pipeline, kafka, state)
        wait_for(lambda: worker.metric("checkpoint_age_seconds") > 10, "checkpoints to be overdue")
        saved = worker.metric("checkpoints_total")
        plant.spike("pump")
        plant.check()
        assert worker.metric("checkpoints_total") == saved

        kafka.start(2)
        worker.process.wait_for(lambda: worker.metric("checkpoints_total") > saved, "checkpoints to resume")
