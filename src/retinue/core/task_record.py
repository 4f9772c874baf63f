"""A task's record, which is that task's part of its run's folded journal."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from retinue.core import events
from retinue.core.run import Question, TaskStatus

ENDED = frozenset({"done", "failed", "skipped", "stopped", "cancelled"})


@dataclass(eq=False)
class QuestionRecord:
    question: Question
    call: str | None
    answer: events.QuestionAnswered | None = None
    options: list[str] | None = None
    server: str | None = None
    seq: int = 0
    """The number of the event that asked the question."""
    interrupts: str | None = None
    time: float = 0

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that an approval showed, with the answer's changes laid over them."""
        edits = self.answer.arguments if self.answer and self.answer.approved else None
        return (self.question.arguments or {}) | (edits or {})

    @property
    def is_edited(self) -> bool:
        return self.arguments != (self.question.arguments or {})


@dataclass(eq=False)
class CallRecord:
    """A tool call, and whatever its result is waiting for."""

    id: str
    name: str
    arguments: dict[str, Any]
    problem: str | None
    started: bool = False
    questions: list[QuestionRecord] = field(default_factory=list)
    subtasks: list["TaskRecord"] = field(default_factory=list)
    outcome: events.ToolFinished | None = None
    repeats: int = 0
    """The number of turns in which the task made this call and got this result."""

    @property
    def approval(self) -> QuestionRecord | None:
        return next((asked for asked in self.questions if asked.question.kind == "approval"), None)

    @property
    def own_result(self) -> str:
        """The call's result, without the line that tells the model of a person's changes."""
        result = self.outcome.result if self.outcome else ""
        return result.partition("\n")[2] if self.approval and self.approval.is_edited else result

    @property
    def ready(self) -> bool:
        return (
            self.outcome is None
            and all(asked.answer for asked in self.questions)
            and all(subtask.ended for subtask in self.subtasks)
        )


@dataclass(eq=False)
class Turn:
    reply: events.ModelReplied
    calls: list[CallRecord]
    tool_seconds: float = 0


class RepeatCounter:
    """Counts the turns in which a call had the same result, since the task last got a new one."""

    __slots__ = ("_ever", "_turns")

    def __init__(self) -> None:
        self._ever: set[int] = set()
        self._turns: dict[int, set[int]] = {}

    def count(self, fingerprint: int, turn: int, succeeded: bool) -> int:
        if succeeded and fingerprint not in self._ever:
            self._turns.clear()
        self._ever.add(fingerprint)
        self._turns.setdefault(fingerprint, set()).add(turn)
        return len(self._turns[fingerprint])


