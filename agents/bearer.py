"""The bearer token of an incoming HTTP request."""

import hmac

from aiohttp import hdrs, web
from pydantic import SecretStr


def require_token(request: web.Request, token: SecretStr, refusal: str) -> None:
    scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    wanted = token.get_secret_value().encode()
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(errors="replace"), wanted):
        raise web.HTTPUnauthorized(text=refusal, headers={hdrs.WWW_AUTHENTICATE: "Bearer"})
