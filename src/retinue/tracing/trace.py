"""One run's trace: as a tree of text, or as a page."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from html import escape
from importlib.resources import files
from typing import Any

from retinue.core import events
from retinue.core.task_record import TaskRecord
from retinue.core.text import count, one_line
from retinue.core.views import answer_of
from retinue.tracing.stats import Stats
from retinue.tracing.story import entries
from retinue.tracing.text import plain
from retinue.tracing.timeline import Timeline

_LONGEST_ON_THE_PAGE = 20_000


class Trace:
    """`str()` gives the tree, `html()` the page, and a notebook shows the page."""

    def __init__(self, journal: Sequence[events.Event]) -> None:
        self._timeline = Timeline(journal)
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
            *Stats([self._timeline]).findings,
        ]
        return plain("\n".join(filter(None, lines)))

    def html(self) -> str:
        """One page that needs nothing else."""
        page = files("retinue.tracing") / "viewer"
        # With no "<" in it, the data cannot end its own element.
        data = json.dumps(self._data()).replace("<", "\\u003c")
        script = "\n".join(
            (page / name).read_text("utf-8") for name in ("dom.js", "agents.js", "viewer.js")
        )
        parts = {"style": (page / "viewer.css").read_text("utf-8"), "script": script, "data": data}
        return (page / "viewer.html").read_text("utf-8").format(**parts)

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width:100%;height:720px;border:0"'
        return f'<iframe title="Trace" {frame} srcdoc="{escape(self.html())}"></iframe>'

    def _branch(self, task: TaskRecord, indent: str) -> Iterator[str]:
        span = self._timeline.spans[task.id]
        after = f", after {one_line(', '.join(task.created.needs), 100)}" if task.needs else ""
        yield f"[{task.id}] {task.agent}: {task.status}, {span.end - span.start:.1f} s{after}"
        steps: list[tuple[int, Any]] = [(subtask.created.seq, subtask) for subtask in task.subtasks]
        steps += [
            (e.seq, entry) for e in span.journal for entry in entries(e) if entry.kind != "prompt"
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

    def _data(self) -> dict[str, Any]:
        record, timeline = self._record, self._timeline
        stats, critical = Stats([timeline]), {task.id for task in timeline.critical_path()}
        return {
            "id": record.id,
            "status": record.status,
            "request": _bounded(record.started.request),
            "answer": _bounded(answer_of(record) or ""),
            "reason": _bounded(record.reason or ""),
            "seconds": timeline.length,
            "usage": record.usage.model_dump(),
            "findings": stats.findings,
            "agents": stats.agents,
            "links": [[*link, times] for link, times in self._links().items()],
            "tasks": [
                self._task(task, task.id in critical) for task in record.root.with_all_below()
            ],
        }

    def _task(self, task: TaskRecord, critical: bool) -> dict[str, Any]:
        span, zero = self._timeline.spans[task.id], self._record.started.time
        return {
            "id": task.id,
            "parent": task.created.parent,
            "depth": task.depth,
            "agent": task.agent,
            "status": task.status,
            "needs": task.created.needs,
            "critical": critical,
            "stretches": [
                [s.agent, s.status, round(s.start, 4), round(s.end, 4)] for s in span.stretches
            ],
            "entries": [
                {
                    **asdict(entry),
                    "text": _bounded(entry.text),
                    "at": round(event.time - zero, 3),
                    "agent": event.agent,
                }
                for event in span.journal
                for entry in entries(event)
            ],
        }

    def _links(self) -> Counter[tuple[str | None, str, str]]:
        links: Counter[tuple[str | None, str, str]] = Counter()
        holders: dict[str | None, str | None] = {}
        for event in self._timeline.journal:
            match event:
                case events.TaskCreated() if event.parent and event.agent:
                    links[holders[event.parent], event.agent, "delegates"] += 1
                case events.HandedOff() | events.Assigned():
                    links[event.agent, event.to, "hands off"] += 1
                case events.MessageSent(to=str(task)) if event.agent:
                    links[event.agent, self._record.tasks[task].agent, "talks"] += 1
            holders[event.task] = event.agent or holders.get(event.task)
        return links


def _bounded(text: str) -> str:
    more = len(text) - _LONGEST_ON_THE_PAGE
    return (
        text
        if more <= 0
        else f"{text[:_LONGEST_ON_THE_PAGE]}\n[{more:,} more characters: see retinue trace --json]"
    )
