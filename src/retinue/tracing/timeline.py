"""When each task worked and waited, and the chain of tasks that set the run's length."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from retinue.core import events
from retinue.core.record import ROOT, RunRecord
from retinue.core.task_record import ENDED, TaskRecord
from retinue.tracing.counts import COUNTED_TYPES, EventCounts

# A look-up of the type spares most events of a large run the slower `match`.
_STATE_CHANGES = frozenset(
    "task_created task_changed assigned handed_off run_ended run_resumed".split()
)


@dataclass(slots=True)
class Stretch:
    """A time during which one agent held a task in one state."""

    agent: str
    status: str
    start: float
    end: float | None = None
    """None while it lasts."""


@dataclass(slots=True)
class Span:
    start: float
    stretches: list[Stretch] = field(default_factory=list)
    events: list[int] = field(default_factory=list)
    """The numbers of the task's events in the journal."""


class Timeline:
    """A journal, folded one event at a time. Times are seconds from the run's start."""

    def __init__(self, journal: Sequence[events.Event]) -> None:
        self.record, self.counts = RunRecord.of(journal[:1]), EventCounts()
        self.length = 0.0
        self.spans: dict[str, Span] = {}
        self.pauses: list[tuple[float, float]] = []
        """From when to when the run lay still before a resume."""
        self._open: dict[str, Stretch] = {}
        self._last_work = 0.0
        for event in journal[1:]:
            self.apply(event)

    def apply(self, event: events.Event) -> None:
        self.record.apply(event)
        self.length = max(self.length, event.time - self.record.started.time)
        if event.type in COUNTED_TYPES:
            self.counts.add(event, self.record)
        if event.type in _STATE_CHANGES:
            self._follow(event)
        if span := self.spans.get(event.task or task_of(event) or ""):
            span.events.append(event.seq)
        if not event.request_id:
            self._last_work = self.length

    def _follow(self, event: events.Event) -> None:
        match event:
            case events.TaskCreated(task=str(task), agent=str(agent)):
                self.spans[task] = Span(self.length)
                self._change(task, agent, "waiting")
            case events.TaskChanged(task=str(task), agent=str(agent)):
                self._change(task, agent, event.status)
            case events.Assigned(task=str(task)) if event.agent not in self.record.assigned:
                for stretch in self.spans[task].stretches:  # time under the pool's name
                    stretch.agent = event.to if stretch.agent == event.agent else stretch.agent
            case events.HandedOff(task=str(task)) | events.Assigned(task=str(task)):
                self._change(task, event.to, "running")
            case events.RunEnded() if event.status != "needs_input":
                for task, stretch in [*self._open.items()]:
                    self._change(task, stretch.agent, "stopped")
            case events.RunResumed():
                self._resume()

    def end(self, task: TaskRecord) -> float:
        """When the task ended or, if it has not, the time of the run's last event."""
        return self.end_of(self.spans[task.id].stretches[-1])

    def end_of(self, stretch: Stretch) -> float:
        return self.length if stretch.end is None else stretch.end

    def critical_path(self, task: TaskRecord | None = None) -> list[TaskRecord]:
        """The subtasks that the end waited for, in order, down to those that did the work."""
        path: list[TaskRecord] = []
        candidates = (task or self.record.root).subtasks
        while candidates:
            last = max(candidates, key=self.end)
            path[:0] = [last, *self.critical_path(last)]
            began = self.spans[last.id].start
            siblings = last.parent.subtasks if last.parent and not last.needs else ()
            earlier_plans = [
                s for s in siblings if s.created.seq < last.created.seq and self.end(s) <= began
            ]
            candidates = last.needs or earlier_plans
        return path

    def _resume(self) -> None:
        """After a crash, nobody was working since the last event."""
        self.pauses.append((self._last_work, self.length))
        for task, stretch in [*self._open.items()]:
            if stretch.status == "running":
                self._change(task, stretch.agent, "waiting", max(stretch.start, self._last_work))

    def _change(self, task: str, agent: str, status: str, at: float | None = None) -> None:
        at = self.length if at is None else at
        if before := self._open.pop(task, None):
            before.end = at
        if status not in ENDED:
            self._open[task] = Stretch(agent, status, at)
            self.spans[task].stretches.append(self._open[task])


def task_of(event: events.Event) -> str | None:
    """The task in whose conversation a person reads the event."""
    if isinstance(event, events.MessageSent) and event.is_from_user:
        return event.to or ROOT
    return ROOT if isinstance(event, events.RunEnded | events.RunResumed) else event.task
