"""The console, in Chromium, against a real server."""

import re
import socket
from contextlib import contextmanager

import pytest
from browsing import DESK, HOSTILE, PHONE, check_accessible
from desk import desk, refund
from fastapi import FastAPI
from playwright.sync_api import expect
from serving import Gate, Halting, Receiver, Served, echo, served, until
from shop import APPROVERS, TOKENS, shop

from retinue import Agent, Server, Team
from retinue.core.threads import wait_for
from retinue.server.listening import Listening
from retinue.testing import call, delegate


@contextmanager
def open_shop(folder):
    with served(shop(folder), tokens=TOKENS, approvers=APPROVERS) as server:
        yield Served(server.url, TOKENS["shop"])


@pytest.fixture
def server(tmp_path):
    with open_shop(tmp_path) as server:
        yield server


def sign_in(page, address, name="shop"):
    page.goto(address)
    page.get_by_label("Token").fill(TOKENS[name])
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    return page


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def say(page, text):
    page.get_by_label("Your message").fill(text)
    page.keyboard.press("Enter")


@pytest.fixture(scope="module")
def busy_shop(tmp_path_factory):
    with open_shop(tmp_path_factory.mktemp("shop")) as server:
        chart = server.client.run("Chart our sales", thread="t")
        server.client.run("And a refund", thread="t")
        server.client.run("Refund which?", user="ana")
        yield server, chart, server.client.run("Please make it right")


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("viewport", [PHONE, DESK], ids=["390", "1280"])
def test_each_screen_fits_its_window_and_passes_axe(new_page, busy_shop, viewport, scheme):
    server, chart, plan = busy_shop
    page = new_page(viewport, color_scheme=scheme)
    page.goto(server.url)
    expect(page.get_by_label("Token")).to_be_focused()
    check_accessible(page)
    sign_in(page, server.url)
    screens = {
        "chat/new": ".team li",
        "chat/t": ".turn img",
        "inbox": ".question textarea",
        "runs": "#figures table",
        f"runs/{chart.id}": "#files img",
        f"runs/{plan.id}": ".entry.question",
        "runs/nope": ".state.error",
    }
    for address, sign in screens.items():
        page.goto(f"{server.url}/#/{address}")
        expect(page.locator(sign).first).to_be_visible()
        expect(page.locator(".state.loading")).to_have_count(0)
        check_accessible(page)


def test_a_wrong_token_is_refused_and_a_shared_address_outlasts_signing_in(new_page, busy_shop):
    server, chart, _ = busy_shop
    (page := new_page()).goto(address := f"{server.url}/#/runs/{chart.id}")
    page.get_by_label("Token").fill("shop:" + TOKENS["shop"])
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    expect(sign_in(page, address).locator("#request")).to_have_text("Chart our sales")
    assert page.context.cookies() == [] and TOKENS["shop"] not in page.url
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_each_screen_has_an_empty_a_loading_and_an_error_state(new_page, server):
    page = sign_in(new_page(), server.url)
    empty = {"inbox": "Nothing waits for you", "runs": "No runs yet", "chat/x": "Ask the team"}
    calls = re.compile(r"/(inbox|runs|stats)(\?|/\w)")
    for address, words in {**empty, "runs/x": "There is no run 'x'."}.items():
        held = []
        page.route(calls, lambda route, _, held=held: held.append(route))
        page.goto(f"{server.url}/#/{address}")
        expect(page.locator(".state.loading").last).to_be_visible()
        page.route(calls, fail := lambda route: route.fulfill(status=500, json={"detail": "Oh."}))
        [*map(fail, held)]
        expect(page.locator(".state.error").last).to_contain_text("Oh.")
        page.unroute(calls)
        expect(page.get_by_role("main").get_by_text(words, exact=True)).to_be_visible()


