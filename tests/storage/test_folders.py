"""A folder goes into a workspace, and exactly the run's change comes out."""

import io
import os
import random
import shutil
import subprocess
import tarfile

import pytest
from desk import desk
from documents import pdf_of
from serving import served

from retinue import InputError
from retinue.core.files import MAX_FILES
from retinue.core.ignoring import holds_secrets
from retinue.testing import ask_user, call
from retinue.toolkit.python.choice import bubblewrap_problem

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
needs_bubblewrap = pytest.mark.skipif(bool(bubblewrap_problem()), reason="bubblewrap does not work")

TOOLS = {"tools": "read_file, write_file, list_files, delete_file, move_file, shell"}
CHANGES = [
    call("read_file", path="old.py"),
    call("delete_file", path="old.py"),
    call("move_file", path="a/__init__.py", to="c/__init__.py"),
    call("write_file", path="bin/go", content="#!/bin/sh\necho went\n"),
]
REPOSITORY = {"old.py": "old\n", "a/__init__.py": "a\n", "b/__init__.py": "b\n", "run.sh*": "ls\n"}
CHANGED = {"c/__init__.py": "a\n", "b/__init__.py": "b\n", "run.sh*": "ls\n"}
CHANGED["bin/go*"] = "#!/bin/sh\necho went\n"


def make(folder, tree):
    """A name that ends in a star is executable."""
    for name, content in tree.items():
        path = folder / name.removesuffix("*")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(0o755 if name.endswith("*") else 0o644)
    return folder


def tree_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {
        f"{path.relative_to(folder)}{'*' * bool(path.stat().st_mode & 0o100)}": path.read_bytes()
        for path in files
    }


def git(folder, *arguments, given=""):
    alone = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "HOME": str(folder)}
    how = {"cwd": folder, "env": alone, "input": given.encode(), "capture_output": True}
    done = subprocess.run(["git", *arguments], **how)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def attached(folder):
    team, _ = desk({"billing": ["Done."]})
    return [file.path for file in team.events(team.run("invoice", files=[folder]).id)[0].files]


@needs_git
@pytest.mark.parametrize("on_a_server", [False, True])
def test_the_diff_and_the_saved_files_are_exactly_the_change(on_a_server, store, tmp_path):
    first, second = (make(tmp_path / name, REPOSITORY) for name in ("first", "second"))
    team, _ = desk({"billing": [*CHANGES, "Done."]}, billing=TOOLS, store=store)
    with served(team) as server:
        front = server.client if on_a_server else team
        run = front.run("invoice", files=[first])
        patch = front.diff(run.id)
    assert run.deleted == ["a/__init__.py", "old.py"] and "rename to c/__init__.py" in patch
    git(first, "apply", given=patch)
    team.save_files(run.id, second)
    assert tree_of(first) == tree_of(second) == tree_of(make(tmp_path / "wanted", CHANGED))
    assert not (second / "a").exists()


@needs_git
@pytest.mark.parametrize("seed", range(30))
def test_what_is_left_out_is_what_git_ignores(seed, tmp_path):
    draw, names = random.Random(seed), ["a", "b.log", "build", "c d", "keep.log", "#e"]
    rules = [
        "*.log",
        "!keep.log",
        "build/",
        "/a",
        "a/**",
        "**/c d",
        "!build",
        "\\#e",
        "a/b.log",
        "[",
        "!a/",
        "*",
        "!*/",
        "a/*",
        "**/a/**/b.log",
        "?.log ",
        "[a-b]",
    ]
    tree = {"/".join(draw.choices(names, k=3)): "x" for _ in range(40)}
    for folder in "", "a/", "build/":
        tree[f"{folder}.gitignore"] = "\r\n".join(draw.sample(rules, 3)) + "\r\n"
    tree[".gitignore"] += "!.gitignore"
    git(make(tmp_path / "repo", tree), "init", "-q")
    kept = git(tmp_path / "repo", "ls-files", "-z", "--others", "--exclude-standard")
    assert attached(tmp_path / "repo") == sorted(kept.split("\0")[:-1])


