"""Forecasts in columns, which become records only as they are read."""

from collections.abc import Iterator
from dataclasses import dataclass

from offkilter.agents.schemas.labels import shown_labels
from offkilter.agents.schemas.readings import Series
from offkilter.agents.schemas.records import Forecast, Point, identify, to_datetimes
from offkilter.models.kernel import Floats, Ints

# A record is some fifty objects. If a few are made, encoded and freed at a time, they stay in the cache.
_AT_A_TIME = 32


@dataclass(frozen=True, slots=True)
class ForecastBatch:
    """The forecasts of several series, each with the same number of points."""

    series: list[Series]
    models: list[str]
    level: float
    origins: Ints
    """The time of the reading that each is made from."""
    times: Ints
    """Indexed [series, point]."""
    lines: Floats
    """The values, then the lower and the upper ends of their intervals, each indexed as `times` is."""

    def __iter__(self) -> Iterator[Forecast]:
        for first in range(0, len(self.series), _AT_A_TIME):
            yield from self._records(slice(first, first + _AT_A_TIME))

    def _records(self, which: slice) -> list[Forecast]:
        origins, size = self.origins[which], self.times.shape[1]
        lines = self.lines[:, which].reshape(3, -1).tolist()
        points = list(map(Point, to_datetimes(self.times[which].ravel()), *lines))
        return [
            Forecast(
                id=identify(device, metric, "forecast", origin),
                device=device,
                metric=metric,
                labels=shown_labels(labels),
                time=moment,
                model=model,
                level=self.level,
                points=points[start : start + size],
            )
            for (device, metric, labels), origin, moment, model, start in zip(
                self.series[which],
                origins.tolist(),
                to_datetimes(origins),
                self.models[which],
                range(0, len(points), size),
                strict=True,
            )
        ]
