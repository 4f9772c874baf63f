"""What a lead and its subtasks know of each other: talk, the last turns, and a plan's approval."""

import asyncio

import pytest
from desk import after, desk, seen_by, setting, statuses, task
from engines import on_both_engines

from retinue.testing import call, delegate

LEAD = {"tools": "add_agent, talk, write_file"}
CREATE = call(
    "add_agent", name="poet", description="Rhymes", instructions="Rhyme.\n2. x", tools=["talk"]
)
PLAN = delegate(("a", "poet", "Write the verse"), ("b", "tech", "Set the type"))
FIVE_TURNS = {"turns": 5}


def refunds(first, last):
    return [call("refund", order=number) for number in range(first, last)]


@on_both_engines
@pytest.mark.parametrize("reply", ["Sonnets.", call("talk", to="a", message="Sonnets.")])
async def test_a_created_agent_knows_its_siblings_and_the_lead_wakes_to_answer(reply):
    answered = asyncio.Event()
    script = {
        "supervisor": [CREATE, PLAN, reply, "Done."],
        "a": [call("talk", to="root", message="Which form?"), setting(answered, "A")],
        "b": [after(answered, "B")],
    }
    team, model = desk(script, supervisor=LEAD)
    run = await team.arun("Go")
    first, second = seen_by(model, "a")
    assert "- b (tech): Set the type" in first.text and "- root (supervisor)" in first.text
    assert second.last == "supervisor replies: Sonnets." and run.answer == "Done."
    assert "Which form?\n(You have replied: Sonnets.)" in model.seen[-1].last
    assert run.usage.model_calls == 7 and await asyncio.to_thread(team.replay, run.id) is None


@on_both_engines
@pytest.mark.parametrize("last_turn", ["Unfinished: 4 of 6.", call("refund", order=4)])
def test_a_subtask_is_warned_in_time_and_its_lead_continues_it(last_turn):
    more = delegate({"id": "more", "agent": "billing", "task": "Go on", "replaces": ["a"]})
    script = {
        "supervisor": [delegate(("a", "billing", "Refund six")), more, "Done."],
        "a": [*refunds(0, 4), last_turn],
        "more": [*refunds(5, 7), "All six."],
    }
    team, model = desk(script, limits=FIVE_TURNS)
    run = team.run("Go")
    assert ["2 turns left" in seen.last for seen in seen_by(model, "a")] == [0, 0, 0, 1, 0]
    assert statuses(run) == {"a": "stopped", "more": "done"} and run.status == "done"
    assert "goes on where it stopped" in seen_by(model, "root")[1].last
    assert "order 0 refunded" in seen_by(model, "more")[0].text and team.replay(run.id) is None


def test_a_report_of_unfinished_work_is_no_success_and_a_resume_gives_new_turns():
    script = {
        "supervisor": [delegate(("a", "billing", "Refund six")), "Half.", "Whole."],
        "a": [*refunds(0, 4), "**Unfinished:** 4 of 6.", *refunds(4, 6), "All six."],
    }
    team, _ = desk(script, limits=FIVE_TURNS)
    run = team.run("Go")
    assert (run.status, task(run, "a").result) == ("partial", "**Unfinished:** 4 of 6.")
    assert team.resume(run.id).answer == "Whole."


def test_a_plan_is_approved_as_a_person_reads_it():
    second = {"id": "b", "agent": "Tech", "task": "Set it", "needs": ["a"], "checklist": ["Fits"]}
    plan = delegate(("a", "poet", "Write"), second)
    script = {"supervisor": [delegate(("a", "nobody", "Write")), [CREATE, plan]]}
    team, _ = desk(script, supervisor=LEAD | {"approve": "delegate"})
    (question,) = team.run("Go").questions
    assert question.text.splitlines() == [
        "Approve this plan?",
        "1. a (poet): Write",
        "2. b (tech, after a): Set it",
        "   Done when: Fits",
        "",
        "+ poet: Rhymes",
        "   Instructions: Rhyme.",
        "      | 2. x",
        "   Tools: talk",
    ]


def test_a_subtask_can_call_its_lead_just_that():
    script = {
        "supervisor": [delegate(("a", "tech", "Set it")), "Bold.", "Done."],
        "a": [call("talk", to="lead", message="Which type?"), "A"],
    }
    team, model = desk(script, tech={"tools": "talk"})
    team.run("Go")
    assert seen_by(model, "a")[1].last == "supervisor replies: Bold."
