"""The page in a real browser, against two workers on Apache Kafka that the tests share."""

import json
import re
import signal
import time
import uuid
from datetime import UTC, datetime
from itertools import pairwise
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from deploy.processes import Process, free_port, wait_for
from offkilter.agents.schemas.records import to_json
from offkilter.agents.schemas.situations import Situation
from offkilter.app.simulator.fleet import Fleet
from tests.agents.metrics.fake_worker import noise
from tests.conftest import Command
from tests.system.stream.pipeline import Pipeline
from tests.system.web.sensors import Sensor, traces

TOKEN, READ_TOKEN = "open-sesame", "just-lööking"
LOGIN = {"read_token": READ_TOKEN, "proxy": {"addresses": "127.0.0.1"}}
PHONE = {"width": 375, "height": 700}
REVERSING = "oven\u202e-3"
OVENS = ["oven-1", "oven-2", REVERSING]
STEPS = 1000
RULES = [
    {"silent_after": "never"},
    {"match": {"device": "oven*"}, "scorers": ["zscore"], "range": {"max": 50}},
    {"match": {"device": "quiet"}, "scorers": ["zscore"], "silent_after": "2s"},
]

# The least contrast of any text with what is behind it, by WCAG's formula, and that text.
LEAST_CONTRAST = """() => {
  const parse = (colour) => [...colour.match(/[\\d.]+/g).map(Number), 1].slice(0, 4);
  const over = ([r, g, b, a], under) => [r, g, b].map((each, at) => a * each + (1 - a) * under[at]);
  const behind = (node) =>
    node ? over(parse(getComputedStyle(node).backgroundColor), behind(node.parentElement)) : [0, 0, 0];
  const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
  const light = (rgb) =>
    [0.2126, 0.7152, 0.0722].reduce((sum, share, at) => sum + share * linear(rgb[at] / 255), 0.05);
  const hasText = (node) => node.offsetParent && [...node.childNodes].some((each) => each.nodeValue?.trim());
  return [...document.querySelectorAll("body *")].filter(hasText).map((node) => {
    const [ink, paper] = [over(parse(getComputedStyle(node).color), behind(node)), behind(node)].map(light);
    return [Math.max(ink / paper, paper / ink), node.textContent];
  }).sort((one, other) => one[0] - other[0])[0];
}"""


def api(worker, path):
    return json.loads(worker.get(f"/api/{path}"))


@pytest.fixture(scope="module")
def idle(kafka, tmp_path_factory):
    """Two workers that have had no readings yet. The second one's page has a login."""
    folder, processes = tmp_path_factory.mktemp("page"), []

    def spawn(*command):
        processes.append(Process(command, folder / f"worker-{len(processes)}.log", cwd=folder))
        return processes[-1]

    pipeline = Pipeline(kafka, f"page-{uuid.uuid4().hex[:8]}", Command(folder, spawn))
    pipeline.config |= {"rules": RULES, "timezone": "Europe/Berlin", "session_timeout": "30s"}
    try:
        workers = []
        for port, login in (free_port(), {}), (free_port(), LOGIN):
            workers.append(pipeline.start(http={"port": port, "token": TOKEN, **login}))
            workers[-1].address = f"127.0.0.1:{port}"
        for worker in workers:
            worker.wait_until_ready()
        wait_for(lambda: sorted(worker.partitions() for worker in workers) == [1, 2], "both to score")
        yield SimpleNamespace(
            pipeline=pipeline, workers=workers, url=f"http://{workers[0].address}/#token={TOKEN}"
        )
    finally:
        for process in processes:
            process.kill()


