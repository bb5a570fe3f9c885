import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from offkilter.agents.alerts.alertmanager_relay.webhook import PATH, webhook_route
from offkilter.agents.alerts.settings import Inbound

DISK = {
    "status": "firing",
    "labels": {"alertname": "DiskFull", "instance": "db1"},
    "annotations": {"summary": "2%"},
}


async def post(authorization="Bearer token", field="text", **request):
    texts = []

    async def write_to_inbox(each):
        texts.append(each)

    app = web.Application()
    app.add_routes([webhook_route(Inbound(token="token", to="phone"), write_to_inbox)])
    async with TestClient(TestServer(app)) as client:
        reply = await client.post(PATH, headers={"Authorization": authorization}, **request)
    return reply.status, [getattr(each, field) for each in texts]


async def test_a_post_becomes_one_text():
    assert await post(json={"alerts": [DISK]}) == (200, ["FIRING DiskFull db1: 2%"])


@pytest.mark.parametrize(("labels", "severity"), [({}, "critical"), ({"severity": "warning"}, "warning")])
async def test_a_post_is_critical_unless_it_says_otherwise(labels, severity):
    alerts = [DISK | {"labels": labels}, DISK | {"status": "resolved"}]
    assert await post(field="severity", json={"alerts": alerts}) == (200, [severity])


async def test_a_storm_is_counted():
    _, [text] = await post(json={"alerts": [DISK] * 20_000, "truncatedAlerts": 3})
    assert text.endswith("; +20000 more")


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer tokem", "token", "Bearer tökén"])
async def test_the_token_is_needed(authorization):
    assert await post(authorization, json={"alerts": [DISK]}) == (401, [])


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("body", "status"),
    [(b"{", 400), (b'{"alerts": [1]}', 400), (b" " * (9 << 20), 413)],
    ids=["cut short", "wrong shape", "too large"],
)
async def test_bad_posts_are_refused(body, status):
    assert await post(data=body) == (status, [])
