"""Hearing from Linux which of a folder's files were touched, so that the rest need no look."""

from contextlib import suppress

from inotify_simple import INotify, flags

_ANY_CHANGE = (
    flags.MODIFY
    | flags.CLOSE_WRITE  # the only sign of a write through mapped memory
    | flags.ATTRIB
    | flags.CREATE
    | flags.DELETE
    | flags.MOVED_FROM
    | flags.MOVED_TO
)


class Watcher:
    def __init__(self) -> None:
        self._folders: dict[int, str] = {}
        self._events: INotify | None = None
        with suppress(OSError):  # a user may have only so many
            self._events = INotify()

    def watch(self, folder: str, descriptor: int) -> None:
        try:
            if self._events:
                watch = self._events.add_watch(f"/proc/self/fd/{descriptor}", _ANY_CHANGE)
                self._folders[watch] = folder
        except OSError:
            self.close()

    def touched(self) -> set[str] | None:
        """The paths since the last call, a folder's with a slash. None if it cannot tell."""
        if not (self._events and self._folders):
            return None
        events = self._events.read(timeout=0)
        if any(event.mask & flags.Q_OVERFLOW for event in events):
            return None
        return {
            self._folders[event.wd] + event.name + ("/" if event.mask & flags.ISDIR else "")
            for event in events
            if event.name
        }

    def close(self) -> None:
        if self._events:
            self._events.close()
            self._events = None
