"""Merging two changes of one text, line by line."""

from difflib import SequenceMatcher
from typing import NamedTuple

MAX_MERGED_BYTES = 2_000_000
_MOST_COMPARED = 10_000  # lines from the first change to the last; comparing is quadratic at worst


class CannotMerge(Exception):
    """Its message says why."""


class _Hunk(NamedTuple):
    """Lines that stand in place of the base's from `start` up to `end`."""

    start: int
    end: int
    lines: tuple[bytes, ...]


def merged(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Both changes of `base`, byte for byte. A change that both have made counts once."""
    if any(b"\0" in content or content.startswith(b"%PDF") for content in (base, ours, theirs)):
        raise CannotMerge("It is binary, so changes cannot be merged.")
    lines = base.splitlines(keepends=True)
    hunks = {hunk for side in (ours, theirs) for hunk in _hunks(lines, side.splitlines(True))}
    result, last = list[bytes](), _Hunk(-1, 0, ())
    for hunk in sorted(hunks):
        # Of two insertions at one place, nothing says which comes first.
        if hunk.start < last.end or hunk[:2] == last[:2]:
            raise CannotMerge(
                f"You both changed line {hunk.start + 1} of the version that you had."
            )
        result += [*lines[last.end : hunk.start], *hunk.lines]
        last = hunk
    result += lines[last.end :]
    if not all(line.endswith((b"\n", b"\r")) for line in result[:-1]):
        raise CannotMerge("You both changed its end.")
    return b"".join(result)


def _hunks(base: list[bytes], changed: list[bytes]) -> list[_Hunk]:
    head = _alike(base, changed)
    tail = _alike(base[head:][::-1], changed[head:][::-1])
    old, new = base[head : len(base) - tail], changed[head : len(changed) - tail]
    if max(len(old), len(new)) > _MOST_COMPARED:
        return [_Hunk(head, head + len(old), tuple(new))]
    return [
        _Hunk(head + start, head + end, tuple(new[first:stop]))
        for kind, start, end, first, stop in SequenceMatcher(None, old, new).get_opcodes()
        if kind != "equal"
    ]


def _alike(one: list[bytes], other: list[bytes]) -> int:
    """How many lines they start with that are the same."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))
