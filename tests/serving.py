"""Servers for tests: in this process, or the real command in a process of its own."""

import asyncio
import base64
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psycopg
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from prometheus_client.parser import text_string_to_metric_families
from pydantic import Field

from retinue import Client, Server

TOKENS = {"ada": "ada-0123456789abcdef", "bob": "bob-0123456789abcdef"}
SECRET = "whsec_" + base64.b64encode(b"the secret of the tests").decode()
TOMORROW = datetime.now(UTC) + timedelta(days=1)


def until(condition, seconds=30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


class Served:
    """The two ways to call a server: `client`, and plain `http`."""

    def __init__(self, url, token=None):
        self.url, self.client = url, Client(url, token=token)
        headers = {"authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=30, verify=False)

    def acting_as(self, name):
        return Served(self.url, TOKENS[name])


@contextmanager
def served(team, **settings):
    with Server(team, **{"drain": 0, **settings}).background() as url:
        yield Served(url)


class ServerProcess(Served):
    """`retinue serve` with these arguments. It returns once the server takes calls."""

    def __init__(self, *arguments, cwd, port=0, env=None, token=None):
        descriptor, name = tempfile.mkstemp(".log", "serve-", cwd)
        self._log = Path(name)
        command = [sys.executable, "-P", "-m", "retinue", "serve", "--port", port, *arguments]
        with os.fdopen(descriptor) as log:
            self.process = subprocess.Popen(
                list(map(str, command)), cwd=cwd, env=os.environ | (env or {}), stderr=log
            )
        try:
            until(lambda: "/docs\n" in self.log or self.process.poll() is not None, 90)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.kill()
            raise
        super().__init__(re.search(r"Serving on (\S+),", self.log)[1], token)
        self.port = httpx.URL(self.url).port

    @property
    def log(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.kill()
        assert kind or "Traceback" not in self.log, self.log


class Gate:
    """A scripted turn that waits until the test opens it, and then echoes the request."""

    def __init__(self):
        self.reached, self._open = [], threading.Event()

    def open(self):
        self._open.set()

    async def __call__(self, seen):
        self.reached.append(seen.last)
        while not self._open.is_set():  # noqa: ASYNC110 (the test is on another thread)
            await asyncio.sleep(0.005)
        return echo(seen)


class Halting(BaseChatModel):
    """Writes `first` once `begin` is set, and `rest` once `finish` is."""

    _llm_type = "halting"
    first: str
    rest: str
    begin: threading.Event = Field(default_factory=threading.Event)
    finish: threading.Event = Field(default_factory=threading.Event)

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(self.first + self.rest))])

    async def _astream(self, *_, **__):
        for gate, text in ((self.begin, self.first), (self.finish, self.rest)):
            while not gate.is_set():  # noqa: ASYNC110 (the test is on another thread)
                await asyncio.sleep(0.01)
            yield ChatGenerationChunk(message=AIMessageChunk(text))


def echo(seen):
    return f"Re: {seen.last}"


def frames(lines):
    """Server-sent events, each as a dict of its fields."""
    frame = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            frame[name] = json.loads(value) if name == "data" else value
        else:
            yield frame
            frame = {}


def measured(server):
    """Its metrics, by name and then the labels' values."""
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def new_database(server):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{server}postgres", autocommit=True) as database:
        database.execute(f"CREATE DATABASE {name}")
    return server + name


class Receiver(ThreadingHTTPServer):
    """Takes webhooks. It answers with `statuses` in turn, and then with the last for ever."""

    daemon_threads = True

    def __init__(self, *statuses):
        super().__init__(("127.0.0.1", 0), _Hook)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.statuses, self.posts, self.headers = [*statuses] or [204], [], {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Hook(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body, statuses = self.rfile.read(int(self.headers["content-length"])), self.server.statuses
        status = statuses.pop(0) if len(statuses) > 1 else statuses[0]
        self.server.posts.append((self.path, self.headers, body, status))
        self.send_response(status)
        for header in {"location": "/elsewhere", **self.server.headers}.items():
            self.send_header(*header)
        self.end_headers()
