"""Rerunning a recorded run on today's team, with the recording in place of the outside world."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from retinue.core import events
from retinue.core.errors import Diverged, InputError
from retinue.core.record import RunRecord
from retinue.core.views import as_summary
from retinue.engine.replay.recording import Difference, Recording, diff_of
from retinue.engine.replay.stand_ins import RecordedResources, with_stand_ins
from retinue.engine.runs.in_process import InProcess
from retinue.engine.runs.live import LiveRun
from retinue.engine.runtime.session import Session
from retinue.engine.runtime.starting import begin
from retinue.engine.wiring.roster import Roster
from retinue.storage.journal import Journal
from retinue.storage.memory import MemoryStore
from retinue.storage.stored_runs import RecordedRun

Answers = list[events.QuestionAnswered]


async def replay(roster: Roster, run: RecordedRun) -> Difference | None:
    recorded, earlier, recalled = run
    recording, store = Recording(recorded), MemoryStore()
    for each in recalled:
        await store.append(each[0].run, each, as_summary(RunRecord.of(each)))
    _check_has_agents(roster, recorded, recording.record)
    if recording.record.started.forked_from or any(step.edits for step in recording.record.steps):
        raise InputError(
            f"Run {recording.record.id} is a fork or was edited, so it did not follow from its "
            "request alone. It cannot be replayed."
        )
    if any(isinstance(each, events.TaskChanged) for each in recording.record.requests.values()):
        raise InputError(
            f"A subtask of run {recording.record.id} was cancelled, so it cannot be replayed."
        )
    if wrapped := _with_wrapped_tools(roster, recorded, recording.record):
        raise InputError(
            f"Middleware asked about or changed a call of {wrapped} in run {recording.record.id}. "
            "No middleware runs in a replay, so it cannot be replayed."
        )
    engine = InProcess(with_stand_ins(roster, recording), store)
    # With its last limits, since those are what let it get as far as it did.
    limits = {**recording.record.limits, "deadline": None, "cost": None}
    started = recording.record.started.model_copy(update={"limits": limits, "seq": 0})
    journal = begin(Journal(store, RunRecord(started), roster.redactor()))
    for event in recorded:
        from_python = (
            isinstance(event, events.TaskCreated) and event.parent and not (event.call or event.row)
        )
        if from_python and getattr(event, "continues", None):
            raise InputError(
                f"Run {event.run} cannot be replayed: an added task continues another."
            )
        if from_python or (isinstance(event, events.ContextWritten) and not event.task):
            journal.add(event.model_copy())

    recording.journal_in(journal)

    async def drive() -> None:
        session = Session(engine.roster, journal, store.blobs, earlier)
        session.resources = RecordedResources(journal.record, session.resources, recording)
        await LiveRun(engine, session).wait()

    with suppress(Diverged):
        async with store.claim(recording.record.id):
            await drive()
            for resumed, answers in _resumes(recorded):
                if _resume(journal, recording.record, resumed, answers):
                    await drive()
        recording.check_all_were_made()
        finished = not recording.record.root.can_go_on
        if finished and (diff := diff_of(_outcome(recording.record), _outcome(journal.record))):
            recording.diverge(
                recording.record.root.created.model_copy(update={"seq": len(recorded)}),
                "the outcome differs",
                diff,
            )
    return recording.difference


def _check_has_agents(roster: Roster, recorded: Sequence[events.Event], record: RunRecord) -> None:
    taken = {
        record.declared_agent(e.agent or "") for e in recorded if isinstance(e, events.TaskTaken)
    }
    if brought := sorted(taken - roster.members.keys() - roster.pools.keys()):
        raise InputError(
            f"A worker brought {', '.join(brought)} to run {record.id}. "
            "Replay it with a team that has all of its agents."
        )


def _with_wrapped_tools(
    roster: Roster, recorded: Sequence[events.Event], record: RunRecord
) -> str | None:
    """An agent whose calls middleware may have changed, made again or not made at all."""
    started = Counter((e.task, e.call) for e in recorded if isinstance(e, events.ToolStarted))
    for event in recorded:
        member = roster.members.get(record.declared_agent(event.agent or ""))
        if isinstance(event, events.QuestionAsked) and event.interrupts == "middleware":
            return event.agent
        if isinstance(event, events.ToolFinished) and member and member.hooks.tool_middleware:
            call = record.tasks[event.task or ""].calls[event.call]
            is_unmade = call.name in member.tools and not started[event.task, event.call]
            shown = call.approval and call.approval.question.arguments
            is_changed = shown and not call.arguments.items() <= shown.items()
            is_unmade = is_unmade and event.fault != "refused"
            if is_changed or (is_unmade and not call.problem):
                return event.agent
    return None


def _resumes(recorded: Sequence[events.Event]) -> list[tuple[events.RunResumed, Answers]]:
    """List the run's resumes, each with the files and the answers that it brought."""
    resumes: list[tuple[events.RunResumed, Answers]] = []
    for event in recorded:
        if isinstance(event, events.RunResumed):
            resumes.append((events.RunResumed(files=event.files, deleted=event.deleted), []))
        elif resumes and isinstance(event, events.QuestionAnswered):
            resumes[-1][1].append(event)
    return resumes


def _resume(
    journal: Journal, recorded: RunRecord, resumed: events.RunResumed, answers: Answers
) -> bool:
    """Resume as the recording did. Questions are matched by call and words, as ids may shift."""
    record = journal.record
    waiting, due = record.open_questions(), []
    for answer in answers:
        asked = recorded.questions[answer.question]
        alike = [
            q for q in waiting if (q.task, q.text) == (asked.question.task, asked.question.text)
        ]
        if same := [q for q in alike if record.questions[q.id].call == asked.call]:
            waiting.remove(same[0])
            due.append(answer.model_copy(update={"question": same[0].id}))
    if not due and record.status not in ("failed", "partial"):
        return False
    for event in [resumed, *due]:
        journal.add(event)
    return True


def _outcome(record: RunRecord) -> list[str]:
    tasks = [f"[{task.id}] {task.status}: {task.result}" for task in record.tasks.values()]
    asked = [
        f"[{q.question.task}] asks: {q.question.text}" for q in record.questions.values() if q.call
    ]
    return [f"route: {record.route}", *sorted(tasks + asked)]