@pytest.fixture(scope="module")
def site(idle):
    """The same, with a simulated fleet's history, three ovens that are out of range and a silent sensor."""
    fleet = Fleet(16, kinds=("pump", "turbine", "meter", "probe"), calm=600, fault_rate=1 / 100)
    messages = [{"key": key, "value": value} for key, value in fleet.messages(STEPS)]
    messages += [message for oven in OVENS for message in Sensor(oven).says([*noise(298), 90, 95])]
    messages += Sensor("quiet").says(noise(300))
    idle.pipeline.produce(idle.pipeline.source, messages)
    worker = idle.workers[0]
    wait_for(lambda: api(worker, "incidents?q=oven")["total"] == 3, "the ovens' incidents")
    wait_for(lambda: api(worker, "incidents?kind=silent")["total"], "the silence")
    readings = sum(len(json.loads(message["value"]).get("values", [1])) for message in messages)
    wait_for(lambda: sum(each.metric("readings_total") for each in idle.workers) >= readings, "every reading")
    return idle


def rows(page, title):
    return page.get_by_label(title, exact=True).get_by_role("link")


def refreshed(page):
    """Loads all that is on show again, and returns once it has been drawn."""
    page.evaluate("Promise.all([...listFeeds, subjectFeed, chartFeed].map((feed) => feed.refresh()))")


