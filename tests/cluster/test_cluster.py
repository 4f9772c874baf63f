"""What only a cluster has: workers that die, stall, arrive and are missing."""

import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from desk import desk
from fleet import Fleet, brief_of, nested_job
from serving import ServerProcess, until

from retinue import ConfigError, InputError, Plan, StoreError, Team
from retinue.cluster import workflows
from retinue.testing import ask_user, call, delegate
from scripts.services import temporal_server


@pytest.fixture
def fleet(cluster, provider, tmp_path):
    with Fleet(tmp_path) as fleet:
        yield fleet


@pytest.fixture
def team(fleet, cluster):
    return Team.from_file(fleet.folder / "team.yaml", store=cluster)


@pytest.fixture
def meanwhile(team):
    """Starts the run "job", and gives its future."""
    with ThreadPoolExecutor() as pool:
        yield lambda request, **more: pool.submit(team.run, request, id="job", **more)
        with suppress(InputError):
            team.cancel("job")


class Held:
    """A turn that the provider keeps back until the test lets it go."""

    def __init__(self, turn):
        self.turn, self.reached, self.go = turn, threading.Event(), threading.Event()

    def __call__(self, _):
        self.reached.set()
        self.go.wait(60)
        return self.turn

    def wait(self):
        assert self.reached.wait(60)


def holder(team, fleet, task):
    taken = [e for e in team.events("job") if e.type == "task_taken" and e.task == task]
    return next(worker for worker in fleet.workers if worker.did(taken[-1]))


def test_a_killed_workers_tasks_are_taken_over_and_no_finished_step_repeats(
    fleet, provider, team, meanwhile
):
    held = Held("Filed.")

    def script(request):
        is_held = (brief_of(request), request.turn) == ("paper-part3-5", 1)
        return (held if is_held else nested_job)(request)

    provider.script = script
    fleet.start([], [], [])
    running = meanwhile("split")
    held.wait()
    victim = holder(team, fleet, "part3-5")
    victim.kill()
    finished = [e for e in team.events("job") if e.type == "model_replied"]
    asked_before = len(provider.requests)
    held.go.set()
    run = running.result(200)

    assert (run.answer, Counter(t.status for t in run.tasks)) == ("Filed.", {"done": 201})
    assert holder(team, fleet, "part3-5") is not victim
    assert all(any(map(worker.did, team.events("job"))) for worker in fleet.workers)
    assert max(Counter(fleet.stamps).values()) == 1
    briefs, turns = {t.id: t.brief for t in run.tasks}, Counter(e.task for e in finished)
    done = {(briefs[task], turn) for task in turns for turn in range(turns[task])}
    asked = Counter((brief_of(request), request.turn) for request in provider.requests)
    assert asked_before > 20 and {asked[step] for step in done} == {1}
    assert run.usage.model_calls == 2 * 201


def test_a_map_on_two_workers_survives_the_loss_of_one(fleet, provider, team):
    """MAP_ROWS=2000 gives the size that docs/benchmarks.md reports."""
    size = int(os.environ.get("MAP_ROWS", "120"))
    held = Held(f"Filed paper{size // 2}.")

    def script(request):
        paper = brief_of(request)
        if not request.turn:
            return call("stamp", paper=paper)
        return held(request) if paper == f"paper{size // 2}" else f"Filed {paper}."

    provider.script = script
    fleet.start([], [])
    rows = [{"paper": f"paper{number}"} for number in range(1, size + 1)]
    limits = {"subtasks": size, "model_calls": 3 * size}
    with ThreadPoolExecutor() as pool:
        mapping = pool.submit(
            team.map, rows, task="{paper}", agent="clerk", id="job", limits=limits
        )
        until(lambda: held.reached.is_set() or mapping.done(), 60 + size)
        assert held.reached.is_set(), mapping.result().reason
        holder(team, fleet, f"row-{size // 2}").kill()
        held.go.set()
        run = mapping.result()
    assert [task.result for task in run.tasks[1:]] == [f"Filed {row['paper']}." for row in rows]
    assert all(any(map(worker.did, team.events("job"))) for worker in fleet.workers)
    assert max(Counter(fleet.stamps).values()) == 1


