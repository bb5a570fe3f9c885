"""The DBN as `train` fits it."""

import numpy as np
import pytest

from offkilter.models.bundle import DeviceHistory
from offkilter.models.errors import OffkilterError
from offkilter.models.scorers.dbn import Dbn
from tests.models.dbn import devices
from tests.models.dbn.scoring import alarms, scored


def trained(folder, values, faulty=None):
    history = DeviceHistory(np.arange(len(values)), values, faulty)
    Dbn().train(tuple("abcd"[: values.shape[1]]), [history], lambda done: None).save(folder)
    return Dbn(bundle=folder)


@pytest.mark.parametrize("kind", [devices.linear, devices.curved, devices.valley])
def test_a_trained_network_needs_no_warm_up(tmp_path, kind):
    values = devices.break_relation(kind(np.random.default_rng(0), 5000), slice(3020, 3120))
    scorer = trained(tmp_path, values[:3000])
    rows, state = scored(values[3000:], scorer)
    [row] = alarms(rows)
    assert 20 < row < 60
    assert rows.blame[row : row + 40].sum(axis=0).argmax() == 1
    assert (state["network"]["weights"] == scorer.trained.arrays["dbn.network.weights"]).all()


def test_labels_teach_a_fault_that_breaks_no_relation(tmp_path):
    """It is running fast while hot: each often happens, and each has nothing to do with the other."""
    random = np.random.default_rng(0)
    speed, heat = devices.wave(random, 12_000, 331), devices.wave(random, 12_000, 547)
    values, faulty = devices.noisy(random, [speed, heat]), (speed > 0.5) & (heat > 0.5)

    unlabelled, _ = scored(values[8000:], trained(tmp_path / "without", values[:8000]))
    labelled, _ = scored(values[8000:], trained(tmp_path / "with", values[:8000], faulty[:8000]))
    flagged = labelled.surprise > Dbn().threshold
    assert alarms(unlabelled) == []
    assert flagged[faulty[8000:]].mean() > 0.6
    assert flagged[~faulty[8000:]].mean() < 0.03


def test_rows_labelled_faulty_are_not_learned_as_normal(tmp_path):
    values = devices.pair(np.random.default_rng(0), 4000)
    faulty = np.arange(4000) % 500 >= 350
    values[faulty, 1] *= -1
    rows, _ = scored(values[3000:], trained(tmp_path, values[:3000], faulty[:3000]))
    assert [row // 50 for row in alarms(rows)] == [7, 17]


def test_too_little_history_is_refused(tmp_path):
    values = devices.pair(np.random.default_rng(0), 500)
    values[40:, 1] = np.nan
    with pytest.raises(OffkilterError, match="needs 100 healthy rows of every metric, and one has 40"):
        trained(tmp_path, values)


def test_a_bundle_of_other_sizes_is_refused(tmp_path):
    trained(tmp_path, devices.pair(np.random.default_rng(0), 500))
    with pytest.raises(OffkilterError, match="has the shape"):
        _ = Dbn(bundle=tmp_path, units=4).basis
