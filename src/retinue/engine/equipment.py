"""What tools keep while tasks work, and putting it away again."""

import asyncio
import logging

from retinue.core.errors import choices
from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.engine.wiring.member import Member
from retinue.engine.wiring.toolbox import LISTED_ACTIONS, OTHER_ACTIONS, add_tool
from retinue.toolkit.tool import Belongings

logger = logging.getLogger("retinue")


class Equipment:
    def __init__(self, record: RunRecord) -> None:
        self._kept: dict[str, Belongings] = {}
        self._fetches: dict[str, asyncio.Task[str]] = {}
        self._closing: list[asyncio.Task[None]] = []
        self._used_before: dict[str, set[str]] = {}
        for task in record.tasks.values():
            if not task.ended:
                self.take_up(task)

    def take_up(self, task: TaskRecord) -> None:
        """Whatever its tools kept before now lay in another process, or was put away."""
        self._used_before[task.id] = {call.name for call in task.calls.values() if call.started}

    async def fetch_tools(self, member: Member) -> str:
        """Ask the agent's toolsets for their tools, once in a run. Returns what is unavailable."""
        if not member.toolsets:
            return ""
        if member.name not in self._fetches:
            self._fetches[member.name] = asyncio.create_task(_fetch(member))
        return await asyncio.shield(self._fetches[member.name])

    def of(self, task: TaskRecord) -> Belongings:
        return self._kept.setdefault(task.id, Belongings())

    def lost_by(self, task: TaskRecord, member: Member) -> list[str]:
        """What the agent must be told, once, about state that did not outlive the run's pause."""
        used = (member.tools.get(name) for name in sorted(self._used_before.pop(task.id, ())))
        return list({tool.after_resume: None for tool in used if tool and tool.after_resume})

    def put_away(self, task: TaskRecord) -> None:
        if belongings := self._kept.pop(task.id, None):
            self._closing.append(asyncio.create_task(belongings.close()))

    async def put_all_away(self) -> None:
        for fetch in self._fetches.values():
            fetch.cancel()
        closing = [*self._closing, *(belongings.close() for belongings in self._kept.values())]
        await asyncio.gather(*closing, return_exceptions=True)


async def _fetch(member: Member) -> str:
    tools, problems = dict(member.tools), []
    for toolset in member.toolsets:
        try:
            for tool in await toolset.tools():
                add_tool(tools, tool)
        except Exception as error:
            problems.append(f"{toolset.name} is unavailable: {error}")
    # A misspelled name under `approve` would leave the real tool unguarded.
    unmatched = member.approvals.keys() - {*tools, *LISTED_ACTIONS, *OTHER_ACTIONS}
    for name in sorted(unmatched):
        problems.append(
            f"No MCP tool is offered, as approve names {name!r}. {choices(name, tools)}"
        )
    if not unmatched:
        member.tools.update(tools)
    for problem in problems:
        logger.warning("%s: %s", member.name, problem)
    return "\n".join(problems)
