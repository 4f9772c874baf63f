"""Ctrl-C just after the start ends a command with one line."""

import subprocess
import sys

import pytest

WHILE_IMPORTING = """
import runpy, signal, sys
module = sys.argv.pop(1)
def press(event, arguments):
    if event == "import" and arguments[0] == module:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(press)
runpy.run_module("retinue", run_name="__main__")
"""
TEAM = """
import asyncio, os, signal
from retinue import Agent, Team
from retinue.testing import ScriptedModel

async def press(_):
    if not os.path.exists("pressed"):
        open("pressed", "w").close()
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.sleep(60)
    return "Done."

agents = [Agent("tech", "Bugs", keywords="crash")]
early = Team(agents, model=ScriptedModel([]), guards={"request": [press]})
late = Team(agents, model=ScriptedModel({"tech": press}))
"""


@pytest.mark.parametrize("module", ["typer", "pydantic", "langgraph.graph"])
def test_while_it_imports(module, tmp_path):
    command = [sys.executable, "-c", WHILE_IMPORTING, module, "run", "Hi"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "Interrupted.\n")


def test_before_the_run_exists_nothing_is_suggested(retinue, tmp_path):
    (tmp_path / "app.py").write_text(TEAM)
    done = retinue("run", "--team", "app:early", "crash")
    assert (done.status, done.err) == (130, "Interrupted before any work began.\n")


def test_once_it_exists_the_suggested_command_finishes_it(retinue, tmp_path):
    (tmp_path / "app.py").write_text(TEAM)
    last = retinue("run", "--team", "app:late", "crash").err.splitlines()[-1]
    said, _, command = last.partition(" To carry on: retinue ")
    assert (said, retinue(*command.split()).out) == ("The run was cancelled.", "Done.\n")


def test_a_command_with_nothing_to_say_of_it_still_says_one_line(retinue, tmp_path):
    (tmp_path / "app.py").write_text(TEAM)
    (tmp_path / "cases.yaml").write_text("[{request: crash}]")
    done = retinue("test", "--team", "app:late")
    assert (done.status, done.err) == (130, "Interrupted.\n")
