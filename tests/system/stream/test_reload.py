"""A worker takes a changed configuration with no rebalance, and a recovery gives the same records."""

import signal

import pytest
import yaml

from deploy.processes import free_port, wait_for
from tests.conftest import OFFKILTER
from tests.system.stream.pipeline import Pipeline, Worker, by_id
from tests.system.stream.spikes import DEVICES, FIXED, Spikes
from tests.system.stream.test_backup import ALERTS, told


class ConfigMap:
    """A folder as the kubelet keeps it: each file is a link into `..data`, which is itself a link."""

    def __init__(self, folder, config):
        self._folder, self._versions = folder, 0
        folder.mkdir()
        self.update(config)
        self.file = folder / "offkilter.yaml"
        self.file.symlink_to("..data/offkilter.yaml")

    def update(self, config):
        self._versions += 1
        (version := self._folder / f"..{self._versions}").mkdir()
        (version / "offkilter.yaml").write_text(yaml.safe_dump(config))
        (self._folder / "..data_tmp").symlink_to(version.name)
        (self._folder / "..data_tmp").replace(self._folder / "..data")


def threshold(limit):
    return [FIXED | {"thresholds": [{"above": limit}]}]


def reloads(worker, outcome, count):
    worker.process.wait_for(
        lambda: worker.metric("config_reloads_total", outcome=outcome) == count, "a reload"
    )


def deploy(pipeline, folder, spawn):
    port = free_port()
    config = pipeline.config | {"http": {"port": port}, "rules": [FIXED], "alerts": ALERTS}
    mounted = ConfigMap(folder / "mounted", config)
    return config, mounted, lambda: Worker(spawn(OFFKILTER, "worker", "--config", mounted.file), port)


def has_kind(pipeline, kind):
    return any(record["kind"] == kind for record in pipeline.records("anomalies"))


def test_rules_and_channels_change_and_a_bad_file_changes_nothing(kafka, name, offkilter, spawn, tmp_path):
    pipeline = Pipeline(kafka, name, offkilter)
    config, mounted, start = deploy(pipeline, tmp_path, spawn)
    with Spikes(pipeline) as load:
        worker = start().wait_until_ready()
        wait_for(lambda: told(pipeline), "a message")

        renamed = ALERTS | {"channels": {"second": {"type": "log"}}}
        mounted.update(config | {"rules": threshold(500), "alerts": renamed, "timezone": "Asia/Tokyo"})
        reloads(worker, "applied", 1)
        assert "need a restart: timezone" in worker.process.output
        assert worker.metric("config_restart_needed", key="timezone") == 1
        wait_for(lambda: has_kind(pipeline, "threshold"), "the new threshold to be crossed")
        wait_for(lambda: told(pipeline)[-1]["channel"] == "second", "the new channel to be used")
        assert "above 500" in worker.get("/api/series/state?device=pump-0&metric=level")

        mounted.update(config | {"rulez": []})
        reloads(worker, "failed", 1)
        assert worker.metric("config_reload_failed") == 1
        assert "keeping the old configuration" in worker.process.output
        worker.process.signal(signal.SIGHUP)
        reloads(worker, "failed", 2)
        load.wait_for_more()

        mounted.update(config)
        reloads(worker, "applied", 2)
        assert worker.metric("config_reload_failed") == worker.metric("config_restart_needed") == 0
    assert worker.process.output.count("Scoring 3 of 3 partitions") == 1, "there was a rebalance"
    assert not pipeline.records("rejected")


@pytest.mark.chaos
@pytest.mark.timeout(900)
def test_kills_between_reloads_repeat_the_same_records(kafka, name, offkilter, spawn, tmp_path):
    pipeline = Pipeline(kafka, name, offkilter)
    config, mounted, start = deploy(pipeline, tmp_path, spawn)
    with Spikes(pipeline) as load:
        worker = start().wait_until_ready()
        for rules in threshold(500), [FIXED | {"direction": "down"}], threshold(800):
            mounted.update(config | {"rules": rules})
            reloads(worker, "applied", 1)
            if "thresholds" in rules[0]:
                load.wait_for_more()
            worker.process.kill()
            worker = start().wait_until_ready()
        load.wait_for_more()
    # The lag can be zero while readings are on their way from the ingest role to the score role.
    wait_for(lambda: all(worker.readings(each, "level") == load.steps for each in DEVICES), "the last scores")
    assert worker.process.stop() == 0
    published = by_id(pipeline.records("anomalies"))  # it also checks that repeats are the same

    # With the checkpoints gone, the whole log is scored again, by a worker that has the last rules alone.
    for ending in "state", "anomalies":
        pipeline.delete(pipeline.topic(ending))
    start().wait_until_ready()
    assert by_id(pipeline.wait_for_records("anomalies", len(published))) == published
    assert {"spike", "threshold"} <= {record["kind"] for record in published.values()}
