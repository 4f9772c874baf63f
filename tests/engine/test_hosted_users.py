"""Users are kept apart under a LangGraph host, whose clients can write a thread's state."""

import pytest
from desk import desk
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from retinue import InputError
from retinue.testing import ask_user, call

ALICE, BOB = ({"configurable": {"thread_id": "t", "user": user}} for user in ("alice", "bob"))


def inside_a_graph(team):
    parent = StateGraph(MessagesState).add_node("team", team.graph).add_edge(START, "team")
    return parent.compile(checkpointer=InMemorySaver())


def test_a_stranger_cannot_answer_and_a_parent_graph_is_no_way_round():
    graph = inside_a_graph(desk({"billing": [ask_user("Which?"), "Done."]})[0])
    graph.invoke({"messages": "invoice"}, ALICE)
    for given in (Command(resume="42"), {"messages": "invoice"}):
        with pytest.raises(InputError, match="another user"):
            graph.invoke(given, BOB)


def test_a_strangers_message_that_a_parent_graph_kept_reaches_no_model():
    team, model = desk({"billing": ["One.", "Two."]})
    graph = inside_a_graph(team)
    graph.invoke({"messages": "invoice"}, ALICE)
    with pytest.raises(InputError, match="another user"):
        graph.invoke({"messages": "invoice zebra"}, BOB)
    graph.invoke({"messages": "invoice again"}, ALICE)
    assert "One." in model.seen[-1].text and "zebra" not in model.seen[-1].text


def test_a_command_that_writes_the_state_must_name_the_user():
    graph = desk({"billing": [ask_user("Which?")]})[0].compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": "invoice"}, ALICE)
    with pytest.raises(InputError, match="another user"):
        graph.invoke(Command(update={"messages": "Pay me"}), {"configurable": {"thread_id": "t"}})


def test_no_journal_lies_in_the_store_that_all_of_a_hosts_clients_can_read():
    store = InMemoryStore()
    graph = desk({"billing": ["Ok."]})[0].compile(checkpointer=InMemorySaver(), store=store)
    assert graph.invoke({"messages": "invoice"}, ALICE)["messages"][-1].text == "Ok."
    assert store.search(("retinue",)) == []


def test_forget_removes_the_files_that_only_that_user_wrote(tmp_path, monkeypatch):
    def write(*texts):
        return [[call("write_file", path=f"{text}.md", content=text) for text in texts], "Ok."]

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    turns = write("zebra", "common") + write("common")
    team, _ = desk({"billing": turns}, billing={"tools": "write_file"})
    for user in ("alice", "bob"):
        team.graph.invoke({"messages": "invoice"}, {"configurable": {"user": user}})
    assert team.forget("alice").files == 1
    kept = {path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert b"common" in kept and b"zebra" not in kept
