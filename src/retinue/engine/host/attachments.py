"""The images and files in a thread's messages, as files of a run's workspace."""

import hashlib
import mimetypes
from collections.abc import Container, Mapping, Sequence
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from retinue.core.errors import InputError, Mistake
from retinue.core.events import RunStarted
from retinue.core.files import MAX_FILES, File, workspace_path
from retinue.core.media import Content, Media, content_in
from retinue.storage.blobs import Blobs

MAX_BLOCK_BYTES = 100_000_000


def attach(
    by_message: Sequence[Sequence[Mapping[str, Any]]], started: RunStarted, blobs: Blobs
) -> None:
    """Add the messages' new files to the run's first event. Blocks, and raises `InputError`."""
    blocks = [(turn, block) for turn, each in enumerate(by_message) for block in each]
    if len(blocks) > MAX_FILES:
        raise InputError(f"A thread can have {MAX_FILES:,} files. Start another thread.")
    files, linked = {file.path: file for file in started.files}, list[Media]()
    known, contents = (
        {file.digest: file.path for file in started.files},
        [read_block(b) for _, b in blocks],
    )
    named = []
    for (turn, block), content in zip(blocks, contents, strict=True):
        if content is None:
            linked.append(Media(block=dict(block)))
        elif (digest := hashlib.sha256(content.data).hexdigest()) in known:
            named.append((turn, known[digest]))
        else:
            path = known[digest] = free_name(block["type"], content, files)
            files[path] = File(path=path, digest=digest, size=blobs.put(content.data)[1])
            named.append((turn, path))
    named.sort(key=lambda each: -each[0])  # a prompt has room for the first, so the latest lead
    newest = [files[path] for path in dict.fromkeys(path for _, path in named)]
    started.files = [*newest, *(file for file in files.values() if file not in newest)]
    started.linked = linked or None


def read_block(block: Mapping[str, Any]) -> Content | None:
    if len(str(block.get("base64") or block.get("url") or "")) > MAX_BLOCK_BYTES * 4 // 3:
        raise InputError(f"A file in a message can have {MAX_BLOCK_BYTES:,} bytes.")
    try:
        return content_in(block)
    except ValueError as error:
        raise InputError(f"A message cannot be read: {error}.") from None


def free_name(kind: str, content: Content, taken: Container[str]) -> str:
    try:
        given = PurePosixPath(workspace_path(str(content.name or ""))).name
    except Mistake:
        given = ""
    name = PurePosixPath(given or f"{kind}{mimetypes.guess_extension(content.media_type) or ''}")
    names = (f"{name.stem}{f'-{n}' if n > 1 else ''}{name.suffix}" for n in count(1))
    return next(each for each in names if each not in taken)
