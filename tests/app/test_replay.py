import json

import numpy as np
import pandas as pd
import pytest

from tests.agents.engine.streams import noise


@pytest.fixture
def file(tmp_path):
    values = noise(600)
    values[500] = 90
    times = pd.date_range("2026-01-05", periods=600, freq="min", tz="UTC")
    pd.DataFrame({"time": times, "device": "=cmd()", "temp": values}).to_csv(tmp_path / "in.csv", index=False)
    return tmp_path / "in.csv"


def test_json_is_the_records_alone_and_scores_has_every_reading(offkilter, file, tmp_path):
    printed = offkilter.run("replay", file, "--json", "--scores", "out.csv").stdout
    records = [json.loads(line) for line in printed.splitlines()]
    assert [(record["status"], record["device"]) for record in records] == [
        ("open", "=cmd()"),
        ("closed", "=cmd()"),
    ]
    assert records[0]["time"] == "2026-01-05T08:20:00Z"
    scores = pd.read_csv(tmp_path / "out.csv")
    assert list(scores) == ["device", "metric", "time", "value", "expected", "lower", "upper", "score"]
    assert set(scores.device) == {"'=cmd()"}
    np.testing.assert_allclose(scores.value, pd.read_csv(file).temp)
    assert scores.time[scores.score.idxmax()] == records[0]["time"]


def test_each_file_is_its_own_timeline(offkilter, file):
    assert offkilter.run("replay", file, file).stdout.endswith("2 incidents in 1,200 readings of 2 series.\n")


@pytest.mark.parametrize("command", [["replay"], ["forecast"], ["evaluate", "--scorer", "zscore"]], ids=str)
def test_the_report_code_is_not_loaded_without_a_report(offkilter, file, command):
    imported = offkilter.run(*command, file, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "offkilter.app.cli.printing" in imported
    assert "offkilter.app.reports.report" not in imported


def test_forecast_starts_one_step_past_the_end(offkilter, file):
    forecast = json.loads(offkilter.run("forecast", file, "--horizon", "3", "--json").stdout)
    assert forecast["time"] == "2026-01-05T09:59:00Z"
    assert [point["time"][11:16] for point in forecast["points"]] == ["10:00", "10:01", "10:02"]
    assert all(point["lower"] < 50 < point["upper"] for point in forecast["points"])


def test_a_forecast_table_says_when_it_leaves_points_out(offkilter, file):
    assert "--json" not in offkilter.run("forecast", file, "--horizon", "50").stdout
    _, *points, note = offkilter.run("forecast", file, "--horizon", "60").stdout.splitlines()
    assert note == f"{len(points)} of 60 points are shown; --json prints them all"


def test_the_table_tells_of_an_incident_at_its_worst(offkilter, file):
    frame = pd.read_csv(file)
    frame.loc[501, "temp"] = 580
    frame.to_csv(file, index=False)
    assert "temp is 580" in offkilter.run("replay", file).stdout


@pytest.mark.parametrize("wide", [False, True])
def test_a_row_with_a_wrong_year_is_left_out_and_makes_no_series_silent(offkilter, tmp_path, wide):
    times = pd.date_range("2026-01-05", periods=60, freq="min")
    table = pd.DataFrame({"time": times} | {f"sensor{n}": noise(60, n) for n in range(200)})
    table = table if wide else table.melt("time", var_name="device")
    table.loc[30, "time"] = pd.Timestamp("2036-01-05 00:30")
    table.to_csv(tmp_path / "in.csv", index=False)
    result = offkilter.run("replay", tmp_path / "in.csv", "--json")
    assert '"silent"' not in result.stdout
    assert f"left out {'200 readings' if wide else '1 reading'} as ahead" in result.stderr


def test_the_table_is_in_order_of_opening(offkilter, file):
    frame = pd.read_csv(file)
    ended = frame[:200].assign(device="ended")  # its silence is found only at the end of the file
    pd.concat([frame, ended]).to_csv(file, index=False)
    rows = offkilter.run("replay", file).stdout.splitlines()[1:-1]
    assert [row.split()[3] for row in rows] == ["silent", "spike"]
