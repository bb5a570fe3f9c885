"""The base of every section of the configuration, and the value types that they share."""

import re
from datetime import timedelta
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetJsonSchemaHandler, NonNegativeFloat

# Event time is counted in microseconds since 1970 UTC.
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

_UNITS = {"ms": SECOND // 1000, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}
_TERM = re.compile(r"(\d+(?:\.\d+)?) *(ms|s|m|h|d|w) *")


class Options(BaseModel):
    """A section of the configuration. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def parse_duration(text: object) -> object:
    """Read `90s`, `1h30m` or `7d`. A bare number is seconds."""
    if not isinstance(text, str):
        return text
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    if not text or _TERM.sub("", text):
        raise ValueError(f"{text!r} is not a duration such as 500ms, 90s, 15m, 1h30m, 7d or 2w")
    return timedelta(microseconds=sum(float(number) * _UNITS[unit] for number, unit in _TERM.findall(text)))


Duration = Annotated[
    timedelta, Field(ge=timedelta(0), le=timedelta(days=36500)), BeforeValidator(parse_duration)
]


def micros(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1)


Change = NonNegativeFloat | Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?%$")]
"""A size of change: an amount such as `0.5`, or a share of the level such as `2%`."""


def amount_and_share(change: float | str) -> tuple[float, float]:
    """`0.5` gives (0.5, 0), and `2%` gives (0, 0.02)."""
    return (0.0, float(change.removesuffix("%")) / 100) if isinstance(change, str) else (change, 0.0)


_Item = TypeVar("_Item")


class _EitherInSchema:
    """Makes the JSON Schema allow a single item as well as a list."""

    def __get_pydantic_json_schema__(self, schema: Any, describe: GetJsonSchemaHandler) -> dict[str, Any]:
        listed = describe(schema)
        return {"anyOf": [listed, listed["items"]]}


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


OneOrMany = Annotated[tuple[_Item, ...], _EitherInSchema(), BeforeValidator(_listed)]
"""An option that takes a list, or one item alone."""
