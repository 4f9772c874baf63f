"""How far a specialist's graph has got, so that it never repeats a finished node."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from langgraph.graph import START

from retinue.core.events import GraphPaused, GraphSaved
from retinue.engine.steps.external.checkpoints import JournaledSaver, Save, SaveFormat
from retinue.engine.steps.user_code import UserCode

# In the bytes of a tool's result, and of a nested team's events about a tool.
_OF_A_TOOL = (b"ToolMessage", b'"type":"tool_')


class GraphProgress:
    def __init__(self, code: UserCode, thread: str, media: Mapping[str, bytes]) -> None:
        self._step, self._is_guarded, task = code.step, code.is_guarded, code.step.task
        self._new_format = partial(SaveFormat, code.step.journal.redactor, media)
        self._format, self._is_open = self._new_format(), True
        self.saver = JournaledSaver(thread, self._on_save)
        stored = [self._format.read(each) for each in task.checkpoints]
        saves = [save for each in stored for save in each]
        self._journaled = len(saves)
        if task.paused and task.paused.team_runs:
            # Its teams find their runs by the order in which they begin, so all begin again.
            before = sum(map(len, stored[: task.saved_at_pause]))
            saves = _up_to(saves, before)
        self.saver.restore(saves)
        if len(saves) < self._journaled:
            self.go_back(len(saves), task.paused.team_runs if task.paused else [])

    @property
    def has_begun(self) -> bool:
        return any(save.is_a_checkpoint and not save.namespace for save in self.saver.saves)

    def first_input(self) -> Mapping[str, Any]:
        values = (value for save in self.saver.saves if not save.namespace for value in save.values)
        given: object = next(
            (self.saver.serde.loads_typed(v[1:]) for v in values if v[0] == START), {}
        )
        return given if isinstance(given, Mapping) else {}

    def position(self) -> int:
        return len(self.saver.saves)

    def pause(self, **about: Any) -> None:
        """Journal all that it has saved, and that it waits for answers."""
        self._journal_new_saves()
        self._step.add(GraphPaused(**about))

    def go_back(self, position: int, team_runs: list[tuple[str, str]], paused: Any = None) -> None:
        """Let the next attempt start from there, with all that the teams in it have done since."""
        known = self.saver.saves[: self._journaled] if self._is_guarded else self.saver.saves
        paused, saves = paused or self._step.task.paused, _up_to(known, position)
        about = (
            paused.model_dump(include={"interrupts", "reviews"}) if paused else {"interrupts": {}}
        )
        self._format, self._journaled = self._new_format(), self.position()
        self._step.add(GraphPaused(**self._format.write(saves), **about, team_runs=team_runs))

    def close(self) -> None:
        """A thread that was abandoned may still save."""
        self._is_open = False

    async def _on_save(self) -> None:
        await self._step.scheduler.on_its_loop(self._commit())

    async def _commit(self) -> None:
        end = self.position()
        # Under a guard, what follows the last tool's result may hold an unchecked answer.
        while (
            self._is_guarded
            and end > self._journaled
            and not _is_of_a_tool(self.saver.saves[end - 1])
        ):
            end -= 1
        if self._is_open:
            self._journal_new_saves(end)
            await self._step.journal.commit()

    def _journal_new_saves(self, end: int | None = None) -> None:
        if new := self.saver.saves[self._journaled : end]:
            self._journaled += len(new)
            self._step.add(GraphSaved(**self._format.write(new)))


def _up_to(saves: list[Save], position: int) -> list[Save]:
    return saves[:position] + [save for save in saves[position:] if save.is_of_a_journal]


def _is_of_a_tool(save: Save) -> bool:
    marked = (mark in data for _, _, data in save.values for mark in _OF_A_TOOL)
    return not save.is_a_checkpoint and any(marked)
