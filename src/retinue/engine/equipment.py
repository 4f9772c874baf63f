"""What tools keep while tasks work, and putting it away again."""

import asyncio

from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.engine.member import Member
from retinue.toolkit.tool import Belongings


class Equipment:
    def __init__(self, record: RunRecord) -> None:
        self._kept: dict[str, Belongings] = {}
        self._closing: list[asyncio.Task[None]] = []
        self._used_before = {
            task.id: {call.name for call in task.calls.values() if call.started}
            for task in record.tasks.values()
            if not task.ended
        }

    def of(self, task: TaskRecord) -> Belongings:
        return self._kept.setdefault(task.id, Belongings())

    def lost_by(self, task: TaskRecord, member: Member) -> str:
        """What the agent must be told, once, about state that did not outlive the run's pause."""
        used = (member.tools.get(name) for name in sorted(self._used_before.pop(task.id, ())))
        return " ".join({tool.after_resume: None for tool in used if tool and tool.after_resume})

    def put_away(self, task: TaskRecord) -> None:
        if belongings := self._kept.pop(task.id, None):
            self._closing.append(asyncio.create_task(belongings.close()))

    async def put_all_away(self) -> None:
        closing = [*self._closing, *(belongings.close() for belongings in self._kept.values())]
        await asyncio.gather(*closing, return_exceptions=True)
