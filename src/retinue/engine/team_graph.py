"""The team graph.

START -> supervisor -+-> <specialist> -+-> END
             ^       |        ^        +-> handoff -+-> <another specialist> | supervisor
             |       +-> clarify (interrupt) --> supervisor
             |       +-> Send x N -> subtask -> join --+
             +-----------------------------------------+

The supervisor, each specialist and each subtask run the agent subgraph.
"""

from typing import Any

from langgraph.graph import END, START, StateGraph

from retinue.core.internals import Graph, show_subgraph
from retinue.core.names import SUPERVISOR
from retinue.engine.agent_graph import agent_graph
from retinue.engine.nodes.edges import TeamEdges
from retinue.engine.nodes.team import TeamNodes
from retinue.engine.state import Conversation, TaskInput, TeamState, with_fields
from retinue.engine.wiring.roster import Roster


class _TeamBuilder(StateGraph[Any, Any, Any, Any]):
    """Every copy of the compiled graph keeps its builder, and through that knows its team."""

    roster: Roster


def build_team_graph(roster: Roster) -> Graph:
    specialists, keys = list(roster.everyone), roster.shared_keys
    nodes, edges = TeamNodes(roster, agent_graph()), TeamEdges(roster.everyone)
    state, in_and_out = with_fields(TeamState, keys.channels), with_fields(Conversation, keys.hints)
    graph = _TeamBuilder(state, input_schema=in_and_out, output_schema=in_and_out)
    graph.roster = roster

    graph.add_node(SUPERVISOR, nodes.supervisor, input_schema=state)
    graph.add_node("clarify", nodes.clarify, input_schema=TaskInput)
    graph.add_node("subtask", nodes.subtask, input_schema=TaskInput)
    graph.add_node("join", nodes.join, input_schema=state)
    graph.add_node("handoff", nodes.handoff, input_schema=state)

    holders = [*specialists, SUPERVISOR]
    graph.add_edge(START, SUPERVISOR)
    graph.add_conditional_edges(
        SUPERVISOR, edges.after_supervisor, [*holders, "clarify", "subtask", END]
    )
    graph.add_edge("clarify", SUPERVISOR)
    graph.add_edge("subtask", "join")
    graph.add_edge("join", SUPERVISOR)
    graph.add_conditional_edges("handoff", edges.after_handoff, holders)
    for name in specialists:
        graph.add_node(name, nodes.specialist, input_schema=state)
        graph.add_conditional_edges(name, edges.after_specialist(name), [name, "handoff", END])

    compiled = graph.compile(name="team")
    show_subgraph(compiled, [*holders, "subtask"], agent_graph())
    return compiled
