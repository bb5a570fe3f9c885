"""When forecasts are published, and what they hold."""

from typing import Annotated

from pydantic import Field, PositiveInt

from offkilter.models.options import Options


class ForecastSettings(Options):
    publish: bool = True
    every: PositiveInt = 120
    """Readings of a series between its forecasts."""
    points: Annotated[int, Field(ge=1, le=1000)] = 10
    """Spread evenly over twice that many readings ahead."""
    level: Annotated[float, Field(gt=0, lt=1)] = 0.95
    """The share of values that should fall inside the intervals."""
