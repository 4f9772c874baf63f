"""Nothing that Retinue does harms a user's file, or loses a run's work."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from desk import desk, forever
from engines import on_both_engines
from serving import TOMORROW, served, until

from retinue import Agent, InputError, Plan, StoreError, Team
from retinue.testing import ScriptedModel, ask_user, call

ASKS = ask_user("Which?")
OTHER_WORK = Plan.sequence(("tech", "Work"))  # unlike plain words, a plan answers no question
FILES = {"tools": "read_file, write_file, list_files, search_files"}


def echo(seen):
    return seen.last


def writing(*paths, **settings):
    turns = [
        [call("read_file", path=path), call("write_file", path=path, content="ours")]
        for path in paths
    ]
    return desk({"billing": [*turns, "Ok."]}, billing=FILES, **settings)[0]


def in_another_process(path, statement):
    code = f"d = sqlite3.connect({str(path)!r}, 0); print(*d.execute({statement!r})); d.close()"
    command = [sys.executable, "-c", f"import sqlite3; {code}"]
    done = subprocess.run(command, capture_output=True, text=True)
    return (done.stdout or done.stderr).strip()


@pytest.mark.parametrize("through_a_server", [False, True])
def test_attaching_an_open_database_loses_none_of_its_owners_rows(tmp_path, through_a_server):
    path, count = tmp_path / "app.db", "SELECT count(*) FROM t"
    turns = [call("sql", query=count), echo]
    team, _ = desk({"billing": turns}, billing={"tools": "sql"}, store=tmp_path / "store")
    with closing(sqlite3.connect(path, isolation_level=None)) as own, served(team) as server:
        own.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)")
        run = (server.client if through_a_server else team).run("invoice", files=[path])
        assert run.answer.endswith("\n1")
        in_another_process(path, count)  # if it finds no lock, it deletes the log as it closes
        own.executemany("INSERT INTO t VALUES (?)", [[2]] * 5)
        assert in_another_process(path, count) == "(6,)"


def test_attaching_and_saving_leave_an_open_transaction_its_lock(tmp_path):
    team, path = writing("app.db"), tmp_path / "app.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as own:
        own.executescript("CREATE TABLE t (n); BEGIN IMMEDIATE; INSERT INTO t VALUES (1)")
        run = team.run("invoice", files=[path])
        with pytest.raises(InputError, match="would replace"):
            team.save_files(run.id, tmp_path)
        assert "database is locked" in in_another_process(path, "BEGIN IMMEDIATE")


def test_saving_replaces_an_attached_original_but_no_other_file(retinue, tmp_path):
    team = writing("a.md", "README.md", "new.md", store=tmp_path / "home")
    for name in ("a.md", "README.md"):
        (tmp_path / name).write_text("mine")
    run = team.run("invoice", files=[tmp_path / "a.md"])

    def contents():
        return {path.name: path.read_text() for path in tmp_path.glob("*.md")}

    refused = retinue("files", run.id, "--out", ".")
    assert refused.status == 2 and "would replace README.md" in refused.err
    assert contents() == {"a.md": "mine", "README.md": "mine"}
    (tmp_path / "README.md").unlink()
    assert team.save_files(run.id, tmp_path) == team.save_files(run.id, tmp_path)
    assert contents() == {"a.md": "ours", "README.md": "ours", "new.md": "ours"}
    (tmp_path / "a.md").write_text("edit")
    with pytest.raises(InputError, match=r"a\.md"):
        team.save_files(run.id, tmp_path)


@pytest.mark.parametrize("obstacle", ["a file", "a broken link"])
def test_saving_saves_nothing_if_something_stands_where_a_folder_must(tmp_path, obstacle):
    team = writing("a.md", "notes/deep/b.md")
    (out := tmp_path / "out").mkdir()
    if obstacle == "a file":
        (out / "notes").write_text("mine")
    else:
        (out / "notes").symlink_to("gone")
    with pytest.raises(InputError, match=r"Nothing was saved.*notes is not a folder"):
        team.save_files(team.run("invoice").id, out)
    assert [path.name for path in out.iterdir()] == ["notes"]


def test_saving_that_fails_halfway_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    team, copy = writing("a.sh", "new/b.md", "c.md"), shutil.copyfile
    (out := tmp_path / "out").mkdir()
    (original := out / "a.sh").write_text("mine")
    original.chmod(0o755)
    run, copied = team.run("invoice", files=[original]), []

    def copy_two(source, target):
        if len(copied) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        copied.append(copy(source, target))

    with monkeypatch.context() as full, pytest.raises(StoreError, match="No space left"):
        full.setattr(shutil, "copyfile", copy_two)
        team.save_files(run.id, out)
    assert (list(out.iterdir()), original.read_text()) == ([original], "mine")
    team.save_files(run.id, out)
    assert (original.read_text(), original.stat().st_mode & 0o777) == ("ours", 0o755)


def test_an_export_replaces_no_file_of_the_users(retinue, provider, tmp_path):
    (tmp_path / "team.yaml").write_text("agents: [{name: tech, description: Bugs, keywords: bug}]")
    (tmp_path / "package.json").write_text("{}")
    provider.script = {"tech": ["Fixed."]}
    retinue("run", "bug", "--id", "r")
    assert retinue("replay", "r", "--export", "package.py").status == 2
    assert (tmp_path / "package.json").read_text() == "{}"


def test_a_nested_teams_files_keep_to_the_outer_grants_and_go_with_the_outer_run(tmp_path):
    inner = writing("reports/a.md", "b.md")
    specialist = Agent("desk", "Everything", graph=inner, keywords="invoice", writes="reports")
    team = Team([specialist], model=ScriptedModel([]), store=tmp_path)
    run = team.run("invoice")
    assert [(file.path, file.author) for file in run.files] == [("reports/a.md", "desk")]
    team.delete(run.id)
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and p.read_bytes() == b"ours"]


def test_a_thread_keeps_the_files_of_a_run_that_finished_after_a_later_one():
    script = {
        "billing": [ASKS, call("write_file", path="a.md", content="A"), "A."],
        "tech": [
            call("write_file", path="b.md", content="B"),
            "B.",
            *[call("list_files"), echo] * 2,
        ],
    }
    team, _ = desk(script, billing=FILES, tech=FILES)
    first = team.run("invoice", thread="t")
    team.run("crash", thread="t", plan=OTHER_WORK)
    team.resume(first.id, "That one")
    for _ in range(2):
        listed = team.run("crash", thread="t").answer.splitlines()
        assert [line.split()[0] for line in listed] == ["a.md", "b.md"]


@on_both_engines
@pytest.mark.parametrize("later_turn", ["writes it", "attaches it"])
@pytest.mark.parametrize("wrote_it_before", [False, True])
def test_a_resumed_run_must_read_what_a_later_turn_left_before_it_writes_over_it(
    tmp_path, later_turn, wrote_it_before
):
    def write(content):
        return call("write_file", path="a.md", content=content)

    read, attaches = call("read_file", path="a.md"), later_turn == "attaches it"
    (tmp_path / "a.md").write_text("later")
    script = {
        "billing": [
            *[write("first")] * wrote_it_before,
            ASKS,
            write("stale"),
            echo,
        ],
        "tech": [*([] if attaches else [read, write("later")]), "Ok.", read, echo],
    }
    team, _ = desk(script, billing=FILES, tech=FILES)
    first = team.run("invoice", thread="t")
    team.run("crash", thread="t", plan=OTHER_WORK, files=[tmp_path / "a.md"] * attaches)
    assert "conflict: a.md" in team.resume(first.id, "That one").answer
    assert team.run("crash", thread="t").answer == "later"
    assert team.read_file(first.id, "a.md") == b"later" and team.replay(first.id) is None


def test_a_resumed_run_can_build_on_a_later_turns_file():
    def add(seen):
        return call("write_file", path="a.md", content=f"{seen.last}, and more")

    read = call("read_file", path="a.md")
    script = {
        "billing": [ASKS, read, add, "Ok."],
        "tech": [call("write_file", path="a.md", content="Some"), "Ok.", read, echo],
    }
    team, _ = desk(script, billing=FILES, tech=FILES)
    first = team.run("invoice", thread="t")
    team.run("crash", thread="t", plan=OTHER_WORK)
    assert [file.version for file in team.resume(first.id, "That one").files] == [2]
    assert team.run("crash", thread="t").answer == "Some, and more"


def test_an_id_gives_its_run_again_only_for_the_same_order(tmp_path):
    team, _ = desk({"billing": ["Paid."]}, context={"order": {}}, store=tmp_path / "store")
    a, b, changed = tmp_path / "a.md", tmp_path / "b.md", tmp_path / "new" / "a.md"
    changed.parent.mkdir()
    for file in (a, b, changed):
        file.write_text(str(file))
    same = {"id": "r", "thread": "t", "files": [a, b], "context": {"order": 1}}
    run, stored = team.run("invoice", **same), {*tmp_path.glob("store/*/contents/[0-9a-f]*")}
    for other, named in [
        ({"thread": "u"}, "another thread"),
        ({"files": [a]}, "other files"),
        ({"files": [changed, b]}, "other files"),
        ({"context": {"order": 2}}, "other context"),
        ({"plan": Plan.sequence(("tech", "Fix"))}, "another plan"),
    ]:
        with pytest.raises(InputError, match=named):
            team.run("invoice", **same | other)
    assert team.run("invoice", **same | {"files": [b, a]}) == run
    assert {*tmp_path.glob("store/*/contents/[0-9a-f]*")} == stored and len(stored) == 2


def test_a_search_names_the_files_that_it_did_not_read(tmp_path, encoder):
    for name in ("old.md", "new.odt", "faq.json"):
        (tmp_path / name).write_text("Refunds take 30 days.")
    (workbook := tmp_path / ".attached" / "book.xlsx").parent.mkdir()
    workbook.write_bytes(b"PK\3\4\0")
    turn = [call("search_knowledge", query="refunds"), call("search_files", text="refunds")]
    billing = {"tools": "search_knowledge, search_files"}
    team, model = desk({"billing": [turn, "Ok."]}, billing=billing, knowledge=tmp_path)
    team.run("invoice", files=workbook)
    knowledge, files = (message.text for message in model.seen[-1].messages[-2:])
    assert "[Not searched: faq.json (its format is not read), new.odt (" in knowledge
    assert "[Not searched: book.xlsx (it is damaged" in files


def test_pruning_goes_by_a_threads_last_event_and_keeps_what_can_be_resumed(
    retinue, tmp_path, monkeypatch
):
    team, _ = desk(
        {"billing": lambda _: "Ok.", "tech": [ask_user("?"), "Ok."]}, store=tmp_path / "home"
    )
    with monkeypatch.context() as past:
        long_ago = time.time() - 40 * 86400
        past.setattr("retinue.storage.journal.time.time", lambda: long_ago)
        team.run("invoice", id="old")
        team.run("invoice", id="stopped", limits={"model_calls": 0})
        team.run("invoice", id="start", thread="live")
        team.run("crash", id="late")
    team.run("invoice", id="recent", thread="live")
    team.resume("late", "Now")
    pruned = retinue("runs", "prune", "--older-than", "30d")
    assert "Kept 1 run that can be resumed" in pruned.err
    assert [run.id for run in team.runs()] == ["stopped", "start", "late", "recent"]
    assert (
        retinue("runs", "prune", "--older-than", "30d", "--status", "stopped").out
        == "Deleted 1 run.\n"
    )


def test_pruning_keeps_a_thread_whole_while_a_run_of_it_can_go_on(retinue, tmp_path, monkeypatch):
    team, _ = desk({"billing": lambda _: "Ok."}, store=tmp_path / "home")
    with monkeypatch.context() as past:
        long_ago = time.time() - 40 * 86400
        past.setattr("retinue.storage.journal.time.time", lambda: long_ago)
        for thread in ("over", "resumable", "queued"):
            team.run("invoice", id=thread, thread=thread)
        team.run("invoice", id="stopped", thread="resumable", limits={"model_calls": 0})
    with served(team) as server:
        server.client.submit("invoice", thread="queued", at=TOMORROW)
    for status in ([], ["--status", "done"]):
        retinue("runs", "prune", "--older-than", "30d", *status)
        assert [run.id for run in team.runs()] == ["resumable", "queued", "stopped"]
    for status in (["--status", "stopped"], []):
        retinue("runs", "prune", "--older-than", "30d", *status)
    assert [run.id for run in team.runs()] == ["queued"]


def test_python_takes_the_teams_store_and_else_the_environments(tmp_path, monkeypatch):
    monkeypatch.setenv("RETINUE_STORE", str(tmp_path / "named.sqlite"))
    desk({"*": echo})[0].run("invoice", id="a")
    desk({"*": echo}, store=tmp_path / "own.sqlite")[0].run("invoice", id="b")
    for name, id in (("named.sqlite", "a"), ("own.sqlite", "b")):
        assert [run.id for run in desk({}, store=tmp_path / name)[0].runs()] == [id]


@pytest.mark.parametrize("source", ["team.yaml", "app:team"])
def test_the_command_line_takes_the_teams_store_too(
    retinue, provider, tmp_path, monkeypatch, source
):
    monkeypatch.setenv("RETINUE_STORE", str(tmp_path / "named.sqlite"))
    agents = [{"name": "tech", "description": "Bugs", "keywords": "bug"}]
    if source == "team.yaml":
        (tmp_path / source).write_text(f"store: own.sqlite\nagents: {agents}")
    else:
        (tmp_path / "app.py").write_text(
            f"import retinue\nteam = retinue.Team({agents}, store='own.sqlite')"
        )
    provider.script = {"tech": [ask_user("Which?"), "Fixed."]}
    named = [] if source == "team.yaml" else ["--team", source]
    assert "retinue resume r --team" in retinue("run", "bug", "--id", "r", *named).err
    assert retinue("runs", "--json", *named).json["id"] == "r"
    assert retinue("resume", "r", "--answer", "That", *named).out == "Fixed.\n"
    assert desk({}, store=tmp_path / "own.sqlite")[0].get("r").status == "done"
    assert not (tmp_path / "named.sqlite").exists()


def test_no_other_account_can_read_a_store_and_git_passes_over_it(tmp_path, encoder):
    (project := tmp_path / "project").mkdir()
    turn = [call("write_file", path="a.md", content="x"), call("remember", text="x")]
    billing, before = {"tools": "write_file, remember"}, os.umask(0o022)
    try:
        team, _ = desk({"billing": [turn, "Ok."]}, billing=billing, store=project / ".retinue")
        team.run("invoice", user="ana")
        team.examples.correct("a request", "billing")
    finally:
        os.umask(before)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in project.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}
    subprocess.run(["git", "init", "--quiet"], cwd=project, check=True)
    assert subprocess.check_output(["git", "status", "--short"], cwd=project) == b""


FORKING = """
import os, sys
from desk import desk
from retinue.testing import call

