"""Machines that share PostgreSQL share memory, learned examples and rates."""

import json
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from desk import desk
from langgraph.store.memory import InMemoryStore

from retinue import ConfigError, InputError
from retinue.core.identity import Identity
from retinue.storage.forgotten import ForgottenUsers
from retinue.testing import call

REMEMBERS = {"tools": ["remember", "recall"]}
TELLS = [call("remember", text="Ann pays by card.", scope="user"), "Noted."]


@pytest.fixture
def machine(postgres, tmp_path, monkeypatch):
    """Builds the team on the machine with that name."""

    def build(name, script=None, **settings):
        monkeypatch.setenv("RETINUE_HOME", str(tmp_path / name))
        return desk(script or {}, store=postgres, **{"billing": REMEMBERS, **settings})[0]

    return build


def test_what_one_machine_learns_another_knows_and_forgets(machine):
    one = machine("one", {"billing": TELLS})
    other = machine("other", {"billing": [call("recall", query="pays"), lambda seen: seen.last]})
    one.run("invoice", user="ann")
    assert "Ann pays by card." in other.run("invoice", user="ann").answer

    assert other.route("My invoice is odd").agent == "billing"
    one.examples.accept(one.examples.correct("My invoice is odd", "tech").id)
    assert other.route("My invoice is odd").agent == "tech"

    other.forget("ann")
    assert one.memory.notes() == []


def test_a_machines_own_file_moves_into_the_database_but_its_documents_stay(machine, tmp_path):
    (docs := tmp_path / "docs").mkdir()
    (docs / "fees.md").write_text("The fee is 3%.")
    earlier, _ = desk({"billing": TELLS}, billing=REMEMBERS, store=tmp_path / "old", knowledge=docs)
    earlier.run("invoice", user="ann")
    earlier.memory.index()
    earlier.examples.accept(earlier.examples.correct("My invoice is odd", "tech").id)
    notes = earlier.memory.notes()

    one, other = machine("one", knowledge=docs), machine("other")
    shutil.copytree(earlier._runner.store.home, one._runner.store.home, dirs_exist_ok=True)
    assert [(n.id, n.text, n.time.ctime()) for n in one.memory.notes() if n.scope == "user"] == [
        (n.id, n.text, n.time.ctime()) for n in notes if n.scope == "user"
    ]
    assert {note.scope for note in one.memory.notes()} == {"user", "knowledge"}
    assert [note.text for note in other.memory.notes()] == ["Ann pays by card."]
    assert other.route("My invoice is odd").agent == "tech"
    assert b"pays by card" not in (one._runner.store.home / "memory.sqlite").read_bytes()


def test_a_running_machine_learns_older_examples_that_another_moves_in(machine, tmp_path):
    earlier, _ = desk({}, store=tmp_path / "old")
    earlier.examples.accept(earlier.examples.correct("My invoice is odd", "tech").id)
    one, other = machine("one"), machine("other")
    other.examples.accept(other.examples.correct("A crash cost me money", "billing").id)
    assert other.route("My invoice is odd").agent == "billing"

    shutil.copytree(earlier._runner.store.home, one._runner.store.home, dirs_exist_ok=True)
    assert one.route("My invoice is odd").agent == "tech"
    assert other.route("My invoice is odd").agent == "tech"


@pytest.mark.parametrize("scope", ["user", "team"])
@pytest.mark.parametrize("came_back", [False, True])
def test_what_a_user_told_before_being_forgotten_does_not_move_in(
    machine, postgres, tmp_path, monkeypatch, scope, came_back
):
    billing = REMEMBERS | {"remembers": ["team"]}
    for user in ("annabel", "bob"):
        script = {"billing": [call("remember", text=f"{user} pays.", scope=scope), "Noted."]}
        earlier, _ = desk(script, billing=billing, store=tmp_path / "old")
        earlier.run("invoice", user=user)
        earlier._runner.roster.router.learned.propose(
            f"I am {user}", "tech", "model", Identity(None, user)
        )
    one, other = machine("one"), machine("other")
    with monkeypatch.context() as patch:
        if came_back:
            patch.setattr(time, "time", lambda: 1.0)
        other.forget("annabel")
    with psycopg.connect(postgres) as database:
        assert "annabel" not in str(database.execute("TABLE retinue.store").fetchall())

    shutil.copytree(earlier._runner.store.home, one._runner.store.home, dirs_exist_ok=True)
    kept = ["annabel", "bob"] if came_back else ["bob"]
    assert sorted(note.text for note in one.memory.notes()) == [f"{user} pays." for user in kept]
    assert [each.text for each in other.examples.candidates()] == [f"I am {user}" for user in kept]
    assert b"annabel" not in (one._runner.store.home / "memory.sqlite").read_bytes()


