"""How far a specialist's graph has got, so that it never repeats a finished node."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from langgraph.graph import START

from retinue.core.events import GraphPaused, GraphSaved
from retinue.core.internals import ASKING
from retinue.engine.steps.external.checkpoints import JournaledSaver, Save, SaveFormat
from retinue.engine.steps.user_code import UserCode

# In the bytes of a tool's result, and of a nested team's events about a tool.
_OF_A_TOOL = (b"ToolMessage", b'"type":"tool_')


class GraphProgress:
    def __init__(self, code: UserCode, thread: str, media: Mapping[str, bytes]) -> None:
        self._thread = thread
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

    def as_at_last_answer(self) -> JournaledSaver:
        saver, format = JournaledSaver(self._thread, self._on_save), self._new_format()
        saver.restore([s for each in self._step.task.answered_from for s in format.read(each)])
        return saver

    def first_input(self) -> Mapping[str, Any]:
        values = (value for save in self.saver.saves if not save.namespace for value in save.values)
        given: object = next(
            (self.saver.serde.loads_typed(v[1:]) for v in values if v[0] == START), {}
        )
        return given if isinstance(given, Mapping) else {}

    def answered(self) -> set[str]:
        """List the interrupts with saved answers. An answer sent again would go to the next."""
        raised: dict[str, tuple[list[str], int]] = {}
        answered: set[str] = set()
        for save in (save for save in self.saver.saves if not save.is_a_checkpoint):
            made = {
                v[0]: self.saver.serde.loads_typed(v[1:]) for v in save.values if v[0] in ASKING
            }
            interrupts, answers = (made.get(key) or () for key in ASKING)
            ids, before = raised.get(save.about["task"], ([], 0))
            answered.update(ids if len(answers) > before else ())
            if interrupts:
                raised[save.about["task"]] = [each.id for each in interrupts], len(answers)
        return answered

    def before_reply(self, answer: str) -> int:
        """Count the saves before the graph began to reply, after its last tool's result."""
        position, saves = self.position(), self.saver.saves
        begun = (s for s in saves if s.is_a_checkpoint and any(v[0] == START for v in s.values))
        inputs = {save.about["checkpoint"]["id"] for save in begun}
        for place, save in reversed([*enumerate(saves)]):
            if _is_of_a_tool(save):
                break
            if save.about["id"] not in inputs and _may_hold_a_reply(save, answer):
                position = place
        return position

    def holds_result(self, call: str) -> bool:
        journaled = filter(_is_of_a_tool, self.saver.saves[: self._journaled])
        return any(call.encode() in data for save in journaled for _, _, data in save.values)

    def keep_finished_nodes(self, answer: str) -> None:
        """Journal the nodes that a failed attempt finished, which a guard has held back."""
        self._journal_new_saves(self.before_reply(answer))

    def keep_calls(self, unsaved: dict[str, str | None]) -> None:
        self._step.add(GraphSaved(**self._format.write([]), unsaved_calls=unsaved))

    def position(self) -> int:
        return len(self.saver.saves)

    def pause(self, **about: Any) -> None:
        """Journal all that the graph has saved, and that it waits for answers."""
        self._journal_new_saves()
        self._step.add(GraphPaused(**about))

    def go_back(self, position: int, team_runs: list[tuple[str, str]], paused: Any = None) -> None:
        """Start the next attempt from `position`, with all that nested teams have done since."""
        known = self.saver.saves[: self._journaled] if self._is_guarded else self.saver.saves
        paused, saves = paused or self._step.task.paused, _up_to(known, position)
        about = (
            paused.model_dump(include={"interrupts", "reviews"}) if paused else {"interrupts": {}}
        )
        self._format, self._journaled = self._new_format(), self.position()
        self._step.add(GraphPaused(**self._format.write(saves), **about, team_runs=team_runs))

    def close(self) -> None:
        """Journal no more saves, though a thread that was abandoned may still make some."""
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


def _may_hold_a_reply(save: Save, answer: str) -> bool:
    if save.is_a_checkpoint:
        return False
    return save.is_of_a_journal or any(
        key in ("messages", "structured_response") or (answer and answer.encode() in data)
        for key, _, data in save.values
    )


def _is_of_a_tool(save: Save) -> bool:
    marked = (mark in data for _, _, data in save.values for mark in _OF_A_TOOL)
    return not save.is_a_checkpoint and any(marked)
