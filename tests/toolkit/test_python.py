"""`exec_python` and `python_input`: sessions, input and the workspace."""

import asyncio
import logging
import os

import pytest
from desk import after, desk, seen_by, setting, task

from retinue import ConfigError, Plan, Subtask
from retinue.testing import ask_user, call
from retinue.toolkit.python import choice
from retinue.toolkit.tool import ToolContext

TOOLS = {"tools": ["exec_python", "python_input", "read_file", "write_file", "edit_file"]}
PROBLEM = choice.bubblewrap_problem()
needs_bubblewrap = pytest.mark.skipif(bool(PROBLEM), reason=f"bubblewrap: {PROBLEM}")
BUBBLEWRAP = pytest.param("bubblewrap", marks=needs_bubblewrap)
sandboxes = pytest.mark.parametrize("sandbox", [BUBBLEWRAP, "monty"])
everywhere = pytest.mark.parametrize("sandbox", [BUBBLEWRAP, "monty", "unconfined"])


def py(code):
    return call("exec_python", code=code)


def typed(text):
    return call("python_input", text=text)


def write(path, content):
    return call("write_file", path=path, content=content)


def work(*turns, agent=(), files=(), **python):
    """The team, the run, and what each turn was answered with."""
    team, model = desk({"billing": [*turns, "Done."]}, billing=TOOLS | dict(agent), python=python)
    run = team.run("invoice", files=files)
    assert run.status == "done", run.reason
    return team, run, [seen.last for seen in model.seen[1:]]


@everywhere
def test_a_session_keeps_its_variables_through_errors(sandbox):
    _, _, told = work(
        py("x = 6"),
        py("print('é')\nx * 7"),
        py("print('before')\nx / 0"),
        py("x +"),
        py("str(x)"),
        sandbox=sandbox,
    )
    assert told[:2] == ["(The code ran, and printed nothing.)", "é\n42"]
    assert told[2].startswith("Error: the code failed.\nbefore\n") and "ZeroDivision" in told[2]
    assert "SyntaxError" in told[3] and told[4] == "'6'"


@needs_bubblewrap
def test_a_traceback_shows_only_the_agents_code_and_an_exit_keeps_the_session():
    _, _, told = work(
        py("import json, sys\njson.loads('{')"), py("sys.exit()"), py("sys.exit(3)"), py("json")
    )
    assert told[0].splitlines()[1:3] == [
        '  File "<call 1>", line 2, in <module>',
        "    json.loads('{')",
    ]
    assert len(told[0].splitlines()) == 4
    assert [text.startswith("Error") for text in told[1:]] == [False, True, False]


@everywhere
def test_input_is_answered_or_interrupted_by_new_code(sandbox):
    _, _, told = work(
        typed("early"),
        py("print('Hi')\nname = input('Name? ')\nprint(name, input(), input())\ninput('More? ')"),
        typed("Ada"),
        typed("a\nb"),
        py("name"),
        sandbox=sandbox,
    )
    assert "no code is waiting" in told[0]
    assert told[1] == "Hi\nName? \n[Waiting for input. Answer with python_input.]"
    assert told[3].startswith("Ada a b\nMore? ")
    assert told[4] == "[The code that was waiting for input was interrupted.]\n'Ada'"


@sandboxes
def test_code_that_will_not_stop_asking_is_ended(sandbox):
    stubborn = "while True:\n    try: input()\n    except BaseException: pass"
    _, _, told = work(py(stubborn), py("1 + 1"), sandbox=sandbox)
    assert "variables and imports are gone" in told[1] and told[1].endswith("\n2")


@needs_bubblewrap
def test_an_import_can_ask_for_input_and_sees_an_edit():
    _, _, told = work(
        [write("lib/rules.py", "LIVES = 3"), write("game.py", "from lib.rules import *\ninput()")],
        py("import game\ngame.LIVES"),
        typed(""),
        call("edit_file", path="lib/rules.py", old="3", new="5"),
        py("import game\ngame.LIVES"),
        typed(""),
    )
    assert (told[2], told[5]) == ("3", "5")


