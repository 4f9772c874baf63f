"""How much a provider may send in answer to one call."""

from langchain_core.messages import BaseMessage

from retinue.core.errors import RetinueError

MAX_REPLY_BYTES = 50_000_000  # a stream spends about 300 on each token
MAX_REPLY_PIECES = 200_000  # each takes kilobytes of memory, however little it says


class ReplyTooLarge(RetinueError):
    pass


class Meter:
    """Counts one reply as it arrives, and raises `ReplyTooLarge` at either limit."""

    def __init__(self) -> None:
        self.size = self.pieces = 0

    def count_bytes(self, part: bytes) -> None:
        self._count(len(part), part.count(b"\ndata:"))

    def count_chunk(self, chunk: BaseMessage) -> None:
        held = chunk.content, chunk.additional_kwargs, getattr(chunk, "tool_call_chunks", None)
        self._count(sum(len(str(part)) for part in held if part), 1)

    def _count(self, size: int, pieces: int) -> None:
        self.size += size
        self.pieces += pieces
        if self.size > MAX_REPLY_BYTES:
            raise ReplyTooLarge(f"its reply passed the limit of {MAX_REPLY_BYTES / 1e6:g} MB")
        if self.pieces > MAX_REPLY_PIECES:
            raise ReplyTooLarge(f"its reply passed the limit of {MAX_REPLY_PIECES:,} pieces")
