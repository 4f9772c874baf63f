"""A thread's earlier requests and answers in a prompt. They are whole while there is room."""

from collections.abc import Sequence

from retinue.core.situation import Exchange
from retinue.core.text import count
from retinue.engine.prompts.cutting import Item, cut, left_out, mark, pointer, share_out
from retinue.engine.prompts.room import Room
from retinue.engine.runtime.view import RunView

_ALL, _SUMMARY = "thread:all", "thread:summary"
_SUMMARISE = "Summarise our conversation so far."


def so_far(view: RunView, room: Room) -> Sequence[Exchange]:
    """The thread's summary if it has one, and then the exchanges since."""
    covers, summary = view.recap
    recent = view.history[covers:]
    if not summary:
        return recent
    shown = cut(summary, room.summary, pointer(_SUMMARY))
    return [Exchange(_summary_request(covers), shown), *recent]


def within(view: RunView, size: int) -> Sequence[Exchange]:
    """The same in `size` characters."""
    covers, summary = view.recap
    texts = {"": _summary_request(covers), _SUMMARY: summary} if summary else {}
    texts |= _by_id(view.history, covers)
    items = [Item("", text, pointer(id) if id else None) for id, text in texts.items()]
    shown = share_out(items, size, size)
    pairs = list(zip(shown[::2], shown[1::2], strict=True))
    kept = [Exchange(a, b) for a, b in pairs if a is not None and b is not None]
    if missing := len(pairs) - len(kept):
        gap = next(place for place, pair in enumerate(pairs) if None in pair)
        kept.insert(gap, Exchange(left_out(missing, "exchange", pointer(_ALL)), "Noted."))
    return kept


def readable(view: RunView) -> dict[str, str]:
    """The thread's texts, by the ids that their marks give."""
    whole = "\n\n".join(f"User:\n{e.said}\nAnswer:\n{e.reply}" for e in view.history)
    return {_ALL: whole, _SUMMARY: view.recap[1], **_by_id(view.history, 0)}


def _summary_request(covers: int) -> str:
    return f"{_SUMMARISE} {mark(count(covers, 'exchange') + ' in full', pointer(_ALL))}"


def _by_id(history: Sequence[Exchange], first: int) -> dict[str, str]:
    return {
        f"thread:{number}:{side}": text
        for number, exchange in enumerate(history[first:], first + 1)
        for side, text in (("request", exchange.said), ("answer", exchange.reply))
    }
