"""The refusals that a caller must tell apart from a plain mistake."""

import math

from retinue.core.errors import InputError, RetinueError


class NotFound(InputError):
    """There is no such thing, or it is another owner's. The caller cannot tell which."""


class Forbidden(InputError):
    """The caller's token lacks the right to do that."""


class TooLarge(InputError):
    pass


class Overloaded(RetinueError):
    """The same request may succeed later."""

    def __init__(self, message: str, seconds: float = 1) -> None:
        super().__init__(message)
        self.retry_after = str(math.ceil(seconds))


class Unavailable(RetinueError):
    """This server takes no work now. Another may, or this one after a restart."""
