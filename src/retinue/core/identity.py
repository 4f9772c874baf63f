"""A run's owner and user. They are set where a request enters, and go wherever the run goes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from retinue.core.errors import Conflict, InputError


@dataclass(frozen=True)
class Identity:
    owner: str | None
    """The name of the server's token that made the request."""
    user: str | None
    """Whom the request was made for. Each owner has users of its own."""

    def check_thread(self, thread: str, users: Collection[str | None]) -> None:
        """Raise `Conflict` if only other users have used this thread of the owner's."""
        if users and self.user not in users:
            raise Conflict(
                f"The thread {thread!r} belongs to another user. "
                "Give the user that it began with, or start another thread."
            )


class Forgotten(BaseModel):
    """What `forget` removed."""

    model_config = ConfigDict(frozen=True)

    user: str
    """The user who was forgotten."""
    owner: str | None = None
    """The name of the server's token whose user that was."""
    runs: int = 0
    """How many runs were removed."""
    files: int = 0
    """How many files were removed."""
    memories: int = 0
    """How many memories were removed."""
    examples: int = 0
    """How many learned examples were removed."""
    schedules: int = 0
    """How many schedules were removed."""


def sole_owner(subject: str, owners: Iterable[str | None]) -> str | None:
    """The one owner that has the thread or the user. If several do, the caller must pick."""
    names = sorted({owner or "" for owner in owners})
    if len(names) > 1:
        raise InputError(
            f"Several owners have {subject}: {', '.join(map(repr, names))}. Say which with "
            "--owner, or owner= in Python; '' is for runs that were made without a token."
        )
    return (names[0] or None) if names else None
