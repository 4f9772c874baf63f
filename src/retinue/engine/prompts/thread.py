"""A thread's earlier requests and answers in a prompt. They are whole while there is room."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from retinue.core.situation import EarlierCall, Exchange
from retinue.core.task_record import TaskRecord
from retinue.core.text import as_json
from retinue.core.thread_history import exchanges_of
from retinue.engine.prompts.cutting import Item, cut, left_out, mark, pointer, share_out
from retinue.engine.prompts.room import Room
from retinue.engine.runtime.view import RunView
from retinue.toolkit.values import as_text

WHOLE_THREAD, _SUMMARY = "thread:all", "thread:summary"
_SUMMARY_REQUEST = (
    f"Summarise our conversation so far. {mark('All of it in full', pointer(WHOLE_THREAD))}"
)
_LONGEST_ARGUMENT = 2_000
_FRAME = 120  # what a call and its result take beside their texts


def so_far(view: RunView, room: Room, reader: TaskRecord | None = None) -> Sequence[Exchange]:
    """The thread's summary if it has one, and then the exchanges since.

    The reader's own come with their calls, and stay though a summary covers them.
    """
    covers, summary = view.recap
    calls = _calls_within(view, reader, room, room.several)
    places = [
        *sorted(place for place in calls if place < covers),
        *range(covers, len(view.history)),
    ]
    recent = [
        replace(view.history[n], calls=calls[n]) if n in calls else view.history[n] for n in places
    ]
    if not summary:
        return recent
    shown = cut(summary, room.summary, pointer(_SUMMARY))
    return [Exchange(_SUMMARY_REQUEST, shown), *recent]


def within(view: RunView, room: Room, reader: TaskRecord, size: int) -> Sequence[Exchange]:
    """The same in `size` characters."""
    covers, summary = view.recap
    calls = _calls_within(view, reader, room, size // 2)
    size -= sum(_size(call) for each in calls.values() for call in each)
    texts = {"": _SUMMARY_REQUEST, _SUMMARY: summary} if summary else {}
    texts |= _by_id(view.history, covers)
    items = [Item("", text, pointer(id) if id else None) for id, text in texts.items()]
    shown = share_out(items, size, size)
    pairs = list(zip(shown[::2], shown[1::2], strict=True))
    kept = [
        Exchange(said, reply, calls=calls.get(place, ()) if place >= covers else ())
        for place, (said, reply) in enumerate(pairs, covers - bool(summary))
        if said is not None and reply is not None
    ]
    if missing := len(pairs) - len(kept):
        gap = next(place for place, pair in enumerate(pairs) if None in pair)
        kept.insert(gap, Exchange(left_out(missing, "exchange", pointer(WHOLE_THREAD)), "Noted."))
    return kept


def readable(view: RunView, reader: TaskRecord) -> dict[str, str]:
    """The thread's texts, by the ids that their marks give."""
    everything = max(view.history, exchanges_of(view.earlier), key=len)
    whole = "\n\n".join(f"User:\n{e.said}\nAnswer:\n{e.reply}" for e in everything)
    return {WHOLE_THREAD: whole, _SUMMARY: view.recap[1], **_by_id(view.history, 0)} | {
        f"thread:{call.id}": call.result for each in _own(view, reader).values() for call in each
    }


def _own(view: RunView, reader: TaskRecord | None) -> dict[int, list[EarlierCall]]:
    return view.earlier_calls.get(reader.agent, {}) if reader and not reader.parent else {}


def _calls_within(
    view: RunView, reader: TaskRecord | None, room: Room, size: int
) -> dict[int, list[EarlierCall]]:
    """The latest answer's calls get the most room, and the oldest may get none."""
    shown = {}
    for place, made in reversed(_own(view, reader).items()):
        calls = [replace(call, arguments=_shortened(call.arguments)) for call in made]
        items = [
            Item(" " * (_size(call) - len(call.result)), call.result, pointer(f"thread:{call.id}"))
            for call in calls
        ]
        results = zip(calls, share_out(items, size * 3 // 4, room.result), strict=True)
        kept = [replace(call, result=text) for call, text in results if text is not None]
        if kept and (taken := sum(map(_size, kept))) <= size:
            shown[place], size = kept, size - taken
    return shown


def _shortened(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        if len(text := as_text(value)) <= _LONGEST_ARGUMENT
        else cut(text, _LONGEST_ARGUMENT)
        for name, value in arguments.items()
    }


def _size(call: EarlierCall) -> int:
    return len(call.name) + len(as_json(call.arguments)) + len(call.result) + _FRAME


def _by_id(history: Sequence[Exchange], first: int) -> dict[str, str]:
    return {
        f"thread:{number}:{side}": text
        for number, exchange in enumerate(history[first:], first + 1)
        for side, text in (("request", exchange.said), ("answer", exchange.reply))
    }
