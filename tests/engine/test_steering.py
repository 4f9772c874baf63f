"""Messages, cancelled subtasks, added tasks and followers, from this process or from another."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from desk import desk, forever, seen_by, statuses
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from serving import TOKENS, Gate, served, until

from retinue import Agent, InputError, Refused, Subtask, Team
from retinue.testing import ScriptedModel, call, delegate, handoff

REFUND, ASK = call("refund", order=7), call("ask_user", question="Which order?")
PLAN = delegate(("a", "billing", "A"), ("b", "tech", "B"))


def whole_prompt(seen):
    return seen.text


def held(gate, turn):
    async def wait(seen):
        await gate(seen)
        return turn

    return wait


class Steered:
    """A run that has been started, and whatever steers it."""

    def __init__(self, remote, id, result):
        self.remote, self.id, self.result = remote, id, result


@pytest.fixture(params=["python", "another process", "host", "server", "workers"])
def start(request, monkeypatch, file):
    """Gives a function that starts a team's run, and does not wait for it."""
    how = request.param
    if how == "workers":
        request.getfixturevalue("workers")
    elif how != "python":
        monkeypatch.setenv("RETINUE_STORE", str(file))
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor())

        def start(team):
            if how == "server":
                client = stack.enter_context(served(team)).client
                id = client.submit("Go").id
                return Steered(client, id, lambda: client.result(id))
            if how == "host":
                graph = team.compile(checkpointer=InMemorySaver())
                config = {"configurable": {"thread_id": "t"}}
                working = pool.submit(graph.invoke, {"messages": "Go"}, config)
            else:
                working = pool.submit(team.run, "Go")
            id = until(team.runs)[0].id
            stack.callback(team.cancel, id)
            # Another team on the store knows as little of the run as another process would.
            other = team if how == "python" else Team(team.agents, model=ScriptedModel([]))
            return Steered(other, id, lambda: working.result(30) and team.get(id))

        yield start


def test_every_task_reads_a_message_on_its_next_turn_or_only_the_one_that_is_named(start):
    gate = Gate()
    script = {
        "supervisor": [PLAN, delegate(("c", "tech", "C")), "Done."],
        "a": [held(gate, REFUND), "A"],
        "b": [held(gate, "Too soon"), "B"],
        "c": ["C"],
    }
    team, model = desk(script)
    run = start(team)
    until(lambda: len(gate.reached) == 2)
    run.remote.send(run.id, "Use Decimal")
    run.remote.send(run.id, "Round up", task="b")
    gate.open()
    assert [task.result for task in run.result().tasks] == ["Done.", "A", "B", "C"]
    last = {id: seen_by(model, id)[-1].text for id in ("root", "a", "b", "c")}
    assert all(text.count("Message from the user: Use Decimal") == 1 for text in last.values())
    assert [id for id, text in last.items() if "Round up" in text] == ["b"]
    assert team.replay(run.id) is None


def test_one_subtask_is_cancelled_with_all_under_it_and_its_sibling_is_spared(start):
    gate, began, calls = Gate(), threading.Event(), []

    async def slow() -> str:
        """Take a while."""
        calls.append("slow")
        await gate(type("Seen", (), {"last": ""}))
        return "slept"

    async def hang(_):
        began.set()
        await forever()

    plan = delegate(("a", "billing", "A"), ("b", "tech", "B"), ("c", "tech", "C", ["a"]))
    script = {
        "supervisor": [plan, "Half."],
        "a": [delegate(("deep", "tech", "D"))],
        "deep": hang,
        "b": [call("slow"), lambda seen: seen.last],
    }
    team, model = desk(script, billing={"delegates_to": "tech"}, tech={"tools": [slow]})
    run = start(team)
    until(lambda: began.is_set() and calls)
    now = statuses(run.remote.cancel(run.id, task="a"))
    assert (now["a"], now["deep"], now["b"]) == ("cancelled", "cancelled", "running")
    gate.open()
    ended = run.result()
    assert statuses(ended) == {"a": "cancelled", "b": "done", "c": "skipped", "deep": "cancelled"}
    assert (ended.status, calls) == ("partial", ["slow"])
    assert "slept" in model.seen[-1].last and "the user cancelled it" in ended.answer


