"""A specialist that is a graph has what any member has, and repeats no finished call."""

import asyncio
import base64
import operator
import signal
import threading
from typing import Annotated, TypedDict

import pytest
from desk import desk, forever
from engines import on_both_engines
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from test_graph_agents import graph_of, hosting

from retinue import InputError
from retinue.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}


def echo(seen):
    return seen.last


@pytest.fixture
def paid():
    return []


@pytest.fixture
def payer(paid):
    def pay():
        """Pay."""
        paid.append(1)
        return "Paid."

    return lambda *turns, **more: create_agent(ScriptedModel(list(turns)), [pay], **more)


@on_both_engines
def test_it_has_approvals_deps_a_store_files_progress_and_tokens(tmp_path):
    def refund(order: int, runtime: ToolRuntime):
        """Refund."""
        caller = runtime.config["configurable"]["caller"]
        runtime.store.put(("refunds",), str(order), {"by": runtime.context["clerk"]})
        runtime.stream_writer("halfway")
        caller.write_file("receipt.txt", caller.files["bill.txt"].read_text())
        return "Refunded in full."

    (bill := tmp_path / "bill.txt").write_text("$5")
    review = HumanInTheLoopMiddleware({"refund": True})
    agent = create_agent(
        ScriptedModel([call("refund", order=7), echo]), [refund], middleware=[review]
    )
    team = hosting(agent, memory=(store := InMemoryStore()), deps=lambda _: {"clerk": "Bo"})
    run, events = team.run("invoice", files=bill), []
    assert [(q.kind, q.tool) for q in run.questions] == [("approval", "refund")]
    run = team.resume(run.id, "yes", on_event=events.append, tokens=True)
    assert [e.text for e in events if e.type == "token"] == ["Refunded ", "in ", "full."]
    assert [e.data for e in events if e.type == "progress"] == ["halfway"]
    assert store.get(("refunds",), "7").value == {"by": "Bo"}
    assert team.read_file(run.id, "receipt.txt") == b"$5"


def test_a_host_gets_its_tokens_under_the_answers_id(payer):
    graph = hosting(payer("All done")).graph
    chunks = list(
        graph.stream({"messages": "invoice"}, stream_mode=["messages", "values"], subgraphs=True)
    )
    tokens = [data[0] for _, mode, data in chunks if mode == "messages"]
    assert [token.text for token in tokens] == ["All ", "done"]
    assert {token.id for token in tokens} == {chunks[-1][2]["messages"][-1].id}


def test_it_shares_the_keys_that_its_state_has():
    class Desk(TypedDict):
        customer: str
        notes: Annotated[list[str], operator.add]

    class Own(MessagesState):
        customer: str
        notes: Annotated[list[str], operator.add]

    def greet(state: Own):
        return {"messages": [("ai", interrupt("Well?"))], "notes": [f"met {state['customer']}"]}

    team = hosting(StateGraph(Own).add_node(greet).add_edge(START, "greet").compile(), state=Desk)
    run = team.run("invoice", context={"customer": "Ana", "notes": ["new"]})
    assert team.resume(run.id, "Hi").context == {"customer": "Ana", "notes": ["new", "met Ana"]}


@on_both_engines
@pytest.mark.parametrize("guards", [{}, {"answer": str.upper}], ids=["plain", "guarded"])
@pytest.mark.parametrize("middleware", [[], [ModelRetryMiddleware(max_retries=0)]])
def test_stopped_by_a_limit_it_goes_on_from_there(payer, paid, middleware, guards):
    team = hosting(payer(call("pay"), echo, middleware=middleware), guards=guards)
    run = team.run("invoice", limits={"model_calls": 1})
    assert (run.status, paid) == ("stopped", [1])
    run = team.resume(run.id, limits={"model_calls": 9})
    assert (run.answer.lower(), paid, run.usage.model_calls) == ("paid.", [1], 2)


