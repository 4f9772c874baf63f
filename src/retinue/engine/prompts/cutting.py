"""The one rule for long text: keep its start and end, mark the cut, say how to read the rest."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from retinue.core.text import as_json, count
from retinue.engine.prompts.breaks import break_near

LEAST = 240
"""No text is cut to fewer characters than this, which holds a mark and a line on either side."""

READ_ON = "read_result("

Pointer = Callable[[int], str]
"""Gives the tool call that reads a text from an offset."""

_SEPARATOR = 2
_POINTER = re.compile(r': read_result\(id="(?:[^"\\]|\\.)*", offset=\d+\)\]')


@dataclass(frozen=True)
class Item:
    """A text that shares some room with others. Its heading is never cut."""

    heading: str
    text: str
    rest: Pointer | None = None


def pointer(id: str) -> Pointer:
    """Points to the text that `read_result` finds under an id."""
    return lambda offset: f"{READ_ON}id={as_json(id)}, offset={offset})"


def without_pointers(text: str) -> str:
    """The text with its marks, but no advice to call `read_result`, for one who cannot."""
    return _POINTER.sub("]", text)


def mark(what: str, rest: Pointer | None = None, offset: int = 0) -> str:
    """Says what is not shown and, if it can be read, how."""
    return f"[{what}: {rest(offset)}]" if rest else f"[{what}]"


def cut(text: str, size: int, rest: Pointer | None = None) -> str:
    """The text if it fits in `size` characters, else its start, a mark and its end."""
    if len(text) <= max(size, LEAST):
        return text
    longest_mark = len(mark(f"{len(text):,} characters left out", rest, len(text))) + 2
    span = max(max(size, LEAST) - longest_mark, LEAST // 4) // 2
    head = break_near(text, span, span, forward=False)
    tail = break_near(text, len(text) - span, span, forward=True)
    return (
        f"{text[:head]}\n{mark(f'{tail - head:,} characters left out', rest, head)}\n{text[tail:]}"
    )


def page(text: str, offset: int, size: int, rest: Pointer) -> str:
    """The text from an offset, in `size` characters. The next page starts where this one ends."""
    if len(text) - offset <= max(size, LEAST):
        return text[offset:]
    longest_mark = len(mark(f"{len(text):,} more characters", rest, len(text))) + 1
    span = max(max(size, LEAST) - longest_mark, LEAST // 4)
    end = break_near(text, offset + span, span, forward=False)
    if end <= offset:  # the page is smaller than its first field
        end = break_near(text, offset + span, span, forward=True)
    return f"{text[offset:end]}\n{mark(f'{len(text) - end:,} more characters', rest, end)}"


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The most that each may take: the short stay whole, and the long share what is left."""
    for place, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - place)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)


def share_out(items: Sequence[Item], room: int, most: int) -> list[str | None]:
    """Cut each item's text to its share of the room, and to `most` characters.

    If there are too many for each to have the least, those in the middle are None.
    """
    headings = [len(item.heading) + _SEPARATOR for item in items]
    least = [size + min(len(item.text), LEAST) for size, item in zip(headings, items, strict=True)]
    if sum(least) <= room or len(items) == 1:
        share = fair_share([min(len(item.text), most) for item in items], room - sum(headings))
        return [cut(item.text, share, item.rest) for item in items]
    # Such short excerpts are only a sample, which is not worth the whole room.
    shown: list[str | None] = [None] * len(items)
    left = min(room // 3, room - LEAST)
    for turn in range(len(items)):
        place = turn // 2 if turn % 2 else -1 - turn // 2
        left -= least[place]
        if left < 0:
            break
        shown[place] = cut(items[place].text, LEAST, items[place].rest)
    return shown


def listed(
    items: Sequence[Item], room: int, most: int, noun: str, rest: Pointer | None = None
) -> list[str]:
    """The items under their headings, with one mark in place of those that are left out."""
    shown = share_out(items, room, most)
    lines = [i.heading + text for i, text in zip(items, shown, strict=True) if text is not None]
    if None in shown:
        lines.insert(shown.index(None), left_out(shown.count(None), noun, rest))
    return lines


def left_out(number: int, noun: str, rest: Pointer | None) -> str:
    """The mark for items that are not shown at all."""
    return mark(f"{count(number, f'more {noun}')} not shown", rest)