@sandboxes
def test_parallel_calls_take_turns(sandbox):
    first = py("import time\ntime.sleep(0.1)\norder = [1]")
    _, _, told = work([first, py("order.append(2)")], py("order"), sandbox=sandbox)
    assert told[1] == "[1, 2]"


@everywhere
def test_files_go_in_and_changes_come_back(sandbox, tmp_path):
    (tmp_path / "in.txt").write_text("abc")
    team, run, told = work(
        write("old/a.txt", "a"),
        py(
            "from pathlib import Path\nPath('old/b.txt').write_text(open('in.txt').read())\n"
            "Path('in.txt').write_text('xyz')\nPath('old/a.txt').unlink()"
        ),
        write("old/b.txt", "edited"),
        py("open('old/b.txt').read()"),
        files=[tmp_path / "in.txt"],
        sandbox=sandbox,
    )
    assert told[1] == "[Wrote: in.txt (3 bytes); old/b.txt (3 bytes)]\n[Deleted: old/a.txt]"
    assert told[3] == "'edited'"
    assert sorted(file.path for file in run.files) == ["in.txt", "old/b.txt"]
    assert (team.read_file(run.id, "in.txt"), (tmp_path / "in.txt").read_text()) == (b"xyz", "abc")


@sandboxes
def test_grants_hold_for_code(sandbox, tmp_path):
    (tmp_path / "hidden.txt").write_text("hidden")
    _, run, told = work(
        py("open('hidden.txt').read()"),
        py(
            "from pathlib import Path\nPath('out').mkdir()\n"
            "for name in ['out/a', 'hidden.txt']: Path(name).write_text('x')"
        ),
        agent={"reads": [], "writes": "out"},
        files=[tmp_path / "hidden.txt"],
        sandbox=sandbox,
    )
    assert "FileNotFoundError" in told[0]
    assert told[1].startswith("Error") and "you may write only in: out/" in told[1]
    assert [file.path for file in run.files] == ["out/a"]


@needs_bubblewrap
async def test_parallel_tasks_share_no_variables_and_no_temporary_files():
    written, looked = asyncio.Event(), asyncio.Event()
    look = py("import os; os.path.exists('/tmp/mine'), 'x' in dir()")
    script = {
        "billing": [py("x = open('/tmp/mine', 'w')"), setting(written, look), after(looked, "B")],
        "tech": [after(written, look), setting(looked, "T")],
    }
    team, model = desk(script, billing=TOOLS, tech=TOOLS)
    plan = Plan([Subtask(id=name, agent=name, task="Go") for name in script])
    await team.arun("Go", plan=plan)
    assert seen_by(model, "billing")[2].last == "(True, True)"
    assert seen_by(model, "tech")[1].last == "(False, False)"


async def test_a_file_that_changed_while_the_code_ran_is_a_conflict(tmp_path):
    signal = tmp_path / "signal"  # which only unconfined code can use to fix the order
    os.mkfifo(signal)

    async def meanwhile(context: ToolContext) -> None:
        with await asyncio.to_thread(signal.open, "w"):
            await context.workspace.write("plan", b"tool")

    slow = py(f"open('{signal}').read(); open('plan', 'w').write('code')")
    team, model = desk(
        {"billing": [py("1"), [slow, call("meanwhile")], py("open('plan').read()"), "Done."]},
        billing={"tools": ["exec_python", meanwhile]},
        python={"sandbox": "unconfined"},
    )
    run = await team.arun("invoice")
    assert "conflict: plan is at version 1" in model.seen[2].text
    assert (model.seen[3].last, team.read_file(run.id, "plan")) == ("'tool'", b"tool")


@needs_bubblewrap
def test_pandas_matplotlib_sqlite_and_other_processes_work():
    team, run, told = work(
        py(
            "import sqlite3, pandas, matplotlib.pyplot as plt\n"
            "db = sqlite3.connect('shop.db')\n"
            "pandas.DataFrame({'n': [1, 2, 4]}).to_sql('t', db)\n"
            "pandas.read_sql('SELECT n FROM t', db).plot(); plt.savefig('n.png')"
        ),
        py(
            "import multiprocessing, subprocess\n"
            "subprocess.run(['python', '-c', 'import numpy; print(1)'])\n"
            "with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-2]))"
        ),
    )
    assert team.read_file(run.id, "n.png").startswith(b"\x89PNG"), told[0]
    assert team.read_file(run.id, "shop.db").startswith(b"SQLite")
    assert told[1] == "1\n[2]"


