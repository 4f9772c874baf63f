"""Stores whose disk, server or connection is not as it should be."""

import shutil
import sqlite3
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest
from desk import desk
from relay import Relay

from retinue import StoreError
from retinue.storage.postgres import link
from retinue.storage.sqlite import SqliteStore
from retinue.storage.store import RunBusy
from retinue.testing import call


def administer(url, *statements):
    with psycopg.connect(url, autocommit=True) as database:
        for statement in statements:
            database.execute(statement)


def end_connections(url):
    administer(
        url,
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()",
    )


@pytest.fixture
def relayed(postgres, monkeypatch):
    monkeypatch.setattr(link, "SILENCE_SECONDS", 1)
    query = parse_qs(urlsplit(postgres).query)
    with Relay(f"{query['host'][0]}/.s.PGSQL.5432") as relay:
        yield relay, f"postgresql://test@127.0.0.1:{relay.port}/{query['dbname'][0]}"


def test_no_lock_file_stays_for_a_run_or_a_thread(file):
    team, _ = desk({"tech": ["Done."] * 3}, store=file)
    for number in range(3):
        team.run("crash", thread=f"t{number}")
    assert [path.name for path in file.parent.glob("*/locks/*") if path.name != "set-up"] == []


def test_a_lock_whose_file_comes_and_goes_has_one_holder(file):
    inside, seen = [], set()

    def compete(_):
        store = SqliteStore(file)
        for _ in range(300):
            with suppress(RunBusy):
                unlock = store._lock("r")
                inside.append(store)
                file.exists()  # lets the other threads run
                seen.add(len(inside))
                inside.pop()
                unlock()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(compete, range(4)))
    assert seen == {1}


@pytest.mark.parametrize("has_a_log", [False, True])
@pytest.mark.parametrize("disk", ["read-only", "full"])
def test_runs_can_be_read_on_a_disk_that_takes_no_more(tmp_path, disk, has_a_log):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    ends = "os._exit(0)" if has_a_log else ""
    script = (
        "import os; from desk import desk; "
        f"team, _ = desk({{'tech': ['Mended.']}}, store={str(tmp_path / 'kept')!r}); "
        f"team.run('crash', id='r1'); {ends}"
    )
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], check=True)
    assert (tmp_path / "kept/runs.sqlite-wal").exists() == has_a_log
    (tmp_path / "kept/runs.sqlite-shm").unlink(missing_ok=True)

    disk_path = str(tmp_path / "disk")
    mount, prepare = ["--ro-bind", str(tmp_path / "kept"), disk_path], ""
    if disk == "full":
        mount = ["--size", "2000000", "--tmpfs", disk_path]
        prepare = "cp -r kept/. disk; cat /dev/zero > disk/filler;"
    commands = (
        f'{prepare} export RETINUE_STORE=disk; "$0" -m retinue runs; "$0" -m retinue trace r1'
    )
    shown = subprocess.run(
        ["bwrap", "--dev-bind", "/", "/", *mount, "sh", "-c", commands, sys.executable],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert shown.stdout.count("r1") >= 2 and "Mended." in shown.stdout, shown.stderr


def test_an_old_sqlite_is_refused_at_the_start(file, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"SQLite 3\.35 or later"):
        desk({}, store=file)


def test_a_connection_that_ends_between_runs_or_writes_is_replaced(postgres):
    def drop(_):
        end_connections(postgres)
        return "Refunded."

    team, _ = desk({"tech": ["Done."], "billing": [call("refund", order=1), drop]}, store=postgres)
    team.run("crash")
    end_connections(postgres)
    run = team.run("invoice")
    assert (run.answer, run.usage.model_calls) == ("Refunded.", 2)


def test_a_connection_that_goes_silent_is_replaced(relayed):
    relay, url = relayed

    def silence(_):
        relay.silence()
        return "Done."

    team, _ = desk({"tech": [silence]}, store=url)
    assert team.run("crash").answer == "Done."


def test_a_silent_server_is_a_clear_error_and_the_run_resumes(relayed):
    relay, url = relayed

    def freeze(_):
        relay.pause()
        return "Lost."

    team, _ = desk({"tech": [freeze, "Done."]}, store=f"{url}?connect_timeout=2")
    with pytest.raises(StoreError, match="run can be resumed"):
        team.run("crash", id="r")
    relay.resume()
    assert team.resume("r").answer == "Done."


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_in_another_encoding_works_or_is_refused(postgres_address, encoding):
    name = f"test_{uuid.uuid4().hex}"
    create = f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0"
    administer(f"{postgres_address}postgres", create)
    team, _ = desk({"tech": ["That is 5 €."]}, store=postgres_address + name)
    if encoding == "LATIN1":
        with pytest.raises(StoreError, match="ENCODING 'UTF8'"):
            team.run("crash")
    else:
        team.run("crash €", id="r", thread="€")
        assert team.resume("r").answer == "That is 5 €."


def test_a_role_needs_only_a_schema_of_its_own(postgres):
    role = f"role_{uuid.uuid4().hex}"
    administer(postgres, f"CREATE ROLE {role} LOGIN", f"CREATE SCHEMA retinue AUTHORIZATION {role}")
    team, _ = desk({"tech": ["Done."]}, store=postgres.replace("test@", f"{role}@"))
    assert team.run("crash").answer == "Done."
