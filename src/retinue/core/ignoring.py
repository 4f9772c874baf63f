"""Which of a folder's files stay out of a workspace."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from retinue.core.decoding import text_of
from retinue.core.file_table import folders_of

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_GITIGNORE_BYTES = 200_000

_CACHES = (
    "__pycache__",
    ".pytest_cache",
    ".ruff_cache",
    ".mypy_cache",
    ".hypothesis",
    ".tox",
    ".nox",
)
_NEVER = frozenset({".git", ".retinue", ".coverage", ".ds_store", *_CACHES})
_TEMPLATES = (".example", ".sample", ".template", ".dist")


def is_never_kept(name: str) -> bool:
    """Whether a file or a folder of this name is git's own, a store of runs, or a cache."""
    return name.casefold() in _NEVER


def holds_secrets(name: str) -> bool:
    """Whether it is `.env` or one of its kin, such as `.env.local`, and no template for them."""
    name = name.casefold()
    return name in (".env", ".envrc") or (
        name.startswith(".env.") and not name.endswith(_TEMPLATES)
    )


class GitIgnores:
    """The `.gitignore` files of a tree. `read` gives the bytes at a path, or raises `OSError`."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._rules_in = cache(lambda folder: _rules(read, f"{folder}.gitignore"))
        self._name_folder = cache(self.name)

    def name(self, path: str) -> bool:
        """Whether they name it. A folder's path ends in a slash. The nearest file decides."""
        folders = [f"{folder}/" for folder in folders_of(path.removesuffix("/"))]
        if folders and self._name_folder(folders[-1]):
            return True
        for folder in [*reversed(folders), ""]:
            rules = self._rules_in(folder)
            if rules and (named := rules.check_file(path[len(folder) :]).include) is not None:
                return named
        return False


def _rules(read: Callable[[str], bytes], path: str) -> "GitIgnoreSpec | None":
    from pathspec import GitIgnoreSpec

    try:
        content = read(path)
    except OSError:
        return None
    patterns: list[Any] = []
    for line in text_of(content).splitlines():
        with suppress(ValueError):  # git too passes over a pattern that it cannot read
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return GitIgnoreSpec(patterns)