def test_a_task_is_added_for_an_agent_that_the_run_created(start):
    gate = Gate()
    create = call("add_agent", name="poet", description="Rhymes", instructions="Rhyme.")
    script = {"supervisor": [create, held(gate, "Early."), whole_prompt], "poet": ["A rhyme"]}
    team, _ = desk(script, supervisor={"tools": "add_agent"})
    run = start(team)
    until(lambda: gate.reached)
    with pytest.raises(InputError, match="Did you mean poet"):
        run.remote.add_task(run.id, Subtask("x", "poets", "Write"))
    assert run.remote.add_task(run.id, Subtask("x", "Poet", "Write")) == "x"
    gate.open()
    assert "A rhyme" in run.result().answer


def test_a_follower_gets_every_event_once_and_leaving_cancels_nothing(start):
    gate = Gate()
    team, _ = desk({"supervisor": gate})
    run = start(team)
    left = run.remote.follow(run.id)
    assert next(left).type == "run_started"
    left.close()
    heard = []
    for event in run.remote.follow(run.id, after=1):
        heard.append(event.seq)
        if event.type == "model_called":
            gate.open()
    assert run.result().status == "done"
    assert heard == [event.seq for event in team.events(run.id)][1:]


async def test_the_run_goes_on_when_the_task_that_asked_is_cancelled_beside_one_at_work(engine):
    gate = Gate()
    team, _ = desk({"supervisor": [PLAN, "Half."], "a": [ASK], "b": gate})
    asked = asyncio.Event()
    hear = lambda event: event.type == "question_asked" and asked.set()  # noqa: E731
    working = asyncio.create_task(team.arun("Go", id="r", on_event=hear))
    await asked.wait()
    await team.acancel("r", task="a")
    gate.open()
    assert (await working).status == "partial"


@pytest.mark.parametrize("on_a_server", [False, True])
def test_a_paused_run_is_steered_and_goes_on_once_nothing_is_open(on_a_server, store):
    script = {
        "supervisor": [PLAN, "Early.", whole_prompt],
        "a": [ASK],
        "b": ["B"],
        "x": ["X marks"],
    }
    team, model = desk(script, store=store)
    with served(team) as server:
        front = server.client if on_a_server else team
        id = front.run("Go").id
        assert front.send(id, "Be brief").status == "needs_input"
        front.add_task(id, Subtask("x", "tech", "Also", needs="b"))
        front.cancel(id, task="a")
        run = server.client.result(id)
    assert run.status == "partial" and "X marks" in run.answer
    assert "Be brief" in seen_by(model, "x")[0].text
    with pytest.raises(InputError, match="was cancelled, so it cannot be replayed"):
        team.replay(id)


def test_a_resume_tries_a_cancelled_subtask_again():
    team, _ = desk({"supervisor": [PLAN, "Half.", "Whole."], "a": [ASK, "A"], "b": ["B"]})
    id = team.run("Go").id
    assert team.cancel(id, task="a").status == "partial"
    assert team.resume(id).questions and team.resume(id, "7").answer == "Whole."


def test_a_message_outlives_a_handoff_and_the_turn():
    team, model = desk({"billing": [ASK, handoff("tech")], "tech": ["T", "Again"]})
    id = team.run("invoice", thread="t").id
    team.send(id, "In French")
    team.resume(id, "7")
    team.run("More", thread="t")
    assert all("In French" in seen.text for seen in model.seen[1:])


def test_a_graph_that_waits_reads_a_message_after_its_answer():
    inner, model = desk({"billing": [ASK, "Seven.", "Sept."]})
    team = Team([Agent("desk", "All", graph=inner, patterns=".")], model=ScriptedModel([]))
    id = team.run("invoice").id
    team.send(id, "invoice in French")
    assert team.resume(id, "7").answer == "Sept." and "in French" in model.seen[-1].last


def test_a_cancelled_graph_stops():
    gate = Gate()
    agent = Agent("slow", "Slow", graph=create_agent(ScriptedModel(gate), []))
    plan = delegate(("a", "slow", "A"), ("b", "tech", "B"))
    team, _ = desk({"supervisor": [plan, "Half."], "b": ["B"]}, more=[agent])
    with ThreadPoolExecutor() as pool:
        working = pool.submit(team.run, "Go", id="r")
        until(lambda: gate.reached)
        team.cancel("r", task="a")
        assert statuses(working.result(10)) == {"a": "cancelled", "b": "done"}


def test_a_listener_steers_its_own_run():
    def hear(event):
        if event.type == "model_called" and event.task == "a":
            team.send("r", "Hurry")
            team.cancel("r", task="a")

    team, model = desk({"supervisor": [PLAN, "Half."], "a": forever, "b": lambda _: "B"})
    assert team.run("Go", id="r", on_event=hear).status == "partial"
    assert "Hurry" in model.seen[-1].text