def test_secrets_stores_caches_and_links_that_lead_out_stay_out(tmp_path, caplog):
    private = [".env", "api/.env.local", ".git/config", ".retinue/runs.sqlite", "env/pyvenv.cfg"]
    tree = dict.fromkeys([*private, "a/__pycache__/b.pyc", ".env.example", "AGENTS.md"], "x")
    repo, outside = make(tmp_path / "repo", tree), make(tmp_path / "outside", {"key": "x"})
    links = {
        "out": outside / "key",
        "dir": outside,
        "env.txt": ".env",
        "loop": ".",
        "B.md": "AGENTS.md",
    }
    for name, target in links.items():
        (repo / name).symlink_to(target)
    os.mkfifo(repo / "pipe")
    assert attached(repo) == [".env.example", "AGENTS.md", "B.md"]
    assert "out (a link to no attached file)" in caplog.text


def test_a_folder_past_the_limit_or_with_nothing_is_refused_before_anything_is_kept(tmp_path):
    team, _ = desk([], store=tmp_path / "store")
    (big := tmp_path / "big").mkdir()
    with pytest.raises(InputError, match="it is empty"):
        team.run("invoice", files=[big])
    for number in range(MAX_FILES + 1):
        (big / str(number)).touch()
    with pytest.raises(InputError, match=r"can have 10,000 files.*\.gitignore"):
        team.run("invoice", files=[big])
    assert not [*(tmp_path / "store").rglob("contents/*")]


def test_what_lies_in_a_folder_is_not_shown_until_it_is_read_but_its_guide_is(tmp_path):
    tree = {"a.pdf": pdf_of("Rent"), "AGENTS.md": "Use tabs.", "web/AGENTS.md": "Use spaces."}
    tree |= {f"src/{number}.py": "" for number in range(60)}
    team, model = desk({"billing": ["Done."]}, billing=TOOLS)
    run = team.run("invoice", files=[make(tmp_path / "repo", tree)])
    opening = model.seen[0].messages[1].content
    assert isinstance(opening, str) and "a.pdf, src/ (60 files)" in opening
    assert "Use tabs." in opening and "web/AGENTS.md" in opening and "Use spaces." not in opening
    assert team.replay(run.id) is None


@pytest.mark.parametrize("edited", ["old.py", "bin/go", "c"])
def test_nothing_is_saved_or_deleted_if_a_file_of_the_users_would_be_lost(edited, tmp_path):
    repo = make(tmp_path / "repo", REPOSITORY)
    team, _ = desk({"billing": [*CHANGES, "Done."]}, billing=TOOLS)
    run = team.run("invoice", files=[repo])
    before = tree_of(make(repo, {edited: "mine\n"}))
    with pytest.raises(InputError, match="Nothing was saved"):
        team.save_files(run.id, repo)
    assert tree_of(repo) == before


def test_no_agent_writes_gits_own_files():
    hook = call("write_file", path=".GIT/hooks/pre-commit", content="#!/bin/sh")
    team, _ = desk({"billing": [hook, lambda seen: seen.last]}, billing=TOOLS)
    assert "no part of the workspace" in team.run("invoice").answer


NAMES = ["a", "a/b", "a/b/c.py", "d e.txt", 'q"uote', "é/ü.md", "e\u0301.nfd", "-x", "b/a", "字"]


def random_content(draw, like=b""):
    lines = like.splitlines(True) or [
        b"%d\n" % draw.randrange(9) for _ in range(draw.randrange(40))
    ]
    for _ in range(draw.randrange(4)):
        odd = [
            b"",
            b"\r\n",
            b"--- a\n",
            b"@@ -1 +1 @@\n",
            b"caf\xe9\n",
            b"\0",
            b"end",
            b"\x0c\r",
            b"\n",
        ]
        place = draw.randrange(len(lines) + 1)
        lines[place : place + draw.randrange(2)] = [draw.choice(odd)]
    return b"".join(lines) if draw.random() < 0.9 else draw.randbytes(draw.randrange(300))


def random_tree(draw, earlier):
    tree, contents = {}, [*earlier.values()] or [b""]
    for name in draw.sample(NAMES if not earlier else [n for n in NAMES if "nfd" not in n], 6):
        taken = [other.removesuffix("*") for other in tree]
        if not any(f"{a}/".startswith(f"{b}/") for o in taken for a, b in ((o, name), (name, o))):
            own = earlier.get(name, earlier.get(f"{name}*", b""))
            content = draw.choice([own, draw.choice(contents), *[random_content(draw, own)] * 2])
            tree[name + "*" * (draw.random() < 0.3)] = content
    return tree


