"""Plans: dependencies, failures and nesting."""

import asyncio

import pytest
from desk import Crowd, after, desk, forever, seen_by, setting, statuses, task
from engines import on_both_engines

from retinue import Agent, ConfigError, InputError, Plan, Subtask, Team
from retinue.testing import ScriptedModel, call, delegate

pytestmark = on_both_engines


def test_a_subtask_gets_its_brief_its_needs_and_the_users_request():
    plan = delegate(
        ("mail", "tech", "Write it up", ["sum"]),
        ("sum", "billing", "Add it"),
        ("other", "tech", "Aside"),
    )
    team, model = desk(
        {"supervisor": [plan, "Sent."], "sum": ["$30"], "mail": ["Dear..."], "other": ["ASIDE"]}
    )
    run = team.run("Mail Ana her total")
    assert (run.status, run.answer, run.reason) == ("done", "Sent.", None)
    opening = seen_by(model, "mail")[0].last
    assert all(part in opening for part in ("Mail Ana her total", "Write it up", "$30"))
    assert "ASIDE" not in opening
    assert all(result in model.seen[-1].last for result in ("$30", "Dear...", "ASIDE"))


def test_a_chain_does_not_wait_for_a_slow_sibling():
    chain_ended = asyncio.Event()
    plan = delegate(
        ("slow", "tech", "s"),
        ("a", "tech", "a"),
        ("b", "tech", "b", ["a"]),
        ("c", "tech", "c", ["b"]),
    )
    script = {
        "slow": [after(chain_ended, "S")],
        "a": ["A"],
        "b": ["B"],
        "c": [setting(chain_ended, "C")],
    }
    run = desk({"supervisor": [plan, "Done."], **script})[0].run("Go")
    assert set(statuses(run).values()) == {"done"}


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        ([("a", "tech", "x", ["b"]), ("b", "tech", "y", ["a"])], "cycle"),
        ([("a", "tech", "x", ["a"])], "cycle"),
        ([("a", "legal", "x")], "Valid: billing, tech"),
        ([("a", "tech", "x", ["z"])], "'z', which is not in this plan"),
        ([("a", "tech", "x"), ("a", "tech", "y")], "'a' is repeated"),
        ([("a", "tech", " ")], "task"),
        ([{"id": "a", "agent": "tech"}], "task is missing"),
        ([{"id": "a", "agent": "tech", "task": "x", "depends_on": ["ok"]}], "no key 'depends_on'"),
    ],
)
def test_a_bad_plan_goes_back_and_nothing_of_it_runs(bad, told):
    team, model = desk({"supervisor": [delegate(("ok", "billing", "Fine"), *bad), "Gave up."]})
    assert statuses(team.run("Go")) == {}
    assert told in model.seen[1].last


@pytest.mark.parametrize(
    "subtasks",
    [
        '[{"id": "1", "agent": "tech", "task": "x"},'
        ' {"id": "2", "agent": "tech", "task": "y", "needs": ["1"]}]',
        [
            {"id": 1, "agent": "Tech", "task": "x", "needs": None},
            {"id": 2, "agent": "tech", "task": "y", "needs": 1},
        ],
    ],
)
def test_a_plan_that_can_only_mean_one_thing_is_accepted(subtasks):
    team, _ = desk(
        {"supervisor": [call("delegate", subtasks=subtasks), "Done."], "tech": ["X", "Y"]}
    )
    assert task(team.run("Go"), "2").needs == ["1"]


def test_a_failure_spares_its_siblings_and_skips_its_dependents():
    plan = delegate(
        ("bad", "tech", "1"),
        ("ok", "tech", "2"),
        ("next", "tech", "3", ["bad", "ok"]),
        ("last", "tech", "4", ["next"]),
    )
    team, model = desk(
        {"supervisor": [plan, "Partly."], "bad": [ValueError("boom")], "ok": ["Fine"]}
    )
    run = team.run("Go")
    assert statuses(run) == {"bad": "failed", "ok": "done", "next": "skipped", "last": "skipped"}
    assert run.status == "partial" and run.answer.startswith("Partly.")
    assert all(id in run.reason for id in ("bad", "next", "last"))
    assert all(part in model.seen[-1].last for part in ("boom", "Fine", "[last] tech: skipped"))


def test_the_delegator_can_plan_again_with_the_same_ids():
    plan = delegate(("a", "tech", "Try"))
    team, _ = desk({"supervisor": [plan, plan, "Done."], "tech": [ValueError("boom"), "Worked"]})
    assert statuses(team.run("Go")) == {"a": "failed", "a-2": "done"}


def test_ten_delegate_calls_in_one_turn_all_run():
    turn = [delegate(("a", "tech", f"Part {n}")) for n in range(10)]
    team, model = desk({"supervisor": [turn, "Done."], "tech": lambda seen: seen.last[-6:]})
    assert len(statuses(team.run("Go"))) == 10
    assert [message.text[-6:] for message in model.seen[-1].messages[-10:]] == [
        f"Part {n}" for n in range(10)
    ]


def test_an_agent_without_delegates_to_cannot_delegate():
    team, model = desk({"billing": [delegate(("a", "tech", "x")), "Alone."]})
    assert statuses(team.run("invoice")) == {}
    assert (
        "delegate" not in model.seen[0].tools and "no tool named 'delegate'" in model.seen[1].last
    )