def test_a_message_meets_the_guards_and_holds_no_secret(monkeypatch, file):
    def guard(text):
        if "rude" in text:
            raise Refused("Be kind.")
        return text.replace("4111", "[card]")

    monkeypatch.setenv("SHOP_KEY", "hunter2-hunter2")
    team, _ = desk({"billing": [ASK]}, guards={"request": guard}, secrets="SHOP_KEY", store=file)
    id = team.run("invoice").id
    team.send(id, "4111 and hunter2-hunter2")
    with pytest.raises(InputError, match=r"not sent.*Be kind"):
        team.send(id, "rude")
    (sent,) = [event.text for event in team.events(id) if event.type == "message_sent"]
    assert sent.startswith("[card] and") and "hunter2" not in sent


def test_what_cannot_be_steered_says_why():
    team, _ = desk({"supervisor": [PLAN, "Done."], "a": [ASK, "A"], "b": ["B"]})
    id = team.run("Go").id
    for task, why in ("z", "no task 'z'.*root, a, b"), ("b", "has ended: it is done"):
        with pytest.raises(InputError, match=why):
            team.send(id, "Hello", task=task)
        with pytest.raises(InputError, match=why):
            team.cancel(id, task=task)
    team.resume(id, "7")
    with pytest.raises(InputError, match=r"has ended\. Start another"):
        team.send(id, "Hello")
    with pytest.raises(InputError, match="no run"):
        team.send("unknown", "Hello")


def test_only_the_owner_steers_and_a_key_sends_once(file):
    team, _ = desk({"billing": [ASK]}, store=file)
    with served(team, tokens=TOKENS) as server:
        ada, bob = server.acting_as("ada"), server.acting_as("bob")
        id = ada.client.run("invoice").id
        bodies = {
            "messages": {"text": "Hello"},
            "cancel": {"task": "a"},
            "tasks": {"id": "x", "agent": "tech", "task": "X"},
        }
        for route, body in bodies.items():
            assert bob.http.post(f"/runs/{id}/{route}", json=body).status_code == 404
        for route in "messages", "tasks", "messages", "tasks":
            how = {"json": bodies[route], "headers": {"idempotency-key": "k"}}
            assert ada.http.post(f"/runs/{id}/{route}", **how).status_code == 202
    assert [event.type for event in team.events(id)[-3:]] == [
        "run_ended",
        "message_sent",
        "task_created",
    ]


SCRIPTED = """
from retinue import Agent, Subtask, Team
from retinue.testing import ScriptedModel, call, delegate

def lead(seen):
    first = len(seen.messages) == 2
    return delegate(("a", "tech", "A")) if first else seen.text

script = {"supervisor": lead, "a": [call("ask_user", question="Which?")], "tech": lambda s: s.text}
team = Team([Agent("tech", "Bugs")], model=ScriptedModel(script))
"""


def test_the_command_line_steers_and_follows(retinue, tmp_path):
    (tmp_path / "graph.py").write_text(SCRIPTED)
    assert retinue("run", "Go", "--id", "r").status == 3
    assert "once the run is resumed" in retinue("send", "r", "Use Decimal").out
    assert retinue("add-task", "r", "Also this", "--agent", "tech").out == "tech\n"
    assert "is partial" in retinue("cancel", "r", "--task", "a").out
    shown = retinue("follow", "r")
    assert shown.status == 4 and "Use Decimal" in shown.out and "Also this" in shown.out
    lines = retinue("follow", "r", "--json").out.splitlines()
    assert [json.loads(line)["seq"] for line in lines] == [*range(1, len(lines) + 1)]


@pytest.mark.parametrize("start", ["python", "another process", "server", "workers"], indirect=True)
def test_an_answer_takes_effect_while_other_subtasks_work(start):
    gate = Gate()
    plan = delegate(("a", "billing", "A"), ("b", "tech", "B"), ("c", "tech", "C", ["a"]))
    script = {
        "supervisor": [plan, "Done."],
        "a": [delegate(("deep", "tech", "D")), "A"],
        "deep": [ASK, lambda seen: seen.last],
        "b": gate,
        "c": [lambda _: gate.open() or "C"],
    }
    team, _ = desk(script, billing={"delegates_to": "tech"})
    run = start(team)
    until(lambda: gate.reached and run.remote.get(run.id).questions)
    ended = run.remote.resume(run.id, "Order 7")
    assert (ended.answer, ended.tasks[-1].result) == ("Done.", "Order 7")
