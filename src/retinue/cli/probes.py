"""Trying what a team needs from this machine, side by side, each within a time limit."""

import asyncio
import re
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from langchain_core.messages import HumanMessage

from retinue.cluster.on_workers import OnWorkers
from retinue.core.errors import ConfigError, RetinueError, StoreError, missing_extra
from retinue.core.python import Python
from retinue.core.situation import Situation
from retinue.core.text import one_line
from retinue.core.threads import in_thread
from retinue.engine.runs.runner import Runner
from retinue.engine.wiring.member import Member
from retinue.models.connection import Connection
from retinue.models.failures import diagnose
from retinue.models.prompt import Prompt
from retinue.routing.router import Router
from retinue.storage.service.queue import Queue
from retinue.storage.sql import SqlStore
from retinue.storage.sqlite import SqliteStore
from retinue.storage.store import Store
from retinue.testing import ScriptedModel
from retinue.toolkit.mcp.connection import McpConnection
from retinue.toolkit.mcp.toolset import McpToolset
from retinue.toolkit.python.choice import (
    GET_BUBBLEWRAP,
    bubblewrap_problem,
    chosen_sandbox,
    new_interpreter,
)
from retinue.toolkit.python.interpreter import Lost

Level = Literal["ok", "warning", "problem"]

_REQUEST = "Reply with the one word OK."
# Some models fail only once they are offered a tool.
_TOOL = {"name": "unused", "description": "", "parameters": {"type": "object", "properties": {}}}
_EXTRAS_OF_TOOLS = {
    "sql": ("Querying any file but SQLite", "data", "duckdb"),
    "chart": ("Drawing a chart", "data", "matplotlib"),
    "read_file": ("Reading a PDF or an Office file", "documents", "xberg"),
}
_FIX_MODEL = "Check its base_url or OPENAI_BASE_URL, its settings and the network."
_FIX_STORE = "Check the team's store, or RETINUE_STORE."
_FIX_SANDBOX = "Check the settings under the team's python key."
_FIX_MCP = "Check its command or url under mcp, and that the server runs."
_FIX_TEMPORAL = "Check TEMPORAL_ADDRESS, and that Temporal runs."


@dataclass(frozen=True)
class ProbeResult:
    subject: str
    level: Level
    text: str

    def __str__(self) -> str:
        """An error that begins with its subject's name would here say that twice."""
        name = re.escape(self.subject.removeprefix("model "))
        return f"{self.subject}: {re.sub(f'^(the )?{name} ', 'It ', self.text)}"


async def probe_team(runner: Runner, seconds: float) -> list[ProbeResult]:
    """Try the models, store, sandbox and servers of a team and of the teams nested in it."""
    rosters = runner.roster.with_nested_teams()
    members = [member for roster in rosters for member in roster.members.values()]
    toolsets = {m.name: m.toolset for m in members if isinstance(m.toolset, McpToolset)}
    servers = [*dict.fromkeys(server for each in toolsets.values() for server in each.allowed)]
    models = dict.fromkeys(model for roster in rosters for model in roster.connections)
    probes = [(f"model {model.name}", _try_model(model), _FIX_MODEL) for model in models]
    probes.append(("store", _try_store(runner.store), _FIX_STORE))
    for roster in rosters:
        if any(map(_runs_code, roster.members.values())):
            probes.append(
                ("sandbox", in_thread(_try_sandbox, roster.settings.python), _FIX_SANDBOX)
            )
    if isinstance(runner.engine, OnWorkers):
        probes.append(("Temporal", _try_temporal(runner.engine), _FIX_TEMPORAL))
    probes += [(f"MCP server {server.name}", _try_server(server), _FIX_MCP) for server in servers]
    routing = asyncio.create_task(probe_routing(runner.roster.router, seconds))
    try:
        results = await asyncio.gather(*(_result(*probe, seconds) for probe in probes))
        of_servers = zip(servers, results[len(results) - len(servers) :], strict=True)
        reached = [server for server, result in of_servers if result.level == "ok"]
        for agent, toolset in toolsets.items():
            problems = await _unknown_tools(toolset, reached)
            results += [ProbeResult(f"tools of {agent}", "problem", text) for text in problems]
    finally:
        await asyncio.gather(*(server.stop() for server in servers))
    return [*dict.fromkeys(results), *_missing_extras(members), *await routing]


def _missing_extras(members: Sequence[Member]) -> list[ProbeResult]:
    """These are only warnings, since a team may never meet a request that needs the extra."""
    tools = {name for member in members for name in member.tools}
    return [
        ProbeResult(f"tool {tool}", "warning", str(missing_extra(feature, extra)))
        for tool, (feature, extra, module) in _EXTRAS_OF_TOOLS.items()
        if tool in tools and not find_spec(module)
    ]


async def probe_routing(router: Router, seconds: float) -> list[ProbeResult]:
    """These are only warnings, since the supervisor's model routes what nothing else does."""
    try:
        warnings = await asyncio.wait_for(in_thread(router.warnings), seconds)
    except TimeoutError:
        warnings = [f"The examples were not compared within {seconds:g} s. Raise --timeout."]
    except StoreError:  # the store's own result tells of it
        warnings = []
    return [ProbeResult("routing", "warning", warning) for warning in warnings]


