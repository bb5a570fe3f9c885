"""A fixed-order ARIMA for network traffic, as published by Amarendra et al. (2025)."""

from pydantic import PositiveFloat

from offkilter.models.scorers.arima import Arima


class TrafficArima(Arima):
    """ARIMA(2,1,1). A reading is anomalous if its 95% prediction interval misses it."""

    n_sigma: PositiveFloat | None = 1.96
    """A surprise past this is anomalous. With `null`, the series' own history sets the threshold."""

    @property
    def fixed_order(self) -> tuple[int, int, int]:
        return self.order


SCORER = TrafficArima
