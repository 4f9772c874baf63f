"""A forked child, as under Celery or gunicorn, calls models and routes, and spares its parent."""

import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, os, signal, sys
from langchain_openai import ChatOpenAI
from retinue import Agent, Team

signal.alarm(40)
way = sys.argv[1]
billing = Agent("billing", "Invoices", examples=["I was charged twice", "I want my money back"])
tech = Agent("tech", "Bugs", examples=["The app crashes", "I can't log in"])
own = {"own": ChatOpenAI(model="test"), "own and bound": ChatOpenAI(model="test").bind(seed=1)}
team = Team([billing, tech], model=own.get(way, "openai:test"), retry_policy="none")
loop = asyncio.new_event_loop()

def ask(on_the_loop):
    request = "You billed me two times"
    run = loop.run_until_complete(team.arun(request)) if on_the_loop else team.run(request)
    assert (run.answer, run.route.by) == ("Ok.", "examples"), run.reason

ask(way == "a loop at rest")
if not os.fork():
    signal.alarm(20)
    # Waiting for a loop whose thread was left in the parent would now never end.
    from retinue.models import transport
    transport._CLOSING_SECONDS = None
    ask(False)
    sys.exit()
assert os.wait()[1] == 0
ask(way == "a loop at rest")
"""


@pytest.mark.parametrize("way", ["named", "a loop at rest", "own", "own and bound"])
def test_a_child_works_and_its_exit_leaves_the_parent_working(provider, encoder, tmp_path, way):
    provider.script = lambda _: "Ok."
    command = [sys.executable, "-c", PROGRAM, way]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
    assert (done.returncode, done.stderr, len(provider.requests)) == (0, "", 3)
