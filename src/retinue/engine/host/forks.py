"""A fork is a new run that starts from some of another's events, and repeats none of its calls."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from retinue.core import events
from retinue.core.files import File
from retinue.core.record import RunRecord
from retinue.core.task_record import ENDED, recorded_call
from retinue.engine.state import NextStep
from retinue.engine.wiring.member import Member
from retinue.storage.journal import Journal


def after_fan_out(journal: Sequence[events.Event], cursor: int, due: NextStep) -> int:
    """The event by which the subtasks or questions that were sent at the cursor had come back.

    Nodes that run side by side do not move the state's cursor.
    """
    waiting = set(due.get("ids", ()))
    for event in journal[cursor:]:
        if not waiting or (isinstance(event, events.StepBegan) and event.cursor > cursor):
            return event.seq - 1
        if isinstance(event, events.QuestionAnswered):
            waiting.discard(event.question)
        elif isinstance(event, events.TaskChanged) and event.status in ENDED:
            waiting.discard(event.task or "")
    return len(journal)


def copied(journal: Sequence[events.Event], id: str, now: float) -> list[events.Event]:
    """The events as those of a new run. They keep their spacing, and the last is at `now`."""
    shift = now - journal[-1].time
    copies = [event.model_copy(update={"run": id, "time": event.time + shift}) for event in journal]
    assert isinstance(copies[0], events.RunStarted)
    copies[0].forked_from = journal[0].run
    return copies


def forked(
    members: Mapping[str, Member],
    earlier: Sequence[Sequence[events.Event]],
    kept: Sequence[events.Event],
) -> events.RunForked:
    """The event that gives a fork the calls which the `earlier` runs made and it has not `kept`."""
    known: list[events.RecordedCall] = []
    for journal in earlier:
        known += _without(_calls(members, journal) + RunRecord.of(journal).unused_calls(), known)
    finished = [call for call in _calls(members, kept) if call.result is not None] if kept else []
    return events.RunForked(calls=_without(known, finished))


def add_calls_of(
    others: Sequence[Sequence[events.Event]],
    journal: Journal,
    stored: Sequence[events.Event],
    members: Mapping[str, Member],
) -> None:
    """Give a run that is resumed the calls which other forks have made while it was paused."""
    if others:
        news = forked(members, [stored, *others], stored)
        if news.calls != journal.record.unused_calls():
            journal.add(news)


def _calls(
    members: Mapping[str, Member], journal: Sequence[events.Event]
) -> list[events.RecordedCall]:
    """The calls of users' tools that did not fail, and the answers of external agents."""
    record, calls = RunRecord.of(journal), dict[object, events.RecordedCall]()
    # A graph's writes, and those that a tool makes through its `Caller`, come before its result.
    files: dict[str | None, list[File]] = {}
    writes: dict[str | None, list[tuple[str, Any]]] = {}
    for event in journal:
        match event:
            case events.ToolStarted():
                member = members.get(record.declared_agent(event.agent or ""))
                tool = member.tools.get(event.tool) if member else None
                if not (tool and tool.built_in):
                    # A fork finds a call by what the model wrote, which middleware may change.
                    asked = record.tasks[event.task or ""].calls[event.call]
                    is_wrapped = member and member.hooks.tool_middleware
                    arguments = asked.arguments if is_wrapped else event.arguments
                    call = events.RecordedCall(name=asked.name, arguments=arguments)
                    calls[event.task, event.call] = call
            case events.QuestionAsked(interrupts="tool"):
                calls.pop((event.task, event.call), None)
            case events.ToolFinished():
                written, made = files.pop(event.task, []), calls.get((event.task, event.call))
                if made and not event.fault:
                    finished = record.tasks[event.task or ""].calls[event.call]
                    calls[event.task, event.call] = recorded_call(finished, made.arguments)
                    calls[event.task, event.call].files = written
                elif event.fault != "unknown_outcome":
                    calls.pop((event.task, event.call), None)
            case events.InnerCallFinished():
                calls[event.seq] = event.call
            case events.FileWritten():
                files.setdefault(event.task, []).append(event.file)
            case events.ContextWritten():
                value = {"__overwrite__": event.value} if event.replaces else event.value
                writes.setdefault(event.task, []).append((event.key, value))
            case events.Briefed():
                writes.pop(event.task, None)
            case events.GraphReplied(missing=None):
                calls[event.seq] = _of_an_agent(
                    event.agent,
                    record.tasks[event.task or ""].brief,
                    result=event.text,
                    files=files.pop(event.task, []),
                    effects=events.ToolEffects(update=writes.pop(event.task, [])),
                )
    for task in (task for task in record.tasks.values() if task.checkpoints and not task.last_turn):
        saved = [each.model_dump(include={"snapshot", "gaps"}) for each in task.checkpoints]
        calls[task] = _of_an_agent(
            task.agent, task.brief, checkpoints=saved, files=files.get(task.id, [])
        )
    return [*calls.values()]


def _of_an_agent(agent: str | None, brief: str, **outcome: Any) -> events.RecordedCall:
    return events.RecordedCall(name=f"agent:{agent}", arguments={"task": brief}, **outcome)


def _without(
    calls: Sequence[events.RecordedCall], others: Sequence[events.RecordedCall]
) -> list[events.RecordedCall]:
    """Subtract calls by count: one made three times, and twice among the others, is left once."""

    def key(call: events.RecordedCall) -> str:
        return json.dumps([call.name, call.arguments, call.inputs], sort_keys=True)

    counts, left = Counter(map(key, others)), []
    for call in calls:
        counts[key(call)] -= 1
        if counts[key(call)] < 0:
            left.append(call)
    return left
