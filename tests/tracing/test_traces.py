"""Traces, metrics and what notebooks show."""

import json
import logging

import pytest
from desk import desk, wired
from mishap import REQUEST, mishap
from provider import Raw, Refusal

from retinue import Agent, Plan, Team
from retinue.testing import ScriptedModel, ask_user, call, handoff
from retinue.tracing.prompts import whole_prompts


def test_the_command_prints_a_tree_every_event_or_a_page(retinue, provider, tmp_path):
    provider.script = {
        "supervisor": [Refusal(503), handoff("billing", "A refund")],
        "billing": [
            call("refund", order=7),
            Raw({"content": "Done\x1b[2J.", "reasoning_content": "It worked."}),
        ],
    }
    wired(store=tmp_path / "home").run("I paid twice", id="r")
    tree = retinue("trace", "r").out
    parts = (
        "Routed to billing by model",
        "again in",
        'refund: {"order": 7}',
        "reasons: It worked.",
        "Result: Done[2J.",
    )
    assert [part for part in parts if part not in tree] == []
    events = retinue("trace", "r", "--json").json
    assert {event["run"] for event in events} == {"r"} and "Be brief." in json.dumps(events)
    assert retinue("trace", "r", "--html", "out/r.html").status == 0
    assert "I paid twice" in (tmp_path / "out/r.html").read_text()
    assert retinue("stats", "--json").json["team"]["input_tokens"] == provider.tokens[0]
    assert "billing " in retinue("stats", "r").out


def test_each_prompt_can_be_rebuilt_from_the_journal():
    team, model = desk(
        {"billing": [call("refund", order=1), ask_user("?"), handoff("tech")], "tech": ["Ok."]}
    )
    run = team.resume(team.run("invoice").id, "Yes")
    for (_, (messages, tools)), seen in zip(
        whole_prompts(team.events(run.id)), model.seen, strict=True
    ):
        assert [m.text for m in messages if m.role != "assistant"] == [
            m.text for m in seen.messages if m.type != "ai"
        ]
        assert [tool["function"]["name"] for tool in tools] == list(seen.tools)


def test_every_log_line_names_its_run(caplog):
    caplog.set_level(logging.DEBUG, "retinue")
    desk({"billing": [call("refund", order=1), "Ok."]})[0].run(
        "invoice", id="r7", on_event=lambda _: 1 / 0
    )
    assert "[r7] billing calls refund(order=1)" in caplog.messages
    assert all(message.startswith("[r7] ") for message in caplog.messages)


def test_metrics_across_runs_become_findings():
    script = {
        "billing": ["Ok.", "Ok.", handoff("tech"), ValueError("boom")],
        "supervisor": [handoff("tech")],
        "tech": lambda _: "Ok.",
    }
    team, _ = desk(script)
    runs = [team.run(request) for request in (*["invoice"] * 4, "Help")]
    stats = team.stats()
    assert stats.tiers == {"rule": 0.8, "model": 0.2}
    billing = stats.to_frame().loc["billing"]
    assert (billing.tasks, billing.failures, billing.handoffs_per_task) == (4, 1, 0.25)
    assert stats.team["input_tokens"] == sum(run.usage.input_tokens for run in runs)
    assert stats.findings[:2] == [
        "25% of what is routed to billing is handed on to tech (1 of 4).",
        "billing did not finish 1 of 4 tasks.",
    ]


def test_times_and_the_critical_path_follow_from_the_journal():
    team = mishap(max_agents=1)
    run = team.run(REQUEST)
    journal = team.events(run.id)
    team.events = lambda _: journal
    for event in journal:  # a second for each event, in place of the clock
        event.time = event.seq
    stats, length = team.stats(run.id), len(team.events(run.id)) - 1
    assert stats.team["p50_seconds"] == stats.team["p99_seconds"] == length
    assert stats.team["working_seconds"] <= length < stats.team["waiting_seconds"]
    stock = stats.agents["warehouse"]
    assert (stock["working_seconds"], stock["p50_seconds"]) == (
        4,
        pytest.approx(4 + stock["waiting_seconds"]),
    )
    assert stats.findings[-1] == "The critical path ran through parcel and reply."
    assert list(run.to_frame().index) == ["root", "refund", "stock", "parcel", "reply"]


def test_a_pools_time_counts_for_the_member_that_worked():
    agents = [Agent(name, "Helps", pool="support", keywords="help") for name in ("ann", "bob")]
    team = Team(agents, model=ScriptedModel(lambda _: "Ok."))
    team.run("Help", plan=Plan.parallel(("support", "One"), ("support", "Two")))
    assert {name: row["tasks"] for name, row in team.stats().agents.items()} == {
        "supervisor": 1,
        "ann": 1,
        "bob": 1,
    }


def test_time_behind_a_concurrency_limit_is_waiting():
    team, _ = desk({"tech": lambda _: "Ok."}, tech={"concurrency": 1}, delay=0.01)
    run, at_work, most = team.run("Go", plan=Plan.parallel(*[("tech", "Work")] * 4)), set(), 0
    for event in team.events(run.id):
        if event.type == "task_changed":
            (at_work.add if event.status == "running" else at_work.discard)(event.task)
        most = max(most, len(at_work)) if event.type == "model_replied" else most
    assert most == 1
