"""What is said to a remote agent, and what its replies mean. Nothing here does I/O."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from a2a.helpers import get_text_parts
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict
from pydantic import BaseModel, Field

from retinue.core.events import ModelReplied, RemoteTaskSeen
from retinue.core.limits import MAX_ARGUMENT_CHARS
from retinue.core.secrets import Redactor
from retinue.core.task_record import TaskRecord
from retinue.core.text import as_json, clip
from retinue.core.values import check_value, digest_of
from retinue.core.wording import Wording
from retinue.engine.runtime.view import RunView
from retinue.engine.steps.external.data_parts import data_in, data_part
from retinue.engine.steps.prompt import build_prompt

MAX_QUESTIONS = 100
MAX_QUESTION_CHARS = 20_000


class Asked(BaseModel):
    id: str = Field("", max_length=256)
    """The remote agent's own id for it, if it lists its questions as a Retinue server does."""
    text: str
    kind: Literal["question", "approval"] = "question"
    tool: str | None = Field(None, max_length=256)
    arguments: dict[str, Any] | None = None
    explicit: bool = False


class _Listed(BaseModel):
    questions: list[Asked]


class _ReportedUsage(BaseModel):
    input_tokens: int = Field(ge=0, le=10**12)
    output_tokens: int = Field(ge=0, le=10**12)
    cost: float | None = Field(None, ge=0, le=10**9)
    estimated: bool = False


def opening(view: RunView, task: TaskRecord, redactor: Redactor) -> a2a.Message:
    """Put all that a graph would get into one message, so that the agent needs no earlier task."""
    said = [
        f"You answered:\n{message.text}" if message.type == "ai" else str(message.text)
        for message in build_prompt(view, task).messages[1:]
    ]
    heard = view.record.answered[: task.answers_heard]
    since = (q for q in task.questions if q not in heard and q.question.kind == "question")
    said += [f"You asked: {e.said}\nAnswer: {e.reply}" for e in view.record.exchanges(since)]
    part = a2a.Part(text=redactor.text("\n\n".join(said)))
    return a2a.Message(message_id=_next_id(view, task, "opening"), role=a2a.ROLE_USER, parts=[part])


def answers(view: RunView, task: TaskRecord, seen: RemoteTaskSeen) -> a2a.Message:
    given = {
        theirs: answer.as_given()
        for ours, theirs in seen.questions.items()
        if (answer := view.record.questions[ours].answer)
    }
    return a2a.Message(
        message_id=_next_id(view, task, "answers"),
        task_id=seen.id,
        context_id=seen.context,
        role=a2a.ROLE_USER,
        parts=[a2a.Part(text=given[""]) if "" in given else data_part({"answers": given})],
    )


def questions_in(status: a2a.TaskStatus, wording: Wording) -> list[Asked]:
    for data in data_in(status.message.parts):
        with suppress(ValueError):
            check_value(data, MAX_ARGUMENT_CHARS)
            listed = _Listed.model_validate(data).questions[:MAX_QUESTIONS]
            if listed and all(asked.id for asked in listed):
                return [_clipped(asked) for asked in listed]
    return [_clipped(Asked(text=text_of(status.message.parts) or wording.tell_more))]


def mark_of(status: a2a.TaskStatus) -> str:
    """Tells one request for input from the next."""
    message = status.message
    texts = get_text_parts(message.parts)
    said = digest_of([message.message_id, texts], 32) if message.parts else ""
    return f"{status.timestamp.ToNanoseconds()}/{said}"


def still_asks(status: a2a.TaskStatus, seen: RemoteTaskSeen) -> bool:
    """Return whether the status is the one that asked. An agent may have dropped its text since."""
    return (
        status.state == a2a.TASK_STATE_INPUT_REQUIRED
        and bool(seen.questions)
        and mark_of(status) in (seen.mark, seen.mark.partition("/")[0] + "/")
    )


def missing_from(reply: a2a.Task | a2a.Message) -> str | None:
    """What the answer lacks, if a Retinue server says that its run was partial."""
    if isinstance(reply, a2a.Task) and dict(reply.metadata.items()).get("status") == "partial":
        return (
            clip(text_of(reply.status.message.parts), MAX_QUESTION_CHARS) or "it did not say which"
        )
    return None


def reported_usage(reply: a2a.Task | a2a.Message) -> ModelReplied | None:
    """What the task has used in all, if the agent says so as a Retinue server does."""
    with suppress(ValueError):
        usage = _ReportedUsage.model_validate(MessageToDict(reply.metadata).get("usage"))
        return ModelReplied(**usage.model_dump())
    return None


def result_of(reply: a2a.Task | a2a.Message) -> list[a2a.Part]:
    """Return the parts of a reply's artifacts and, if they have no words, of its last message."""
    if isinstance(reply, a2a.Message):
        return list(reply.parts)
    parts = [part for artifact in reply.artifacts for part in _unbroken(artifact.parts)]
    if get_text_parts(parts):
        return parts
    earlier = [m.parts for m in reply.history[-1:] if m.role == a2a.ROLE_AGENT and not parts]
    return [*(reply.status.message.parts or (earlier[0] if earlier else ())), *parts]


def text_of(parts: Sequence[a2a.Part], *, typed: bool = False) -> str:
    """Join parts into a text. With `typed`, their data stands alone. No link is fetched."""
    texts, data = get_text_parts(parts), data_in(parts)
    if typed and data:
        return as_json(data[-1])
    spelled = [_parsed(text) for text in texts] if data else []
    texts += [as_json(value) for value in data if value not in spelled]
    texts += [f"{part.filename or 'A file'}: {part.url}" for part in parts if part.url]
    return "\n\n".join(filter(None, texts))


def _unbroken(parts: Sequence[a2a.Part]) -> list[a2a.Part]:
    """Join the text of a streamed artifact, which has a part for each piece."""
    text = "".join(get_text_parts(parts))
    others = [part for part in parts if not part.HasField("text")]
    return [a2a.Part(text=text), *others] if text else others


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _clipped(asked: Asked) -> Asked:
    return asked.model_copy(update={"text": clip(asked.text, MAX_QUESTION_CHARS)})


def _next_id(view: RunView, task: TaskRecord, purpose: str) -> str:
    """Make a message's id, which is the same until the journal shows that the agent has had it."""
    run, last = view.record.started, task.remote
    after = last and [last.id, *last.questions]
    return digest_of([run.run, run.time, task.id, task.turns, after, purpose], 32)
