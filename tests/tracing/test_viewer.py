"""The trace page, in Chromium."""

import asyncio

import pytest
from browsing import DESK, HOSTILE, PHONE, check_accessible
from desk import desk
from mishap import REQUEST, mishap
from playwright.sync_api import expect
from shop import ARABIC, shop

from retinue import Agent, Plan, Subtask
from retinue.testing import call, handoff


@pytest.fixture
def show(new_page, tmp_path):
    def show(team, run, **options):
        (tmp_path / "trace.html").write_text(team.trace(run.id).html(), "utf-8")
        page = new_page(**options)
        page.goto((tmp_path / "trace.html").as_uri())
        expect(page.locator(".entry").first).to_be_attached()
        return page

    return show


def check_listed(page, *ids):
    expect(page.locator(".task b")).to_have_text(ids)


def test_a_fault_three_handoffs_back_is_found_by_searching_for_the_wrong_figure(show):
    team = mishap()
    page = show(team, team.run(REQUEST))
    assert "$4,900" in page.inner_text("#answer")
    page.keyboard.press("/")
    page.keyboard.type("$4,900")
    expect(page.locator(".entry:has(mark.current)")).to_contain_text("orders hands off to policy")
    assert '"total_cents": 4900' in page.locator(".entry.result").first.inner_text()
    assert "orders → policy → billing → care" in page.inner_text("[aria-selected=true]")


def test_it_has_the_plan_the_handoffs_and_the_critical_path(show):
    team = mishap(pace=0.02)
    page = show(team, team.run(REQUEST))
    expect(page.locator("#graph .box b")).to_have_text(
        ["root", "refund", "stock", "parcel", "reply"]
    )
    assert page.locator("#needs path").count() == 3
    assert page.locator(".task.critical b").all_text_contents() == ["refund", "reply"]
    page.click("text=Handoffs")
    expect(page.locator("#graph .box")).to_have_count(7)


def test_the_slowest_agent_and_the_one_with_most_tokens_are_marked(show):
    team, _ = desk({"billing": ["word " * 5_000], "tech": [slowly("Fixed.")]})
    page = show(team, team.run("Go", plan=Plan.parallel(("billing", "A"), ("tech", "B"))))
    expect(page.locator("#agents tr:has(em:text('slowest')) th")).to_have_text("tech")
    expect(page.locator("#agents tr:has(em:text('most')) th")).to_have_text("billing")


def slowly(reply):
    return lambda _: asyncio.sleep(1, reply)


def test_written_files_are_listed_and_shown_with_their_diff(show):
    team = shop(None)
    page = show(team, team.run("Chart our sales"))
    expect(page.locator("#files .path")).to_have_text(["sales.csv", "chart.svg"])
    expect(page.locator("#files pre")).to_contain_text("North,81250")
    assert page.locator("#files img").evaluate("img => img.decode().then(() => img.width)") > 300
    page.click("text=Changes, as a diff")
    expect(page.locator(".diff")).to_contain_text("+North,81250")
    with page.expect_download() as download:
        page.get_by_label("Download sales.csv").click()
    assert download.value.path().read_text().startswith("region,sales")


def test_an_open_approval_is_at_the_top(show):
    team = shop(None)
    page = show(team, team.run("Please make it right"))
    question = page.locator("article.question")
    expect(question).to_be_in_viewport(ratio=1)
    expect(question.locator("dd")).to_have_text(["42", "4900", "The lamp arrived broken"])
    assert question.bounding_box()["y"] < page.locator("#outcome").bounding_box()["y"]
    assert question.locator("button").count() == 0  # a file cannot answer


def test_all_of_ten_agents_are_drawn_and_a_click_lists_only_the_tasks_of_one(show):
    names = [f"agent{'1' * n}" for n in range(10)]  # each name is part of the next
    team, _ = desk(lambda _: "agent1 did it", more=[Agent(name, name) for name in names])
    plan = Plan([Subtask(f"t{n}", name, "Work") for n, name in enumerate(names)])
    page = show(team, team.run("Go", plan=plan))
    page.click("text=Handoffs")
    expect(page.locator("#graph .box b")).to_have_text(["supervisor", *names])
    assert page.locator("#graph .scroller").evaluate("e => e.scrollHeight <= e.clientHeight")
    page.click("#graph .box[data-key=agent1]")
    check_listed(page, "t1")
    page.click("#agents button[data-key=agent11]")
    check_listed(page, "t2")
    page.get_by_label("Stop showing only agent11").click()
    expect(page.locator("#shown")).to_have_text("11 tasks")