def test_a_question_outlives_every_worker(fleet, provider, team):
    provider.script = {
        "lead": [delegate(("a", "clerk", "File it")), lambda request: request.last],
        "clerk": [ask_user("Which drawer?"), lambda request: f"It is in the {request.last}."],
    }
    workers = fleet.start(["--agents", "lead"], ["--agents", "clerk"])
    run = team.run("split")
    assert [(q.task, q.text) for q in run.questions] == [("a", "Which drawer?")]
    for worker in workers:
        worker.kill()
    fleet.start([])
    assert "It is in the top one." in team.resume(run.id, "top one").answer


def test_a_worker_that_wakes_after_a_takeover_writes_nothing(fleet, provider, team, meanwhile):
    late, second = Held(call("stamp", paper="late")), Held("Filed.")
    provider.script = {"clerk": [late, second, "Again."]}
    fleet.start([], [])
    running = meanwhile("file")
    late.wait()
    stalled = holder(team, fleet, "root")
    stalled.send(signal.SIGSTOP)
    late.go.set()
    second.wait()
    before = team.events("job")
    stalled.send(signal.SIGCONT)
    stalled.send(signal.SIGTERM)  # it finishes what it can before it exits
    assert stalled.process.wait(60) == 0
    assert team.events("job") == before
    second.go.set()
    assert running.result(60).answer == "Filed."
    assert not (fleet.folder / "stamps").exists()


def test_a_worker_that_is_stopped_finishes_its_step_and_passes_the_task_on(
    fleet, provider, team, meanwhile
):
    held = Held(call("stamp", paper="once"))
    provider.script = {"clerk": [held, "Filed."]}
    fleet.start([], [])
    running = meanwhile("file")
    held.wait()
    leaving = holder(team, fleet, "root")
    leaving.send(signal.SIGTERM)
    until(lambda: "Finishing" in leaving.log)
    held.go.set()
    assert (running.result(60).answer, leaving.process.wait(60)) == ("Filed.", 0)
    assert (fleet.stamps, len(provider.requests)) == (["once"], 2)


def test_workers_carry_on_while_the_process_that_started_the_run_is_dead(fleet, provider, team):
    held = Held(call("stamp", paper="a"))
    plan = delegate(("a", "clerk", "Stamp"), ("b", "reader", "Check", ["a"]))
    provider.script = {"supervisor": [plan, "Both done."], "clerk": [held, "A"], "reader": ["B"]}
    fleet.start([])
    command = [sys.executable, "-P", "-m", "retinue", "run", "--id", "job", "Do both"]
    with subprocess.Popen(command, cwd=fleet.folder, stderr=subprocess.DEVNULL) as started:
        held.wait()
        started.kill()
    held.go.set()
    until(lambda: team.get("job").tasks[-1].result == "B")
    assert (team.resume("job").answer, len(provider.requests)) == ("Both done.", 5)


def test_a_tool_that_kills_each_worker_fails_its_task_before_it_has_had_them_all(
    fleet, provider, team
):
    (fleet.folder / "office.py").write_text("import os\ndef stamp(): os._exit(1)")
    path = fleet.folder / "team.yaml"
    path.write_text(path.read_text().replace("keywords: file", "repeatable: stamp"))
    provider.script = {"clerk": [call("stamp")]}
    workers = fleet.start([], [], [], [])
    run = team.run("file")
    assert "lost its worker 3 times in a row, while calling stamp" in run.reason
    assert [worker.process.poll() for worker in workers].count(None) == 1


def test_a_takeover_is_not_starved_by_a_task_that_waits_for_its_share_of_the_budget(
    fleet, provider, team, meanwhile
):
    held = Held("Lost.")
    provider.script = {"clerk": [held, "One.", "Two."]}
    fleet.start(["--slots", 1], ["--slots", 1])
    plan = Plan.parallel(("clerk", "File"), ("clerk", "File"))
    running = meanwhile("Go", plan=plan, limits={"tokens": 4_000})
    held.wait()
    (called,) = [event for event in team.events("job") if event.type == "model_called"]
    holder(team, fleet, called.task).kill()
    assert {task.result for task in running.result(60).tasks[1:]} == {"One.", "Two."}
    held.go.set()


