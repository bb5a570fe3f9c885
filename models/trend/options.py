"""The options of a trend, apart from its kernel so that reading a configuration does not load Numba."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from offkilter.models.options import Change, Options, amount_and_share


class LookBack(Options):
    """The window of a trend, and the least change over it that counts."""

    steps: Annotated[int, Field(ge=3, le=10_000)] = 6
    """How many readings back to look."""
    change: Change = "2%"
    """The least change over those steps that matters: a number, or a share of the level such as `2%`."""

    @property
    def least(self) -> tuple[float, float]:
        """As an amount and as a share, of which one is zero."""
        return amount_and_share(self.change)

    @property
    def window(self) -> np.dtype[Any]:
        return np.dtype(("f8", self.steps + 1))