async def _result(
    subject: str, probe: Awaitable[tuple[Level, str]], fix: str, seconds: float
) -> ProbeResult:
    """Retinue's own errors name their fix. `fix` is for any other, and for silence."""
    attempt = asyncio.ensure_future(probe)
    # Not asyncio.timeout, which would wait for a driver that is slow to be cancelled.
    if not (await asyncio.wait([attempt], timeout=seconds))[0]:
        attempt.cancel()
        said = f"It gave no answer in {seconds:g} s. {fix} If it is only slow, raise --timeout."
        return ProbeResult(subject, "problem", said)
    try:
        return ProbeResult(subject, *attempt.result())
    except (ConfigError, PermissionError) as error:
        return ProbeResult(subject, "problem", str(error))
    except Exception as error:  # one fault must not hide the others
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        return ProbeResult(subject, "problem", f"{cause}. {fix}")


async def _try_model(connection: Connection) -> tuple[Level, str]:
    model = await connection.client()
    if connection.embedded:
        return await in_thread(_try_embedded_model, model.source)
    if isinstance(model, ScriptedModel):
        return "ok", "It is scripted, so it was not called."
    situation = Situation("check", "", "", _REQUEST)
    prompt = Prompt([HumanMessage(_REQUEST)], situation, [{"type": "function", "function": _TOOL}])
    try:
        await connection.complete(prompt, None, ())
    except Exception as error:
        failure = diagnose(error, connection)
        if failure.limited:
            return "warning", f"{failure.message.rstrip('.')}. A run would wait and try again."
        if failure.message.startswith(f"{connection.name} failed"):  # for no known cause
            raise RetinueError(failure.message) from None
        return "problem", failure.message
    return "ok", "It answers."


def _try_embedded_model(source: str | None) -> tuple[Level, str]:
    from retinue.models.local import weights

    # In a process of its own, as in a run, since a build for another CPU would crash this one.
    loading = subprocess.run([sys.executable, "-Pc", "import xllamacpp"], capture_output=True)
    if loading.returncode:
        cause = one_line(loading.stderr.decode(errors="replace").strip().rpartition("\n")[2], 300)
        return "problem", f"llama.cpp does not load: {cause}. On Linux, install libgomp."
    if weights.is_fetched(source or weights.DEFAULT):
        return "ok", "It is on this machine."
    size = "" if source else " (6 GB)"
    return "warning", (
        f"The first run will download it{size}. For another model, set OPENAI_API_KEY or "
        "RETINUE_MODEL."
    )


async def _try_store(store: Store) -> tuple[Level, str]:
    if not isinstance(store, SqlStore):
        return "ok", "Runs are kept in memory only."
    if isinstance(store, SqliteStore) and await in_thread(_can_be_made, store.path):
        return "ok", f"Runs will be kept {store.place}."
    await Queue(store).try_writing()
    return "ok", f"Runs are kept {store.place}."


def _can_be_made(path: Path) -> bool:
    """False if it exists. A check leaves no store behind, so it tries only the folder."""
    try:
        if path.exists():
            return False
        with tempfile.TemporaryFile(dir=next(up for up in path.parents if up.exists())):
            return True
    except OSError as error:
        raise StoreError(f"Cannot make {path}: {error.strerror}") from None


def _runs_code(member: Member) -> bool:
    return any(
        name in ("exec_python", "shell") and tool.built_in for name, tool in member.tools.items()
    )


def _try_sandbox(settings: Python) -> tuple[Level, str]:
    interpreter = new_interpreter(settings)
    try:
        interpreter.start(0)
    except Lost as lost:
        raise RetinueError(one_line(interpreter.output.take()[-300:] or str(lost), 300)) from None
    finally:
        interpreter.kill()
        interpreter.close()
    sandbox = chosen_sandbox(settings.sandbox)
    if sandbox == "monty" and settings.sandbox == "auto":
        return "warning", (
            "Agents get Monty, a subset of Python with no shell, since bubblewrap does not work "
            f"here: {bubblewrap_problem()}. {GET_BUBBLEWRAP}"
        )
    return "ok", f"It starts ({sandbox})."


async def _try_temporal(engine: OnWorkers) -> tuple[Level, str]:
    await engine.ping_temporal()
    return "ok", "It answers."


async def _try_server(server: McpConnection) -> tuple[Level, str]:
    tools = [tool.name for tool in (await server.listing()).tools]
    return "ok", f"It offers {one_line(', '.join(tools), 100) or 'no tools'}."


async def _unknown_tools(toolset: McpToolset, reached: Sequence[McpConnection]) -> list[str]:
    """A name under `approve` can be judged only if all of the agent's servers have answered."""
    allowed = {server: names for server, names in toolset.allowed.items() if server in reached}
    guarded = toolset.guarded if len(allowed) == len(toolset.allowed) else ()
    return (await replace(toolset, allowed=allowed, guarded=guarded).offer()).problems
