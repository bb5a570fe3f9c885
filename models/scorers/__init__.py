"""One scorer a file. The file's name is the scorer's name in rules, and its `SCORER` is the class."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import PlainValidator, ValidationError

if TYPE_CHECKING:  # reading a configuration that names no scorer should not wait for Numba
    from offkilter.models.scorer import Scorer

DEFAULT_SCORERS = ("zscore", "arima", "seasonal", "lstm", "level", "volatility", "drift", "dbn")


def scorer_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def scorer_type(name: str) -> type["Scorer"]:
    if name not in scorer_names():
        raise ValueError(f"there is no scorer {name!r}; choose from {', '.join(scorer_names())}")
    return importlib.import_module(f"{__name__}.{name}").SCORER


def make_scorers(given: Any) -> dict[str, "Scorer"]:
    """From one name, a list of names, or each name with its options."""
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
        try:
            scorers[name] = scorer_type(name).model_validate({} if options is None else options)
        except ValidationError as error:
            problems: list[Any] = [{**each, "loc": (name, *each["loc"])} for each in error.errors()]
            raise ValidationError.from_exception_data(error.title, problems, hide_input=True) from None
    return scorers


Scorers = Annotated[
    dict[str, Any],
    PlainValidator(make_scorers, json_schema_input_type=list[str] | dict[str, dict[str, Any] | None]),
]
"""Instances of `Scorer` by name, as a configuration gives them."""
