"""Who is sent what, and when, on a fake clock."""

from datetime import UTC, datetime

import pytest

from offkilter.agents.alerts.state import RelayedText
from offkilter.agents.outbound import DeliveryError
from offkilter.agents.schemas.records import Forecast, Point, to_json
from tests.agents.alerts.services import sms
from tests.agents.alerts.simulation import HOUR, MINUTE, Simulation

LOG = {"type": "log"}


def phone(limit=None, timezone="UTC", maintenance=(), **route):
    alerts = {"channels": {"phone": sms(limit=limit)}, "routes": [{"to": "phone", **route}]}
    return Simulation(alerts | {"maintenance": maintenance}, timezone=timezone)


def starts(texts):
    return [text.split(":")[0] for text in texts]


def test_an_incident_is_sent_then_reminded_of_then_resolved():
    sim = phone()
    sim.publish()
    assert sim.run(9) == []
    assert starts(sim.run(1)) == ["CRITICAL spike"]
    sim.publish(seq=1, status="update")
    assert sim.run(4 * HOUR - MINUTE) == []
    assert starts(sim.run(2 * MINUTE)) == ["STILL CRITICAL spike"]
    sim.publish(seq=2, status="closed", value=60.0)
    assert starts(sim.run(10 * HOUR)) == ["RESOLVED spike"]
    assert not sim.pipeline.incidents
    assert sim.table == {}


def test_with_no_channel_incidents_go_to_the_log_at_once():
    sim = Simulation({})
    sim.publish(severity="warning")
    sim.run()
    assert sim.reached("log") == [["pump-7"]]


def test_a_warning_is_texted_only_once_it_is_critical():
    sim = Simulation({"channels": {"phone": sms(), "log": LOG}})
    sim.publish(severity="warning")
    sim.run(5 * MINUTE)
    assert (len(sim.reached("phone")), len(sim.reached("log"))) == (0, 1)
    sim.publish(seq=1, status="update")
    sim.publish(seq=2, status="update", severity="warning")
    sim.run(5 * MINUTE)
    assert (len(sim.reached("phone")), len(sim.reached("log"))) == (1, 2)


@pytest.mark.parametrize(
    ("match", "devices"),
    [
        ({"device": "pump-*"}, ["pump-1", "pump-2"]),
        ({"device": ["fan", "pump-2"]}, ["fan", "pump-2"]),
        ({"metric": "fl*"}, ["pump-2"]),
        ({"metric": ""}, ["fan"]),
        ({"labels": {"site": "*"}}, ["pump-1"]),
        ({"kind": ["joint", "dip"]}, ["fan"]),
        ({"severity": "warning"}, ["quiet"]),
        ({"device": "pump-*", "metric": "temp"}, ["pump-1"]),
    ],
)
def test_routes_match(match, devices):
    sim = phone(match=match)
    sim.publish("pump-1", labels={"site": "north"})
    sim.publish("pump-2", metric="flow")
    sim.publish("fan", metric=None, kind="joint")
    sim.publish("quiet", severity="warning")
    sim.run(MINUTE)
    assert sim.reached("phone") == [devices]


def test_two_routes_to_one_channel_send_once():
    sim = Simulation({"channels": {"a": LOG, "b": LOG}, "routes": [{"to": ["a", "b"]}, {"to": "a"}]})
    sim.publish()
    sim.run(5 * MINUTE)
    assert sim.reached("a") == sim.reached("b") == [["pump-7"]]


def test_an_incident_that_changes_kind_is_still_resolved_on_its_route():
    sim = phone(match={"kind": "spike"})
    sim.publish()
    sim.run(MINUTE)
    sim.publish(seq=1, status="update", kind="shift")
    sim.publish(seq=2, status="closed", kind="shift")
    assert starts(sim.run(2 * MINUTE)) == ["RESOLVED shift"]


def test_a_thousand_sensors_failing_over_most_of_a_minute_send_one_message():
    sim = Simulation({"channels": {"phone": sms()}})
    for number in range(1000):
        sim.publish(f"pump-{number}", score=float(number))
        if number % 20 == 0:
            sim.run(1)
    [text] = sim.run(HOUR)
    assert text.startswith("1000 critical on 1000 devices since 12:00 UTC: pump-999 temp is 83.4")
    assert len(sim.sent) == 1


