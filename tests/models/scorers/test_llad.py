"""LLAD and the other LSTMs over a whole device."""

from dataclasses import replace

import numpy as np
import pytest

from offkilter.models.bundle import DeviceHistory
from offkilter.models.errors import OffkilterError
from offkilter.models.lstm.keys import KeyDictionary
from offkilter.models.lstm.wearable_activity import ACTIVITIES, derive_activity
from offkilter.models.options import HOUR
from offkilter.models.scorers.dbn_lstm import DbnLstm
from offkilter.models.scorers.llad import Llad
from offkilter.models.scorers.lstm_mv import LstmMv
from tests.models.lstm.machines import FILL, IDLE, METRICS, SPIN, WASH, scored_rows, washer

SMALL = {"units": 16, "layers": 1, "dropout": 0, "updates": 300, "learning_rate": 0.03}
CYCLE = np.repeat([IDLE, FILL, WASH, SPIN], 7)


def trained(scorer, history, folder, metrics=METRICS):
    scorer.train(metrics, [history], lambda share: None).save(folder)
    return type(scorer)(bundle=folder)


@pytest.fixture(scope="module")
def llad(tmp_path_factory):
    return trained(Llad(**SMALL), washer(0, 4000), tmp_path_factory.mktemp("llad"))


def test_states_in_the_wrong_order_are_anomalous(llad):
    phases = np.r_[np.tile(CYCLE, 20), CYCLE[:14], CYCLE[21:]]  # the last cycle skips its wash
    scores = scored_rows(llad, washer(1, len(phases), phases)).surprise / llad.threshold

    assert np.nanmax(scores[:-7]) < 1 < scores[-7]


def test_a_state_never_seen_is_anomalous_and_blamed(llad):
    history = washer(1, 100)
    history.values[60, METRICS.index("phase")] = 1.5
    rows = scored_rows(llad, history)

    assert rows.surprise[60] > 2 * llad.threshold
    assert METRICS[rows.blame[60].argmax()] == "phase"


def test_a_missing_metric_is_no_anomaly(llad):
    history = washer(1, 300)
    history.values[100:200, METRICS.index("temp")] = np.nan

    assert scored_rows(llad, history).surprise[8:].max() < llad.threshold


def test_given_its_own_threshold_each_row_is_judged_alone(llad):
    history = washer(1, 100)
    alone = scored_rows(Llad(bundle=llad.bundle, n_sigma=3), history).surprise[8:]
    gathered = scored_rows(llad, history).surprise[8:]

    np.testing.assert_allclose(gathered[1:] ** 2, alone[1:] ** 2 + 0.7 * gathered[:-1] ** 2)


def test_rows_labelled_faulty_are_not_learnt(tmp_path):
    history = washer(0, 1000)
    faulty = np.arange(1000) % 100 < 5
    history.values[faulty, METRICS.index("phase")] = 9
    scorer = trained(Llad(**SMALL | {"updates": 1}), replace(history, faulty=faulty), tmp_path)

    assert scorer.trained.arrays["bins"][METRICS.index("phase")].max() == SPIN


@pytest.mark.parametrize("kind", [LstmMv, DbnLstm])
def test_a_metric_that_ignores_what_drives_it_is_anomalous(kind, tmp_path):
    scorer = trained(kind(**SMALL, given=("motor", "phase")), washer(0, 4000), tmp_path)
    history = washer(1, 10 * len(CYCLE), np.tile(CYCLE, 10))
    history.values[-14:-7, METRICS.index("temp")] -= 30  # the wash stays as cool as the fill
    rows = scored_rows(scorer, history)

    assert np.nanmax(rows.surprise[:-14]) < scorer.threshold < rows.surprise[-14]
    assert rows.expected[-14, METRICS.index("temp")] == pytest.approx(60, abs=3)
    assert rows.blame[-14].nonzero()[0].tolist() == [METRICS.index("temp")]


@pytest.mark.parametrize("kind", [Llad, LstmMv, DbnLstm])
def test_with_no_bundle_it_says_what_to_do(kind):
    with pytest.raises(OffkilterError, match="give it `bundle: FOLDER`, and run `offkilter train`"):
        _ = kind().basis


@pytest.mark.parametrize(
    ("scorer", "rows", "reason"),
    [
        (Llad(), 150, "needs 200 normal rows, and there are 150"),
        (Llad(activity={}), 300, "`activity` names 'steps', but the metrics are motor, phase, temp"),
        (LstmMv(given=("load",)), 300, "`given` names 'load'"),
        (LstmMv(given=METRICS), 300, "`given` leaves no metric to predict"),
    ],
)
def test_training_names_what_is_wrong(scorer, rows, reason, tmp_path):
    with pytest.raises(OffkilterError, match=reason):
        trained(scorer, washer(0, rows), tmp_path)


@pytest.mark.parametrize("kind", [Llad, LstmMv])
def test_a_constant_metric_and_a_wild_value_do_not_spoil_training(kind, tmp_path):
    history = washer(0, 2000)
    values = np.column_stack([history.values, np.full(2000, 1.5990505637277868)])
    values[700, METRICS.index("temp")] = 1e200
    scorer = trained(kind(**SMALL), DeviceHistory(history.local, values), tmp_path, (*METRICS, "volts"))
    values[700, METRICS.index("temp")] = 400

    assert scored_rows(scorer, DeviceHistory(history.local, values)).surprise[700] > scorer.threshold


def test_keys_combine_the_bins_and_the_commonest_are_kept():
    values = np.array([[0, 10.0]] * 5 + [[1, 20]] * 3 + [[1, 10]])
    dictionary = KeyDictionary.learn(values, np.zeros(9, np.int64), bins=4, most_keys=2)

    assert dictionary.keys.tolist() == [[0, 0, 0], [1, 1, 0]]
    assert dictionary.look_up(
        np.array([[1, 20], [np.nan, 10], [1, np.nan]]), np.zeros(3, np.int64)
    ).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("steps", "heart_rate", "hour", "activity"),
    [
        (0, 52, 3, "sleeping"),
        (np.nan, np.nan, 23, "sleeping"),
        (0, 60, 15, "lying"),
        (0, 80, 3, "standing"),
        (6, 60, 15, "standing"),
        (80, 95, 15, "walking"),
        (120, 115, 15, "fast walking"),
        (160, 150, 6, "running"),
    ],
)
def test_the_activity_is_derived(steps, heart_rate, hour, activity):
    [found] = derive_activity(np.array([steps]), np.array([heart_rate]), np.array([hour * HOUR]), calm=65)

    assert ACTIVITIES[found] == activity