def test_an_earlier_releases_memory_is_kept_out_by_its_run(machine, tmp_path):
    earlier, _ = desk({}, store=tmp_path / "old")
    for run in ("hers", "his"):
        old = {"scope": "team", "owner": "desk", "author": "billing", "run": run, "text": run}
        earlier.memory._stored.put(("team", "desk"), run, old)
    one, other = machine("one"), machine("other", {"billing": ["Sent."]})
    other.run("invoice", user="ann", id="hers")
    other.forget("ann")
    shutil.copytree(earlier._runner.store.home, one._runner.store.home, dirs_exist_ok=True)
    assert [note.text for note in one.memory.notes()] == ["his"]


@pytest.mark.parametrize(
    ("version", "owner", "left"), [(1, None, 0), (2, None, 0), (2, "shop", 0), (2, "", 1)]
)
def test_an_old_file_of_examples_moves_in_without_a_forgotten_users(machine, version, owner, left):
    one, other = machine("one"), machine("other", {"supervisor": ["Mended."]})
    if version == 1:  # it names no user, so the words tell
        other.run("the screen  FLICKERS", user="sam")
    other.forget("sam", owner=owner)
    (home := one._runner.store.home).mkdir(parents=True, exist_ok=True)
    script = (Path(__file__).parents[1] / f"fixtures/examples-v{version}.sql").read_text()
    with closing(sqlite3.connect(home / "examples.sqlite")) as old:
        old.executescript(script.replace("'','sam'", "'shop','sam'"))
    assert len(one.examples.candidates()) == left
    assert len(one.examples.accepted()) == (version == 1)


def test_an_examples_id_with_a_nul_is_unknown(machine):
    with pytest.raises(InputError, match="There is no example"):
        machine("one").examples.accept("a\0")


@pytest.mark.parametrize("moves_in", [False, True])
def test_a_nul_is_kept_as_the_replacement_character(machine, tmp_path, moves_in):
    text, kept = "a\0 \\u0000 \\\0", "a\ufffd \\u0000 \\\ufffd"
    script = {"billing": [call("remember", text=text, scope="user"), "Noted."]}
    one = machine("one", script)
    writer = desk(script, billing=REMEMBERS, store=tmp_path / "old")[0] if moves_in else one
    writer.run("invoice", user="ann")
    example = writer.examples.correct(text, "tech")
    if moves_in:
        shutil.copytree(writer._runner.store.home, one._runner.store.home, dirs_exist_ok=True)
    assert [note.text for note in one.memory.notes()] == [kept]
    assert [(e.id, e.text) for e in one._router.learned.having("candidate")] == [(example.id, kept)]


@pytest.mark.parametrize("password", ["top@secret", "top/secret", "top%secret", "top@@secret"])
def test_no_part_of_a_password_passes_for_a_host_or_a_database(password):
    with pytest.raises(ConfigError, match="write @ as %40") as refusal:
        desk({}, store=f"postgresql://ann:{password}@127.0.0.1:1/shop")
    assert "secret" not in str(refusal.value)
    assert refusal.value.__context__ is None


@pytest.mark.parametrize("url", ["ann:top%40secret@127.0.0.1/shop", "127.0.0.1/shop?user=a@b"])
def test_an_at_sign_is_fine_where_it_is_not_ambiguous(url):
    team, _ = desk({}, store=f"postgresql://{url}")
    assert team._runner.store.place == "in PostgreSQL at 127.0.0.1/shop"


def test_a_connection_string_does_not_name_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match="as postgresql://USER") as refusal:
        desk({}, store="host=127.0.0.1 dbname=shop password=secret")
    assert "secret" not in str(refusal.value)
    assert list(tmp_path.glob("*secret*")) == []


def test_machines_that_start_together_set_the_store_up_once(machine):
    teams = [machine(f"m{number}") for number in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda team: team.memory.notes(), teams)) == [[]] * 4


def test_a_rate_holds_for_all_machines_together(machine, postgres):
    one, other = (
        machine(name, {"billing": ["Done."] * 2}, billing={"rate": "2/hour"}) for name in "ab"
    )
    assert [one.run("invoice").status, one.run("invoice").status] == ["done", "done"]
    assert other.run("invoice", limits={"deadline": 0.5}).usage.model_calls == 0
    with psycopg.connect(postgres, autocommit=True) as database:
        database.execute("UPDATE retinue.starts SET time = time - 3600")
    assert other.run("invoice").status == "done"


def test_the_digests_of_format_1_still_name_their_user():
    note = json.loads((Path(__file__).parents[1] / "fixtures/forgotten-v1.json").read_text())
    (store := InMemoryStore()).put(("retinue", "forgotten"), "a", note)
    had = ForgottenUsers(store).had
    assert had({"scope": "user", "owner": "shop\tsam"}) and had({"scope": "team", "run": "r1"})
    assert had({"text": "my invoice"}) and not had({"owner": "bank", "user": "sam"})
