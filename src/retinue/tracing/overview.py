"""All that the viewer shows of a run, but for its tasks' conversations and its files' contents."""

from dataclasses import dataclass, field
from typing import Any

from retinue.core.files import File
from retinue.core.record import RunRecord
from retinue.core.run import Run, Usage
from retinue.core.task_record import TaskRecord
from retinue.core.text import clip
from retinue.tracing.figures import RunFigures, has_failed
from retinue.tracing.markdown import rendered
from retinue.tracing.questions import ShownQuestion
from retinue.tracing.stats import Stats
from retinue.tracing.timeline import Timeline

_LONGEST_ERROR = 1_000


@dataclass(slots=True)
class TaskOverview:
    id: str
    parent: str | None
    depth: int
    agent: str
    status: str
    needs: list[str]
    stretches: list[tuple[str, str, float, float | None]]
    """Who held it in which state, from when to when. The last has no end while it lasts."""
    cause: str | None
    """Why it failed, unless that only follows from what happened to its run or another task."""
    troubled: bool
    critical: bool
    last_event: int


@dataclass
class RunOverview:
    id: str
    thread: str
    user: str | None
    status: str
    request: str
    answer: str | None
    answer_html: str | None
    reason: str | None
    usage: Usage
    questions: list[ShownQuestion]
    files: list[File]
    """Those that it wrote."""
    deleted: list[str]
    attached: list[File] = field(default_factory=list)
    started: float | None = None
    length: int = 0
    """How many events it accounts for."""
    seconds: float = 0
    pauses: list[tuple[float, float]] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    agents: list[dict[str, Any]] = field(default_factory=list)
    links: list[tuple[str, str, str, int]] = field(default_factory=list)
    """Who passed work to whom, how, and how often."""
    tasks: list[TaskOverview] = field(default_factory=list)


def overview_of(run: Run, questions: list[ShownQuestion], timeline: Timeline | None) -> RunOverview:
    """There is no timeline while the run is queued, or for someone who only approves."""
    overview = RunOverview(
        **run.model_dump(include={"id", "thread", "user", "status", "request", "answer", "reason"}),
        answer_html=rendered(run.answer or ""),
        usage=run.usage,
        questions=questions,
        files=run.files,
        deleted=run.deleted,
    )
    if timeline:
        record, figures = timeline.record, RunFigures(timeline)
        stats, critical = Stats([figures]), {*figures.critical_path}
        overview.attached = attached_files(record)
        overview.started, overview.length = record.started.time, record.length
        overview.seconds, overview.pauses = timeline.length, [*timeline.pauses]
        overview.findings = stats.findings
        overview.agents = [{"name": name, **row} for name, row in stats.agents.items()]
        overview.links = [(*link, times) for link, times in timeline.counts.links.items()]
        overview.tasks = [
            _task(task, timeline, task.id in critical) for task in record.root.with_all_below()
        ]
    return overview


def attached_files(record: RunRecord) -> list[File]:
    paths = {*(record.started.attached or ())}
    return [file for file in record.started.files if file.path in paths]


def _task(task: TaskRecord, timeline: Timeline, critical: bool) -> TaskOverview:
    span, failed = timeline.spans[task.id], has_failed(task)
    return TaskOverview(
        task.id,
        task.created.parent,
        task.depth,
        task.agent,
        task.status,
        task.created.needs,
        [(s.agent, s.status, round(s.start, 4), s.end and round(s.end, 4)) for s in span.stretches],
        cause=clip(task.error or task.status, _LONGEST_ERROR) if failed else None,
        troubled=failed or task.id in timeline.counts.troubled,
        critical=critical,
        last_event=span.events[-1],
    )
