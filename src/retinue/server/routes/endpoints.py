"""The protocols' endpoints. Their SDKs are slow to import, so each waits for its first call."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fastapi import Request

from retinue.core.errors import missing_extra
from retinue.core.threads import in_thread
from retinue.server.errors import NotFound


async def endpoint(
    request: Request, reference: str, protocol: str, extra: str, needs: Sequence[str] = ()
) -> Any:
    """The server's one instance of `module:Class`. `extra` installs what it `needs`."""
    state = request.app.state
    if not hasattr(state, reference):
        if not all(map(find_spec, needs)):
            raise NotFound(str(missing_extra(f"Serving {protocol}", extra)))
        path, _, name = reference.partition(":")
        module = await in_thread(import_module, f"retinue.server.{path}")
        if not hasattr(state, reference):  # another call may have made it meanwhile
            setattr(state, reference, getattr(module, name)(state.service))
    return getattr(state, reference)
