"""Each way of running a team, behind one small interface, so that one suite can hold them all."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from serving import TOKENS, served

from retinue import Agent, Question, Team
from retinue.testing import ScriptedModel

WAYS = ["python", "checkpointer", "nested", "nested in a graph", "server", "workers"]


class UnderACheckpointer:
    """A host's thread, with a team's `run` and `resume`. A run's id is that of its thread."""

    def __init__(self, team):
        self._graph, self._threads = team.compile(checkpointer=InMemorySaver()), 0

    def run(self, request, *, user=None, thread=None):
        self._threads += 1
        thread = thread or f"thread-{self._threads}"
        return self._invoke({"messages": request}, {"thread_id": thread, "user": user})

    def resume(self, id, answer):
        return self._invoke(Command(resume=answer), {"thread_id": id})

    def _invoke(self, given, configurable):
        state, id = (
            self._graph.invoke(given, {"configurable": configurable}),
            configurable["thread_id"],
        )
        if asked := state.get("__interrupt__"):
            questions = [Question(**each.value) for each in asked]
            return SimpleNamespace(id=id, status="needs_input", questions=questions)
        last = state["messages"][-1]
        return SimpleNamespace(id=id, answer=last.text, questions=[], **last.response_metadata)


def nested(graph, **settings):
    """A team whose one specialist is that team or graph, and takes every request."""
    specialist = Agent("desk", "Everything", graph=graph, patterns=r"\w")
    return Team([specialist], model=ScriptedModel([]), **settings)


def inside_a_blocking_node(team):
    def node(state):
        return team.graph.invoke(state)

    return StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()


@pytest.fixture
def way(request, tmp_path, monkeypatch):
    """Gives a function from a team to something with its `run` and `resume`."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    if request.param == "workers":
        request.getfixturevalue("workers")
    else:
        monkeypatch.setenv("RETINUE_STORE", str(tmp_path / "store"))
    with ExitStack() as servers:

        def behind_the_server(team):
            server = served(team, tokens=TOKENS, approvers={"ada": ["ada"]})
            return servers.enter_context(server).acting_as("ada").client

        yield {
            "checkpointer": UnderACheckpointer,
            "nested": nested,
            "nested in a graph": lambda team: nested(inside_a_blocking_node(team)),
            "server": behind_the_server,
        }.get(request.param, lambda team: team)


def in_every_way(*, but=None):
    return pytest.mark.parametrize("way", [way for way in WAYS if way != but], indirect=True)
