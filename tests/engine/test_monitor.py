"""Tasks that get nowhere, and claims that are not true."""

import itertools

import pytest
from desk import desk, seen_by, statuses, task
from engines import on_both_engines
from pydantic import BaseModel

from retinue import Plan, Subtask
from retinue.testing import call, delegate

pytestmark = on_both_engines


def test_a_repeated_call_is_warned_of_and_stopped_by_the_fifth():
    team, model = desk({"billing": lambda _: call("refund", order=1)})
    run = team.run("invoice")
    assert (run.status, len(model.seen)) == ("stopped", 5)
    assert "repeated" in run.reason and "same refund call 3 times" in model.seen[3].last


def test_a_repeated_call_whose_result_changes_is_progress():
    ticks = itertools.count()

    def poll() -> int:
        return next(ticks)

    team, _ = desk({"billing": [*[call("poll")] * 10, "Ready."]}, billing={"tools": [poll]})
    assert team.run("invoice").status == "done"


def test_the_same_plan_again_and_again_is_stopped():
    team, _ = desk({"supervisor": lambda _: delegate(("a", "tech", "x")), "tech": lambda _: "Same"})
    run = team.run("Go")
    assert (run.status, len(statuses(run))) == ("stopped", 5)


def test_a_stall_of_ever_new_mistakes_ends():
    team, model = desk({"billing": lambda seen: call(f"tool_{len(seen.messages)}")})
    run = team.run("invoice")
    assert (run.status, len(model.seen)) == ("stopped", 8) and "stalled" in run.reason


def test_delegation_in_a_circle_is_refused_and_then_stopped():
    script = {
        "supervisor": [delegate(("a", "tech", "Solve it")), "No luck."],
        "tech": [delegate(("b", "billing", "You try")), "No luck."],
        "billing": lambda _: delegate(("c", "tech", "solve  it")),
    }
    team, model = desk(script, billing={"delegates_to": "all"}, tech={"delegates_to": "all"})
    assert statuses(team.run("Go")) == {"a": "done", "b": "stopped"}
    assert "circle" in seen_by(model, "billing")[1].last


def checked(script, *checklist):
    team, model = desk(script)
    plan = Plan([Subtask("a", "billing", "Refund order 1", checklist=checklist)])
    return task(team.run("Go", plan=plan), "a"), model


def test_a_claim_is_checked_against_the_recorded_calls_with_no_model():
    turns = ["I refunded it.", call("refund", order=1), "Refunded now."]
    done, model = checked({"billing": turns}, "The refund tool was called")
    assert (done.status, done.result) == ("done", "Refunded now.")
    assert "no call of refund has succeeded" in model.seen[1].last


@pytest.mark.parametrize("item", ["Call refund", "report.md exists"])
def test_an_item_that_stays_unmet_fails_the_task_by_name(item):
    failed, model = checked({"billing": lambda _: "All done, honestly."}, item)
    assert (failed.status, len(model.seen)) == ("failed", 3)
    assert item in failed.error


def test_a_model_judges_what_code_cannot_and_sees_the_evidence():
    verdicts = [
        call("verdict", unmet=[{"item": 1, "why": "no apology"}]),
        call("verdict", unmet=[]),
    ]
    turns = [call("refund", order=1), "Refunded.", "Sorry! Refunded."]
    done, model = checked(
        {"billing": turns, "checker": verdicts}, "Use refund", "The reply apologises"
    )
    assert done.result == "Sorry! Refunded."
    case = seen_by(model, "checker")[0].last
    assert "order 1 refunded" in case and case.endswith("1. The reply apologises")
    assert "no apology" in seen_by(model, "billing")[-1].last


def test_a_checker_that_gives_no_verdict_passes_nothing():
    failed, _ = checked(lambda _: "Looks fine.", "The reply apologises")
    assert failed.status == "failed" and "no verdict" in failed.error


class Total(BaseModel):
    amount: float


def test_a_typed_result_is_corrected_by_its_model():
    turns = ["Thirty", '{"amount": "lots"}', '```json\n{"amount": 30}\n```']
    team, model = desk({"billing": turns}, billing={"result_type": Total})
    run = team.run("invoice")
    assert (run.data, run.answer) == ({"amount": 30.0}, '{"amount": 30}')
    assert (
        '"amount"' in model.seen[0].last
        and "amount: Input should be a valid number" in model.seen[2].last
    )


def test_a_subtasks_result_type_holds_after_a_restart(tmp_path):
    plan = Plan([Subtask("a", "billing", "Add", result_type=Total)])
    run = desk({"billing": [call("ask_user", question="Which?")]}, store=tmp_path)[0].run(
        "Go", plan=plan
    )
    run = desk({"billing": lambda _: "Thirty"}, store=tmp_path)[0].resume(run.id, "All")
    assert run.status == "failed" and "not a valid Total" in run.reason


def test_a_call_repeated_between_new_ones_is_progress():
    turns = [
        turn for n in range(1, 8) for turn in (call("refund", order=n), call("refund", order=0))
    ]
    assert desk({"billing": [*turns, "Done."]})[0].run("invoice").status == "done"


@pytest.mark.parametrize(
    "item",
    ["The agent doesn't call refund", "Avoid using refund", "Write a paragraph about Node.js"],
)
@pytest.mark.parametrize("verdict", ["All items are met.", '{"unmet": []}'])
def test_what_only_looks_like_a_call_or_a_file_goes_to_the_checker(item, verdict):
    assert checked({"billing": ["Done."], "checker": [verdict]}, item)[0].status == "done"
