"""What a model is shown: one system message, the thread, the task, and the agent's own turns."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from retinue.core.events import Told
from retinue.core.files import within
from retinue.core.situation import Exchange, Situation
from retinue.core.task_record import CallRecord, TaskRecord, Turn
from retinue.core.text import clip
from retinue.engine.actions import offered
from retinue.engine.prompts import digest, wording
from retinue.engine.prompts.colleagues import colleagues
from retinue.engine.session import Session
from retinue.models.prompt import Prompt
from retinue.models.replies import as_message

_ROOM_FOR_A_TURN = 36_000
_ROOM_FOR_WHOLE_TURNS = 48_000
_CONDENSED = 200
_MOST_FILES = 50

MOST_SQUEEZES = 3
"""Each time that a model finds a prompt too long, what varies in it gets a quarter of the room."""


def build_prompt(session: Session, task: TaskRecord) -> Prompt:
    member, situation = session.staff[task.agent], situation_of(session, task)
    messages: list[BaseMessage] = [
        SystemMessage(wording.system_message(situation, member.delegates))
    ]
    for exchange in situation.history:
        messages += [HumanMessage(exchange.said), AIMessage(exchange.reply)]
    messages += [HumanMessage(wording.opening_message(situation)), *own_turns(task)]
    clipped = any(digest.READ_ON in message.content for message in messages)
    return Prompt(messages, situation, offered(session, task, situation, clipped))


def situation_of(session: Session, task: TaskRecord) -> Situation:
    record, agent = session.record, session.staff[task.agent].agent
    listed, unlisted = colleagues(session, task)
    own = {
        asked
        for turn in task.transcript
        if isinstance(turn, Turn)
        for call in turn.calls
        for asked in call.questions
    }
    return Situation(
        agent=task.agent,
        description=agent.description,
        instructions=agent.instructions,
        request=record.started.request,
        task=task.id,
        colleagues=listed,
        unlisted=unlisted,
        brief=task.brief if task.parent else None,
        checklist=task.created.checklist,
        results=digest.results(task.needs, task.id, _squeeze(task)),
        handoffs=[
            f"From {handoff.agent}: {handoff.note}" for handoff in task.handoffs if handoff.note
        ],
        answers=record.exchanges(q for q in record.answered[: task.answers_heard] if q not in own),
        history=_latest(thread_so_far(session), task),
        files=_attached(session, task),
        briefings=task.briefed.briefings if task.briefed else {},
    )


def _attached(session: Session, task: TaskRecord) -> list[str]:
    agent = session.staff[task.agent].agent
    paths = [
        f.path
        for f in session.record.started.files
        if within(f.path, [*agent.reads, *agent.writes])
    ]
    return (
        paths
        if len(paths) <= _MOST_FILES
        else [*paths[:_MOST_FILES], f"and {len(paths) - _MOST_FILES:,} more"]
    )


def thread_so_far(session: Session) -> Sequence[Exchange]:
    covers, summary = session.recap
    recent = [
        Exchange(clip(e.said, digest.PAGE), clip(e.reply, digest.PAGE))
        for e in session.history[covers:]
    ]
    return [Exchange("Summarise our conversation so far.", summary), *recent] if summary else recent


def _squeeze(task: TaskRecord) -> int:
    return 1 << 2 * task.overflows


def _latest(thread: Sequence[Exchange], task: TaskRecord) -> Sequence[Exchange]:
    if not task.overflows:
        return thread
    size, kept = digest.PAGE // _squeeze(task), len(thread) // _squeeze(task) + 1
    return [Exchange(clip(e.said, size), clip(e.reply, size)) for e in thread[-kept:]]


def own_turns(task: TaskRecord, upto: int | None = None) -> list[BaseMessage]:
    """Each call is followed by exactly one result. Old results shrink, a batch at a time."""
    entries = task.transcript[task.summary.covers if task.summary else 0 : upto]
    whole_from = len(entries) - 1 if task.overflows else _first_whole(entries)
    messages: list[BaseMessage] = []
    if task.summary:
        messages.append(HumanMessage(f"A summary of your work so far:\n{task.summary.text}"))
    first = max(0, len(entries) - 64 // _squeeze(task) - 1) if task.overflows else 0
    if first:
        messages.append(HumanMessage(f"(Your first {first} turns are left out, for lack of room.)"))
    for place, entry in enumerate(entries[first:], first):
        if isinstance(entry, Told):
            messages.append(HumanMessage(entry.text))
        elif entry.calls or entry.reply.text.strip():
            messages += _turn(entry, place < whole_from, _squeeze(task))
    return messages


def _first_whole(entries: Sequence[Turn | Told]) -> int:
    """It moves in jumps, so that most turns leave the start of the prompt as it was."""
    first = size = 0
    for place, entry in enumerate(entries):
        if isinstance(entry, Turn):
            sizes = [min(len(_result(c)), digest.PAGE) + len(str(c.arguments)) for c in entry.calls]
            size += sum(sizes)
            if size > _ROOM_FOR_WHOLE_TURNS:
                first, size = place, sum(sizes)
    return first


def _turn(turn: Turn, condensed: bool, squeeze: int) -> list[BaseMessage]:
    reply = as_message(turn.reply)
    share = digest.fair_share([len(_result(call)) for call in turn.calls], _ROOM_FOR_A_TURN)
    if condensed:
        for made in reply.tool_calls:
            made["args"] = {key: _shortened(value) for key, value in made["args"].items()}
    messages: list[BaseMessage] = [reply]
    for call in turn.calls:
        text = _result(call)
        # The outcome of a lone plan is a digest already, so it is cut only under pressure.
        if condensed:
            text = digest.excerpt(text, _CONDENSED, call.id)
        elif not call.subtasks or len(turn.calls) > 1 or squeeze > 1:
            size = share if call.subtasks else min(share, digest.PAGE)
            text = digest.excerpt(text, max(size // squeeze, _CONDENSED), call.id)
        failed = call.outcome is not None and call.outcome.fault is not None
        messages.append(
            ToolMessage(text, tool_call_id=call.id, status="error" if failed else "success")
        )
    return messages


def _result(call: CallRecord) -> str:
    return (call.outcome.result or "(no output)") if call.outcome else ""


def _shortened(value: Any) -> Any:
    return clip(value, _CONDENSED) if isinstance(value, str) else value
