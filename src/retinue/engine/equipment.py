"""What tools keep while tasks work, and putting it away again."""

import asyncio
import logging

from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.engine.wiring.member import Member
from retinue.toolkit.tool import Belongings, Offer, Toolset

logger = logging.getLogger("retinue")


class Equipment:
    def __init__(self, record: RunRecord) -> None:
        self._kept: dict[str, Belongings] = {}
        self._fetches: dict[str, tuple[int, asyncio.Task[Offer]]] = {}
        self._closing: list[asyncio.Task[None]] = []
        self._used_before: dict[str, set[str]] = {}
        for task in record.tasks.values():
            if not task.ended:
                self.take_up(task)

    def take_up(self, task: TaskRecord) -> None:
        """Whatever its tools kept before now lay in another process, or was put away."""
        self._used_before[task.id] = {call.name for call in task.calls.values() if call.started}

    async def fetch_tools(self, member: Member) -> Offer:
        """Ask the agent's servers for their tools: once in a run, and again when they change."""
        if not member.toolset:
            return Offer()
        version, fetch = self._fetches.get(member.name, (None, None))
        if not fetch or (fetch.done() and version != member.toolset.version):
            fetch = asyncio.create_task(_fetch(member, member.toolset))
            self._fetches[member.name] = member.toolset.version, fetch
        return await asyncio.shield(fetch)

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
        for _, fetch in self._fetches.values():
            fetch.cancel()
        closing = [*self._closing, *(belongings.close() for belongings in self._kept.values())]
        await asyncio.gather(*closing, return_exceptions=True)


async def _fetch(member: Member, toolset: Toolset) -> Offer:
    offer = await toolset.offer()
    offered = {tool.name: tool for tool in offer.tools}
    for name in [name for name, tool in member.tools.items() if tool.server]:
        if name not in offered:
            del member.tools[name]
    member.tools.update(offered)
    for problem in offer.problems:
        logger.warning("%s: %s", member.name, problem)
    return offer
