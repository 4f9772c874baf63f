"""A contender's process, in an empty folder of its own."""

import asyncio
import json
import tempfile
import time
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import environments
from contenders import Contender
from jobs import Job, Unmeasured
from server import Server

_PATIENCE_SECONDS = 180
_SETTLING_SECONDS = 0.1


@dataclass
class Process:
    contender: Contender
    server: Server
    child: asyncio.subprocess.Process
    folder: Path
    started_at: float

    async def do(self, team: str, job: Job) -> Job:
        """Raises unless all of the job was done."""
        self.server.job = job
        job.check(await self._exchange({"team": team, "request": job.request}))
        return job

    async def cpu_seconds(self) -> float:
        """Of all its threads, once any work that trails an answer has had time to end."""
        await asyncio.sleep(_SETTLING_SECONDS)
        return (await self._exchange({}))["cpu"]

    async def _exchange(self, message: dict) -> dict:
        self.child.stdin.write(json.dumps(message).encode() + b"\n")
        try:
            line = await asyncio.wait_for(self.child.stdout.readline(), _PATIENCE_SECONDS)
        except TimeoutError:
            self.child.kill()
            raise Unmeasured(f"no answer in {_PATIENCE_SECONDS} s") from None
        if not line:
            last_words = (self.folder / "log").read_text().strip().rpartition("\n")[2]
            raise Unmeasured(f"its process ended: {last_words}")
        return json.loads(line)


@asynccontextmanager
async def launch(contender: Contender, server: Server):
    python = environments.programs(contender.environment) / "python"
    with _empty_folder() as (folder, log):
        started_at = time.perf_counter()
        child = await asyncio.create_subprocess_exec(
            *(python, "-m", f"teams.{contender.module}"),
            cwd=folder,
            env=environments.settings(folder, server.url),
            stdin=PIPE,
            stdout=PIPE,
            stderr=log,
        )
        try:
            yield Process(contender, server, child, folder, started_at)
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()


@contextmanager
def _empty_folder():
    with tempfile.TemporaryDirectory() as name, Path(name, "log").open("w") as log:
        yield Path(name), log
