"""Every store passes the same tests."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from desk import desk, forever, setting

from retinue import InputError, StoreError
from retinue.storage import sqlite
from retinue.testing import ask_user, call


def test_a_run_comes_back_whole(store):
    text = "invoice \x00 '; DROP TABLE runs; -- %s ? 🎉 \ud800"
    team, _ = desk({"billing": [call("refund", order=1), ask_user(f"Which {text}")]}, store=store)
    run = team.run(text, thread="?%s'")
    later, model = desk({"billing": ["Done.", "Again."]}, store=store)
    assert (later.get(run.id), later.events(run.id)) == (run, team.events(run.id))
    later.resume(run.id, "yes")
    later.run("invoice", thread=run.thread)
    assert model.seen[-1].messages[-2].text == "Done."


async def test_only_one_can_advance_a_run_and_anyone_can_cancel_it(store):
    working = asyncio.Event()
    team, _ = desk({"tech": [lambda seen: setting(working, forever(seen))(seen)]}, store=store)
    other, _ = desk({"tech": ["Fixed."]}, store=store)
    running = asyncio.create_task(team.arun("crash", id="r"))
    await working.wait()
    for rival in (team, other):
        with pytest.raises(InputError, match="at work already"):
            await rival.aresume("r")
    assert other.delete("r") == []
    assert (await other.acancel("r")).status == (await running).status == "cancelled"
    assert (await other.aresume("r")).answer == "Fixed."


def test_several_connections_share_a_new_store(store):
    def work(number):
        team, _ = desk({"tech": lambda seen: seen.last}, store=store)
        return [team.run(f"crash {number} {n}").status for n in range(5)]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [["done"] * 5] * 6
    assert len({run.answer for run in desk({}, store=store)[0].runs()}) == 30


def test_runs_are_listed_filtered_and_pruned_with_their_files(store, retinue, monkeypatch):
    def write(content):
        return [call("write_file", path=content, content=content), "Ok"]

    team, _ = desk(
        {"billing": [*write("only"), *write("shared"), ask_user("?")]},
        billing={"tools": "write_file"},
        store=store,
    )
    team.run("invoice", id="alone")
    team.run("invoice", id="first", thread="t")
    team.run("crash", id="waiting", thread="t")
    assert (
        [run.id for run in team.runs(thread="t", last=1)]
        == [run.id for run in team.runs(status="needs_input")]
        == ["waiting"]
    )

    monkeypatch.setenv("RETINUE_STORE", str(store))
    assert (
        retinue("runs", "--status", "needs_input", "--since", "1h", "--json").json["id"]
        == "waiting"
    )
    assert retinue("runs", "prune", "--older-than", "1d").out == "Deleted 0 runs.\n"
    assert retinue("runs", "prune", "--older-than", "1ms").out == "Deleted 1 run.\n"
    assert retinue("runs", "prune", "--thread", "t").out == "Deleted 1 run.\n"
    assert retinue("runs").out.startswith("waiting  20")
    contents = team._runner.store.blobs.folder.glob("[0-9a-f]*")
    assert [path.read_text() for path in contents] == ["shared"]


def test_a_stores_password_stays_out_of_its_errors(postgres_address):
    with pytest.raises(StoreError) as raised:
        desk({}, store=postgres_address.replace("test@", "test:hunter2@") + "missing")[0].run(
            "crash"
        )
    assert "does not exist" in str(raised.value) and "hunter2" not in str(raised.value)


def test_a_full_disk_is_a_clear_error_and_what_was_stored_stays_whole(file):
    def dump() -> str:
        return "x" * 500_000

    team, _ = desk(
        {"billing": [call("dump"), lambda seen: seen.last]}, billing={"tools": [dump]}, store=file
    )
    database = team._runner.store._database
    database.execute("PRAGMA max_page_count = 30")
    with pytest.raises(StoreError, match="Free some disk space"):
        team.run("invoice", id="r")
    database.execute("PRAGMA max_page_count = 100000")
    assert "outcome is unknown" in team.resume("r").answer


def test_a_locked_database_is_a_clear_error(file, monkeypatch):
    monkeypatch.setattr(sqlite, "WAIT_FOR_LOCK_SECONDS", 0.05)
    team, _ = desk({"tech": [ask_user("?"), "Done."]}, store=file)
    run = team.run("crash")
    with closing(sqlite3.connect(file)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="Another program holds it"):
            team.resume(run.id, "yes")
    assert team.resume(run.id, "yes").answer == "Done."


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        ("UPDATE events SET event = 'cos\nsystem' WHERE seq = 3", "Event 3 of run r"),
        ("DELETE FROM events WHERE seq = 2", "Event 2 of run r"),
        ("PRAGMA user_version = 99", "Upgrade Retinue"),
        ("PRAGMA application_id = 7", "another program's"),
        (None, "damaged"),
    ],
)
def test_a_damaged_or_newer_database_is_a_clear_error(file, tmp_path, damage, told):
    desk({"tech": ["Done."]}, store=file)[0].run("crash", id="r")
    copy = tmp_path / "copy.sqlite"
    with closing(sqlite3.connect(file)) as original, closing(sqlite3.connect(copy)) as database:
        original.backup(database)
        database.executescript(damage or "")
    if not damage:
        copy.write_bytes(b"junk" * 2000)
    with pytest.raises(StoreError, match=told):
        desk({}, store=copy)[0].get("r")
