"""A run whose answer lacks some of its work says so, and can be completed."""

import pytest
from desk import desk, statuses, task
from engines import on_both_engines
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from serving import served

from retinue import Agent, Plan, Subtask, Team
from retinue.testing import ScriptedModel, call, delegate

BOOM = ValueError("boom")


def echo(seen):
    return seen.last


def redo(id, *replaces):
    return delegate({"id": id, "agent": "tech", "task": "Again", "replaces": list(replaces)})


@on_both_engines
def test_a_run_whose_every_subtask_failed_is_partial_whatever_the_supervisor_says():
    plan = delegate(("a", "tech", "One"), ("b", "billing", "Two", ["a"]))
    team, _ = desk({"supervisor": [plan, "All done!"], "a": [BOOM]})
    run = team.run("Go", thread="t")
    assert run.status == "partial" and run.answer.endswith(run.reason)
    assert "a (failed" in run.reason and "b (skipped" in run.reason
    assert team.runs(status="partial") == [run] and team.stats().team["statuses"] == {"partial": 1}
    assert "The run is partial" in str(team.trace(run.id))


@on_both_engines
def test_a_plan_from_python_is_partial_until_a_resume_has_redone_what_failed():
    team, model = desk({"billing": ["Paid."], "tech": [BOOM, BOOM, "Fixed."]})
    run = team.run("Go", plan=Plan.parallel(("billing", "Pay"), ("tech", "Fix")))
    assert run.status == team.resume(run.id).status == "partial" and "tech (failed" in run.answer
    run = team.resume(run.id)
    assert (run.status, run.reason) == ("done", None)
    assert run.answer == "[billing]\nPaid.\n\n[tech]\nFixed."
    model.assert_finished()


@on_both_engines
def test_a_resume_reopens_all_that_built_on_a_failure_deep_in_the_tree_and_nothing_else():
    plan = delegate(
        ("lead", "tech", "Lead"), ("sum", "billing", "Sum", ["lead"]), ("ok", "billing", "Ok")
    )
    script = {
        "supervisor": [plan, "First.", echo],
        "lead": [delegate(("deep", "billing", "Dig")), "Nothing.", "Gold."],
        "deep": [BOOM, "Dug."],
        "sum": ["Zero.", lambda seen: f"Sum of {'Gold.' in seen.text}"],
        "ok": ["Fine."],
    }
    team, model = desk(script, tech={"delegates_to": "billing"})
    run = team.run("Go")
    assert run.status == "partial" and "deep (failed" in run.answer
    run = team.resume(run.id)
    assert (run.status, {*statuses(run).values()}) == ("done", {"done"})
    assert "Gold." in run.answer and "Sum of True" in run.answer
    model.assert_finished()
    assert team.replay(run.id) is None


@on_both_engines
@pytest.mark.parametrize(
    ("plans", "turns", "status"),
    [
        ([redo("b", "a")], ["Ok."], "done"),
        ([redo("a", "a")], ["Ok."], "done"),
        ([redo("b")], ["Ok."], "partial"),
        ([redo("b", "a")], [BOOM], "partial"),
        ([redo("b", "a"), redo("c", "b")], [BOOM, "Ok."], "done"),
        ([redo("b", "a"), redo("c", "a")], [BOOM, "Ok."], "done"),
        ([redo("a", "a"), redo("a", "a")], [BOOM, "Ok."], "done"),
    ],
)
def test_a_later_subtask_that_is_done_makes_good_those_that_it_replaces(plans, turns, status):
    script = {
        "supervisor": [delegate(("a", "tech", "Try")), *plans, "End."],
        "tech": [BOOM, *turns],
    }
    assert desk(script)[0].run("Go").status == status


@on_both_engines
@pytest.mark.parametrize("first_try", [[BOOM], [delegate(("deep", "billing", "Dig")), "Nothing."]])
def test_a_resume_tries_only_the_last_attempt_at_a_piece_of_work(first_try):
    plans = [delegate(("a", "tech", "Try")), redo("b", "a"), redo("c", "a")]
    script = {
        "supervisor": [*plans, "Half.", "Whole."],
        "a": first_try,
        "billing": lambda _: BOOM,
        "b": [BOOM],
        "c": [BOOM, "Ok."],
    }
    team, model = desk(script, tech={"delegates_to": "billing"})
    run = team.run("Go")
    before = len(model.seen)
    assert team.resume(run.id).status == "done"
    assert [seen.task for seen in model.seen[before:]] == ["c", "root"]


