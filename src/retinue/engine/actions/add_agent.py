"""`add_agent`: an agent for this run, with no more than its creator has."""

from retinue.core.agent import Agent
from retinue.core.errors import ConfigError, Mistake, choices
from retinue.core.events import AgentAdded
from retinue.core.schemas import function
from retinue.core.task_record import TaskRecord
from retinue.core.wording import fill
from retinue.engine.actions.action import STRING, STRINGS, Action, Schema, ToolUse
from retinue.engine.actions.reviewing import agent_text
from retinue.engine.runtime.budget import reached
from retinue.engine.runtime.view import RunView
from retinue.engine.wiring.toolbox import OTHER_ACTIONS


async def _add_agent(use: ToolUse) -> str:
    view, agents = use.view, use.view.agents
    try:
        agent = Agent(
            use.text("name"),
            use.text("description"),
            instructions=use.text("instructions", optional=True),
        )
    except ConfigError as error:
        raise Mistake(str(error)) from None
    if taken := agents.named(agent.name):
        raise Mistake(f"there is already an agent named {taken!r}. Pick another name.")
    own = [*use.member.tools, *use.member.actions]
    tools = [name for name in use.texts("tools") if name not in OTHER_ACTIONS]
    if beyond := [name for name in tools if name not in own]:
        raise Mistake(
            f"no agent was created: it can have only tools that you have, and you lack "
            f"{', '.join(beyond)}. {choices(beyond[0], own)}"
        )
    reach = None
    if use.arguments.get("delegates_to") is not None:
        reach = [
            agents.resolve(name, agents.delegable(use.task)) for name in use.texts("delegates_to")
        ]
    if len(view.record.agents) >= view.limits.agents:
        raise reached("agents", view.limits.agents)
    added = AgentAdded(
        name=agent.name,
        description=agent.description,
        instructions=agent.instructions,
        tools=tools,
        delegates_to=reach,
    )
    use.step.add(added)
    return f"Created {agent.name}. You can delegate to it now."


def _schema(view: RunView, task: TaskRecord) -> Schema:
    return function(
        "add_agent",
        "Create an agent for this run, to delegate to.",
        optional=["tools", "delegates_to"],
        name=STRING,
        description=STRING,
        instructions=STRING,
        tools=STRINGS | {"description": "some of your own; none by default"},
        delegates_to=STRINGS | {"description": "some of those that you can delegate to"},
    )


def _review(use: ToolUse) -> str:
    return fill(use.view.record.wording.agent_approval, agent=agent_text(use.arguments))


ADD_AGENT = Action(_add_agent, _schema, review=_review)
