"""Who may read and who may make changes, with a token for reading or a proxy's user."""

import logging

import pytest
from multidict import CIMultiDict
from pydantic import ValidationError

from offkilter.app.settings import Settings
from offkilter.app.web.api import Api
from offkilter.app.web.worker_group import WorkerGroup
from tests.agents.metrics.fake_worker import noise
from tests.app.web.conftest import TOKEN

SILENCE = {"action": "silence", "device": "pump", "duration": "1h"}
READER = "just-looking"
ANA = {"X-Forwarded-User": "ana"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def test_with_a_read_token_no_data_is_given_without_a_token(start, caplog):
    caplog.set_level(logging.DEBUG, "offkilter")
    site, other = await start([0, 1], read_token=READER), await start([2, 3], read_token="another")
    for each in site, other:
        each.worker.feed("pump", noise(5))
    unused = Api(lambda: site.settings, WorkerGroup(site.settings, None))
    for route in unused.routes():
        async with site.session.request(route.method, site.url + route.path, headers=ANA) as response:
            assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer"), route
    await unused.close()
    await site.get("/api/status", 401, bearer(READER[:-1]))
    for token in READER, TOKEN:
        status = await site.get("/api/status", 200, bearer(token) | ANA)
        assert (status["missing_partitions"], status["user"]) == ([], None)
    await site.order(401, READER, **SILENCE)
    assert (await site.order(**SILENCE))["author"] == "token"
    assert READER not in caplog.text
    assert TOKEN not in caplog.text


async def test_probes_and_a_direct_scrape_need_no_login_but_a_scrape_through_a_proxy_does(start):
    site = await start(read_token=READER)
    for path in "/healthz", "/readyz", "/metrics", "/", "/static/login.js":
        assert READER not in await site.get(path)
    for forwarded in {"X-Forwarded-For": "192.0.2.1"}, {"Forwarded": "for=192.0.2.1"}:
        await site.get("/metrics", 401, forwarded)
        await site.get("/metrics", 200, forwarded | bearer(READER))
        await site.get("/readyz", 200, forwarded)


async def test_a_trusted_proxys_user_reads_and_is_the_author_of_changes(start):
    site = await start(token=None, proxy={"addresses": "127.0.0.0/8"})
    site.worker.feed("pump", noise(5))
    status = await site.get("/api/status", 200, ANA)
    assert (status["user"], status["writable"]) == ("ana", True)
    assert (await site.order(headers=ANA, author="not ana", **SILENCE))["author"] == "ana"
    await site.order(403, headers=ANA | {"Sec-Fetch-Site": "cross-site"}, **SILENCE)
    for headers in {}, {"X-Forwarded-User": ""}, CIMultiDict([("X-Forwarded-User", "bo"), *ANA.items()]):
        assert "did not name one user" in (await site.get("/api/status", 403, headers))["error"]


async def test_the_header_is_ignored_from_any_other_address(start):
    site = await start(proxy={"addresses": ["192.0.2.1", "2001:db8::/32"]})
    site.worker.feed("pump", noise(5))
    claims = ANA | {"X-Forwarded-For": "192.0.2.1", "Forwarded": "for=192.0.2.1"}
    assert (
        "127.0.0.1 is not in `http.proxy.addresses`" in (await site.get("/api/series", 403, claims))["error"]
    )
    await site.order(403, "", claims, **SILENCE)
    assert (await site.order(headers=claims, **SILENCE))["author"] == "token"


@pytest.mark.parametrize("proxy", [{}, *({"addresses": each} for each in ([], "0.0.0.0/0", "::/0", "nginx"))])
def test_a_proxy_needs_addresses_of_its_own(proxy):
    with pytest.raises(ValidationError, match="addresses"):
        Settings(http={"proxy": proxy})
