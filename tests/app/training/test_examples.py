"""The traffic and life-log examples, on less data and with smaller networks than their own commands use."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml

from offkilter.app.simulator.lifelog import lifelog
from offkilter.app.simulator.traffic import PER_DAY, traffic

EXAMPLES = Path(__file__).parents[3] / "examples"


def rules(example, **options):
    found = yaml.safe_load((EXAMPLES / example / "config.yaml").read_text())["rules"]
    for scorer in found[0]["scorers"].values():
        scorer.update(options)
    return found


def event_f1(run, file, names, *options, **config):
    printed = run(
        "evaluate", file, "--json", *options, *(f"--scorer={name}" for name in names), **config
    ).stdout
    return {result["scorer"]: result["by_event"]["f1"] for result in map(json.loads, printed.splitlines())}


def test_after_concept_drift_the_models_find_what_a_z_score_cannot(run):
    pl.concat(traffic(seed).with_columns(device=pl.lit(f"road-{seed}")) for seed in range(4)).write_csv(
        "roads.csv"
    )
    names = ["zscore", "traffic_arima", "traffic_lstm", "arima_lstm"]

    f1 = event_f1(run, "roads.csv", names, "--skip", 9 * 7 * PER_DAY, rules=rules("traffic"))

    assert f1["zscore"] < 0.6
    assert min(f1[name] for name in names[1:]) > 0.78


def test_life_log_anomalies_stay_within_each_signals_usual_range():
    log = lifelog(0, days=70)
    normal, anomalous = (log.filter(label=label).drop("time", "label").to_numpy() for label in (0, 1))

    assert len(anomalous) > 500
    assert ((normal.min(axis=0) <= anomalous) & (anomalous <= normal.max(axis=0))).all()


def test_llad_and_lstm_mv_find_them(run):
    lifelog(1, days=14, anomalies=False).write_csv("normal.csv")
    lifelog(2, days=14).write_csv("wearer.csv")
    small = rules("life-logs", units=32, layers=1, updates=500, learning_rate=0.02)

    run("train", "normal.csv", rules=small)

    assert min(event_f1(run, "wearer.csv", ["llad", "lstm_mv"], rules=small).values()) > 0.8


@pytest.mark.parametrize("name", ["llad", "lstm_mv"])
def test_they_run_on_a_real_watchs_log(run, shared, name):
    log = shared / "data/wearables/basis_peak_3days.csv"
    small = rules("life-logs", units=16, layers=1, updates=100, learning_rate=0.02)
    small[0]["scorers"] = {name: small[0]["scorers"][name]}

    run("train", log, rules=small)
    result = json.loads(run("evaluate", log, "--json", "--scorer", name, rules=small).stdout)

    assert result["scored_rows"] > 0.9 * result["rows"]
    assert result["incidents"] <= 3
    heart_rate = pl.read_csv(log)["heart-rate"].drop_nulls().to_numpy()
    assert result["mae_by_metric"]["heart-rate"] < np.abs(heart_rate - np.median(heart_rate)).mean()