def test_a_pools_task_goes_to_another_member_when_its_worker_dies(fleet, provider, cluster):
    members = [f"{{name: {name}, description: Helps, pool: desk}}" for name in ("one", "two")]
    (fleet.folder / "team.yaml").write_text(f"agents: [{', '.join(members)}]")
    held, team = Held("Lost."), Team.from_file(fleet.folder / "team.yaml", store=cluster)
    provider.script = lambda r: held(r) if len(provider.requests) == 1 else r.agent
    fleet.start(["--agents", "one"], ["--agents", "two"])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(team.run, "Go", id="job", plan=Plan.sequence(("desk", "Help")))
        held.wait()
        holder(team, fleet, "desk").kill()
        assert {running.result(60).answer, provider.requests[0].agent} == {"one", "two"}
    held.go.set()


def test_workers_whose_teams_differ_share_a_run(fleet, provider, team):
    (fleet.folder / "other.yaml").write_text(
        "agents: [{name: Lead, description: x, delegates_to: all}, {name: intern, description: y}]"
    )
    provider.script = {
        "lead": [delegate(("a", "intern", "1"), ("b", "clerk", "2", ["a"])), "Both done."],
        "clerk": [ask_user("Where?"), "B"],
    }
    fleet.start(["--team", "other.yaml", "--agents", "lead"], ["--agents", "clerk"])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(team.run, "split", id="job")
        until(
            lambda: provider.requests and "no worker serves intern" in str(team.get("job").reason)
        )
        provider.script["intern"] = ["A"]
        fleet.start(["--team", "other.yaml", "--agents", "intern"])
        assert running.result(60).status == "needs_input"
    assert team.resume("job", "Here").answer == "Both done."
    with pytest.raises(InputError, match="A worker brought intern"):
        team.replay("job")

    team.delete("job")
    provider.script = {"clerk": ["Anew."]}
    assert team.run("file", id="job").answer == "Anew."


def test_a_call_in_flight_outlives_every_connection_to_the_database(fleet, provider, cluster):
    held = Held("Filed.")
    provider.script = {"clerk": [held]}
    fleet.start([])
    with ServerProcess(cwd=fleet.folder) as server:
        run = server.client.submit("file")
        held.wait()
        with psycopg.connect(cluster, autocommit=True) as database:
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            database.execute(
                f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}"
            )
            locks = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2"
            until(lambda: database.execute(locks).fetchone())  # the worker has enrolled again
        held.go.set()
        assert (server.client.result(run.id).answer, len(provider.requests)) == ("Filed.", 1)


def test_files_tokens_and_the_trace_cross_machines(fleet, provider, team):
    (fleet.folder / "given.txt").write_text("from the user")
    provider.script = {
        "clerk": [call("write_file", path="note.txt", content="from the clerk"), "Written."],
        "reader": [
            [call("read_file", path="note.txt"), call("read_file", path="given.txt")],
            lambda request: " and ".join(m["content"] for m in request.messages[-2:]),
        ],
    }
    fleet.start(["--agents", "clerk"], ["--agents", "reader"])
    plan = Plan.sequence(("clerk", "Write"), ("reader", "Read"))
    heard = list(team.stream("Go", id="job", plan=plan, files=fleet.folder / "given.txt"))
    written = "".join(e.text for e in heard if e.type == "token" and e.task == "reader")
    assert written == team.get("job").answer == "from the clerk and from the user"
    assert [event for event in heard if event.seq] == team.events("job")
    assert team.read_file("job", "note.txt") == b"from the clerk"
    assert "read_file" in str(team.trace("job")) and team.replay("job") is None


