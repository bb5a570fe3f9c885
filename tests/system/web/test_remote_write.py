"""A real Prometheus that scrapes a real node-exporter, writes to two workers, and reads their bands back."""

import json
import math
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from deploy.processes import free_port, wait_for
from deploy.programs import program
from offkilter.agents.schemas import frames
from offkilter.agents.schemas.readings import unpack_series
from tests.system.web.prometheus import LoadBalancer, Prometheus, shipped_config

MANUAL = (Path(__file__).parents[3] / "docs/prometheus.md").read_text()
DAYS = 8  # of history by the minute, which is more points than Prometheus gives in one reply
SPIKE = 7 * 1440


def write_history(folder, instance):
    """A daily wave with one spike, up to four hours ago."""
    first = (int(time.time()) // 60 - DAYS * 1440 - 240) * 60
    noise, lines = np.random.default_rng(1).uniform(-1, 1, DAYS * 1440), []
    for minute, extra in enumerate(noise):
        value = 100 + 30 * math.sin(minute * math.tau / 1440) + extra + 200 * (minute == SPIKE)
        lines.append(f'visitors{{job="node",instance="{instance}"}} {value} {first + 60 * minute}\n')
    (folder / "history.txt").write_text("".join(lines) + "# EOF\n")
    command = "tsdb create-blocks-from --max-block-duration=168h openmetrics history.txt data"
    subprocess.run([program("promtool"), *command.split()], cwd=folder, check=True, capture_output=True)
    return first


def samples_in_kafka(pipeline):
    found = set()
    for message in pipeline.messages("readings"):
        if isinstance(frame := frames.decode(message.value()), frames.Frame):
            names = [
                frozenset(pair for pair in unpack_series(key)[2] if pair[0] != "__type__")
                for key in frame.keys
            ]
            rows = np.frombuffer(frame.rows, frames.ROW)[["key", "time", "value"]].tolist()
            found |= {(names[key], time // 1000, value) for key, time, value in rows}
    return found


def test_no_sample_is_lost_across_a_kill_and_bands_join_their_metrics(pipeline, spawn, tmp_path):
    instance = f"127.0.0.1:{free_port()}"
    collectors = [f"--collector.{name}" for name in ("disable-defaults", "loadavg", "netdev")]
    exporter = spawn(
        program("prometheus-node-exporter"),
        f"--web.listen-address={instance}",
        "--web.disable-exporter-metrics",
        *collectors,
    )
    pipeline.config |= {"prometheus": {"receive": {"token": "secret"}}}
    pipeline.config["rules"] = [{"match": {"metric": "node_load15"}, "thresholds": [{"above": -1}]}]
    workers = survivor, victim = [pipeline.start(metrics={}) for _ in range(2)]
    first, device = write_history(tmp_path, instance), f"node/{instance}"
    for worker in workers:
        worker.wait_until_ready()

    with LoadBalancer(workers) as balancer:
        config = shipped_config(workers)
        config["global"]["external_labels"] = {"site": "north"}
        config["scrape_configs"].append(
            {"job_name": "node", "scrape_interval": "200ms", "static_configs": [{"targets": [instance]}]}
        )
        config["remote_write"] = [
            {
                "url": f"{balancer.url}/api/v1/write",
                "authorization": {"credentials": "secret"},
                "queue_config": {"batch_send_deadline": "200ms"},
                "metadata_config": {"send_interval": "2s"},
            }
        ]
        prometheus = Prometheus(spawn, tmp_path, config)
        wait_for(
            lambda: all(balancer.taken.count(worker) > 15 for worker in workers), "writes to both workers"
        )
        victim.process.kill()
        taken = len(balancer.taken)
        wait_for(lambda: len(balancer.taken) > taken + 15, "writes after the kill")

        for expression in re.findall(r"```promql\n(.*?)```", MANUAL, re.DOTALL):
            every_pair = expression.replace("> on", "> bool on").replace("[1m]", "[5s]")
            wait_for(lambda every_pair=every_pair: prometheus.query(every_pair), expression)

        exporter.kill()
        wait_for(lambda: prometheus.query('up{job="node"} == 0'), "a failed scrape")
        scraped = {
            (frozenset((each["metric"] | {"site": "north"}).items()), round(moment * 1000), float(value))
            for each in prometheus.query('{job="node", metric=""}[1h]')
            for moment, value in each["values"]
        }
        assert len(scraped) > 1000
        wait_for(lambda: scraped <= samples_in_kafka(pipeline), "every sample to be in Kafka")

        def readings(metric):
            return survivor.readings(device, f"{metric}{{site=north}}")

        count = sum(("__name__", "node_load15") in labels for labels, _, _ in scraped)
        wait_for(lambda: readings("node_load15") == count, "every sample of a series to be scored once")

        def silences():
            return [
                each
                for each in pipeline.records("anomalies")
                if (each["device"], each["kind"]) == (device, "silent")
            ]

        (silence,) = wait_for(silences)
        assert silence["metric"] is None
        assert silence["labels"] == {"job": "node", "instance": instance, "site": "north"}

        # History replaces what the live samples taught, under the same names.
        source = "--prometheus", prometheus.url, "--since", "14d"
        imported = pipeline.run("import", *source, "--query", "visitors", "--query", "node_load15")
        assert f"Imported {DAYS * 1440 + count:,} samples of 2 series" in imported.stderr
        wait_for(lambda: readings("visitors") == DAYS * 1440, "the history to be learnt")
        wait_for(lambda: readings("node_load15") == count, "the live series to be learnt again")

        def overloads():
            return {each["incident"] for each in pipeline.records("anomalies") if each["kind"] == "threshold"}

        wait_for(lambda: len(overloads()) == 2, "the incident that the import closed to have a successor")
        assert all(
            each["backfill"] for each in pipeline.records("anomalies") if "visitors" in (each["metric"] or "")
        )

    # With no Kafka, and as an expression, which is read in steps.
    del pipeline.config["broker"]
    replayed = pipeline.run("replay", *source, "--query", "2 * visitors", "--json").stdout.splitlines()
    worst = max(map(json.loads, replayed), key=lambda record: record["score"] or 0)
    assert worst["peak"] > 500
    assert np.datetime64(worst["peak_time"].removesuffix("Z"), "s").astype(int) == pytest.approx(
        first + 60 * SPIKE, abs=60
    )
    forecast = json.loads(
        pipeline.run("forecast", *source, "--query", "visitors", "--horizon", 360, "--json").stdout
    )
    assert forecast["points"][-1]["value"] == pytest.approx(130, abs=4)  # the top of the next day's wave
    refused = pipeline.run("replay", *source, "--query", "rate(", check=False)
    assert refused.returncode == 1
    assert "parse error" in refused.stderr
