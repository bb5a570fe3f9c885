"""`detect` and `forecast`: the commands `replay` and `forecast`, for a frame or a path."""

from typing import Any

from offkilter.app.python_api.arguments import Config, Data, is_pandas, settings_from, source_from
from offkilter.app.python_api.data_frames import for_caller, forecast_frame
from offkilter.app.python_api.result import Result
from offkilter.app.python_api.user_warnings import python_messages
from offkilter.app.replay import forecast_from, play


def detect(data: Data, config: Config = None, **options: Any) -> Result:
    """Find the incidents in a history, and score each of its readings.

    `data` is a pandas or polars frame, long or wide, or the path of a file. `config` is the path of a YAML
    configuration, or a dict with the same keys. `options` are those of the commands that read files, such as
    `time_column="stamp"` or `timezone="Europe/Berlin"`. The records are those that `offkilter replay` gives.
    """
    with python_messages() as warn:
        settings, source = settings_from(config, options), source_from(data)
        batches, warnings = [], list[str]()
        engine = play(source, settings, lambda *batch: batches.append(batch), True, warnings.append)
        for message in warnings:
            warn(message)
    return Result(batches, warnings, engine, source, settings, is_pandas(data))


def forecast(data: Data, horizon: int = 24, config: Config = None, **options: Any) -> Any:
    """Forecast each series `horizon` steps past its last reading. The other arguments are as for `detect`.

    Returns a frame with a row for each point: device, metric, time, value, lower, upper and transform.
    """
    with python_messages() as warn:
        settings = settings_from(config, options)
        forecasts = forecast_from(source_from(data), settings, horizon, warn=warn)
    return for_caller(forecast_frame(forecasts), settings.timezone, is_pandas(data))