def test_endless_incidents_go_out_once_an_interval():
    sim = phone()
    for number in range(60):
        sim.publish(f"pump-{number}")
        sim.run(5)
    sim.run(2 * MINUTE)
    assert len(sim.sent) == 5
    assert sum(map(len, sim.reached("phone"))) == 60


def test_groups_by_label():
    sim = phone(group={"by": "site"})
    for device, site in [("a", "north"), ("b", "south"), ("c", "north")]:
        sim.publish(device, labels={"site": site})
    assert "on 2 devices (site=north)" in sim.run(MINUTE)[0]
    assert sim.reached("phone") == [["a", "c"], ["b"]]


def test_a_groups_reminders_go_together():
    sim = phone(repeat="1h")
    for device in "abc":
        sim.publish(device)
        sim.run(10 * MINUTE)
    sim.run(HOUR)
    assert sim.reached("phone") == [["a"], ["b"], ["c"], ["a", "b", "c"]]


def test_frequent_updates_do_not_put_off_a_reminder():
    sim = phone(repeat="2m")
    for seq in range(60):
        sim.publish(seq=seq)
        sim.run(3)
    assert [each.notices[0].event for each in sim.attempts] == ["opened", "reminder"]


def test_a_spike_that_ends_before_it_is_sent_is_sent_once():
    sim = phone()
    sim.publish()
    sim.publish(seq=1, status="closed", value=60.0)
    [text] = sim.run(HOUR)
    assert "is 83.4" in text
    assert "now over" in text


def test_reminders_and_resolved_notices_can_be_turned_off():
    sim = phone(repeat=0, resolved=False)
    sim.publish()
    sim.run(20 * HOUR)
    sim.publish(seq=1, status="closed")
    sim.run(HOUR)
    assert len(sim.sent) == 1


@pytest.mark.parametrize("delay", [0, 30 * MINUTE, 5 * HOUR])
def test_records_that_come_again_change_nothing(delay):
    sim = phone(group="off")
    records = [sim.publish()]
    sim.run()
    records.append(sim.publish(seq=1, status="closed"))
    sim.run(delay)
    sim.restart()
    for record in records:
        sim.pipeline.add_anomaly(record, sim.now)
        sim.run(MINUTE)
    assert len(sim.sent) == 2


@pytest.mark.parametrize("fields", [{"age": 2 * HOUR}, {"backfill": True}])
def test_a_backlog_pages_nobody_until_an_incident_proves_to_be_live(fields):
    sim = phone()
    sim.publish("over", **fields)
    sim.publish("over", seq=1, status="closed", **fields)
    sim.publish("live", **fields)
    assert sim.run(HOUR) == []
    assert [(each.outcome, each.reason) for each in sim.outcomes] == [("suppressed", "old")] * 2
    sim.publish("live", seq=1, status="update")
    sim.run(MINUTE)
    assert sim.reached("phone") == [["live"]]


def test_the_end_alone_of_an_incident_is_not_sent():
    sim = phone()
    sim.publish(seq=3, status="closed")
    assert sim.run(HOUR) == []


def test_what_overflows_a_limit_becomes_one_digest():
    sim = phone(group="off", limit={"count": 3, "per": "10m"})
    for number in range(10):
        sim.publish(f"pump-{number}")
        sim.run(10)
    sim.restart()
    assert sim.run(8 * MINUTE) == []
    [digest] = sim.run(HOUR)
    assert digest.startswith("DIGEST 7 critical on 7 devices")
    assert sum(map(len, sim.reached("phone"))) == 10


def test_a_limit_is_the_recipients_own_over_all_channels():
    limit = {"count": 1, "per": "1h"}
    channels = {"a": sms(limit=limit), "b": sms(limit=limit, to=["+15551230001", "+15551230002"])}
    sim = Simulation({"channels": channels})
    sim.publish()
    sim.run(30 * MINUTE)
    assert [each.recipient for _, each in sim.sent] == ["+15551230001", "+15551230002"]


