"""What one `retinue serve` on SQLite holds, whether its memory stays flat, and what readers cost.

python benchmarks/server.py concurrent [RUNS] | memory [RUNS]
python benchmarks/server.py readers [N] | stalled [N] | large [ROWS]
"""

import asyncio
import os
import re
import selectors
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import accumulate
from pathlib import Path

from retinue import Team
from retinue.server.listening import allow_many_open_files
from retinue.testing import ScriptedModel, delegate, handoff

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from provider import Provider
from serving import ServerProcess, measured, until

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
    read = measured(server)
    return read["process_cpu_seconds_total",], read["process_resident_memory_bytes",] / 2**20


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


def wide_run(request):
    """The request "wide" becomes 190 subtasks, and any other is one small job."""
    if request.agent != "supervisor":
        return "Did job 0. " + "And so on. " * 100
    if "wide" not in request.messages[1]["content"]:
        return handoff("clerk")
    plan = delegate(*((f"t{n}", "clerk", f"job {n}") for n in range(190)))
    return plan if len(request.messages) == 2 else "Done."


def open_reader(server, path, buffer=None):
    reader = socket.socket()
    if buffer:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer)
    reader.connect(("127.0.0.1", server.port))
    reader.sendall(f"GET {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n".encode())
    return reader


def read_all(server, path, size):
    """For each reader, how many bytes it got and the last of them. One thread reads for all."""
    got = {open_reader(server, path): (0, b"") for _ in range(size)}
    with selectors.DefaultSelector() as selector:
        for reader in got:
            selector.register(reader, selectors.EVENT_READ)
        while selector.get_map():
            for (reader, *_), _ in selector.select():
                count, last = got[reader]
                piece = reader.recv(2**18)
                got[reader] = count + len(piece), (last + piece[-2_000:])[-2_000:]
                if not piece:
                    selector.unregister(reader)
                    reader.close()
    return [*got.values()]


def seconds(work):
    began = time.monotonic()
    work()
    return time.monotonic() - began


def probe_beside(server, path, size):
    """Let so many callers read the path, and time other calls until they have."""
    health, small, most = [], [], 0

    def keep_timing(work, times):
        while not times or not reading.done():
            times.append(seconds(work))
            time.sleep(0.02)

    with ThreadPoolExecutor(3) as threads:
        began = time.monotonic()
        reading = threads.submit(read_all, server, path, size)
        probes = [
            threads.submit(
                keep_timing, lambda: server.http.get("/health").raise_for_status(), health
            ),
            threads.submit(keep_timing, lambda: server.client.run("job 1"), small),
        ]
        while not all(probe.done() for probe in probes):
            most = max(most, cost(server)[1])
            time.sleep(0.2)
        took = time.monotonic() - began
    for probe in probes:
        probe.result()
    got = reading.result()
    print(
        f"{size} readers got {got[0][0] / 1e6:.1f} MB each in {took:.1f} s, and the server held "
        f"{most:.0f} MB. /health took at most {max(health):.2f} s, "
        f"and a small run {max(small):.2f} s."
    )
    return got


def readers(size=200):
    """Readers of the events of a run of 190 subtasks: while it works, and once it is done."""
    with serving(wide_run) as (server, _):
        print(f"Alone, a small run takes {seconds(lambda: server.client.run('job 1')):.2f} s.")
        print(f"Unread, the wide one takes {seconds(lambda: server.client.run('wide')):.1f} s.")
        path = f"/runs/{server.client.submit('wide').id}/events"
        for when in ("At work", "Done"):
            print(when, end=": ")
            assert all(b"run_ended" in last for _, last in probe_beside(server, path, size))


def stalled(size=200):
    """Readers that open those events, and read none of them."""
    with serving(wide_run) as (server, _), ExitStack() as opened:
        path = f"/runs/{server.client.run('wide').id}/events"
        whole, before, began = len(server.http.get(path).content), cost(server)[1], time.monotonic()
        for _ in range(size):
            opened.enter_context(open_reader(server, path, buffer=4_096))
        most = 0
        until(lambda: measured(server)["retinue_streams_open",] == size)
        while measured(server)["retinue_streams_open",]:
            most = max(most, cost(server)[1])
            time.sleep(0.5)
        print(
            f"{size} readers stalled on {whole / 1e6:.1f} MB. The server grew from {before:.0f} to "
            f"{most:.0f} MB, and had dropped all after {time.monotonic() - began:.0f} s."
        )


def large(rows=20_000):
    """50 callers get one finished map at once, from a server that has not read it before."""
    with serving(wide_run) as (server, folder):
        model = ScriptedModel({"clerk": lambda _: "Done."})
        team = Team.from_file(folder / "team.yaml", model=model, store=folder / ".retinue")
        team.map([{"n": n} for n in range(rows)], agent="clerk", task="job {n}", id="large")
        assert len({size for size, _ in probe_beside(server, "/runs/large", 50)}) == 1
        print(f"One more caller takes {seconds(lambda: server.http.get('/runs/large')):.2f} s.")


if __name__ == "__main__":
    modes = {mode.__name__: mode for mode in (concurrent, memory, readers, stalled, large)}
    if len(sys.argv) < 2 or sys.argv[1] not in modes:
        sys.exit(__doc__)
    allow_many_open_files()
    modes[sys.argv[1]](*map(int, sys.argv[2:]))