@needs_git
@needs_bubblewrap
@pytest.mark.parametrize("seed", range(25))
def test_git_apply_of_the_diff_gives_exactly_the_workspace(seed, tmp_path):
    draw = random.Random(seed)
    before = random_tree(draw, {})
    after = random_tree(draw, before)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.add(make(tmp_path / "wanted", after), ".")
    command = f"rm -rf ./*; echo {packed.getvalue().hex()} | python -c '{UNPACK}'"
    team, model = desk({"billing": [call("shell", command=command), "Done."]}, billing=TOOLS)
    patched, saved = (make(tmp_path / name, before) for name in ("patched", "saved"))
    run = team.run("invoice", files=[patched])
    assert "Error" not in model.seen[-1].last
    git(patched, "apply", given=team.diff(run.id))
    team.save_files(run.id, saved)
    assert tree_of(patched) == tree_of(saved) == after


UNPACK = (
    "import io, tarfile; tarfile.open(fileobj=io.BytesIO(bytes.fromhex(input())))"
    '.extractall(filter="data")'
)


@pytest.mark.parametrize("name", ["../out", "/abs/../../out"])
def test_a_server_unpacks_an_archive_only_inside_its_folder(name, file):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(name))
    with served(desk([], store=file)[0]) as server:
        for body in packed.getvalue(), b"no archive":
            assert "no sound tar archive" in server.http.post("/folders", content=body).text


APPLICATION = """
from retinue import Agent, Team
from retinue.testing import ScriptedModel, call

turns = [call("move_file", path="old.py", to="new.py"), "Done."]
team = Team([Agent("a", "All", tools="move_file", patterns=".")], model=ScriptedModel(turns))
"""


def test_the_command_line_shows_the_diff_and_applies_it(retinue, tmp_path):
    make(tmp_path, {"graph.py": APPLICATION, "repo/old.py": "x\r\n"})
    assert "retinue diff r" in retinue("run", "Go", "--file", "repo", "--id", "r").err
    assert "rename from old.py" in retinue("diff", "r").out
    assert "old.py  deleted" in retinue("files", "r", "--out", "repo").out
    assert tree_of(tmp_path / "repo") == {"new.py": b"x\r\n"}


def write(path, content):
    return [call("read_file", path=path), call("write_file", path=path, content=content)]


def paths_at_the_start(team, run):
    return sorted(file.path for file in team.events(run.id)[0].files)


@pytest.mark.parametrize("name", ["runs.db", "data/runs.sqlite", "state"])
def test_a_store_inside_the_folder_stays_out_under_any_name(name, tmp_path):
    repo = make(tmp_path / "repo", {"a.py": "a", "data/own.db": "x", "data/own.db-files/b": "b"})
    team, _ = desk({"billing": ["Done."] * 2}, store=repo / name)
    first, second = (team.run("invoice", files=[repo], id="same") for _ in range(2))
    assert first.id == second.id
    assert paths_at_the_start(team, first) == ["a.py", "data/own.db", "data/own.db-files/b"]


def test_the_rules_of_the_repository_around_a_folder_hold_in_it(tmp_path, caplog):
    tree = {
        ".gitignore": "*.key\ndata/*\n",
        ".git/info/exclude": "mine",
        "pkg/.gitignore": "!b.key",
    }
    names = ["pkg/a.py", "pkg/a.key", "pkg/b.key", "pkg/mine", "data/c.csv"]
    repo = make(tmp_path / "repo", tree | dict.fromkeys(names, "x"))
    assert attached(repo / "pkg") == [".gitignore", "a.py", "b.key"]
    assert "a.key (its repository ignores it)" in caplog.text
    assert "pkg/mine" not in attached(repo) and attached(repo / "data") == ["c.csv"]


@pytest.mark.parametrize("on_a_server", [False, True])
def test_a_folder_that_is_attached_again_loses_what_was_deleted_on_disk(
    on_a_server, file, tmp_path
):
    repo = make(tmp_path / "repo", {"kept": "k", "edited": "e", "gone": "g", "d": "d"})
    other = make(tmp_path / "other", {"o": "o"})
    turns = [*write("edited", "E"), call("write_file", path="new", content="n"), *["Done."] * 4]
    team, _ = desk({"billing": turns}, billing=TOOLS, store=file)
    with served(team) as server:
        front = server.client if on_a_server else team
        front.run("invoice", files=[repo], thread="t")
        front.run("invoice", files=[other], thread="t")
        for name in "edited", "gone", "d":
            (repo / name).unlink()
        make(repo, {"d/x": "x"})
        runs = [front.run("invoice", files=files, thread="t") for files in ([repo], [])]
    assert [paths_at_the_start(team, run) for run in runs] == [["d/x", "kept", "new", "o"]] * 2


