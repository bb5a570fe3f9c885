"""A shard of every released version must open whole. Never write an existing sample again."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from offkilter.agents.engine.state import shards
from offkilter.agents.schemas.records import to_json
from offkilter.app.testing.scorers import sample_device
from offkilter.models.scorers import DEFAULT_SCORERS
from tests.agents.engine.streams import Run, engine, run

SAMPLES = Path(__file__).parent / "samples"
SAVED_AT = 3 * 2410  # readings, ten into a lasting step
each_version = pytest.mark.parametrize(
    "version", [path.stem.split("-")[1] for path in sorted(SAMPLES.glob("shard-*.json"))]
)


def write_sample():
    """When a new version is released: `python -m tests.agents.engine.test_stored`."""
    target = engine()
    target.process(sample_device("a", 1)[:SAVED_AT])
    [shard] = target.shards()
    (SAMPLES / f"shard-{shards.VERSION}.msgpack.gz").write_bytes(gzip.compress(shard, mtime=0))
    views = [target.describe("a", series[1]) for series in target.survey().series]
    (SAMPLES / f"shard-{shards.VERSION}.json").write_bytes(to_json(views) + b"\n")


@each_version
def test_a_stored_shard_opens_whole(version):
    data = gzip.decompress((SAMPLES / f"shard-{version}.msgpack.gz").read_bytes())
    views = json.loads((SAMPLES / f"shard-{version}.json").read_bytes())
    target = engine({"scorers": sorted({*DEFAULT_SCORERS, *views[0]["scorers"]})})
    target.load(data)
    for stored in views:
        loaded = json.loads(to_json(target.describe("a", stored["metric"])))
        for key in "state", "readings", "time", "value", "windows":
            assert loaded[key] == stored[key]

    opened = {record["incident"] for view in views for record in view["incidents"]}
    output = target.process(sample_device("a", 1)[SAVED_AT:], keep_scores=True)
    assert opened
    assert opened <= {record.incident for record in output.anomalies if record.status == "closed"}
    # A scorer whose state had been dropped would have no view of the next readings.
    for place, stored in enumerate(views):
        for name, view in stored["scorers"].items():
            assert view["score"] is None or np.isfinite(output.scorer_scores[name][place])
    assert np.isfinite(output.rows["dbn"][0][0].surprise[:5]).all()


@each_version
def test_a_stored_shard_goes_on_with_the_default_scorers_and_no_burst_of_incidents(version):
    target = engine()
    target.load(gzip.decompress((SAMPLES / f"shard-{version}.msgpack.gz").read_bytes()))
    readings = sample_device("a", 1)
    upgraded = Run([target.process(readings[SAVED_AT:], keep_scores=True)])
    assert np.isfinite(upgraded.scores["score"][:3]).all()
    resumed = upgraded.anomalies[0].time
    assert len(upgraded.opened) <= len([each for each in run(readings).opened if each.time >= resumed])


if __name__ == "__main__":
    write_sample()
