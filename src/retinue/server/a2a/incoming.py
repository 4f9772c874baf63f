"""A caller's message, as a new run or as answers to a run's questions."""

import mimetypes
from collections.abc import Sequence
from typing import Any

from a2a.helpers import get_text_parts
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import (
    ContentTypeNotSupportedError,
    PushNotificationNotSupportedError,
    UnsupportedOperationError,
)

from retinue.core.errors import InputError
from retinue.core.run import Question
from retinue.core.text import as_json
from retinue.engine.inputs import checked_request
from retinue.engine.steps.external.data_parts import data_in
from retinue.engine.user_answers import answers_by_id
from retinue.server.a2a.tasks import standing_of
from retinue.server.bodies import Answers, Submission
from retinue.server.names import id_from
from retinue.server.service import Service

NO_PUSH = "This server calls no address that a request names. Stream the task, or get it again."


async def accept(service: Service, owner: str | None, request: a2a.SendMessageRequest) -> str:
    """Returns the run's id. The message's id is the idempotency key."""
    message = request.message
    if request.configuration.HasField("task_push_notification_config"):
        raise PushNotificationNotSupportedError(NO_PUSH)
    if any(part.HasField("url") for part in message.parts):
        raise ContentTypeNotSupportedError("This server fetches no URL. Send the file's bytes.")
    key = id_from("a2a", message.message_id)
    if message.task_id:
        await _answer(service, owner, message, key)
        return message.task_id
    return (await service.submit(owner, await _submission(service, owner, message), key)).id


async def _submission(service: Service, owner: str | None, message: a2a.Message) -> Submission:
    said = [*get_text_parts(message.parts), *map(as_json, data_in(message.parts))]
    files = [part for part in message.parts if part.HasField("raw")]
    names = [
        part.filename or f"file-{place}{mimetypes.guess_extension(part.media_type) or ''}"
        for place, part in enumerate(files, 1)
    ]
    text = "\n\n".join(said)
    request = checked_request(
        f"Attached: {', '.join(names)}" if files and not text.strip() else text
    )
    named = [(name, part.raw) for name, part in zip(names, files, strict=True)]
    uploads = await service.uploads.receive_inline(owner, named)
    return Submission(request=request, thread=message.context_id or None, files=uploads)


async def _answer(service: Service, owner: str | None, message: a2a.Message, key: str) -> None:
    run = (await standing_of(service.reading, owner, message.task_id)).run
    if message.context_id not in ("", run.thread):
        raise InputError(f"Task {run.id} is in the context {run.thread!r}. Give that one, or none.")
    # What a bare answer is for depends on what is open, so a repeat is known by its id alone.
    if await service.has_answers(owner, run.id, key):
        return
    if not run.questions:
        raise UnsupportedOperationError(
            f"Task {run.id} is {run.status}, and asks nothing. "
            "To go on with the conversation, send its context id and no task id."
        )
    if any(part.HasField("raw") for part in message.parts):
        raise ContentTypeNotSupportedError("Only a task's first message can have files.")
    await service.answer(owner, run.id, Answers(answers=_answers(message, run.questions)), key)


def _answers(message: a2a.Message, questions: Sequence[Question]) -> Any:
    data, text = data_in(message.parts), "\n".join(get_text_parts(message.parts))
    for value in data:
        if isinstance(value, dict) and "answers" in value:
            return value["answers"]
    ids = [question.id for question in questions]
    if named := answers_by_id(text, ids):
        return named
    if len(ids) > 1:
        raise InputError(
            f"Several questions are open: {', '.join(ids[:20])}. Begin each answer on a line of "
            f'its own, as in "{ids[0]}: …", or send the data {{"answers": {{"{ids[0]}": "…"}}}}.'
        )
    return {ids[0]: data[0] if data else text}
