"""One run's trace: as a tree of text, or as a page."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from retinue.core.events import Event
from retinue.core.task_record import TaskRecord
from retinue.core.text import count, one_line
from retinue.storage.blobs import Blobs
from retinue.tracing.figures import RunFigures
from retinue.tracing.page import trace_page
from retinue.tracing.stats import Stats
from retinue.tracing.story import entries
from retinue.tracing.text import plain
from retinue.tracing.timeline import Timeline

PAGE_SANDBOX = "allow-scripts allow-downloads allow-popups allow-popups-to-escape-sandbox"
"""What the page needs where it is shown in a sandbox. There it has an origin of its own."""


class Trace:
    """`str()` gives the tree, `html()` the page, and a notebook shows the page."""

    def __init__(self, journal: Sequence[Event], blobs: Blobs) -> None:
        self._journal, self._blobs, self._timeline = journal, blobs, Timeline(journal)
        self._record = self._timeline.record

    def __str__(self) -> str:
        record, used = self._record, self._record.usage
        head = (
            f"Run {record.id}: {record.status}, {self._timeline.length:.1f} s, "
            f"{count(used.model_calls, 'model call')}, "
            f"{count(used.input_tokens + used.output_tokens, 'token')}"
        )
        lines = [
            head,
            record.reason,
            *self._branch(record.root, ""),
            *Stats([RunFigures(self._timeline)]).findings,
        ]
        return plain("\n".join(filter(None, lines)))

    __repr__ = __str__  # for a prompt, and a notebook's viewer that shows no frames

    def html(self) -> str:
        """One page that needs nothing else."""
        return trace_page(self._journal, self._timeline, self._blobs)

    def _repr_html_(self) -> str:
        frame = f'sandbox="{PAGE_SANDBOX}" style="width:100%;height:720px;border:0"'
        return f'<iframe title="Trace" {frame} srcdoc="{escape(self.html())}"></iframe>'

    def _branch(self, task: TaskRecord, indent: str) -> Iterator[str]:
        span = self._timeline.spans[task.id]
        after = f", after {one_line(', '.join(task.created.needs), 100)}" if task.needs else ""
        seconds = self._timeline.end(task) - span.start
        yield f"[{task.id}] {task.agent}: {task.status}, {seconds:.1f} s{after}"
        steps: list[tuple[int, Any]] = [(subtask.created.seq, subtask) for subtask in task.subtasks]
        steps += [
            (seq, entry)
            for seq in span.events
            for entry in entries(self._journal[seq - 1])
            if entry.kind != "prompt"
        ]
        for place, (_, step) in enumerate(sorted(steps, key=lambda step: step[0]), 1):
            fork, below = ("└─ ", "   ") if place == len(steps) else ("├─ ", "│  ")
            if isinstance(step, TaskRecord):
                branch = self._branch(step, indent + below)
                yield indent + fork + next(branch)
                yield from branch
            else:
                yield (
                    indent + fork + ": ".join(filter(None, [step.title, one_line(step.text, 160)]))
                )
