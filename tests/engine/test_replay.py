"""Rerunning a recording with no model and no side effect."""

import subprocess
import sys
from pathlib import Path

import pytest
from desk import desk
from mishap import REQUEST, mishap
from random_teams import random_team
from toolkit.test_mcp import STDIO

from retinue import Agent, Plan, Subtask, Team
from retinue.testing import ScriptedModel, ask_user, assert_replays, call, delegate, handoff


@pytest.fixture
def recorded(tmp_path):
    payments = []

    def pay(amount: int) -> str:
        payments.append(amount)
        return f"paid {amount}"

    def team(script, **changes):
        billing = {
            "tools": [pay, "write_file", "remember"],
            "approve": "pay",
            "instructions": "Be brief.",
            **changes,
        }
        return desk(script, billing=billing, store=tmp_path)[0]

    turns = [
        call("write_file", path="a.md", content="x"),
        call("remember", text="x"),
        call("pay", amount=9),
        "Paid.",
    ]
    script = {
        "tech": [ask_user("Which?"), ValueError("boom")],
        "supervisor": [
            "Hello.",
            delegate(
                {"id": "a", "agent": "billing", "task": "Pay", "checklist": ["a.md exists"]},
                ("b", "tech", "Fix"),
            ),
            "Done.",
        ],
        "billing": turns,
    }
    original = team(script)
    original.run("Hi", thread="t")
    for question in original.run("Go", thread="t", id="r").questions:
        original.resume(
            "r",
            {
                question.id: {"decision": "yes", "arguments": {"amount": 5}}
                if question.tool
                else "That"
            },
        )
    assert (original.get("r").status, payments) == ("partial", [5])
    yield lambda **changes: team({}, **changes).replay("r")
    assert payments == [5]


def test_an_unchanged_team_replays_with_no_difference(recorded):
    assert recorded() is None


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"instructions": "Be verbose."}, "-system: Be brief.\n+system: Be verbose."),
        (
            {"tools": ["write_file", "remember"], "approve": []},
            '-tool: {"description": "", "name": "pay"',
        ),
        ({"keywords": "go"}, "the prompt differs"),
    ],
)
def test_the_first_difference_is_reported(recorded, changes, told):
    assert told in str(recorded(**changes))


def test_parallel_work_replays_in_its_recorded_order():
    team = mishap(pace=0.005)
    assert team.replay(team.run(REQUEST).id) is None


@pytest.mark.parametrize("seed", range(12))
def test_random_runs_replay(seed):
    team = random_team(seed)[0]
    run = team.run("Go", limits={"model_calls": 500, "tokens": 10**7, "depth": 9, "subtasks": 500})
    while run.status == "needs_input":
        run = team.resume(run.id, {run.questions[-1].id: "So"})
    assert team.replay(run.id) is None


def test_plans_guests_and_mcp_tools_replay_without_being_started(tmp_path):
    def team(script, inner, mcp):
        agents = [Agent("a", "x", tools="mcp:shop"), Agent("b", "y", graph=desk(inner)[0])]
        return Team(agents, model=ScriptedModel(script), mcp=mcp, store=tmp_path)

    plan = Plan([Subtask("one", "a", "Add"), Subtask("two", "b", "crash", needs="one")])
    run = team([call("add", a=1, b=2), "3"], {"tech": ["Fixed."]}, STDIO).run("Go", plan=plan)
    assert run.answer == "Fixed."
    assert team([], {}, {"shop": {"command": "no-such-program"}}).replay(run.id) is None


def test_a_run_is_exported_as_a_test_that_catches_a_change(
    retinue, provider, tmp_path, monkeypatch
):
    team_file = tmp_path / "team.yaml"
    team_file.write_text("agents: [{name: tech, description: Bugs, instructions: Be brief}]")
    provider.script = {"supervisor": [handoff("tech")], "tech": ["Fixed."]}
    retinue("run", "--id", "r-1", "Help")
    assert retinue("replay", "r-1", "--export", "checks/test_help.py").status == 0
    assert str(tmp_path) not in "".join(
        file.read_text() for file in (tmp_path / "checks").iterdir()
    )

    def pytest_says():
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-q"],
            cwd=tmp_path / "checks",
            capture_output=True,
            text=True,
        ).stdout

    assert "1 passed" in pytest_says()
    team_file.write_text(team_file.read_text().replace("brief", "kind"))
    assert "+system: Be kind" in pytest_says() and retinue("replay", "r-1").status == 1
    assert len(provider.requests) == 2


def test_a_run_of_the_embedded_model_replays_with_no_model_loaded(monkeypatch):
    """After a deliberate change to the prompts: `make run`, then `retinue replay ID --export`."""
    monkeypatch.setitem(sys.modules, "retinue.models.local", None)
    assert_replays(
        "graph:team in ../..", Path(__file__).parents[1] / "fixtures/compliance-run.json"
    )


def test_like_approvals_keep_their_answers_and_a_guard_that_is_gone_is_a_difference(tmp_path):
    def team(turns, approve):
        return desk({"billing": turns}, billing={"approve": approve}, store=tmp_path)[0]

    guarded = team([[call("refund", order=5)] * 2, "Ok.", call("refund", order=6), "Ok."], "refund")
    guarded.resume(guarded.run("invoice", id="two").id, {"q1": "yes", "q2": "no"})
    guarded.resume(guarded.run("invoice", id="one").id, "yes")
    assert guarded.replay("two") is None
    assert "-[root] asks: Approve refund" in str(team([], []).replay("one"))


def test_a_pools_choice_and_a_pruned_thread_make_no_difference():
    agents = [Agent(name, "Helps", pool="support", keywords="help") for name in ("ann", "bob")]
    team = Team(agents, model=ScriptedModel(lambda seen: seen.agent))
    first, second = (team.run("Help", thread="t") for _ in range(2))
    team.delete(first.id)
    assert (second.answer, team.replay(second.id)) == ("bob", None)


def test_a_run_that_was_cut_short_replays_with_its_notice_of_lost_variables():
    script = {"tech": [call("exec_python", code="x = 1"), "Ok."]}
    team, model = desk(script, tech={"tools": "exec_python"}, python={"sandbox": "monty"})
    run = team.resume(team.run("crash", limits={"model_calls": 1}).id, limits={"model_calls": 9})
    assert "variables" in model.seen[-1].last and team.replay(run.id) is None
    assert "The run is stopped: The run reached its model_calls" in str(team.trace(run.id))
