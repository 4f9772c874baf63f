"""Threads that release b06aea6 left in a host's checkpointer and store go on."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from desk import desk
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command

from retinue.testing import call

FIXTURE = Path(__file__).parents[1] / "fixtures/checkpoints-b06aea6.sql"


def echo(seen):
    return seen.last


def everything(seen):
    return seen.text


CASES = {
    "approval": ({"billing": [echo]}, Command(resume="yes"), ["order 1 refunded"]),
    "in the store": ({"billing": [echo]}, Command(resume="yes"), ["order 1 refunded"]),
    "supervisor": ({"supervisor": [echo]}, Command(resume="This"), ["This"]),
    "fan-out": (
        {"a": [echo], "b": ["Bee"], "supervisor": [echo]},
        Command(resume="This"),
        ["This", "Bee", "Sea"],
    ),
    "breakpoint": ({"billing": ["Done."]}, None, ["Done."]),
    "killed": ({"billing": ["Done."]}, None, ["Done."]),
    "finished": ({"billing": [everything]}, {"messages": "invoice again"}, ["First.", "again"]),
}


@pytest.mark.parametrize("own_store", [False, True])
@pytest.mark.parametrize("thread", CASES)
def test_a_thread_goes_on_and_can_take_another_turn(thread, own_store, tmp_path):
    script, given, wanted = CASES[thread]
    config = {"configurable": {"thread_id": thread}}
    settings = {"billing": {"approve": "refund"}, "store": tmp_path if own_store else None}
    with closing(sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)) as db:
        db.executescript(FIXTURE.read_text())
        host = {"checkpointer": SqliteSaver(db)}
        if thread == "in the store":
            host["store"] = SqliteStore(db)
        team, model = desk(script, **settings)
        answer = team.compile(**host).invoke(given, config)["messages"][-1].text
        assert all(part in answer for part in wanted)
        model.assert_finished()
        if "store" in host:
            assert host["store"].search(("retinue",)) == []
        graph = desk({"billing": [call("refund", order=2)]}, **settings)[0].compile(**host)
        assert graph.invoke({"messages": "invoice"}, config)["__interrupt__"]
