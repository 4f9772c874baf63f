"""The trace page, in Chromium."""

import shutil

import pytest
from desk import desk
from mishap import REQUEST, mishap
from playwright.sync_api import sync_playwright

from retinue import Agent, Plan
from retinue.testing import call, handoff

HOSTILE = '</script><img src=x onerror="window.hacked=1"><!-- {data} $1'


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    page, troubles = browser.new_page(), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith("file:") or troubles.append(request.url)
    )

    def show(team, run):
        (tmp_path / "trace.html").write_text(team.trace(run.id).html(), "utf-8")
        page.goto((tmp_path / "trace.html").as_uri())
        return page

    yield show
    page.close()
    assert troubles == []


def listed(page):
    return page.locator(".task:not([hidden]) b").all_text_contents()


def test_a_fault_three_handoffs_back_is_found_by_searching_for_the_wrong_figure(show):
    team = mishap()
    page = show(team, team.run(REQUEST))
    assert "$4,900" in page.inner_text("#answer")
    page.keyboard.press("/")
    page.keyboard.type("$4,900")
    source = page.locator(".entry:has(mark)").first
    assert source.inner_text().startswith("orders hands off to policy")
    assert '"total_cents": 4900' in page.locator(".entry.result").first.inner_text()
    assert "orders → policy → billing → care" in page.inner_text("[aria-selected=true]")


def test_it_has_the_agents_the_needs_and_the_critical_path(show):
    team = mishap(pace=0.01)
    page = show(team, team.run(REQUEST))
    assert (page.locator("#agents g").count(), page.locator("#needs path").count()) == (7, 3)
    assert page.locator(".task.critical b").all_text_contents() == ["refund", "reply"]
    page.click("#agents g:has-text('warehouse')")
    assert "stock" in listed(page)


def test_it_works_from_the_keyboard(show):
    team = mishap()
    page = show(team, team.run(REQUEST))
    page.keyboard.press("j")
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#detail h3").startswith("stock")
    page.keyboard.press("f")
    assert listed(page) == ["parcel"] and "did not answer" in page.inner_text("#detail")
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.keyboard.press("t")
    assert (light, page.evaluate(background)) == ("rgb(244, 245, 247)", "rgb(15, 17, 21)")


def test_all_content_is_text_on_the_page_and_in_a_notebook(show):
    name = "<b onclick=x>"
    script = {"billing": [call(HOSTILE, x=HOSTILE), handoff(name, HOSTILE)], name: [HOSTILE]}
    team, _ = desk(script, more=[Agent(name, HOSTILE)])
    run = team.run(f"invoice {HOSTILE}")
    page = show(team, run)
    page.fill("#search", "<img")
    assert page.inner_text("#answer") == HOSTILE
    assert (page.locator("img").count(), page.evaluate("window.hacked")) == (0, None)
    page.set_content(run._repr_html_() + team._repr_html_() + team.trace(run.id)._repr_html_())
    assert (page.locator("img, [onclick]").count(), page.inner_text("body").count(HOSTILE)) == (
        0,
        2,
    )
    assert page.frame_locator("iframe").locator("#answer").inner_text() == HOSTILE


def test_two_thousand_tasks_can_be_searched(show):
    team, _ = desk(
        lambda seen: f"Result of {seen.task}.", limits={"subtasks": 2000, "model_calls": 2000}
    )
    page = show(
        team,
        team.run(
            "Go", plan=Plan.parallel(*[("tech", "Work")] * 1999, synthesis=("billing", "Join"))
        ),
    )
    assert page.inner_text("#shown") == "2,001 tasks"
    page.fill("#search", "of tech-1998.")
    assert listed(page) == ["tech-1998"]
