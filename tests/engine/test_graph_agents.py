"""Specialists that are LangGraph graphs, LangChain agents or other teams."""

import pytest
from desk import desk, refund, statuses
from engines import on_both_engines
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from retinue import Agent, Team
from retinue.testing import ScriptedModel, ask_user, call, delegate

pytestmark = on_both_engines


def hosting(graph, script=(), **settings):
    return Team(
        [Agent("guest", "Visits", graph=graph, keywords="invoice")],
        model=ScriptedModel(dict(script)),
        **settings,
    )


def graph_of(*nodes):
    return (
        StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile()
    )


def test_a_graph_can_ask_and_goes_on_from_there_after_a_restart(tmp_path):
    prepared = []

    def prepare(state):
        prepared.append(state["messages"][-1].text)

    def greet(_):
        return {"messages": [("ai", f"Hello {interrupt('Name?')} of {interrupt('Town?')}")]}

    run = hosting(graph_of(prepare, greet), store=tmp_path).run("My invoice")
    for question, answer in (("Name?", "Ana"), ("Town?", "Faro")):
        assert [(q.agent, q.text) for q in run.questions] == [("guest", question)]
        run = hosting(graph_of(prepare, greet), store=tmp_path).resume(run.id, answer)
    assert (run.answer, prepared) == ("Hello Ana of Faro", ["My invoice"])


def test_a_graph_that_raises_fails_only_its_own_task():
    def broken(_):
        raise KeyError("x")

    run = hosting(graph_of(broken), {"supervisor": [delegate(("a", "guest", "Go")), "Sorry."]}).run(
        "Go"
    )
    assert (run.status, statuses(run)) == ("partial", {"a": "failed"}) and "KeyError" in run.reason


@pytest.mark.parametrize(
    ("ending", "answer"), [("stop", "The answer"), ("length", None), ("content_filter", None)]
)
def test_a_langchain_agents_answer_is_read_as_any_models_is(ending, answer):
    reply = AIMessage("<think>Hm.</think>The answer", response_metadata={"finish_reason": ending})
    run = hosting(create_agent(ScriptedModel([reply]))).run("invoice")
    assert (run.status, run.answer) == ("done" if answer else "failed", answer)


def test_a_langchain_agents_calls_count_against_the_budget():
    agent = create_agent(ScriptedModel([call("refund", order=1), "Refunded."]), [refund])
    run = hosting(agent).run("invoice")
    assert (run.answer, run.usage.model_calls) == ("Refunded.", 2)

    endless = ScriptedModel(lambda _: call("refund", order=1))
    run = hosting(create_agent(endless, [refund]), limits={"model_calls": 3}).run("invoice")
    assert (run.status, len(endless.seen)) == ("stopped", 3)


@pytest.mark.parametrize("answer", [False, 7, {"days": [1]}, "false"])
def test_an_interrupt_returns_the_answer_with_its_type(answer):
    def ask(_):
        return {"messages": ("ai", repr(interrupt("Go on?")))}

    team = hosting(graph_of(ask))
    run = team.run("invoice")
    assert team.resume(run.id, {run.questions[0].id: answer}).answer == repr(answer)


def test_each_call_that_a_langchain_agent_holds_for_review_is_an_approval():
    def results(seen):
        return " | ".join(message.text for message in seen.messages if message.type == "tool")

    model = ScriptedModel([[call("refund", order=order) for order in (1, 2, 3)], results])
    team = hosting(
        create_agent(model, [refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])
    )
    run = team.run("invoice")
    assert {question.kind for question in run.questions} == {"approval"}
    answers = {1: "yes", 2: "no, not that", 3: {"decision": "yes", "arguments": {"order": 4}}}
    said = team.resume(run.id, {q.id: answers[q.arguments["order"]] for q in run.questions}).answer
    assert "order 1 refunded" in said and "order 4 refunded" in said and "not that" in said
    assert "order 2 refunded" not in said and "order 3 refunded" not in said


def test_a_team_inside_a_team_asks_and_seeks_approval_through_it(tmp_path):
    def outer(*turns):
        return hosting(
            desk({"billing": list(turns)}, billing={"approve": "refund"})[0], store=tmp_path
        )

    run = outer(ask_user("Which order?")).run("invoice")
    run = outer(call("refund", order=9)).resume(run.id, "9")
    assert (run.questions[0].kind, run.questions[0].arguments) == ("approval", {"order": 9})
    run = outer(lambda seen: seen.last).resume(run.id, "yes")
    assert (run.answer, run.usage.model_calls) == ("order 9 refunded", 3)


def test_an_inner_team_is_bound_by_the_outer_budget_and_its_failure_is_no_answer():
    inner, model = desk({"billing": lambda seen: call("refund", order=len(seen.messages))})
    assert hosting(inner, limits={"model_calls": 2}).run("invoice").status == "stopped"
    assert len(model.seen) == 2
    run = hosting(desk({"billing": [ValueError("boom")]})[0]).run("invoice")
    assert run.status == "failed" and "boom" in run.reason