@on_both_engines
@pytest.mark.parametrize("replacement", [["Mended."], [BOOM, "Mended."]])
def test_a_resume_runs_a_skipped_subtask_on_the_result_that_replaced_its_need(replacement):
    plan = delegate(
        ("a", "tech", "Try"), ("b", "billing", "Use", ["a"]), ("c", "billing", "Sum", ["b"])
    )
    script = {
        "supervisor": [plan, redo("again", "a"), "Half.", "Whole."],
        "a": [BOOM],
        "again": replacement,
        "b": [lambda seen: f"Got it: {'Mended.' in seen.text}"],
        "c": [echo],
    }
    team, model = desk(script)
    run = team.resume(team.run("Go").id)
    assert run.status == "done" and "Got it: True" in task(run, "c").result
    model.assert_finished()
    assert team.replay(run.id) is None


def test_a_delegator_that_replaces_a_need_is_told_what_is_still_skipped():
    plan = delegate(
        ("a", "tech", "Try"), ("b", "billing", "Use", ["a"]), ("c", "billing", "Sum", ["b"])
    )
    script = {"supervisor": [plan, redo("again", "a"), echo], "tech": [BOOM, "Mended."]}
    assert "Skipped earlier, and not run since: b, c." in desk(script)[0].run("Go").answer


def test_a_subtask_that_needs_the_one_that_it_replaces_does_not_keep_a_resume_from_it():
    plan = Plan([Subtask("a", "tech", "Try"), Subtask("b", "tech", "On", needs="a", replaces="a")])
    team, _ = desk({"a": [BOOM, "One."], "b": ["Two."]})
    assert team.resume(team.run("Go", plan=plan).id).answer == "Two."


@pytest.mark.parametrize(("name", "missing"), [("a", "a-2"), ("a-2", "a")])
def test_a_name_that_two_plans_used_replaces_only_one_subtask(name, missing):
    plans = [delegate(("a", "tech", "Fix")), delegate(("a", "tech", "Pay")), redo("b", name)]
    run = desk({"supervisor": [*plans, "End."], "tech": [BOOM, BOOM, "Ok."]})[0].run("Go")
    assert run.reason.startswith(f"1 subtask did not finish: {missing} (failed")


def test_a_name_means_the_delegators_own_failed_subtask_and_no_other_of_that_name():
    script = {
        "supervisor": [
            *(delegate(("lead", "tech", "Lead")), delegate(("a", "billing", "Pay"))),
            *(redo("b", "a"), "End."),
        ],
        "lead": [delegate(("a", "billing", "Dig")), "Nothing."],
        "billing": [BOOM, BOOM],
        "b": ["Paid."],
    }
    run = desk(script, tech={"delegates_to": "billing"})[0].run("Go")
    assert run.reason.startswith("1 subtask did not finish: a (") and "Dig" in run.reason


def test_a_name_that_could_mean_several_failures_goes_back_to_the_model():
    plans = [delegate(("a", "tech", f"Try {n}")) for n in range(3)]
    script = {"supervisor": [*plans, redo("b", "a"), echo], "tech": ["Ok.", BOOM, BOOM]}
    assert "could mean a-2, a-3. Name one of those ids" in desk(script)[0].run("Go").answer


def test_replacing_a_subtask_that_there_is_not_goes_back_to_the_model():
    script = {"supervisor": [delegate(("a", "tech", "Try")), redo("b", "z"), echo], "a": [BOOM]}
    assert "none of your earlier subtasks. Valid: a" in desk(script)[0].run("Go").answer


@pytest.mark.parametrize(
    ("limits", "turns", "status"), [({}, [BOOM], "failed"), ({"model_calls": 3}, [], "stopped")]
)
def test_a_partial_answer_outlives_a_resume_that_gives_none(limits, turns, status):
    script = {
        "supervisor": [delegate(("a", "tech", "Try")), "Half.", *turns, "Whole."],
        "a": [BOOM, "Fixed."],
        "billing": ["Ok."],
    }
    team, model = desk(script)
    first = team.run("Go", thread="t")
    second = team.resume(first.id, limits=limits)
    assert (second.status, second.answer) == (status, first.answer)
    team.run("invoice", thread="t")
    assert model.seen[-1].messages[2].text == first.answer
    assert team.resume(first.id, limits={"model_calls": 50}).answer == "Whole."


