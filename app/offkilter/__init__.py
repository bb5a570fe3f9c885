"""Anomaly detection and forecasts for sensor streams.

`detect` and `forecast` take a pandas or polars frame, or a path. A `Detector` takes readings as they come.
"""

# This folder is installed as the package `offkilter` itself; see `package-dir` in pyproject.toml.

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"
__all__ = [
    "Anomaly",
    "Detector",
    "Forecast",
    "OffkilterError",
    "OffkilterWarning",
    "Result",
    "detect",
    "forecast",
]

if TYPE_CHECKING:
    from offkilter.agents.schemas.records import Anomaly, Forecast
    from offkilter.app.python_api.detector import Detector
    from offkilter.app.python_api.functions import detect, forecast
    from offkilter.app.python_api.result import Result
    from offkilter.app.python_api.user_warnings import OffkilterWarning
    from offkilter.models.errors import OffkilterError
else:
    # Each name is imported on first use, because NumPy, Numba and Polars take a second to load.
    _MODULES = {
        "agents.schemas.records": ("Anomaly", "Forecast"),
        "app.python_api.detector": ("Detector",),
        "app.python_api.functions": ("detect", "forecast"),
        "app.python_api.user_warnings": ("OffkilterWarning",),
        "app.python_api.result": ("Result",),
        "models.errors": ("OffkilterError",),
    }

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"offkilter.{module}"), name)
        raise AttributeError(f"module 'offkilter' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