@dataclass(eq=False, slots=True)
class TaskRecord:
    id: str
    created: events.TaskCreated
    parent: "TaskRecord | None"
    needs: list["TaskRecord"]
    agent: str
    addressee: str
    """The name that the task was last given to: `agent`, or the pool that `agent` is in."""
    depth: int = 0
    status: TaskStatus = "waiting"
    result: str | None = None
    data: Any = None
    error: str | None = None
    dependents: list["TaskRecord"] = field(default_factory=list)
    subtasks: list["TaskRecord"] = field(default_factory=list)
    replacements: list["TaskRecord"] = field(default_factory=list)
    """The later subtasks that name this one under `replaces`."""
    unreported: list["TaskRecord"] = field(default_factory=list)
    """Subtasks that no call waits for, and whose outcome its agent has not been told."""
    suspended: bool = False
    """Whether the task ended only because its run did."""
    times_taken: int = 0
    cut_short: int = 0
    """How many times in a row a worker has taken the task over in the middle of a call."""

    briefed: events.Briefed | None = None
    transcript: list[Turn | events.Told] = field(default_factory=list)
    """The turns of the agent that holds the task now. A handoff starts a new transcript."""
    summary: events.Summarised | None = None
    calls: dict[str, CallRecord] = field(default_factory=dict)
    """Every call that any agent has made for the task."""
    handoffs: list[events.HandedOff] = field(default_factory=list)
    hops: list[tuple[str, str]] = field(default_factory=list)
    """The handoffs since the user last said something to the task."""
    tried: set[str] = field(default_factory=set)
    """The members of a pool that have had the task."""
    questions: list[QuestionRecord] = field(default_factory=list)
    unheard: events.QuestionAnswered | None = None
    """The answer to a question that Retinue asked for the task, until its agent is told."""
    answers_heard: int = 0
    inbox: list[events.MessageSent] = field(default_factory=list)
    received: list[events.MessageSent] = field(default_factory=list)
    """Every message that was sent to the task, read or not."""
    published_heard: int = 0
    context_seen: dict[str, int] = field(default_factory=dict)
    files_seen: dict[str, int] = field(default_factory=dict)
    paused: events.GraphPaused | None = None
    checkpoints: list[events.Checkpoints] = field(default_factory=list)
    """What the graph of the task's agent has saved, oldest first."""
    answered_from: list[events.Checkpoints] = field(default_factory=list)
    """What the agent's graph had saved when it last answered."""
    replied: events.GraphReplied | None = None
    saved_at_pause: int = 0
    """How many checkpoints the agent's graph had when it last paused."""
    kept: dict[str | None, list[events.OutcomeKept]] = field(default_factory=dict)
    """The outcomes that middleware has got, by unfinished tool call, or under None for the turn."""
    turn_interrupts: list[QuestionRecord] = field(default_factory=list)
    """The questions that middleware has raised during the turn that it has not yet finished."""
    guarded: bool = False
    """Whether an agent with answer guards has held the task."""
    remote: events.RemoteTaskSeen | None = None
    missing: str | None = None
    """What the answer lacks, if the task's agent is a team whose run was partial."""
    outdated: bool = False
    """Whether the task must answer again, as a resume has redone work that its answer rests on."""
    attempt: int = 1
    """The number of the attempt, which grows each time that the ended task is taken up again."""

    turns: int = 0
    turns_before: int = 0
    """The turns of a subtask's earlier attempts, which no longer count towards its limit."""
    overflows: int = 0
    worked: float = 0
    fresh_from: int = 0
    """The transcript's place from which the monitor counts, after a retry or a clarification."""
    repeat_counter: RepeatCounter = field(default_factory=RepeatCounter)

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def can_go_on(self) -> bool:
        return self.suspended or not self.ended

    @property
    def is_cancelled(self) -> bool:
        """Whether the task was cancelled for itself, and not along with its run."""
        return self.status == "cancelled" and not self.suspended

    @property
    def is_replaced(self) -> bool:
        """Whether a later subtask has its work now, so that a resume tries only that one."""
        return any(task.replacements for task in self.lineage())

    @property
    def brief(self) -> str:
        return self.created.brief

    @property
    def last_turn(self) -> Turn | None:
        """The model's latest turn, unless the agent has been told something since."""
        last = self.transcript[-1] if self.transcript else None
        return last if isinstance(last, Turn) else None

    @property
    def holder_calls(self) -> list[CallRecord]:
        """The calls of the agent that holds the task now, oldest first."""
        turns = (entry for entry in self.transcript if isinstance(entry, Turn))
        return [call for turn in turns for call in turn.calls]

    @property
    def pending_calls(self) -> list[CallRecord]:
        turn = self.last_turn
        return [call for call in turn.calls if call.outcome is None] if turn else []

    @property
    def open_questions(self) -> list[Question]:
        return [asked.question for asked in self.questions if asked.answer is None]

    def stamped(self, event: events.Event) -> events.Event:
        """Mark the event as this task's, and return it."""
        event.task, event.agent, event.parent = self.id, self.agent, self.created.parent
        return event

    def lineage(self) -> list["TaskRecord"]:
        """List this task, its parent, and so on up to the root."""
        return [self, *self.parent.lineage()] if self.parent else [self]

    def with_all_below(self) -> Iterator["TaskRecord"]:
        yield self
        for subtask in self.subtasks:
            yield from subtask.with_all_below()

    def receive(self, message: events.MessageSent) -> None:
        self.inbox.append(message)
        self.received.append(message)

    def successors(self) -> list["TaskRecord"]:
        """List the tasks that replace this one, the tasks that replace those, and so on."""
        return _reachable(self, lambda task: task.replacements)

    def take_over(self, earlier: "TaskRecord") -> None:
        """Become the earlier task's replacement, unless this task waits for it and so needs it."""
        # What a model's subtask needs lies in its own plan, which is later than all it replaces.
        awaited = [] if self.created.call else _reachable(self, lambda t: t.needs + t.replacements)
        if earlier.parent and {self, *awaited}.isdisjoint(earlier.lineage()):
            earlier.replacements.append(self)

    def drop_turns(self) -> None:
        """Free the transcript of a row that nothing can reopen. A map has too many to keep."""
        self.transcript, self.briefed = [], None

    def go_on_from(self, earlier: "TaskRecord") -> None:
        self.transcript, self.calls = [*earlier.transcript], dict(earlier.calls)
        self.summary, self.files_seen = earlier.summary, dict(earlier.files_seen)
        self.fresh_from = len(self.transcript)

    def turns_left(self, limit: int) -> int:
        return limit - self.turns + self.turns_before

    def was_told(self, kind: events.Notice, since: int) -> int:
        """Count the notices of this kind, from that place in the transcript on."""
        entries = self.transcript[since:]
        return sum(isinstance(entry, events.Told) and entry.kind == kind for entry in entries)

    def reopen(self) -> None:
        self.attempt += self.ended
        self.status = "needs_input" if self.open_questions else "waiting"
        self.result, self.error, self.suspended = None, None, False
        if any(need.replacements for need in self.needs):
            self._need_replacements()

    def _need_replacements(self) -> None:
        """Wait for the subtasks that now do the work of its needs, and build on their results."""
        before = self.needs
        attempts = (task for need in before for task in (need, *need.successors()))
        latest = (task for task in attempts if task.status == "done" or not task.replacements)
        self.needs = list(dict.fromkeys(latest))
        for need in self.needs:
            if need not in before:
                need.dependents.append(self)

    def retry(self) -> None:
        """Try again, along with the subtasks whose failure its model has not yet answered to."""
        if self.status == "done" or self.is_replaced:
            return
        self.reopen()
        self.start_afresh()
        self.tried.clear()
        self.worked = self.cut_short = 0
        self.turns_before = self.turns if self.parent else 0
        for subtask in self.unreported:
            subtask.retry()
        for call in self.last_turn.calls if self.last_turn else ():
            for subtask in call.subtasks:
                call.outcome = call.outcome if subtask.status == "done" else None
                subtask.retry()

    def retry_missing(self) -> None:
        """Try again what the answer lacks, and reopen every finished task that built on that."""
        stale: dict[TaskRecord, None] = {}
        waiting = [task for task in missing_under(self) if not task.is_replaced]
        while waiting:
            if (task := waiting.pop()) not in stale:
                stale[task] = None
                waiting += [*filter(None, [task.parent])]
                built_on_it = (other for other in task.dependents if other.status == "done")
                waiting += [other for other in built_on_it if not other.is_replaced]
        for task in [task for task in stale if task.status == "done"]:
            builds_on_stale = bool(task.missing) or any(need in stale for need in task.needs)
            task.outdated = builds_on_stale and task.last_turn is not None
            task.reopen()
            task.start_afresh()
            task.worked = 0
        for task in stale:
            if task.ended:
                task.retry()
        for task in stale:
            awaited = {subtask for call in task.pending_calls for subtask in call.subtasks}
            due = {*task.unreported, *(sub for sub in task.subtasks if sub in stale)} - awaited
            task.unreported = [subtask for subtask in task.subtasks if subtask in due]

    def lack(self, missing: str | None) -> None:
        """Add to what the answer lacks. Only a resume makes that good, not another answer."""
        if missing and missing not in (self.missing or ""):
            self.missing = "; ".join(filter(None, [self.missing, missing]))

    def start_afresh(self) -> None:
        self.fresh_from = len(self.transcript)
        self.repeat_counter = RepeatCounter()
        self.hops.clear()

    def reset_graph(self) -> None:
        self.paused, self.checkpoints = None, []

    def add_turn(self, reply: events.ModelReplied) -> None:
        calls = [CallRecord(c.id, c.name, c.arguments, c.problem) for c in reply.calls]
        self.calls |= {call.id: call for call in calls}
        self.transcript.append(Turn(reply, calls))
        self.turns += 1
        self.kept.clear()
        self.turn_interrupts.clear()

    def pass_to(self, agent: str) -> None:
        self.agent = self.addressee = agent
        self.briefed = self.summary = self.unheard = self.missing = None
        self.reset_graph()
        self.answered_from = []
        self.kept.clear()
        self.transcript, self.fresh_from, self.published_heard = [], 0, 0
        unread = set(map(id, self.inbox))
        self.inbox = [m for m in self.received if m.is_from_user or id(m) in unread]
        self.tried.clear()
        self.context_seen.clear()
        self.files_seen.clear()


