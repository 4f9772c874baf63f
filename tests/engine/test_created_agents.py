"""Agents made at run time, and from Python. Privileges only narrow."""

import pytest
from desk import desk, refund, seen_by, statuses
from engines import on_both_engines

from retinue import Agent, ConfigError
from retinue.testing import call, delegate, handoff

pytestmark = on_both_engines


def create(name, **more):
    return call("add_agent", name=name, description="Helps", instructions=f"Be {name}.", **more)


def lead(script, billing=(), **settings):
    return desk(script, billing={"tools": [refund, "add_agent"], **dict(billing)}, **settings)


def test_an_agent_creates_one_and_delegates_to_it_in_the_same_turn():
    turn = [delegate(("a", "Helper", "Refund it")), create("helper", tools=["refund"])]
    team, model = lead({"billing": [turn, "Done."], "helper": [call("refund", order=3), "Ok"]})
    assert statuses(team.run("invoice")) == {"a": "done"}
    first, second = seen_by(model, "helper")
    assert "Be helper." in first.text and "add_agent" not in first.tools
    assert second.last == "order 3 refunded"
    assert "enum" not in str(model.seen[0].tools["delegate"])


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        (create("x", tools=["sql"]), "you lack sql"),
        (create("x", delegates_to=["tech"]), "cannot pass work to tech"),
        (create("Tech"), "already an agent named 'tech'"),
        (create("supervisor"), "reserved"),
    ],
)
def test_asking_for_more_is_refused_with_the_reason(asked, told):
    team, model = lead({"billing": [asked, delegate(("a", "x", "Go")), "Gave up."]})
    assert statuses(team.run("invoice")) == {}
    assert told in model.seen[1].last


def test_it_has_no_tool_or_reach_that_it_was_not_given():
    turns = [
        call("refund", order=1),
        handoff("tech"),
        delegate(("b", "tech", "x")),
        "Nothing worked.",
    ]
    script = {
        "billing": [create("helper"), delegate(("a", "helper", "Try")), "Done."],
        "helper": turns,
    }
    team, model = lead(script, {"hands_off_to": []})
    assert statuses(team.run("invoice")) == {"a": "done"}
    assert [m.status for m in seen_by(model, "helper")[-1].messages if m.type == "tool"] == [
        "error"
    ] * 3


def test_it_keeps_its_creators_approvals_and_survives_a_restart(tmp_path):
    script = {
        "billing": [create("helper", tools="refund"), delegate(("a", "helper", "Refund"))],
        "helper": [call("refund", order=1)],
    }
    run = lead(script, {"approve": "refund"}, store=tmp_path)[0].run("invoice")
    assert [(q.agent, q.kind) for q in run.questions] == [("helper", "approval")]
    later, _ = lead({"helper": ["Ok"], "billing": ["Done."]}, {"approve": "refund"}, store=tmp_path)
    assert later.resume(run.id, "yes").status == "done"


def test_it_lasts_for_one_run():
    team, model = lead(
        {"billing": [create("helper"), "Made.", delegate(("a", "helper", "x")), "Gone."]}
    )
    team.run("invoice")
    team.run("invoice")
    assert "no agent is named 'helper'" in model.seen[-1].last


def test_the_number_created_is_in_the_budget():
    team, _ = lead(
        {"billing": [[create("one"), create("two")], "Made both."]}, limits={"agents": 1}
    )
    run = team.run("invoice")
    assert run.status == "stopped" and "agents limit of 1" in run.reason
    assert team.resume(run.id, limits={"agents": 2}).answer == "Made both."


def test_python_adds_an_agent_to_a_team():
    team, _ = desk({"legal": ["Sued."]})
    team.add(Agent("legal", "Law", keywords="sue"))
    assert team.run("Sue them").answer == "Sued." and "legal" in team.graph.nodes
    with pytest.raises(ConfigError, match="clashes"):
        team.add(Agent("Legal", "Law again"))
    assert len(team.agents) == 3