def test_a_chat_shows_who_works_and_the_tokens_and_can_be_stopped(new_page, tmp_path):
    model = Halting(first="So far", rest=", **so good**.")
    team = Team([Agent("billing", "Invoices", keywords="invoice")], model=model, store=tmp_path)
    with served(team) as server:
        (page := new_page()).goto(server.url)
        say(page, "My invoice")
        expect(page.locator(".activity")).to_have_text("billing is working…")
        press(page, "Stop")
        expect(page.locator(".note")).to_contain_text("cancelled")
        assert [run.status for run in server.client.runs()] == ["cancelled"]
        with page.expect_response(re.compile("/events$")):
            say(page, "That invoice again")
        model.begin.set()
        expect(page.locator(".draft .prose").last).to_have_text("So far")
        model.finish.set()
        expect(page.locator(".from-agent strong")).to_have_text("so good")
        expect(page.get_by_role("button", name="Stop")).to_be_hidden()
        page.reload()
        expect(page.locator(".from-user")).to_have_text(["My invoice", "That invoice again"])
        assert len({run.thread for run in server.client.runs()}) == 1


def test_a_chat_takes_attachments_answers_and_approvals(new_page, tmp_path):
    turns = [call("read_file", path="a b.txt"), call("ask_user", question="Which?")]
    billing = {"tools": [refund, "read_file"], "approve": "refund"}
    script = {"billing": [*turns, call("refund", order=7), echo]}
    team, model = desk(script, billing=billing, store=tmp_path)
    with served(team) as server:
        (page := new_page()).goto(server.url)
        file = {"name": "a b.txt", "mimeType": "text/plain", "buffer": b"forty-two"}
        page.set_input_files("[type=file]", [file])
        say(page, "See this invoice")
        expect(page.locator(".question")).to_contain_text("Which?")
        expect(page.locator(".attached")).to_have_text("a b.txt")
        say(page, "The seventh")
        press(page, "Approve")
        expect(page.locator(".from-agent:visible").last).to_contain_text("Re: order 7 refunded")
        expect(page.locator(".from-user").last).to_have_text("The seventh")
        expect(page.locator(".note")).to_have_text('You approved refund {"order": 7}')
        assert "forty-two" in model.seen[1].last


def test_an_approver_edits_refuses_and_is_told_who_was_first(new_page, server):
    runs = [server.client.run(f"Refund lamp {n}", user="ana") for n in range(4)]
    page = sign_in(new_page(), server.url, "manager")  # who is shown the inbox first
    edited, refused, raced, watched = (page.locator(".question").nth(n) for n in range(4))
    expect(edited).to_contain_text("Refund lamp 0")
    press(edited, "Edit")
    edited.get_by_label("dollars").fill('"a lot"')
    press(edited, "Approve with changes")
    expect(edited.get_by_role("alert")).to_contain_text("cannot take those arguments")
    edited.get_by_label("dollars").fill("49")
    edited.get_by_label("order").fill(str(2**63 + 1))
    press(edited, "Approve with changes")
    press(refused, "Refuse")
    refused.get_by_label("Why not?").fill("It is too much")
    press(refused, "Refuse")
    expect(refused).to_contain_text("You refused this.")
    assert f"Refunded $49 on order {2**63 + 1}." in server.client.result(runs[0].id).answer
    assert "It is too much" in server.client.result(runs[1].id).answer

    page.route("**/inbox?*", lambda route: route.abort())
    server.client.answer(runs[2].id, "no")
    press(raced, "Approve")
    expect(raced).to_contain_text("shop refused this first, so your answer was not used.")
    server.client.answer(runs[3].id, "yes")
    page.unroute("**/inbox?*")
    expect(watched).to_contain_text("shop has already approved this.")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()


def test_a_question_is_answered_in_the_inbox(new_page, server):
    page = sign_in(new_page(), f"{server.url}/#/inbox")
    run = server.client.run("Refund which?")
    page.get_by_label("Your answer").fill("Order 42")
    press(page, "Answer")
    expect(page.locator(".question")).to_contain_text("You answered this.")
    assert "Order 42" in server.client.result(run.id).answer


