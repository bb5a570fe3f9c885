"""Checks the bearer token of a request to the worker: to its API, remote write or Alertmanager's webhook."""

import hmac

from aiohttp import hdrs, web
from pydantic import SecretStr


def has_token(request: web.Request, token: SecretStr) -> bool:
    scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    wanted = token.get_secret_value().encode()
    return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(errors="replace"), wanted)


def unauthorized(refusal: str) -> web.HTTPUnauthorized:
    return web.HTTPUnauthorized(text=refusal, headers={hdrs.WWW_AUTHENTICATE: "Bearer"})


def require_token(request: web.Request, token: SecretStr, refusal: str) -> None:
    if not has_token(request, token):
        raise unauthorized(refusal)
