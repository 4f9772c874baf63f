"""A reader's terminal, into which a page's shell examples are typed."""

import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
from serving import until


def commands_in(block):
    """A command goes on while its line ends with a backslash or has an open quote."""
    command = ""
    for line in block.splitlines():
        command += line + "\n"
        is_whole = subprocess.run(["bash", "-n"], input=command, text=True, capture_output=True)
        if not (line.endswith("\\") or is_whole.returncode):
            yield from filter(None, [command.strip()])
            command = ""
    assert not command


class Terminal:
    """Variables and the folder last from one command to the next. Port 8000 is a free one."""

    def __init__(self, folder):
        self.folder, self.server = folder, None
        programs = str(Path(sys.executable).parent)
        self.variables = os.environ | {"PATH": programs + os.pathsep + os.environ["PATH"]}
        self.variables["PWD"] = str(folder)
        del self.variables["RETINUE_HOME"]
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def enter(self, command):
        """It must succeed, or end with the status that its comment names."""
        command = re.sub(r"(localhost:|--port )8000", rf"\g<1>{self.port}", command)
        if command.startswith("retinue serve"):
            return self._serve(
                command.removesuffix("&").replace("serve", f"serve --port {self.port}", 1)
            )
        state = self.folder / ".terminal"
        script = f"""set -a -o pipefail
            trap 'env -0 > {state}' EXIT
            curl() {{ command curl --fail-with-body "$@"; }}
            {command}"""
        done = subprocess.run(
            ["bash", "-c", script], **self._here(), input="", capture_output=True, timeout=120
        )
        expected = re.search(r"# ends with status (\d)", command)
        assert done.returncode == (int(expected[1]) if expected else 0), (
            command,
            done.stdout,
            done.stderr,
        )
        assert "Traceback" not in done.stderr
        self.variables = dict(each.split("=", 1) for each in state.read_text().split("\0") if each)
        state.unlink()
        return None

    def close(self):
        if self.server:
            self.server.send_signal(signal.SIGINT)
            assert self.server.wait(60) == 0
            self.server = None

    def _serve(self, command):
        """It takes the place of the server before it, as if in a second terminal."""
        self.close()
        self.server = subprocess.Popen(["bash", "-c", f"exec {command}"], **self._here())

        def is_up():
            assert self.server.poll() is None, command
            try:
                return httpx.get(f"http://127.0.0.1:{self.port}/health").is_success
            except httpx.TransportError:
                return False

        until(is_up, 90)

    def _here(self):
        return {"cwd": self.variables["PWD"], "env": self.variables, "text": True}
