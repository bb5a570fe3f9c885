"""Access checks: the Host header and origin of every request, the login, and who may make changes."""

import ipaddress
from fnmatch import fnmatchcase

from aiohttp import hdrs, web

from offkilter.agents.http_auth import has_token, unauthorized
from offkilter.app.web.controls import MAX_AUTHOR_LENGTH
from offkilter.app.web.settings import HttpSettings, ProxySettings

# No script runs that this server did not send as a file.
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def check_host(http: HttpSettings, request: web.Request) -> None:
    """Refuse unknown host names. This stops DNS rebinding, where a site points its own name at this host."""
    try:
        host = (request.url.host or "").lower()
    except ValueError:
        raise web.HTTPBadRequest(text="the Host header is not a host name") from None
    known = ("localhost", http.host, *http.names)
    if not _is_address(host) and not any(fnmatchcase(host, name.lower()) for name in known):
        raise web.HTTPForbidden(text=f"to be served as {host!r}, add that name to `http.names`")


def check_origin(request: web.Request) -> None:
    """Refuse cross-site requests, except for a link to the page."""
    if request.path == "/" and request.method == hdrs.METH_GET:
        return
    if site := request.headers.get("Sec-Fetch-Site"):
        foreign = site not in ("same-origin", "none")
    else:  # browsers send that header only to HTTPS and loopback
        origin = request.headers.get(hdrs.ORIGIN)
        foreign = origin is not None and origin.partition("://")[2] != request.host
    if foreign:
        raise web.HTTPForbidden(text="requests from other sites are refused")


def check_login(http: HttpSettings, request: web.Request) -> None:
    """With a login, refuse a request that has neither a user nor a token."""
    tokens = filter(None, (http.read_token, http.token))
    if not http.has_login or user_of(http, request) or any(has_token(request, each) for each in tokens):
        return
    if http.read_token or not http.proxy:
        raise unauthorized("reading needs the token of `http.read_token`, sent as `Authorization: Bearer`")
    if _is_from(http.proxy, request):
        raise web.HTTPForbidden(text=f"the proxy did not name one user in the header {http.proxy.header}")
    raise web.HTTPForbidden(
        text=f"sign in through the proxy; {request.remote} is not in `http.proxy.addresses`"
    )


def check_change(http: HttpSettings, request: web.Request) -> None:
    """Refuse a change, unless it is from a proxy's user or has `token`."""
    if user_of(http, request):
        return
    if http.token is None:
        raise web.HTTPForbidden(text="read-only: set OFFKILTER_HTTP__TOKEN to allow changes from here")
    if not has_token(request, http.token):
        raise unauthorized("a change needs the token of `http.token`, sent as `Authorization: Bearer`")


def user_of(http: HttpSettings, request: web.Request) -> str | None:
    """The user that a trusted proxy names. A repeated header names nobody, as one may be the client's own."""
    if not http.proxy or not _is_from(http.proxy, request):
        return None
    names = request.headers.getall(http.proxy.header, [])
    name = names[0].strip()[:MAX_AUTHOR_LENGTH] if len(names) == 1 else ""
    return name.encode(errors="replace").decode() or None  # bytes that are not UTF-8 become "?"


def is_forwarded(request: web.Request) -> bool:
    """Whether it came through a proxy, and so perhaps from outside."""
    return hdrs.X_FORWARDED_FOR in request.headers or hdrs.FORWARDED in request.headers


def _is_from(proxy: ProxySettings, request: web.Request) -> bool:
    """By the connection's own address, which no header changes."""
    peer = request.remote and ipaddress.ip_address(request.remote)
    return bool(peer and any(peer in network for network in proxy.addresses))


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
