"""Events as server-sent events, each encoded once for all of its readers."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from retinue.core.events import Event, dump_event, parse_event

PIECE_BYTES = 64 * 1024
"""The most that is written at once, since a connection copies what it cannot send yet."""

KEEP_ALIVE_SECONDS = 10

# JSON allows these in a string, and many readers of streams take them for the end of a line.
_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class EventFrame(NamedTuple):
    seq: int
    type: str
    encoded: bytes

    @classmethod
    def of(cls, event: Event) -> "EventFrame":
        id, data = f"id: {event.seq}\n" if event.seq else "", on_one_line(dump_event(event))
        return cls(event.seq, event.type, f"{id}event: {event.type}\ndata: {data}\n\n".encode())

    def event(self) -> Event:
        return parse_event(self.encoded.partition(b"\ndata: ")[2])


def on_one_line(json: str) -> str:
    return json if json.isascii() else json.translate(_LINE_ENDS)


def fitting(frames: Iterable[EventFrame], room: int) -> list[EventFrame]:
    """The first frame, and as many more as fit in so many bytes."""
    taken: list[EventFrame] = []
    for frame in frames:
        if (room := room - len(frame.encoded)) < 0 and taken:
            break
        taken.append(frame)
    return taken


def in_pieces(content: bytes) -> Iterator[bytes]:
    return (content[at : at + PIECE_BYTES] for at in range(0, len(content), PIECE_BYTES))
