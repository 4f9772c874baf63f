"""The workspace."""

import sqlite3
from contextlib import closing

import pytest
from desk import desk, seen_by, task
from engines import on_both_engines

from retinue import Caller, InputError, Plan, Subtask
from retinue.testing import call

pytestmark = on_both_engines

TOOLS = {"tools": ["read_file", "write_file", "edit_file", "list_files", "search_files"]}


def write(path, content="text"):
    return call("write_file", path=path, content=content)


def work(*turns, agent=(), **options):
    team, model = desk({"billing": [*turns, "Done."]}, billing=TOOLS | dict(agent))
    run = team.run("invoice", **options)
    return team, run, [seen.last for seen in model.seen[1:]]


def test_files_are_written_edited_listed_searched_and_saved(tmp_path):
    team, run, told = work(
        write("./src//game.py", "a = 1\nb = 2\n"),
        call("edit_file", path="src/game.py", old="b = 2", new="B = 3"),
        call("edit_file", path="src/game.py", old=" = ", new="="),
        call("list_files"),
        call("search_files", text="b ="),
    )
    assert "in 2 places" in told[2]
    assert told[3:] == ["src/game.py (12 bytes, version 2 by billing)", "src/game.py:2: B = 3"]
    assert [(file.path, file.version, file.author) for file in run.files] == [
        ("src/game.py", 2, "billing")
    ]
    assert team.read_file(run.id, "src/game.py", version=1) == b"a = 1\nb = 2\n"
    (saved,) = team.save_files(run.id, tmp_path / "out")
    assert (saved, saved.read_text()) == (tmp_path / "out/src/game.py", "a = 1\nB = 3\n")


def test_an_attached_file_is_read_in_pages_and_its_original_never_changes(tmp_path):
    text = "".join(f"línea {n}\n" for n in range(1500))
    (tmp_path / "long.txt").write_text(text, "utf-16", newline="\r\n")
    pages = [call("read_file", path="long.txt", page=n) for n in (1, 2, 3)]
    _, run, told = work(*pages, write("long.txt"), files=tmp_path / "long.txt")
    assert told[0].rpartition("\n[Page 1")[0] + told[1] == text and "fewer than 3 pages" in told[2]
    assert (run.files[0].version, (tmp_path / "long.txt").read_text("utf-16")) == (2, text)


@pytest.mark.parametrize(
    "path", ["../canary", "a/../../canary", "{tmp}/canary", "..\\canary", "C:/canary", "~/canary"]
)
def test_no_path_leads_out(tmp_path, path):
    (tmp_path / "canary").write_text("untouched")
    path = path.format(tmp=tmp_path)
    _, run, told = work(write(path), call("read_file", path=path))
    assert all("leads out" in text for text in told)
    assert (run.files, (tmp_path / "canary").read_text()) == ([], "untouched")


def test_saving_follows_no_link_out_of_the_folder(tmp_path):
    team, run, _ = work(write("link/canary"))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path)
    with pytest.raises(InputError, match="link leads out"):
        team.save_files(run.id, tmp_path / "out")


def test_a_name_is_a_file_or_a_folder_but_not_both():
    _, _, told = work(write("a/b"), write("a"), write("a/b/c"))
    assert "a is a folder" in told[1] and "a/b is a file" in told[2]


def test_writing_over_an_unseen_version_is_a_conflict():
    script = {
        "billing": [write("plan.md", "mine"), "B"],
        "tech": [
            write("plan.md", "no"),
            call("read_file", path="plan.md"),
            write("plan.md", "ours"),
            "T",
        ],
    }
    team, model = desk(script, billing=TOOLS, tech=TOOLS)
    run = team.run("Go", plan=Plan.sequence(("billing", "1"), ("tech", "2")))
    _, conflict, read, _ = (seen.last for seen in seen_by(model, "tech"))
    assert "conflict: plan.md is at version 1, by billing" in conflict and read == "mine"
    assert (team.read_file(run.id, "plan.md"), run.files[0].author) == (b"ours", "tech")


