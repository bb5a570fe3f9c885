"""`Secret`, the type of a password or key in the configuration. It is never printed, and may be in a file."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, SecretStr


class SecretFile(BaseModel, extra="forbid"):
    """A file that holds the secret, such as a mounted Kubernetes Secret."""

    file: str


FILES_READ: set[Path] = set()
"""Every file that a secret has been looked for in. A worker reloads when one changes."""


def _fetch(given: Any) -> Any:
    if isinstance(given, dict) and set(given) == {"file"}:
        FILES_READ.add(path := Path(str(given["file"])))
        try:
            return path.read_text("utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not text"
            raise ValueError(f"cannot read {given['file']}: {cause}") from None
    return given.strip() if isinstance(given, str) else given


Secret = Annotated[
    SecretStr, Field(min_length=1), BeforeValidator(_fetch, json_schema_input_type=str | SecretFile)
]
"""The text itself, usually from an `OFFKILTER_*` variable, or `{file: PATH}`."""
