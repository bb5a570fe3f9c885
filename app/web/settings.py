"""What the worker serves over HTTP."""

from typing import Annotated

from pydantic import Field, IPvAnyNetwork, field_validator

from offkilter.agents.metrics.settings import MetricSettings
from offkilter.models.options import OneOrMany, Options
from offkilter.models.secret import Secret


class ProxySettings(Options):
    """A reverse proxy that signs users in, and names them in a header."""

    header: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")] = "X-Forwarded-User"
    """The proxy must set it on every request, in place of any that the client sent."""
    addresses: OneOrMany[IPvAnyNetwork]
    """The IP addresses or networks that the proxy connects from. From any other, the header is ignored."""

    @field_validator("addresses")
    @classmethod
    def _check_addresses(cls, addresses: tuple[IPvAnyNetwork, ...]) -> tuple[IPvAnyNetwork, ...]:
        if not addresses or any(network.prefixlen == 0 for network in addresses):
            raise ValueError("give the proxy's own addresses; whoever has one of them can claim any name")
        return addresses


class HttpSettings(Options):
    """The page, the API, the metrics and the probes."""

    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    """The address to listen on. With `0.0.0.0` and no login, whoever reaches the port can read the data."""
    port: Annotated[int, Field(ge=0, le=65535)] = 6066
    """0 takes any free port."""
    token: Secret | None = None
    """What a change through the page or the API needs. Without it or `proxy`, they are read-only."""
    read_token: Secret | None = None
    """Makes reading need a login: this token, or `token`."""
    proxy: ProxySettings | None = None
    """Makes reading need a login: the proxy's, or a token. Its users may also make changes."""
    names: OneOrMany[str] = ()
    """Host names that the page and the API answer to, besides `localhost` and IP addresses. Globs."""

    @property
    def has_login(self) -> bool:
        return bool(self.read_token or self.proxy)


class WebSettings(MetricSettings):
    """The configuration's `http` and `metrics` keys."""

    http: HttpSettings = HttpSettings()
    """What the worker serves over HTTP."""