def test_the_next_turn_of_the_thread_knows_that_the_answer_was_incomplete():
    script = {
        "supervisor": [delegate(("a", "tech", "Try")), "Half."],
        "a": [BOOM],
        "billing": ["Ok"],
    }
    team, model = desk(script)
    run = team.run("Go", thread="t")
    team.run("invoice", thread="t")
    assert model.seen[-1].messages[2].text == run.answer


def test_the_command_exits_with_4_and_says_how_to_carry_on(retinue, provider, tmp_path):
    (tmp_path / "team.yaml").write_text("agents: [{name: tech, description: Bugs}]")
    provider.script = {
        "supervisor": [delegate(("a", "tech", "Try")), "Half.", "Whole."],
        "tech": ["", "", "", "Fixed."],
    }
    first = retinue("run", "Go", "--id", "r")
    assert first.status == 4 and "a (failed" in first.out and "retinue resume r" in first.err
    second = retinue("resume", "r")
    assert (second.status, second.out) == (0, "Whole.\n")


def test_over_a2a_a_partial_run_is_not_completed_and_a_team_that_uses_it_is_partial(tmp_path):
    script = {"supervisor": [delegate(("a", "tech", "Try")), "Half.", "Whole."], "a": [BOOM]}
    with served(desk(script, store=tmp_path)[0]) as server:
        remote = Agent("desk", "The desk", a2a=server.url, keywords="go")
        team = Team([remote], model=ScriptedModel([]))
        run = team.run("Go")
        (theirs,) = server.client.runs()
        asked = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": theirs.id}}
        task = server.http.post("/a2a", json=asked, headers={"a2a-version": "1.0"}).json()["result"]
        assert (task["status"]["state"], task["metadata"]["status"]) == (
            "TASK_STATE_FAILED",
            "partial",
        )
        assert task["artifacts"][0]["parts"][0]["text"] == theirs.answer
        assert run.status == "partial" and run.answer.count("a (failed") == 1
        assert team.resume(run.id).answer == "Whole."


def wrapping(inner, last_node):
    graph = StateGraph(MessagesState).add_sequence([("team", inner.graph), ("last", last_node)])
    agent = Agent("desk", "The desk", graph=graph.add_edge(START, "team").compile(), keywords="go")
    return Team([agent], model=ScriptedModel([]))


def test_a_team_that_fails_inside_a_graph_makes_the_run_partial_whatever_the_graph_says():
    inner, model = desk({"supervisor": [BOOM, "Mended."]})
    team = wrapping(inner, lambda _: {"messages": [("ai", "Here is your report.")]})
    run = team.run("Go")
    assert run.status == "partial" and "a team in it failed" in run.answer and "boom" in run.answer
    assert team.resume(run.id).status == "done"
    model.assert_finished()


def test_a_team_that_failed_before_its_graph_asked_something_is_still_missed():
    inner, _ = desk({"supervisor": [BOOM, "Mended."]})
    team = wrapping(inner, lambda _: {"messages": [("ai", interrupt("Title?"))]})
    run = team.resume(team.run("Go").id, "Report")
    assert run.status == "partial" and "boom" in run.answer
    assert team.resume(team.resume(run.id).id, "Report").status == "done"


def test_a_nested_team_stays_partial_when_a_checklist_sends_its_answer_back():
    script = {"supervisor": [delegate(("a", "tech", "Try")), "Rude.", "Kind.", echo], "a": [BOOM]}
    verdicts = [call("verdict", unmet=unmet) for unmet in ([{"item": 1, "why": "rude"}], [], [])]
    agents = [Agent("desk", "The desk", graph=desk(script)[0])]
    team = Team(agents, model=ScriptedModel({"checker": verdicts}))
    run = team.run("Go", plan=Plan([Subtask("desk", "desk", "Do", checklist="It is polite")]))
    assert run.status == "partial" and "a (failed" in run.reason
    run = team.resume(run.id)
    assert run.status == "done" and "Do only what is missing" in run.answer