def test_a_running_server_routes_to_an_agent_that_a_new_worker_brings(fleet, provider):
    (fleet.folder / "legal.yaml").write_text(
        "agents: [{name: lawyer, description: Contracts, keywords: contract, instructions: Hedge.}]"
    )
    provider.script = {"lawyer": [call("handoff", agent="clerk", note="File it")], "clerk": ["Ok"]}
    with ServerProcess(cwd=fleet.folder) as server:
        assert "lawyer" not in server.http.get("/agents").text
        fleet.start(["--team", "legal.yaml"], ["--agents", "clerk"])
        assert "lawyer" in server.http.get("/agents").text
        run = server.client.run("Check this contract")
    assert (run.route.agent, run.route.by, run.answer) == ("lawyer", "rule", "Ok")
    assert "Hedge." in provider.requests[0].messages[0]["content"]


def test_a_task_with_no_worker_says_so_and_starts_when_one_comes(fleet, provider, cluster):
    provider.script = {"clerk": ["Filed."]}
    path = fleet.folder / "team.yaml"
    path.write_text(path.read_text().replace("max_agents: 24", "worker_wait: 5m"))
    team, heard = Team.from_file(path, store=cluster), []
    with ThreadPoolExecutor() as pool:
        running = pool.submit(team.run, "file", id="job", on_event=heard.append)
        reason = until(lambda: heard and team.get("job").reason)
        fleet.start([])
        run = running.result(60)
    assert reason == "no worker serves clerk. Start one: retinue worker --agents clerk"
    assert (run.answer, run.reason) == ("Filed.", None)


def test_a_task_whose_worker_never_comes_fails_and_spares_its_siblings(fleet, provider, retinue):
    plan = delegate(("a", "reader", "Read"), ("b", "clerk", "File"))
    provider.script = {"supervisor": [plan, "Half done."], "clerk": ["Filed."]}
    path = fleet.folder / "team.yaml"
    path.write_text(path.read_text().replace("max_agents: 24", "max_agents: 1, worker_wait: 2s"))
    fleet.start(["--agents", "clerk"])
    done = retinue("run", "--json", "Do both")
    assert [task["status"] for task in done.json["tasks"]] == ["done", "failed", "done"]
    assert "retinue worker --agents reader" in done.json["reason"]
    assert "[a] reader waits: no worker serves reader" in done.err


@pytest.mark.usefixtures("engine")
def test_a_plan_wider_than_a_batch_and_longer_than_a_history_finishes(monkeypatch):
    monkeypatch.setattr(workflows, "_LONG_HISTORY", 200)
    team, model = desk(lambda seen: seen.task, max_agents=150)
    run = team.run("Go", plan=Plan.parallel(*[("tech", "Work")] * 130))
    assert (run.status, run.reason, len(model.seen)) == ("done", None, 130)


def test_an_outage_of_temporal_leaves_the_run_to_be_resumed(monkeypatch, cluster):
    team, _ = desk({"supervisor": ["Hello."]}, store=cluster, worker_wait="1s")
    with temporal_server() as address:
        monkeypatch.setenv("TEMPORAL_ADDRESS", address)
        assert team.run("Hi").answer == "Hello."
    with pytest.raises(StoreError, match="Temporal does not answer"):
        team.run("invoice", id="job")
    assert team.get("job").status == "running"


def test_what_a_cluster_lacks_is_named(monkeypatch, cluster, retinue):
    with monkeypatch.context() as bare, pytest.raises(ConfigError, match="Set RETINUE_STORE, or"):
        bare.delenv("RETINUE_STORE")
        desk([], engine="temporal")[0].run("invoice")
    refused = retinue("worker", "--team", "builtin", "--agents", "nobody")
    assert (refused.status, "no agent named 'nobody'" in refused.err) == (2, True)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "elsewhere")
    with pytest.raises(ConfigError, match="no namespace 'elsewhere'"):
        desk([], store=cluster)[0].run("invoice")
    monkeypatch.setenv("RETINUE_ENGINE", "temporl")
    with pytest.raises(ConfigError, match="Did you mean temporal"):
        desk([])
