"""What the nodes return: the parts of the state that the journal's new events have changed."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import LC_ID_PREFIX, AIMessage, AnyMessage, ToolMessage
from langgraph.types import Overwrite

from retinue.core.names import SUPERVISOR
from retinue.core.outcome import ending_note, outcome_of, partial_answer
from retinue.core.record import RunRecord
from retinue.core.task_record import CallRecord, TaskRecord, Turn
from retinue.core.values import with_small_integers
from retinue.core.views import excerpt, run_state, task_state, work_so_far
from retinue.engine.host.conversation import which_id
from retinue.engine.host.invocation import Invocation
from retinue.engine.runtime.due import StepName, awaited_subtasks, next_step
from retinue.engine.runtime.session import Session
from retinue.engine.state import NextStep

Update = dict[str, Any]


def due_for(session: Session, task: TaskRecord, step: StepName) -> NextStep:
    """Describe a task's next step, with what it sends. Subtasks go longest chain first."""
    if step == "questions":
        return {"step": step, "ids": [question.id for question in task.open_questions]}
    if step != "subtasks":
        return {"step": step}
    subtasks = sorted(awaited_subtasks(session.record, task), key=lambda each: -each.created.rank)
    for subtask in subtasks:
        if not subtask.created.row or subtask.id in session.scheduler.settled:  # rows are many
            session.scheduler.settled[subtask.id].clear()
    return {"step": step, "ids": [subtask.id for subtask in subtasks]}


def team_update(invocation: Invocation, state: Mapping[str, Any], *, sends: bool) -> Update:
    """The update of a team-level node that runs alone. With `sends`, its edge may fan out."""
    session = invocation.session
    record, root = session.record, session.record.root
    step = next_step(record, root)
    due: NextStep = due_for(session, root, step) if sends else {"step": step}
    due |= {"agent": root.addressee, "request": invocation.request}
    now: Update = {"agent": root.addressee, "run": record.id, "due": due, "cursor": record.length}
    if not invocation.is_watched():  # `Team.run` reads all else from the journal
        return now
    now |= run_state(record, session.view.roster.shared_keys)
    update = {key: value for key, value in now.items() if key not in state or state[key] != value}
    update |= _shared_keys(session, state, now["context"])
    if step == "end" and (answer := _answer(record, state["messages"])):
        update["messages"] = [answer]
    elif which := record.asked_which:
        asking = AIMessage(which.text, id=which_id(which.request_id or ""), name=SUPERVISOR)
        update |= {} if state["messages"][-1].id == asking.id else {"messages": [asking]}
    return update


def subtasks_update(invocation: Invocation, ids: Iterable[str]) -> Update:
    """The update of a node that has worked on these subtasks, beside other such nodes."""

    if not invocation.is_watched():
        return {}
    tasks = filter(None, map(invocation.session.record.tasks.get, ids))
    return {"tasks": [task_state(each) for task in tasks for each in task.with_all_below()]}


def agent_update(invocation: Invocation, task: TaskRecord, cursor: int | None) -> Update:
    """The agent's turns and results past the cursor or, with none, all of its own."""
    record = invocation.session.record
    update: Update = {"agent": task.addressee} if task.parent or cursor is None else {}
    if not invocation.is_watched():
        return update
    turns = [entry for entry in task.transcript if isinstance(entry, Turn)]
    # A handoff starts a new transcript, so its own result is only among the task's calls.
    calls = task.holder_calls if cursor is None else task.calls.values()
    messages: dict[int, AnyMessage] = {turn.reply.seq: _reply(turn) for turn in turns}
    messages |= {c.outcome.seq: _result(c) for c in calls if c.outcome}
    if new := [messages[seq] for seq in sorted(messages) if seq > (cursor or 0)]:
        update["messages"] = new
    return update | {"run": record.id, "cursor": record.length}


def _shared_keys(session: Session, state: Mapping[str, Any], values: Mapping[str, Any]) -> Update:
    keys, update = session.view.roster.shared_keys, {}
    for key in values.keys() & keys.channels.keys():
        if key in state and keys.is_same(state[key], values[key]):
            continue
        value = update[key] = keys.typed(key, values[key])
        if key in state and keys.is_reduced_by_graph(key):
            since = (w for w in session.record.context[key] if w.seq > state.get("cursor", 0))
            writes = [with_small_integers(write.value) for write in since]
            update[key] = keys.update_between(key, state[key], value, writes) or Overwrite(value)
    return update


def _reply(turn: Turn) -> AIMessage:
    reply = turn.reply
    calls = [{"id": c.id, "name": c.name, "args": excerpt(c.arguments)} for c in turn.calls]
    id = _streamed_id(turn) or f"{reply.run}-{reply.seq}"
    return AIMessage(excerpt(reply.text), id=id, name=reply.agent, tool_calls=calls)


def _result(call: CallRecord) -> ToolMessage:
    outcome = call.outcome
    assert outcome
    return ToolMessage(
        excerpt(outcome.result),
        id=f"{outcome.run}-{outcome.seq}",
        name=call.name,
        tool_call_id=call.id,
        status="error" if outcome.fault else "success",
    )


def _answer(record: RunRecord, messages: list[AnyMessage]) -> AIMessage | None:
    ending, root = outcome_of(record), record.root
    if not ending or messages[-1].response_metadata.get("run") == record.id:
        return None
    status, reason = ending
    text = (root.result and partial_answer(record)) or "\n\n".join(
        filter(
            None, [ending_note(record.wording, status, reason), work_so_far(root, record.wording)]
        )
    )
    id = _streamed_id(root.last_turn) if root.last_turn and status == "done" else None
    data = with_small_integers(root.data)
    about = {"run": record.id, "status": status, "reason": reason, "data": data}
    if status == "stopped" and root.result:
        about["refusal"] = root.result
    if replies := record.replies():
        about["replies"] = replies
    if recap := record.recap:  # so that the next turns need not summarise the thread again
        about["recap"] = [recap.covers, recap.text]
    if original := record.started.forked_from:
        about["forked_from"] = original
    return AIMessage(text, id=id, name=root.agent, response_metadata=about)


def _streamed_id(turn: Turn) -> str | None:
    """Return the id under which a reply was streamed, so that a chat view shows it once.

    A provider's own ids are not used, since a repeated one would replace an earlier message.
    """
    return turn.reply.id if (turn.reply.id or "").startswith(LC_ID_PREFIX) else None
