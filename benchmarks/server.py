"""What one `retinue serve` on SQLite holds, and whether its memory stays flat.

python benchmarks/server.py concurrent [RUNS] | memory [RUNS]
"""

import asyncio
import os
import re
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from datetime import datetime
from itertools import accumulate
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from retinue import Team
from retinue.server.listening import allow_many_open_files
from retinue.testing import handoff

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from provider import Provider
from serving import ServerProcess

TEAM = "agents: [{name: clerk, description: Does jobs}, {name: porter, description: Carries}]"


class Model:
    """The supervisor hands off, and the clerk answers with the request that it was given."""

    def __init__(self, latency):
        self.latency, self.now, self.most, self.lock = latency, 0, 0, threading.Lock()

    def __call__(self, request):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
        time.sleep(self.latency)
        with self.lock:
            self.now -= 1
        if request.agent == "supervisor":
            return handoff("clerk")
        return f"Did {re.search(r'job [0-9]+', request.messages[1]['content'])[0]}"


@contextmanager
def serving(model):
    with Provider() as provider, tempfile.TemporaryDirectory() as folder:
        provider.script = model
        Path(folder, "team.yaml").write_text(TEAM)
        for name in [name for name in os.environ if name.startswith("RETINUE_")]:
            del os.environ[name]
        os.environ.update(
            OPENAI_BASE_URL=provider.url, OPENAI_API_KEY=provider.key, LANGSMITH_TRACING="false"
        )
        with ServerProcess("--model", "openai:test", cwd=folder) as server:
            server.client.run("job 0")
            yield server, Path(folder)
            assert not provider.rejected and server.log.count("\n") == 1, server.log


def cost(server):
    """Its seconds of CPU so far, and its resident megabytes. Linux only."""
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    read = {sample.name: sample.value for family in families for sample in family.samples}
    return read["process_cpu_seconds_total"], read["process_resident_memory_bytes"] / 2**20


async def run_all(server, numbers, **options):
    runs = await asyncio.gather(*(server.client.arun(f"job {n}", **options) for n in numbers))
    wrong = [run for n, run in zip(numbers, runs, strict=True) if run.answer != f"Did job {n}"]
    assert not wrong, wrong[0]
    return runs


def concurrent(size=500):
    """Runs of two 1 s model calls, all due at one moment, each with a caller that waits."""
    model = Model(latency=1)
    with serving(model) as (server, folder):
        (cpu_before, idle), start = cost(server), time.time() + size / 50
        runs = asyncio.run(run_all(server, range(size), at=datetime.fromtimestamp(start)))
        took, (cpu, memory) = time.time() - start, cost(server)
        team = Team.from_file(folder / "team.yaml", model="openai:test", store=folder / ".retinue")
        journals = [team.events(run.id) for run in runs]
    changes = sorted(pair for j in journals for pair in ((j[0].time, 1), (j[-1].time, -1)))
    at_once = max(accumulate(change for _, change in changes))
    print(
        f"{size} runs in {took:.1f} s, each with its own answer. At most {at_once} were at work "
        f"at once, and {model.most} model calls.\nThe server took "
        f"{(cpu - cpu_before) / size * 1000:.0f} ms of CPU a run, and grew from {idle:.0f} to "
        f"{memory:.0f} MB."
    )
    assert at_once == min(size, 500)


def memory(size=5_000):
    """The same runs on an instant model, 50 at a time."""
    with serving(Model(latency=0)) as (server, _):
        began, (cpu_before, _) = time.monotonic(), cost(server)
        for done in range(50, size + 1, 50):
            asyncio.run(run_all(server, range(done - 50, done)))
            if done % 500 == 0:
                print(f"After {done:,} runs: {cost(server)[1]:.0f} MB", flush=True)
        each = (cost(server)[0] - cpu_before) / size * 1000
        print(f"{size / (time.monotonic() - began):.0f} runs a second, at {each:.0f} ms of CPU.")


if __name__ == "__main__":
    modes = {"concurrent": concurrent, "memory": memory}
    if len(sys.argv) < 2 or sys.argv[1] not in modes:
        sys.exit(__doc__)
    allow_many_open_files()
    modes[sys.argv[1]](*map(int, sys.argv[2:]))