def test_quiet_hours_are_local_and_end_in_a_digest():
    sim = phone(quiet_hours="22:00-07:00", timezone="Asia/Tokyo", group="off")  # it is 21:00 there
    sim.run(HOUR)
    sim.publish("a")
    sim.publish("a", seq=1, status="closed")
    sim.publish("b")
    assert sim.run(9 * HOUR - 1) == []
    [digest] = sim.run(MINUTE)
    assert digest.startswith("DIGEST 1 critical, 1 already over on 2 devices since 4 Jan 22:00 JST")


@pytest.mark.parametrize("when", [{"weekly": "mon 13:00-14:00"}, {"end": "2027-01-04 14:00"}])
def test_maintenance_drops_what_ends_within_it_and_tells_what_outlasts_it(when):
    sim = phone(maintenance=[{"match": {"device": "pump-*"}, **when}], timezone="Europe/Berlin")
    for device in ("pump-1", "pump-2", "fan"):
        sim.publish(device)
    sim.publish("pump-1", seq=1, status="closed")
    sim.run(HOUR - 1)
    assert sim.reached("phone") == [["fan"]]
    sim.restart()
    sim.run(MINUTE)
    assert sim.reached("phone") == [["fan"], ["pump-2"]]
    assert {each.reason for each in sim.outcomes if each.outcome == "suppressed"} == {"maintenance"}


def test_a_silence_stops_everything_until_it_ends():
    sim = phone(repeat="10m")
    sim.publish()
    sim.run(MINUTE)
    sim.publish(incident="second", metric="flow")
    sim.control("silence", lasting=HOUR)
    sim.publish(seq=1, status="closed")
    assert sim.run(30 * MINUTE) == []
    sim.restart()
    assert sim.run(29 * MINUTE) == []
    [text] = sim.run(2 * MINUTE)
    assert "pump-7 flow" in text


def test_a_silence_stops_a_retry_and_can_end_early():
    sim = phone()
    sim.failing["phone"] = DeliveryError("busy", "HTTP 429")
    sim.publish()
    sim.run(MINUTE)
    sim.control("silence", lasting=HOUR, metric="temp")
    sim.failing.clear()
    assert sim.run(10 * MINUTE) == []
    sim.control("silence", lasting=0, metric="temp")
    assert len(sim.run(MINUTE)) == 1


def test_acknowledging_stops_reminders_but_not_a_turn_for_the_worse_or_the_end():
    sim = phone(match={"severity": ["warning", "critical"]}, repeat="10m")
    record = sim.publish(severity="warning")
    sim.run(MINUTE)
    sim.control("acknowledge", incident=record)
    sim.restart()
    assert sim.run(HOUR) == []
    record = sim.publish(seq=1, status="update")
    assert starts(sim.run(MINUTE)) == ["CRITICAL spike"]
    sim.control("acknowledge", incident=record)
    assert sim.run(HOUR) == []
    sim.publish(seq=2, status="closed")
    assert starts(sim.run(MINUTE)) == ["RESOLVED spike"]


def test_a_false_alarm_is_not_heard_of_again():
    sim = phone()
    record = sim.publish()
    sim.run(MINUTE)
    sim.control("false_alarm", incident=record)
    sim.publish(seq=1, status="closed")
    assert sim.run(10 * HOUR) == []


def test_retries_back_off_and_keep_their_id_over_a_restart():
    sim = phone(group="off")
    sim.failing["phone"] = DeliveryError("busy", "HTTP 429")
    sim.publish()
    sim.run(40)
    assert [each.time.second for each in sim.attempts] == [0, 1, 3, 7, 15, 31]
    sim.restart()
    sim.failing.clear()
    assert len(sim.run(HOUR)) == 1
    assert len({each.id for each in sim.attempts}) == 1
    assert [each.outcome for each in sim.outcomes] == ["retrying"] * 6 + ["sent"]


def test_retry_after_is_obeyed():
    sim = phone(group="off")
    sim.failing["phone"] = DeliveryError("busy", "HTTP 429", retry_after=30)
    sim.publish()
    sim.run(59)
    assert [each.time.second for each in sim.attempts] == [0, 30]


