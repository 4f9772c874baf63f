"""What a release stored opens in every later one. These fixtures are never rewritten."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from desk import desk, refund, statuses
from langgraph.store.memory import InMemoryStore
from postgres import postgres_server
from serving import TOKENS, served, until
from ways import nested

from retinue.cluster.cards import Card, Charter, joined
from retinue.testing import call

FIXTURES = Path(__file__).parents[1] / "fixtures"


def stored_team(script, store):
    billing = {"tools": [refund, "add_agent", "write_file", "talk"], "approve": "refund"}
    return desk(script, billing=billing, context={"paid": {"write": "all"}}, store=store)


def notify(run):
    """The consumer that the servers' fixtures owe a result."""
    notified.append((run.request, run.status))


notified = []


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path, version):
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "runs.db")) as database:
            database.executescript((FIXTURES / f"runs-v{version}.sqlite.sql").read_text())
        yield tmp_path / "runs.db"
        return
    with postgres_server() as url:
        with psycopg.connect(f"{url}postgres") as database:
            database.execute((FIXTURES / f"runs-v{version}.postgres.sql").read_text())
        yield f"{url}postgres"


@pytest.mark.parametrize("version", [1])
def test_a_paused_run_of_format_1_opens_and_finishes(store):
    script = {
        "helper": [lambda seen: seen.last],
        "billing": ["B"],
        "tech": ["T"],
        "supervisor": ["Done."],
    }
    team, model = stored_team(script, store)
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


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_a_server_carries_on_with_all_that_its_store_holds(store):
    notified.clear()
    team, _ = stored_team({"billing": [lambda seen: seen.last], "tech": lambda _: "Fixed."}, store)
    with served(team, tokens=TOKENS, approvers={"ada": ["ada"]}, consumers=[notify]) as server:
        client = server.acting_as("ada").client
        paused = client.runs(thread="paused")[0]
        (queued,) = client.runs(thread="queued")
        until(lambda: ("invoice", "needs_input") in notified)
        assert client.result(paused.id).answer == "order 7 refunded"  # its answer was queued
        assert client.result(queued.id).answer == "Fixed."
        assert [(s.name, s.timezone) for s in client.schedules()] == [("report", "Asia/Tokyo")]
        assert server.acting_as("bob").client.runs() == []
        if isinstance(store, str):  # beside SQLite, contents are plain files
            assert client.read_file(paused.id, "a.md") == b"x"


@pytest.mark.parametrize("version", [1])
def test_a_run_from_before_format_5_is_found_by_its_agents_and_words_and_in_the_inbox(store):
    with served(stored_team({}, store)[0]) as server:
        (run,) = server.http.get("/runs", params={"agent": "helper", "text": "paused"}).json()
        assert (run["id"], run["usage"]["model_calls"] > 0) == ("paused", True)
        assert [run["id"] for run in server.http.get("/inbox").json()] == ["paused"]


@pytest.fixture
def folder(tmp_path):
    """Two stores of format 2, with the memory and the learned examples that they shared."""
    for dump in (FIXTURES / "folder-v2").iterdir():
        with closing(sqlite3.connect(tmp_path / dump.stem)) as database:
            database.executescript(dump.read_text())
    for store in ("hr.sqlite", "shop.sqlite"):
        (tmp_path / f"{store}-files/locks").mkdir(parents=True)
    return tmp_path


def test_each_store_of_format_2_keeps_its_own_users_memories_and_examples(folder):
    hr, shop, new = (desk({}, store=folder / f"{name}.sqlite")[0] for name in ("hr", "shop", "new"))
    assert [{note.text for note in team.memory.notes()} for team in (hr, shop, new)] == [
        {"Ana earns 900", "Ana is paid on Fridays"},
        {"Ana buys tea"},
        set(),
    ]
    assert [len(team.examples.accepted()) for team in (hr, shop, new)] == [1, 0, 0]
    assert [(run.id, run.answer) for run in hr.runs(user="bob")] == [("second", "Yes.")]
    assert (folder / "hr.sqlite").stat().st_mode & 0o777 == 0o600


def test_an_example_of_format_2_stays_with_each_store_that_had_its_request(folder):
    with closing(sqlite3.connect(folder / "shop.sqlite")) as database, database:
        database.execute(
            "UPDATE events SET event = json_set(event, '$.request', ?) WHERE seq = 1",
            ["Please look into the salary of Ana"],
        )
    teams = [desk({}, store=folder / name)[0] for name in ("hr.sqlite", "shop.sqlite")]
    assert [len(team.examples.accepted()) for team in teams] == [1, 1]


def test_each_user_of_a_thread_that_two_shared_goes_on_with_their_own_turns(folder):
    team, model = desk({"billing": ["Ok."]}, store=folder / "hr.sqlite")
    team.run("invoice", thread="t", user="bob")
    assert "Yes." in model.seen[0].text and "Ana" not in model.seen[0].text


def test_forget_reaches_what_format_2_kept_of_a_user(folder):
    # A team that is collected closes its store, whose log files would vanish while they are read.
    teams = [desk({}, store=folder / name)[0] for name in ("hr.sqlite", "shop.sqlite")]
    for team in teams:
        assert team.forget("ana").runs == 1
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert [path.name for path in files if re.search(rb"Ana [eib]|of Ana", path.read_bytes())] == []


def test_a_nested_team_that_format_2_left_waiting_for_an_approval_finishes(folder):
    inner = desk({"billing": [lambda seen: seen.last]}, billing={"approve": "refund"})[0]
    run = nested(inner, store=folder / "shop.sqlite").resume("nested", "yes")
    assert (run.user, run.answer) == ("kim", "order 7 refunded")


def test_learned_examples_of_format_2_know_their_user(tmp_path):
    (home := tmp_path / "runs.sqlite-files").mkdir()
    with closing(sqlite3.connect(home / "examples.sqlite")) as database:
        database.executescript((FIXTURES / "examples-v2.sql").read_text())
    team = desk({}, store=tmp_path)[0]
    assert [example.agent for example in team.examples.candidates()] == ["billing"]
    assert team.forget("sam").examples == 1


def test_what_a_cluster_registered_in_format_1_is_read():
    stored = json.loads((FIXTURES / "cluster-v1.json").read_text())
    roster = desk([])[0]._runner.roster
    card, charter = Card.model_validate(stored["card"]), Charter.model_validate(stored["charter"])
    assert joined(roster, [card]).router.decide("a contract").agent == "lawyer"
    assert joined(roster, charter.agents, limits=charter.limits).settings.limits.depth == 2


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
