"""Quix Streams, with a z-score in its RocksDB state or River's ARIMA detector in memory."""

import sys
from collections import defaultdict

from progress import report
from quixstreams import Application, State
from river import anomaly, linear_model, optim, preprocessing, time_series
from zscore import EMPTY, THRESHOLD, score_and_learn

model, broker, name, checkpoint, warm_up, _ = sys.argv[1:]
count = 0


def zscore(reading: dict, state: State) -> dict:
    global count
    count += 1
    metric = reading["metric"]  # the state is already the message key's, which is the device
    reading["score"], learnt = score_and_learn(state.get(metric, EMPTY), reading["value"], int(warm_up))
    state.set(metric, learnt)
    return reading


def new_detector() -> anomaly.PredictiveAnomalyDetection:
    regressor = preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(0.005))
    forecaster = time_series.SNARIMAX(p=2, d=1, q=1, regressor=regressor)
    return anomaly.PredictiveAnomalyDetection(forecaster, n_std=THRESHOLD, warmup_period=int(warm_up) // 2)


detectors: dict[tuple[str, str], anomaly.PredictiveAnomalyDetection] = defaultdict(new_detector)


def arima(reading: dict) -> dict:
    global count
    count += 1
    detector = detectors[reading["device"], reading["metric"]]
    value = float(reading["value"])
    reading["score"] = detector.score_one(None, value) if detector.iter else 0.0
    detector.learn_one(None, value)
    return reading


app = Application(
    broker,
    consumer_group=name,
    auto_offset_reset="earliest",
    commit_interval=float(checkpoint),
    loglevel="WARNING",
)
readings = app.dataframe(app.topic(f"{name}.source"))
if model == "zscore":
    found = readings.apply(zscore, stateful=True).filter(lambda reading: reading["score"] > THRESHOLD)
else:
    found = readings.apply(arima).filter(lambda reading: reading["score"] >= 1)
found.to_topic(app.topic(f"{name}.anomalies"))
report(lambda: (count,))
app.run()
