"""A cluster whose services go quiet, whose code changes, and whose workers work side by side."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from desk import after, desk, once_all_are_called, setting
from pydantic import create_model
from relay import Relay
from serving import until
from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from retinue import ConfigError, InputError, Plan, StoreError, Subtask
from retinue.cluster import workflows
from retinue.testing import call

HISTORIES = sorted((Path(__file__).parents[1] / "fixtures" / "histories").glob("*.json"))


@pytest.fixture
def temporal_relay(cluster, monkeypatch):
    host, port = os.environ["TEMPORAL_ADDRESS"].split(":")
    with Relay((host, int(port))) as relay:
        monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{relay.port}")
        yield relay


async def open_workflows(run_id):
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    found = [each async for each in client.list_workflows() if f"/{run_id}/" in each.id]
    return [(await client.get_workflow_handle(w.id).describe()).status.name for w in found]


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: path.stem)
async def test_a_recorded_history_replays_on_todays_workflows(path, monkeypatch):
    monkeypatch.setattr(workflows, "_LONG_HISTORY", 40)  # as it was when they were recorded
    recorded, kinds = (
        json.loads(path.read_text()),
        [workflows.RunWorkflow, workflows.SubtaskWorkflow],
    )
    replayer = Replayer(workflows=kinds, workflow_runner=UnsandboxedWorkflowRunner())
    history = WorkflowHistory.from_json(recorded["id"], recorded["history"])
    assert (await replayer.replay_workflow(history)).replay_failure is None


async def test_a_tool_finishes_once_though_temporal_pauses(temporal_relay, workers):
    calls = []

    async def slow() -> str:
        """Take a while."""
        calls.append("began")
        temporal_relay.pause()
        await asyncio.sleep(7)
        temporal_relay.resume()
        await asyncio.sleep(3)  # in which Temporal gives the task out again
        return "finished"

    team, _ = desk({"tech": [call("slow"), lambda seen: seen.last]}, tech={"tools": [slow]})
    assert ((await team.arun("crash")).answer, calls) == ("finished", ["began"])


async def test_workers_run_tasks_side_by_side(workers):
    team, _ = desk(once_all_are_called(20, "Met."), max_agents=20, retry_policy="none")
    assert (await team.arun("Go", plan=Plan.parallel(*[("tech", "Meet")] * 20))).status == "done"


async def test_one_slow_task_does_not_hold_up_a_long_run(workers, monkeypatch):
    monkeypatch.setattr(workflows, "_LONG_HISTORY", 40)
    through = asyncio.Event()
    team, model = desk(
        {"slow": [after(through, "S")], "s14": [setting(through, "L")], "tech": lambda _: "T"}
    )
    chain = [Subtask(f"s{n}", "tech", "Work", needs=[f"s{n - 1}"] * (n > 0)) for n in range(15)]
    run = await team.arun("Go", id="long", plan=Plan([Subtask("slow", "tech", "Wait"), *chain]))
    assert (run.status, len(model.seen)) == ("done", 16)


def test_a_worker_that_cannot_read_the_run_fails_its_task_and_says_why(workers, monkeypatch):
    monkeypatch.setattr("retinue.workers.sessions.CHARTER_VERSION", 0)
    run = desk([])[0].run("crash")
    assert run.status == "failed" and "A newer Retinue started it. Upgrade the worker" in run.reason


def test_the_run_ends_though_its_notices_go_silent(cluster, workers, monkeypatch):
    folder = parse_qs(urlsplit(cluster).query)["host"][0]
    with Relay(f"{folder}/.s.PGSQL.5432") as relay:

        async def answer(_):
            await asyncio.to_thread(
                until, lambda: relay.silence(lambda said: b"LISTEN" in said) or relay._silenced
            )
            return "Done."

        team, _ = desk({"tech": answer})
        url = f"postgresql://test@127.0.0.1:{relay.port}/{cluster.rpartition('=')[2]}"
        assert team._rebuilt("", None, url, url).run("crash").answer == "Done."


def test_cancelling_a_run_that_nobody_holds_closes_its_workflow(cluster):
    team, _ = desk([], store=cluster, worker_wait=None)
    with ThreadPoolExecutor() as pool:
        working = pool.submit(team.run, "crash", id="left")
        until(lambda: asyncio.run(open_workflows("left")) == ["RUNNING"])
        team._runner.live["left"].suspend()
        assert working.result().status == "running"
    assert team.cancel("left").status == "cancelled"
    assert asyncio.run(open_workflows("left")) == ["TERMINATED"]


def test_a_type_from_a_script_is_refused_with_the_fix(cluster):
    label = create_model("Label", __module__="__main__", kind=(str, ...))
    team, _ = desk([], store=cluster)
    for how in (
        {"result_type": label},
        {"plan": Plan([Subtask("a", "tech", "A", result_type=list[label])])},
    ):
        with pytest.raises(InputError, match="Label is defined in a script"):
            team.run("crash", **how)


def test_a_tls_error_is_named(cluster, monkeypatch):
    monkeypatch.setenv("TEMPORAL_TLS", "true")
    with pytest.raises(ConfigError, match="TLS fails"):
        desk([], store=cluster)[0].run("crash")


async def test_the_heartbeat_can_be_set(workers):
    with pytest.raises(ConfigError, match="from 1 s to an hour"):
        desk([], heartbeat=0.1)
    await desk({"tech": ["Done."]}, heartbeat="30s")[0].arun("crash", id="beat")
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    await asyncio.to_thread(until, lambda: asyncio.run(open_workflows("beat")))
    (found,) = [each async for each in client.list_workflows() if "/beat/" in each.id]
    events = (await client.get_workflow_handle(found.id).fetch_history()).events
    assert 150 in [
        e.activity_task_scheduled_event_attributes.heartbeat_timeout.seconds for e in events
    ]


def test_a_connection_that_is_lost_as_a_run_begins_leaves_it_open(cluster):
    team, _ = desk({"supervisor": ["Done."]})

    def lost(_):
        del team._runner.store.blobs.put
        raise StoreError("The connection was lost.")

    team._runner.store.blobs.put = lost
    with pytest.raises(StoreError):
        team.run("Hi", id="r")
    assert team.get("r").status == "running" and team.resume("r").answer == "Done."
