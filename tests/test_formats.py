"""What a release stored opens in every later one. These fixtures are never rewritten."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from desk import desk, refund, statuses
from langgraph.store.memory import InMemoryStore
from postgres import postgres_server

from retinue.testing import call

FIXTURES = Path(__file__).parent / "fixtures"


def stored_team(script, store):
    billing = {"tools": [refund, "add_agent", "write_file", "talk"], "approve": "refund"}
    return desk(script, billing=billing, context={"paid": {"write": "all"}}, store=store)


@pytest.fixture(params=["sqlite", "postgres"])
def store_v1(request, tmp_path):
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "runs.db")) as database:
            database.executescript((FIXTURES / "runs-v1.sqlite.sql").read_text())
        yield tmp_path / "runs.db"
        return
    with postgres_server() as url:
        with psycopg.connect(f"{url}postgres") as database:
            database.execute((FIXTURES / "runs-v1.postgres.sql").read_text())
        yield f"{url}postgres"


def test_a_paused_run_of_format_1_opens_and_finishes(store_v1):
    script = {
        "helper": [lambda seen: seen.last],
        "billing": ["B"],
        "tech": ["T"],
        "supervisor": ["Done."],
    }
    team, model = stored_team(script, store_v1)
    run = team.get("paused")
    assert statuses(run) == {"a": "waiting", "b": "waiting", "c": "needs_input"}
    assert (run.context, run.files[0].path, run.questions[0].arguments) == (
        {"paid": 1},
        "a.md",
        {"order": 7},
    )
    run = team.resume("paused", "yes")
    assert (run.answer, run.tasks[-1].result) == ("Done.", "order 7 refunded")
    assert model.seen[-1].messages[2].text == "An earlier answer."


def test_memory_of_format_1_is_recalled(encoder):
    store = InMemoryStore()
    for item in json.loads((FIXTURES / "memory-v1.json").read_text()):
        store.put(tuple(item["namespace"]), item["key"], item["value"])
    team, _ = desk(
        {"billing": [call("recall", query="hot drinks"), lambda seen: seen.last]},
        billing={"tools": "recall"},
        memory=store,
    )
    assert team.run("invoice", user="ana").answer.endswith("Likes tea")
    assert [note.owner for note in team.memory.notes("knowledge")] == ["returns.md"]
