"""Who gets a request: rules, the supervisor's model, or the fallback."""

import pytest
from desk import desk, seen_by
from engines import on_both_engines, only_in_process

from retinue import Agent
from retinue.testing import ask_user, call, delegate, handoff

pytestmark = on_both_engines


def test_one_matching_rule_routes_with_no_supervisor_call():
    team, model = desk({"billing": [call("refund", order=42), "Refunded."]})
    run = team.run("My INVOICE is wrong")
    assert (run.status, run.answer) == ("done", "Refunded.")
    assert run.route.model_dump() == {"agent": "billing", "by": "rule"}
    assert run.usage.model_calls == 2
    assert model.seen[1].last == "order 42 refunded"


def test_two_matching_rules_go_to_the_model():
    team, _ = desk({"supervisor": [handoff("tech")], "tech": ["Fixed."]})
    assert team.run("The invoice page makes it crash").route.by == "model"


def test_a_specialists_answer_reaches_the_user_unchanged():
    answer = "  Exactly *this*,\nwith spaces. "
    team, model = desk({"supervisor": [handoff("tech")], "tech": [answer]})
    assert team.run("Help").answer == answer
    assert len(seen_by(model, "supervisor")) == 1


def test_the_supervisor_can_answer_itself():
    run = desk({"supervisor": ["Hello!"]})[0].run("Hi")
    assert (run.answer, run.route, run.tasks[0].agent) == ("Hello!", None, "supervisor")


@pytest.mark.parametrize(
    "written", ["Customer Care", "customer-care", '"CUSTOMER_CARE"', " `customercare` "]
)
def test_a_name_is_forgiven_its_case_spacing_and_quotes(written):
    script = {"supervisor": [handoff(written)], "customer care": ["Hi."]}
    team, _ = desk(script, more=[Agent("customer care", "Complaints")])
    assert team.run("Help").route.agent == "customer care"


def test_an_unknown_name_is_answered_with_the_valid_ones():
    team, model = desk({"supervisor": [handoff("bill"), handoff("billing")], "billing": ["Ok."]})
    assert team.run("Help").route.agent == "billing"
    assert "Valid: billing, tech" in model.seen[1].last
    assert model.seen[0].tools["handoff"]["properties"]["agent"]["enum"] == ["billing", "tech"]


@pytest.mark.parametrize(
    "bad", [handoff("legal"), delegate(("a", "legal", "x")), "", call("handoff")]
)
def test_after_two_corrections_the_user_is_asked(bad):
    team, model = desk({"supervisor": [bad] * 3})
    run = team.run("Sue them")
    assert (run.status, run.route) == ("needs_input", None)
    assert "billing: Invoices and refunds" in run.questions[0].text
    model.assert_finished()


@pytest.mark.parametrize(("answer", "by"), [("Billing", "fallback"), ("about an invoice", "rule")])
def test_a_clarification_that_settles_it_needs_no_model(answer, by):
    team, model = desk({"supervisor": [handoff("legal")] * 3, "billing": ["Ok."]})
    run = team.resume(team.run("Sort it out").id, answer)
    assert (run.route.agent, run.route.by) == ("billing", by)
    assert answer in model.seen[-1].text


def test_any_other_clarification_goes_to_the_model_with_fresh_corrections():
    turns = [*[handoff("legal")] * 4, handoff("tech")]
    team, model = desk({"supervisor": turns, "tech": ["Ok."]})
    assert team.resume(team.run("Sort it out").id, "the screen is blank").route.agent == "tech"
    assert "the screen is blank" in model.seen[3].last


def test_the_fallback_can_be_a_generalist():
    team, _ = desk({"supervisor": [handoff("legal")] * 3, "tech": ["I'll try."]}, fallback="Tech")
    assert team.run("Sue them").route.model_dump() == {"agent": "tech", "by": "fallback"}


def test_a_specialist_sees_what_the_user_said_but_no_routing_chatter():
    turns = [handoff("nobody"), ask_user("Which order?"), handoff("billing", "Refund it")]
    team, model = desk(
        {"supervisor": turns, "billing": ["Ok."]}, billing={"instructions": "Be {brief}."}
    )
    team.resume(team.run("I paid twice").id, "Order 42")
    system, opening = model.seen[-1].messages
    assert "Be {brief}." in system.text
    assert all(said in opening.text for said in ("I paid twice", "Order 42", "Refund it"))
    assert "nobody" not in model.seen[-1].text


@only_in_process("500 queues are too many for one test")
def test_a_large_team_gets_a_shortlist_and_can_reach_the_rest():
    many = [Agent(f"desk {n}", f"Questions about product{n}") for n in range(500)]
    turns = [call("find_agents", query="product77"), handoff("desk 499")]
    team, model = desk({"supervisor": turns, "desk 499": ["Here."]}, more=many)
    assert team.run("My product321 is late").route.agent == "desk 499"
    first, second, specialist = model.seen
    assert "desk 321" in first.text
    assert second.last.startswith("- desk 77:")
    assert max(len(seen.text) + len(str(seen.tools)) for seen in (first, specialist)) < 3000


def test_a_thread_remembers_its_earlier_runs_and_no_others():
    team, model = desk({"billing": [ask_user("Which?"), "It was $30.", "Elsewhere.", "Sent."]})
    team.resume(team.run("What was my invoice?", thread="ana").id, "March")
    team.run("Another invoice", thread="bo")
    team.run("Email me that invoice", thread="ana")
    _, request, answer, now = model.seen[-1].messages
    assert "What was my invoice?" in request.text and "March" in request.text
    assert (answer.text, now.text) == ("It was $30.", "Email me that invoice")
