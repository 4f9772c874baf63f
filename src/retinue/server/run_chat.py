"""A run as a chat shows it: what the user and the team have said, and who is working now."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from retinue.core.events import QuestionAnswered
from retinue.core.files import File
from retinue.core.outcome import ending_note
from retinue.core.record import RunRecord
from retinue.core.run import Question
from retinue.core.text import as_json
from retinue.server.folds import Standing
from retinue.server.jobs import pending_answers
from retinue.tracing.markdown import rendered
from retinue.tracing.overview import attached_files
from retinue.tracing.questions import ShownQuestion

_VERBS = {"yes": "approved", "no": "refused", "withdraw": "neither approved nor refused"}


@dataclass
class ChatMessage:
    role: str
    """`user`, `agent`, or `note` for what happened to the run."""
    text: str
    agent: str | None = None
    html: str | None = None
    files: list[str] = field(default_factory=list)
    """The paths of those that came with it."""


@dataclass
class Activity:
    agent: str
    tool: str | None
    tasks: int


@dataclass
class RunChat:
    id: str
    status: str
    length: int
    """How many events it accounts for."""
    messages: list[ChatMessage]
    questions: list[ShownQuestion]
    working: list[Activity]
    files: list[File]
    """Those that it wrote."""


def chat_of(now: Standing, questions: list[ShownQuestion]) -> RunChat:
    run, record = now.run, now.record
    ordered = (file for job in now.jobs if job.order for file in job.order.files)
    attached = attached_files(record) if record else ordered
    messages = [ChatMessage("user", run.request, files=[file.path for file in attached])]
    if record:
        timed = sorted(_exchanged(record, now), key=lambda each: each[0])
        messages += [message for _, message in timed]
        if run.status not in ("queued", "running", "needs_input"):
            messages += _ending(record, now)
    working = _working(record) if record and run.status == "running" else []
    return RunChat(run.id, run.status, now.length, messages, questions, working, run.files)


def _exchanged(record: RunRecord, now: Standing) -> Iterator[tuple[float, ChatMessage]]:
    """What was said between the request and the answer, each with its time."""
    queued = pending_answers(record, now.jobs)
    for id, asked in record.questions.items():
        if answer := asked.answer or queued.get(id):
            time = answer.time or record.last_time
            yield from ((time, message) for message in _settled(asked.question, answer))
    yield from ((sent.time, ChatMessage("user", sent.text)) for sent in record.user_messages)
    if (which := record.asked_which) and now.run.questions:
        yield which.time, ChatMessage("user", which.said)
        yield which.time, ChatMessage("note", which.text)


def _settled(question: Question, answer: QuestionAnswered) -> Iterator[ChatMessage]:
    if question.kind == "approval":
        call = f"{question.tool} {as_json((question.arguments or {}) | (answer.arguments or {}))}"
        yield ChatMessage("note", f"{answer.by or 'You'} {_VERBS[answer.decision]} {call}")
    else:
        yield ChatMessage("agent", question.text, question.agent, rendered(question.text))
    if answer.text:
        yield ChatMessage("user", answer.text)


def _ending(record: RunRecord, now: Standing) -> Iterator[ChatMessage]:
    run = now.run
    if run.answer:
        yield ChatMessage("agent", run.answer, record.root.agent, rendered(run.answer))
    if run.status not in ("done", "partial"):
        yield ChatMessage("note", ending_note(record.wording, run.status, run.reason))


def _working(record: RunRecord) -> list[Activity]:
    doing = Counter(
        (task.agent, next((call.name for call in task.pending_calls if call.started), None))
        for task in record.tasks.values()
        if task.status == "running"
    )
    return [Activity(agent, tool, tasks) for (agent, tool), tasks in doing.items()]
