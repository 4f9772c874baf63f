"""The public surface: its names, streaming, and running from anywhere."""

import asyncio
import subprocess
import sys

import pytest
from blockbuster import blockbuster_ctx
from desk import desk, forever, setting, statuses
from langchain_core.language_models import FakeListChatModel

import retinue
import retinue.testing
from retinue import Agent, ConfigError, InputError, Team
from retinue.testing import ScriptedModel, ask_user, call, delegate


def test_the_exported_names_are_these():
    assert " ".join(retinue.__all__) == (
        "Agent Caller Client ConfigError Decision Endpoint Event InputError Plan Question Refused "
        "RetinueError Run Server StoreError Subtask Task Team"
    )
    assert [getattr(retinue, name).__name__ for name in retinue.__all__] == retinue.__all__
    assert (
        " ".join(retinue.testing.__all__)
        == "ScriptedModel Seen ask_user assert_replays call delegate handoff"
    )


def test_the_command_line_loads_nothing_heavy():
    code = "import sys, retinue.cli; print(*{'langgraph', 'pydantic', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


async def test_run_works_inside_a_running_loop():
    assert desk({"tech": ["Fixed."]})[0].run("crash").answer == "Fixed."


async def test_nothing_blocks_the_loop(tmp_path):
    script = {
        "supervisor": [delegate(("a", "billing", "x")), "Done."],
        "billing": [call("refund", order=1), ask_user("?"), "B"],
    }
    team, _ = desk(script, store=tmp_path / "runs.db")
    (tmp_path / "a.txt").touch()
    assert team.graph
    with blockbuster_ctx("retinue"):
        run = await team.arun("Go", files=[tmp_path / "a.txt"])
        run = await team.aresume(run.id, "So")
    assert (run.status, run.reason) == ("done", None)


def test_one_stream_names_the_task_parent_and_agent_of_every_token():
    plan = delegate(("a", "billing", "x"), ("b", "tech", "y"))
    team, _ = desk(
        {"supervisor": [plan, "All done now."], "a": ["one two three"], "b": ["four five six"]}
    )
    events, written = list(team.stream("Go")), {}
    for event in events:
        if event.type == "token":
            key = (event.task, event.parent, event.agent)
            written[key] = [*written.get(key, ()), event.text]
    assert written == {
        ("a", "root", "billing"): ["one ", "two ", "three"],
        ("b", "root", "tech"): ["four ", "five ", "six"],
        ("root", None, "supervisor"): ["All ", "done ", "now."],
    }
    assert (events[-1].type, events[-1].status) == ("run_ended", "done")
    assert [event for event in events if event.type != "token"] == team.events(events[0].run)


def test_no_argument_is_ignored_in_silence():
    team, heard = desk({"tech": ["Fixed."]})[0], []
    assert list(team.stream("crash", on_event=heard.append)) == heard
    with pytest.raises(InputError, match="Did you mean failed"):
        team.runs(status="faild")
    with pytest.raises(ConfigError, match="max_agents is given both"):
        desk([], max_agents=2, orchestration={"max_agents": 5})


def test_leaving_a_stream_cancels_its_run():
    team, _ = desk({"tech": [forever]})
    for event in team.stream("crash", id="left"):
        if event.type == "model_called":
            break
    assert team.get("left").status == "cancelled"


@pytest.mark.parametrize("by", ["cancel", "the caller's task"])
async def test_cancelling_stops_the_tree_and_the_run_can_be_resumed(by):
    working, dropped = asyncio.Event(), asyncio.Event()

    async def hang(seen):
        working.set()
        try:
            await forever(seen)
        finally:
            dropped.set()

    plan = delegate(("a", "billing", "x"), ("b", "tech", "y", ["a"]), ("c", "tech", "z", ["b"]))
    team, model = desk({"supervisor": [plan, "Done."], "a": ["A"], "b": [hang, "B"], "c": ["C"]})
    running = asyncio.create_task(team.arun("Go", id="r"))
    await working.wait()
    await team.acancel("r") if by == "cancel" else running.cancel()
    await asyncio.wait([running])
    run = await team.aget("r")
    assert (run.status, dropped.is_set(), running.cancelled()) == (
        "cancelled",
        True,
        by != "cancel",
    )
    assert statuses(run) == {"a": "done", "b": "cancelled", "c": "cancelled"}
    assert (await team.aresume("r")).answer == "Done."
    model.assert_finished()


async def test_one_run_cannot_be_advanced_twice_at_once():
    working = asyncio.Event()
    team, _ = desk({"tech": [setting(working, asyncio.sleep(60))]})
    running = asyncio.create_task(team.arun("crash", id="r"))
    await working.wait()
    with pytest.raises(InputError, match="at work already"):
        await team.aresume("r")
    await team.acancel("r")
    assert (await running).status == "cancelled"


def test_the_same_id_starts_no_second_run():
    team, _ = desk({"tech": ["Fixed."]})
    assert team.run("crash", id="once") == team.run("crash", id="once") == team.resume("once")
    with pytest.raises(InputError, match="another request"):
        team.run("invoice", id="once")


async def test_runs_at_the_same_time_do_not_mix():
    team, _ = desk({"tech": lambda seen: seen.last}, delay=0.01)
    runs = await asyncio.gather(*(team.arun(f"crash {n}") for n in range(50)))
    assert [run.answer for run in runs] == [f"crash {n}" for n in range(50)]


@pytest.mark.parametrize(
    ("request_", "options", "told"),
    [
        (" ", {}, "empty"),
        ("x" * 200_001, {}, "limit is 200,000"),
        (["hi"], {}, "is text"),
        ("hi", {"id": "../up"}, "cannot be a run's id"),
        ("hi", {"files": "missing.csv"}, "no such file"),
    ],
    ids=["empty", "long", "no text", "id", "file"],
)
def test_bad_input_is_refused_before_a_run_starts(request_, options, told):
    with pytest.raises(InputError, match=told):
        desk({})[0].run(request_, **options)


def test_each_agent_can_have_its_own_model_of_any_kind():
    plain = FakeListChatModel(responses=["From the other model."])
    assert desk({}, tech={"model": plain})[0].run("crash").answer == "From the other model."
    with pytest.raises(ConfigError, match="cannot use tools"):
        desk({}, billing={"model": plain})


def test_a_missing_key_is_found_before_the_run_starts():
    with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
        Team([Agent("tech", "Bugs")], model="openai:gpt-5-mini").run("Hi")


def test_the_scripted_model_fails_on_an_unexpected_or_unused_turn():
    with pytest.raises(AssertionError, match="no turn for tech"):
        desk({})[0].run("crash")
    with pytest.raises(AssertionError, match="unused"), ScriptedModel(["Spare"]):
        pass
