"""`retinue mcp`."""

import os
import signal
import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import IO

from retinue.cli.options import ModelOption, TeamOption, load_team, login
from retinue.core.errors import missing_extra


def mcp(team: TeamOption = None, model: ModelOption = None) -> None:
    """Serve the team to an MCP client on stdio."""
    if not all(map(find_spec, ("mcp", "fastapi"))):
        raise missing_extra("Serving MCP", "mcp,server")
    output = _take_stdout()
    from retinue.core.threads import wait_for
    from retinue.server.mcp.stdio import serve_stdio
    from retinue.server.server import Server

    loaded = load_team(team, model)
    loaded._runner.login = login()
    # Whoever can start the command has the store too, so tokens would guard nothing.
    server = Server(loaded, tokens={}, approvers={}, drain=0)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        wait_for(serve_stdio(server._service, output))


def _take_stdout() -> IO[str]:
    """Keep it for the protocol. What the team's code or its children print goes to stderr."""
    sys.stdout.flush()
    output = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return output
