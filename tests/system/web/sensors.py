import json
import time

MARKUP = "</script><img src=x onerror=alert(1)><script>alert(2)</script>"


class Sensor:
    """Makes native messages, a second apart in event time."""

    def __init__(self, device):
        self._device, self._time = device, time.time() - 300

    def says(self, values):
        for value in values:
            self._time += 1
            reading = {"device": self._device, "metric": "temp", "value": value, "time": self._time}
            yield {"key": self._device, "value": json.dumps(reading)}


def traces(page):
    """The values that Plotly has drawn, by the name of their line."""
    page.wait_for_selector("#chart .scatterlayer .trace")
    return dict(page.evaluate("byId('chart').data.map((trace) => [trace.name, trace.y])"))
