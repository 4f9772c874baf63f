"""The real command, killed and stopped: what it accepted is done, once."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import SECRET, Receiver, ServerProcess, served, until

from retinue import Client, Team
from retinue.testing import ask_user, call

TEAM = """
agents:
  - {name: clerk, description: Does jobs, keywords: [job], tools: ["ledger:note"]}
"""
LEDGER = '''
def note(text: str) -> str:
    """Note something down."""
    with open("ledger.txt", "a") as file:
        file.write(text + "\\n")
    return "noted"

def record(run):
    note(f"told of {run.request}")
'''


class Clerk:
    """Notes its job down, asks if the job says so, and answers once the test lets it."""

    def __init__(self):
        self.held, self.release = set(), {}

    def let_go(self, job):
        return self.release.setdefault(job, threading.Event())

    def __call__(self, request):
        job = request.messages[1]["content"]
        if request.turn == 0:
            return ask_user("Which?") if "ask" in job else call("note", text=job)
        self.held.add(job)
        self.let_go(job).wait(60)
        return f"{job}: {request.last}"


@pytest.fixture
def clerk(provider, tmp_path):
    (tmp_path / "team.yaml").write_text(TEAM)
    (tmp_path / "ledger.py").write_text(LEDGER)
    provider.script = Clerk()
    yield provider.script
    for event in provider.script.release.values():
        event.set()


def test_what_got_its_202_survives_kill_9(clerk, tmp_path, monkeypatch):
    monkeypatch.setenv("RETINUE_WEBHOOK_SECRET", SECRET)
    with Receiver(503) as hook, ThreadPoolExecutor() as pool:
        flags = ("--concurrency", 1, "--webhook", hook.url, "--consumer", "ledger:record")
        with ServerProcess(*flags, cwd=tmp_path) as first:
            client = Client(first.url, patience=90)
            asked = client.run("job ask")
            working = client.submit("job working")
            until(lambda: clerk.held and hook.posts)
            queued = client.submit("job queued", key="k")
            client.answer(asked.id, "That one")
            stream = client.follow(working.id)
            before = next(stream)
            following, waiting = pool.submit(list, stream), pool.submit(client.result, queued.id)
        hook.statuses = [204]
        for job in ("job ask", "job working", "job queued"):
            clerk.let_go(job).set()
        with ServerProcess(*flags, cwd=tmp_path, port=first.port) as second:
            assert waiting.result().answer == "job queued: noted"
            assert "That one" in client.result(asked.id).answer
            assert [before, *following.result()] == list(client.follow(working.id))
            assert client.get(working.id).answer == "job working: noted"
            assert client.submit("job queued", key="k").id == queued.id
            until(lambda: sum(status == 204 for *_, status in hook.posts) == 4)
            until(lambda: "told of job queued" in (tmp_path / "ledger.txt").read_text())
    noted = Counter((tmp_path / "ledger.txt").read_text().splitlines())
    assert noted["job working"] == noted["job queued"] == 1
    assert SECRET not in first.log + second.log


def test_sigterm_lets_runs_finish_and_leaves_the_rest_for_the_next_start(clerk, tmp_path):
    with ServerProcess("--drain", 60, cwd=tmp_path) as server:
        quick, slow = (server.client.submit(job) for job in ("job quick", "job slow"))
        until(lambda: len(clerk.held) == 2)
        with server.http.stream("GET", f"/runs/{slow.id}/events") as stream:
            server.process.terminate()
            until(lambda: server.http.get("/health").status_code == 503)
            refused = server.http.post("/runs", json={"request": "job late"})
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            clerk.let_go("job quick").set()
            assert server.client.result(quick.id).answer == "job quick: noted"
            server.process.terminate()
            assert server.process.wait(20) == 0
            assert "run_ended" not in stream.read().decode()
    clerk.let_go("job slow").set()
    with served(Team.from_file(tmp_path / "team.yaml", store=tmp_path / "home")) as server:
        assert server.client.result(slow.id).answer == "job slow: noted"
    assert sorted((tmp_path / "ledger.txt").read_text().splitlines()) == ["job quick", "job slow"]
