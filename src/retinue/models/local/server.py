"""Start llama.cpp in a child process that only this user can reach.

A process of its own keeps its log, its crashes and its threads out of the application.
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from retinue.core.errors import ConfigError

CONTEXT = 8192
_LONGEST_SOCKET_FOLDER = 70


class Server:
    def __init__(self, model: Path, states: Path | None) -> None:
        """Load the model. `states` is where it may save prompts that it has read. Blocks."""
        folder = _private_folder()
        # Python has no Unix sockets on Windows; there a loopback port is guarded by the key alone.
        socket = None if sys.platform == "win32" else str(folder / "model.sock")
        key = secrets.token_urlsafe()
        settings = {
            "model": str(model),
            "folder": str(folder),
            "threads": _threads(),
            "params": {
                "hostnames": [socket or "127.0.0.1"],
                "api_keys": [key],
                "ui": False,
                "n_ctx": CONTEXT,
                "n_batch": 32,  # a cancelled call stops between batches
                "n_ubatch": 32,
                "cache_ram_mib": 0,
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
        self.client = httpx.Client(
            transport=httpx.HTTPTransport(uds=socket),
            base_url="http://localhost" if socket else address,
            headers={"Authorization": f"Bearer {key}", "Connection": "close"},
            timeout=None,
            trust_env=False,
        )

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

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
