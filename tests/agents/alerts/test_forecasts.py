from datetime import UTC, datetime, timedelta

from offkilter.agents.alerts import latest_forecasts
from offkilter.agents.schemas.records import Forecast, Point, to_json
from tests.agents.alerts.simulation import MONDAY_NOON, Simulation, anomaly

NOW = datetime.fromtimestamp(MONDAY_NOON, UTC)
RECENT = 10


def test_of_a_flood_of_forecasts_the_latest_are_kept_and_those_of_incidents(monkeypatch):
    monkeypatch.setattr(latest_forecasts, "_RECENT", RECENT)
    sim = Simulation({})
    sim.publish("troubled")
    kept = sim.pipeline.forecasts

    def add(device):
        points = [Point(NOW + timedelta(hours=1), 95.0, 90.0, 99.0)]
        forecast = Forecast(
            id="f", device=device, metric="temp", time=NOW, model="m", level=0.9, points=points
        )
        kept.add([(forecast.key, to_json(forecast))])

    def known(devices):
        return [device for device in devices if kept.last_point(anomaly(MONDAY_NOON, device))]

    add("troubled")
    fleet = []
    for number in range(10 * RECENT):
        if number % 5 == 0:
            add("frequent")
        fleet.append(f"pump-{number}")
        add(fleet[-1])
        wanted = ["troubled", "frequent", *fleet[1 - RECENT :]]
        assert known(wanted) == wanted
        assert len(known(fleet)) <= 2 * RECENT
