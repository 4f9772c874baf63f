"""An agent's own turns in its prompt. Each call is followed by exactly one result."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from retinue.core.errors import Mistake
from retinue.core.events import Told
from retinue.core.task_record import CallRecord, TaskRecord, Turn
from retinue.core.text import as_json
from retinue.engine.prompts import digest
from retinue.engine.prompts.cutting import LEAST, cut, fair_share, left_out, mark, page, pointer
from retinue.engine.prompts.readable import SUMMARY, TURNS, notice_id, whole_text
from retinue.engine.prompts.room import Room
from retinue.engine.runtime.view import RunView
from retinue.models.echo import as_message

_FRAME = 16  # what a message takes beside its text
_DROPPED_AT_ONCE = 8
_MOST_FIELDS = 12


def text_of(message: BaseMessage) -> str:
    """Return all the text that a message puts into a prompt, its calls included."""
    calls = message.tool_calls if isinstance(message, AIMessage) else None
    return f"{message.content}{as_json(calls)}" if calls else str(message.content)


def size_of(messages: Sequence[BaseMessage]) -> int:
    return sum(len(text_of(message)) + _FRAME for message in messages)


@dataclass(frozen=True)
class OwnTurns:
    view: RunView
    task: TaskRecord
    room: Room

    def messages(self, upto: int | None = None) -> list[BaseMessage]:
        """Write the turns. Old results shrink in batches, so the start seldom changes."""
        entries = self._entries()[: None if upto is None else upto - self._first]
        whole_from, messages = self._first_whole(entries), self._summary(self.room.summary)
        for place, entry in entries:
            if isinstance(entry, Told):
                messages += self._entry(place, entry, self.room.several)
            elif place < whole_from:
                messages += self._entry(place, entry, LEAST)
            else:
                share = fair_share([self._wanted(call) for call in entry.calls], self.room.several)
                messages += self._turn(entry, as_message(entry.reply), share)
        return messages

    def within(self, size: int) -> list[BaseMessage]:
        """Write the turns in `size` characters. The latest gets the most, and the oldest may go."""
        entries = self._entries()
        last = max((n for n, (_, e) in enumerate(entries) if isinstance(e, Turn)), default=0)
        summary = self._summary(min(self.room.summary, size // 4))
        left = size - size_of(summary) - LEAST // 2  # less the mark for dropped turns
        blocks = [self._entry(place, entry, LEAST) for place, entry in entries[:last]]
        sizes = list(map(size_of, blocks))
        blocks += self._largest(entries[last:], left - min(sum(sizes), left // 3))
        sizes += map(size_of, blocks[last:])
        dropped = 0
        while dropped < len(blocks) and sum(sizes[dropped:]) > left:
            dropped = min(dropped + _DROPPED_AT_ONCE, last) if dropped < last else dropped + 1
        gap = [HumanMessage(left_out(dropped, "turn", pointer(TURNS)))] if dropped else []
        return [*summary, *gap, *(message for block in blocks[dropped:] for message in block)]

    @property
    def _first(self) -> int:
        return self.task.summary.covers if self.task.summary else 0

    def _entries(self) -> list[tuple[int, Turn | Told]]:
        return list(enumerate(self.task.transcript[self._first :], self._first))

    def _summary(self, size: int) -> list[BaseMessage]:
        if not self.task.summary:
            return []
        text = cut(self.task.summary.text, size, pointer(SUMMARY))
        in_full = mark("That work in full", pointer(TURNS))
        return [HumanMessage(f"A summary of your work so far:\n{text}\n{in_full}")]

    def _first_whole(self, entries: Sequence[tuple[int, Turn | Told]]) -> int:
        first = size = 0
        for place, entry in entries:
            if isinstance(entry, Turn):
                if size > self.room.several:
                    first, size = place, 0
                results = min(sum(map(self._wanted, entry.calls)), self.room.several)
                size += results + sum(len(str(call.arguments)) for call in entry.calls)
        return first

    def _wanted(self, call: CallRecord) -> int:
        """Return the room that a result wants. The outcome of a plan gets the room for several."""
        return min(len(_result(call)), self.room.several if call.subtasks else self.room.result)

    def _largest(
        self, entries: Sequence[tuple[int, Turn | Told]], size: int
    ) -> list[list[BaseMessage]]:
        """The entries with their long texts cut to one share, the largest with which they fit."""
        smallest = [self._entry(place, entry, LEAST) for place, entry in entries]
        if sum(map(size_of, smallest)) > size:  # as a turn of thousands of calls is
            return smallest
        share = min(size, self.room.several)
        while True:
            blocks = [self._entry(place, entry, share) for place, entry in entries]
            if share <= LEAST or sum(map(size_of, blocks)) <= size:
                return blocks
            share = share * 7 // 8

    def _entry(self, place: int, entry: Turn | Told, size: int) -> list[BaseMessage]:
        """An entry with each of its texts cut to `size`, the model's own words too."""
        if isinstance(entry, Told):
            return [HumanMessage(cut(entry.text, size, pointer(notice_id(place))))]
        reply = as_message(entry.reply)
        reply.content = cut(entry.reply.text, size, _in_turns)
        for made in reply.tool_calls:
            made["args"] = {key: _shortened(value, size) for key, value in made["args"].items()}
        return self._turn(entry, reply, size)

    def _turn(self, turn: Turn, reply: AIMessage, share: int) -> list[BaseMessage]:
        if not turn.calls and not turn.reply.text.strip():
            return []
        messages: list[BaseMessage] = [reply]
        for call in turn.calls:
            failed = call.outcome is not None and call.outcome.fault is not None
            text = self._shown(call, min(share, self._wanted(call)), failed)
            messages.append(
                ToolMessage(
                    text,
                    tool_call_id=call.id,
                    status="error" if failed else "success",
                    artifact=call.outcome and call.outcome.images,
                )
            )
        return messages

    def _shown(self, call: CallRecord, size: int, failed: bool) -> str:
        """Fit a result into `size`. A digest or a page is written anew, so its marks stay true."""
        text = _result(call)
        if len(text) <= max(size, LEAST):
            return text
        if call.subtasks:
            return digest.outcomes(call.subtasks, call.id, self.room, max(size, LEAST))
        if call.name == "read_result" and not failed and size > LEAST:
            id, offset = str(call.arguments.get("id")).strip(), call.arguments.get("offset")
            with suppress(Mistake, ValueError):  # the text is gone, as after its thread was pruned
                whole = whole_text(self.view, self.task, id)
                return page(whole, int(offset or 0), size, pointer(id))
        return cut(text, size, pointer(call.id))


def _result(call: CallRecord) -> str:
    return (call.outcome.result or "(no output)") if call.outcome else ""


def _in_turns(_: int) -> str:
    return pointer(TURNS)(0)


def _shortened(value: Any, size: int) -> Any:
    """An argument in about `size` characters. A small list or object keeps its shape."""
    if isinstance(value, str):
        return cut(value, size, _in_turns)
    if len(written := as_json(value)) <= max(size, LEAST):
        return value
    if isinstance(value, list) and len(value) <= _MOST_FIELDS:
        return [_shortened(item, size // len(value)) for item in value]
    if isinstance(value, dict) and len(value) <= _MOST_FIELDS:
        return {key: _shortened(item, size // len(value)) for key, item in value.items()}
    return cut(written, size, _in_turns)
