"""What a session needs of the thing that runs its code."""

from typing import Literal, Protocol

from retinue.toolkit.python.folders import Folder

NO_SHELL = "there is no shell here, since the sandbox is Monty. It takes Linux with bubblewrap"

State = Literal["done", "failed", "waiting"]


class Lost(Exception):
    """The interpreter has ended, and its variables with it. The message says why."""


def out_of_time(seconds: float | None) -> Lost:
    return Lost(f"The code was stopped at the time limit of {seconds:g} s.")


class Output:
    """Keeps the start and the end of what is printed, since errors come last."""

    def __init__(self, most: int) -> None:
        self._half = most // 2
        self._kept = bytearray()
        self._dropped = 0

    def add(self, printed: bytes) -> None:
        self._kept += printed
        if (excess := len(self._kept) - 2 * self._half) > 0:
            del self._kept[self._half : self._half + excess]
            self._dropped += excess

    def take(self) -> str:
        if self._dropped:
            gap = f"\n[{self._dropped:,} bytes are left out: the output is over its limit.]\n"
            self._kept[self._half : self._half] = gap.encode()
        text = self._kept.decode(errors="replace").replace("\0", "\\0")
        self._kept, self._dropped = bytearray(), 0
        return text


class Interpreter(Protocol):
    """Its methods block, apart from `kill`, and those that run code may raise `Lost`."""

    output: Output

    def start(self, given_bytes: int) -> Folder:
        """Returns its working folder, which has room for `given_bytes` besides the code's own."""

    def execute(self, code: str) -> State: ...

    def run_command(self, command: str) -> State: ...

    def answer(self, text: str | None) -> State:
        """Give the waiting `input()` its text, or None to interrupt it."""

    def kill(self) -> None:
        """End the code now, from any thread."""

    def close(self) -> None:
        """Release everything, its folder too. Call it after `kill`, once no other call runs."""
