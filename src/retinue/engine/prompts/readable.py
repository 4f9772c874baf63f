"""What `read_result` can reach: the whole of every text that a task's prompts show in part."""

from retinue.core.errors import Mistake, choices
from retinue.core.events import MessageSent, Told
from retinue.core.task_record import CallRecord, TaskRecord
from retinue.core.text import as_json
from retinue.engine.prompts import digest, thread, wording
from retinue.engine.prompts.room import room_of
from retinue.engine.prompts.situation import situation_of
from retinue.engine.runtime.view import RunView

TURNS, SUMMARY, MESSAGES = "task:turns", "task:summary", "task:messages"


def opening_id(part: str) -> str:
    return f"task:{part}"


def notice_id(place: int) -> str:
    return f"task:notice:{place + 1}"


def message_id(place: int) -> str:
    return f"task:message:{place + 1}"


def whole_text(view: RunView, task: TaskRecord, id: str) -> str:
    """Find a text by id, among only the task's calls, needs, subtasks, messages and thread."""
    if (call := task.calls.get(id)) and call.outcome:
        if call.name == "handoff" and not call.subtasks and not call.outcome.fault:
            return "\n\n".join(map(_call_in_full, findings(task, call.outcome.seq)))
        return result_in_full(call)
    related = [*task.needs, *task.subtasks]
    if id == task.id:
        return digest.in_full(related)
    found = {t.created.label: t for t in related} | {t.id: t for t in related}
    if id in found:
        return digest.told(found[id])
    texts = thread.readable(view, task) if id.startswith("thread:") else _of_task(view, task)
    if id not in texts:
        raise Mistake(
            f"you have no result with the id {id!r}. {choices(id, [t.id for t in related])}"
        )
    return texts[id]


def findings(task: TaskRecord, before: int) -> list[CallRecord]:
    """The calls with which the agent that held a task at an event had found something by then."""
    since = max((handoff.seq for handoff in task.handoffs if handoff.seq < before), default=0)
    return [
        call
        for call in task.calls.values()
        if call.outcome and since < call.outcome.seq < before and (call.started or call.subtasks)
    ]


def messages_for(view: RunView, task: TaskRecord) -> list[MessageSent]:
    """Every message to a task or on its agent's topics, oldest first."""
    topics = view.agents[task.agent].agent.subscribes
    published = (m for m in view.record.published if m.topic in topics and m.task != task.id)
    return sorted([*task.received, *published], key=lambda message: message.seq)


def _of_task(view: RunView, task: TaskRecord) -> dict[str, str]:
    opening = wording.opening_parts(situation_of(view, task, room_of(view, task)))
    messages, turns = messages_for(view, task), []
    texts = {opening_id(part): text for part, text in opening.items()}
    texts |= {message_id(place): message.text for place, message in enumerate(messages)}
    for place, entry in enumerate(task.transcript):
        if isinstance(entry, Told):
            texts[notice_id(place)] = entry.text
            turns.append(entry.text)
        # With the reading itself in it, this text would grow as fast as it is read.
        elif (calls := [c for c in entry.calls if c.name != "read_result"]) or not entry.calls:
            turns += filter(None, [entry.reply.text, *map(_call_in_full, calls)])
    return texts | {
        TURNS: "\n\n".join(turns),
        SUMMARY: task.summary.text if task.summary else "",
        MESSAGES: "\n\n".join(f"{wording.message_heading(m)}:\n{m.text}" for m in messages),
    }


def _call_in_full(call: CallRecord) -> str:
    return f"Call of {call.name}:\n{as_json(call.arguments)}\nResult:\n{result_in_full(call)}"


def result_in_full(call: CallRecord) -> str:
    """A call's result, or for a plan the outcome of each subtask."""
    if call.subtasks:
        return digest.in_full(call.subtasks)
    return call.outcome.result if call.outcome else ""
