"""A strict model server on loopback. It refuses what a real provider would.

It speaks both of OpenAI's APIs and the other formats in `wires/`, by the path that is called.
"""

import json
import re
import threading
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wires import bedrock, chat, claude, gemini, ollama_chat, responses
from wires.common import Reply, problem_with, raw_call

WIRES = {
    "/chat/completions": chat,
    "/responses": responses,
    "/v1/messages": claude,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
    "/api/chat": ollama_chat,
    "/converse": bedrock,
    "/converse-stream": bedrock,
}


@dataclass
class Request:
    body: dict
    size: int
    headers: dict
    path: str

    @property
    def wire(self):
        return next((wire for end, wire in WIRES.items() if self.path.endswith(end)), None)

    @property
    def streams(self):
        return self.body.get("stream") or self.path.endswith(("-stream", ":streamGenerateContent"))

    @cached_property
    def messages(self):
        """As Chat Completions has them, whatever the format."""
        return self.wire.history(self.body)

    @property
    def tools(self):
        return self.wire.tools(self.body)

    @property
    def agent(self):
        named = re.match(r"You are ([^,]+),", self.messages[0]["content"])
        return named[1] if named else "supervisor"

    @property
    def last(self):
        return self.messages[-1]["content"]

    @property
    def turn(self):
        return sum(message["role"] == "assistant" for message in self.messages)


@dataclass
class Refusal:
    status: int
    message: str = "refused"
    code: str | int | None = None
    headers: dict = field(default_factory=dict)
    inside_a_200: bool = False
    details: dict = field(default_factory=dict)
    """More fields of the error."""


@dataclass
class Raw:
    """A reply exactly as given, in the terms of Chat Completions."""

    message: dict
    finish_reason: str | None = "stop"
    usage: bool = True
    deltas: list | None = None
    """In place of the usual pieces, when streaming."""
    usage_on_every_chunk: bool = False


@dataclass
class Endless:
    """A body that repeats `piece` until the client hangs up."""

    piece: bytes
    start: bytes = b""
    status: int = 200
    gzip: bool = False


HANG_UP = object()


def in_words(text):
    return re.findall(r"\s*\S+\s*|\s+", text)


class Provider(ThreadingHTTPServer):
    """`script` maps agents to lists of turns, as for the scripted model, or is a function."""

    daemon_threads = True
    request_queue_size = 1024
    key = "sk-test-0123456789abcdef"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = {}
        self.requests = []
        self.rejected = []
        self.tokens = [0, 0]
        self.split = in_words
        """Cuts a text into the pieces of a stream."""
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients hang up when they are cancelled or killed."""

    def turn_for(self, request):
        if not request.wire:
            return Refusal(404, "Not Found")
        if problem := request.wire.problem(request) or problem_with(
            request.messages, request.tools
        ):
            self.rejected.append(problem)
            return Refusal(400, problem)
        keys = [request.headers.get(name) for name in ("api-key", "x-api-key", "x-goog-api-key")]
        keys += re.findall("Credential=([^/]+)", request.headers.get("Authorization", ""))
        if self.key not in (*keys, request.headers.get("Authorization", "")[7:]):
            return Refusal(401, f"Incorrect API key: {request.headers.get('Authorization')}")
        if callable(self.script):
            return self.script(request)
        if not self.script.get(request.agent):
            self.rejected.append(f"no turn for {request.agent}")
            return Refusal(400, "the script has no such turn")
        turn = self.script[request.agent].pop(0)
        return turn(request) if callable(turn) else turn


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(json.loads(content), len(content), self.headers, self.path.split("?")[0])
        with self.server.lock:
            self.server.requests.append(request)
            number = len(self.server.requests)
        turn, wire = self.server.turn_for(request), request.wire or chat
        if turn is HANG_UP:
            self.close_connection = True
        elif isinstance(turn, Endless):
            self.go_on(turn, "text/event-stream" if request.streams else "text/json")
        elif not isinstance(turn, Refusal):
            self.answer(request, as_raw(turn, number), number)
        elif turn.inside_a_200 and request.streams:
            self.send_stream(wire, [wire.error_frame(turn)])
        else:
            # Only OpenAI's formats put an error in a whole reply of status 200.
            status = 200 if turn.inside_a_200 and wire in (chat, responses) else turn.status
            self.send(status, json.dumps(wire.error(turn)), turn.headers)

    def answer(self, request, raw, number):
        read, written = request.size // 4, len(json.dumps(raw.message)) // 4
        with self.server.lock:
            self.server.tokens[0] += read
            self.server.tokens[1] += written
        reply = Reply(raw, request, number, read, written, self.server.split)
        if request.streams:
            self.send_stream(request.wire, request.wire.stream(reply))
        else:
            self.send(200, json.dumps(request.wire.whole(reply)))

    def send_stream(self, wire, frames):
        self.send(200, b"".join(map(as_bytes, frames)), {"Content-Type": wire.STREAM})

    def go_on(self, turn, kind):
        self.close_connection = True
        self.send_response(turn.status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Encoding", "gzip" if turn.gzip else "identity")
        self.end_headers()
        packer, part = zlib.compressobj(wbits=31), turn.start
        for _ in range(200_000_000 // len(turn.piece)):  # so that a test fails, not the machine
            part += turn.piece
            self.wfile.write(
                packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH) if turn.gzip else part
            )
            part = b""

    def send(self, status, text, headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(as_bytes(text))))
        self.end_headers()
        self.wfile.write(as_bytes(text))


def as_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


def as_raw(turn, number):
    if isinstance(turn, Raw):
        return turn
    if isinstance(turn, str):
        return Raw({"content": turn})
    calls = [
        raw_call(call["name"], json.dumps(call["args"]), call["id"] or f"call_{number}_{n}")
        for n, call in enumerate(turn if isinstance(turn, list) else [turn])
    ]
    return Raw({"content": None, "tool_calls": calls}, "tool_calls")
