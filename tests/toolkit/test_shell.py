"""`shell` in the project's own environment, and checklists that code decides."""

import json
import sys
import venv

import pytest
from desk import desk, seen_by, task
from engines import on_both_engines
from serving import served

from retinue import ConfigError, InputError, Plan, Subtask
from retinue.testing import ask_user, call, delegate
from retinue.toolkit.python.choice import bubblewrap_problem

pytestmark = pytest.mark.skipif(bool(bubblewrap_problem()), reason="bubblewrap does not work")

CODER = {"tools": "shell, write_file, read_file, edit_file"}


def shell(command):
    return call("shell", command=command)


def write(path, content):
    return call("write_file", path=path, content=content)


def results(*turns, coder=(), files=(), **settings):
    team, model = desk({"billing": [*turns, "Done."]}, billing=CODER | dict(coder), **settings)
    run = team.run("invoice", files=files)
    return run, [seen.last for seen in model.seen[1:]]


@pytest.fixture
def project(tmp_path):
    """It is installed as editable in its own environment, which has a package that ours lacks."""
    top = tmp_path / "project"
    venv.create(top / ".venv", symlinks=True)
    (packages,) = top.glob(".venv/lib/*/site-packages")
    origin = json.dumps({"url": top.as_uri(), "dir_info": {"editable": True}})
    tree = {
        top / "src/shop.py": "PRICE = 1\n",
        top / ".env": "KEY=1",
        packages / "only_here.py": "NAME = 'theirs'",
        packages / "shop.pth": f"{top / 'src'}\n",
        packages / "shop-1.dist-info/direct_url.json": origin,
        top / ".venv/bin/price": f"#!{top}/.venv/bin/python\nimport shop; print(shop.PRICE)",
        top / ".venv/bin/activate": "export KEY=hunter2",
    }
    for path, text in tree.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    return top


@pytest.mark.parametrize("sandbox", ["bubblewrap", "unconfined"])
def test_commands_run_in_the_projects_environment_on_the_workspaces_code(project, sandbox):
    turns = [
        shell("python -c 'import only_here; print(only_here.NAME)'"),
        shell("python -c 'import langgraph'"),
        shell("echo 'PRICE = 2' > src/shop.py; price"),
    ]
    python = {"environment": project / ".venv", "sandbox": sandbox}
    _, (theirs, ours, price) = results(*turns, files=[project], python=python)
    assert theirs == "theirs" and "[Exit status 1]" in ours and price.startswith("2\n")
    assert (project / "src/shop.py").read_text() == "PRICE = 1\n"


def test_the_sandbox_shows_nothing_else_of_the_project(project):
    look = shell(f"cd {project}; cat .env src/shop.py .venv/bin/activate; touch .venv/bin/x")
    _, (said,) = results(look, python={"environment": project / ".venv"})
    assert said.count("No such file") == 2 and "hunter2" not in said and "Read-only" in said


def test_a_folder_that_is_no_environment_is_refused_when_the_team_is_built(tmp_path):
    with pytest.raises(ConfigError, match="has no bin/python"):
        desk([], python={"environment": tmp_path})


def test_a_script_runs_and_caches_and_ignored_files_are_not_saved():
    litter = (
        "mkdir .ruff_cache dist; touch .ruff_cache/a dist/b c.txt; git init -q . 2>/dev/null; ./go"
    )
    turns = [write(".gitignore", "dist/"), write("go", "#!/bin/sh\necho went"), shell(litter)]
    run, said = results(*turns, shell("chmod -x go; ls dist"))
    assert said[2].startswith("went") and "a .gitignore names them: dist/b" in said[2]
    assert said[3].startswith("b\n[Wrote: go")
    assert {f.path: f.executable for f in run.files} == {".gitignore": 0, "go": 0, "c.txt": 0}


def test_later_calls_save_every_kind_of_change():
    through_memory = "import mmap; f = open('e/b/f', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 121"
    commands = [
        "mkdir -p a/b z; echo x > a/b/f; echo x > z/g",
        "mv a e",
        f'python -c "{through_memory}"',
    ]
    commands += [
        "rm -r z; echo x > z",
        "mkdir -p n/m",
        "echo x > n/m/h",
        "mv n /tmp/n; echo y > /tmp/n/m/h",
    ]
    run, said = results(*map(shell, commands), call("read_file", path="e/b/f"))
    assert sorted(file.path for file in run.files) == ["e/b/f", "z"] and said[-1] == "y\n"


def test_grants_and_the_approval_of_python_hold_for_the_shell():
    run, (said,) = results(shell("mkdir out; touch out/a b"), coder={"writes": "out"})
    assert [file.path for file in run.files] == ["out/a"] and "you may write only in: out/" in said
    guarded = {"tools": "shell, exec_python", "approve": "exec_python"}
    team, _ = desk({"billing": [shell("ls")]}, billing=guarded)
    assert team.run("invoice").questions[0].tool == "shell"


def test_monty_says_that_it_has_no_shell():
    _, (said,) = results(shell("ls"), python={"sandbox": "monty"})
    assert "no shell here" in said


