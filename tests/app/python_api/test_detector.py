import hashlib
import pickle
from datetime import datetime

import msgspec
import numpy as np
import pandas as pd
import pytest

import offkilter
from offkilter import Detector, OffkilterError
from tests.app.python_api.plant import CONFIG, SPIKE, TIMES, long_frame, wide_frame

READINGS = list(
    long_frame()
    .sort_values(["time", "device"])[["device", "metric", "value", "time"]]
    .itertuples(index=False)
)
RANGE = {"rules": [{"range": {"max": 50}}]}


def by_id(records):
    assert records
    return sorted(records, key=lambda record: record.id)


@pytest.fixture(scope="module")
def expected():
    return by_id(offkilter.detect(wide_frame(), CONFIG).records)


def test_one_reading_at_a_time_gives_the_records_of_detect(expected):
    detector = Detector(CONFIG)
    assert by_id([record for reading in READINGS for record in detector.update(*reading)]) == expected


@pytest.mark.parametrize("rows", [READINGS, wide_frame()], ids=["tuples", "frames"])
def test_batches_with_a_save_and_load_between_them_give_the_same(expected, tmp_path, rows):
    records, detector, step = [], Detector(CONFIG), len(rows) * 43 // 400  # one cut is inside the incident
    for start in range(0, len(rows) + step, step):
        records += detector.update_many(rows[start : start + step])
        detector.save(tmp_path / "saved")
        detector = Detector.load(tmp_path / "saved", CONFIG)
    assert by_id(records) == expected


@pytest.mark.parametrize(
    "time",
    [
        SPIKE,
        SPIKE.timestamp(),
        SPIKE.value,
        np.int64(SPIKE.value // 10**6),
        "2027-01-04T05:00:00Z",
        "2027-01-04 06:00",
        datetime(2027, 1, 4, 6),
        pd.Timestamp("2027-01-04 06:00"),
        np.datetime64("2027-01-04T06:00", "ns"),
    ],
    ids=repr,
)
def test_every_kind_of_time_and_one_with_no_offset_is_local(time):
    detector = Detector(RANGE, timezone="Europe/Berlin")
    [record] = detector.update(np.str_("pump"), "temp", np.float32(90), time, {"site": "north"})
    assert (record.time, record.labels) == (SPIKE, {"site": "north"}) and detector.incidents == [record]


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        (("pump", "temp", 1, None), "None is not a time"),
        (("pump", "temp", 1, pd.NaT), "NaT is not a time"),
        (("pump", "temp", 1, float("nan")), "nan is not a time"),
        (("pump", "temp", 1, "noon"), "'noon' is not a time"),
        (("pump", "temp", 1, datetime(9999, 1, 1)), "1678 to 2261"),
        (("pump", "temp", "warm", SPIKE), "'warm' is not a number"),
        ((7, "temp", 1, SPIKE), "are text, and 7 is not"),
        (("", "temp", 1, SPIKE), "device has no name"),
    ],
)
def test_a_bad_reading_is_an_error_and_none_of_its_batch_is_scored(reading, cause):
    detector = Detector(RANGE)
    with pytest.raises(OffkilterError, match=cause):
        detector.update_many([("pump", "temp", 90, TIMES[0]), reading])
    assert detector.incidents == []


def test_late_readings_are_counted_and_the_first_is_a_warning():
    detector = Detector()
    detector.update_many(READINGS)
    with pytest.warns(offkilter.OffkilterWarning, match="pump-1 temp is left out") as caught:
        for row in (100, 200):
            detector.update("pump-1", "temp", 20, TIMES[row])
            detector.update("pump-1", "temp", 20, TIMES[-1] + pd.Timedelta(minutes=row // 100))
    assert len(caught) == 1 and detector.refused == {"late": 2}


def test_advance_reports_silence_and_forecast_goes_on_from_the_last_reading():
    detector = Detector()
    detector.update_many(READINGS)
    assert detector.update("pump-1", "temp", None, TIMES[-1] + pd.Timedelta(minutes=1)) == []
    assert [each.points[0].time for each in detector.forecast(2)] == [TIMES[-1] + pd.Timedelta(minutes=1)] * 4
    assert detector.advance(TIMES[-1] + pd.Timedelta(minutes=2)) == []
    assert {record.kind for record in detector.advance(TIMES[-1] + pd.Timedelta(hours=1))} == {"silent"}


def saved_file(**fields):
    """Written from the format's description, not by its code."""
    content = msgspec.msgpack.encode(fields)
    return b"offkilter detector\n" + hashlib.sha256(content).digest() + content


def test_version_1_opens(tmp_path):
    (tmp_path / "saved").write_bytes(saved_file(version=1, configured=False, shards=[]))
    assert Detector.load(tmp_path / "saved").incidents == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps({}), "not a saved detector"),
        (saved_file(version=1, configured=False, shards=[])[:-1], "damaged or cut short"),
        (saved_file(version=1, configured=False, shards=[b"\x81"]), "damaged"),
        (saved_file(version=2), "has version 2"),
        (saved_file(version=1, configured=True, shards=[]), "saved with a configuration"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_loaded_is_an_error(tmp_path, content, cause):
    (tmp_path / "saved").write_bytes(content)
    with pytest.raises(OffkilterError, match=f"saved: .*{cause}"):
        Detector.load(tmp_path / "saved")


def test_save_replaces_no_other_file(tmp_path):
    (tmp_path / "data.csv").write_text("time,v\n")
    with pytest.raises(OffkilterError, match="not a saved detector"):
        Detector().save(tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "time,v\n"
