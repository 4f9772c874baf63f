"""The file tools at work on a tree of source files, alone and side by side."""

import random

import pytest
from desk import desk, seen_by
from engines import on_both_engines

from retinue import Agent, Caller, Plan, Subtask, Team
from retinue.testing import ScriptedModel, call

TOOLS = [
    *("read_file", "write_file", "edit_file", "list_files"),
    *("search_files", "delete_file", "move_file"),
]
CODE = "def one():\n    return 1\n\n\ndef two():\n    return 2\n"
TREE = {
    "test_top.py": "import app\n",
    "src/app.py": CODE,
    "src/README.md": "def is a keyword\n",
    "tests/unit/test_app.py": "def test_one():\n    assert one()\n",
}


def write(path, content="text"):
    return call("write_file", path=path, content=content)


def read(path, **more):
    return call("read_file", path=path, **more)


def edit(old, new, path="app.py", **more):
    return call("edit_file", path=path, old=old, new=new, **more)


def move(path, to):
    return call("move_file", path=path, to=to)


def delete(path):
    return call("delete_file", path=path)


def in_tree(*calls, tree=TREE):
    script = {"billing": [[write(*file) for file in tree.items()], *calls, "Done."]}
    team, model = desk(script, billing={"tools": TOOLS})
    team.run("invoice")
    return [seen.last for seen in model.seen[2:]]


def paths(listing):
    return [line.split(" ")[0] for line in listing.splitlines()]


@pytest.fixture
def attached(tmp_path):
    def save(content=CODE, name="app.py"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"glob": "**/test_*.py"}, ["test_top.py", "tests/unit/test_app.py"]),
        ({"glob": "*app.py"}, ["src/app.py", "tests/unit/test_app.py"]),
        ({"glob": "/*.py"}, ["test_top.py"]),
        ({"glob": "src/*.{py,md}"}, ["src/README.md", "src/app.py"]),
        ({"glob": "unit/*", "folder": "tests"}, ["tests/unit/test_app.py"]),
    ],
)
def test_files_are_listed_by_glob(arguments, found):
    assert paths(in_tree(call("list_files", **arguments))[0]) == found


def test_files_are_searched_by_pattern():
    by_pattern, counted, literal, bad, neither = in_tree(
        call("search_files", pattern=r"^def t\w+\(\):$", glob="*.py"),
        call("search_files", pattern="(?i)DEF ", folder="src", per_file=True),
        call("search_files", text="assert one("),
        call("search_files", pattern="one("),
        call("search_files", glob="*.py"),
    )
    assert by_pattern == "src/app.py:5: def two():\ntests/unit/test_app.py:1: def test_one():"
    assert counted == "src/README.md: 1 line\nsrc/app.py: 2 lines"
    assert literal == "tests/unit/test_app.py:2: assert one()"
    assert "missing )" in bad and "give it as text" in bad and "a text or a pattern" in neither


def test_a_letter_is_found_however_its_accent_is_written():
    searches = [call("search_files", **{key: "Zürich"}) for key in ("text", "pattern")]
    assert all(hit.startswith("a:1:") for hit in in_tree(*searches, tree={"a": "Zu\u0308rich"}))


def test_no_pattern_or_glob_hangs_the_run():
    backtracking, huge, stars, braces = in_tree(
        call("search_files", pattern="^(a|aa)+$"),
        call("search_files", pattern="((a{1000}){1000}){1000}"),
        call("list_files", glob="*a" * 30 + "*[bc]"),
        call("list_files", glob="{1..999999999}"),
        tree={"a" * 200: "a" * 5000 + "!"},
    )
    assert backtracking == "No line matches." and "cannot be used" in huge
    assert "fewer stars" in stars or "No file" in stars
    assert "cannot be used" in braces


def test_a_range_of_lines_is_read():
    lines = [f"line {n}" for n in range(1, 3001)]
    some, to_the_end, many, beyond, backwards = in_tree(
        read("a", start_line=200, end_line=260),
        read("a", start_line=3000, end_line=10**30),
        read("a", start_line=1),
        read("a", start_line=3001),
        read("a", start_line=9, end_line=3),
        tree={"a": "\r\n".join(lines)},
    )
    assert some.split("\n") == ["[a, lines 200-260]", *lines[199:260]]
    assert to_the_end == "[a, line 3000]\nline 3000"
    assert many.endswith("line 1110\n[Read on with start_line=1111.]")
    assert "only 3,000 lines" in beyond and "before start_line" in backwards


