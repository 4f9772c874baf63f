"""What a map costs at size, under a rate limit, and beside the bare OpenAI SDK.

    python benchmarks/mapping.py [size | limit | sdk]

`size` runs each map in a process of its own, on SQLite, with a scripted model that answers at once.
The others call a server on loopback, which also has a process of its own.
"""

import asyncio
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from aiohttp import web
from openai import AsyncOpenAI

from retinue import Agent, Endpoint, Team
from retinue.testing import ScriptedModel

AT_ONCE, LATENCY, LIMIT = 16, 0.2, 50
LABELLER = Agent("labeller", "Labels notes")
JOB = {"agent": "labeller", "task": "Classify: {text}", "id": "job"}


def rows(number: int) -> list[dict[str, str]]:
    return [{"id": f"{n:06}", "text": f"Note {n}: the parcel came late."} for n in range(number)]


def one_map(folder: str, size: str, kill_at: str) -> None:
    """Prints its figures as JSON. It notes each call in a file, which outlives a kill."""
    began, calls, first_call = time.monotonic(), [0], []
    noted = Path(folder, "calls").open("ab", buffering=0)  # noqa: SIM115

    def turn(_):
        model.seen.clear()
        first_call.append(time.monotonic() - began) if not first_call else None
        calls[0] += noted.write(b".")
        if calls[0] == int(kill_at):
            os.kill(os.getpid(), signal.SIGKILL)
        return "delivery"

    team = Team([LABELLER], model=(model := ScriptedModel(turn)), store=folder)
    before = time.process_time()
    run = team.map(rows(int(size)), out=Path(folder, "out.csv"), **JOB)
    assert run.status == "done", run.reason
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([time.process_time() - before, megabytes, *first_call]))


def in_a_process(folder: str, size: int, kill_at: int = 0) -> list[float]:
    command = [sys.executable, __file__, "one_map", folder, str(size), str(kill_at)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout or "[]")


def size(small: str = "10000", large: str = "100000") -> None:
    for number in int(small), int(large):
        with tempfile.TemporaryDirectory() as folder:
            cpu, megabytes, _ = in_a_process(folder, number)
        print(
            f"{number:,} rows: {1000 * cpu / number:.2f} ms of CPU a row, {megabytes:.0f} MB",
            flush=True,
        )
    with tempfile.TemporaryDirectory() as folder:
        in_a_process(folder, number, kill_at=number // 2)
        _, megabytes, first_call = in_a_process(folder, number)
        repeated = Path(folder, "calls").stat().st_size - number
    print(f"After a kill: first call at {first_call:.1f} s, {megabytes:.0f} MB, {repeated} repeats")


def serve(limit: str) -> None:
    """It counts requests by the second, and asks for a second's wait beyond the limit."""
    counts: Counter[int] = Counter()

    async def complete(request: web.Request) -> web.Response:
        await request.read()
        counts[second := int(time.monotonic())] += 1
        if counts[second] > float(limit):
            refusal = {"error": {"message": "Rate limit reached", "code": "rate_limit_exceeded"}}
            return web.json_response(refusal, status=429, headers={"retry-after": "1"})
        await asyncio.sleep(LATENCY)
        choice = {"index": 0, "message": {"role": "assistant", "content": "delivery"}}
        usage = {"prompt_tokens": 200, "completion_tokens": 1, "total_tokens": 201}
        about = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "usage": usage}
        return web.json_response(about | {"choices": [choice | {"finish_reason": "stop"}]})

    async def listen() -> None:
        app = web.Application()
        app.router.add_post("/v1/chat/completions", complete)
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        print(runner.addresses[0][1], flush=True)
        await asyncio.Event().wait()

    asyncio.run(listen())


@contextmanager
def server(most: float):
    command = [sys.executable, __file__, "serve", str(most)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


async def with_retinue(url: str, number: int) -> tuple[float, int]:
    """The seconds that it takes, after a first call has loaded the libraries, and the refusals."""
    with tempfile.TemporaryDirectory() as folder:
        team = Team([LABELLER], model=Endpoint("openai:m", base_url=url), store=folder)
        await team.amap(rows(1), **JOB | {"id": "first"})
        began = time.monotonic()
        run = await team.amap(rows(number), concurrency=AT_ONCE, **JOB)
        seconds = time.monotonic() - began
        assert run.status == "done", run.reason
        return seconds, sum(event.type == "model_failed" for event in team.events(run.id))


async def with_the_sdk(url: str, number: int) -> float:
    slots = asyncio.Semaphore(AT_ONCE)
    async with AsyncOpenAI(base_url=url, api_key="none") as client:

        async def label(row: dict[str, str]) -> None:
            async with slots:
                asked = [{"role": "user", "content": f"Classify: {row['text']}"}]
                await client.chat.completions.create(model="m", messages=asked)

        await label(*rows(1))
        began = time.monotonic()
        await asyncio.gather(*map(label, rows(number)))
        return time.monotonic() - began


def limit(number: str = "2000") -> None:
    with server(LIMIT) as url:
        seconds, refused = asyncio.run(with_retinue(url, int(number)))
    print(f"Limited to {LIMIT}: {int(number) / seconds:.1f} rows a second, {refused} refusals")


def sdk(number: str = "1000") -> None:
    with server(float("inf")) as url:
        pairs = [
            (
                asyncio.run(with_retinue(url, int(number)))[0],
                asyncio.run(with_the_sdk(url, int(number))),
            )
            for _ in range(3)
        ]
    ours, theirs = map(median, zip(*pairs, strict=True))
    print(f"Retinue {ours:.2f} s, the bare SDK {theirs:.2f} s: {ours / theirs:.3f} times")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (size, limit, sdk, one_map, serve)}
    for part in [parts[sys.argv[1]]] if sys.argv[1:] else [size, limit, sdk]:
        part(*sys.argv[2:])
