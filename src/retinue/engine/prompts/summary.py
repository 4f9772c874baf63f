"""Keeping prompts lean: once a history is long, a model's summary stands in for its start."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from retinue.core.events import Summarised
from retinue.core.situation import Situation
from retinue.core.task_record import TaskRecord
from retinue.core.text import as_json, clip
from retinue.engine.calling import call_model
from retinue.engine.prompts.digest import fair_share
from retinue.engine.prompts.prompt import own_turns, thread_so_far
from retinue.engine.session import Session
from retinue.models.prompt import Prompt

_LONG_THREAD = 60_000
_LONG_TASK = 100_000
_KEPT_WHOLE = 2
_LONGEST_SUMMARY = 8_000
_MOST_READ = 160_000

_INSTRUCTIONS = (
    "Summarise the record below for the agent that will carry on from it. Keep every fact, name, "
    "figure, id, decision and open point. Leave out how they were found. Use at most 500 words."
)


async def summarise_if_long(session: Session, task: TaskRecord) -> None:
    async with session.summarising:  # parallel tasks share the thread, and so its summary
        thread = thread_so_far(session)
        if (
            len(thread) > 2 * _KEPT_WHOLE
            and sum(len(e.said + e.reply) for e in thread) > _LONG_THREAD
        ):
            lines = [f"User: {e.said}\nAnswer: {e.reply}" for e in thread[:-_KEPT_WHOLE]]
            text = await _summarise(session, task, lines)
            session.add(task, Summarised(of="thread", covers=-_KEPT_WHOLE, text=text))
    covers = len(task.transcript) - _KEPT_WHOLE
    if covers > (task.summary.covers if task.summary else 0) + _KEPT_WHOLE and (
        sum(map(len, _lines(own_turns(task)))) > _LONG_TASK
    ):
        text = await _summarise(
            session, task, [f"Task: {task.brief}", *_lines(own_turns(task, covers))]
        )
        session.add(task, Summarised(of="task", covers=covers, text=text))


def _lines(messages: Sequence[BaseMessage]) -> list[str]:
    return [
        f"{m.type}: {m.text} {as_json(m.tool_calls) if isinstance(m, AIMessage) else ''}"
        for m in messages
    ]


async def _summarise(session: Session, task: TaskRecord, lines: Sequence[str]) -> str:
    record = _within(lines, _MOST_READ)
    situation = Situation("summariser", "Summarises", _INSTRUCTIONS, record, task.id)
    prompt = Prompt([SystemMessage(_INSTRUCTIONS), HumanMessage(record)], situation)
    reply = await call_model(session, task, prompt, "summary")
    return clip(reply.text.strip(), _LONGEST_SUMMARY) or _within(lines, _LONGEST_SUMMARY)


def _within(lines: Sequence[str], room: int) -> str:
    share = max(40, fair_share([len(line) for line in lines], room))
    return clip("\n".join(clip(line, share) for line in lines), room + len(lines))