def tab_to(page, target):
    for _ in range(40):
        if target.evaluate("(node) => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail("the keyboard does not reach it")


def test_with_no_readings_the_page_does_not_say_that_nothing_is_wrong(idle, page):
    page.goto(idle.url)
    expect(page.get_by_label("Open incidents")).to_contain_text("Nothing is being scored")
    expect(page.locator("#age")).to_contain_text("No readings")


def test_every_incident_has_a_chart_whose_values_equal_its_records(site, page):
    records = site.pipeline.records("anomalies")
    incidents = {record["incident"]: record for record in records if record["status"] == "open"}
    assert {"joint", "spike", "dip", "out_of_range", "silent"} <= {each["kind"] for each in records}
    assert api(site.workers[0], "incidents?status=all&members=true")["total"] == len(incidents) > 20
    page.goto(site.url)
    for key, first in incidents.items():
        page.evaluate("(key) => location.assign(`#incident=${key}`)", key)
        wait_for(lambda key=key: page.evaluate("chartFeed.value?.chart.key") == key, "its chart")
        expect(page.locator("#figures")).to_contain_text("those that the worker had")
        *panels, scores = page.evaluate("byId('chart').drawn.panels")
        assert panels[0]["time"][0] < milliseconds(first["since"])
        own = [each for each in records if each["incident"] == key]
        leads = any(each["part_of"] == key for each in records)
        # A leader's news of its members has its own last figures, which the page then leaves out.
        news = [later for earlier, later in pairwise(own) if leads and figures(earlier) == figures(later)]
        if own[-1]["status"] == "closed" and own[-2] in news and own[-1] not in news:
            news.append(own[-1])  # it may have waited for them to close
        expect(page.get_by_label("Its records").get_by_text("of its parts")).to_have_count(len(news))
        for record in own:
            if record not in news:
                check_chart(record, panels, scores)


def figures(record):
    return [record[name] for name in ("value", "lower", "upper", "score")]


def milliseconds(text):
    return round(datetime.fromisoformat(text).timestamp() * 1_000_000) // 1000


def check_chart(record, panels, scores):
    def drawn(panel, line):
        return panel["lines"][line][panel["time"].index(milliseconds(record["time"]))]

    if record["kind"] == "joint":
        if record["status"] == "open":
            assert drawn(scores, "dbn") == pytest.approx(record["scorers"]["dbn"], rel=1e-6)
            assert panels[0]["metric"] in [each["metric"] for each in record["contributors"]]
    elif record["kind"] != "silent":
        assert drawn(panels[0], "reading") == record["value"]
        # The record of a shift or a drift has the band from before it, and that of a range its bounds.
        if record["kind"] in ("spike", "dip", "pattern"):
            assert [drawn(panels[0], edge) for edge in ("lower", "upper")] == [
                record["lower"],
                record["upper"],
            ]
        if record["status"] == "open" and record["score"]:
            assert drawn(scores, "score") == record["score"] > 1


def test_the_fleet_leads_to_filtered_lists_that_can_be_paged_through(site, page):
    worker, now = site.workers[0], datetime.now(UTC)
    ovens = [each["incident"] for each in api(worker, "incidents?q=oven")["incidents"]]
    situation = Situation(
        **{"id": "1", "situation": "abcdef12", "seq": 0, "status": "open", "labels": {"site": "north"}},
        **{
            "time": now,
            "since": now,
            "kind": "out_of_range",
            "severity": "critical",
            "summary": "3 ovens are hot",
        },
        **{"devices": 3, "population": 3, "count": 3, "incidents": ovens},
    )
    site.pipeline.produce(
        site.pipeline.topic("situations"), [{"key": situation.key, "value": to_json(situation)}]
    )
    records = site.pipeline.records("anomalies")
    closed = [each for each in records if each["status"] == "closed" and not each["part_of"]]
    page.goto(site.url)
    expect(page.get_by_label("Closed incidents").get_by_role("heading")).to_contain_text(f" {len(closed)}")
    expect(rows(page, "Incidents over time")).not_to_have_count(0)
    expect(rows(page, "The noisiest series")).to_have_count(10)
    seen = set()
    for number in range(1, -(-len(closed) // 10) + 1):
        expect(page.get_by_label("Closed incidents")).to_contain_text(f"Page {number} of")
        seen |= set(rows(page, "Closed incidents").evaluate_all("(links) => links.map((link) => link.hash)"))
        page.get_by_label("Closed incidents").get_by_role("button", name="Next").click(force=True)
    assert seen == {f"#incident={each['incident']}" for each in closed}

    rows(page, "By label").filter(has_text="site=south").click()
    south = sum(each["labels"] == {"site": "south"} for each in closed)
    expect(page.get_by_label("Closed incidents").get_by_role("heading")).to_contain_text(f" {south}")
    page.get_by_role("button", name="Clear filters").click()
    page.get_by_role("searchbox").fill("oven-1 · temp")
    for title in "Open incidents", "Series":
        expect(rows(page, title)).to_have_text([re.compile("^oven-1 · temp")])
    page.get_by_label("Kind").select_option("out_of_range")
    expect(rows(page, "Open incidents")).to_have_count(1)
    page.get_by_label("Severity").select_option("warning")
    expect(page.get_by_label("Open incidents")).to_contain_text("None matches.")

    rows(page, "Situations").click()
    expect(rows(page, "Part of it")).to_have_count(3)
    page.get_by_role("button", name="Acknowledge").click()
    page.get_by_role("dialog").get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_label("Situation", exact=True)).to_contain_text("acknowledged")
    page.get_by_role("button", name="Silence", exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name="Silence").click()
    expect(page.locator("#confirmation")).to_contain_text("Silenced site=north until")


def test_a_member_leads_to_its_leader_which_prints_with_its_chart_and_every_record(site, page):
    records = site.pipeline.records("anomalies")
    member = next(each for each in records if each["part_of"])
    page.goto(f"{site.url}&incident={member['incident']}")
    page.get_by_role("link", name="another incident of its device").click()
    count = len({each["incident"] for each in records if each["part_of"] == member["part_of"]})
    expect(page.locator("#about")).to_contain_text(f"It leads {count} other incident")
    expect(page.get_by_label("Part of it").locator(f"[href*='{member['incident']}']")).to_be_visible()
    page.emulate_media(media="print")
    expect(page.locator("#chart canvas").first).to_be_visible()
    expect(page.get_by_role("navigation")).to_be_hidden()
    table = page.get_by_label("Its records")
    expect(table.locator("tbody tr")).to_have_count(
        sum(each["incident"] == member["part_of"] for each in records)
    )
    expect(table.locator("div")).to_have_css("max-height", "none")


def test_the_keyboard_silences_a_series_and_its_device_through_refreshes(site, page):
    page.goto(f"{site.url}&q=oven-1")
    tab_to(page, rows(page, "Open incidents"))
    refreshed(page)
    page.keyboard.press("Enter")
    silence, dialog = page.get_by_role("button", name="Silence", exact=True), page.get_by_role("dialog")
    for keys, subject in ([], "oven-1 · temp"), (["ArrowDown"], "oven-1 (the whole device)"):
        tab_to(page, silence)
        refreshed(page)
        expect(silence).to_be_focused()
        page.keyboard.press("Enter")
        for key in keys:
            page.keyboard.press(key)
        tab_to(page, dialog.get_by_label("Comment"))
        page.keyboard.type("new element")
        page.keyboard.press("Tab")
        page.keyboard.type("Ada\n")
        expect(page.locator("#confirmation")).to_contain_text(f"Silenced {subject} until")
    expect(page.get_by_label("Its silences").locator(".row")).to_contain_text(["by Ada: new element"] * 2)

    page.mouse.wheel(0, 200)
    wait_for(lambda: page.evaluate("scrollY") >= 200, "the page to scroll")
    before = page.evaluate("scrollY")
    refreshed(page)
    assert page.evaluate("scrollY") == before

    page.get_by_role("button", name="New silence").click()
    dialog.get_by_label("Labels").fill("site=south")
    dialog.get_by_label("Starting").fill(f"{(year := datetime.now(UTC).year + 2)}-03-01T08:00")
    dialog.get_by_role("button", name="New silence").click()
    scheduled = page.get_by_label("Silences", exact=True).locator(".row").filter(has_text="site=south")
    expect(scheduled).to_contain_text(f"from {year}-03-01 08:00 until {year}-03-01 09:00")


def test_a_control_pressed_just_after_choosing_another_row_acts_on_that_row(site, page):
    page.goto(f"{site.url}&q=oven")
    rows(page, "Open incidents").filter(has_text="oven-1").click()
    acknowledge = page.get_by_role("button", name="Acknowledge")
    expect(acknowledge).to_be_visible()
    held = []
    page.route("**/api/incidents/*", held.append)
    rows(page, "Open incidents").filter(has_text="oven-2").click()
    expect(acknowledge).to_have_count(0)
    page.unroute("**/api/incidents/*")  # which lets the held request go
    acknowledge.click()
    expect(page.get_by_role("dialog").get_by_role("heading")).to_contain_text("oven-2 · temp, out of range")
    page.get_by_role("dialog").get_by_role("button", name="Acknowledge").click()
    expect(rows(page, "Open incidents").filter(has_text="acknowledged")).to_contain_text(["oven-2"])


def test_on_a_phone_everything_fits_is_legible_and_keeps_time(site, page):
    page.set_viewport_size(PHONE)
    page.goto(site.url)

    def check_view():
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        for scheme in "dark", "light":
            page.emulate_media(color_scheme=scheme)
            contrast, text = page.evaluate(LEAST_CONTRAST)
            assert contrast >= 4.5, text
        page.evaluate("scrollTo(0, 1e5)")
        expect(page.locator("#age")).to_be_in_viewport()

    expect(rows(page, "The noisiest series")).to_have_count(10)
    check_view()
    page.get_by_role("searchbox").fill("oven")
    expect(rows(page, "Series")).to_have_count(3)  # by when the lists have been filtered
    rows(page, "Open incidents").filter(has_text="u202e").click()
    assert traces(page)["reading"][-2:] == [90, 95]
    assert page.evaluate("byId('chart').drawn.panels[0].levels.map((level) => level.value)") == [50]
    expect(page.locator("#about")).to_contain_text(
        "Rules: scored by zscore; never reported as silent; range max 50."
    )
    assert "\u202e" not in page.locator("body").inner_text()
    check_view()

    page.get_by_role("link", name="Back").click()
    page.get_by_role("searchbox").fill("quiet")
    expect(rows(page, "Series")).to_have_count(1)
    rows(page, "Open incidents").filter(has_text="quiet").click()
    card = page.get_by_label("Incident", exact=True)
    expect(card).to_contain_text("has not reported for")
    page.route("**/api/status*", lambda route: route.abort())  # or the worker's clock would correct it
    page.wait_for_function("() => statusFeed.error")  # a request that was on its way would still do so
    page.clock.set_system_time(time.time() + 6 * 3600)
    expect(card).to_contain_text("has not reported for 6 h")
    breach = {"kind": "breach", "summary": "tank reaches 9 in about 10 min", "eta": "2027-01-01T00:10:00Z"}
    at = "([incident, time]) => summaryOf(incident, Date.parse(time))"
    assert page.evaluate(at, [breach, "2027-01-01T00:07:00Z"]) == "tank reaches 9 in about 3 min"


def test_a_link_leads_through_the_login_to_its_series_and_only_the_other_token_makes_changes(site, page):
    page.goto(f"http://{site.workers[1].address}/#device=oven-2&metric=temp")
    login, dialog = page.get_by_role("form", name="Sign in"), page.get_by_role("dialog")
    expect(login.get_by_label("Token")).to_be_focused()
    expect(page.get_by_role("main")).to_be_hidden()
    page.keyboard.type("wrong\n")
    expect(login.get_by_role("alert")).to_have_text("That is not the token.")
    login.get_by_label("Token").fill(READ_TOKEN)
    login.get_by_label("Stay signed in").check()
    page.keyboard.press("Enter")
    expect(page.locator("#about h1")).to_have_text("oven-2 · temp")
    page.evaluate("sessionStorage.clear()")  # as in a new tab
    page.reload()
    assert traces(page)["reading"][-2:] == [90, 95]

    page.get_by_role("button", name="Silence", exact=True).click()
    dialog.get_by_role("button", name="Silence").click()
    expect(dialog.get_by_role("alert")).to_have_text("That is not the token for changes.")
    page.keyboard.type(f"{TOKEN}\n")
    expect(page.locator("#confirmation")).to_contain_text("Silenced oven-2")
    page.get_by_role("button", name="Sign out").click()
    expect(login).to_be_visible()
    assert "oven" not in page.content()
    assert not any(TOKEN in each or "just-l" in each for each in page.requested)


def test_a_proxys_user_needs_no_token_and_is_told_when_the_session_ends(site, page):
    page.set_extra_http_headers({"X-Forwarded-User": "ana"})
    page.goto(f"http://{site.workers[1].address}/#device=oven-2")
    expect(page.locator("#totals")).to_contain_text("signed in as ana")
    page.get_by_role("button", name="Silence", exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name="Silence").click()
    expect(page.get_by_label("Its silences")).to_contain_text("by ana")
    page.route("**/api/**", lambda route: route.fulfill(status=302, headers={"Location": "/sign-in"}))
    expect(page.locator("#notice")).to_contain_text("You are no longer signed in")


@pytest.mark.chaos
def test_a_hung_worker_is_noticed_from_its_own_page_and_from_the_others(site, page):
    tabs = [page, page.context.browser.new_page()]
    for tab, worker in zip(tabs, site.workers, strict=True):
        tab.goto(f"http://{worker.address}/#q=nothing&token={TOKEN}")
        expect(tab.locator("#age")).to_contain_text("Newest reading")
    site.workers[0].process.signal(signal.SIGSTOP)
    expect(tabs[0].locator("#notice")).to_contain_text("The worker does not answer. What is shown is from")
    expect(tabs[1].locator("#notice")).to_contain_text("No worker answers for")
    site.workers[0].process.signal(signal.SIGCONT)
    expect(tabs[0].locator("#notice")).to_be_hidden()