def tree(width, depth, crowd, **settings):
    def turn(seen):
        path = seen.messages[1].text.rpartition("\n")[2]
        if len(seen.messages) > 2:
            return str(sum(int(block.split("\n")[1]) for block in seen.last.split("\n\n")))
        if path.count("/") == depth:
            return "1"
        return delegate(*[(f"s{n}", "worker", f"{path}/{n}") for n in range(width)])

    worker = Agent("worker", "Counts", delegates_to="worker")
    return Team([worker], model=ScriptedModel(crowd.around(turn)), **settings)


@pytest.mark.parametrize(
    ("width", "max_agents", "subtasks", "calls"), [(2, 1, 30, 46), (5, 3, 780, 937)]
)
def test_a_four_level_tree_finishes_with_few_slots_and_no_spare_call(
    width, max_agents, subtasks, calls, engine
):
    if engine == "temporal" and width == 5:  # a subtask costs more there
        width, subtasks, calls = 3, 120, 161
    crowd = Crowd()
    limits = {"subtasks": subtasks, "model_calls": calls}
    run = tree(width, 4, crowd, max_agents=max_agents, limits=limits).run("count")
    assert (run.status, run.answer) == ("done", str(width**4))
    assert (len({t.id for t in run.tasks}), run.usage.model_calls) == (subtasks + 1, calls)
    # On workers, calls this short may happen not to overlap.
    assert crowd.most == max_agents or (engine == "temporal" and crowd.most < max_agents)


def test_when_slots_are_scarce_the_longest_chain_goes_first():
    short = [Subtask(f"short{n}", "tech", "x") for n in range(3)]
    chain = [
        Subtask("a", "tech", "x"),
        Subtask("b", "tech", "x", needs="a"),
        Subtask("c", "tech", "x", needs="b"),
    ]
    team, model = desk({"tech": lambda _: "Ok"}, max_agents=1)
    team.run("Go", plan=Plan([*short, *chain]))
    assert [seen.task for seen in model.seen][:2] == ["a", "b"]


def test_a_timeout_counts_work_but_not_waiting():
    plan = delegate(("hung", "tech", "x"), *[(f"w{n}", "billing", "y") for n in range(8)])
    script = {"supervisor": [plan, "Done."], "hung": [forever], "billing": lambda _: "Ok"}
    run = desk(script, max_agents=1, timeout="3s")[0].run("Go")
    assert statuses(run) == {"hung": "stopped"} | {f"w{n}": "done" for n in range(8)}
    assert run.status == "partial" and "timeout of 3 s" in task(run, "hung").error


def test_a_sequence_from_python_takes_no_planning_call():
    team, model = desk({"billing": ["$30"], "tech": ["Mailed."]})
    run = team.run("Go", plan=Plan.sequence(("billing", "Add"), ("Tech", "Mail")))
    assert (run.answer, run.usage.model_calls, run.route) == ("Mailed.", 2, None)
    assert "$30" in model.seen[1].last


def test_a_parallel_plan_ends_with_its_synthesis():
    plan = Plan.parallel(("billing", "One"), ("tech", "Two"), synthesis=("tech", "Join"))
    team, model = desk({"billing": ["B"], "tech-2": ["Joined."], "tech": ["T"]})
    assert team.run("Go", plan=plan).answer == "Joined."
    assert "[billing]\nB\n\n[tech]\nT" in model.seen[-1].last


def test_a_plan_whose_end_is_not_reached_fails_and_is_retried_from_its_failure():
    team, model = desk({"billing": ["$30"], "tech": [ValueError("boom"), "Mailed."]})
    run = team.run("Go", plan=Plan.sequence(("billing", "Add"), ("tech", "Mail")))
    assert run.status == "failed" and "boom" in run.reason
    assert team.resume(run.id).answer == "Mailed."
    assert len(seen_by(model, "billing")) == 1


def test_a_bad_plan_from_python_is_refused_at_once():
    with pytest.raises(ConfigError, match="cycle"):
        Plan([Subtask("a", "tech", "x", needs="a")])
    with pytest.raises(InputError, match="Did you mean tech"):
        desk({})[0].run("Go", plan=Plan.sequence(("teck", "x")))


async def test_a_task_added_to_a_live_run_starts_at_once_and_is_taken_in():
    working, added = asyncio.Event(), asyncio.Event()

    async def first_answer(seen):
        working.set()
        return await after(added, "Too early.")(seen)

    team, model = desk(
        {"billing": [first_answer, "With the extra."], "tech": [setting(added, "EXTRA")]}
    )
    run = asyncio.create_task(team.arun("invoice", id="live"))
    await working.wait()
    assert (await team.aget("live")).tasks[0].status == "running"
    assert await asyncio.to_thread(team.add_task, "live", Subtask("x", "tech", "Also this")) == "x"
    assert ((await run).answer, statuses(await run)) == ("With the extra.", {"x": "done"})
    assert "EXTRA" in model.seen[-1].last
    with pytest.raises(InputError, match="has ended"):
        team.add_task("live", Subtask("y", "tech", "Too late"))


def test_a_task_added_to_a_live_run_can_ask():
    def add(_):
        team.add_task("live", Subtask("x", "tech", "Also this", needs="billing"))
        return "B"

    team, _ = desk({"billing": [add], "tech": [call("ask_user", question="Sure?"), "T"]})
    run = team.run("Go", id="live", plan=Plan.sequence(("billing", "Work")))
    assert [question.task for question in run.questions] == ["x"]
    assert team.resume("live", "yes").answer == "T"
