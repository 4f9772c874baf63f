"""A strict OpenAI-compatible server on loopback. It refuses what a real provider would."""

import json
import re
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    body: dict
    size: int
    headers: dict

    @property
    def messages(self):
        return self.body["messages"]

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


@dataclass
class Raw:
    """A reply exactly as given."""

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


def problem_with(body):
    messages = body["messages"]
    if [message["role"] for message in messages].count("system") > 1 or any(
        message["role"] == "system" for message in messages[1:]
    ):
        return "a system message must come first, and only once"
    owed, seen = [], set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                return "a tool result has no call"
            owed.remove(message["tool_call_id"])
            continue
        if owed:
            return "a tool call has no result"
        if not message.get("content") and not message.get("tool_calls"):
            return "a message is empty"
        for call in message.get("tool_calls", ()):
            if not call["id"] or call["id"] in seen:
                return "a call's id is missing or repeated"
            if not isinstance(json.loads(call["function"]["arguments"]), dict):
                return "a call's arguments are no object"
            seen.add(call["id"])
            owed.append(call["id"])
    names = [tool["function"]["name"] for tool in body.get("tools", ())]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]{1,64}", n) for n in names):
        return "a tool's name is repeated or invalid"
    if owed or messages[-1]["role"] == "assistant":
        return "the history does not end with a user's message or a tool result"
    return None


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
        if problem := problem_with(request.body):
            self.rejected.append(problem)
            return Refusal(400, problem)
        if self.key not in (
            request.headers.get("api-key"),
            request.headers.get("Authorization", "")[7:],
        ):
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
        request = Request(json.loads(content), len(content), self.headers)
        with self.server.lock:
            self.server.requests.append(request)
            number = len(self.server.requests)
        if self.path.endswith("/responses"):
            self.send(200, json.dumps(self.server.script(request)))
            return
        found = self.path.split("?")[0].endswith("/chat/completions")
        turn = self.server.turn_for(request) if found else Refusal(404)
        if turn is HANG_UP:
            self.close_connection = True
        elif isinstance(turn, Endless):
            self.go_on(turn, "text/event-stream" if request.body.get("stream") else "text/json")
        elif isinstance(turn, Refusal):
            error = {"error": {"message": turn.message, "code": turn.code}}
            if turn.inside_a_200 and request.body.get("stream"):
                self.send(
                    200, f"data: {json.dumps(error)}\n\n", {"Content-Type": "text/event-stream"}
                )
            else:
                self.send(
                    200 if turn.inside_a_200 else turn.status, json.dumps(error), turn.headers
                )
        else:
            self.answer(request, as_raw(turn, number), number)

    def answer(self, request, raw, number):
        read, written = request.size // 4, len(json.dumps(raw.message)) // 4
        with self.server.lock:
            self.server.tokens[0] += read
            self.server.tokens[1] += written
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
        head = {"id": f"chatcmpl-{number}", "created": 1, "model": request.body["model"]}
        message = {"role": "assistant", **raw.message}
        if not request.body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": raw.finish_reason}
            reply = {**head, "choices": [choice], "usage": usage if raw.usage else None}
            return self.send(200, json.dumps({**reply, "object": "chat.completion"}))
        chunks = [
            {"choices": [{"index": 0, "delta": delta}]} for delta in raw.deltas or deltas(message)
        ]
        if raw.usage_on_every_chunk:
            chunks = [{**chunk, "usage": usage} for chunk in chunks]
        if raw.finish_reason:
            chunks.append(
                {"choices": [{"index": 0, "delta": {}, "finish_reason": raw.finish_reason}]}
            )
        if raw.usage and request.body.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        lines = [json.dumps({**head, "object": "chat.completion.chunk", **c}) for c in chunks]
        stream = "".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"])
        return self.send(200, stream, {"Content-Type": "text/event-stream"})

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
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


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


def raw_call(name, arguments, id="call_1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def deltas(message):
    yield {key: value for key, value in message.items() if key not in ("content", "tool_calls")}
    for word in re.findall(r"\S+\s*", message.get("content") or ""):
        yield {"content": word}
    for index, call in enumerate(message.get("tool_calls", ())):
        arguments = call["function"]["arguments"]
        first, rest = (
            (arguments[:5], arguments[5:]) if isinstance(arguments, str) else (arguments, "")
        )
        function = {"name": call["function"]["name"], "arguments": first}
        yield {"tool_calls": [{**call, "index": index, "function": function}]}
        yield {"tool_calls": [{"index": index, "function": {"arguments": rest}}]}
