"""The engine inside a program of one's own."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self, cast
from zoneinfo import ZoneInfo

import polars as pl

from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.output import Output
from offkilter.agents.schemas.readings import Readings
from offkilter.agents.schemas.records import Anomaly, Forecast
from offkilter.app.files import Warn, read
from offkilter.app.python_api.arguments import (
    Config,
    Data,
    Reading,
    Time,
    is_data,
    micros_from,
    readings_from,
    settings_from,
    source_from,
)
from offkilter.app.python_api.saved import VERSION, SavedDetector, read_saved, write_saved
from offkilter.app.python_api.user_warnings import python_messages
from offkilter.app.replay import ProblemLog, check_horizon
from offkilter.models.errors import OffkilterError


class Detector:
    """Scores readings as they come, and returns the anomaly records that they cause.

    It is the engine that workers run, so the records and their ids are the same. It reads no clock, and
    one thread at a time may use it. `config` and `options` are as for `detect`.
    """

    def __init__(self, config: Config = None, **options: Any) -> None:
        self._settings = settings_from(config, options)
        self._configured = bool(config) or "timezone" in options
        self._zone = ZoneInfo(self._settings.timezone)
        self._engine = Engine(self._settings.without_forecasts())
        self._problems = ProblemLog()

    def update(
        self,
        device: str,
        metric: str,
        value: float | None,
        time: Time,
        labels: Mapping[str, str] | None = None,
    ) -> list[Anomaly]:
        """Score one reading and learn from it. A value of None or NaN is a missing one.

        `time` is a datetime, ISO 8601 text, or a Unix time in s, ms, µs or ns.
        """
        readings = readings_from([(device, metric, value, time, labels)], self._zone)
        with python_messages() as warn:
            return self._records(self._engine.process(readings), warn)

    def update_many(self, readings: "Iterable[Reading] | Data") -> list[Anomaly]:
        """Score a batch, which is much quicker than `update` for each reading.

        It is tuples of `update`'s arguments, taken in their order; or a frame or a path, in order of time.
        """
        with python_messages() as warn:
            return [
                record
                for batch in self._batches(readings, warn)
                for record in self._records(self._engine.process(batch), warn)
            ]

    def advance(self, time: Time) -> list[Anomaly]:
        """Say that every reading up to `time` has been given.

        This reports the series that have fallen silent, and forgets those that are long gone.
        """
        with python_messages() as warn:
            return self._records(self._engine.advance(micros_from(time, self._zone)), warn)

    def forecast(self, horizon: int = 24) -> list[Forecast]:
        """`horizon` steps past the last reading of each series."""
        return self._engine.forecast(check_horizon(horizon))

    @property
    def incidents(self) -> list[Anomaly]:
        """The latest record of each open incident."""
        return self._engine.incidents()

    @property
    def refused(self) -> Counter[str]:
        """How many readings were left out since it was made or loaded, by reason, such as `late`."""
        return self._problems.refused.copy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what it has learnt, with its open incidents. Only an earlier save is ever replaced."""
        write_saved(Path(path), SavedDetector(VERSION, self._configured, list(self._engine.shards())))

    @classmethod
    def load(cls, path: str | os.PathLike[str], config: Config = None, **options: Any) -> Self:
        """A detector that goes on where the saved one stopped. Give it its configuration again.

        If that has changed, it keeps all that still applies, as a worker does.
        """
        saved, detector = read_saved(Path(path)), cls(config, **options)
        if saved.configured and config is None and not detector._configured:
            raise OffkilterError(
                f"{path}: it was saved with a configuration; give that again, or config={{}} for the defaults"
            )
        try:
            for shard in saved.shards:
                detector._engine.load(shard)
        except (ValueError, OffkilterError) as error:
            raise OffkilterError(f"{path}: {error}") from None
        return detector

    def __repr__(self) -> str:
        return f"<offkilter.Detector: {len(self._engine):,} series>"

    def _batches(self, readings: "Iterable[Reading] | Data", warn: Warn) -> Iterable[Readings]:
        if not is_data(readings):
            return [readings_from(cast(Iterable[Reading], readings), self._zone)]
        source = source_from(readings)
        if isinstance(source, pl.DataFrame) and source.is_empty():
            return []
        return read(source, self._settings, history=False, warn=warn)

    def _records(self, output: Output, warn: Warn) -> list[Anomaly]:
        for problem in self._problems.add(output):
            warn(problem)
        return output.anomalies
