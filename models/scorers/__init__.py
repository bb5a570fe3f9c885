"""The built-in scorers, one a file. The file's name is the scorer's name in rules, and its `SCORER` is the
class.

Any other name is looked up as a plugin.
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import PlainValidator, ValidationError

from offkilter.models.plugins import load_plugin

if TYPE_CHECKING:  # reading a configuration that names no scorer should not wait for Numba
    from offkilter.models.scorer import Scorer

DEFAULT_SCORERS = (
    "zscore",
    "arima",
    "seasonal",
    "lstm",
    "drift",
    "shortfall",
    "extremes",
    "roughness",
    "shape",
    "long_shape",
    "dbn",
)
_OTHER_BUILT_IN = (
    "additive",
    "arima_lstm",
    "dbn_lstm",
    "level",
    "llad",
    "lowess",
    "lstm_mv",
    "traffic_arima",
    "traffic_lstm",
    "trend",
    "volatility",
)
_BUILT_IN_MODULES = {f"{__name__}.{name}" for name in (*DEFAULT_SCORERS, *_OTHER_BUILT_IN)}


def scorer_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def scorer_type(name: str) -> type["Scorer"]:
    """The class for a name in a rule: a file in this package, an entry point or `package.module:Class`."""
    if name in scorer_names():
        return importlib.import_module(f"{__name__}.{name}").SCORER
    from offkilter.models.scorer import Scorer

    return load_plugin("scorer", name, Scorer, scorer_names())


def is_built_in(scorer: "Scorer") -> bool:
    """Whether Offkilter ships it. A file that a user has added to this package does not count."""
    module = type(scorer).__module__
    return module in _BUILT_IN_MODULES or module.startswith("offkilter.app.")  # as training's recorders are


def make_scorers(given: Any) -> dict[str, "Scorer"]:
    """From one name, a list of names, or each name with its options. In Python, also with an instance."""
    from offkilter.models.scorer import Scorer

    if isinstance(given, str):
        given = [given]
    if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
        given = dict.fromkeys(given)
    if not isinstance(given, dict):
        raise ValueError(
            "expected names, such as [zscore, arima], or options, such as {zscore: {window: 60}}"
        )
    scorers = {}
    for name, options in given.items():
        if name == "ensemble":
            raise ValueError("'ensemble' stands for all of a series' scorers together, and cannot name one")
        try:
            kind = type(options) if isinstance(options, Scorer) else scorer_type(name)
            scorers[name] = kind.model_validate({} if options is None else options)
        except ValidationError as error:
            problems: list[Any] = [{**each, "loc": (name, *each["loc"])} for each in error.errors()]
            raise ValidationError.from_exception_data(error.title, problems, hide_input=True) from None
        if not is_built_in(scorers[name]):
            _check_state(name, scorers[name])
    return scorers


def _check_state(name: str, scorer: "Scorer") -> None:
    """Ask a user's scorer about its state now, so that a mistake is reported with the configuration."""
    import numpy as np

    from offkilter.models.device_scorer import DeviceScorer
    from offkilter.models.scorer import SeriesScorer

    if not isinstance(scorer, SeriesScorer | DeviceScorer):
        raise ValueError(f"the scorer {name!r} must subclass PythonScorer, SeriesScorer or DeviceScorer")
    try:
        if isinstance(scorer, DeviceScorer):
            columns = scorer.columns(len(scorer.metrics or ()) or scorer.least_metrics)
        else:
            columns = scorer.columns()
        with_objects = [column for column, dtype in columns.items() if np.dtype(dtype).hasobject]
        _ = scorer.basis, scorer.threshold
    except Exception as error:
        raise ValueError(
            f"the scorer {name!r} cannot describe its state: {type(error).__name__}: {error}"
        ) from error
    if with_objects:
        raise ValueError(
            f"the column {with_objects[0]!r} of the scorer {name!r} holds Python objects,"
            " which cannot be saved: use numbers, or subclass PythonScorer"
        )


Scorers = Annotated[
    dict[str, Any],
    PlainValidator(make_scorers, json_schema_input_type=list[str] | dict[str, dict[str, Any] | None]),
]
"""Instances of `Scorer` by name, as a configuration gives them."""