@pytest.mark.parametrize(
    "mishap", [KeyError("down"), AIMessage("Pa", response_metadata={"finish_reason": "length"})]
)
def test_after_a_failure_it_goes_on_from_there(payer, paid, tmp_path, mishap):
    run = hosting(payer(call("pay"), mishap), store=tmp_path).run("invoice")
    assert run.status == "failed"
    assert (hosting(payer(echo), store=tmp_path).resume(run.id).answer, paid) == ("Paid.", [1])


async def test_after_a_cancel_too(payer, paid):
    waiting = asyncio.Event()

    async def stall(_):
        waiting.set()
        await forever()

    team = hosting(payer(call("pay"), stall, echo))
    running = asyncio.create_task(team.arun("invoice", id="r"))
    await waiting.wait()
    await team.acancel("r")
    assert (await running).status == "cancelled"
    assert ((await team.aresume("r")).answer, paid) == ("Paid.", [1])


CRASHING = """
import os, signal
from langchain.agents import create_agent
from retinue import Agent, Team
from retinue.testing import ScriptedModel, call

def pay():
    "Pay."
    print("paid", file=open("log", "a"))
    return "Paid."

def turn(seen):
    if seen.last != "Paid.":
        return call("pay")
    if not os.path.exists("crashed"):
        open("crashed", "w")
        os.kill(os.getpid(), signal.SIGKILL)
    return "Done."

agent = create_agent(ScriptedModel(turn), [pay])
inner = Team([Agent("b", "B", keywords="pay", tools=[pay])], model=ScriptedModel(turn))
of_an_agent, of_a_team = (
    Team([Agent("a", "A", keywords="pay", graph=each)], model=ScriptedModel([]))
    for each in (agent, inner)
)
"""


@pytest.mark.parametrize("team", ["bank:of_an_agent", "bank:of_a_team"])
def test_and_after_its_process_is_killed(retinue, tmp_path, team):
    (tmp_path / "bank.py").write_text(CRASHING)
    assert retinue("run", "--id", "r", "--team", team, "pay").status == -signal.SIGKILL
    assert retinue("resume", "r").out.strip() == "Done."
    assert (tmp_path / "log").read_text() == "paid\n"


def test_a_fork_takes_up_a_graph_that_has_not_answered(paid):
    def pay(_):
        paid.append(1)

    def confirm(_):
        return {"messages": [("ai", interrupt("Sure?"))]}

    graph = hosting(graph_of(pay, confirm)).compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": "invoice"}, THREAD)
    start = [each for each in graph.get_state_history(THREAD) if each.next == ("supervisor",)]
    assert graph.invoke(None, start[-1].config)["__interrupt__"][0].value["text"] == "Sure?"
    assert (graph.invoke(Command(resume="Yes"), THREAD)["messages"][-1].text, paid) == ("Yes", [1])


def test_what_it_saves_grows_in_step_with_its_work(payer):
    def saved(turns):
        team = hosting(payer(*[call("pay")] * turns, "Done."), limits={"model_calls": 99})
        events = team.events(team.run("invoice").id)
        return sum(len(event.snapshot) for event in events if event.type == "graph_saved") / turns

    assert saved(60) < 1.3 * saved(10)


@pytest.mark.parametrize("on_the_loop", [False, True])
def test_blocking_model_calls_are_held_to_the_budget_too(on_the_loop):
    model = ScriptedModel(lambda _: "More.")

    def ask(_):
        return {"messages": [model.invoke("Go") for _ in range(9)]}

    async def aask(state):
        return ask(state)

    run = hosting(graph_of(aask if on_the_loop else ask)).run("invoice", limits={"model_calls": 3})
    assert (run.status, run.usage.model_calls, len(model.seen)) == ("stopped", 3, 3)


def test_a_node_before_a_team_that_failed_is_not_repeated(paid):
    inner, _ = desk({"billing": [ValueError("down"), "Done."]})

    def pay(_):
        paid.append(1)

    async def ask(state):
        return await inner.graph.ainvoke(state)

    team = hosting(graph_of(pay, ask))
    run = team.run("invoice")
    assert (run.status, team.resume(run.id).answer, paid) == ("failed", "Done.", [1])