def test_attempts_that_may_have_arrived_count_against_the_limit():
    sim = phone(limit={"count": 3, "per": "1h"})
    sim.failing["phone"] = DeliveryError("unknown", "HTTP 500")
    sim.publish()
    sim.run(50 * MINUTE)
    assert len(sim.attempts) == 3


@pytest.mark.parametrize(("fault", "sent_later"), [("broken", 1), ("refused", 0)])
def test_wrong_credentials_keep_the_message_and_a_wrong_recipient_drops_it(fault, sent_later):
    sim = phone()
    sim.failing["phone"] = DeliveryError(fault, "no")
    sim.publish()
    sim.run(MINUTE)
    assert [each.outcome for each in sim.outcomes] == ["failed"]
    sim.failing.clear()
    sim.restart()
    assert len(sim.run(MINUTE)) == sent_later


def test_a_message_for_a_dead_channel_expires_in_the_end():
    sim = phone()
    sim.failing["phone"] = DeliveryError("broken", "no")
    sim.publish()
    sim.publish(seq=1, status="closed")
    sim.run(4 * 24 * HOUR)
    assert sim.outcomes[-1].outcome == "expired"
    assert sim.table == {}


def test_a_message_says_where_the_value_is_heading_if_the_forecast_has_seen_the_incident():
    def sent(age):
        sim = phone(group="off")
        made, ahead = (datetime.fromtimestamp(sim.now + offset, UTC) for offset in (-age, HOUR))
        points = [Point(ahead, 95.0, 90.0, 99.0)]
        forecast = Forecast(
            id="f", device="pump-7", metric="temp", time=made, model="m", level=0.9, points=points
        )
        sim.pipeline.forecasts.add([(forecast.key, to_json(forecast))])
        sim.publish()
        return sim.run()[0]

    assert "heading to 95 by 13:00" in sent(age=0)
    assert "heading" not in sent(age=MINUTE)


def test_relayed_posts_drop_copies_keep_reminders_and_obey_the_limit():
    channel = sms(limit={"count": 2, "per": "1h"})
    sim = Simulation({"channels": {"phone": channel}, "inbound": {"token": "t", "to": "phone"}})

    def post(text, wait):
        relayed = RelayedText(id=f"{text}{sim.now}", fingerprint=text, received=sim.now, text=text)
        sim.pipeline.add_relayed_text(relayed, sim.now)
        return sim.run(wait)

    sim.publish()
    assert [post("disk", 5), post("disk", MINUTE), post("disk", 1)] == [["disk"], [], ["disk"]]
    assert post("cpu", 1) == post("fan", 1) == []
    sim.restart()
    assert sim.run(2 * HOUR) == ["DIGEST cpu; fan"]
    assert not [key for key in sim.table if key.startswith(b"memo/")]


def test_an_incident_that_gets_worse_is_ranked_by_its_new_score_but_not_sent_again():
    sim = phone()
    sim.publish("boiler", score=4.0)
    sim.publish("pump", score=9.0)
    sim.publish("boiler", seq=1, status="update", score=300.0, value=580.0)
    [text] = sim.run(MINUTE)
    assert "UTC: boiler temp is 580" in text
    sim.publish("boiler", seq=2, status="update", score=900.0)
    assert sim.run(HOUR) == []


def test_a_text_that_fails_after_it_was_taken_is_sent_again_only_if_the_sender_was_at_fault():
    sim = phone(group="off")
    [queue] = sim.pipeline.queues

    def bounce(fault):
        sim.pipeline.record_receipt(queue, sim.attempts[-1], "SM1", DeliveryError(fault, "no"), sim.now)

    sim.publish()
    sim.run()
    for wait in (MINUTE, 2 * MINUTE):
        bounce("broken")
        assert sim.run(wait - 1) == []
        assert starts(sim.run(1)) == ["CRITICAL spike"]
    bounce("refused")
    assert sim.run(HOUR) == []
    sim.publish(seq=1, status="closed")
    sim.run()
    bounce("broken")
    assert starts(sim.run(HOUR)) == ["RESOLVED spike"]