def missing_under(task: TaskRecord) -> list[TaskRecord]:
    """The tasks, from this one down, whose work its answer lacks.

    A subtask that is done makes good the earlier ones that it `replaces`, with all below them.
    """
    missing = [task] if task.missing and task.status == "done" else []
    for subtask in task.subtasks:
        missing += missing_with(subtask)
    return missing


def missing_with(subtask: TaskRecord) -> list[TaskRecord]:
    """List what a delegator lacks of a subtask: all of it, some work below it, or nothing."""
    if any(successor.status == "done" for successor in subtask.successors()):
        return []
    return missing_under(subtask) if subtask.status == "done" else [subtask]


def _reachable(
    start: TaskRecord, onward: Callable[[TaskRecord], list[TaskRecord]]
) -> list[TaskRecord]:
    found: dict[TaskRecord, None] = {}
    waiting = deque(onward(start))
    while waiting:
        if (task := waiting.popleft()) not in found:
            found[task] = None
            waiting += onward(task)
    return list(found)


def recorded_call(call: CallRecord, arguments: dict[str, Any]) -> events.RecordedCall:
    """The finished call, as a fork is given it."""
    assert call.outcome
    rest = {key: getattr(call.outcome, key) for key in ("images", "effects", "inputs")}
    return events.RecordedCall(name=call.name, arguments=arguments, result=call.own_result, **rest)