turns = [call("write_file", path="a.md", content="x"), "Ok."] * 3
team, _ = desk({"billing": turns}, billing={"tools": "write_file"}, store=sys.argv[1])
first = team.run("invoice", id="first")
if os.fork() == 0:
    sys.exit(team.run("invoice", id="child").status != "done")
assert os.wait()[1] == 0
assert team.read_file("first", "a.md") == b"x"
team.run("invoice", id="last")
print(*(run.id for run in team.runs()))
"""


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_team_works_on_both_sides_of_a_fork(store, in_memory, request):
    command = [sys.executable, "-c", FORKING, ":memory:" if in_memory else store]
    printed = subprocess.check_output(command, cwd=request.path.parents[1], text=True, timeout=60)
    assert printed == ("first last\n" if in_memory else "first child last\n")


@pytest.mark.parametrize("canceller", ["the same team", "another process", "a server"])
def test_a_resume_just_after_a_cancel_runs(store, canceller):
    team, model = desk({"billing": [forever, "Done."] * 3}, store=store, delay=0.3)
    other = team if canceller == "the same team" else desk({}, store=store)[0]
    with served(other) as server:
        cancel = server.client.cancel if canceller == "a server" else other.cancel
        for attempt in range(3):

            def cancel_once_at_work(attempt=attempt):
                until(lambda: len(model.seen) > 2 * attempt)
                time.sleep(0.35)  # past the model's delay
                cancel(f"r{attempt}")

            (cancelling := threading.Thread(target=cancel_once_at_work)).start()
            assert team.run("invoice", id=f"r{attempt}").status == "cancelled"
            assert until(lambda id=f"r{attempt}": resumed(team, id)).answer == "Done."
            cancelling.join()


def resumed(team, id):
    try:
        return team.resume(id)
    except InputError as error:  # the canceller holds the run for a moment
        assert "at work already" in str(error)
        return None


@pytest.mark.parametrize("broken", ["team.yaml", "graph.py"])
def test_a_team_that_cannot_be_read_keeps_nobody_from_its_runs(retinue, tmp_path, broken):
    desk({"billing": [ask_user("Which?")]}, store=tmp_path / "home")[0].run("invoice", id="r")
    (tmp_path / broken).write_text("team: [")
    listed = retinue("runs", "--json")
    assert listed.json["id"] == "r" and "The team cannot be read" in listed.err
    assert retinue("cancel", "r").out == "Run r is cancelled.\n"
    assert retinue("runs", "prune", "--status", "cancelled").status == 2
    assert retinue("runs", "--team", "misspelt.yaml").status == 2


def test_a_broken_team_file_still_tells_its_store(retinue, tmp_path):
    desk({"billing": [ask_user("?")]}, store=tmp_path / "own.sqlite")[0].run("invoice", id="r")
    (tmp_path / "team.yaml").write_text("agents: [{name: a\nstore: own.sqlite  # ours\n")
    assert retinue("cancel", "r").out == "Run r is cancelled.\n"
    assert retinue("runs", "--json", "--team", "team.yaml").json["status"] == "cancelled"


def test_the_command_line_says_where_it_used_to_store_a_teams_runs(retinue, provider, tmp_path):
    team = "import retinue\nteam = retinue.Team([dict(name='a', description='A', keywords='go')]"
    provider.script = {"a": lambda _: "Ok."}
    (tmp_path / "app.py").write_text(f"{team})")
    retinue("run", "go", "--team", "app:team", "--id", "old", "--thread", "t")
    for name in ("app.py", "other.py"):
        (tmp_path / name).write_text(f"{team}, store='own.sqlite')")
    note = "retinue runs --team builtin"
    assert note in retinue("runs", "--team", "app:team").err
    assert note in retinue("run", "go", "--team", "app:team", "--thread", "t").err
    assert note not in retinue("run", "go", "--team", "app:team", "--thread", "new").err
    assert note not in retinue("runs", "--team", "other:team").err
    assert retinue("runs", "--team", "builtin", "--json").json["id"] == "old"
