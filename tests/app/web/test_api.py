"""The API over several workers, with queries, controls and history on Apache Kafka."""

import asyncio
import statistics
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from offkilter.agents.engine.aggregation.fan_out import FanOut
from offkilter.agents.kafka.producer import Producer, ProducerRecord
from offkilter.agents.schemas import frames
from offkilter.agents.schemas.readings import pack_series
from offkilter.agents.schemas.records import to_json
from offkilter.app.web import worker_group
from offkilter.app.web.charts import series as series_charts
from offkilter.models.options import MINUTE
from tests.agents.alerts.simulation import anomaly
from tests.agents.metrics.fake_worker import HOSTILE, START, noise

CALM = noise(200)


async def write(site, topic, records, partition=None):
    async with Producer(site.settings) as producer:
        await producer.write(
            ProducerRecord(site.settings.topic(topic), *record, partition) for record in records
        )


def frame(series, time, value, sent=None):
    rows = np.zeros(len(series), frames.ROW)
    rows["key"], rows["time"], rows["sent"], rows["value"] = range(len(series)), time, sent or time, value
    return frames.encode(frames.Frame([], [pack_series(each) for each in series], rows.tobytes()))


async def test_every_worker_gives_the_whole_picture(start):
    sites = [await start([0, 1]), await start([2, 3]), await start([])]
    for site in sites:
        for number in range(12):
            site.worker.feed(
                f"pump-{number}", [*CALM, 40 + 5 * number], labels=(("site", f"Hall-{number % 2}"),)
            )
        site.worker.feed(HOSTILE, CALM[:10])
    assert all(sum(map(len, site.worker.engines.values())) for site in sites[:2])
    for site in sites:
        status = await site.get("/api/status")
        assert status["series"] == {"learning": 1, "normal": 0, "anomalous": 12}
        assert status["missing_partitions"] == []
        worst = await site.get("/api/incidents", limit=5)
        assert [each["device"] for each in worst["incidents"]] == [f"pump-{n}" for n in range(11, 6, -1)]
        assert worst["total"] == 12
        found = await site.get("/api/series", q="PUMP-1 site=hall-1")
        assert [each["device"] for each in found["series"]] == ["pump-1", "pump-11"]
        name = {"device": HOSTILE, "metric": "temp"}
        assert (await site.get("/api/series/state", **name))["words"].startswith("learning: 10 of ")
        day = (await site.get("/api/series/statistics", **name))["windows"][1]
        assert (day["window"], day["count"], day["max"]) == ("1d", 10, max(CALM[:10]))
        assert day["mean"] == pytest.approx(statistics.mean(CALM[:10]))
        assert (
            len((await site.get("/api/series/forecast", device="pump-0", metric="temp", horizon=7))["points"])
            == 7
        )


async def test_partitions_that_nobody_answers_for_are_named(start, monkeypatch):
    monkeypatch.setattr(worker_group, "ANSWER_SECONDS", 0.2)
    owned = frames.partition_of("pump", 4)
    site = await start([owned])
    assert (await site.get("/api/incidents"))["missing_partitions"] == sorted({0, 1, 2, 3} - {owned})
    site.worker.engines.clear()
    await site.get("/api/series/state", 503, device="pump", metric="temp")


async def test_a_partition_in_two_hands_is_counted_once(start):
    sites = [await start([0, 1]), await start([0, 1]), await start([2, 3])]
    for site in sites:
        for number in range(12):
            site.worker.feed(f"pump-{number}", CALM[:2])
    assert (await sites[0].get("/api/series"))["total"] == 12


async def test_controls_reach_other_workers_and_later_ones(start):
    first, second = await start(), await start([])
    record = anomaly(0)
    await write(first, "controls", [(b"junk", b"{"), (b"gone", None)], 0)
    await write(first, "anomalies", [(record.key, b"junk"), (record.key, to_json(record))])
    await second.order(
        action="silence", incident=record.incident[:6].upper(), duration="2h", comment="repair"
    )
    await second.order(action="acknowledge", incident=record.incident)
    for site in (first, await start([])):
        async with asyncio.timeout(60):
            while not (seen := await site.get(f"/api/incidents/{record.incident}"))["verdict"]:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        (silence,) = (await site.get("/api/silences"))["silences"]
        assert (silence["device"], silence["metric"], silence["comment"]) == ("pump-7", "temp", "repair")
        assert (seen["verdict"], seen["silenced_until"]) == ("acknowledge", silence["until"])
    await first.order(action="silence", device="pump-7", metric="temp", duration=0)
    assert (await first.get("/api/silences"))["silences"] == []


async def test_closed_incidents_are_read_back_and_an_old_one_is_still_found(start):
    site = await start()
    records = [
        anomaly(60 * n + seq, seq=seq, status=status, incident=f"{n:06x}ff", score=2.0 + n % 7)
        for n in range(600)
        for seq, status in enumerate(["open", "closed"])
    ]
    await write(site, "anomalies", [(record.key, to_json(record)) for record in records])
    recent = (await site.get("/api/incidents", status="closed", limit=3))["incidents"]
    assert [int(each["incident"][:6], 16) for each in recent] == [599, 598, 597]
    assert (await site.get("/api/incidents", status="closed", device="pump-7"))["total"] == 600
    assert (await site.get("/api/incidents", status="closed", device="pump-7", metric="flow"))["total"] == 0
    assert (await site.get("/api/incidents/000000"))["reason"] == "recovered"


