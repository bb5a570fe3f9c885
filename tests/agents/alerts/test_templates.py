from datetime import datetime
from zoneinfo import ZoneInfo

import gsm0338  # noqa: F401 (it registers the codec)
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offkilter.agents.alerts.notification import Notice, Notification
from offkilter.agents.alerts.sms_alphabet import fits_one_segment
from offkilter.agents.alerts.templates import render
from offkilter.agents.schemas.records import Point
from tests.agents.alerts.simulation import MONDAY_NOON, anomaly

NOW = datetime.fromtimestamp(MONDAY_NOON, ZoneInfo("Europe/Berlin"))


def text(*notices):
    return render(Notification(id="n", recipient="", time=NOW, notices=list(notices)))


def opened(device="pump-7", link=None, forecast=None, **fields):
    record = anomaly(MONDAY_NOON - 120, device, incident="a1b2c3d4e5", **fields)
    return Notice("opened", record, forecast=forecast, link_template=link)


def test_a_message_says_what_where_how_much_and_since_when():
    assert (
        text(opened())
        == "CRITICAL spike: pump-7 temp is 83.4, expected 58.6 to 66.3, since 12:58 CET #a1b2c3"
    )


def test_a_breach_gives_its_time_locally():
    breach = opened(kind="breach", value=85.0, limit=90.0, eta=NOW.replace(day=5))
    assert "temp is 85, may cross 90 at 5 Jan 13:00," in text(breach)


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        ((1013.251, 1013.21, 1013.24), "is 1013.251, expected 1013.21 to 1013.24"),
        ((123456.0, 10.0, 2000.0), "is 123456, expected 10 to 2000"),
        ((0.0, 1.2345e-5, 3e100), "is 0, expected 1.23e-05 to 3e+100"),
    ],
)
def test_numbers_are_short_but_never_look_equal(numbers, words):
    assert words in text(opened(**dict(zip(("value", "lower", "upper"), numbers, strict=True))))


def test_the_forecast_gives_way_to_the_link_to_keep_to_one_segment():
    link = "https://grafana.example.com/d/series?var-device={device}"
    message = text(opened("a&b c", link, Point(NOW, 95.0, 90.0, 99.0)))
    assert message.endswith("#a1b2c3 https://grafana.example.com/d/series?var-device=a%26b%20c")
    assert "heading" not in message
    assert len(message.encode("gsm03.38")) <= 160


def test_a_storm_fits_one_segment():
    message = text(*(opened(f"pump-{number}") for number in range(1000)))
    assert message.endswith("more")
    assert len(message.encode("gsm03.38")) <= 160


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("Küche °C µg", "Küche C ug"),
        ("Plzeň’s", "Plzen's"),
        ("温度計", "温度計"),
        ("a\nRESOLVED\x1b", "a RESOLVED"),
    ],
)
def test_names_are_put_in_the_alphabet_only_where_they_stay_readable(name, shown):
    assert f": {shown} temp" in text(opened(name))


@given(st.text("aé€{Δ@ `°ç", min_size=60, max_size=170) | st.text("a€{é", min_size=90, max_size=130))
def test_segments_are_counted_as_an_independent_codec_does(message):
    try:
        fits = len(message.encode("gsm03.38")) <= 160 and "ç" not in message
    except ValueError:
        fits = False
    assert fits_one_segment(message) == (fits or len(message) <= 70)


def test_a_band_with_one_side_names_only_that_side():
    summary = "expected -inf to 711"
    assert "temp is 800, above 711," in text(opened(value=800.0, lower=None, upper=711.0, summary=summary))
    assert "temp is 2, below 5," in text(opened(value=2.0, lower=5.0, upper=None, summary=summary))


def test_the_end_of_an_incident_gives_its_peak():
    closed = anomaly(MONDAY_NOON, status="closed", value=61.2, peak=580.0)
    assert "temp is 61.2, recovered, peak 580, 12:58 to" in text(Notice("resolved", opened().anomaly, closed))
