"""A thread's earlier requests and answers in a prompt. They are whole while there is room."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from retinue.core.situation import EarlierCall, Exchange
from retinue.core.task_record import TaskRecord
from retinue.core.text import as_json, count
from retinue.engine.prompts.cutting import Item, cut, left_out, mark, pointer, share_out
from retinue.engine.prompts.room import Room
from retinue.engine.runtime.view import RunView
from retinue.toolkit.values import as_text

_ALL, _SUMMARY = "thread:all", "thread:summary"
_SUMMARISE = "Summarise our conversation so far."
_REPEAT = "Repeat this earlier part of our conversation."
_AT_ONCE = 32
_LONGEST_ARGUMENT = 2_000
_FRAME = 120  # what a call and its result take beside their texts


def so_far(view: RunView, room: Room, reader: TaskRecord | None = None) -> Sequence[Exchange]:
    """The thread's summary if it has one, and then the exchanges since.

    The reader's own come with their calls, and stay though a summary covers them.
    """
    covers, summary = view.recap
    calls = _calls_within(view, reader, room, room.several)
    # Each message costs time on every turn, so all but the latest exchanges are joined into few.
    apart = covers + max(0, (len(view.history) - covers) // _AT_ONCE - 1) * _AT_ONCE
    recent, start = [], covers
    for place in sorted({*calls, *range(apart, len(view.history))}):
        if place > start:
            recent.append(Exchange(_REPEAT, _as_transcript(view.history[start:place])))
        exchange, start = view.history[place], max(start, place + 1)
        recent.append(replace(exchange, calls=calls[place]) if place in calls else exchange)
    if not summary:
        return recent
    shown = cut(summary, room.summary, pointer(_SUMMARY))
    return [Exchange(_summary_request(covers), shown), *recent]


def within(view: RunView, room: Room, reader: TaskRecord, size: int) -> Sequence[Exchange]:
    """Return the thread's summary and exchanges in `size` characters."""
    covers, summary = view.recap
    calls = _calls_within(view, reader, room, size // 2)
    size -= sum(_size(call) for each in calls.values() for call in each)
    texts = {"": _summary_request(covers), _SUMMARY: summary} if summary else {}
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
        kept.insert(gap, Exchange(left_out(missing, "exchange", pointer(_ALL)), "Noted."))
    return kept


def readable(view: RunView, reader: TaskRecord) -> dict[str, str]:
    """The thread's texts, by the ids that their marks give."""
    whole = _as_transcript(view.history)
    return {_ALL: whole, _SUMMARY: view.recap[1], **_by_id(view.history, 0)} | {
        f"thread:{call.id}": call.result for each in _own(view, reader).values() for call in each
    }


def _as_transcript(history: Sequence[Exchange]) -> str:
    return "\n\n".join([f"User:\n{e.said}\nAnswer:\n{e.reply}" for e in history])


def _own(view: RunView, reader: TaskRecord | None) -> dict[int, list[EarlierCall]]:
    return view.earlier_calls.get(reader.agent, {}) if reader and not reader.parent else {}


def _calls_within(
    view: RunView, reader: TaskRecord | None, room: Room, size: int
) -> dict[int, list[EarlierCall]]:
    """Fit the reader's earlier calls into `size`. The latest get most, and the oldest may go."""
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


def _summary_request(covers: int) -> str:
    return f"{_SUMMARISE} {mark(count(covers, 'exchange') + ' in full', pointer(_ALL))}"


def _by_id(history: Sequence[Exchange], first: int) -> dict[str, str]:
    return {
        f"thread:{number}:{side}": text
        for number, exchange in enumerate(history[first:], first + 1)
        for side, text in (("request", exchange.said), ("answer", exchange.reply))
    }
