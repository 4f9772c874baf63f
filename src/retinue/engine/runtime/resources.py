"""What a run holds in this process beside its journal, and letting go of it again."""

import asyncio
import logging
from typing import Any

from langgraph.store.base import BaseStore

from retinue.core.file_table import FileTable
from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.engine.runtime.dependencies import Dependencies
from retinue.engine.wiring.member import Member
from retinue.memory.memory import Memory
from retinue.storage.blobs import Blobs
from retinue.toolkit.tool import Offer, ToolResources, Toolset
from retinue.tracing.prompts import Recorded

logger = logging.getLogger("retinue")


class RunResources:
    def __init__(
        self, record: RunRecord, blobs: Blobs, memory: Memory, store: BaseStore, deps: Dependencies
    ) -> None:
        self.blobs, self.memory, self.deps = blobs, memory, deps
        self.store = store
        """The LangGraph store that users' tools and graphs are given."""
        self.configurable: dict[str, Any] = {}
        """What a host's caller has configured."""
        self.last_prompts: dict[str, Recorded] = {}
        """The latest prompt of each task, so that the journal need hold only what the next adds."""
        self.summarising = asyncio.Lock()
        """Parallel tasks share the thread, and so its summary."""
        self._kept: dict[str, ToolResources] = {}
        self._fetches: dict[str, tuple[int, asyncio.Task[Offer]]] = {}
        self._closing: list[asyncio.Task[None]] = []
        self._changes_fetched = 0
        self._used_before: dict[str, set[str]] = {}
        for task in record.tasks.values():
            if task.calls and not task.ended:
                self.note_restart(task)

    def note_restart(self, task: TaskRecord) -> None:
        """Note that whatever the task's tools have kept until now is gone."""
        self._used_before[task.id] = {call.name for call in task.calls.values() if call.started}

    def restart_notices(self, task: TaskRecord, member: Member) -> list[str]:
        """What the agent must be told, once, about state that did not outlive the run's pause."""
        used = (member.tools.get(name) for name in sorted(self._used_before.pop(task.id, ())))
        return list({tool.after_resume: None for tool in used if tool and tool.after_resume})

    async def fetch_tools(self, member: Member) -> Offer:
        """Ask the agent's servers for their tools: once in a run, and again when they change."""
        if not member.toolset:
            return Offer()
        version, fetch = self._fetches.get(member.name, (None, None))
        if not fetch or (fetch.done() and version != member.toolset.version):
            fetch = asyncio.create_task(_fetch(member, member.toolset))
            self._fetches[member.name] = member.toolset.version, fetch
        return await asyncio.shield(fetch)

    async def fetch_contents(self, files: FileTable) -> None:
        """Bring new contents to this machine, so that a user's async code never waits for one."""
        changes = len(files.changes)
        for path in files.changes[self._changes_fetched : changes]:
            if file := files.get(path):
                await self.blobs.fetch(file.digest)
        self._changes_fetched = changes

    def of_tools(self, task: TaskRecord) -> ToolResources:
        return self._kept.setdefault(task.id, ToolResources())

    def close_tools(self, task: TaskRecord) -> None:
        """Close what the task's tools have kept, such as a sandbox."""
        if kept := self._kept.pop(task.id, None):
            self._closing.append(asyncio.create_task(kept.close()))

    async def close(self) -> None:
        for _, fetch in self._fetches.values():
            fetch.cancel()
        closing = [*self._closing, *(kept.close() for kept in self._kept.values())]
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
