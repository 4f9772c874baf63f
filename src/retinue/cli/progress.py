"""A live task tree on a terminal, and a few plain lines anywhere else."""

import sys
import threading
from collections.abc import Callable, Sequence
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text
from rich.tree import Tree

from retinue.core import events
from retinue.core.progress_log import Milestones
from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord
from retinue.core.text import count, one_line
from retinue.tracing.lines import describe_event
from retinue.tracing.text import plain

_MARKS = {
    "waiting": ("·", "dim"),
    "needs_input": ("?", "yellow"),
    "done": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("-", "dim"),
    "stopped": ("■", "red"),
    "cancelled": ("■", "dim"),
}
_SHOWN_BY_THE_TREE = (events.TaskCreated, events.TaskChanged)
_MOST_SIBLINGS = 8
_FIRST_LINES = 8


class _PlainLines:
    """A short run's steps in full. Of a long run, the first, and then one now and again."""

    def __init__(self) -> None:
        self._steps, self._shown, self._milestones = 0, 0, Milestones()
        self._has_told_of_a_wait = False

    def add(self, line: str, event: events.Event) -> None:
        self._steps += 1
        # After a holdup there may be no further step, so it cannot be left to a later line.
        is_holdup = isinstance(event, events.TaskChanged) and event.status == "waiting"
        if self._steps <= _FIRST_LINES or (is_holdup and not self._has_told_of_a_wait):
            self._has_told_of_a_wait |= is_holdup
            self._show(line)
        elif self._milestones.reached():
            self._show(f"step {self._steps:,}: {line}")

    def end(self, run_id: str | None) -> None:
        if hidden := self._steps - self._shown:
            self._show(f"... and {count(hidden, 'more step')}, in the trace of run {run_id}")

    def _show(self, line: str) -> None:
        self._shown += 1
        print(plain(line), file=sys.stderr, flush=True)


class ProgressDisplay:
    def __init__(self, load: Callable[[str], Sequence[events.Event]] | None = None) -> None:
        """`load` gives a run's journal, for a run that is first heard of when it is resumed."""
        self.run_id: str | None = None
        self._load = load
        self.is_live = sys.stderr.isatty()
        self._lines = _PlainLines()
        self._record: RunRecord | None = None
        self._writing: dict[str | None, str] = {}
        self._spinners: dict[str, Spinner] = {}
        self._lock = threading.Lock()
        self._live = Live(
            console=Console(file=sys.stderr), get_renderable=self._draw, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        if self.is_live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()
        self._lines.end(self.run_id)

    def hear(self, event: events.Event) -> None:
        self.run_id = event.run
        line = describe_event(event)
        if not self.is_live:
            if line:
                self._lines.add(line, event)
            return
        with self._lock:
            if isinstance(event, events.Token):
                self._writing[event.task] = (self._writing.get(event.task, "") + event.text)[-200:]
            elif isinstance(event, events.RunStarted):
                self._record = RunRecord(event)
            elif self._load and not self._record and event.seq:
                self._record = RunRecord.of(self._load(event.run)[: event.seq])
            elif self._record and event.seq:
                self._record.apply(event)
                self._writing.pop(event.task, None)
        if line and not isinstance(event, _SHOWN_BY_THE_TREE):
            self._live.console.print(Text(plain(line), "dim"))

    def _draw(self) -> RenderableType:
        with self._lock:
            if not (self._record and self._record.tasks):
                return Text()
            return self._branch(self._record.root)

    def _branch(self, task: TaskRecord) -> Tree:
        tree = Tree(self._label(task), guide_style="dim")
        shown = task.subtasks
        if len(shown) > _MOST_SIBLINGS:
            order = ("running", "needs_input", "failed", "stopped", "waiting")
            shown = [t for status in order for t in shown if t.status == status][:_MOST_SIBLINGS]
        tree.children = [self._branch(subtask) for subtask in shown]
        if hidden := len(task.subtasks) - len(shown):
            done = sum(subtask.status == "done" for subtask in task.subtasks)
            tree.add(Text(f"{count(hidden, 'more subtask')}, {done:,} done", "dim"))
        return tree

    def _label(self, task: TaskRecord) -> RenderableType:
        label = Text(plain(task.agent), "bold", no_wrap=True, overflow="ellipsis")
        detail = (
            self._writing.get(task.id, "")[-60:]
            or task.error
            or (task.brief if task.parent else "")
        )
        name = f" [{task.id}]" if task.parent else ""
        label.append(plain(f"{name} {one_line(detail, 100)}"), "not bold dim")
        if task.status == "running":
            spinner = self._spinners.setdefault(task.id, Spinner("dots", style="cyan"))
            spinner.update(text=label)
            return spinner
        mark, style = _MARKS[task.status]
        return Text.assemble((f"{mark} ", style), label, no_wrap=True, overflow="ellipsis")