async def test_history_has_corrected_times_after_a_clock_has_restarted_in_1970(start):
    site, series = await start(), [("pump", "temp", ())]
    log = [frame(series, START * (n < 50) + n * MINUTE, [n % 7], START + n * MINUTE) for n in range(100)]
    await write(site, "readings", [(None, value) for value in log], frames.partition_of("pump", 4))
    points = (await site.get("/api/series/history", device="pump", metric="temp"))["points"]
    assert [point["value"] for point in points] == [n % 7 for n in range(100) if n not in (50, 51)]
    assert points[-1]["time"] == "2027-01-01T01:39:00Z"


async def test_history_is_one_series_in_order_with_the_band_that_the_worker_has(start, monkeypatch):
    site, values = await start(), [*noise(500), 90]
    site.worker.feed("pump", values)
    log = []
    for n, value in enumerate(values):
        series = [("pump", "temp2", ()), ("pump", "temp", (("site", "new"),) if n > 300 else ())]
        log += [frame(series, START + n * MINUTE, [-1, value]), frames.encode(frames.Watermarks(0, {}))]
    repeated = [*log[:700], *log[600:]]
    await write(site, "readings", [(None, value) for value in repeated], frames.partition_of("pump", 4))
    name = {"device": "pump", "metric": "temp"}

    past, live = await site.get("/api/series/history", **name), await site.get("/api/series/state", **name)
    assert [point["value"] for point in past["points"]] == values
    last = past["points"][-1]
    assert [last[key] for key in ("time", "lower", "upper")] == [
        live[key] for key in ("time", "lower", "upper")
    ]
    assert last["scorers"]["zscore"] > 1
    assert (past["complete"], past["more"]) == (True, False)

    past = await site.get("/api/series/history", **name, limit=10)
    assert ([point["value"] for point in past["points"]], past["more"]) == (values[-10:], True)

    # With a budget of one chunk, a chart that is being watched grows, and a new one is cut short.
    monkeypatch.setattr(series_charts, "_BUDGET_BYTES", 1)
    values.append(21)
    newer = [frame([("pump", "temp", ())], START + 501 * MINUTE, [21]), log[-1]]
    await write(site, "readings", [(None, value) for value in newer], frames.partition_of("pump", 4))
    past = await site.get("/api/series/history", **name)
    assert ([point["value"] for point in past["points"]], past["complete"]) == (values, True)
    past = await site.get("/api/series/history", **name, limit=999)
    assert ([point["value"] for point in past["points"]], past["complete"]) == (values[-32:], False)
    assert (await site.get("/api/series/history", device="pump", metric="none"))["points"] == []


async def test_derived_series_and_groups_are_charted_from_their_inputs(start):
    derived = [{"metric": "twice", "formula": "2 * temp"}]
    site = await start(more={"derived": derived, "groups": [{"name": "hall", "match": {"metric": "temp"}}]})
    series = [("pump", "temp", ()), ("fan", "temp", ())] * len(CALM)
    time, value = START + MINUTE * np.arange(len(CALM)).repeat(2), np.add.outer(CALM, [0, 10]).ravel()
    series = [each for own in series for each in (own, *FanOut(site.settings).of(own))]
    for device in ("pump", "hall"):
        own = [place for place, each in enumerate(series) if each[0] == device]
        log = frame([series[place] for place in own], time.repeat(2)[own], value.repeat(2)[own])
        await write(site, "readings", [(None, log)], frames.partition_of(device, 4))
    for device, metric, expected in [
        ("pump", "twice", 2 * np.array(CALM)),
        ("hall", "temp", np.array(CALM) + 5),
    ]:
        past = await site.get("/api/series/history", device=device, metric=metric)
        assert [point["value"] for point in past["points"]] == pytest.approx(expected[:-1])
        assert past["points"][-1]["upper"] > expected[-2]


async def test_a_silence_takes_labels_a_start_and_an_author(start):
    site = await start(more={"timezone": "Asia/Tokyo"})
    for device, place in ("pump-1", "north"), ("pump-2", "south"), ("fan", "north"):
        site.worker.feed(device, CALM, labels=(("site", place),))
    north = {"action": "silence", "device": "pump-*", "labels": {"site": "north"}}
    tomorrow = datetime.now(UTC).date() + timedelta(days=1)
    later = await site.order(**north, duration="1h", start=f"{tomorrow} 20:00", author="ana")
    assert (later["start"], later["until"]) == (f"{tomorrow}T11:00:00Z", f"{tomorrow}T12:00:00Z")
    assert (later["series"], later["author"]) == (1, "ana")

    async def silenced():
        states = [
            await site.get("/api/series/state", device=name, metric="temp")
            for name in ("pump-1", "pump-2", "fan")
        ]
        return [each["device"] for each in states if each["silenced_until"]]

    assert await silenced() == []
    assert (await site.order(**north, duration="1h"))["author"] == "token"
    assert await silenced() == ["pump-1"]
    assert len((await site.get("/api/silences"))["silences"]) == 2
    assert (
        "already be over"
        in (await site.order(400, **north, duration="1h", start=str(tomorrow - timedelta(days=3))))["error"]
    )
    assert "expected a time" in (await site.order(400, **north, duration="1h", start="soon"))["error"]
    assert (
        "only a new silence" in (await site.order(400, action="retire", device="fan", learn=False))["error"]
    )
