"""A remote A2A agent as a specialist: one built from the SDK's own parts, and another team."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from a2a.client import minimal_agent_card
from a2a.helpers import new_data_part, new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import Part
from desk import desk, statuses, task
from engines import on_both_engines, only_in_process
from pydantic import BaseModel
from serving import TOKENS, echo, served, until
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse, Response

from retinue import Agent, ConfigError, Team
from retinue.core.secrets import PLACEHOLDER
from retinue.core.threads import wait_for
from retinue.engine.steps.external import link
from retinue.engine.steps.external.link import RemoteClient, Unreachable
from retinue.server.listening import Listening, url_of
from retinue.testing import ScriptedModel, ask_user, call, delegate
from scripts.services import free_port

pytestmark = on_both_engines
about_the_wire = only_in_process("the engine has no part in it")


class Remote(AgentExecutor):
    """Meets each message with the next of its turns: `async (updater, text)`."""

    def __init__(self, turns):
        self.turns, self.heard, self.cancelled = list(turns), [], []
        self.calls, self.detours = [], []
        """The headers of each HTTP call, and responses to give in place of the next ones."""

    async def execute(self, context, event_queue):
        turn = self.turns.pop(0)
        self.heard.append((context.task_id, context.get_user_input()))
        if isinstance(turn, str):
            return await event_queue.enqueue_event(new_text_message(turn))
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        return await turn(updater, context.get_user_input())

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@contextmanager
def remote(*turns, points_to=None, binding="JSONRPC", version="1.0", streams=False):
    agent = Remote(turns)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        agent.url = url_of(listener)
        card = minimal_agent_card(f"{points_to or agent.url}/rpc", [binding])
        card.supported_interfaces[0].protocol_version = version
        card.capabilities.streaming = streams
        handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
        routes = [
            *create_agent_card_routes(card),
            *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True),
            *create_rest_routes(handler, path_prefix="/rpc"),
        ]
        sdk = agent.sdk = Starlette(routes=routes)

        async def app(scope, receive, send):
            agent.calls.append(dict(scope["headers"]))
            await (agent.detours.pop(0) if agent.detours else sdk)(scope, receive, send)

        listening = Listening(app, listener)
        wait_for(listening.start())
        try:
            yield agent
        finally:
            wait_for(handler.aclose())
            wait_for(listening.stop())


def says(state, text):
    return lambda task, _: getattr(task, state)(task.new_agent_message([Part(text=text)]))


def gives(*parts):
    async def turn(task, _):
        await task.add_artifact([Part(text=p) if isinstance(p, str) else p for p in parts])
        await task.complete()

    return turn


def once(released, turn=None):
    async def wait(task, text):
        await task.start_work()
        while not released.is_set():  # noqa: ASYNC110 (the test is on another thread)
            await asyncio.sleep(0.005)
        await turn(task, text)

    return wait


never = once(threading.Event())


def using(a2a, script=(), agent=(), **settings):
    far = Agent("far", "Works elsewhere", a2a=a2a, keywords="invoice", **dict(agent))
    return Team([far, Agent("near", "Works here")], model=ScriptedModel(dict(script)), **settings)


def test_it_gets_its_brief_and_its_questions_outlive_a_restart_and_replay(tmp_path):
    plan = delegate(
        ("a", "near", "Count"), ("b", "far", "Report", ["a"]), ("c", "near", "End", ["b"])
    )
    script = {"supervisor": [plan], "a": ["Seven."]}
    asks = says("requires_input", "Which?")
    with remote(asks, asks, gives("A re", "port.", Part(raw=b"7", filename="n.txt"))) as agent:
        run = using(agent.url, script, store=tmp_path).run("Take stock")
        for answer in ("This", "That"):
            assert [(q.agent, q.text) for q in run.questions] == [("far", "Which?")]
            team = using(agent.url, {"supervisor": ["Done."], "c": ["Ended."]}, store=tmp_path)
            run = team.resume(run.id, answer)
    assert task(run, "b").result == "A report.\n\n(Wrote n.txt.)"
    assert team.read_file(run.id, "n.txt") == b"7"
    ids, (opening, *answers) = zip(*agent.heard, strict=True)
    assert len(set(ids)) == 1 and answers == ["This", "That"]
    assert all(words in opening for words in ("Take stock", "Seven.", "Report"))
    assert team.replay(run.id) is None


def test_a_team_uses_a_served_team_with_its_questions_and_approvals(tmp_path, monkeypatch):
    script = {
        "supervisor": [delegate(("a", "billing", "Refund"), ("b", "tech", "Ask")), "Both done."],
        "a": [call("refund", order=9), echo],
        "b": [ask_user("Which?"), echo],
    }
    billing, here = {"approve": "refund", "keywords": ()}, {"engine": "langgraph"}
    inner = desk(script, billing=billing, store=tmp_path, orchestration=here)[0]
    monkeypatch.setenv("DESK", TOKENS["ada"])
    with served(inner, tokens=TOKENS, approvers={"ada": ["ada"]}) as server:
        team = using({"url": server.url, "headers": {"Authorization": "Bearer ${DESK}"}})
        run = team.run("invoice")
        approval, question = sorted(run.questions, key=lambda asked: asked.kind)
        assert (approval.arguments, question.text) == ({"order": 9}, "Which?")
        run = team.resume(run.id, {approval.id: "yes", question.id: "That"})
        (theirs,) = server.acting_as("ada").http.get("/runs").json()
    assert run.answer == "Both done."
    assert [t.result for t in inner.get(theirs["id"]).tasks[1:]] == [
        "Re: order 9 refunded",
        "Re: That",
    ]


def test_a_remote_approval_keeps_its_integers_and_an_edit_that_is_not_taken_is_asked_again(
    tmp_path,
):
    order, here = 2**60 + 1, {"engine": "langgraph"}
    script = {"billing": [call("refund", order=order), echo]}
    billing = {"approve": "refund", "patterns": r"\w"}
    with served(desk(script, billing=billing, store=tmp_path, orchestration=here)[0]) as server:
        team = using(server.url)
        run = team.run("invoice")
        assert run.questions[0].arguments == {"order": order}
        run = team.resume(run.id, {"decision": "yes", "arguments": {"order": "soon"}})
        assert "did not take" in run.questions[0].text
        run = team.resume(run.id, {"decision": "yes", "arguments": {"order": order + 2}})
    assert run.answer.endswith(f"order {order + 2} refunded")


def test_its_failure_spares_its_siblings_and_names_the_cause():
    plan = delegate(("a", "far", "Go"), ("b", "near", "Go"))
    with remote(says("reject", "Not my field")) as agent:
        team = using(agent.url, {"supervisor": [plan, "Sorry."], "b": ["Fine."]})
        run = team.run("Go")
    assert statuses(run) == {"a": "failed", "b": "done"}
    assert task(run, "a").error == "the remote agent rejected the task: Not my field"
    assert team.replay(run.id) is None


@pytest.mark.parametrize(("group", "key"), [("orchestration", "timeout"), ("limits", "deadline")])
def test_running_out_of_time_cancels_the_remote_task(group, key):
    with remote(never, streams=key == "deadline") as agent:
        run = using(agent.url, **{group: {key: 2}}).run("invoice")
    assert key in run.reason and agent.cancelled == [agent.heard[0][0]]


def test_a_cancel_reaches_the_remote_task_at_work_or_asking_and_a_resume_starts_another(tmp_path):
    with remote(never, says("requires_input", "Which?"), gives("Done.")) as agent:
        team = using(agent.url, store=tmp_path)
        working = threading.Thread(target=team.run, args=["invoice"], kwargs={"id": "r"})
        working.start()
        until(lambda: agent.heard)
        # By a team that does not know the agent, so that only whoever works on it can cancel.
        Team([Agent("other", "Other")], model=ScriptedModel({}), store=tmp_path).cancel("r")
        working.join()
        until(lambda: agent.cancelled)
        assert team.resume("r").status == "needs_input"
        team.cancel("r")
        assert agent.cancelled == [id for id, _ in agent.heard]
        assert team.resume("r", "That").answer == "Done."
    assert "Answer: That" in agent.heard[-1][1]


def test_after_a_crash_it_rejoins_the_remote_task(tmp_path):
    released = threading.Event()
    with remote(once(released, gives("Done."))) as agent:
        with served(team := using(agent.url, store=tmp_path)) as server:
            id = server.client.submit("invoice").id
            until(lambda: agent.heard and "remote_task_seen" in [e.type for e in team.events(id)])
        released.set()
        with served(using(agent.url, store=tmp_path)) as server:
            assert server.client.result(id).answer == "Done."
    assert (len(agent.heard), agent.cancelled) == (1, [])


@about_the_wire
@pytest.mark.parametrize(("binding", "version"), [("HTTP+JSON", "1.0"), ("JSONRPC", "0.3")])
def test_it_speaks_what_the_card_offers(binding, version):
    turns = says("requires_input", "Which?"), says("complete", "Done.")
    with remote(*turns, binding=binding, version=version) as agent:
        team = using(f"{agent.url}/.well-known/agent-card.json")
        assert team.resume(team.run("invoice").id, "That").answer == "Done."


@about_the_wire
def test_a_message_whose_reply_was_lost_keeps_its_id(tmp_path, monkeypatch):
    async def lose_reply(link, message, send=RemoteClient.send):
        await send(link, message)
        raise Unreachable("lost", may_have_arrived=True)

    with served(desk({"billing": ["Once."]}, store=tmp_path)[0]) as server:
        team = using(server.url)
        with monkeypatch.context() as patch:
            patch.setattr(RemoteClient, "send", lose_reply)
            run = team.run("invoice")
        assert (run.status, team.resume(run.id).answer) == ("failed", "Once.")


@about_the_wire
def test_a_short_outage_is_waited_out_and_a_long_one_is_a_failure(monkeypatch):
    monkeypatch.setattr("retinue.engine.steps.external.link.RETRY_PAUSES", (0, 0))
    with remote(says("failed", "Disk full"), "A plain message.") as agent:
        agent.detours += [Response(status_code=503)] * 2
        team = using(agent.url)
        run = team.run("invoice")
        assert run.reason == "far: the remote agent failed: Disk full"
        assert team.resume(run.id).answer == "A plain message."
        assert "has no agent card" in using(f"{agent.url}/wrong").run("invoice").reason
    assert "cannot be reached" in using(f"http://127.0.0.1:{free_port()}").run("invoice").reason


@about_the_wire
def test_a_poll_that_fails_is_made_again_after_the_delay_that_was_asked(monkeypatch):
    pauses = []

    async def pause(seconds):
        pauses.append(seconds)

    async def fail_some_polls(task, text):
        await task.start_work()
        await asyncio.to_thread(until, lambda: len(agent.calls) > 2)
        internal = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "Oops"}}
        slow_down = Response(status_code=429, headers={"retry-after": "77"})
        agent.detours += [Response(status_code=500), JSONResponse(internal), slow_down]
        await gives("Done.")(task, text)

    monkeypatch.setattr(link, "asyncio", SimpleNamespace(sleep=pause, timeout=asyncio.timeout))
    with remote(fail_some_polls) as agent:
        assert using(agent.url).run("invoice").answer == "Done."
    assert (pauses, agent.cancelled) == ([0.5, 1, 77], [])


@about_the_wire
@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
def test_an_agent_that_streams_is_not_polled_and_its_progress_is_passed_on(binding):
    heard = threading.Event()

    async def report_until_heard(task, text):
        while not heard.is_set():
            await says("start_work", "Half way")(task, text)
            await asyncio.sleep(0.01)
        await gives("Done.")(task, text)

    with remote(report_until_heard, binding=binding, streams=True) as agent:
        progress = []
        for event in using(agent.url).stream("invoice"):
            progress += [event.data] if event.type == "progress" else []
            if len(progress) == 20:
                heard.set()
    assert (event.status, {*progress}) == ("done", {"Half way"})
    assert len(agent.calls) == 4  # the card, the message, the stream and the result


@about_the_wire
def test_an_agent_whose_stream_is_refused_is_polled():
    async def refuse_streams(scope, receive, send):
        is_a_stream = dict(scope["headers"]).get(b"accept") == b"text/event-stream"
        agent.detours.append(refuse_streams)
        await (Response(status_code=404) if is_a_stream else agent.sdk)(scope, receive, send)
        if is_a_stream:
            refused.set()

    refused = threading.Event()
    with remote(once(refused, gives("Done.")), streams=True) as agent:
        agent.detours.append(refuse_streams)
        assert using(agent.url).run("invoice").answer == "Done."


def test_its_turns_count_towards_the_budget_with_the_usage_that_it_reports(tmp_path):
    script, here = {"billing": [ask_user("Which?"), "Refunded."]}, {"engine": "langgraph"}
    inner = desk(script, billing={"patterns": r"\w"}, store=tmp_path, orchestration=here)[0]
    with served(inner) as server:
        team = using(server.url, limits={"model_calls": 1, "cost": 5})
        run = team.resume(team.run("invoice").id, "That")
        assert run.status == "stopped" and "model_calls" in run.reason
        run = team.resume(run.id, limits={"model_calls": 2})
        (theirs,) = [each for each in server.client.runs() if each.id != run.id]
    assert (run.answer, run.usage.model_calls) == ("Refunded.", 2)
    assert run.usage.input_tokens == theirs.usage.input_tokens > 0


@about_the_wire
def test_a_strangers_integers_stay_integers_and_its_usage_is_estimated():
    with remote(gives(new_data_part({"order": 42, "sums": [1.5, 2], "far": 1e300}))) as agent:
        run = using(agent.url).run("invoice")
    assert repr(json.loads(run.answer)["order"]) == "42" and "2.0" not in run.answer
    assert "1.5" in run.answer and "1e+300" in run.answer
    assert run.usage.estimated and run.usage.output_tokens > 0


@about_the_wire
def test_a_typed_result_is_checked_and_sent_back():
    class Total(BaseModel):
        total: int

    with remote(gives("Three"), gives("Here:", new_data_part({"total": 3}))) as agent:
        run = using(agent.url, agent={"result_type": Total}).run("invoice")
    assert run.data == {"total": 3} and "not a valid Total" in agent.heard[1][1]


@about_the_wire
def test_a_reply_is_bounded(monkeypatch):
    monkeypatch.setattr("retinue.engine.steps.external.link.MAX_REPLY_BYTES", 5_000)
    with remote(gives("x" * 5_000)) as agent:
        assert "over 5,000 bytes" in using(agent.url).run("invoice").reason


@about_the_wire
def test_headers_are_redacted_and_follow_no_card_or_redirect_elsewhere(tmp_path, monkeypatch):
    def from_file(url):
        (file := tmp_path / "team.yaml").write_text(
            "agents:\n- {name: far, description: Far, keywords: invoice,\n"
            f"   a2a: {{url: '{url}', headers: {{X-Pass: '${{PASS}}'}}}}}}"
        )
        return Team.from_file(file, model=ScriptedModel({}))

    with remote() as elsewhere, remote(points_to=elsewhere.url) as agent:
        assert "PASS is not set" in from_file(agent.url).run("invoice").reason
        monkeypatch.setenv("PASS", secret := "open-sesame-0123456789")
        assert "another origin" in from_file(agent.url).run("invoice").reason
        agent.detours.append(RedirectResponse(elsewhere.url))
        assert "another origin" in from_file(agent.url).run("invoice").reason
    assert elsewhere.calls == [] and agent.calls[0][b"x-pass"] == secret.encode()

    with remote(gives(f"You sent {secret}")) as agent:
        assert from_file(agent.url).run("invoice").answer == f"You sent {PLACEHOLDER}"


@about_the_wire
def test_bad_wiring_fails_when_the_team_is_built(monkeypatch):
    for given, problem in (
        ("localhost:1", "needs http:// or https://"),
        ("http://ada:secret@localhost", "Put them under headers"),
        ({"url": "http://localhost", "header": {}}, "Did you mean headers"),
        ({}, "url is missing"),
        (["http://localhost"], "needs a URL"),
    ):
        with pytest.raises(ConfigError, match=problem):
            using(given)
    with pytest.raises(ConfigError, match="far: a2a: a remote agent brings its own tools"):
        using("http://localhost", agent={"tools": "read_file"})
    monkeypatch.setattr("retinue.engine.wiring.member.find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r"\[a2a\]"):
        using("http://localhost")
