"""What the worker serves over HTTP."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, SecretStr

from offkilter.models.options import Options


class Http(Options):
    """The page, the API, the metrics and the probes."""

    host: str = "127.0.0.1"
    """The address to listen on. `0.0.0.0` lets every machine that can reach this one read the data."""
    port: Annotated[int, Field(ge=0, le=65535)] = 6066
    """0 takes any free port."""
    token: SecretStr | None = None
    """What a change through the page or the API needs. Without one, they are read-only."""
    token_file: Path | None = None
    """A file that holds the token."""
    names: tuple[str, ...] = ()
    """Host names that the page and the API answer to, besides `localhost` and IP addresses. Globs."""
    exported_series: NonNegativeInt = 1000
    """How many series a worker exports to Prometheus. Anomalous ones are exported in addition."""


class WebSettings(Options):
    http: Http = Http()
    """What the worker serves over HTTP."""
