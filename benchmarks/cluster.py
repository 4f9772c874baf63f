"""A cluster on this machine: takeover after `kill -9`, throughput by workers, and CPU by part.

python benchmarks/cluster.py takeover | throughput | cost
"""

import asyncio
import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from retinue import Team
from retinue.testing import call, delegate

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fleet import Fleet, brief_of, nested_job
from provider import Provider
from serving import ServerProcess, until

from scripts.services import postgres_server, temporal_server


@contextlib.contextmanager
def cluster(script, latency):
    with (
        temporal_server() as address,
        postgres_server() as url,
        Provider() as provider,
        tempfile.TemporaryDirectory() as folder,
        Fleet(Path(folder)) as fleet,
    ):
        provider.script = lambda request: time.sleep(latency) or script(request)
        os.environ |= {
            "TEMPORAL_ADDRESS": address,
            "RETINUE_STORE": f"{url}postgres",
            "RETINUE_HOME": folder,
            "RETINUE_MODEL": "openai:test",
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_KEY": provider.key,
        }
        yield fleet, provider


def takeover():
    """Three workers, 200 nested subtasks, calls of 0.5 s. One worker is killed; five times over."""
    for round in range(5):
        with cluster(nested_job, 0.5) as (fleet, provider), ThreadPoolExecutor() as pool:
            victim = fleet.start([], [], [])[round % 3]
            team = Team.from_file(fleet.folder / "team.yaml", store=os.environ["RETINUE_STORE"])
            running = pool.submit(team.run, "split", id="job")
            until(lambda: len(provider.requests) > 60 + 60 * round)  # noqa: B023
            victim.kill()
            killed = time.time()
            run, journal = running.result(), team.events("job")
            stamps = Counter(fleet.stamps)
        taken = {}
        for event in journal:
            if event.type == "task_taken" and event.time < killed:
                taken[event.task] = victim.did(event)
            elif event.type == "task_changed" and event.time < killed and event.status != "running":
                taken[event.task] = False
        again = [e for e in reversed(journal) if e.type == "task_taken" and e.time > killed]
        waits = {e.task: e.time - killed for e in again if taken.get(e.task)}
        assert Counter(task.status for task in run.tasks) == {"done": 201} and waits
        assert run.usage.model_calls == 402 and max(stamps.values()) == 1
        print(
            f"{len(waits)} tasks taken over after {min(waits.values()):.1f} to "
            f"{max(waits.values()):.1f} s; {len(provider.requests) - 402} calls in flight were "
            f"made again; the run took {journal[-1].time - journal[0].time:.0f} s"
        )


def throughput():
    """Runs of one 1 s call, through the server, on workers with 5 slots each."""
    with cluster(brief_of, 1) as (fleet, _), ServerProcess(cwd=fleet.folder) as server:
        for workers in (1, 2, 3):
            fleet.start(["--slots", "5"])
            flood(server, "file", 10)
            rates = [60 * workers / flood(server, "file", 60 * workers) for _ in range(3)]
            spread = f"{min(rates):.1f} to {max(rates):.1f}"
            print(f"{workers} workers: {statistics.median(rates):.1f} runs/s ({spread})")


def cost():
    """The CPU that each part spends on a help-desk run, and on a subtask."""

    def script(request):
        brief = brief_of(request)
        if request.turn or brief.startswith("leaf"):
            return brief
        wide = delegate(*[(f"s{n}", "reader", f"leaf{n}") for n in range(100)])
        return wide if brief.startswith("split") else call("stamp", paper="x")

    with cluster(script, 0.2) as (fleet, _), ServerProcess(cwd=fleet.folder) as server:
        (worker,) = fleet.start([])
        flood(server, "file", 20)
        for name, word, runs, units in [("run", "file", 300, 300), ("subtask", "split", 3, 300)]:
            before = cpu_by_part(server.process.pid, worker.process.pid)
            flood(server, word, runs)
            spent = cpu_by_part(server.process.pid, worker.process.pid) - before
            print(f"CPU ms a {name}:", *(f"{p} {1000 * s / units:.1f}" for p, s in spent.items()))


def flood(server, word, runs):
    """Seconds for this many runs, at most 40 at a time."""

    async def one(request, room):
        async with room:
            run = await server.client.arun(request)
        assert (run.answer, run.reason) == (request, None), run

    async def all_of_them():
        room = asyncio.Semaphore(40)
        await asyncio.gather(*(one(f"{word} {n}", room) for n in range(runs)))

    started = time.perf_counter()
    asyncio.run(all_of_them())
    return time.perf_counter() - started


def cpu_by_part(server, worker):
    """Seconds so far, from Linux's /proc. PostgreSQL's processes are known by their folder."""
    folder = os.environ["RETINUE_STORE"].partition("host=")[2].partition("&")[0]
    seconds = Counter()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            name, _, rest = (process / "stat").read_text().rpartition(") ")
            fields = rest.split()
            part = {server: "server", worker: "worker"}.get(int(process.name))
            if name.endswith("temporal") and int(fields[1]) == os.getpid():
                part = "Temporal"
            elif name.endswith("postgres") and (process / "cwd").resolve().is_relative_to(folder):
                part = "PostgreSQL"
            if part:
                seconds[part] += sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return seconds


if __name__ == "__main__":
    {"takeover": takeover, "throughput": throughput, "cost": cost}[sys.argv[1]]()
