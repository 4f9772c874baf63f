"""A loaded model, shared by the whole process, and one caller's use of it. All of this blocks."""

import json
import logging
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import httpx
from langchain_core.exceptions import ContextOverflowError

from retinue.core.errors import InputError, RetinueError
from retinue.models.local import weights
from retinue.models.local.prefixes import Prefixes, states_folder
from retinue.models.local.prompt import STABLE, Prompt
from retinue.models.local.server import Server

_log = logging.getLogger("retinue")
_NOTICE = (
    "Using a small embedded model. It is for trying things out: it is slow and makes mistakes. "
    "Pick a better one with --model or RETINUE_MODEL, or set OPENAI_API_KEY."
)


class Abandoned(Exception):
    """Nobody is waiting for the reply any more."""


class Runtime:
    def __init__(self, path: Path) -> None:
        folder = states_folder()
        self.server = Server(path, folder)
        self.prefixes = Prefixes(self.server.client, folder, path) if folder else None
        self.turn = threading.Lock()
        self.last_prompt = ""


_runtimes: dict[Path, Runtime] = {}
_loading = threading.Lock()
_notified = threading.Event()


def load(source: str) -> Runtime:
    with _loading:
        if source == weights.DEFAULT and not _notified.is_set():
            _notified.set()
            _log.warning(_NOTICE)
        path = weights.fetch(source)
        if path not in _runtimes or not _runtimes[path].server.alive:
            _runtimes[path] = Runtime(path)
        return _runtimes[path]


@dataclass
class Session:
    """The completions that make up one reply, and what they cost together."""

    source: str
    emit: Callable[[str], None] = lambda text: None
    """Receives the reply's text as it is written."""
    abandoned: threading.Event = field(default_factory=threading.Event)
    input_tokens: int = 0
    output_tokens: int = 0
    cut_off: bool = False
    """Whether the reply ran out of tokens."""

    def think(self, prompt: Prompt) -> str:
        """Complete a prompt out of the user's sight. Empty if it runs out of tokens."""
        events = list(self._complete(prompt))
        if events[-1].get("stop_type") == "limit":
            return ""
        return "".join(event["content"] for event in events).strip()

    def say(self, prompt: Prompt) -> str:
        """Complete a prompt as part of the reply."""
        pieces = []
        for event in self._complete(prompt):
            self.cut_off = event.get("stop_type") == "limit"
            if event["content"]:
                self.emit(event["content"])
                pieces.append(event["content"])
        return "".join(pieces)

    def guess(self, prompt: Prompt) -> list[tuple[str, float]]:
        """The likeliest first tokens of the reply, with their probabilities."""
        return [
            (option["token"], math.exp(option["logprob"]))
            for event in self._complete(replace(prompt, most_tokens=1), n_probs=40)
            for token in event.get("completion_probabilities", ())
            for option in token["top_logprobs"]
        ]

    def _complete(self, prompt: Prompt, **options: int) -> Iterator[dict[str, Any]]:
        runtime = load(self.source)
        try:
            with self._turn(runtime):
                *stable, text = _render(runtime.server.client, prompt)
                self._recall(runtime, stable)
                runtime.last_prompt = text
                for event in self._events(runtime, _request(prompt, text) | options):
                    if event.get("stop"):
                        self.input_tokens += event["tokens_evaluated"]
                        self.output_tokens += event["tokens_predicted"]
                    yield event
        except httpx.TransportError as error:
            raise RetinueError(
                "The embedded model's process ended, perhaps for lack of memory."
            ) from error

    @contextmanager
    def _turn(self, runtime: Runtime) -> Iterator[None]:
        while not runtime.turn.acquire(timeout=0.1):
            self._check()
        try:
            yield
        finally:
            runtime.turn.release()

    def _check(self) -> None:
        if self.abandoned.is_set():
            raise Abandoned

    def _recall(self, runtime: Runtime, prefixes: list[str]) -> None:
        """Start from the longest prefix that was read before; read and keep the longer ones."""
        if not runtime.prefixes:
            return
        unread: list[str] = []
        held, runtime.last_prompt = runtime.last_prompt, ""
        for prefix in reversed(prefixes):
            if held.startswith(prefix) or runtime.prefixes.restore(prefix):
                break
            unread.insert(0, prefix)
        for prefix in unread:
            list(self._events(runtime, {"prompt": prefix, "n_predict": 0}))
            runtime.prefixes.save(prefix)

    def _events(self, runtime: Runtime, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Leaving early closes the connection, which is what stops llama.cpp."""
        self._check()
        request = {**request, "stream": True, "return_progress": True, "cache_prompt": True}
        with runtime.server.client.stream("POST", "/completion", json=request) as response:
            if response.is_error:
                raise _refusal(json.loads(response.read()))
            for line in _lines(response):
                self._check()
                if line.startswith(b"data: "):
                    event = json.loads(line.removeprefix(b"data: "))
                    if "error" in event:
                        raise _refusal(event)
                    yield event


def _lines(response: httpx.Response) -> Iterator[bytes]:
    """Unlike `iter_lines`, this does not split at the Unicode line breaks inside a text."""
    rest = b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines


def _render(client: httpx.Client, prompt: Prompt) -> list[str]:
    """The prompt in the model's own chat format: up to each stable point, and then whole."""
    messages = [{"role": role, "content": content} for role, content in prompt.messages]
    response = client.post("/apply-template", json={"messages": messages})
    if response.is_error:
        raise _refusal(response.json())
    return list(accumulate((response.json()["prompt"] + prompt.start).split(STABLE)))


def _request(prompt: Prompt, text: str) -> dict[str, Any]:
    request: dict[str, Any] = {
        "prompt": text,
        "n_predict": prompt.most_tokens,
        "temperature": 0,
        "stop": list(prompt.stop),
    }
    if prompt.grammar:
        request["grammar"] = prompt.grammar
    if prompt.schema:
        request["json_schema"] = prompt.schema
    if prompt.prose:
        request |= {"dry_multiplier": 0.8, "dry_allowed_length": 12, "dry_penalty_last_n": 512}
    return request


class _PromptTooLong(InputError, ContextOverflowError):
    """As from any other model, the engine answers it with a shorter prompt."""


def _refusal(reply: dict[str, Any]) -> RetinueError:
    error = reply["error"]
    if error.get("type") == "exceed_context_size_error":
        return _PromptTooLong(
            f"The prompt has {error['n_prompt_tokens']} tokens, but the embedded model's context "
            f"holds {error['n_ctx']}. Shorten it, or pick a larger model with --model."
        )
    return RetinueError(f"The embedded model failed: {error.get('message')}")
