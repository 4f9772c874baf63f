"""Messages, topics and the shared context."""

import asyncio
import queue
import threading

import pytest
from desk import after, desk, seen_by, setting, statuses
from engines import on_both_engines
from pydantic import BaseModel

from retinue import InputError, Plan, Subtask
from retinue.testing import call

pytestmark = on_both_engines

BOTH = Plan.parallel(("billing", "One"), ("tech", "Two"))
TALKING = {"billing": {"tools": "talk"}, "tech": {"tools": "talk"}}


def test_a_message_reaches_the_next_turn_even_of_an_agent_that_was_answering():
    sent = asyncio.Event()
    script = {
        "billing": [call("talk", to="Tech", message="Use v2"), setting(sent, "B")],
        "tech": [after(sent, "v1"), "v2"],
    }
    team, model = desk(script, **TALKING)
    assert team.run("Go", plan=BOTH).tasks[2].result == "v2"
    assert seen_by(model, "tech")[1].last == "Message from billing (task billing): Use v2"


@pytest.mark.parametrize(
    ("to", "told"), [("tech", "tech has ended"), ("legal", "no other live task")]
)
def test_the_sender_is_told_when_nobody_is_there(to, told):
    team, model = desk(
        {"tech": ["T"], "billing": [call("talk", to=to, message="Hi"), "B"]}, **TALKING
    )
    team.run("Go", plan=Plan.sequence(("tech", "First"), ("billing", "Second")))
    assert told in model.seen[-1].last


def test_an_agent_with_several_live_tasks_must_be_named_by_task():
    turns = [call("talk", to="tech", message="Hi"), "B"]
    team, model = desk({"billing": turns, "tech": lambda _: "T"}, max_agents=1, **TALKING)
    team.run(
        "Go",
        plan=Plan(
            [Subtask("b", "billing", "1"), Subtask("x", "tech", "2"), Subtask("y", "tech", "3")]
        ),
    )
    assert "Valid: x, y" in model.seen[1].last


@pytest.mark.parametrize("max_agents", [1, 2])
def test_two_agents_can_neither_deadlock_nor_chat_for_ever(max_agents):
    def chatter(seen):
        return call(
            "talk",
            to="tech" if seen.agent == "billing" else "billing",
            message=f"#{len(seen.messages)}",
        )

    team, _ = desk(chatter, max_agents=max_agents, **TALKING)
    run = team.run("Go", plan=BOTH)
    assert set(statuses(run).values()) == {"stopped"}
    assert (
        sum(e.type == "message_sent" and e.text.startswith("#") for e in team.events(run.id)) == 12
    )


class Finding(BaseModel):
    severity: int


def test_a_topic_reaches_agents_and_callbacks_and_no_subscriber_holds_up_the_run():
    turns = [
        call("publish", topic="bugs", message="bad"),
        call("publish", topic="bugs", message={"severity": 2}),
        "B",
    ]
    team, model = desk(
        {"billing": turns, "tech": ["T"]},
        billing={"tools": "publish"},
        tech={"subscribes": "bugs"},
        topics={"bugs": Finding},
    )
    heard, never = queue.SimpleQueue(), threading.Event()
    team.subscribe("bugs", lambda _: never.wait())
    team.subscribe("bugs", lambda _: 1 / 0)
    team.subscribe("bugs", heard.put)
    team.subscribe("other", heard.put)

    assert team.run("Go", plan=Plan.sequence(("billing", "Look"), ("tech", "Fix"))).status == "done"
    never.set()
    message = heard.get(timeout=10)
    assert (message.agent, message.data, heard.empty()) == ("billing", {"severity": 2}, True)
    assert "must be a Finding" in model.seen[1].last
    assert model.seen[-1].last.endswith('on bugs: {"severity": 2}')


def test_python_publishes_to_a_live_run():
    def first(_):
        team.publish("live", "news", "Prices rose")
        return call("refund", order=1)

    team, model = desk({"billing": [first, "Noted."]}, billing={"subscribes": "news"})
    team.run("invoice", id="live")
    assert model.seen[-1].last == "Message from the application on news: Prices rose"


def write(key, value):
    return call("write_context", key=key, value=value)


def test_context_is_read_and_written_by_grant():
    context = {"intent": {"write": "billing"}, "card": {"read": "billing"}}
    script = {
        "billing": [write("intent", "refund"), "B"],
        "tech": [call("read_context", key="card"), write("intent", "x"), "T"],
    }
    team, model = desk(script, context=context)
    run = team.run(
        "Go", plan=Plan.sequence(("billing", "1"), ("tech", "2")), context={"card": "4242"}
    )
    assert run.context == {"card": "4242", "intent": "refund"}
    assert "4242" in model.seen[0].text
    assert 'intent: "refund"' in model.seen[-1].text and "4242" not in model.seen[-1].text
    assert [m.status for m in model.seen[-1].messages if m.type == "tool"] == ["error", "error"]
    with pytest.raises(InputError, match="Did you mean intent"):
        team.run("Go", context={"intend": 1})


def racing(key, first, second):
    written, started = asyncio.Event(), asyncio.Event()

    async def late(seen):
        started.set()
        return await after(written, write("k", second))(seen)

    script = {
        "billing": [after(started, write("k", first)), setting(written, "B")],
        "tech": [late, "T"],
    }
    team, model = desk(script, context={"k": {"write": "all", **key}})
    return team.run("Go", plan=BOTH).context["k"], model.seen[-1].last


def test_two_parallel_writes_are_a_reported_conflict():
    value, told = racing({}, "mine", "no, mine")
    assert value == "mine" and "conflict: task billing wrote k" in told and '"mine"' in told


@pytest.mark.parametrize(
    ("reducer", "first", "second", "combined"),
    [
        ("append", "a", ["b"], ["a", "b"]),
        ("merge", {"a": 1}, {"b": 2}, {"a": 1, "b": 2}),
        (lambda a, b: a * b, 3, 4, 12),
        ("sum", 1, "two", 1),
    ],
)
def test_or_go_through_the_declared_reducer(reducer, first, second, combined):
    assert racing({"reducer": reducer}, first, second)[0] == combined


def test_a_message_on_the_last_turn_does_not_cost_the_answer():
    sent = asyncio.Event()
    turns = [call("talk", to="tech", message="Wait"), setting(sent, "B")]
    script = {"billing": turns, "tech": [call("talk", to="nobody", message="Hm"), after(sent, "T")]}
    assert (
        desk(script, limits={"turns": 2}, **TALKING)[0].run("Go", plan=BOTH).tasks[2].result == "T"
    )
