"""What Retinue promises holds in each way of running a team."""

import pytest
from desk import desk
from ways import in_every_way

from retinue import Caller, InputError
from retinue.testing import call, delegate, handoff


def echo(seen):
    return seen.last


def paying(script, approve="pay"):
    paid = []

    def pay(amount: int, currency: str = "USD", dry_run: bool = False) -> str:
        paid.append((amount, currency, dry_run))
        return "paid"

    billing = {"tools": [pay], "approve": approve, "delegates_to": "all"}
    return desk(script, billing=billing, tech={"tools": [pay]})[0], paid


@in_every_way()
def test_a_call_that_a_rule_covers_waits_and_runs_as_it_was_approved(way):
    turns = [call("pay", amount=5), call("pay", amount="5000", currency="JPY", dry_run=True), "Ok."]
    team, paid = paying({"billing": turns}, {"pay": "currency == JPY and amount > 1000"})
    team = way(team)
    run = team.run("invoice")
    assert paid == [(5, "USD", False)]
    assert run.questions[0].arguments == {"amount": 5000, "currency": "JPY", "dry_run": True}
    assert team.resume(run.id, {"decision": "yes", "arguments": {"amount": 4000}}).answer == "Ok."
    assert paid[1:] == [(4000, "JPY", True)]


@in_every_way()
def test_a_refused_call_stays_refused_for_an_agent_that_needs_no_approval(way):
    script = {
        "billing": [call("pay", amount=50), handoff("tech")],
        "tech": [call("pay", currency="USD", amount="50"), echo],
    }
    team, paid = paying(script)
    team = way(team)
    run = team.resume(team.run("invoice").id, "no, not today")
    assert (run.answer, paid) == ("The user refused this call earlier in the run. not today", [])


@in_every_way()
def test_a_tool_knows_the_user(way):
    def whoami(caller: Caller) -> str:
        return str(caller.user)

    team = way(desk({"billing": [call("whoami"), echo] * 2}, billing={"tools": [whoami]})[0])
    assert [team.run("invoice", user=user).answer for user in ("alice", None)] == ["alice", "None"]


@in_every_way()
def test_a_memory_reaches_only_its_user(way, encoder):
    recall = [call("recall", query="tea"), echo]
    turns = [call("remember", text="Alice likes tea"), "Noted.", *recall * 3]
    team = way(desk({"billing": turns}, billing={"tools": "remember, recall"})[0])
    team.run("invoice", user="alice")
    assert team.run("invoice", user="bob").answer == "Nothing was found."
    assert team.run("invoice").answer == "Nothing was found."
    assert team.run("invoice", user="alice").answer.endswith("Alice likes tea")


@in_every_way()
@pytest.mark.parametrize("stranger", ["bob", None])
def test_a_thread_belongs_to_its_first_user(way, stranger):
    team, model = desk({"billing": ["First.", "Second."]})
    team = way(team)
    team.run("invoice from Alice", user="alice", thread="t")
    with pytest.raises(InputError, match="belongs to another user"):
        team.run("invoice from a stranger", user=stranger, thread="t")
    assert team.run("invoice again", user="alice", thread="t").answer == "Second."
    assert "from Alice" in model.seen[-1].text and "stranger" not in model.seen[-1].text


def with_a_failure(*again):
    script = {
        "supervisor": [
            delegate(("a", "billing", "Pay it"), ("b", "tech", "Fix it")),
            "Half.",
            *again[1:],
        ],
        "billing": [call("pay", amount=1), "Paid."],
        "tech": [ValueError("boom"), *again[:1]],
    }
    return paying(script, approve=())


@in_every_way()
def test_a_failed_subtask_shows_in_the_status_and_at_the_end_of_the_answer(way):
    run = way(with_a_failure()[0]).run("Both things")
    assert run.status == "partial"
    assert run.answer == f"Half.\n\nThis answer is incomplete. {run.reason}"
    assert run.reason.endswith('b (failed: ScriptedModel failed: boom), which was "Fix it"')


@in_every_way(but="checkpointer")  # there, the user asks again
def test_resuming_a_partial_run_redoes_only_what_is_missing(way):
    team, paid = with_a_failure("Fixed.", lambda seen: f"Whole: {'Fixed.' in seen.last}")
    team = way(team)
    run = team.resume(team.run("Both things").id)
    assert (run.status, run.answer, len(paid)) == ("done", "Whole: True", 1)


@in_every_way(but="checkpointer")
def test_resuming_a_failed_run_repeats_no_approved_call(way):
    team, paid = paying({"billing": [call("pay", amount=1), ValueError("boom"), "Paid."]})
    team = way(team)
    run = team.resume(team.run("invoice").id, "yes")
    assert run.status == "failed"
    assert (team.resume(run.id).answer, len(paid)) == ("Paid.", 1)


FILES = {"tools": "read_file, write_file"}


@in_every_way()
def test_a_file_that_one_turn_wrote_is_there_on_the_next(way):
    turns = [
        call("write_file", path="a.md", content="kept"),
        "Ok.",
        call("read_file", path="a.md"),
        echo,
    ]
    team = way(desk({"billing": turns}, billing=FILES)[0])
    team.run("invoice", thread="t")
    assert team.run("invoice", thread="t").answer == "kept"


@in_every_way(but="checkpointer")  # a graph's input is messages
def test_an_attached_file_arrives_and_a_written_one_comes_back(way, tmp_path):
    def report(seen):
        return call("write_file", path="report.md", content=f"About {seen.last}")

    (tmp_path / "in.txt").write_text("the figures")
    team = way(
        desk({"billing": [call("read_file", path="in.txt"), report, "Ok."]}, billing=FILES)[0]
    )
    run = team.run("invoice", files=[tmp_path / "in.txt"])
    assert [file.path for file in run.files] == ["report.md"]
    assert team.read_file(run.id, "report.md") == b"About the figures"
