"""What Retinue takes from LangGraph beyond its public API is still where it was."""

from typing import TypedDict

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command, Send, interrupt

from retinue.core import internals

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict):
    word: str


def graph_of(node, checkpointer=None):
    graph = StateGraph(State).add_node("node", node)
    graph.add_conditional_edges(START, lambda _: [Send("node", {"word": "sent"})], ["node"])
    return graph.compile(checkpointer=checkpointer)


def test_a_node_that_was_sent_can_read_the_state_and_find_the_checkpointer():
    saver, found = InMemorySaver(), []

    def node(state, config):
        found.extend(
            [internals.read_state(["word"]), internals.checkpointer_in(config["configurable"])]
        )

    graph_of(node, saver).invoke({"word": "hello"}, THREAD)
    assert found == [{"word": "hello"}, saver]


def test_a_node_can_tell_whether_messages_are_streamed():
    graph = graph_of(lambda _: {"word": str(internals.streamed_messages())})
    assert graph.invoke({"word": ""}) == {"word": "None"}
    *_, (_, last) = graph.stream({"word": ""}, stream_mode=["messages", "values"])
    assert last == {"word": "chunks"}


def test_interrupt_and_the_runtime_work_outside_a_node():
    def ask(_):
        return [get_runtime().context, interrupt("First?"), interrupt("Second?")]

    def given(*answers):
        return {"configurable": internals.as_in_a_node(Runtime(context="deps"), answers)}

    assert RunnableLambda(ask).invoke(None, given("a", "b")) == ["deps", "a", "b"]
    assert internals.runtime_in(given()["configurable"]).context == "deps"
    with pytest.raises(GraphInterrupt, match="Second"):
        RunnableLambda(ask).invoke(None, given("a"))


def test_the_invocations_key_stays_out_of_checkpoints():
    graph = graph_of(lambda _: None, InMemorySaver())
    graph.invoke({"word": ""}, {"configurable": {"thread_id": "t", internals.INVOCATION: "zebra"}})
    assert "zebra" not in str([*graph.get_state_history(THREAD)])


def test_a_compiled_graph_can_be_given_a_class_and_a_subgraph():
    class Mine(internals.Graph):
        pass

    graph, inner = graph_of(lambda _: {"word": "done"}), graph_of(lambda _: None)
    internals.show_subgraph(graph, ["node"], inner)
    mine = internals.as_subclass(graph, Mine).with_config(tags=["copied"])
    assert isinstance(mine, Mine) and dict(mine.get_subgraphs()) == {"node": inner}
    assert mine.invoke({"word": ""}) == {"word": "done"}


async def test_a_bare_answer_that_is_dropped_does_not_reach_the_next_interrupt():
    async def asks(_):
        interrupt("May I?")
        await internals.drop_bare_answer()

    inner = StateGraph(State).add_sequence([("one", asks), ("two", asks)]).add_edge(START, "one")
    graph = graph_of(inner.compile(), InMemorySaver())
    await graph.ainvoke({"word": ""}, THREAD)
    await graph.ainvoke(Command(resume="yes"), THREAD)
    assert "__interrupt__" in await graph.ainvoke(None, THREAD)
    assert "__interrupt__" not in await graph.ainvoke(Command(resume="yes"), THREAD)