def test_grants_are_by_folder_and_bind_created_agents_too(tmp_path):
    (tmp_path / "secret.txt").write_text("hidden")
    tries = [
        write("docs/a"),
        write("docs2/a"),
        call("read_file", path="secret.txt"),
        call("search_files", text="hidden"),
    ]
    turns = [
        call("add_agent", name="x", description="x", instructions="x", tools=TOOLS["tools"]),
        call("delegate", subtasks=[{"id": "a", "agent": "x", "task": "Try"}]),
        "Done.",
    ]
    billing = {"tools": [*TOOLS["tools"], "add_agent"], "reads": [], "writes": "docs/"}
    team, model = desk({"billing": turns, "x": [*tries, "X"]}, billing=billing)
    run = team.run("invoice", files=[tmp_path / "secret.txt"])
    _, _, written, read, searched = (seen.last for seen in seen_by(model, "x"))
    assert [file.path for file in run.files] == ["docs/a"]
    assert "write only in: docs/" in written and "read only in" in read and "No line" in searched


def test_a_thread_keeps_its_files_and_other_threads_do_not_see_them(tmp_path):
    look = [call("list_files"), lambda seen: seen.last]
    team, _ = desk(
        {"billing": [write("notes.md"), "Ok", *look, *look]}, billing=TOOLS, store=tmp_path
    )
    team.run("invoice", thread="a")
    later = team.run("invoice", thread="a")
    assert later.answer.startswith("notes.md") and later.files == []
    assert team.run("invoice", thread="b").answer == "There are no files."


def test_a_database_in_use_is_attached_with_its_latest_rows(tmp_path):
    def total(caller: Caller) -> int:
        with closing(sqlite3.connect(caller.files["live.db"])) as database:
            return database.execute("SELECT sum(n) FROM t").fetchone()[0]

    with closing(sqlite3.connect(tmp_path / "live.db")) as live:
        live.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE t (n); INSERT INTO t VALUES (4), (5)"
        )
        _, _, told = work(call("total"), agent={"tools": [total]}, files=[tmp_path / "live.db"])
    assert told == ["9"]


def test_a_checklist_is_verified_against_the_files_with_no_model():
    team, model = desk({"billing": ["Written.", write("out/report.md"), "Really."]}, billing=TOOLS)
    run = team.run(
        "Go", plan=Plan([Subtask("a", "billing", "Report", checklist="report.md exists")])
    )
    assert task(run, "a").result == "Really." and "no file report.md" in model.seen[1].last


def test_the_file_calls_of_one_turn_run_in_order():
    edits = [
        call("edit_file", path="a", old=old, new=new) for old, new in (("one", "1"), ("two", "2"))
    ]
    assert work([write("a", "one two"), *edits, call("read_file", path="a")])[2] == ["1 2"]


def test_another_tasks_file_does_not_count_as_written():
    team, _ = desk(
        {"tech": [write("report.md"), "T"], "billing": lambda _: "I wrote it."},
        billing=TOOLS,
        tech=TOOLS,
    )
    plan = Plan(
        [
            Subtask("a", "tech", "1"),
            Subtask("b", "billing", "2", needs="a", checklist="Write report.md"),
        ]
    )
    assert task(team.run("Go", plan=plan), "b").status == "failed"


def test_a_long_list_and_a_long_search_can_be_read_to_their_ends(tmp_path):
    files = [tmp_path / f"{n:03}.txt" for n in range(201)]
    for file in files:
        file.write_text("found")
    lists = [call("list_files", page=page) for page in (1, 2, 3)]
    searches = [call("search_files", text="found", page=page) for page in (1, 5, 10**30)]
    _, _, told = work(*lists, *searches, files=files)
    assert told[0].endswith("[1 more. Read on with page=2, or name a folder.]")
    assert told[1] == "200.txt (5 bytes, version 1 by the user)"
    assert "Read on with page=2" in told[3] and told[4] == "200.txt:1: found"
    assert "fewer than" in told[2] and "fewer than" in told[5]
