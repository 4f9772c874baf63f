"""What a search looks for in a line: a text, or a regular expression."""

import unicodedata
from collections.abc import Callable

from retinue.core.errors import Mistake

Finder = Callable[[str], int]
"""Gives the place of the first match in some lines, or -1."""

_LONGEST_PATTERN = 2_000


def finder_for(text: str, pattern: str) -> Finder:
    if bool(text) == bool(pattern):
        raise Mistake("give either a text or a pattern. To choose files by name, add a glob")
    find = _by_pattern(_composed(pattern)) if pattern else _by_text(_composed(text))
    return lambda lines: find(_composed(lines))


def _composed(text: str) -> str:
    """A Mac may write ü as u and an accent."""
    return unicodedata.normalize("NFC", text)


def _by_text(text: str) -> Finder:
    wanted = text.casefold()
    return lambda lines: lines.casefold().find(wanted)


def _by_pattern(pattern: str) -> Finder:
    """RE2 never backtracks and bounds its memory, so no pattern can hang the process."""
    import re2

    if len(pattern) > _LONGEST_PATTERN:
        raise Mistake(f"a pattern can have {_LONGEST_PATTERN:,} characters")
    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, 2**20
    try:
        compiled = re2.compile(f"(?m){pattern}".encode(errors="replace"), options)
    except re2.error as error:
        said = error.args[0].decode(errors="replace").replace("(?m)", "", 1)
        raise Mistake(
            f"that pattern cannot be used: {said}. The syntax is RE2's, with no lookaround or "
            "backreference. To find it as it is written, give it as text"
        ) from None

    def find(lines: str) -> int:
        encoded = lines.encode(errors="replace")
        match = compiled.search(encoded)
        return len(encoded[: match.start()].decode(errors="ignore")) if match else -1

    return find
