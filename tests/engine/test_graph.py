"""`team.graph` under a LangGraph host."""

import sqlite3
from contextlib import closing

import pytest
from desk import desk
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command

from retinue.engine.nodes import edges
from retinue.testing import ask_user, call, delegate, handoff

THREAD = {"configurable": {"thread_id": "t"}}


def said(text):
    return {"messages": [("user", text)]}


def test_it_is_a_plain_graph_of_named_subgraphs():
    graph = desk({})[0].graph
    assert isinstance(graph, CompiledStateGraph) and graph.checkpointer is graph.store is None
    assert {"billing", "tech"} <= {name for name, _ in graph.get_subgraphs(recurse=True)}
    edges = {(edge.source, edge.target): edge.conditional for edge in graph.get_graph().edges}
    assert edges[START, "supervisor"] is False
    assert (
        edges["supervisor", "clarify"] and edges["billing", "handoff"] and edges["handoff", "tech"]
    )
    assert ("billing", "tech") not in edges
    assert list(graph.get_input_jsonschema()["properties"]) == ["messages"]


async def test_messages_go_in_and_the_answer_comes_out_blocking_or_not():
    team, _ = desk({"billing": [handoff("tech")] * 2, "tech": ["Fixed."] * 2})
    for output in (team.graph.invoke(said("invoice")), await team.graph.ainvoke(said("invoice"))):
        assert list(output) == ["messages"]
        assert [message.text for message in output["messages"]] == ["invoice", "Fixed."]


async def test_it_has_the_teams_limits():
    script = {
        "supervisor": [delegate(*[(f"t{n}", "tech", "x") for n in range(9)])],
        "tech": lambda _: "Ok",
    }
    team, model = desk(script, limits={"model_calls": 4})
    last = (await team.graph.ainvoke(said("Go")))["messages"][-1]
    assert (len(model.seen), last.response_metadata["status"]) == (4, "stopped")
    assert "model_calls limit" in last.text


async def test_a_plain_string_answers_and_the_thread_goes_on():
    script = {
        "supervisor": [ask_user("Which?"), handoff("tech")],
        "tech": [ask_user("OS?"), "Fixed.", "You're welcome."],
    }
    team, model = desk(script)
    graph = team.compile(checkpointer=InMemorySaver())
    (interrupt,) = (await graph.ainvoke(said("Help"), THREAD))["__interrupt__"]
    assert interrupt.value == {
        "id": "q1",
        "task": "root",
        "agent": "supervisor",
        "explicit": False,
        "kind": "question",
        "text": "Which?",
        "tool": None,
        "arguments": None,
        "value": None,
    }
    await graph.ainvoke(Command(resume="The app"), THREAD)
    await graph.ainvoke(Command(resume="Linux"), THREAD)
    output = await graph.ainvoke(said("Thanks"), THREAD)
    assert [m.text for m in output["messages"]] == ["Help", "Fixed.", "Thanks", "You're welcome."]
    assert [m.text for m in model.seen[-1].messages[1:]] == ["Help", "Fixed.", "Thanks"]


@pytest.mark.parametrize("with_store", [False, True])
@pytest.mark.parametrize("group", [1, edges.GROUP], ids=["in groups", "singly"])
def test_questions_outlive_the_team_and_are_answered_one_at_a_time(
    tmp_path, monkeypatch, with_store, group
):
    monkeypatch.setattr(edges, "GROUP", group)

    def invoke(script, input):
        team, model = desk(script, tech={"delegates_to": "billing"})
        with (
            closing(sqlite3.connect(tmp_path / "a.db", check_same_thread=False)) as database,
            SqliteStore.from_conn_string(str(tmp_path / "b.db")) as store,
            model,
        ):
            store.setup()
            graph = team.compile(
                checkpointer=SqliteSaver(database), store=store if with_store else None
            )
            return graph.invoke(input, THREAD)

    inner = delegate(("deep", "billing", "1"), ("then", "billing", "2", ["deep"]))
    outer = delegate(("lead", "tech", "3"), ("b", "billing", "4"), ("free", "billing", "5"))
    script = {
        "supervisor": [outer],
        "lead": [inner],
        "deep": [ask_user("D?")],
        "b": [ask_user("B?")],
        "free": ["F"],
    }
    ids = {asked.value["task"]: asked.id for asked in invoke(script, said("Go"))["__interrupt__"]}

    output = invoke(
        {"deep": [lambda seen: seen.last], "then": ["T"], "lead": ["L"]},
        Command(resume={ids["deep"]: "d"}),
    )
    assert [asked.id for asked in output["__interrupt__"]] == [ids["b"]]

    output = invoke(
        {"b": [lambda seen: seen.last], "supervisor": [lambda seen: seen.last]},
        Command(resume={ids["b"]: "bee"}),
    )
    assert all(result in output["messages"][-1].text for result in ("\nL", "\nbee", "\nF"))