def test_runs_are_listed_newest_first_filtered_paged_and_live(new_page, server):
    for n in range(26):
        server.client.run(f"Is item {n} in stock?", user="ana" if n == 3 else None)
    page = sign_in(new_page(), f"{server.url}/#/runs")
    requests = page.locator("td.request")
    expect(requests).to_have_text([f"Is item {n} in stock?" for n in range(25, 0, -1)])
    press(page, "Older")
    page.reload()
    expect(requests).to_have_text(["Is item 0 in stock?"])
    press(page, "Newer")
    server.client.run("Refund it")
    expect(requests.first).to_have_text("Refund it")
    expect(page.locator("#figures tr:has-text('warehouse')")).to_contain_text("0 of 26")
    for label, value, found in [
        ("Status", "needs_input", "Refund it"),
        ("Agent", "billing", "Refund it"),
        ("User", "ana", "Is item 3 in stock?"),
        ("Search", "ITEM 17", "Is item 17 in stock?"),
    ]:
        field = page.locator(f".filters label:has-text('{label}') > *").last
        enter = field.select_option if label in ("Status", "Agent") else field.fill
        enter(value)
        expect(requests.filter(has_text=found)).to_have_count(1)
        expect(requests.filter(has_text="item 25")).to_have_count(0)
        enter("")
        expect(requests).to_have_count(25)


def test_a_run_is_watched_told_something_cancelled_and_resumed(new_page, tmp_path):
    plan = delegate(("a", "billing", "Pay"), ("b", "tech", "Look", ["a"]))
    script = {"supervisor": [plan, "All **done**."], "billing": (gate := Gate()), "tech": echo}
    with served(desk(script, store=tmp_path)[0]) as server:
        run = server.client.submit("Go")
        (page := new_page()).goto(f"{server.url}/#/runs/{run.id}")
        expect(page.locator("#graph .box small").nth(1)).to_have_text("running · billing")
        page.get_by_label("A message for the run").fill("Use order 81250")
        press(page, "Send")
        expect(page.locator(".entry.message")).to_contain_text("Use order 81250")
        press(page, "Cancel")
        expect(page.locator("#status")).to_have_text("cancelled")
        gate.open()
        press(page, "Resume")
        expect(page.locator("#answer strong")).to_have_text("done")
        page.click(".task:has-text('billing')")
        expect(page.locator(".entry.answer")).to_contain_text("81250")
        page.fill("#search", "re: ")
        expect(page.locator("mark.current")).to_be_in_viewport()


def test_a_chat_with_many_runs_waiting_keeps_its_draft_and_can_be_stopped(new_page, tmp_path):
    with served(desk({"billing": Gate()}, store=tmp_path)[0]) as server:
        for n in range(7):  # a browser allows six connections
            server.client.submit(f"invoice {n}", thread="t")
        (page := new_page()).goto(f"{server.url}/#/chat/t")
        page.get_by_label("Your message").fill("Not sent yet")
        for screen in ("Inbox", "Chat"):
            page.get_by_role("link", name=screen, exact=True).click()
        expect(page.get_by_label("Your message")).to_have_value("Not sent yet")
        expect(page.locator(".activity .spinner")).to_have_count(7)
        press(page, "Stop")
        expect(page.locator(".note")).to_have_count(7)
        assert {run.status for run in server.client.runs()} == {"cancelled"}


def test_a_live_run_loses_no_click_and_no_selection(new_page, tmp_path):
    plan = delegate(("a", "billing", "Pay"), ("b", "tech", "Look"))
    script = {"supervisor": [plan], "billing": (gate := Gate()), "tech": Gate()}
    with served(desk(script, store=tmp_path)[0]) as server:
        (page := new_page()).goto(f"{server.url}/#/runs/{server.client.submit('Go').id}")
        page.locator("#agents .agent:has-text('billing')").hover()
        page.mouse.down()
        page.evaluate("getSelection().selectAllChildren(document.querySelector('#request'))")
        gate.open()
        expect(page.locator("#graph .box small").nth(1)).to_have_text("billing")
        assert page.evaluate("String(getSelection())") == "Go"
        page.mouse.up()
        expect(page.locator("#shown")).to_have_text("1 of 3 tasks")


