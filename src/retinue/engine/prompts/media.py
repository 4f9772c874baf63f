"""Which images and PDFs go with a task, and what stands for a PDF that a model cannot take."""

import mimetypes
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from retinue.core.files import File, within
from retinue.core.media import (
    MAX_ATTACHED,
    MAX_ATTACHED_BYTES,
    MAX_IMAGE_BYTES,
    MAX_IN_RESULTS,
    MAX_PDF_BYTES,
    PDF,
    Media,
    media_type_at,
    most_bytes,
)
from retinue.core.task_record import TaskRecord
from retinue.core.text import some_of
from retinue.core.threads import in_thread
from retinue.engine.prompts.cutting import cut, pointer
from retinue.engine.prompts.readable import findings
from retinue.engine.prompts.room import room_of
from retinue.engine.runtime.view import RunView
from retinue.models.media import media_in
from retinue.models.prompt import PromptMedia
from retinue.storage.blobs import Blobs
from retinue.toolkit.documents.reader import pdf_as_text
from retinue.toolkit.photos import JPEG, report_too_large, scaled_down

_PDF_ID = "pdf:"


class AttachedMedia(NamedTuple):
    shown: list[Media]
    note: str
    """What the model is told of the files that it is not shown."""
    too_large: dict[str, str]
    """What the user is told of each image that no model can be shown, by its path."""


async def media_for(view: RunView, task: TaskRecord, blobs: Blobs) -> AttachedMedia:
    """Choose what the task's agent is shown as it starts."""
    agent, started = view.agents[task.agent].agent, view.record.started
    folders = [*agent.reads, *agent.writes]
    if agent.a2a or view.roster.is_a_team(agent):  # these are given the files themselves
        return AttachedMedia([], "", {})
    given = [f for f in started.files if not (f.author or f.folder) and within(f.path, folders)]
    given.sort(key=lambda file: file.path not in (started.attached or ()))
    shown, left_out, room = list[Media](), list[str](), MAX_ATTACHED_BYTES
    too_large: dict[str, str] = {}
    # The first guess reads the system's table of types.
    for file in await in_thread(lambda: [*filter(_may_be_media, given)]) if given else []:
        content = await blobs.fetch(file.digest) if len(shown) < MAX_ATTACHED else None
        kind = await in_thread(media_type_at, content) if content else None
        if content and kind and kind != PDF and file.size > MAX_IMAGE_BYTES:
            if scaled := await in_thread(scaled_down, content):
                digest, size = await in_thread(blobs.put, scaled)
                file, kind = file.model_copy(update={"digest": digest, "size": size}), JPEG
            else:
                too_large |= report_too_large(file.path)
        if kind and (kind == PDF or file.size <= min(most_bytes(kind), room)):
            as_text = file.size > min(MAX_PDF_BYTES, room) or None
            shown.append(
                Media(digest=file.digest, media_type=kind, name=file.path, as_text=as_text)
            )
            room -= 0 if as_text else file.size
        elif kind or _guessed(file):
            left_out.append(file.path)
    known = {media.digest for media in shown}
    found = [m for m in _found_before(view, task) if within(m.name or "", folders) or not m.name]
    found = [*{m.digest: m for m in found if m.digest not in known}.values()][-MAX_IN_RESULTS:]
    note = (
        f"You are not shown {some_of(left_out)}. A prompt takes {MAX_ATTACHED} files of "
        f"{MAX_ATTACHED_BYTES:,} bytes in all, each a PDF, or a PNG, JPEG, GIF or WebP image of up "
        f"to {most_bytes('image'):,} bytes. Say so if the answer depends on what you cannot see."
    )
    linked = (started.linked or []) if "" in folders else []
    shown += [*linked[-MAX_ATTACHED:], *found]
    return AttachedMedia(shown, note if left_out else "", too_large)


def shown_in(
    messages: Sequence[BaseMessage], view: RunView, task: TaskRecord, blobs: Blobs
) -> dict[str, list[PromptMedia]]:
    """The messages' media, to be read when a request is built."""
    by_message = media_in(messages)
    if not by_message:
        return {}
    room = room_of(view, task)
    pdfs = sum(m.media_type == PDF for media in by_message.values() for m in media)
    size = min(room.result, room.several // max(pdfs, 1))

    def read(media: Media) -> bytes:
        return blobs.path(media.digest).read_bytes()

    def text(media: Media) -> str:
        whole = view.roster.redactor().text(text_of_pdf(media, blobs))
        return cut(whole, size, pointer(_PDF_ID + media.digest[:12]))

    def shown(media: Media) -> PromptMedia:
        # A prompt that was too long can lose a part of a PDF only as text.
        as_text = media.as_text or (media.media_type == PDF and task.overflows > 0)
        return PromptMedia(media, partial(read, media), partial(text, media), as_text)

    return {key: [*map(shown, media)] for key, media in by_message.items()}


def text_of_pdf(media: Media, blobs: Blobs) -> str:
    """Return a PDF's pages as text, each under its source. Blocks."""
    return pdf_as_text(media.name or "document.pdf", blobs.path(media.digest), media.digest)


def pdfs_of(task: TaskRecord) -> dict[str, Media]:
    """Return the PDFs that the task was shown, by the id that `read_result` takes for each."""
    results = (call.outcome.images or () for call in task.calls.values() if call.outcome)
    media = [*((task.briefed and task.briefed.media) or ()), *(m for each in results for m in each)]
    return {_PDF_ID + m.digest[:12]: m for m in media if m.media_type == PDF and m.digest}


def _found_before(view: RunView, task: TaskRecord) -> Iterator[Media]:
    """What tools have shown to the task's delegators, and to those who have handed it on."""
    for each in reversed(task.lineage()):
        ends = [h.seq for h in each.handoffs if _passes_findings(view, h.agent)]
        for end in ends if each is task else [*ends, view.record.length + 1]:
            for call in findings(each, end):
                yield from (call.outcome and call.outcome.images) or ()


def _passes_findings(view: RunView, agent: str | None) -> bool:
    member = view.agents.get(agent or "")
    return bool(member and member.agent.handoff_filter == "findings")


def _may_be_media(file: File) -> bool:
    is_unknown = mimetypes.guess_type(file.path)[0] in (None, "application/octet-stream")
    return (is_unknown and file.size <= MAX_PDF_BYTES) or _guessed(file)


def _guessed(file: File) -> bool:
    """Return whether a file's name says that it is an image or a PDF."""
    kind = mimetypes.guess_type(file.path)[0] or ""
    return kind == PDF or (kind.startswith("image/") and "svg" not in kind)
