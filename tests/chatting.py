"""What the tests of the chat protocols share: a shop that refunds, and the real clients."""

import json
import shutil
import subprocess
from contextlib import asynccontextmanager, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import httpx2
import mcp
import openai
import pytest
from desk import desk
from filelock import FileLock
from mcp.client.streamable_http import streamable_http_client
from serving import Served, served, until

from retinue.testing import ask_user, call

TOKENS = {name: f"{name}-0123456789abcdef" for name in ("shop", "manager", "other")}
AG_UI_CLIENT = "1.0.5"


def clerk(seen):
    """Refunds when it is told to, asks about a complaint, and otherwise echoes."""
    if seen.messages[-1].type == "tool":
        return f"Result: {seen.last}"
    if "refund" in seen.last:
        return call("refund", amount=500)
    return ask_user("Which order?") if "complaint" in seen.last else f"Re: {seen.last}"


def shop_team(store, script=clerk, **settings):
    refunded = []

    def refund(amount: int) -> str:
        refunded.append(amount)
        return f"{amount} went back"

    billing = {"tools": [refund], "approve": "refund", **settings.pop("billing", {})}
    team, model = desk({"billing": script}, billing=billing, store=store, **settings)
    return team, model, refunded


@contextmanager
def shop(store, script=clerk, *, approver="manager", server=(), **settings):
    """A server with tokens, as the token `shop` sees it."""
    team, model, refunded = shop_team(store, script, **settings)
    with served(team, tokens=TOKENS, approvers={approver: ["shop"]}, **dict(server)) as running:
        caller = Served(running.url, TOKENS["shop"])
        caller.team, caller.model, caller.refunded = team, model, refunded
        caller.manager = Served(running.url, TOKENS["manager"])
        caller.other = Served(running.url, TOKENS["other"])
        yield caller


def approve_in_inbox(server):
    (waiting,) = server.manager.client.runs(status="needs_input")
    return server.manager.client.resume(waiting.id, "yes")


def until_cancelled(server):
    until(lambda: [run.status for run in server.client.runs()] == ["cancelled"])


@contextmanager
def sending(server, path, body, headers=()):
    """A POST whose sender hangs up at the end of the block, without having read anything."""
    connection = HTTPConnection(server.url.removeprefix("http://"))
    own = {"authorization": f"Bearer {TOKENS['shop']}", "content-type": "application/json"}
    with closing(connection):
        connection.request("POST", path, json.dumps(body), own | dict(headers))
        yield


def openai_client(url, token="shop", **settings):
    settings = {"api_key": TOKENS.get(token, token), "max_retries": 0, **settings}
    return openai.OpenAI(base_url=f"{url}/v1", **settings)


class Chat:
    """A chat front end, which sends the whole conversation each time."""

    def __init__(self, url, token="shop", messages=(), **parameters):
        self.client, self.messages = openai_client(url, token), [*messages]
        self.parameters = parameters

    def say(self, content):
        self.messages.append({"role": "user", "content": content})
        given = self.client.chat.completions.create(
            model="team", messages=self.messages, **self.parameters
        )
        if self.parameters.get("stream"):
            self.chunks = [*given]
            reply = "".join(c.delta.content or "" for chunk in self.chunks for c in chunk.choices)
        else:
            self.completion, reply = given, given.choices[0].message.content
        self.messages.append({"role": "assistant", "content": reply})
        return reply


@asynccontextmanager
async def mcp_client(url, token="shop", **settings):
    headers = {"authorization": f"Bearer {TOKENS[token]}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=30) as http,
        mcp.Client(streamable_http_client(f"{url}/mcp", http_client=http), **settings) as client,
    ):
        yield client


def with_ag_ui_client(url, *turns):
    """What `@ag-ui/client` has after each of these turns. It is installed on first use."""
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("The real AG-UI client needs Node.js and npm.")
    tests = Path(__file__).parent
    folder = tests.parent / ".npm_cache" / f"ag-ui-{AG_UI_CLIENT}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "installed").exists():
            quietly = ["--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"]
            install = ["npm", "install", "--prefix", folder, f"@ag-ui/client@{AG_UI_CLIENT}"]
            subprocess.run([*install, *quietly], check=True, timeout=200)
            (folder / "installed").touch()
    given = json.dumps({"url": f"{url}/ag-ui", "token": TOKENS["shop"], "turns": turns})
    command = ["node", tests / "fixtures" / "ag_ui_client.cjs", folder / "node_modules", given]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)
