"""The team graph.

START -> supervisor -+-> <specialist> -+-> END
             ^       |        ^        +-> handoff -+-> <another specialist> | supervisor
             |       +-> clarify (interrupt) --> supervisor
             |       +-> Send x N -> subtask -> join --+
             +-----------------------------------------+
"""

from typing import Any

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from retinue.core.names import SUPERVISOR
from retinue.engine.agent_graph import agent_graph
from retinue.engine.state import Conversation, QuestionState, SubtaskState, TaskState, TeamState
from retinue.engine.team_nodes import TeamNodes, after_handoff, after_specialist, after_supervisor
from retinue.engine.wiring.roster import Roster


class _TeamBuilder(StateGraph[Any, Any, Any, Any]):
    """Every copy of the compiled graph keeps its builder, and through that knows its team."""

    roster: Roster


def build_team_graph(roster: Roster) -> CompiledStateGraph[Any, Any, Any, Any]:
    nodes, specialists = TeamNodes(roster), list(roster.everyone)
    graph = _TeamBuilder(TeamState, input_schema=Conversation, output_schema=Conversation)
    graph.roster = roster

    graph.add_node(SUPERVISOR, nodes.supervisor, input_schema=TeamState)
    graph.add_node("clarify", nodes.clarify, input_schema=QuestionState)
    graph.add_node("subtask", nodes.subtask, input_schema=SubtaskState)
    graph.add_node("join", nodes.join, input_schema=TaskState)
    graph.add_node("handoff", nodes.handoff, input_schema=TaskState)

    graph.add_edge(START, SUPERVISOR)
    graph.add_conditional_edges(
        SUPERVISOR, after_supervisor, [*specialists, "clarify", "subtask", END]
    )
    graph.add_edge("clarify", SUPERVISOR)
    graph.add_edge("subtask", "join")
    graph.add_edge("join", SUPERVISOR)
    graph.add_conditional_edges("handoff", after_handoff, [*specialists, SUPERVISOR])
    for name in specialists:
        graph.add_node(name, nodes.specialist, input_schema=TaskState)
        graph.add_conditional_edges(name, after_specialist, ["handoff", END])

    compiled = graph.compile(name="team")
    for name in (*specialists, "subtask"):
        compiled.nodes[name].subgraphs = [agent_graph()]
    return compiled
