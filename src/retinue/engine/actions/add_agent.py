"""`add_agent`: an agent for this run, with no more than its creator has."""

from retinue.core.agent import Agent
from retinue.core.errors import ConfigError, Mistake, choices
from retinue.core.events import AgentAdded
from retinue.core.task_record import TaskRecord
from retinue.engine.actions.action import STRING, STRINGS, Act, Action, Schema, function
from retinue.engine.budget import reached
from retinue.engine.session import Session
from retinue.engine.wiring.toolbox import OTHER_ACTIONS


async def _add_agent(act: Act) -> str:
    session, staff = act.session, act.session.staff
    try:
        agent = Agent(
            act.text("name"),
            act.text("description"),
            instructions=act.text("instructions", optional=True),
        )
    except ConfigError as error:
        raise Mistake(str(error)) from None
    if taken := staff.named(agent.name):
        raise Mistake(f"there is already an agent named {taken!r}. Pick another name.")
    own = [*act.member.tools, *act.member.actions]
    tools = [name for name in act.texts("tools") if name not in OTHER_ACTIONS]
    if beyond := [name for name in tools if name not in own]:
        raise Mistake(
            f"no agent was created: it can have only tools that you have, and you lack "
            f"{', '.join(beyond)}. {choices(beyond[0], own)}"
        )
    reach = None
    if act.arguments.get("delegates_to") is not None:
        reach = [
            staff.resolve(name, staff.delegable(act.task)) for name in act.texts("delegates_to")
        ]
    if len(session.record.agents) >= session.limits.agents:
        raise reached("agents", session.limits.agents)
    added = AgentAdded(
        name=agent.name,
        description=agent.description,
        instructions=agent.instructions,
        tools=tools,
        delegates_to=reach,
    )
    session.add(act.task, added)
    return f"Created {agent.name}. You can delegate to it now."


def _schema(session: Session, task: TaskRecord) -> Schema:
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


ADD_AGENT = Action(_add_agent, _schema)
