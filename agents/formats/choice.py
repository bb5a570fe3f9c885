"""The formats that a source may name."""

from typing import Annotated

from pydantic import BeforeValidator

from offkilter.agents.formats.native import Native

AnyFormat = Annotated[
    Native,
    BeforeValidator(lambda given: {"name": given} if isinstance(given, str) else given),
]
"""A format's name, or its `name` with its options."""