async def test_an_unclear_approval_is_asked_again():
    team, model = desk(
        {"billing": [call("refund", order=1), "Done."]}, billing={"approve": "refund"}
    )
    graph = team.compile(checkpointer=InMemorySaver())
    await graph.ainvoke(said("invoice"), THREAD)
    (again,) = (await graph.ainvoke(Command(resume="perhaps"), THREAD))["__interrupt__"]
    assert again.value["text"].startswith("Answer yes or no. Approve refund")
    await graph.ainvoke(Command(resume="yes"), THREAD)
    assert model.seen[-1].last == "order 1 refunded"


async def test_a_new_message_goes_to_the_agent_that_asked_which_can_pass_it_on():
    team, _ = desk({"billing": [ask_user("Which?"), handoff("tech")], "tech": ["Fixed."]})
    graph = team.compile(checkpointer=InMemorySaver())
    await graph.ainvoke(said("invoice"), THREAD)
    output = await graph.ainvoke(said("Never mind. Why does it crash?"), THREAD)
    assert output["messages"][-1].text == "Fixed."


@pytest.mark.parametrize("blocking", [True, False])
async def test_it_is_a_node_in_a_users_graph(blocking):
    team, _ = desk({"billing": [ask_user("Which?"), "Refunded."]})
    outer = StateGraph(MessagesState).add_node("desk", team.graph).add_edge(START, "desk")
    outer.add_node("sign", lambda _: {"messages": [("ai", "Bye.")]}).add_edge("desk", "sign")
    graph = outer.compile(checkpointer=InMemorySaver())
    for input in (said("invoice"), Command(resume="42")):
        output = graph.invoke(input, THREAD) if blocking else await graph.ainvoke(input, THREAD)
    assert [message.text for message in output["messages"]] == ["invoice", "Refunded.", "Bye."]


async def test_a_host_can_pause_before_every_node():
    script = {
        "supervisor": [delegate(("a", "tech", "x"), ("b", "tech", "y", ["a"])), handoff("billing")]
    }
    team, model = desk({**script, "tech": ["A", "B"], "billing": ["Done."]})
    graph, input = team.compile(checkpointer=InMemorySaver()), said("Go")
    while input or (await graph.aget_state(THREAD)).next:
        output, input = await graph.ainvoke(input, THREAD, interrupt_before="*"), None
    assert (output["messages"][-1].text, len(model.seen)) == ("Done.", 5)


async def test_tokens_and_events_reach_langgraphs_streams():
    team, _ = desk({"billing": ["It is refunded."]})
    chunks = [
        c
        async for c in team.graph.astream(
            said("invoice"), stream_mode=["messages", "custom"], subgraphs=True
        )
    ]
    assert (
        "".join(chunk[0].text for _, mode, chunk in chunks if mode == "messages")
        == "It is refunded."
    )
    assert "routed" in [chunk["type"] for _, mode, chunk in chunks if mode == "custom"]


def test_langgraphs_count_of_steps_does_not_end_a_long_run():
    plans = [delegate(("a", "tech", f"Part {n}")) for n in range(12)]
    team, _ = desk({"supervisor": [*plans, "Done."], "tech": lambda seen: seen.last})
    assert team.graph.invoke(said("Go"))["messages"][-1].text == "Done."


def test_a_thread_keeps_its_files_and_a_system_message_is_no_request(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    turns = [
        call("write_file", path="a", content="kept"),
        "Ok",
        call("read_file", path="a"),
        lambda seen: seen.last,
    ]
    team, model = desk({"billing": turns}, billing={"tools": "write_file, read_file"})
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke(said("invoice"), THREAD)
    output = graph.invoke({"messages": [("user", "invoice again"), ("system", "Be kind")]}, THREAD)
    assert output["messages"][-1].text == "kept" and "Be kind" in model.seen[-1].text
