"""How many tokens a model reads at once."""

from collections.abc import Sequence

from retinue.models.connection import Connection

DEFAULT_WINDOW = 128_000


async def window_of(pool: Sequence[Connection]) -> int:
    """The smallest window in a pool, since any of its endpoints may get the prompt."""
    return min([connection.endpoint.window or await _own(connection) for connection in pool])


async def _own(connection: Connection) -> int:
    try:
        model = await connection.client()  # a named model is built on a thread, and only once
    except Exception:
        return DEFAULT_WINDOW  # the call to this endpoint will fail the same way, and report it
    profile = getattr(model, "profile", None)
    if isinstance(profile, dict) and (tokens := profile.get("max_input_tokens")):
        return int(tokens)
    return DEFAULT_WINDOW