def test_so_does_one_that_comes_with_an_answer(tmp_path):
    repo = make(tmp_path / "repo", {"kept": "k", "gone": "g"})
    turns = [ask_user("Which?"), call("list_files"), "Done."]
    team, model = desk({"billing": turns}, billing={"tools": "list_files"})
    first = team.run("invoice", files=[repo], thread="t")
    (repo / "gone").unlink()
    assert team.run("This one", files=[repo], thread="t").id == first.id
    assert "kept" in model.seen[-1].last and "gone" not in model.seen[-1].last
    assert team.diff(first.id) == ""


def test_a_threads_runs_are_saved_in_order_and_the_user_is_told_so(tmp_path, caplog):
    repo = make(tmp_path / "repo", {"a": "a", "b": "b"})
    turns = [*write("a", "a1"), "Done.", *write("b", "b2"), "Done.", *write("a", "a33"), "Done."]
    team, _ = desk({"billing": turns}, billing=TOOLS)
    runs = [team.run("invoice", files=files, thread="t") for files in ([repo], [], [])]
    with pytest.raises(InputError, match="in their order"):
        team.save_files(runs[2].id, repo)
    team.save_files(runs[1].id, repo)
    assert f"An earlier run changed {repo / 'a'}" in caplog.text
    caplog.clear()
    for run in runs:
        team.save_files(run.id, repo)
    assert tree_of(repo) == {"a": b"a33", "b": b"b2"} and not caplog.text


@needs_git
@pytest.mark.parametrize("on_a_server", [False, True])
def test_a_changed_copy_of_a_link_takes_the_links_place(on_a_server, file, tmp_path):
    first, second = (make(tmp_path / name, {"real": "r\n"}) for name in ("first", "second"))
    for folder in first, second:
        for name in "edited", "deleted", "moved", "left":
            (folder / name).symlink_to("real")
    turns = [*write("edited", "e\n"), *write("real", "R\n"), call("read_file", path="deleted")]
    turns += [call("delete_file", path="deleted"), call("move_file", path="moved", to="there")]
    team, _ = desk({"billing": [*turns, "Done."]}, billing=TOOLS, store=file)
    with served(team) as server:
        run = (server.client if on_a_server else team).run("invoice", files=[first])
    git(first, "apply", given=team.diff(run.id))
    team.save_files(run.id, second)
    wanted = {"real": b"R\n", "left": b"R\n", "edited": b"e\n", "there": b"r\n"}
    assert tree_of(first) == tree_of(second) == wanted


def test_two_changes_are_not_saved_to_what_has_since_become_one_file(tmp_path):
    repo = make(tmp_path / "repo", {"a": "x", "b": "x"})
    team, _ = desk({"billing": [*write("a", "1"), *write("b", "2"), "Done."]}, billing=TOOLS)
    run = team.run("invoice", files=[repo])
    (repo / "b").unlink()
    (repo / "b").symlink_to("a")
    with pytest.raises(InputError, match="one file"):
        team.save_files(run.id, repo)
    assert tree_of(repo) == {"a": b"x", "b": b"x"}


def test_a_new_file_goes_into_its_folder_as_the_disk_spells_that(tmp_path):
    repo = make(tmp_path / "repo", {"cafe\u0301/a": "a"})
    new = call("write_file", path="caf\xe9/in/b", content="b")
    team, _ = desk({"billing": [new, "Done."]}, billing=TOOLS)
    team.save_files(team.run("invoice", files=[repo]).id, repo)
    assert tree_of(repo) == {"cafe\u0301/a": b"a", "cafe\u0301/in/b": b"b"}


def test_a_file_of_settings_holds_secrets_unless_it_is_a_template():
    secret = [".env", ".envrc", ".env.local", "prod.env", "DB.ENV", "resample.env"]
    harmless = [".env.example", "sample.env", "prod.example.env", "env.py"]
    assert [*filter(holds_secrets, secret + harmless)] == secret
