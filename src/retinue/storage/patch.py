"""A run's changes as a patch in git's format."""

import base64
import hashlib
import re
import string
import zlib
from collections.abc import Iterator, Sequence
from difflib import unified_diff

from retinue.core.changes import FileChange, changes_of
from retinue.core.events import Event
from retinue.core.files import File
from retinue.storage.blobs import Blobs

_MOST_COMPARED = (
    20_000  # lines that differ, from the first to the last; comparing is quadratic at worst
)
_CONTEXT = 3
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # to git, only a line feed ends a line
_BYTES_IN_A_LINE = string.ascii_uppercase + string.ascii_lowercase


def patch_of(journal: Sequence[Event], blobs: Blobs) -> str:
    """Write a run's changes as a patch. A file that is not UTF-8 goes in as binary. Blocks."""
    changes = changes_of(journal)
    unlinked = [line for change in changes for line in _link_removal(change)]
    changes = [c._replace(before=None) if c.removed_link else c for c in changes]
    changes = [change for change in changes if change.before or change.after]
    deleted = {c.before.digest: c for c in changes if c.before and c.before.size and not c.after}
    moved = {
        change: deleted.pop(change.after.digest)
        for change in changes
        if change.after and not change.before and change.after.digest in deleted
    }
    origins = {*moved.values()}
    parts = (_one_file(moved.get(c, c), c, blobs) for c in changes if c not in origins)
    return "".join(line for part in (unlinked, *parts) for line in part)


def _link_removal(change: FileChange) -> Iterator[str]:
    if link := change.removed_link:
        old_name, new_name = _quoted(f"a/{change.path}"), _quoted(f"b/{change.path}")
        yield f"diff --git {old_name} {new_name}\ndeleted file mode 120000\n"
        yield from _contents(old_name, new_name, link.encode(), None)


def _one_file(source: FileChange, target: FileChange, blobs: Blobs) -> Iterator[str]:
    before, after, is_moved = source.before, target.after, source is not target
    is_same = bool(before and after and before.digest == after.digest)
    if is_same and not is_moved and _mode(before) == _mode(after):
        return
    old_name, new_name = _quoted(f"a/{source.path}"), _quoted(f"b/{target.path}")
    yield f"diff --git {old_name} {new_name}\n"
    if not (before and after):
        yield f"{'new' if after else 'deleted'} file mode {_mode(after or before)}\n"
    elif _mode(before) != _mode(after):
        yield f"old mode {_mode(before)}\nnew mode {_mode(after)}\n"
    if is_moved:
        yield "similarity index 100%\n"
        yield f"rename from {_quoted(source.path)}\nrename to {_quoted(target.path)}\n"
    if is_same:
        return
    old, new = (blobs.path(file.digest).read_bytes() if file else None for file in (before, after))
    yield from _contents(old_name, new_name, old, new)


def _contents(old_name: str, new_name: str, old: bytes | None, new: bytes | None) -> Iterator[str]:
    yield f"index {_object_id(old)}..{_object_id(new)}\n"
    old_lines, new_lines = _lines(old or b""), _lines(new or b"")
    if old_lines is None or new_lines is None:
        yield from ["GIT binary patch\n", *_literal(new or b""), *_literal(old or b"")]
    elif old_lines or new_lines:
        yield f"--- {old_name if old is not None else '/dev/null'}\n"
        yield f"+++ {new_name if new is not None else '/dev/null'}\n"
        for line in _hunks(old_lines, new_lines):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    head = max(0, _alike(old, new) - _CONTEXT)
    tail = max(0, _alike(old[head + _CONTEXT :][::-1], new[head + _CONTEXT :][::-1]) - _CONTEXT)
    old_part, new_part = old[head : len(old) - tail], new[head : len(new) - tail]
    if old and new and max(len(old_part), len(new_part)) > _MOST_COMPARED:
        yield f"@@ -1,{len(old)} +1,{len(new)} @@\n"
        yield from [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
        return
    for line in [*unified_diff(old_part, new_part, n=_CONTEXT)][2:]:
        is_heading = line.startswith("@@")
        yield re.sub(r"(?<=[-+])\d+", lambda n: str(int(n[0]) + head), line) if is_heading else line


def _alike(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _lines(content: bytes) -> list[str] | None:
    try:
        return None if b"\0" in content else _LINE.findall(content.decode())
    except UnicodeDecodeError:
        return None


def _literal(content: bytes) -> Iterator[str]:
    packed, most = zlib.compress(content), len(_BYTES_IN_A_LINE)
    yield f"literal {len(content)}\n"
    for part in (packed[start : start + most] for start in range(0, len(packed), most)):
        yield f"{_BYTES_IN_A_LINE[len(part) - 1]}{base64.b85encode(part, pad=True).decode()}\n"
    yield "\n"


def _object_id(content: bytes | None) -> str:
    if content is None:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _mode(file: File | None) -> str:
    return "100755" if file and file.executable else "100644"


def _quoted(path: str) -> str:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"' if escaped != path or " " in path else path