def test_without_bubblewrap_monty_runs_and_both_model_and_user_are_told(monkeypatch, caplog):
    caches = (choice._best, choice.bubblewrap_problem)
    monkeypatch.setenv("PATH", "")
    try:
        for cache in caches:
            cache.cache_clear()
        team, model = desk({"billing": [py("import pandas"), py("2 + 2"), "4"]}, billing=TOOLS)
        with caplog.at_level(logging.WARNING, "retinue"):
            team.run("invoice")
        _, _, insisted = work(py("2 + 2"), sandbox="bubblewrap")
    finally:
        for cache in caches:
            cache.cache_clear()
    assert "no pandas" in model.seen[0].text and "ModuleNotFound" in model.seen[1].last
    assert model.seen[2].last == "4"
    assert caplog.text.count("no pandas") == 1
    assert "does not work here" in insisted[0]


def test_after_a_resume_the_agent_is_told_that_its_variables_are_gone():
    turns = [py("x = 1\nopen('kept', 'w').write('k')"), ask_user("Go on?")]
    team, model = desk({"billing": [*turns, py("open('kept').read() + x"), "Ok"]}, billing=TOOLS)
    team.resume(team.run("invoice").id, "yes")
    assert "variables and imports are gone" in model.seen[2].text
    assert "NameError" in model.seen[3].last


@pytest.mark.parametrize("bad", [{"sandbox": "none"}, {"memory": "lots"}, {"memory": 512}])
def test_a_bad_setting_fails_when_the_team_is_built(bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        desk([], python=bad)


RULES = "def hint(guess, secret):\n    return 'Right!' if guess == secret else %s\n"
GAME = """from rules import hint
if __name__ == '__main__':
    while (said := hint(int(input('Guess: ')), 7)) != 'Right!':
        print(said)
    print(said)
"""
GAME_TESTS = """import unittest
from rules import hint
class Hints(unittest.TestCase):
    def test_low(self):
        self.assertEqual(hint(1, 7), 'Higher')
"""


@needs_bubblewrap
def test_a_team_builds_a_game_plays_it_and_fixes_the_test_that_its_checklist_caught():
    def verdict(seen):
        last_run = seen.last.rpartition("unittest.main")[2]
        unmet = [] if "\nOK" in last_run else [{"item": 1, "why": "test_low fails"}]
        return call("verdict", unmet=unmet)

    run_tests = py("import unittest; unittest.main('test_rules')")
    build = {"id": "build", "agent": "tech", "task": "Build it", "checklist": ["The tests pass"]}
    play = {"id": "play", "agent": "billing", "task": "Play it", "needs": ["build"]}
    script = {
        "supervisor": [call("delegate", subtasks=[build, play]), "The game works."],
        "build": [
            [
                write("rules.py", RULES % "'Higher' if guess > secret else 'Lower'"),
                write("game.py", GAME),
                write("test_rules.py", GAME_TESTS),
            ],
            run_tests,
            "All tests pass.",
            call("edit_file", path="rules.py", old=">", new="<"),
            run_tests,
            "Fixed.",
        ],
        "play": [
            py("import runpy; _ = runpy.run_path('game.py', run_name='__main__')"),
            typed("3"),
            typed("7"),
            lambda seen: seen.last,
        ],
        "checker": [verdict, verdict],
    }
    team, model = desk(script, billing=TOOLS, tech=TOOLS)
    with model:
        run = team.run("Make a guessing game")
    building, playing = seen_by(model, "tech"), seen_by(model, "billing")
    assert "FAILED" in building[2].last and "test_low fails" in building[3].last
    assert playing[2].last.startswith("Higher\nGuess: ")
    assert (run.status, task(run, "play").result) == ("done", "Right!")
    assert sorted(file.path for file in run.files) == ["game.py", "rules.py", "test_rules.py"]