def test_every_place_is_replaced_if_that_is_asked():
    refused, replaced, after = in_tree(
        edit("return", "yield", "src/app.py"),
        edit("return", "yield", "src/app.py", replace_all=True),
        read("src/app.py"),
    )
    assert "replace_all" in refused and "2 places" in replaced
    assert after == CODE.replace("return", "yield")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_an_edit_keeps_the_files_encoding(attached, encoding):
    text = "# Le café est fermé à midi, désolé.\r\nx = 1\r\n"
    script = {"billing": [read("app.py"), edit("désolé.\nx", "hélas.\ny"), "Done."]}
    team, _ = desk(script, billing={"tools": TOOLS})
    run = team.run("invoice", files=attached(text.encode(encoding)))
    wanted = text.replace("désolé.\r\nx", "hélas.\r\ny")
    assert team.read_file(run.id, "app.py") == wanted.encode(encoding)


def test_a_log_in_colour_is_text():
    log = "\x1b[31mFAILED\x1b[0m test_one\n" * 5
    assert "test_one" in in_tree(read("log"), tree={"log": log})[0]


@on_both_engines
def test_files_are_deleted_and_moved(attached):
    turns = [
        delete("old.txt"),
        move("app.py", "src/app.py"),
        move("logo.bin", "src/app.py"),
        delete("src"),
        write("src/app.py", "unread"),
        move("src/app.py", "main.py"),
        write("src"),
        call("list_files"),
    ]
    team, model = desk({"billing": [*turns, "Done."]}, billing={"tools": TOOLS})
    files = [attached(), attached("x", "old.txt"), attached(b"\0", "logo.bin")]
    run = team.run("invoice", files=files)
    _, _, _, taken, folder, unread, _, _, listed = (seen.last for seen in model.seen)
    assert "exists already" in taken and "is a folder" in folder and "conflict" in unread
    assert paths(listed) == ["logo.bin", "main.py", "src"]
    assert team.read_file(run.id, "main.py") == CODE.encode()


def test_a_run_that_moves_and_deletes_is_replayed():
    turns = [write("a"), write("b"), move("a", "c"), delete("b"), call("list_files"), "Done."]
    team, _ = desk({"billing": turns}, billing={"tools": TOOLS})
    run = team.run("invoice")
    assert team.replay(run.id) is None


def test_another_tasks_work_is_not_deleted_unseen():
    script = {"billing": [write("a"), "B"], "tech": [delete("a"), read("a"), delete("a"), "T"]}
    team, model = desk(script, billing={"tools": TOOLS}, tech={"tools": TOOLS})
    run = team.run("Go", plan=Plan.sequence(("billing", "1"), ("tech", "2")))
    assert "conflict" in seen_by(model, "tech")[1].last and run.files == []


def team_of(model, nested, **agent):
    """One agent with the file tools, by itself or in an inner team under the same grants."""
    grants = {key: agent.pop(key) for key in ("reads", "writes") if key in agent}
    coder = {"keywords": "go", "tools": TOOLS, **agent}
    if not nested:
        return Team([Agent("coder", "Code", **coder, **grants)], model=model)
    inner = Team([Agent("coder", "Code", **coder)], model=model)
    return Team([Agent("inner", "Code", keywords="go", graph=inner, **grants)], model=model)


@pytest.mark.parametrize("nested", [False, True])
def test_moving_and_deleting_keep_to_the_grants(attached, nested):
    tries = [delete("app.py"), move("app.py", "out/app.py"), move("out/a", "a")]
    allowed = [move("out/a", "out/b"), write("out/c"), delete("out/c")]
    model = ScriptedModel({"coder": [write("out/a"), *tries, *allowed, "Done."]})
    run = team_of(model, nested, writes="out").run("go", files=attached())
    assert all("write only in: out/" in seen.last for seen in model.seen[2:5])
    assert [file.path for file in run.files] == ["out/b"]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("refused", "ways_round"),
    [
        (edit("1", "3"), [delete("app.py"), move("app.py", "b")]),
        (write("new.py"), [move("app.py", "./new.py")]),
        (delete("app.py"), [move("app.py", "b"), write("app.py", "")]),
        (move("app.py", "b"), [write("b", CODE), delete("app.py")]),
    ],
)
def test_a_refusal_is_not_got_round_with_another_file_tool(attached, nested, refused, ways_round):
    model = ScriptedModel({"coder": [read("app.py"), refused, *ways_round, "Done."]})
    team = team_of(model, nested, approve=refused["name"])
    run = team.resume(team.run("go", files=attached()).id, "no")
    assert all("the user refused that earlier" in seen.last for seen in model.seen[3:])
    assert (run.status, run.files) == ("done", [])
    assert team.read_file(run.id, "app.py") == CODE.encode()


