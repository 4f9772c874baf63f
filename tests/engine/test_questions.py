"""Questions and approvals."""

import pytest
from desk import desk, seen_by, statuses
from engines import on_both_engines

from retinue import InputError
from retinue.testing import ask_user, call, delegate, handoff

pytestmark = on_both_engines


def echo(seen):
    return f"{seen.task} heard {seen.last}"


def two_questions(**settings):
    plan = delegate(
        ("a", "billing", "1"),
        ("b", "tech", "2"),
        ("after_a", "tech", "3", ["a"]),
        ("free", "tech", "4"),
    )
    script = {
        "a": [ask_user("A?"), echo],
        "b": [ask_user("B?"), echo],
        "after_a": ["Ok"],
        "free": ["Ok"],
    }
    return desk({"supervisor": [plan, "Done."], **script}, **settings)


def test_questions_are_answered_by_id_in_part_and_each_answer_frees_its_own_work():
    team, model = two_questions(max_agents=1)
    run = team.run("Go")
    ids = {question.task: question.id for question in run.questions}
    assert statuses(run) == {
        "a": "needs_input",
        "b": "needs_input",
        "after_a": "waiting",
        "free": "done",
    }

    run = team.resume(run.id, {ids["a"]: "apples"})
    assert statuses(run) == {"a": "done", "b": "needs_input", "after_a": "done", "free": "done"}
    assert [(q.id, q.agent, q.text) for q in run.questions] == [(ids["b"], "tech", "B?")]

    run = team.resume(run.id, {ids["b"]: "bananas"})
    assert [t.result for t in run.tasks[1:3]] == ["a heard apples", "b heard bananas"]
    assert (run.status, run.questions) == ("done", [])
    model.assert_finished()


@pytest.mark.parametrize(
    ("answers", "told"),
    [
        ("bare", "by its id"),
        ({"q1": "x", "q9": "y"}, "'q9' is not an open"),
        ({"q1": " "}, "needs 1 to"),
    ],
)
def test_a_wrong_answer_is_refused_and_changes_nothing(answers, told):
    team, _ = two_questions()
    run = team.run("Go")
    with pytest.raises(InputError, match=told):
        team.resume(run.id, answers)
    assert team.get(run.id) == run


def test_another_team_object_answers_from_the_same_store(tmp_path):
    store = tmp_path / "runs.db"
    run = desk({"billing": [call("refund", order=1), ask_user("More?")]}, store=store)[0].run(
        "invoice"
    )
    later, model = desk({"billing": ["Finished."]}, store=store)
    assert later.resume(run.id, "no").usage.model_calls == 3
    assert [m.text for m in model.seen[0].messages if m.type == "tool"] == [
        "order 1 refunded",
        "no",
    ]


def test_two_questions_in_one_turn_each_get_their_own_answer():
    team, model = desk({"billing": [[ask_user("One?"), ask_user("Two?")], "Done."]})
    run = team.resume(team.run("invoice").id, {"q2": "2"})
    assert team.resume(run.id, "1").status == "done"
    assert [message.text for message in model.seen[-1].messages[-2:]] == ["1", "2"]


def paying(script, approve="pay", **settings):
    paid = []

    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    return (*desk(script, billing={"tools": [pay], "approve": approve}, **settings), paid)


@pytest.mark.parametrize(
    ("answer", "payments", "told"),
    [
        ("Yes", [50], "paid"),
        ({"decision": "yes", "arguments": {"amount": 5}}, [5], '{"amount": 5}'),
        ("no", [], "refused"),
        ("no, too much", [], "too much"),
        ('{"decision": "no", "reason": "fraud"}', [], "fraud"),
    ],
)
def test_an_approval_two_levels_down_runs_only_the_approved_call_once(answer, payments, told):
    script = {
        "tech": [delegate(("a", "billing", "Pay")), "Ok"],
        "billing": [call("pay", amount=50), "Ok"],
    }
    team, model, paid = paying(
        {"supervisor": [delegate(("lead", "tech", "Lead")), "Done."], **script},
        tech={"delegates_to": "billing"},
    )
    run = team.run("Go")
    (question,) = run.questions
    assert (question.kind, question.tool, question.arguments, paid) == (
        "approval",
        "pay",
        {"amount": 50},
        [],
    )
    assert team.resume(run.id, {question.id: answer}).status == "done"
    assert paid == payments and told in seen_by(model, "billing")[-1].last


@pytest.mark.parametrize("answer", ["maybe", "yes, but only half", {"decision": "yes", "args": {}}])
def test_an_unclear_approval_approves_nothing(answer):
    team, _, paid = paying({"billing": [call("pay", amount=50)]})
    run = team.run("invoice")
    with pytest.raises(InputError, match="takes yes, no"):
        team.resume(run.id, {"q1": answer})
    assert paid == []


@pytest.mark.parametrize(
    "rule", ["amount > 1000", lambda arguments: int(arguments["amount"]) > 1000]
)
def test_a_rule_asks_only_about_some_calls_and_never_about_one_that_could_not_run(rule):
    turn = [call("pay", amount=1000), call("pay", amount="1001"), call("pay", amount="lots")]
    team, _, paid = paying({"billing": [turn]}, approve={"pay": rule})
    asked = [question.arguments["amount"] for question in team.run("invoice").questions]
    assert (paid, asked) == ([1000], [1001])


def test_the_supervisors_plan_can_need_approval():
    script = {"supervisor": [delegate(("a", "tech", "Fix")), "Done."], "tech": ["Ok"]}
    team, _ = desk(script, supervisor={"approve": ["delegate"]})
    run = team.run("Go")
    assert (statuses(run), run.questions[0].arguments["subtasks"][0]["task"]) == ({}, "Fix")
    assert statuses(team.resume(run.id, "yes")) == {"a": "done"}


def test_several_handoffs_are_a_plan_and_need_its_approval_too():
    script = {"supervisor": [[handoff("tech", "Fix"), handoff("billing", "Pay")]]}
    run = desk(script, supervisor={"approve": "delegate"})[0].run("Go")
    assert (statuses(run), [question.tool for question in run.questions]) == ({}, ["handoff"] * 2)


def test_a_rule_sees_the_arguments_as_the_tool_would():
    def wipe(force: bool = False) -> str:
        return "wiped"

    turn = [call("wipe", force="yes"), call("wipe")]
    team, _ = desk(
        {"billing": [turn]}, billing={"tools": [wipe], "approve": {"wipe": "force == true"}}
    )
    assert [question.arguments for question in team.run("invoice").questions] == [{"force": True}]


def test_a_handoff_does_not_go_ahead_beside_a_refused_call():
    team, model, _ = paying(
        {"billing": [[call("pay", amount=1), handoff("tech", "Paid")], "Not paid."]}
    )
    assert team.resume(team.run("invoice").id, "no").answer == "Not paid."
    assert model.seen[-1].last.startswith("Not made")


@pytest.mark.parametrize(
    ("question", "sent_back"),
    [
        ("How much do you owe?", True),
        ("About that invoice: how much do I owe", True),
        ("Which invoice?", False),
        ("Do you owe?", False),
        ("How much do you think you owe?", False),
    ],
)
def test_the_users_own_question_is_sent_back_once_and_then_asked(question, sent_back):
    team, model = desk([ask_user(question), ask_user(question)])
    run = team.run("About that invoice: how much do I owe?")
    assert (run.questions[0].text, len(model.seen)) == (question, 1 + sent_back)
