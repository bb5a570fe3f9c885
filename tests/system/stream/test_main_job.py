"""Sensor topics in, anomalies and forecasts out."""

import gzip
import json
import signal
import time

import pytest

from deploy.processes import free_port
from offkilter.app.simulator.fleet import Fleet
from tests.system.stream.pipeline import by_id, write_csv


def test_a_real_file_gives_replays_incidents_across_a_restart(pipeline, shared, tmp_path):
    file = tmp_path / "office.csv"
    file.write_bytes(
        gzip.decompress((shared / "data/nab/ambient_temperature_system_failure.csv.gz").read_bytes())
    )
    header, *rows = file.read_text().splitlines(keepends=True)
    counts = []
    for number, half in enumerate([rows[: len(rows) // 2], rows[len(rows) // 2 :]]):
        part = tmp_path / str(number) / file.name
        part.parent.mkdir()
        part.write_text(header + "".join(half))
        worker = pipeline.start("ingest,score,alert").wait_until_ready()
        pipeline.run("send", part)
        worker.wait_for_readings(len(half))
        counts.append(worker.metric("readings_total"))
        assert worker.process.stop() == 0
    assert sum(counts) == len(rows), "the second worker went over the first one's readings"

    expected = pipeline.replay(file)
    halfway = rows[len(rows) // 2].split(",")[0].replace(" ", "T")
    assert any(record["time"] > halfway for record in expected)
    assert by_id(pipeline.records("anomalies")) == by_id(expected)
    assert all(json.loads(m.value())["device"] == m.key().decode() for m in pipeline.messages("anomalies"))
    forecasts = pipeline.records("forecasts")
    assert 0 < len(forecasts) < len(rows) / 20
    for point in forecasts[-1]["points"]:
        assert point["time"] > forecasts[-1]["time"]
        assert point["lower"] < point["value"] < point["upper"]
    assert not pipeline.messages("rejected")


def test_a_keyless_topic_gives_the_same_incidents_from_a_backlog_and_live(pipeline, tmp_path):
    fleet = Fleet(12, calm=400, fault_rate=1 / 150, fault_kinds=["spike", "shift", "joint"], labels=False)
    backlog, live = ([value for _, value in fleet.messages(steps)] for steps in (700, 300))
    pipeline.create(pipeline.source, 6)
    # Runs of uneven length, as a producer's sticky partitioner makes.
    scattered = [{"value": value, "partition": n * n // 997 % 6} for n, value in enumerate(backlog + live)]
    pipeline.produce(pipeline.source, scattered[: len(backlog)])
    worker = pipeline.start().wait_until_ready()
    worker.wait_for_readings(700 * len(fleet.series))
    for start in range(len(backlog), len(scattered), 400):
        pipeline.produce(pipeline.source, scattered[start : start + 400])
        time.sleep(0.3)  # so that marks fall between
    worker.wait_for_readings(1000 * len(fleet.series))

    assert worker.metric("readings_total", outcome="scored") == 1000 * len(fleet.series)
    expected = pipeline.replay(write_csv(tmp_path / "fleet.csv", backlog + live))
    assert len(expected) > 20
    assert by_id(pipeline.wait_for_records("anomalies", len(expected))) == by_id(expected)


def test_the_demo_prints_incidents_and_ends_on_ctrl_c(offkilter, tmp_path):
    with (tmp_path / "out").open("wb") as output:
        demo = offkilter.start("demo", "--json", config={"http": {"port": free_port()}}, stdout=output)
    demo.wait_for(lambda: "\n" in (tmp_path / "out").read_text(), "an incident", timeout=240)
    demo.signal(signal.SIGINT)
    assert demo.wait() == 0
    records = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    assert records[0]["status"] == "open"
    assert "Traceback" not in demo.output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["worker", "--roles", "ingest,scoring"], "no role 'scoring'"),
        (["worker", "--broker", "kafka://host:9092"], "expected HOST:PORT"),
        (["demo", "--for", "a while"], "expected a duration"),
    ],
)
def test_bad_usage_is_named(offkilter, arguments, cause):
    result = offkilter.run(*arguments, check=False)
    assert result.returncode != 0
    assert cause in result.stderr
    assert "Traceback" not in result.stderr
