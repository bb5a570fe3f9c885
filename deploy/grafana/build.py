"""The Grafana dashboards. `python -m deploy.grafana.build` writes them to dashboards/."""

from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.panels import alert_list, board, chart, choice, figure, listing, paint

FOLDER = Path(__file__).with_name("dashboards")

JOB = 'job=~"$job"'
SERIES = f'{JOB}, device="$device", metric="$metric"'


def rate(counter: str, by: str) -> str:
    return f"sum by ({by}) (rate({counter}{{{JOB}}}[$__rate_interval]))"


def minutes_open() -> str:
    labels = "device, metric, kind, severity, silenced"
    return f"round((time() - max by ({labels}) (offkilter_incident_start_time_seconds{{{JOB}}})) / 60)"


def fleet() -> Dashboard:
    return board(
        "fleet",
        "What is wrong now, over all devices.",
        figure(
            "Critical incidents",
            "Open now.",
            f'sum(offkilter_incidents_open{{{JOB}, severity="critical"}})',
            alarm=1,
        ),
        figure("Warnings", "Open now.", f'sum(offkilter_incidents_open{{{JOB}, severity="warning"}})'),
        figure("Series", "One for each metric of each device.", f"sum(offkilter_series{{{JOB}}})"),
        figure(
            "Learning", "Series too new to be judged.", f'sum(offkilter_series{{{JOB}, state="learning"}})'
        ),
        listing("Open incidents", "Click a row for its chart.", minutes_open(), "minutes open"),
        alert_list("Alerts", "One for each open incident that is not silenced, and the pipeline's own."),
        chart(
            "Incidents over time",
            "How many were open.",
            {"{{severity}}": f"sum by (severity) (offkilter_incidents_open{{{JOB}}})"},
        ),
        chart(
            "Series by state",
            "Learning, normal or anomalous.",
            {"{{state}}": f"sum by (state) (offkilter_series{{{JOB}}})"},
        ),
        listing(
            "Highest scores",
            "Of the exported series. Above 1 is anomalous.",
            f"topk(20, max by (device, metric) (offkilter_series_score{{{JOB}}}))",
            "score",
        ).span(24),
    )


def series() -> Dashboard:
    def gauge(name: str) -> str:
        return f"max(offkilter_series_{name}{{{SERIES}}})"

    def forecast(name: str) -> str:
        # The millisecond keeps the query valid while a series is learning, and `ahead` is empty.
        return f'max(offkilter_series_{name}{{{SERIES}, ahead="$ahead"}} offset ${{ahead}}1ms)'

    def now(name: str) -> str:
        # The range ends in the future, where Prometheus would go on repeating the last sample.
        return f"{gauge(name)} and time() - max(timestamp(offkilter_series_{name}{{{SERIES}}})) < 90"

    readings = chart(
        "$device $metric",
        "Readings, the range expected of each, and forecasts drawn at the time they were made for.",
        {
            "reading": now("value"),
            "lower": now("lower"),
            "upper": now("upper"),
            "forecast": forecast("forecast"),
            "forecast lower": forecast("forecast_lower"),
            "forecast upper": forecast("forecast_upper"),
        },
    )
    paint(readings, "blue", "reading", "lower", "upper")
    paint(readings, "purple", "forecast", "forecast lower", "forecast upper")
    return board(
        "series",
        "One series, with its band and forecast.",
        choice("device", f"offkilter_series_value{{{JOB}}}"),
        choice("metric", f'offkilter_series_value{{{JOB}, device="$device"}}'),
        choice("ahead", f"offkilter_series_forecast{{{SERIES}}}"),
        readings.span(24).height(13),
        chart("Score", "Above 1 is anomalous.", {"score": now("score")}, alarm=1),
        chart(
            "Forecast error",
            "The recent mean distance of a reading from its one-step forecast, in the series' own unit.",
            {"error": now("forecast_error")},
        ),
        chart(
            "Incidents",
            "1 while an incident is open.",
            {"{{kind}}": f"group by (kind) (offkilter_incident_start_time_seconds{{{SERIES}}})"},
        ).no_value("None"),
        chart(
            "Age of the last reading",
            "Rises while the sensor is silent, or the workers lag.",
            {"age": f"time() - ({now('last_reading_time_seconds')})"},
            "s",
        ),
        until="now+15m",
    )


def pipeline() -> Dashboard:
    def latency(quantile: float) -> str:
        return f"histogram_quantile({quantile}, {rate('offkilter_latency_seconds_bucket', 'le')})"

    def each_worker(gauge: str) -> dict[str, str]:
        return {"{{instance}}": f"{gauge}{{{JOB}}}"}

    return board(
        "pipeline",
        "Whether the workers keep up, and whether alerts get out.",
        figure("Workers ready", "Recovered and running.", f"sum(offkilter_ready{{{JOB}}})"),
        figure(
            "Partitions scored",
            "Should be all of the readings topic's.",
            f"sum(offkilter_partitions{{{JOB}}})",
        ),
        figure("Time to catch up", "On a backlog.", f"max(offkilter_catch_up_seconds{{{JOB}}})", "s"),
        figure("Notifications waiting", "Not yet sent.", f"sum(offkilter_notifications_pending{{{JOB}}})"),
        chart(
            "Messages",
            "Read from each source.",
            {"{{topic}}": rate("offkilter_messages_total", "topic")},
            "cps",
        ),
        chart("Readings", "By outcome.", {"{{outcome}}": rate("offkilter_readings_total", "outcome")}, "cps"),
        chart(
            "Lag",
            "Messages not yet read. One message of the readings topic holds many readings.",
            {"{{topic}}": f"sum by (topic) (offkilter_lag_messages{{{JOB}}})"},
        ),
        chart(
            "Latency",
            "From a reading entering its source until it is scored.",
            {"median": latency(0.5), "p99": latency(0.99)},
            "s",
        ),
        chart(
            "Rejections",
            "The rejected topic has each one in full.",
            {"{{reason}}": rate("offkilter_rejected_total", "reason")},
            "cps",
        ).no_value("None"),
        chart(
            "Notifications",
            "The alerts topic has each one in full.",
            {"{{channel}} {{outcome}}": rate("offkilter_notifications_total", "channel, outcome")},
            "cps",
        ),
        chart(
            "Checkpoint age",
            "How long unsaved state has waited. A restart replays about this much.",
            each_worker("offkilter_checkpoint_age_seconds"),
            "s",
        ),
        chart(
            "Series not exported",
            "Past the export cap. They are scored all the same, and exported while anomalous.",
            each_worker("offkilter_series_unexported"),
        ),
        chart("CPU", "1 is a whole core.", {"{{instance}}": rate("process_cpu_seconds_total", "instance")}),
        chart("Memory", "Resident.", each_worker("process_resident_memory_bytes"), "bytes"),
    )


def render() -> dict[Path, str]:
    encode = JSONEncoder(indent=1, sort_keys=True).encode
    return {
        FOLDER / f"{each.__name__}.json": encode(each().build()) + "\n" for each in (fleet, series, pipeline)
    }


if __name__ == "__main__":
    for path, text in render().items():
        path.write_text(text)
