"""The engine's own tools, and who is offered which."""

from dataclasses import replace

from retinue.core.schemas import tool_schema
from retinue.core.situation import Situation
from retinue.core.task_record import TaskRecord
from retinue.engine.actions import (
    add_agent,
    ask_user,
    context,
    delegate,
    handoff,
    lookup,
    memory,
    messages,
)
from retinue.engine.actions.action import Action, Schema
from retinue.engine.runtime.view import RunView
from retinue.engine.wiring.member import Member

_LISTED = {
    "add_agent": add_agent.ADD_AGENT,
    "talk": messages.TALK,
    "publish": messages.PUBLISH,
    "consult": delegate.CONSULT,
    "remember": memory.REMEMBER,
    "recall": memory.RECALL,
    "search_knowledge": memory.SEARCH_KNOWLEDGE,
    "search_results": memory.SEARCH_RESULTS,
}


def available(view: RunView, member: Member) -> dict[str, Action]:
    """The actions that an agent may take."""
    actions = {"handoff": handoff.HANDOFF}
    if member.delegates:
        actions |= {"delegate": delegate.DELEGATE, "find_agents": lookup.FIND_AGENTS}
    actions["ask_user"] = ask_user.ASK_USER
    for name in member.actions:
        actions[name] = _LISTED[name]
        if stand_in := view.roster.stand_ins.get(name):
            actions[name] = replace(_LISTED[name], run=stand_in)
    if context.readable(view, member.name):
        actions["read_context"] = context.READ_CONTEXT
    if context.writable(view, member.name):
        actions["write_context"] = context.WRITE_CONTEXT
    return actions | {"read_result": lookup.READ_RESULT}


def offered(view: RunView, task: TaskRecord, situation: Situation, clipped: bool) -> list[Schema]:
    """The tools in a prompt. They start it, so a change would void a provider's whole cache.

    Only an agent that answers alone gets `read_result` late, since most never need it.
    """
    member = view.agents[task.agent]
    reads_on = clipped or task.parent is not None or member.delegates
    useless = {"find_agents": not situation.unlisted, "read_result": not reads_on}
    return [
        *(
            tool_schema(tool.name, tool.description, tool.parameters)
            for tool in member.tools.values()
        ),
        *(
            action.schema(view, task)
            for name, action in available(view, member).items()
            if not useless.get(name)
        ),
    ]
