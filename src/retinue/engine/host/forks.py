"""A fork is a new run that starts from some of another's events, and repeats none of its calls."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from retinue.core import events
from retinue.core.record import RunRecord
from retinue.core.task_record import ENDED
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
    written: dict[tuple[str | None, str | None], list[events.FileWritten]] = {}
    for event in journal:
        match event:
            case events.ToolStarted():
                member = members.get(record.founder(event.agent or ""))
                tool = member.tools.get(event.tool) if member else None
                if not (tool and tool.built_in):
                    call = events.RecordedCall(name=event.tool, arguments=event.arguments)
                    calls[event.task, event.call] = call
            case events.ToolFinished(fault=None) if made := calls.get((event.task, event.call)):
                asked = record.tasks[event.task or ""].calls[event.call].approval
                # The line that tells the model of a person's changes is no part of the result.
                edited = asked and asked.is_edited
                made.result = event.result.partition("\n")[2] if edited else event.result
                made.images = event.images
            case events.ToolFinished() if event.fault != "unknown_outcome":
                calls.pop((event.task, event.call), None)
            case events.InnerCallFinished():
                calls[event.seq] = event.call
            case events.FileWritten():
                written.setdefault((event.task, event.agent), []).append(event)
            case events.GraphReplied(missing=None):
                calls[event.seq] = events.RecordedCall(
                    name=f"agent:{event.agent}",
                    arguments={"task": record.tasks[event.task or ""].brief},
                    result=event.text,
                    files=[each.file for each in written.pop((event.task, event.agent), [])],
                )
    return [*calls.values()]


def _without(
    calls: Sequence[events.RecordedCall], others: Sequence[events.RecordedCall]
) -> list[events.RecordedCall]:
    """A call that was made three times, and is twice among the others, is left once."""

    def key(call: events.RecordedCall) -> str:
        return json.dumps([call.name, call.arguments], sort_keys=True)

    counts, left = Counter(map(key, others)), []
    for call in calls:
        counts[key(call)] -= 1
        if counts[key(call)] < 0:
            left.append(call)
    return left
