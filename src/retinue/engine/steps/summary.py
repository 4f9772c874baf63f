"""Keeping prompts lean: once a history is long, a model's summary stands in for its start."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from retinue.core.events import Summarised
from retinue.core.situation import Situation
from retinue.core.text import as_json
from retinue.engine.prompts import thread
from retinue.engine.prompts.cutting import Item, listed, mark
from retinue.engine.prompts.room import Room, room_of
from retinue.engine.prompts.turns import OwnTurns
from retinue.engine.runtime.step import Step
from retinue.engine.steps.calling import call_within_window
from retinue.models.prompt import Prompt

_KEPT_WHOLE = 2

_INSTRUCTIONS = (
    "Summarise the record below for the agent that will carry on from it. Keep every fact, name, "
    "figure, id, decision and open point. Leave out how they were found. Use at most 500 words."
)


async def summarise_if_long(step: Step) -> None:
    task = step.task
    room = room_of(step.view, task)
    async with step.resources.summarising:  # parallel tasks share the thread, and so its summary
        earlier = thread.so_far(step.view, room)
        if (
            len(earlier) > 2 * _KEPT_WHOLE
            and sum(len(e.said) + len(e.reply) for e in earlier) > room.long_thread
        ):
            record = [
                Item(heading, text)
                for e in earlier[:-_KEPT_WHOLE]
                for heading, text in (("User: ", e.said), ("Answer: ", e.reply))
            ]
            text = await _summarise(step, record)
            step.add(Summarised(of="thread", covers=-_KEPT_WHOLE, text=text))
    covers, turns = len(task.transcript) - _KEPT_WHOLE, OwnTurns(step.view, task, room)
    if covers > (task.summary.covers if task.summary else 0) + _KEPT_WHOLE and (
        sum(len(item.text) for item in _items(turns.messages())) > room.long_task
    ):
        record = [Item("Task: ", task.brief), *_items(turns.messages(covers))]
        text = await _summarise(step, record)
        step.add(Summarised(of="task", covers=covers, text=text))


def _items(messages: Sequence[BaseMessage]) -> list[Item]:
    return [
        Item(f"{m.type}: ", f"{m.text} {as_json(m.tool_calls) if isinstance(m, AIMessage) else ''}")
        for m in messages
    ]


async def _summarise(step: Step, record: Sequence[Item]) -> str:
    """Have the model summarise. The summary is stored whole, and a prompt cuts it like any text."""

    def write(room: Room) -> Prompt:
        shown = _within(record, room.beside(len(_INSTRUCTIONS) + 100))
        situation = Situation("summariser", "Summarises", _INSTRUCTIONS, shown, step.task.id)
        return Prompt([SystemMessage(_INSTRUCTIONS), HumanMessage(shown)], situation)

    reply = await call_within_window(step, write, "summary")
    text = reply.text.strip()
    if not text or reply.flaw == "refusal":
        return _within(record, room_of(step.view, step.task).summary)
    return f"{text}\n{mark('The summary was cut off here')}" if reply.flaw else text


def _within(record: Sequence[Item], size: int) -> str:
    return "\n".join(listed(record, size, size, "message"))