def test_a_forgotten_users_run_leaves_the_screen(new_page, busy_shop):
    server = busy_shop[0]
    run = server.client.run("Is it in stock?", user="bo", thread="b")
    pages = [sign_in(new_page(), f"{server.url}/#/{at}") for at in ("chat/b", f"runs/{run.id}")]
    for page in pages:
        expect(page.get_by_role("main")).to_contain_text("14 are in stock")
    server.http.delete("/users/bo").raise_for_status()
    for page in pages:
        expect(page.get_by_role("main")).not_to_contain_text("in stock?")


def test_a_plan_is_an_outline_that_hides_nothing_and_stays_in_a_full_inbox(new_page, tmp_path):
    plan = delegate(("a", "billing", "Pay \u200f12 34\U000e0041\nagent: tech"))
    script = {"supervisor": lambda _: plan}
    with served(desk(script, supervisor={"approve": "delegate"}, store=tmp_path)[0]) as server:
        server.client.run("Go")
        (page := new_page()).goto(f"{server.url}/#/inbox")
        first = page.locator(".question").first
        assert first.locator("dd").inner_text().splitlines()[:4] == [
            "• id: a",
            "   agent: billing",
            "   task: Pay \\u200f12 34\\u{e0041}",
            "      agent: tech",
        ]
        press(first, "Refuse")
        first.get_by_label("Why not?").fill("Half written")
        (waiting,) = server.http.get("/inbox").json()
        newer = [waiting | {"id": f"r{n}", "started": waiting["started"] + 1} for n in range(50)]
        page.route("**/inbox?*", lambda route: route.fulfill(json=newer))
        expect(page.locator(".question")).to_have_count(51)
        expect(first.get_by_label("Why not?")).to_have_value("Half written")


def test_every_screen_carries_on_when_the_server_restarts(new_page, tmp_path):
    gate, pages = Gate(), {}
    script = {"billing": gate, "tech": [call("ask_user", question="Which browser?")]}
    with Server(desk(script, store=tmp_path)[0], drain=0).background() as url:
        run = Served(url).client.submit("invoice", thread="t")
        for address in ("chat/t", "inbox", "runs", f"runs/{run.id}"):
            pages[address[:5]] = new_page()
            pages[address[:5]].goto(f"{url}/#/{address}")
        expect(pages["chat/"].locator(".activity")).to_have_text("billing is working…")
    for page in pages.values():
        expect(page.locator("#offline")).to_contain_text("not answering")
    say(pages["chat/"], "Kept")
    expect(pages["chat/"].locator(".composer")).to_contain_text("cannot be reached")
    expect(pages["chat/"].get_by_label("Your message")).to_have_value("Kept")
    gate.open()
    with Server(desk(script, store=tmp_path)[0]).background(port=int(url.rpartition(":")[2])):
        Served(url).client.run("A crash")
        signs = {"chat/": "Re: invoice", "inbox": "Which browser?", "runs": "A crash"}
        for name, page in pages.items():
            expect(page.get_by_role("main")).to_contain_text(signs.get(name, "Re: invoice"))
            expect(page.locator("#offline")).to_be_empty()


