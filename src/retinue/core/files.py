"""The files of a workspace, their names, and grants by folder."""

import operator
import re
import unicodedata
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from retinue.core.errors import Mistake
from retinue.core.text import clip, has_control_characters

MAX_FILES = 10_000
MAX_WRITTEN_BYTES = 1024**3
"""The most bytes that one run's agents may write, over all versions of all files."""

_LONGEST_PATH = 500
_LONGEST_NAME_BYTES = 255


_UNLESS_SET = Field(exclude_if=operator.not_)  # each run stores a row for every file


class File(BaseModel):
    """One version of a file."""

    model_config = ConfigDict(frozen=True)

    path: str
    """The file's path in the workspace."""
    version: int = 1
    """The file's version, which counts from 1 and grows with each write."""
    size: int
    """The file's size in bytes."""
    digest: str
    """The SHA-256 of the file's content."""
    author: str | None = None
    """The agent that wrote the file, or None if the user attached it."""
    task: str | None = None
    """The id of the task that wrote the file."""
    executable: Annotated[bool, _UNLESS_SET] = False
    """Whether the file can be run as a program."""
    folder: Annotated[str | None, _UNLESS_SET] = None
    """The id of the attached folder that the file came with.

    No model is shown such a file until one reads it.
    """
    link: Annotated[str | None, _UNLESS_SET] = None
    """The text of the link, if the file is a copy of what a link in that folder leads to."""
    spelled: Annotated[str | None, _UNLESS_SET] = None
    """An attached file's path on the user's disk, if the workspace spells it in another way."""


def workspace_path(written: str) -> str:
    """The path in its one spelling, if it stays inside the workspace."""
    text = unicodedata.normalize("NFC", written.strip().replace("\\", "/"))
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if ".." in parts or re.match(r"/|~/|[A-Za-z]:", text):
        raise Mistake(
            f"{clip(written, 100)!r} leads out of the workspace. Use a path such as notes/a.md"
        )
    too_long = len(text) > _LONGEST_PATH or any(
        len(p.encode(errors="replace")) > _LONGEST_NAME_BYTES for p in parts
    )
    if too_long or has_control_characters(text):
        raise Mistake(f"a path can have {_LONGEST_PATH} characters, and no control character")
    return "/".join(parts)


def within(path: str, folders: Sequence[str]) -> bool:
    """Return whether the path lies in one of the folders. The folder "" is the whole workspace."""
    return any(not folder or f"{path}/".startswith(f"{folder}/") for folder in folders)
