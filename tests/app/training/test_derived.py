import numpy as np
import polars as pl

from offkilter.models.bundle import Bundle

MINUTES = 100


def test_the_last_period_of_a_derived_metric_is_learnt_though_nothing_closes_it(run, tmp_path):
    volts, amps = np.random.default_rng(0).normal([230, 5], 1, (MINUTES, 2)).T
    times = 1_799_020_800 + 60 * np.arange(MINUTES)
    pl.DataFrame({"time": times, "volts": volts, "amps": amps}).write_csv("meter.csv")
    rule = {"match": {"metric": "power"}, "scorers": {"arima": {"order": [1, 0, 0], "bundle": "b"}}}
    run("train", "meter.csv", derived=[{"metric": "power", "formula": "volts * amps"}], rules=[rule])
    assert Bundle.load(tmp_path / "b", "arima").details["readings"] == MINUTES