@on_both_engines
def test_a_command_decides_an_item_and_no_model_is_asked():
    tests = f"{sys.executable} -m pytest -q"
    plan = delegate(
        {
            "id": "a",
            "agent": "billing",
            "task": "Do",
            "checklist": [f"$ {tests}; s=$?; touch left; exit $s"],
        }
    )
    turns = [write("test_a.py", "def test_a(): assert 0"), "All pass."]
    turns += [write("test_a.py", "def test_a(): pass"), "Now."]
    team, model = desk({"supervisor": [plan, "Done."], "a": turns}, billing=CODER)
    run = team.run("Go")
    assert (task(run, "a").result, [file.path for file in run.files]) == ("Now.", ["test_a.py"])
    assert "1 failed" in seen_by(model, "a")[2].last and team.replay(run.id) is None


def names_a_city(answer, caller):
    """It names the city."""
    assert "Rome" in answer, f"task {caller.task} names none"


@on_both_engines
@pytest.mark.parametrize(
    "check",
    [names_a_city, lambda answer: "Rome" in answer, lambda answer: answer == "Rome" or None],
)
def test_a_function_decides_an_item(check):
    team, model = desk({"a": ["Paris", "Rome"], "b": ["Paris"] * 3})
    subtasks = [Subtask(id, "tech", "Which?", checklist=check) for id in "ab"]
    run = team.run("Go", plan=Plan(subtasks))
    assert [each.status for each in run.tasks[1:]] == ["done", "failed"]
    assert ("task a names none" in seen_by(model, "a")[1].last) == (check is names_a_city)


@pytest.mark.parametrize("coder", [{}, CODER | {"approve": "shell"}])
def test_a_checklist_gives_no_shell_to_a_model_or_a_caller_that_has_none(coder, file):
    plan = delegate({"id": "a", "agent": "billing", "task": "Do", "checklist": [{"command": "ls"}]})
    team, model = desk({"supervisor": [plan, ask_user("Now?")]}, billing=coder, store=file)
    with served(team) as server:
        run = server.client.run("Go")
        assert "may not use shell without approval" in model.seen[-1].last
        with pytest.raises(InputError, match="may not use shell"):
            server.client.add_task(run.id, Subtask("x", "billing", "Do", checklist="$ ls"))


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("from_above", [False, True])
def test_an_editable_project_is_found_in_any_layout(project, is_mapped, from_above, tmp_path):
    (project / "pyproject.toml").touch()
    if is_mapped:
        (paths,) = project.glob(".venv/lib/*/site-packages/shop.pth")
        mapping = f"MAPPING: dict[str, str] = {{'shop': '{project}/src/shop'}}\n"
        paths.rename(paths.with_name("__editable___shop_1_finder.py")).write_text(mapping)
    turns = [shell("sed -i s/1/2/ $(find . -name shop.py)"), shell("price")]
    settings = {"environment": project / ".venv"}
    _, said = results(*turns, files=[tmp_path if from_above else project], python=settings)
    assert said[1] == "2"


@pytest.mark.parametrize(
    ("commands", "saved"),
    [
        (["echo old > .gitignore; echo x > a", "mkdir old; mv a old"], {"old/a": b"x\n"}),
        (["echo a > .gitignore; echo x > a", "rm .gitignore; touch .gitignore"], {"a": b"x\n"}),
        (["echo a > .gitignore; echo x > a", "rm .gitignore"], {"a": b"x\n"}),
        (["python -m venv --without-pip v; echo x > a"], {"a": b"x\n"}),
        (["echo x > a; ln a b", "echo y > b"], {"a": b"y\n", "b": b"y\n"}),
        (["cd ..; rm -r workspace; mkdir workspace", "echo x > a"], {"a": b"x\n"}),
    ],
)
def test_what_is_saved_is_what_the_commands_left(commands, saved):
    team, _ = desk({"billing": [*map(shell, commands), "Done."]}, billing=CODER)
    run = team.run("invoice")
    paths = {file.path for file in run.files} - {".gitignore"}
    assert {path: team.read_file(run.id, path) for path in paths} == saved


@pytest.mark.parametrize("check", ["$ false | tail", lambda _: ["a fault"], lambda _: 1])
def test_a_failure_is_not_taken_for_success(check):
    team, _ = desk({"a": ["Done."] * 3})
    run = team.run("Go", plan=Plan([Subtask("a", "tech", "Do", checklist=check)]))
    assert task(run, "a").status == "failed"


@on_both_engines
def test_two_agents_commands_change_one_file_of_a_project(project):
    (project / "list").write_text("".join(f"{n}\n" for n in range(9)))
    script = {
        "supervisor": [delegate(("a", "billing", "Do"), ("b", "tech", "Do")), "Done."],
        "a": [shell("sed -i s/0/$(price)/ list"), "Done."],
        "b": [shell("sed -i s/8/end/ list"), "Done."],
    }
    team, _ = desk(script, billing=CODER, tech=CODER, python={"environment": project / ".venv"})
    team.save_files(team.run("Go", files=[project]).id, project)
    assert (project / "list").read_text().split() == [*"11234567", "end"]
