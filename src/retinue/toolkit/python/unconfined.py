"""CPython with all the rights of the user who runs Retinue."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from retinue.toolkit.python.lifeline import lifeline
from retinue.toolkit.python.process import DRIVER, Process, spawn


class Unconfined(Process):
    def launch(
        self, setup: dict[str, Any], given_bytes: int, printed: int
    ) -> subprocess.Popen[bytes]:
        folder = self.held.enter_context(
            TemporaryDirectory(prefix="retinue-python-", ignore_cleanup_errors=True)
        )
        setup["folder"] = f"{folder}/workspace"
        process = spawn(
            [],
            self.environment.executable,
            DRIVER,
            setup,
            printed,
            {"HOME": str(Path.home()), "TMPDIR": folder},
        )
        self.held.enter_context(lifeline(-process.pid, folder))
        return process
