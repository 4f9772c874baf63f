"""A verdict needs real choices, from a majority of those who were asked."""

import pytest
from desk import desk, seen_by, task
from engines import on_both_engines

from retinue import Agent, Plan, Team
from retinue.engine.steps.votes import choice_in
from retinue.testing import ScriptedModel, call


def poll(script, settle="vote"):
    model = ScriptedModel(script)
    team = Team([Agent(name, "Expert") for name in [*"abcd", "judge"]], model=model)
    voters = [name for name in script if name != "judge"]
    return team, team.run("Decide", plan=Plan.poll("Shall we sign?", voters, settle=settle)), model


@pytest.mark.parametrize(
    "first",
    [
        *("## Answer", "**My verdict:**", "Here is my assessment:", "Here is my view.", "```json"),
        *("Shall we sign?", "**Shall we sign**", "Verdict", "Contract review", "The Acme deal"),
        *("Sure!", "---", "{", "Answer:", "Analysis of the terms", "After careful thought"),
    ],
)
def test_a_heading_a_label_or_a_preamble_is_no_choice(first):
    assert choice_in(f"{first}\nThe terms are bad, so we walk away.", "Shall we sign?") is None


@pytest.mark.parametrize("question", ["Shall we sign?", "Which database?", "MySQL or Postgres?"])
@pytest.mark.parametrize(
    "first",
    [
        *("**Risks**", "__Risiken__", "*Pros and cons*", "**1. Costs**", "**What we must weigh**"),
        *("**Risks:** many", "**Risks**: many", "Risks\n-----", "<h2>Risks</h2>"),
    ],
)
def test_a_heading_in_any_markup_is_no_choice(question, first):
    assert choice_in(f"{first}\nThere are several, and they are large.", question) is None


@pytest.mark.parametrize("vote", ["Datenbanken\nAnswer: MySQL", "Mi respuesta\nMySQL", "Pick\nNo."])
def test_a_plain_first_line_is_no_choice_when_the_answer_lies_below_it(vote):
    assert choice_in(vote, "Which database?") is None


@pytest.mark.parametrize(
    ("question", "vote", "choice"),
    [
        ("Shall we sign?", "**Yes**\nGood terms", "Yes"),
        ("Shall we sign?", "Answer: Yes", "Yes"),
        ("Shall we sign?", "**My verdict:** No\nBad terms", "No"),
        ("Shall we sign?", "Sign it\nGood terms", "Sign it"),
        ("Shall we sign?", "Do not sign\nBad terms", "Do not sign"),
        ("Shall we sign?", "Answer: Next year\nNo hurry", "Next year"),
        ("Shall we sign?", "**Sign it**\nGood terms", "Sign it"),
        ("Shall we sign?", "**Do not sign**\nBad terms", "Do not sign"),
        ("MySQL or Postgres?", "**Postgres**\nIt is sound", "Postgres"),
        ("Which database?", "**Postgres**", "Postgres"),
        ("Which database?", "**Answer: Postgres**\nIt is sound", "Postgres"),
        ("How much?", "**$1,200**\nThe sum of both", "$1,200"),
        ("Approve or review?", "Review\nIt is odd", "Review"),
        ("Which city?", "New York\nIt is large", "New York"),
        ("How much?", "-3.5\nA loss", "-3.5"),
        ("Which ticket?", "#42", "#42"),
    ],
)
def test_a_choice_is_read_without_its_markup_or_label(question, vote, choice):
    assert choice_in(vote, question) == choice


@on_both_engines
def test_opposite_votes_under_one_heading_go_back_to_their_voters():
    votes = {"a": "**Yes**", "b": "Answer: No", "c": "No"}
    _, run, model = poll({name: [f"## Answer\n{vote}", vote] for name, vote in votes.items()})
    assert (run.data["answer"], run.data["by"], list(run.data["dissent"])) == ("No", "vote", ["a"])
    assert "its first line is no choice: ## Answer" in seen_by(model, "a")[1].last


@on_both_engines
def test_a_voter_that_never_chooses_fails_and_the_rest_are_no_agreement():
    _, run, model = poll({"a": ["Yes"], "b": ["Yes"], "c": lambda _: "## Answer\nYes"})
    assert (task(run, "c").status, len(seen_by(model, "c"))) == ("failed", 3)
    assert (run.data["by"], list(run.data["unanswered"])) == ("vote", ["c"])
    assert task(run, "verdict").result == "Yes\n\nSettled by vote.\nDid not answer: c."


@on_both_engines
@pytest.mark.parametrize(
    ("votes", "settle", "asked"),
    [
        (["Yes", ValueError(), ValueError()], "vote", "Only 1 of 3 agents answered"),
        (["Yes", "Yes", ValueError()], "ask", "Only 2 of 3 agents answered"),
        (["Yes", "Yes", "No", "Later"], "vote", "The vote has no majority"),
    ],
)
def test_without_a_majority_of_those_asked_the_user_decides(votes, settle, asked):
    team, run, _ = poll({name: [vote] for name, vote in zip("abcd", votes, strict=False)}, settle)
    assert run.status == "needs_input" and run.questions[0].text.startswith(asked)
    verdict = task(team.resume(run.id, "1"), "verdict")
    assert (verdict.data["answer"], verdict.data["by"]) == ("Yes", "user")
    assert ("Did not answer: " in verdict.result) == (len(votes) == 3)


@on_both_engines
@pytest.mark.parametrize("cancelled_first", [False, True])
def test_a_pick_means_what_the_question_showed_though_more_votes_come_in(cancelled_first):
    team, run, _ = poll({"a": ["Yes"], "b": [ValueError(), "No"], "c": [ValueError(), "No"]})
    assert "1. Yes (a)" in run.questions[0].text
    if cancelled_first:
        team.cancel(run.id)
    team.resume(run.id, "1")
    run = team.resume(run.id)
    assert (run.status, run.data["answer"], run.data["by"]) == ("done", "Yes", "user")
    assert list(run.data["dissent"]) == ["b", "c"]


def test_the_users_ruling_stands_when_the_missing_voters_agree_with_the_rest():
    team, run, _ = poll({"a": ["Yes"], "b": [ValueError(), "Yes"]})
    team.resume(run.id, "No")
    assert team.resume(run.id).data["answer"] == "No"


@on_both_engines
def test_a_judge_is_told_who_did_not_answer_and_must_choose_too():
    script = {
        "a": ["Yes"],
        "b": [ValueError()],
        "c": [ValueError()],
        "judge": ["Ruling:\nNo", "No"],
    }
    _, run, model = poll(script, "judge")
    case, verdict = seen_by(model, "judge")[0].last, task(run, "verdict")
    assert "b did not answer (failed)" in case and "c did not answer (failed)" in case
    assert verdict.data["answer"] == "No" and verdict.result.endswith("Did not answer: b, c.")


@on_both_engines
def test_a_consultation_needs_a_majority_too():
    turns = [call("consult", question="Refund?", agents=["tech", "care", "care"]), "No refund."]
    script = {"billing": turns, "tech": ["## Answer\nYes", "Yes"], "care": lambda _: ValueError()}
    team, model = desk(
        script, billing={"tools": "consult", "delegates_to": "all"}, more=[Agent("care", "Care")]
    )
    run = team.run("invoice")
    assert "1. Yes (tech)\nDid not answer: care, care." in run.questions[0].text
    team.resume(run.id, "No")
    assert "No\n\nSettled by user." in model.seen[-1].last
