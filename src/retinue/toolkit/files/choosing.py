"""The arguments with which a file tool is told which files are meant."""

import time
from typing import Annotated

import regex
from pydantic import AfterValidator, Field

from retinue.core.errors import Mistake
from retinue.core.files import File, within, workspace_path
from retinue.core.threads import in_thread
from retinue.toolkit.workspace import Workspace

_GLOB_SECONDS = 2.0
_MOST_ALTERNATIVES = 50
_LONGEST_GLOB = 500

# In its one spelling, so that an approval rule about a path sees the file that is meant.
FilePath = Annotated[str, AfterValidator(workspace_path)]
Page = Annotated[int, Field(ge=1)]
Glob = Annotated[str, "such as **/test_*.py"]


async def chosen_files(workspace: Workspace, folder: str, glob: str) -> list[File]:
    """The readable files in a folder that match a glob, in the order of their paths."""
    folder = workspace_path("" if folder == "/" else folder)
    files = workspace.files()
    paths = sorted(path for path in files if not folder or within(path, [folder]))
    if glob.strip():
        paths = await in_thread(_matching, paths, folder, glob.strip())
    return [files[path] for path in paths]


def _matching(paths: list[str], folder: str, glob: str) -> list[str]:
    """A glob with no slash matches a name at any depth. Another starts at the folder or root."""
    from wcmatch import glob as globs

    if len(glob) > _LONGEST_GLOB:
        raise Mistake(f"a glob can have {_LONGEST_GLOB} characters")
    flags = globs.GLOBSTAR | globs.BRACE | globs.DOTGLOB | globs.FORCEUNIX
    flags |= 0 if glob.startswith(("/", "./")) else globs.MATCHBASE
    written = glob.removeprefix("./").lstrip("/")
    try:
        patterns, _ = globs.translate(written, flags=flags, limit=_MOST_ALTERNATIVES)
        # Many stars make a pattern backtrack, and the standard library's cannot be stopped.
        pattern = regex.compile("|".join(patterns))
    except Exception as error:  # the class of the error for its limit is not public
        raise Mistake(f"that glob cannot be used: {error}") from None
    deadline = time.monotonic() + _GLOB_SECONDS

    def matches(path: str) -> bool:
        return bool(pattern.fullmatch(path, timeout=max(deadline - time.monotonic(), 1e-6)))

    try:
        return [p for p in paths if matches(p) or (folder and matches(p[len(folder) + 1 :] or p))]
    except TimeoutError:
        raise Mistake("that glob takes too long to match. Use fewer stars") from None
