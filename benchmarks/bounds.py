"""What refusing an oversized input costs: python benchmarks/bounds.py [CASE]

Each case runs in a process of its own, against a server on loopback that it starts itself.
"""

import asyncio
import json
import resource
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from retinue import Agent, Endpoint, Server, Team
from retinue.core.errors import Mistake
from retinue.testing import ScriptedModel
from retinue.toolkit.sql import SQL
from retinue.toolkit.tool import ToolContext

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from provider import Endless, Provider

AGENTS = [Agent("billing", "Invoices", keywords="invoice")]
PIECE = f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': 'a'}}]})}\n\n"


def headers(folder):
    team = Team(AGENTS, model=ScriptedModel([]), store=folder / "runs.sqlite")
    with Server(team, tokens={"ada": "ada-0123456789abcdef"}, drain=0).background() as url:
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as connection:
            yield
            with suppress(ConnectionError):
                connection.sendall(b"GET /runs HTTP/1.1\r\nHost: localhost\r\nX-Long: ")
                for _ in range(100):
                    connection.sendall(b"a" * 1_000_000)
                connection.sendall(b"\r\n\r\n")
                connection.recv(1)
        yield


def wide_row(folder):
    with closing(sqlite3.connect(path := folder / "data.db")) as database:
        database.execute("CREATE TABLE t (x)")
    query = "SELECT " + ", ".join(f"hex(zeroblob({7_000_000 + n}))" for n in range(60))
    yield
    with suppress(Mistake):
        asyncio.run(SQL.call({"query": query}, ToolContext("r", "t", "a", "", {"data.db": path})))
    yield


def reply(endless, streamed, folder):
    with Provider() as provider:
        provider.key = "none"
        provider.script = {"billing": ["Ok.", endless]}
        team = Team(AGENTS, model=Endpoint("openai:test", base_url=provider.url))
        team.run("invoice")
        yield
        run = team.run("invoice", on_event=id, tokens=streamed)
        assert "passed the limit" in run.reason, run.reason
        yield


CASES = {
    "100 MB of headers": headers,
    "60 values of 14 MB from SQLite": wide_row,
    "an endless reply": partial(reply, Endless(b"a" * 100_000), False),
    "an endless compressed line": partial(reply, Endless(b"a" * 10**7, b"data: ", gzip=True), True),
    "an endless stream of letters": partial(reply, Endless(PIECE.encode() * 100), True),
}


def measure(name):
    """A case yields when it is ready, and again when it is refused."""
    with tempfile.TemporaryDirectory() as folder, closing(CASES[name](Path(folder))) as steps:
        next(steps)
        started, before = time.process_time(), peak_megabytes()
        next(steps)
        cpu, grown = time.process_time() - started, peak_megabytes() - before
    print(f"{name}: {cpu:.2f} s of CPU, and {grown:.0f} MB more at the peak, in this process")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1024**2 if sys.platform == "darwin" else 1024
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1])
    else:
        for name in CASES:
            subprocess.run([sys.executable, __file__, name], check=True)
