"""Tools that wait for a person or a webhook, are polled, or report their progress."""

import asyncio

import pytest
from desk import desk, statuses
from langchain_core.callbacks import adispatch_custom_event, dispatch_custom_event
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.types import interrupt
from serving import served
from ways import in_every_way

from retinue.testing import call, delegate


def echo(seen):
    return seen.last


def pay(order: int):
    """Take a payment."""
    return [interrupt({"awaits": order}), interrupt("Anything else?")]


async def apay(order: int):
    """Take a payment."""
    return pay(order)


@in_every_way()
@pytest.mark.parametrize("used", [pay, tool("pay")(apay)], ids=["function", "langchain"])
def test_an_interrupt_rests_the_run_and_returns_its_answer(way, used):
    team, model = desk({"billing": [call("pay", order=7), echo]}, billing={"tools": [used]})
    running = way(team)
    run = running.run("invoice")
    assert (run.status, [q.value for q in run.questions]) == ("needs_input", [{"awaits": 7}])
    run = running.resume(run.id, {"paid": True})
    assert [(q.text, q.value) for q in run.questions] == [("Anything else?",) * 2]
    assert running.resume(run.id, "No").answer == '[{"paid": true}, "No"]'
    assert len(model.seen) == 2


def test_it_outlives_a_restart_and_neither_its_approval_nor_its_sibling_is_repeated(tmp_path):
    made = []

    def log():
        made.append("log")

    def team(*turns):
        billing = {"tools": [pay, log], "approve": "pay"}
        return desk({"billing": list(turns)}, billing=billing, store=tmp_path)[0]

    run = team([call("pay", order=7), call("log")]).run("invoice")
    for answer in ("yes", False):
        run = team().resume(run.id, answer)
    last = team(lambda seen: seen.messages[-2].text)
    assert (last.resume(run.id, {"q3": None}).answer, made) == ("[false, null]", ["log"])
    assert last.replay(run.id) is None


def test_no_other_agent_is_shown_its_answer_and_other_subtasks_go_on():
    plan = delegate(("a", "billing", "Pay"), ("b", "tech", "Fix"))
    script = {"supervisor": [plan, lambda s: s.text], "a": [call("pay", order=1), "A"], "b": ["B"]}
    team, _ = desk(script, billing={"tools": [pay]})
    run = team.run("Both")
    assert statuses(run) == {"a": "needs_input", "b": "done"}
    assert "zebra" not in team.resume(team.resume(run.id, "zebra").id, "zebra").answer


@pytest.mark.parametrize(("repeatable", "status"), [("poll", "done"), ((), "stopped")])
def test_a_repeatable_tool_may_be_polled(repeatable, status):
    def poll():
        return "still running"

    billing = {"tools": [poll], "repeatable": repeatable}
    team, _ = desk({"billing": [*[call("poll")] * 12, "Done."]}, billing=billing)
    assert team.run("invoice").status == status


def export():
    """Export."""
    get_stream_writer()({"percent": 50})
    dispatch_custom_event("stage", "packing")
    return "Exported."


async def aexport():
    """Export."""
    get_stream_writer()({"percent": 50})
    await adispatch_custom_event("stage", "packing")
    return "Exported."


EXPORTS = [export, tool(export), tool("export")(aexport)]
HEARD = [(None, {"percent": 50}), ("stage", "packing")]


def exporting(used=export, **settings):
    return desk({"billing": [call("export"), echo]}, billing={"tools": [used]}, **settings)[0]


def progress_in(events):
    return [(event.name, event.data) for event in events if event.type == "progress"]


@in_every_way(but="checkpointer")
def test_progress_is_heard_before_the_result(way):
    events = list(way(exporting()).stream("invoice"))
    assert progress_in(events) == HEARD
    types = [event.type for event in events]
    assert "progress" not in types[types.index("run_ended") :]


@pytest.mark.parametrize("used", EXPORTS, ids=["function", "langchain", "async"])
async def test_progress_reaches_each_stream_once(used):
    assert progress_in([event async for event in exporting(used).astream("invoice")]) == HEARD
    request = {"messages": "invoice"}
    chunks = [c async for c in exporting(used).graph.astream(request, stream_mode="custom")]
    assert chunks.count({"percent": 50}) == 1
    events = [e async for e in exporting(used).graph.astream_events(request)]
    assert [e["data"] for e in events if e["event"] == "on_custom_event"] == ["packing"]


def test_progress_holds_no_secret_and_is_not_stored(monkeypatch, tmp_path):
    def export():
        get_stream_writer()("using hunter2-hunter2")

    monkeypatch.setenv("SHOP_KEY", "hunter2-hunter2")
    team = exporting(export, secrets="SHOP_KEY", store=tmp_path)
    with served(team) as server:
        events = list(server.client.stream("invoice"))
    assert [data.startswith("using [redacted") for _, data in progress_in(events)] == [True]
    assert progress_in(team.events(events[0].run)) == []


def test_an_async_listener_is_awaited_in_order():
    heard = []

    async def listen(event):
        await asyncio.sleep(0.01 if event.seq == 1 else 0)
        heard.append(event.seq)

    team, _ = desk({"billing": ["Ok."]})
    run = team.run("invoice", on_event=listen)
    assert heard == [event.seq for event in team.events(run.id)]
