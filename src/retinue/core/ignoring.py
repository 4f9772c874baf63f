"""Which of a folder's files stay out of a workspace."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import regex

from retinue.core.decoding import text_of
from retinue.core.errors import InputError
from retinue.core.file_table import folders_of

MAX_GITIGNORE_BYTES = 200_000
_MATCH_SECONDS = 2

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
    """Return whether a file is `.env` or like it, such as `prod.env`, and is no template."""
    name = name.casefold()
    if name.endswith(".env"):
        return not f".{name.removesuffix('.env')}".endswith(_TEMPLATES)
    return name == ".envrc" or (name.startswith(".env.") and not name.endswith(_TEMPLATES))


class _IgnoreRule(NamedTuple):
    pattern: str
    ignores: bool
    only_folders: bool
    is_anchored: bool
    """Whether the rule is for a whole path from its file's folder, not a name at any depth."""


class _IgnoreRules:
    """The rules of one `.gitignore`. Most paths match none, which two searches show."""

    def __init__(self, rules: list[_IgnoreRule]) -> None:
        self._last_first = [(rule, regex.compile(rule.pattern)) for rule in reversed(rules)]
        self._any_path, self._any_name = (
            regex.compile("|".join(r.pattern for r in rules if r.is_anchored == kind) or "(?!)")
            for kind in (True, False)
        )

    def decide(self, path: str, is_folder: bool) -> bool | None:
        name = path.rpartition("/")[2]
        if _matches(self._any_name, name) or _matches(self._any_path, path):
            for rule, pattern in self._last_first:
                applies = is_folder or not rule.only_folders
                if applies and _matches(pattern, path if rule.is_anchored else name):
                    return rule.ignores
        return None


class GitIgnores:
    """The `.gitignore` files of a tree. `read` gives the bytes at a path, or raises `OSError`."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._rules_in = cache(lambda folder: _rules(read, f"{folder}.gitignore"))
        self._name_folder = cache(self.name)

    def name(self, path: str) -> bool:
        """Return whether the nearest, last rule ignores a path. A folder's ends in a slash."""
        is_folder, path = path.endswith("/"), path.removesuffix("/")
        folders = [f"{folder}/" for folder in folders_of(path)]
        if folders and self._name_folder(folders[-1]):
            return True
        for folder in [*reversed(folders), ""]:
            rules = self._rules_in(folder)
            if rules and (ignored := rules.decide(path[len(folder) :], is_folder)) is not None:
                return ignored
        return False


def _matches(pattern: "regex.Pattern[str]", path: str) -> bool:
    try:
        return bool(pattern.match(path, timeout=_MATCH_SECONDS))
    except TimeoutError:
        raise InputError("A .gitignore has a pattern with too many stars. Simplify it.") from None


def _rules(read: Callable[[str], bytes], path: str) -> _IgnoreRules | None:
    from wcmatch import glob

    try:
        content = read(path)
    except OSError:
        return None
    rules, flags = [], glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
    for line in text_of(content).splitlines():
        line = re.sub(r"(?<![\\ ]) +$", "", line)
        if (name := line.removeprefix("!").removesuffix("/")).strip("/") and line[0] != "#":
            with suppress(regex.error):  # git too passes over a pattern that it cannot read
                pattern = glob.translate(name.removeprefix("/"), flags=flags)[0][0]
                regex.compile(pattern)
                rules.append(_IgnoreRule(pattern, line[0] != "!", line.endswith("/"), "/" in name))
    return _IgnoreRules(rules)