def test_the_cause_of_a_few_failures_among_many_tasks_comes_first(show):
    def turn(seen):
        if seen.task in ("tech-100", "tech-200", "tech-250"):
            raise ValueError("the quota is used up")
        return "Fine."

    team, _ = desk(turn, limits={"subtasks": 400})
    page = show(team, team.run("Go", plan=Plan.parallel(*[("tech", "Work")] * 300)))
    cause = page.locator("#causes li")
    expect(cause).to_be_in_viewport(ratio=1)
    expect(cause).to_contain_text("the quota is used up")
    expect(cause.locator("button")).to_have_text(["tech-100", "tech-200", "tech-250"])
    expect(page.locator("#detail h3")).to_contain_text("tech-100")
    expect(page.locator("#graph .box b")).to_have_text(["root", "297 tasks", "3 tasks"])
    page.click("#failures")
    check_listed(page, "tech-100", "tech-200", "tech-250")


@pytest.mark.parametrize(
    ("held", "searched"),
    [("81250", "81,250"), ("81,250", "81250"), ("1 081 250.50", "1,081,250.5"), ("Ünï", "üNÏ")],
)
def test_a_search_finds_a_figure_far_into_a_result_and_scrolls_to_it(show, held, searched):
    def ledger() -> str:
        return "a line of the ledger\n" * 3_000 + f"total {held}\n" + "another line\n" * 3_000

    team, _ = desk({"billing": [call("ledger"), "Read."]}, billing={"tools": [ledger]})
    page = show(team, team.run("invoice"))
    page.fill("#search", searched)
    expect(page.locator(".entry.result mark.current")).to_be_in_viewport()
    assert held.startswith(page.inner_text("mark.current"))
    page.fill("#search", "81,251")
    expect(page.locator("#shown")).to_have_text("0 of 1 task")


def test_the_keyboard_reaches_everything_and_the_arrows_scroll_the_page(show):
    team = mishap()
    page = show(team, team.run(REQUEST), viewport={"width": 1280, "height": 500})
    page.focus("#agents button")
    page.keyboard.press("ArrowDown")
    page.wait_for_function("() => scrollY > 0")
    reached = set()
    for _ in range(45):
        page.keyboard.press("Tab")
        reached.add(page.evaluate("document.activeElement.id || document.activeElement.className"))
    assert reached >= {"theme", "answer", "agent", "box", "search", "failures", "tasks", "entries"}
    page.focus("#tasks")
    page.keyboard.press("j")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#detail h3")).to_contain_text("stock")
    page.keyboard.press("f")
    check_listed(page, "parcel")
    expect(page.locator("#detail")).to_contain_text("did not answer")
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.keyboard.press("t")
    assert (light, page.evaluate(background)) == ("rgb(246, 247, 249)", "rgb(15, 17, 21)")


@pytest.mark.parametrize(("viewport", "scheme"), [(PHONE, "light"), (DESK, "dark")])
def test_markdown_is_rendered_and_arabic_runs_from_the_right(show, viewport, scheme):
    team, _ = desk({"billing": [f"**Done**\n\n{ARABIC}\n\n- {'x' * 200}", ARABIC]})
    page = show(team, team.run("invoice"), viewport=viewport, color_scheme=scheme)
    expect(page.locator("#answer strong")).to_have_text("Done")
    direction = "all => all.map(node => getComputedStyle(node).direction)"
    assert page.locator("#answer p").evaluate_all(direction) == ["ltr", "rtl"]
    check_accessible(page)
    page = show(team, team.run("invoice"))
    assert page.locator("#answer .prose").evaluate_all(direction) == ["rtl"]


def test_all_content_is_text_on_the_page_and_in_a_notebook(show):
    name = "<b onclick=x>"
    script = {"billing": [call(HOSTILE, x=HOSTILE), handoff(name, HOSTILE)], name: [HOSTILE]}
    team, _ = desk(script, more=[Agent(name, HOSTILE)])
    run = team.run(f"invoice {HOSTILE}")
    page = show(team, run)
    page.fill("#search", "<img")
    assert page.inner_text("#answer") == HOSTILE
    assert (page.locator("img").count(), page.evaluate("window.hacked")) == (0, None)
    page.goto("about:blank")
    page.set_content(run._repr_html_() + team._repr_html_() + team.trace(run.id)._repr_html_())
    assert page.locator("img, [onclick]").count() == 0
    assert page.inner_text("body").count(HOSTILE) == 2
    expect(page.frame_locator("iframe").locator("#answer")).to_have_text(HOSTILE)


def test_a_task_far_down_a_long_list_is_reached_by_key_and_by_search(show):
    team, _ = desk(lambda seen: f"Result of {seen.task}.", limits={"subtasks": 400})
    plan = Plan.parallel(*[("tech", "Work")] * 299, synthesis=("billing", "Join"))
    page = show(team, team.run("Go", plan=plan))
    assert page.inner_text("#shown") == "301 tasks"
    page.locator("#tasks").press("End")
    expect(page.locator(".task[aria-selected=true]")).to_contain_text("billing")
    page.fill("#search", "of tech-298.")
    expect(page.locator(".task b").first).to_have_text("tech-298")
