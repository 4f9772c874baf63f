"""The least LangGraph that does each job. It has no budget, journal, retries or checks."""

import operator
from typing import Annotated

from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send
from openai import DefaultAioHttpClient
from pydantic import BaseModel

from teams.roles import BILLING, KEYWORD, LEAD, MODEL, TECH, TRIAGE, WORKER, refund
from teams.serving import serve


def handoff(agent: str, note: str):
    """Pass the customer to billing or tech."""


def desk():
    model = _model()
    router = model.bind_tools([handoff])

    async def by_rule(state):
        return BILLING.name if KEYWORD in state["messages"][-1].text else TRIAGE.name

    async def triage(state):
        reply = await _ask(router, TRIAGE, state["messages"])
        return Command(goto=reply.tool_calls[0]["args"]["agent"])

    async def tools_or_end(state):
        return tools_condition(state)

    graph = StateGraph(MessagesState)
    graph.add_node(TRIAGE.name, triage)
    graph.add_node(BILLING.name, _speaking(model.bind_tools([refund]), BILLING))
    graph.add_node(TECH.name, _speaking(model, TECH))
    graph.add_node("tools", ToolNode([refund]))
    graph.add_conditional_edges(START, by_rule)
    graph.add_conditional_edges(BILLING.name, tools_or_end)
    graph.add_edge("tools", BILLING.name)
    return _answering(graph.compile())


class Subtask(BaseModel):
    id: str
    agent: str
    task: str
    needs: list[str] = []


def delegate(subtasks: list[Subtask]):
    """Run subtasks, each after those that it needs."""


class Audit(MessagesState):
    results: Annotated[dict[str, str], operator.or_]


def audit(responses=False):
    """`Send` runs the plan in waves, which is how LangGraph's own guides fan out."""
    model = _model(responses)

    async def wave(state):
        if not (calls := state["messages"][-1].tool_calls):
            return Command(goto=END)
        done = state["results"]
        ready = [
            Send(WORKER.name, {**subtask, "inputs": [done[id] for id in subtask["needs"]]})
            for subtask in calls[0]["args"]["subtasks"]
            if subtask["id"] not in done and all(id in done for id in subtask["needs"])
        ]
        if ready:
            return Command(goto=ready)
        outcome = ToolMessage("\n".join(done.values()), tool_call_id=calls[0]["id"])
        return Command(goto=LEAD.name, update={"messages": [outcome]})

    async def work(subtask):
        brief = HumanMessage("\n".join([*subtask["inputs"], subtask["task"]]))
        return {"results": {subtask["id"]: (await _ask(model, WORKER, [brief])).text}}

    graph = StateGraph(Audit)
    graph.add_node(LEAD.name, _speaking(model.bind_tools([delegate]), LEAD))
    graph.add_node("wave", wave)
    graph.add_node(WORKER.name, work)
    graph.add_edge(START, LEAD.name)
    graph.add_edge(LEAD.name, "wave")
    graph.add_edge(WORKER.name, "wave")
    return _answering(graph.compile())


def _model(responses=False):
    return ChatOpenAI(
        model=MODEL, use_responses_api=responses, http_async_client=DefaultAioHttpClient()
    )


async def _ask(model, role, messages):
    return await model.ainvoke([SystemMessage(role.instructions), *messages])


def _speaking(model, role):
    async def node(state):
        return {"messages": [await _ask(model, role, state["messages"])]}

    return node


def _answering(graph):
    async def answer(request):
        return (await graph.ainvoke({"messages": [("user", request)]}))["messages"][-1].text

    return answer


if __name__ == "__main__":
    serve(desk=desk, audit=audit, responses_audit=lambda: audit(responses=True))