def chain(*nodes):
    return (
        StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile()
    )


def once(error):
    errors = [error]

    def fail(*_):
        if errors:
            raise errors.pop()

    return fail


def test_an_answer_is_not_used_again_for_the_next_interrupt():
    outage = once(ConnectionError())

    def sell(_):
        quote = interrupt("Send a quote?")
        outage()
        return {"messages": ("ai", f"{quote} {interrupt('Charge the card?')}")}

    team = hosting(chain(sell))
    run = team.resume(team.run("invoice").id, "yes")
    assert run.status == "failed"
    assert [q.text for q in team.resume(run.id).questions] == ["Charge the card?"]
    assert team.resume(run.id, "no").answer == "yes no"


@pytest.mark.parametrize("failing", ["node", "guard"])
def test_under_a_guard_its_finished_nodes_are_kept_but_no_unchecked_answer(paid, failing):
    outage = once(ConnectionError())

    def charge(_):
        paid.append(1)

    def reply(_):
        if failing == "node":
            outage()
        return {"messages": ("ai", "Card 4111")}

    team = hosting(chain(charge, reply), guards={"answer": [outage, lambda _: "Card ****"]})
    run = team.run("invoice")
    assert run.status != "done"
    assert (team.resume(run.id).answer, paid) == ("Card ****", [1])
    saves = [e.snapshot.partition(":")[2] for e in team.events(run.id) if hasattr(e, "snapshot")]
    assert saves and not any(b"Card 4111" in base64.b64decode(each) for each in saves)


def test_a_call_that_a_failure_beside_it_cut_short_is_not_made_again(paid):
    outage, begun = once(ConnectionError()), threading.Event()

    async def pay():
        """Pay."""
        paid.append(1)
        begun.set()
        await forever()

    def look():
        """Look."""
        begun.wait()
        return outage() or "Seen."

    model = ScriptedModel([[call("look"), call("pay")], lambda seen: seen.text])
    team = hosting(create_agent(model, [pay, look]))
    run = team.resume(team.run("invoice").id)
    assert ("Seen." in run.answer, "outcome is unknown" in run.answer, paid) == (True, True, [1])


@pytest.mark.parametrize("guards", [{}, {"answer": str.strip}])
def test_sent_back_it_still_sees_its_calls(payer, guards):
    def mend(seen):
        assert [each.type for each in seen.messages] == ["human", "ai", "tool", "ai", "human"]
        return "[1]"

    team = hosting(payer(call("pay"), "Done", mend), guards=guards)
    assert team.run("invoice", result_type=list[int]).data == [1]


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_decision_that_its_review_does_not_allow_leaves_the_question_open(payer, paid, mode):
    allowed = {"pay": {"allowed_decisions": ["approve", "reject"]}}
    review = HumanInTheLoopMiddleware(allowed, interrupt_mode=mode)
    team = hosting(payer(call("pay"), echo, middleware=[review]))
    run = team.run("invoice")
    with pytest.raises(InputError, match="allows: approve, reject"):
        team.resume(run.id, {"decision": "yes", "arguments": {"n": 2}})
    assert (team.resume(run.id, "yes").answer, paid) == ("Paid.", [1])


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(
    ("rule", "more", "shown"),
    [
        ({"description": "Check the account."}, {}, "Check the account.\n\n"),
        ({}, {"description_prefix": "Money leaves."}, "Money leaves.\n\n"),
        ({}, {}, ""),
    ],
)
def test_an_approver_sees_the_description_of_its_review(payer, mode, rule, more, shown):
    rules = {"pay": {"allowed_decisions": ["approve"], **rule}}
    review = HumanInTheLoopMiddleware(rules, interrupt_mode=mode, **more)
    run = hosting(payer(call("pay"), middleware=[review])).run("invoice")
    assert run.questions[0].text == shown + "Approve pay with {}?"
