"""Start llama.cpp in a child process that only this user can reach.

A process of its own keeps its log, its crashes and its threads out of the application.
"""

import contextlib
import json
import logging
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import httpx2

from retinue.core.errors import ConfigError
from retinue.models.local import prefixes, weights

_LONGEST_SOCKET_FOLDER = 70
_NOTICE = (
    "Using a small embedded model. It is for trying things out: it is slow and makes mistakes. "
    "Pick a better one with --model or RETINUE_MODEL, or set OPENAI_API_KEY."
)

_log = logging.getLogger("retinue")
_servers: dict[tuple[Path, int, str | None], "ModelServer"] = {}
_loading = threading.Lock()
_notified = threading.Event()


def server_of(source: str, context_tokens: int) -> "ModelServer":
    """The server that this process has for a model. One that has ended is replaced. Blocks."""
    with _loading:
        if source == weights.DEFAULT and not _notified.is_set():
            _notified.set()
            _log.warning(_NOTICE)
        key = weights.fetch(source), context_tokens, weights.template_of(source)
        if key not in _servers or _servers[key].process.poll() is not None:
            _servers[key] = ModelServer(*key)
        return _servers[key]


class ModelServer:
    def __init__(self, model: Path, context_tokens: int, template: str | None) -> None:
        """Load the model, with a chat template in place of its own if one is given. Blocks."""
        folder, states = _private_folder(), prefixes.folder()
        # Python has no Unix sockets on Windows; there a loopback port is guarded by the key alone.
        self.socket = None if sys.platform == "win32" else str(folder / "model.sock")
        self.has_our_template = template is not None
        self._key = secrets.token_urlsafe()
        settings = {
            "model": str(model),
            "folder": str(folder),
            "threads": _threads(),
            "params": {
                "hostnames": [self.socket or "127.0.0.1"],
                "api_keys": [self._key],
                "ui": False,
                "use_jinja": True,
                "chat_template": template or "",
                "n_ctx": context_tokens,
                "n_parallel": 1,
                "n_batch": 64,  # a cancelled call stops between batches
                "n_ubatch": 64,
                "cache_ram_mib": 1024,  # for other agents' prompts, so that none is read twice
                "slot_save_path": f"{states}{os.sep}" if states else "",
                "warmup": False,
                "verbosity": 1,
            },
        }
        try:
            address = self._start(settings, model)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        self._address = "http://localhost" if self.socket else address
        able = self._ask("/props", None)["chat_template_caps"]
        self.calls_tools: bool = able["supports_tools"] and able["supports_tool_calls"]
        self.prefixes = states and prefixes.Prefixes(self._ask, states, model)

    def request(self, path: str, body: Any) -> httpx2.Request:
        """Build a request with no timeout, since calls take turns and a small machine is slow."""
        headers = {"Authorization": f"Bearer {self._key}", "Connection": "close"}
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        return httpx2.Request(method, self._address + path, headers=headers, content=content)

    def _ask(self, path: str, body: Any) -> Any:
        transport = httpx2.HTTPTransport(uds=self.socket, verify=False)
        with httpx2.Client(transport=transport, timeout=None) as client:
            return client.send(self.request(path, body)).raise_for_status().json()

    def _start(self, settings: dict[str, object], model: Path) -> str:
        with tempfile.TemporaryFile() as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # By default OpenMP spins at length for a thread that another program has displaced.
                env={"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "0", **os.environ},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
            assert self.process.stdin and self.process.stdout
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.write(json.dumps(settings).encode() + b"\n")
                self.process.stdin.flush()
            for line in self.process.stdout:
                if line.startswith(b"listening "):
                    return line.removeprefix(b"listening ").decode().strip()
            self.process.communicate()
            log.seek(0)
            lines = log.read().decode(errors="replace").strip().splitlines()
        cause = next((line.split(" E ", 1)[1] for line in lines if " E " in line), None)
        cause = cause or (lines[-1] if lines else f"exit status {self.process.returncode}")
        raise ConfigError(f"llama.cpp could not load {model}: {cause.strip()}")


def _private_folder() -> Path:
    """A new folder of mode 0700, with a path short enough for a socket."""
    too_long = sys.platform != "win32" and len(tempfile.gettempdir()) > _LONGEST_SOCKET_FOLDER
    return Path(tempfile.mkdtemp(prefix="retinue-", dir="/tmp" if too_long else None))


def _threads() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    processors = len(affinity(0)) if affinity else os.cpu_count() or 1
    # Larger machines count hyperthreads or efficiency cores, which only slow the others down.
    return processors if processors <= 4 else min(max(processors // 2, 4), 16)
