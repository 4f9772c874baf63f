"""A run's record, which is its journal folded one event at a time."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from retinue.core import events
from retinue.core.file_table import FileTable
from retinue.core.files import File
from retinue.core.reservations import Reservations
from retinue.core.run import Question, Route, RunStatus, Usage
from retinue.core.situation import Exchange
from retinue.core.source import Source
from retinue.core.task_record import CallRecord, QuestionRecord, TaskRecord
from retinue.core.wording import stored_wording

ROOT = "root"
# Most of a large journal is of these types, so they are looked for first.
_COMMONEST = frozenset({"task_changed", "briefed", "model_called", "model_replied"})


class PartialAnswer(NamedTuple):
    result: str
    data: Any
    missing: str


class RunRecord:
    def __init__(self, started: events.RunStarted) -> None:
        self.id = started.run
        self.started = started
        self.wording = stored_wording(started.wording)
        self.status: RunStatus = "running"
        self.reason: str | None = None
        self.halted: str | None = None
        self.partial: PartialAnswer | None = None
        """The answer that the run had when it was last partial, unless it has since been done."""
        self.attempt = 1
        """How many times the run has been started or resumed."""
        self.limits = dict(started.limits)
        self.concurrency = started.map.concurrency if started.map else None
        self.team, self.model = started.team, started.model
        self.has_deps = bool(started.has_deps)
        self.holders: dict[str, None] = {}
        """The agents that have held one of the run's tasks, in order."""
        self.kinds_asked: set[str] = set()
        self.routes: list[events.Routed] = []
        self.tasks: dict[str, TaskRecord] = {}
        self.questions: dict[str, QuestionRecord] = {}
        self.answered: list[QuestionRecord] = []
        self.refusals: list[QuestionRecord] = []
        """The approvals that a person refused."""
        self.agents: list[events.AgentAdded] = []
        self.declared_agents: dict[str, str] = {}
        """The declared agent that each created agent descends from."""
        self.published: list[events.MessageSent] = []
        self.user_messages: list[events.MessageSent] = []
        self.requests: dict[str, events.Event] = {}
        """The first event of each outside request that has reached the run, by the request's id."""
        self.asked_which: events.AskedWhich | None = None
        self.messages_between: Counter[frozenset[str]] = Counter()
        self.context: dict[str, list[events.ContextWritten]] = {}
        self.context_values: dict[str, tuple[int, Any]] = {}
        """The cache of `ContextKeys`: how many of each key's writes are folded, and their value."""
        self.assigned: set[str] = set()
        """The members of pools that have had a task."""
        self.steps: list[events.StepBegan] = []
        self.recorded_calls: dict[int, events.RecordedCall] = {}
        """The calls of a fork's original that the fork has not yet come to, by their index."""
        self.inherited = set(started.files)
        self.files = FileTable(started.files)
        self.last_versions = {file.path: file.version for file in started.files}
        self.files_changed: dict[str, float] = {}
        """The time at which each path was last written or deleted."""
        self.bytes_written = 0
        self.sources: dict[Source, None] = {}
        """The places that the run's agents were shown, in order."""
        self.unread: dict[str, str] = {}
        self.recap: events.Summarised | None = None
        self.usage = Usage()
        self.spent = 0.0
        """The cost of the calls whose price is known."""
        self.unanswered = 0
        """Model calls in flight, or abandoned in flight."""
        self.reserved = Reservations()
        self.most_read = self.most_written = 0
        """The most tokens in one call."""
        self.length = 1
        self.turned_at = 1
        """The number of the event with which the run last began, resumed or came to rest."""
        self.active_seconds = 0.0
        self._last_time = 0.0

    @classmethod
    def of(cls, journal: Iterable[events.Event]) -> "RunRecord":
        first, *rest = journal
        assert isinstance(first, events.RunStarted)
        record = cls(first)
        for event in rest:
            record.apply(event)
        return record

    @property
    def root(self) -> TaskRecord:
        return self.tasks[ROOT]

    @property
    def last_time(self) -> float:
        return max(self.started.time, self._last_time)

    @property
    def route(self) -> Route | None:
        for routed in self.routes:
            if routed.decision.agent and routed.decision.by:
                return Route(agent=routed.decision.agent, by=routed.decision.by)
        return None

    @property
    def is_over(self) -> bool:
        """Whether the run has run its course, rather than been paused or cut short."""
        return bool(self.halted and self.status == "stopped") or not self.root.can_go_on

    @property
    def is_unblocked(self) -> bool:
        """Whether the run is paused, though the tasks that asked have since been cancelled."""
        return self.status == "needs_input" and not self.open_questions()

    def works_on_rows(self, task: TaskRecord) -> bool:
        return bool(task.created.for_each if task.parent else self.started.map)

    def unused_calls(self) -> list[events.RecordedCall]:
        return [*self.recorded_calls.values()]

    def declared_agent(self, agent: str) -> str:
        """Return the agent, or the declared ancestor whose grants and workers it has."""
        return self.declared_agents.get(agent, agent)

    def written_files(self) -> list[File]:
        """The latest version of each file that this run wrote."""
        return [file for file in self.files.values() if file not in self.inherited]

    def deleted_files(self) -> list[str]:
        gone = self.files_changed.keys() - self.files.keys()
        return sorted(gone and gone & {file.path for file in self.inherited})

    def open_questions(self) -> list[Question]:
        return [
            asked.question
            for asked in self.questions.values()
            if asked.answer is None and not self.tasks[asked.question.task].ended
        ]

    def replies(self) -> list[str]:
        """List the ids of the thread's later requests that this run took as answers."""
        kinds = (events.QuestionAnswered, events.AskedWhich)
        return [id for id, event in self.requests.items() if isinstance(event, kinds)]

    def exchanges(self, questions: Iterable[QuestionRecord]) -> list[Exchange]:
        return [Exchange(q.question.text, q.answer.text) for q in questions if q.answer]

    def apply(self, event: events.Event) -> None:
        self.length += 1
        if event.request_id:  # it may come long after a crash, and is no sign of work
            self.requests.setdefault(event.request_id, event)
        else:
            if self.status == "running" and not isinstance(event, events.RunResumed):
                self.active_seconds += max(0, event.time - self.last_time)
            self._last_time = max(self._last_time, event.time)
        match event:
            case _ if event.type in _COMMONEST and event.task:
                self._advance(self.tasks[event.task], event)
            case events.RunResumed():
                self._resume(event)
            case events.RunEnded():
                self._end(event)
            case events.RunHalted():
                self.halted = self.halted or event.reason
            case events.StepBegan():
                self.steps.append(event)
            case events.RunForked():
                self._fork(event)
            case events.CallReused():
                del self.recorded_calls[event.index]
            case events.TaskCreated():
                self._create(event)
            case events.ContextWritten():
                writes = self.context.setdefault(event.key, [])
                writes.append(event)
                if event.task:
                    self.tasks[event.task].context_seen[event.key] = len(writes)
            case events.MessageSent(is_from_user=True):
                self.user_messages.append(event)
                for task in [self.tasks[event.to]] if event.to else self.tasks.values():
                    task.receive(event)
            case events.MessageSent(to=None):
                self.published.append(event)
            case events.AskedWhich():
                self.asked_which = event
            case _ if event.task:
                self._advance(self.tasks[event.task], event)

    def _resume(self, event: events.RunResumed) -> None:
        if self.status == "partial":
            self.root.retry_missing()
        elif self.started.map and self.status != "needs_input":
            for row in self.root.subtasks:
                if not row.can_go_on:
                    row.retry()
        self.status, self.reason, self.halted = "running", None, None
        self.reserved, self.attempt = Reservations(), self.attempt + 1
        self.turned_at, self.asked_which = self.length, None
        self.limits |= event.limits
        self.concurrency = event.concurrency or self.concurrency
        self.has_deps |= bool(event.has_deps)
        self.team, self.model = event.team or self.team, event.model or self.model
        self.inherited.update(event.files)
        for file in event.files:
            self.files[file.path], self.last_versions[file.path] = file, file.version
        for path in event.deleted:
            self.files.pop(path, None)
        if not self.root.can_go_on:
            self.root.retry()
        for task in self.tasks.values():
            if task.suspended or not task.ended:
                task.reopen()

    def _fork(self, event: events.RunForked) -> None:
        """Take the original's calls, and reopen each approval whose call may be made again."""
        self.recorded_calls = dict(enumerate(event.calls))
        for task in self.tasks.values():
            for call in task.pending_calls:
                if (asked := call.approval) and asked.answer and asked.answer.approved:
                    asked.answer = None

    def _end(self, event: events.RunEnded) -> None:
        self.status, self.reason, self.turned_at = event.status, event.reason, self.length
        if event.status == "partial":
            self.partial = PartialAnswer(self.root.result or "", self.root.data, event.reason or "")
        elif event.status == "done":
            self.partial = None
        if event.status != "needs_input":
            for task in self.tasks.values():
                if not task.ended:
                    task.status = "cancelled" if event.status == "cancelled" else "stopped"
                    task.error, task.suspended = event.reason, True

    def _create(self, event: events.TaskCreated) -> None:
        assert event.task and event.agent
        parent = self.tasks[event.parent] if event.parent else None
        needs = [self.tasks[need] for need in event.needs]
        task = TaskRecord(event.task, event, parent, needs, event.agent, event.agent)
        self.tasks[task.id], self.holders[task.agent] = task, None
        for need in needs:
            need.dependents.append(task)
        for replaced in filter(None, map(self.tasks.get, event.replaces)):
            task.take_over(replaced)
        if event.continues:
            task.go_on_from(self.tasks[event.continues])
        if parent:
            task.depth = parent.depth + 1
            parent.subtasks.append(task)
            (parent.calls[event.call].subtasks if event.call else parent.unreported).append(task)
            if parent.is_cancelled:  # its step had not yet noticed
                task.status, task.error = parent.status, parent.error
        for message in self.user_messages:
            if not message.to:
                task.receive(message)

    def _advance(self, task: TaskRecord, event: events.Event) -> None:
        match event:
            case events.TaskChanged() if not task.is_cancelled:
                task.status, task.error, task.suspended = event.status, event.error, False
                task.result, task.data = event.result, event.data
                is_final = task.status == "done" and not (
                    task.subtasks or task.needs or task.missing
                )
                if is_final and task.created.row:
                    task.drop_turns()
                if task.ended:  # another attempt must not meet the same replies
                    task.kept.pop(None, None)
                if task.ended or event.error:
                    self.reserved.release_all(task.id)
            case events.ModelCalled():
                self.unanswered += 1
                self.reserved.hold(task.id, event)
            case events.ModelReplied():
                self._reply(task, event)
            case events.Briefed():
                task.briefed, task.answers_heard = event, len(self.answered)
                task.guarded |= bool(event.guarded)
                self.sources |= {Source(path=m.name): None for m in event.media or () if m.name}
            case events.TaskTaken():
                task.times_taken += 1
                in_a_tool = any(call.started for call in task.pending_calls)
                task.cut_short += in_a_tool or self.reserved.held_by(task.id)
                self.reserved.release_all(task.id)
            case events.Routed():
                self.routes.append(event)
            case events.Assigned():
                task.agent, self.holders[event.to] = event.to, None
                task.tried.add(event.to)
                self.assigned.add(event.to)
            case events.HandedOff():
                task.handoffs.append(event)
                task.hops.append((task.addressee, event.to))
                task.pass_to(event.to)
                self.holders[event.to] = None
            case events.SourcesRead():
                self.sources |= dict.fromkeys(event.sources)
                self.unread |= event.unread
            case events.Told():
                self._tell(task, event)
            case events.Summarised(of="task"):
                task.summary = event
            case events.Summarised():
                self.recap = event
            case events.TurnTaken():
                stamps = event.model_dump(include={"run", "seq", "time", "task", "parent", "agent"})
                task.add_turn(event.reply.model_copy(update=stamps))
            case events.OutcomeKept():
                task.kept.setdefault(event.call, []).append(event)
                if event.call and event.key.startswith(event.OF_THE_TOOL):
                    task.calls[event.call].started = False
            case events.ModelFailed():
                self.unanswered -= not event.abandoned
                self.reserved.release_one(task.id)
                if event.billed:
                    self._count(event.billed)
                task.overflows += event.overflow
                task.worked += event.seconds
            case events.ToolStarted():
                task.calls[event.call].started = True
            case events.ToolFinished():
                self._finish_call(task, event)
            case events.QuestionAsked():
                self._ask(task, event)
            case events.QuestionAnswered():
                self._answer(task, event)
            case events.AgentAdded():
                self.agents.append(event)
                self.declared_agents[event.name] = self.declared_agent(task.agent)
            case events.MessageSent(to=str(recipient)):
                self.tasks[recipient].receive(event)
                self.messages_between[frozenset({task.id, recipient})] += 1
            case events.ContextRead():
                task.context_seen |= {key: len(self.context.get(key, ())) for key in event.keys}
            case events.FileWritten(file=file):
                self.files[file.path], self.files_changed[file.path] = file, event.time
                self.last_versions[file.path] = task.files_seen[file.path] = file.version
                self.bytes_written += file.size
            case events.FileRead():
                task.files_seen[event.path] = event.version
            case events.FileDeleted():
                self.files.pop(event.path, None)
                self.files_changed[event.path] = event.time
            case events.GraphSaved():
                task.checkpoints.append(event)
            case events.GraphPaused():
                task.checkpoints = [event] if event.snapshot else task.checkpoints
                task.paused, task.saved_at_pause = event, len(task.checkpoints)
                task.lack(event.missing)
            case events.RemoteTaskSeen():
                task.remote = event
                task.worked += event.seconds
            case events.GraphReplied():
                task.remote, task.answered_from, task.replied = None, task.checkpoints, event
                task.reset_graph()
                task.lack(event.missing)
                task.add_turn(events.ModelReplied(id=event.id, text=event.text))
                task.worked += event.seconds

    def _ask(self, task: TaskRecord, event: events.QuestionAsked) -> None:
        about = event.options, event.server, event.seq, event.interrupts
        explicit = event.question.explicit or bool(event.interrupts)
        question = event.question.model_copy(update={"explicit": explicit})
        asked = QuestionRecord(question, event.call, None, *about, event.time)
        self.questions[event.question.id] = asked
        self.kinds_asked.add(question.kind)
        task.questions.append(asked)
        if event.call:
            task.calls[event.call].questions.append(asked)
            task.calls[event.call].started &= event.interrupts != "tool"  # it was not cut short
        elif event.interrupts:
            task.turn_interrupts.append(asked)

    def _answer(self, task: TaskRecord, event: events.QuestionAnswered) -> None:
        asked = self.questions[event.question]
        asked.answer, self.asked_which = event, None
        task.hops.clear()
        if asked.interrupts:  # that answer is for code, and no model is shown it
            return
        if asked.question.kind == "question" or event.withdrawn:
            self.answered.append(asked)
        elif not event.approved:
            self.refusals.append(asked)
        if asked.call is None:
            task.unheard = event

    def _tell(self, task: TaskRecord, event: events.Told) -> None:
        if task.last_turn and event.kind != "outcomes":
            task.reset_graph()  # a graph whose answer is sent back is invoked again
        task.transcript.append(event)
        if event.kind == "messages":
            task.inbox.clear()
            task.published_heard = len(self.published)
        elif event.kind == "outcomes":
            task.unreported.clear()
            task.missing = None if task.outdated else task.missing
            task.outdated = False
        elif event.kind == "answer":
            task.unheard = None
            task.start_afresh()

    def _count(self, event: events.ModelReplied) -> None:
        used = self.usage
        priced = event.cost is not None and (used.cost is not None or not used.model_calls)
        self.spent += event.cost or 0
        if event.model != events.REMOTE_MODEL:  # its total says nothing of the next call's size
            self.most_read = max(self.most_read, event.input_tokens)
            self.most_written = max(self.most_written, event.output_tokens)
        self.usage = Usage(
            model_calls=used.model_calls + 1,
            input_tokens=used.input_tokens + event.input_tokens,
            output_tokens=used.output_tokens + event.output_tokens,
            cached_tokens=used.cached_tokens + (event.cached_tokens or 0),
            cost=self.spent if priced else None,
            estimated=used.estimated or event.estimated,
        )

    def _reply(self, task: TaskRecord, event: events.ModelReplied) -> None:
        self._count(event)
        self.unanswered -= 1
        self.reserved.release_one(task.id)
        task.cut_short = 0
        task.worked += event.seconds if event.purpose not in ("graph", "middleware") else 0
        if event.purpose == "turn":
            task.add_turn(event)

    def _finish_call(self, task: TaskRecord, event: events.ToolFinished) -> None:
        call = task.calls[event.call]
        call.outcome, task.cut_short = event, 0
        task.kept.pop(call.id, None)
        fingerprint = hash((call.name, _canonical(call.arguments), _gist(call, event)))
        call.repeats = task.repeat_counter.count(
            fingerprint, task.turns, succeeded=event.fault is None
        )
        if call.subtasks:
            task.answers_heard = len(self.answered)
        if turn := task.last_turn:  # the calls of a turn run together, so the longest counts
            task.worked += max(0, event.seconds - turn.tool_seconds)
            turn.tool_seconds = max(turn.tool_seconds, event.seconds)


def _canonical(arguments: dict[str, Any]) -> str:
    return json.dumps(arguments, sort_keys=True)


def _gist(call: CallRecord, finished: events.ToolFinished) -> object:
    """A result without the task ids that make each run of one plan look new."""
    return tuple((task.status, task.result) for task in call.subtasks) or finished.result
