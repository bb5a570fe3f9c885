"""What counts as a value."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

STATES = {
    **dict.fromkeys(("true", "on", "yes", "open"), 1.0),
    **dict.fromkeys(("false", "off", "no", "closed"), 0.0),
}
"""The words that two-state sensors report."""


def number_in(text: str) -> float | None:
    """For a value that comes as text, such as `17.5` or `on`."""
    try:
        return float(text)
    except ValueError:
        return STATES.get(text.lower())


# A string, which is left alone even if it is never closed, or one of the words.
_NOT_A_NUMBER = re.compile(rb'("(?:[^"\\]++|\\.?)*+"?)|-?Infinity|NaN|\bnan\b')


def json_parser(shape: Any) -> Callable[[bytes], Any]:
    """NaN and Infinity are not JSON, but many devices write them for a failed reading. They read as null."""
    decode = msgspec.json.Decoder(shape, strict=False).decode  # not strict: a number may be in quotes

    def parse(body: bytes) -> Any:
        try:
            return decode(body)
        except msgspec.DecodeError:
            if b"NaN" not in body and b"nan" not in body and b"Infinity" not in body:
                raise
            return decode(_NOT_A_NUMBER.sub(lambda found: found[1] or b"null", body))

    return parse
