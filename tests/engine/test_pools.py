"""Sharing load between agents and endpoints, and settling disagreements."""

import asyncio
from collections import Counter

import pytest
from desk import Crowd, desk, once_all_are_called, statuses, task
from engines import on_both_engines, only_in_process

from retinue import Agent, Endpoint, Plan, Team
from retinue.core.gate import Gate
from retinue.testing import ScriptedModel, call, handoff

pytestmark = on_both_engines

SIX = Plan.parallel(*[("support", "Help")] * 6)


def pool(model):
    return Team(
        [
            Agent("ann", "Support", pool="support", keywords="help"),
            Agent("bob", "Support", pool="support", keywords="help"),
        ],
        model=model,
    )


def test_a_pool_spreads_work_over_its_members():
    run = pool(ScriptedModel(once_all_are_called(6, "Ok"))).run("Go", plan=SIX)
    assert Counter(task.agent for task in run.tasks[1:]) == {"ann": 3, "bob": 3}


def test_a_pool_is_routed_to_as_one_agent():
    model = ScriptedModel({"supervisor": [handoff("support")], "*": lambda seen: seen.agent})
    team = pool(model)
    runs = [team.run("Help"), team.run("Anything")]
    assert [(run.route.agent, run.route.by) for run in runs] == [
        ("support", "rule"),
        ("support", "model"),
    ]
    assert {run.answer for run in runs} == {"ann", "bob"}
    assert model.seen[1].tools["handoff"]["properties"]["agent"]["enum"] == ["support"]


def test_a_pool_fails_over_and_then_avoids_the_member_that_failed():
    broken = ScriptedModel(lambda _: ConnectionError("down"))
    team = Team(
        [
            Agent("ann", "Support", pool="support", model=broken),
            Agent("bob", "Support", pool="support"),
        ],
        model=ScriptedModel(lambda seen: seen.agent),
    )
    assert {team.run("Go", plan=Plan.sequence(("support", "Help"))).answer for _ in range(4)} == {
        "bob"
    }
    assert len(broken.seen) == 1


def test_a_list_of_models_fails_over_and_is_balanced():
    held = once_all_are_called(6, "Ok")
    down = ScriptedModel(lambda _: ConnectionError())
    one, two = ScriptedModel(["Ok", *[held] * 6]), ScriptedModel(held)
    team = Team(
        [Agent("support", "Support", model=[down, one, two])], model=one, retry_policy="none"
    )
    team.run("Go", plan=Plan.sequence(("support", "Help")))
    assert set(statuses(team.run("Go", plan=SIX)).values()) == {"done"}
    assert (len(down.seen), len(one.seen), len(two.seen)) == (1, 4, 3)


@only_in_process("such a limit holds for each process")
@pytest.mark.parametrize("on", ["agent", "endpoint"])
async def test_a_concurrency_limit_holds_across_runs_and_loops(on):
    crowd = Crowd()
    model = ScriptedModel(crowd.around("Ok"))
    agent = Agent("support", "Support", concurrency=2 if on == "agent" else None)
    team = Team([agent], model=Endpoint(model, concurrency=2 if on == "endpoint" else None))
    runs = await asyncio.gather(
        team.arun("A", plan=SIX),
        team.arun("B", plan=SIX),
        asyncio.to_thread(team.run, "C", plan=SIX),
    )
    assert ([run.status for run in runs], crowd.most) == (["done"] * 3, 2)


@pytest.mark.parametrize("on", ["agent", "endpoint"])
def test_a_rate_holds_across_runs(on, time_up):
    def turn(_):
        if len(model.seen) == 7:  # in the time that is left, an eighth call could slip through
            asyncio.get_running_loop().call_later(0.5, time_up)
        return "Ok"

    model = ScriptedModel(turn)
    agent = Agent("support", "Support", rate="7/hour" if on == "agent" else None)
    team = Team([agent], model=Endpoint(model, rate="7 per hour" if on == "endpoint" else None))
    assert team.run("A", plan=SIX).status == "done"
    assert team.run("B", plan=SIX, limits={"deadline": 600}).status == "stopped"
    assert len(model.seen) == 7


async def test_a_cancelled_wait_at_a_gate_leaks_no_place():
    gate = Gate(concurrency=1)
    async with gate:
        waiting = asyncio.create_task(gate.__aenter__())
        await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.gather(waiting, return_exceptions=True)
    async with asyncio.timeout(10), gate:
        assert gate.load == 1


def poll(answers, settle="vote", **more):
    script = {name: [answer] for name, answer in zip("abc", answers, strict=False)}
    model = ScriptedModel({**script, **more})
    team = Team([Agent(name, "Expert") for name in ("a", "b", "c", "judge")], model=model)
    return team, team.run("Decide", plan=Plan.poll("Ship it?", list(script), settle=settle)), model


def test_a_vote_keeps_the_dissent():
    _, run, _ = poll(["Yes.\nIt works", "No\nIt leaks", "**yes**"])
    assert (run.data["answer"], run.data["by"], run.data["dissent"]) == (
        "Yes.",
        "vote",
        {"b": "No\nIt leaks"},
    )
    assert "b: No It leaks" in run.answer


@pytest.mark.parametrize(
    ("answers", "settle"), [(["Yes", "No", ValueError()], "vote"), (["Yes", "No", "Yes"], "ask")]
)
def test_a_tie_or_a_disagreement_can_go_to_the_user(answers, settle):
    team, run, _ = poll(answers, settle)
    assert run.status == "needs_input" and "2. No (b)" in run.questions[0].text
    run = team.resume(run.id, "2")
    assert (run.data["answer"], run.data["by"], run.data["dissent"]["a"]) == ("No", "user", "Yes")


def test_a_judge_is_called_only_on_disagreement():
    assert poll(["Yes", "yes."], "judge")[1].data["by"] == "agreement"
    _, run, model = poll(["Yes", "No\nIt leaks"], "judge", judge=["No\nLeaks matter"])
    assert "It leaks" in model.seen[-1].last
    assert (task(run, "verdict").agent, run.data["dissent"]) == ("judge", {"a": "Yes"})


def test_an_agent_can_consult_others():
    turns = [call("consult", question="Refund?", agents=["tech", "tech", "care"]), "Refunding."]
    script = {"billing": turns, "tech": ["Yes", "Yes"], "care": ["No"]}
    team, model = desk(
        script, billing={"tools": "consult", "delegates_to": "all"}, more=[Agent("care", "Care")]
    )
    team.run("invoice")
    assert "Yes\n\nSettled by vote. Dissent:\n- care: No" in model.seen[-1].last