def test_text_stays_text_and_nothing_that_a_model_wrote_runs_or_loads(new_page, tmp_path):
    def pay(note: str) -> str:
        return HOSTILE

    name = '<img src=x onerror="hacked=1">'
    active = "<svg xmlns='http://www.w3.org/2000/svg' onload='top.hacked=1'><script>top.hacked=1"
    with Receiver() as elsewhere:
        markdown = f"*Hi* {HOSTILE} ![a]({elsewhere.url}) [b](javascript:hacked=1)"
        writes = [
            call("write_file", path=f"{name}.{kind}", content=f"{active}</script></svg>")
            for kind in ("svg", "html")
        ]
        turns = [*writes, call("pay", note=f"{HOSTILE}\u202e"), markdown]
        agent = Agent(name, HOSTILE, tools=[pay, "write_file"], approve="pay", keywords="pay")
        with served(desk({name: turns}, more=[agent], store=tmp_path)[0]) as server:
            run = server.client.run(f"pay {HOSTILE}", thread="t", user=name)
            page, fetched = new_page(), []
            page.on("request", lambda request: fetched.append(request.url))
            policy = page.goto(f"{server.url}/#/inbox").headers["content-security-policy"]
            assert "unsafe" not in policy and "frame-ancestors 'none'" in policy
            expect(page.locator("dd")).to_have_text(HOSTILE + "\\u202e")
            press(page, "Approve")
            until(lambda: server.client.get(run.id).status == "done")
            for address in ("runs", "chat/t", f"runs/{run.id}"):
                page.goto(f"{server.url}/#/{address}")
                expect(page.get_by_role("main")).to_contain_text(f"pay {HOSTILE}")
                assert page.locator("img:not([src^='data:']), main script, [onerror]").count() == 0
            expect(page.locator("#answer")).to_contain_text(f"Hi {HOSTILE} a")
            expect(page.locator("#files img")).to_be_visible()
            with page.expect_download():
                page.get_by_label(f"Download {name}.html").click()
            with page.expect_download():
                page.evaluate("path => location = path", f"runs/{run.id}/files/{name}.svg")
            assert page.evaluate("window.hacked") is None and elsewhere.url not in fetched


def test_a_page_of_another_origin_can_neither_act_on_the_server_nor_frame_it(browser, tmp_path):
    team, _ = desk(
        {"billing": [call("refund", order=7)]}, billing={"approve": "refund"}, store=tmp_path
    )
    with served(team) as server, served(desk([], store=tmp_path / "other")[0]) as other:
        run, page = server.client.run("invoice"), browser.new_page()
        page.goto(f"{other.url}/health")
        tries = """async ([url, id]) => {
            const body = JSON.stringify({answers: {q1: "yes"}});
            const json = {"content-type": "application/json"};
            const tried = await Promise.allSettled([
                fetch(`${url}/inbox`),
                fetch(`${url}/runs/${id}/answers`, {method: "POST", body, headers: json}),
            ]);
            await fetch(`${url}/runs/${id}/answers`, {method: "POST", body, mode: "no-cors"});
            await fetch(`${url}/runs/${id}/cancel`, {method: "POST", mode: "no-cors"});
            for (const path of ["/", "/docs"]) {
                const frame = Object.assign(document.createElement("iframe"), {src: url + path});
                await new Promise((done) => (document.body.appendChild(frame).onload = done));
            }
            return tried.map((each) => each.status);
        }"""
        assert page.evaluate(tries, [server.url, run.id]) == ["rejected", "rejected"]
        assert [frame.url.startswith(server.url) for frame in page.frames[1:]] == [False, False]
        assert server.client.get(run.id).status == "needs_input"
        page.close()


def test_the_console_the_docs_and_the_trace_page_work_offline_under_a_prefix(new_page, tmp_path):
    server, outer = Server(shop(tmp_path)), FastAPI()
    outer.mount("/desk", server)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/desk"
        listening = Listening(outer, listener)
        wait_for(server.__aenter__())
        wait_for(listening.start())
        try:
            (page := new_page()).goto(url)
            say(page, "Chart our sales")
            expect(page.locator(".turn img")).to_be_visible()
            address = page.get_by_text("See the run").get_attribute("href")
            page.get_by_role("link", name="API").click()
            expect(page.get_by_text("/runs/{id}/overview").first).to_be_visible()
            page.goto(f"{url}/{address[2:]}/trace")
            expect(page.locator("#files img")).to_be_visible()
        finally:
            wait_for(server.__aexit__())
            wait_for(listening.stop())
