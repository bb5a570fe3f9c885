"""`detect` and `forecast`, against the commands on the same data."""

import base64
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import offkilter
from offkilter.app.cli.main import cli
from tests.app.python_api.plant import CONFIG, SPIKE, long_frame, wide_frame


def command(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    wide_frame().to_csv(folder / "plant.csv", index=False)
    (folder / "config.yaml").write_text(json.dumps(CONFIG))
    return folder


@pytest.fixture(scope="module")
def replayed(folder):
    options = "--config", folder / "config.yaml", "--scores", folder / "scores.csv"
    records = command("replay", folder / "plant.csv", "--json", *options)
    assert {record["metric"] for record in records} >= {"temp", "heat"}
    return records


def polars_frame():
    return pl.DataFrame(wide_frame().to_dict("list"))


FORMS = {
    "wide": wide_frame,
    "long": long_frame,
    "indexed": lambda: wide_frame().set_index(["device", "time"]),
    "unnamed index": lambda: wide_frame().set_index("time").rename_axis(None),
    "other zone": lambda: wide_frame().assign(time=lambda frame: frame.time.dt.tz_convert("Asia/Tokyo")),
    "naive": lambda: wide_frame().assign(time=lambda frame: frame.time.dt.tz_localize(None)),
    "objects": lambda: wide_frame().astype(object),
    "nullable and categorical": lambda: wide_frame().convert_dtypes().astype({"device": "category"}),
    "polars": polars_frame,
    "lazy polars": lambda: polars_frame().lazy(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_records_of_replay_and_frames_of_its_own_kind(replayed, form):
    result = offkilter.detect(FORMS[form](), CONFIG)
    assert json.loads(msgspec.json.encode(result.records)) == replayed
    kind = pl.DataFrame if "polars" in form else pd.DataFrame
    assert isinstance(result.incidents, kind) and isinstance(result.scores, kind)


def test_a_path_gives_the_scores_of_replay(folder, replayed):
    result = offkilter.detect(str(folder / "plant.csv"), folder / "config.yaml")
    written = pl.read_csv(folder / "scores.csv", try_parse_dates=True, infer_schema_length=None)
    assert result.scores.equals(written.sort("time", maintain_order=True))
    assert set(result.incidents["incident"]) == {record["incident"] for record in replayed}


def test_an_incident_is_one_row_with_its_worst_reading_and_its_end():
    result = offkilter.detect(wide_frame().query("device == 'pump-1'").set_index("time").temp)
    [row] = result.incidents.itertuples()
    assert (row.device, row.metric, row.value, row.since, row.opened) == ("data", "temp", 90, SPIKE, SPIKE)
    assert (row.status, row.ended) == ("closed", result.records[-1].time)
    assert result.scores.time[result.scores.score.idxmax()] == SPIKE


def test_with_no_incident_the_frame_still_has_its_columns():
    incidents = offkilter.detect(wide_frame()[:60]).incidents
    assert incidents.empty and str(incidents.since.dt.tz) == "UTC" and incidents.score.dtype == float


def test_forecast_gives_the_points_of_the_command(folder):
    records = command("forecast", folder / "plant.csv", "--json", "--horizon", 3)
    points = offkilter.forecast(wide_frame(), horizon=3)
    assert len(points) == 12
    assert points.drop(columns="transform").to_dict("records") == [
        {"device": each["device"], "metric": each["metric"], **point, "time": pd.Timestamp(point["time"])}
        for each in records
        for point in each["points"]
    ]


def test_what_is_left_out_is_a_warning_at_the_callers_line(capsys):
    with pytest.warns(offkilter.OffkilterWarning, match="left out the column: 'note'") as caught:
        offkilter.detect(wide_frame().assign(note=[["a"]] * len(wide_frame())))
    assert caught[0].filename == __file__ and capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: offkilter.detect([1.0, 2.0]), TypeError, "a pandas or polars frame, or a path, not list"),
        (lambda: offkilter.detect(wide_frame(), time_col="t"), TypeError, "'time_col'.*time_column"),
        (lambda: offkilter.detect(pd.Series([1.0, 2.0])), offkilter.OffkilterError, "give `time_column`"),
        (lambda: offkilter.detect(wide_frame()[:0]), offkilter.OffkilterError, "no readings"),
        (
            lambda: offkilter.detect(wide_frame().shift(1)[:9].fillna({"temp": 1})),
            offkilter.OffkilterError,
            "row 0: .*no time",
        ),
        (
            lambda: offkilter.detect(wide_frame(), {"rulez": []}),
            offkilter.OffkilterError,
            "unknown key 'rulez'",
        ),
        (lambda: offkilter.forecast(wide_frame(), 0), offkilter.OffkilterError, "from 1 to 100,000"),
    ],
)
def test_bad_input_is_an_error_that_names_the_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_a_result_draws_its_worst_series_first_and_names_stay_text():
    name = "<script>&\x01"
    page = offkilter.detect(wide_frame().replace("pump-1", name))._repr_html_()
    assert "<script" not in page and "&lt;script&gt;" in page
    charts = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]+)', page)]
    assert len(charts) == 4 and charts[0].find("{*}text").text == r"<script>&\x01 temp"
    line = np.array(
        [point.split(",") for point in charts[0].find("{*}polyline").get("points").split()], float
    )
    shaded = charts[0].findall("{*}rect")[1]
    assert 0 <= line[line[:, 1].argmin(), 0] - float(shaded.get("x")) <= float(shaded.get("width"))


def test_a_report_replaces_only_a_report(tmp_path):
    result = offkilter.detect(wide_frame())
    for _ in range(2):
        result.write_report(tmp_path / "out.html")
    assert result.records[0].incident in (tmp_path / "out.html").read_text()
    (tmp_path / "data.csv").write_text("time,v\n")
    with pytest.raises(offkilter.OffkilterError, match="not a report"):
        result.write_report(tmp_path / "data.csv")


def test_the_package_and_its_record_types_load_no_numerics():
    code = "import sys; from offkilter import Anomaly, Forecast, __version__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "polars", "pandas", "pydantic", "faust"} & set(loaded)


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(offkilter, name).__doc__ for name in offkilter.__all__)
