"""A plan, or a new agent, as the person who must approve it reads it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from retinue.core.events import AgentAdded
from retinue.core.names import name_key
from retinue.core.plan import Subtask
from retinue.core.text import one_line


def plan_text(subtasks: Sequence[Subtask], created: Sequence[AgentAdded]) -> str:
    """Write out a plan, with each created agent that it gives work to, directly or not."""
    lines = [line for each in enumerate(subtasks, 1) for line in _subtask(*each)]
    used = {name_key(subtask.agent) for subtask in subtasks}
    for agent in reversed(created):  # one can name only those that were there before it
        if name_key(agent.name) in used:
            used.update(map(name_key, agent.delegates_to or ()))
    agents = [agent_text(vars(agent)) for agent in created if name_key(agent.name) in used]
    return "\n\n".join(["\n".join(lines), *agents])


def agent_text(agent: Mapping[str, Any]) -> str:
    def listed(names: Any) -> str:
        return one_line(", ".join(map(str, names if isinstance(names, list) else [names])), 10_000)

    reach = agent.get("delegates_to")
    lines = [
        f"+ {listed(agent.get('name'))}: {_indented(agent.get('description'))}",
        f"   Instructions: {_indented(agent.get('instructions') or '(none)')}",
        f"   Tools: {listed(agent.get('tools') or '(none)')}",
        *([f"   Delegates to: {listed(reach)}"] if reach else []),
    ]
    return "\n".join(lines)


def _subtask(number: int, subtask: Subtask) -> Iterator[str]:
    each = f", for each row of {subtask.for_each}" if subtask.for_each else ""
    after = f", after {', '.join(subtask.needs)}" if subtask.needs else ""
    instead = f", in place of {', '.join(subtask.replaces)}" if subtask.replaces else ""
    yield _indented(
        f"{number}. {subtask.id} ({subtask.agent}{each}{after}{instead}): {subtask.task}"
    )
    yield from (f"   Done when: {_indented(item)}" for item in subtask.checklist)


def _indented(text: object) -> str:
    """Indent a model's lines, so that none can pass for another step or another agent."""
    return "\n      | ".join(str(text).splitlines())
