"""Two pumps with two metrics each. One temperature has a spike, and one flow has a gap."""

import numpy as np
import pandas as pd

TIMES = pd.date_range("2027-01-04", periods=400, freq="min", tz="UTC")
SPIKE = TIMES[300]
INPUTS = {"temp": {"mean": "temp"}, "flow": {"mean": "flow"}}
CONFIG = {"derived": [{"metric": "heat", "every": "1m", "formula": "temp * flow", "inputs": INPUTS}]}


def wide_frame():
    noise = np.random.default_rng(0).normal(0, 0.2, (2, 2 * len(TIMES))).round(3)
    devices = ["pump-1", "pump-2"] * len(TIMES)
    frame = pd.DataFrame(
        {"time": TIMES.repeat(2), "device": devices, "temp": 20 + noise[0], "flow": 5 + noise[1]}
    )
    frame.loc[600, "temp"], frame.loc[401, "flow"] = 90, np.nan
    return frame


def long_frame():
    return wide_frame().melt(["time", "device"], var_name="metric").dropna()
