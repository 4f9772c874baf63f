"""When each task worked and waited, and the chain of tasks that set the run's length."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from retinue.core import events
from retinue.core.record import ROOT, RunRecord
from retinue.core.task_record import ENDED, TaskRecord


@dataclass
class Stretch:
    """A time during which one agent held a task in one state."""

    agent: str
    status: str
    start: float
    end: float


@dataclass
class Span:
    start: float
    end: float
    stretches: list[Stretch] = field(default_factory=list)
    journal: list[events.Event] = field(default_factory=list)

    def seconds(self, *, working: bool) -> float:
        return sum(s.end - s.start for s in self.stretches if (s.status == "running") == working)


class Timeline:
    """Times are seconds from the run's start."""

    def __init__(self, journal: Sequence[events.Event]) -> None:
        self.journal, self.record = journal, RunRecord.of(journal)
        self.length = journal[-1].time - journal[0].time
        self.spans: dict[str, Span] = {}
        self._open: dict[str, Stretch] = {}
        self._pooled = {event.to for event in journal if isinstance(event, events.Assigned)}
        now = 0.0
        for event in journal:
            if isinstance(event, events.RunResumed):  # after a crash, nobody was working meanwhile
                self._change_all("waiting", now, only="running")
            now = max(now, event.time - journal[0].time)
            self._follow(event, now)
        self._change_all("stopped", now)

    def critical_path(self, task: TaskRecord | None = None) -> list[TaskRecord]:
        """The subtasks that the end waited for, in order, down to those that did the work."""
        path: list[TaskRecord] = []
        candidates = (task or self.record.root).subtasks
        while candidates:
            last = max(candidates, key=lambda subtask: self.spans[subtask.id].end)
            path[:0] = [last, *self.critical_path(last)]
            began = self.spans[last.id].start
            siblings = last.parent.subtasks if last.parent and not last.needs else ()
            earlier_plans = [
                s
                for s in siblings
                if s.created.seq < last.created.seq and self.spans[s.id].end <= began
            ]
            candidates = last.needs or earlier_plans
        return path

    def _follow(self, event: events.Event, now: float) -> None:
        if isinstance(event, events.RunEnded) and event.status != "needs_input":
            self._change_all("stopped", now)
        if isinstance(event, events.RunEnded | events.RunResumed):
            self.spans[ROOT].journal.append(event)
        if not (event.task and event.agent):
            return
        self.spans.setdefault(event.task, Span(now, now)).journal.append(event)
        match event:
            case events.TaskCreated():
                self._change(event.task, event.agent, "waiting", now)
            case events.TaskChanged():
                self._change(event.task, event.agent, event.status, now)
            case events.Assigned() if event.agent not in self._pooled:
                for stretch in self.spans[event.task].stretches:  # time under the pool's name
                    stretch.agent = event.to if stretch.agent == event.agent else stretch.agent
            case events.HandedOff() | events.Assigned():
                self._change(event.task, event.to, "running", now)

    def _change_all(self, status: str, now: float, only: str | None = None) -> None:
        for task, stretch in list(self._open.items()):
            if only in (None, stretch.status):
                self._change(task, stretch.agent, status, now)

    def _change(self, task: str, agent: str, status: str, now: float) -> None:
        span = self.spans[task]
        span.end = now
        if before := self._open.pop(task, None):
            before.end = now
        if status not in ENDED:
            span.stretches.append(Stretch(agent, status, now, now))
            self._open[task] = span.stretches[-1]
