"""A run as an A2A task."""

import mimetypes
from urllib.parse import quote

from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import TERMINAL_TASK_STATES

from retinue.core.files import File
from retinue.core.run import Run, RunStatus
from retinue.core.threads import in_thread
from retinue.core.wording import DEFAULT_WORDING
from retinue.engine.steps.external.data_parts import data_part
from retinue.server.chat.replies import as_one_question
from retinue.server.folds import Standing
from retinue.server.names import id_from
from retinue.server.reading import Reading
from retinue.storage.blobs import Blobs

MAX_INLINE_BYTES = 8 * 1024**2
"""For all of a task's files. The rest are links to this server."""

STATES: dict[RunStatus, a2a.TaskState] = {
    "queued": a2a.TASK_STATE_SUBMITTED,
    "running": a2a.TASK_STATE_WORKING,
    "needs_input": a2a.TASK_STATE_INPUT_REQUIRED,
    "done": a2a.TASK_STATE_COMPLETED,
    # A2A has no state in between, and a caller must not take half an answer for a whole one.
    "partial": a2a.TASK_STATE_FAILED,
    "failed": a2a.TASK_STATE_FAILED,
    "stopped": a2a.TASK_STATE_FAILED,
    "cancelled": a2a.TASK_STATE_CANCELED,
}


def has_ended(run: Run) -> bool:
    return STATES[run.status] in TERMINAL_TASK_STATES


async def standing_of(reading: Reading, caller: str | None, id: str) -> Standing:
    """A task that has ended never changes, even if its run is resumed by another route."""
    return await reading.shown_to(caller, id, as_first_ended=True)


def as_task(now: Standing) -> a2a.Task:
    """Without its artifacts."""
    run = now.run
    history = [_message(run, "request", a2a.ROLE_USER, run.request)]
    for id, asked in now.record.questions.items() if now.record else ():
        if answer := asked.answer:
            decision = "" if answer.approved is None or answer.withdrawn else answer.decision
            reply = ": ".join(filter(None, [decision, answer.text]))
            history.append(_message(run, id, a2a.ROLE_AGENT, asked.question.text))
            history.append(_message(run, f"{id} answered", a2a.ROLE_USER, reply))
    return a2a.Task(
        id=run.id,
        context_id=run.thread,
        status=status_of(now),
        history=history,
        metadata={"status": run.status, "usage": run.usage.model_dump(exclude_none=True)},
    )


def status_of(now: Standing) -> a2a.TaskStatus:
    run = now.run
    status = a2a.TaskStatus(state=STATES[run.status])
    if now.record:
        status.timestamp.FromMicroseconds(int(now.record.last_time * 1e6))
    if run.status == "needs_input":
        text = as_one_question(run.questions, now.record.wording if now.record else DEFAULT_WORDING)
        asking = _message(run, [q.id for q in run.questions], a2a.ROLE_AGENT, text)
        listed = [question.model_dump(mode="json", exclude_none=True) for question in run.questions]
        asking.parts.append(data_part({"questions": listed}))
        status.message.CopyFrom(asking)
    elif run.reason:
        status.message.CopyFrom(_message(run, [run.reason], a2a.ROLE_AGENT, run.reason))
    return status


async def artifacts_of(
    run: Run, blobs: Blobs, base_url: str, *, inline: bool = True
) -> list[a2a.Artifact]:
    if not has_ended(run):
        return []
    parts = {"answer": a2a.Part(text=run.answer)} if run.answer else {}
    if run.data is not None:
        parts["data"] = data_part(run.data, "application/json")
    room = MAX_INLINE_BYTES if inline else -1
    for file in run.files:
        kind = mimetypes.guess_type(file.path)[0] or "application/octet-stream"
        part = parts[f"files/{file.path}"] = a2a.Part(filename=file.path, media_type=kind)
        if file.size <= room:
            part.raw, room = await in_thread(_content, blobs, file), room - file.size
        else:
            part.url = f"{base_url}/runs/{run.id}/files/{quote(file.path)}?version={file.version}"
    return [
        a2a.Artifact(artifact_id=id, name=part.filename or id, parts=[part])
        for id, part in parts.items()
    ]


def _content(blobs: Blobs, file: File) -> bytes:
    return blobs.path(file.digest).read_bytes()


def _message(run: Run, about: object, role: a2a.Role, text: str) -> a2a.Message:
    return a2a.Message(
        message_id=id_from(run.id, about),
        task_id=run.id,
        context_id=run.thread,
        role=role,
        parts=[a2a.Part(text=text)],
    )
