"""Passing a task on."""

import asyncio
import itertools

import pytest
from desk import desk, seen_by, statuses, task
from engines import on_both_engines

from retinue import Agent, Team
from retinue.cluster import coordinator
from retinue.testing import ScriptedModel, call, delegate, handoff
from retinue.workers import activities

pytestmark = on_both_engines


def test_a_handoff_carries_the_note_and_findings_but_no_transcript():
    script = {
        "billing": [call("refund", order=7), handoff("tech", "Now fix it")],
        "tech": ["Fixed."],
    }
    team, model = desk(script, billing={"instructions": "BILLING-RULES"})
    run = team.run("The invoice page is blank")
    assert (run.answer, run.tasks[0].agent, run.route.agent) == ("Fixed.", "tech", "billing")
    seen = model.seen[-1]
    assert [message.type for message in seen.messages] == ["system", "human"]
    assert "Now fix it" in seen.last and "order 7 refunded" in seen.last
    assert "BILLING-RULES" not in seen.text


@pytest.mark.parametrize(
    ("keep", "passed"),
    [("note", "Over to you"), (lambda note, findings: f"{len(findings)} finding", "1 finding")],
)
def test_a_filter_decides_what_goes_along(keep, passed):
    script = {"billing": [call("refund", order=7), handoff("tech", "Over to you")], "tech": ["Ok."]}
    team, model = desk(script, billing={"handoff_filter": keep})
    team.run("invoice")
    assert model.seen[-1].last == f"invoice\n\nFrom billing: {passed}"


def test_tools_called_beside_a_handoff_run_first():
    team, model = desk({"billing": [[handoff("tech"), call("refund", order=1)]], "tech": ["Ok."]})
    team.run("invoice")
    assert "order 1 refunded" in model.seen[-1].last


def test_a_task_given_back_is_routed_by_the_model_not_by_the_same_rule():
    script = {
        "billing": [handoff("Supervisor", "Not mine")],
        "supervisor": [handoff("tech")],
        "tech": ["Ok."],
    }
    team, model = desk(script)
    assert team.run("invoice").answer == "Ok."
    assert "From billing: Not mine" in seen_by(model, "supervisor")[0].last


def test_a_task_can_come_back_once():
    team, _ = desk({"billing": [handoff("tech"), "Done."], "tech": [handoff("billing")]})
    assert team.run("invoice").answer == "Done."


@pytest.mark.parametrize("size", [2, 3, 6, 12])
def test_a_loop_of_handoffs_stops_within_eight_calls(size):
    names = [f"a{n}" for n in range(size)]
    following = dict(itertools.pairwise(["supervisor", *names, names[0]]))
    model = ScriptedModel(lambda seen: handoff(following[seen.agent], f"{seen.agent} looked"))
    run = Team([Agent(name, "x") for name in names], model=model).run("Help")
    assert run.status == "stopped" and "loop of handoffs" in run.reason
    assert run.usage.model_calls <= 8
    assert "a0 looked" in run.answer


def test_several_handoffs_from_the_supervisor_are_parallel_subtasks():
    both = [handoff("billing", "Refund"), handoff("tech", "Fix")]
    team, model = desk({"supervisor": [both, "Both done."], "billing": ["B"], "tech": ["T"]})
    run = team.run("Two things")
    assert (run.route, statuses(run)) == (None, {"billing": "done", "tech": "done"})
    assert [m.text for m in model.seen[-1].messages[-2:]] == [
        "[billing] billing: done\nB",
        "[tech] tech: done\nT",
    ]


def test_of_several_handoffs_from_a_specialist_one_wins_and_the_rest_are_told():
    turn = [handoff("nobody"), handoff("tech", "first"), handoff("care", "second")]
    team, model = desk({"billing": [turn], "tech": ["Ok."]}, more=[Agent("care", "Complaints")])
    run = team.run("invoice")
    results = [event.result for event in team.events(run.id) if event.type == "tool_finished"]
    assert len(results) == 3 and "went to tech" in results[2]
    assert "For care, who was not called: second" in model.seen[-1].last


def test_hands_off_to_narrows_the_choice():
    team, model = desk(
        {"billing": [handoff("tech"), "Myself, then."]}, billing={"hands_off_to": []}
    )
    assert team.run("invoice").answer == "Myself, then."
    assert model.seen[0].tools["handoff"]["properties"]["agent"]["enum"] == ["supervisor"]
    assert "cannot pass work to tech" in model.seen[1].last


def test_a_subtask_hands_off_only_within_its_delegators_reach():
    script = {
        "billing": [delegate(("a", "tech", "Look")), "Done."],
        "tech": [handoff("admin"), handoff("care")],
        "care": ["Looked."],
    }
    more = [Agent("admin", "Everything"), Agent("care", "Complaints")]
    team, model = desk(script, billing={"delegates_to": "tech", "hands_off_to": "care"}, more=more)
    run = team.run("invoice")
    assert "cannot pass work to admin" in seen_by(model, "tech")[1].last
    assert (task(run, "a").agent, task(run, "a").result) == ("care", "Looked.")


def test_a_subtask_given_back_fails_with_its_note():
    script = {
        "supervisor": [delegate(("a", "tech", "Sue")), "Sorry."],
        "tech": [handoff("supervisor", "No lawyer")],
    }
    team, model = desk(script)
    assert statuses(team.run("Help")) == {"a": "failed"}
    assert "tech gave it back: No lawyer" in model.seen[-1].last


def test_a_part_of_a_split_request_is_not_handed_to_whoever_has_another_part():
    split = [handoff("billing"), handoff("tech")]
    script = {
        "supervisor": [split, "Both."],
        "billing": [handoff("tech"), "Paid."],
        "tech": ["Up."],
    }
    team, model = desk(script)
    assert statuses(team.run("Two things")) == {"billing": "done", "tech": "done"}
    assert "tech is already doing its part" in seen_by(model, "billing")[-1].last


def test_a_worker_that_takes_a_task_just_handed_to_it_is_not_disturbed(monkeypatch):
    def lingering(advance, seconds):
        async def slowly(session, *more):
            await advance(session, *more)
            await session.journal.commit()
            await asyncio.sleep(seconds)

        return slowly

    async def fix(_):
        await asyncio.sleep(0.6)
        return "Ok."

    async def late(*arguments, take=activities.Activities._advance):
        await asyncio.sleep(0.3)
        return await take(*arguments)

    monkeypatch.setattr(activities.Activities, "_advance", late)
    monkeypatch.setattr(activities, "advance", lingering(activities.advance, 0.3))
    monkeypatch.setattr(coordinator, "advance", lingering(coordinator.advance, 0.6))
    script = {"billing": [handoff("supervisor")], "supervisor": [handoff("tech")], "tech": [fix]}
    assert desk(script)[0].run("invoice").answer == "Ok."