def side_by_side(file, theirs, *ours):
    """One agent reads a file, another changes it, and then the first does."""
    delegate = call("delegate", subtasks=[{"id": "a", "agent": "tech", "task": "Change it"}])
    script = {
        "billing": [read("app.py"), delegate, *ours, "Done."],
        "tech": [read("app.py"), theirs, "Changed."],
    }
    billing = {"tools": TOOLS, "delegates_to": "tech"}
    team, model = desk(script, billing=billing, tech={"tools": TOOLS})
    run = team.run("invoice", files=file)
    return team.read_file(run.id, "app.py").decode(), model.seen[-1].last


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("whole", [False, True])
def test_edits_of_different_functions_are_both_kept(attached, end, whole):
    code = CODE.replace("\n", end)
    ours = write("app.py", code.replace("2", "22")) if whole else edit("return 2", "return 22")
    text, told = side_by_side(attached(code), edit("return 1", "x = 1\n    return x"), ours)
    assert text == code.replace("2", "22").replace("return 1", f"x = 1{end}    return x")
    assert "merges it with changes that you have not seen" in told


def test_a_later_write_from_memory_does_not_undo_what_was_merged(attached):
    ours = [write("app.py", CODE.replace("2", digit)) for digit in "34"]
    text, _ = side_by_side(attached(), edit("return 1", "return 9"), *ours)
    assert text == CODE.replace("1", "9").replace("2", "4")


@pytest.mark.parametrize(
    ("content", "theirs", "ours", "why"),
    [
        (CODE, ("return 1", "return 10"), edit("return 1", "return 5"), "both changed line 2"),
        (CODE, ("2\n", "2\na\n"), edit("2\n", "2\nb\n"), "both changed line 7"),
        (CODE, ("2\n", "2"), edit("2\n", "2\nb\n"), "both changed its end"),
    ],
)
def test_edits_that_overlap_are_a_conflict(attached, content, theirs, ours, why):
    text, told = side_by_side(attached(content), edit(*theirs), ours)
    assert "conflict: app.py is at version 2, by tech" in told and why in told
    assert text == content.replace(*theirs)


def test_binary_files_are_never_merged(attached):
    theirs, ours = write("app.py", "A\n\0\nb\n"), write("app.py", "a\n\0\nB\n")
    text, told = side_by_side(attached("a\n\0\nb\n"), theirs, ours)
    assert text == "A\n\0\nb\n" and "conflict" in told and "binary" in told


@on_both_engines
def test_many_agents_at_once_each_keep_their_edit_of_one_file(attached):
    chance, lines = random.Random(19), [f"line {n}.\n" for n in range(40)]
    changes = {
        line: chance.choice(["", line.upper(), f"{line.title()}more\n"])
        for line in chance.sample(lines, 8)
    }
    script = {
        f"t{n}": [read("app.py"), edit(*change), "Done."]
        for n, change in enumerate(changes.items())
    }
    team, _ = desk(script | {"supervisor": ["All done."]}, billing={"tools": TOOLS})
    plan = Plan([Subtask(id, "billing", "Edit") for id in script])
    run = team.run("Go", plan=plan, files=attached("".join(lines)))
    assert team.read_file(run.id, "app.py").decode() == "".join(changes.get(a, a) for a in lines)


def test_an_inner_teams_edit_is_merged_too(attached):
    delegate = call("delegate", subtasks=[{"id": "a", "agent": "other", "task": "Change it"}])
    script = {
        "coder": [read("app.py"), delegate, edit("return 2", "return 4"), "Done."],
        "other": [read("app.py"), edit("return 1", "return 3"), "Changed."],
    }
    model = ScriptedModel(script)
    coder = Agent("coder", "Code", keywords="go", tools=TOOLS, delegates_to="other")
    inner = Team([coder, Agent("other", "More code", tools=TOOLS)], model=model)
    team = Team([Agent("inner", "Code", keywords="go", graph=inner)], model=model)
    run = team.run("go", files=attached())
    assert team.read_file(run.id, "app.py").decode() == CODE.replace("1", "3").replace("2", "4")


def test_a_callers_files_are_those_of_the_moment_and_of_its_grants(attached):
    def copy(caller: Caller) -> list:
        for path in caller.files:
            caller.write_file(f"{path}.copy", caller.files[path].read_bytes())
        return [*caller.files, len(caller.files), "app.py" in caller.files]

    billing = {"tools": [copy, "write_file"], "reads": [], "writes": "out"}
    team, _ = desk({"billing": [write("out/a"), call("copy"), lambda s: s.last]}, billing=billing)
    assert team.run("invoice", files=attached()).answer == '["out/a", 1, false]'
