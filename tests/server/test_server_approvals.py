"""On a server, approving is a right of its own, and the store decides who came first."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager

import pytest
from desk import desk
from serving import Gate, Served, served, until
from ways import nested

from retinue import ConfigError, InputError, Server
from retinue.testing import ask_user, call

TOKENS = {name: f"{name}-0123456789abcdef" for name in ("shop", "manager", "other")}


def refunding(store, *turns):
    refunded = []

    def refund(amount: int) -> str:
        refunded.append(amount)
        return "refunded"

    def turn(seen):
        return "Ok." if seen.messages[-1].type == "tool" else call("refund", amount=500)

    billing = {"tools": [refund], "approve": "refund"}
    return desk({"billing": list(turns) or turn}, billing=billing, store=store)[0], refunded


def answer(caller, run, answers, **headers):
    return caller.http.post(f"/runs/{run.id}/answers", json={"answers": answers}, headers=headers)


@pytest.fixture
def callers(tmp_path, monkeypatch):
    monkeypatch.setenv("RETINUE_APPROVERS", "manager:shop")
    with ExitStack() as servers:

        def serve(*turns):
            team, refunded = refunding(tmp_path, *turns)
            url = servers.enter_context(served(team, tokens=TOKENS)).url
            return team, refunded, *(Served(url, token) for token in TOKENS.values())

        yield serve


def test_only_an_approver_approves_and_the_journal_names_it(callers):
    team, refunded, shop, manager, other = callers()
    run = shop.client.run("invoice")
    raised = {"decision": "yes", "arguments": {"amount": 50_000}}
    for caller, given in ((shop, {"q1": raised}), (shop, raised), (other, {"q1": "yes"})):
        refused = answer(caller, run, given)
        assert refused.status_code == 403 and "RETINUE_APPROVERS" in refused.text
    assert other.client.runs() == [] and other.http.get(f"/runs/{run.id}").status_code == 404

    (waiting,) = manager.client.runs(status="needs_input")
    assert (waiting.request, waiting.questions) == ("invoice", run.questions)
    assert (manager.client.resume(run.id, "yes").status, refunded) == ("done", [500])
    assert [e.by for e in team.events(run.id) if e.type == "question_answered"] == ["manager"]
    late = answer(manager, run, {"q1": "no"})
    assert late.status_code == 409 and "manager has answered" in late.text


def test_an_approver_gets_the_approvals_and_nothing_else_of_the_run(callers):
    _, _, shop, manager, _ = callers("Private.", [call("refund", amount=1), ask_user("Which?")])
    plain, run = shop.client.run("invoice"), shop.client.run("invoice")
    seen = manager.client.get(run.id)
    assert ([question.kind for question in seen.questions], seen.tasks) == (["approval"], [])
    (question,) = (each for each in run.questions if each.kind == "question")
    assert answer(manager, run, {question.id: "That"}).status_code == 403
    assert answer(shop, run, {question.id: "That"}).status_code == 202
    for path in (plain.id, f"{run.id}/events", f"{run.id}/trace"):
        assert manager.http.get(f"/runs/{path}").status_code == 404
    assert manager.http.post(f"/runs/{run.id}/cancel").status_code == 404


def test_an_approver_lists_the_runs_of_one_thread_or_user(callers):
    _, _, shop, manager, _ = callers()
    first, second = (shop.client.run("invoice", thread=name, user=name) for name in "ab")
    for wanted, run in (({"thread": "a"}, first), ({"user": "b"}, second)):
        assert [each.id for each in manager.client.runs(**wanted)] == [run.id]


def test_over_a2a_an_approval_takes_the_same_right(callers):
    _, refunded, shop, manager, _ = callers()
    run = shop.client.run("invoice")
    message = {"messageId": "m", "taskId": run.id, "role": "ROLE_USER", "parts": [{"text": "yes"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    for caller, outcome in ((shop, (403, [])), (manager, (200, [500]))):
        reply = caller.http.post("/a2a", json=body, headers={"a2a-version": "1.0"})
        assert (reply.status_code, refunded) == outcome


@pytest.mark.parametrize("wrap", [lambda team, store: team, nested])
def test_a_server_with_tokens_and_approvals_needs_an_approver(tmp_path, wrap):
    team = wrap(refunding(tmp_path)[0], store=tmp_path)
    with pytest.raises(ConfigError, match="RETINUE_APPROVERS"):
        Server(team, tokens=TOKENS)
    with pytest.raises(ConfigError, match="Did you mean manager"):
        Server(team, tokens=TOKENS, approvers={"manger": ["shop"]})


def test_a_cancel_just_before_an_answer_is_carried_out_holds(store):
    (team, refunded), (other, _) = refunding(store), refunding(store)
    with served(team) as server:
        run, claim = server.client.run("invoice"), team._runner.store.claim

        @asynccontextmanager
        async def after_a_cancel(id):
            await other.acancel(run.id)
            async with claim(id):
                yield

        team._runner.store.claim = after_a_cancel
        server.client.answer(run.id, "yes")
        until(lambda: other.get(run.id).status != "needs_input")
        assert server.client.result(run.id).status == "cancelled"
    assert refunded == []


async def test_a_cancel_that_the_runs_holder_does_not_answer_can_be_tried_again(file, monkeypatch):
    monkeypatch.setattr("retinue.storage.stored_runs.PATIENCE_SECONDS", 0.05)
    (team, _), (frozen, _) = refunding(file), refunding(file)
    with served(team) as server:
        run = server.client.run("invoice")
        async with frozen._runner.store.claim(run.id):
            assert server.http.post(f"/runs/{run.id}/cancel").status_code == 503
        assert server.client.cancel(run.id).status == "cancelled"


@pytest.fixture
def race(store):
    """Two servers on one store, and a way to send each a request at the same moment."""
    with ExitStack() as stack:
        pool, together = stack.enter_context(ThreadPoolExecutor(2)), threading.Barrier(2)

        def start(teams):
            servers = [stack.enter_context(served(team)) for team in teams]

            def at_once(send, *given):
                replies = pool.map(lambda *pair: (together.wait(), send(*pair))[1], servers, given)
                return [reply.status_code for reply in replies]

            return servers[0].client, at_once

        yield start


def test_of_a_yes_and_a_no_at_two_servers_one_counts_and_the_other_is_told(store, race):
    teams, refunded = zip(refunding(store), refunding(store), strict=True)
    client, at_once = race(teams)
    approved = 0
    for _ in range(10):
        run = client.run("invoice")
        statuses = at_once(lambda to, word, run=run: answer(to, run, {"q1": word}), "yes", "no")
        approved += statuses[0] == 202
        client.result(run.id)
        assert (sorted(statuses), sum(map(len, refunded))) == ([202, 409], approved)


def test_the_store_decides_between_two_resumes_and_between_two_uses_of_a_key(store, race):
    gate = Gate()
    client, at_once = race([desk(gate, store=store)[0] for _ in range(2)])
    for attempt in range(5):
        run = client.run("invoice", limits={"model_calls": 0})

        def resume(to, calls, id=run.id):
            return to.http.post(f"/runs/{id}/resume", json={"limits": {"model_calls": calls}})

        def submit(to, request, key=str(attempt)):
            return to.http.post(
                "/runs", json={"request": request}, headers={"idempotency-key": key}
            )

        assert (
            sorted(at_once(resume, 5, 9))
            == sorted(at_once(submit, "invoice", "crash"))
            == [202, 409]
        )
        assert at_once(lambda to, id: to.http.post(f"/runs/{id}/cancel"), run.id, run.id) == [
            200,
            200,
        ]
        assert client.get(run.id).status == "cancelled"


def test_an_answer_that_a_server_accepted_is_not_overtaken_from_python(store):
    gate, (other, refunded) = Gate(), refunding(store)
    script = {"billing": [call("refund", order=1), "Ok."], "tech": gate}
    team, _ = desk(script, billing={"approve": "refund"}, store=store)
    with served(team, concurrency=1) as server:
        run = server.client.run("invoice")
        server.client.submit("crash")
        until(lambda: gate.reached)
        server.client.answer(run.id, "no")
        with pytest.raises(InputError, match="answered q1"):
            other.resume(run.id, "yes")
        gate.open()
        assert (server.client.result(run.id).answer, refunded) == ("Ok.", [])
