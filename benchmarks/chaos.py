"""Kills nested runs with `kill -9` at seeded points, while the provider fails one call in five.

    python benchmarks/chaos.py [--kills 200] [--seed 0]

Each run is a tree of 2 leads with 2 workers each, with approvals, a created agent, messages and
shared context. A kill comes a random few milliseconds after a random line of progress.
"""

import argparse
import json
import os
import random
import signal
import sqlite3
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections import Counter
from contextlib import closing
from pathlib import Path

import langchain_openai  # noqa: F401

import retinue.cli.report  # noqa: F401
from retinue.cli import main as command_line
from retinue.core.events import parse_event
from retinue.testing import call, delegate

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from provider import HANG_UP, Provider, Refusal

TEAM = """
context: {paid: {write: all, reducer: append}}
agents:
  - name: lead
    description: Leads
    tools: [add_agent, "bank:pay"]
    approve: pay
    delegates_to: worker
  - name: worker
    description: Pays
    tools: ["bank:pay", "bank:look", talk]
    approve: pay
    repeatable: look
"""
BANK = """
import time

def pay(to: str) -> str:
    with open("payments", "a") as payments:
        payments.write(to + "\\n")
    time.sleep(0.02)
    return "paid"

def look() -> str:
    time.sleep(0.02)
    return "fine"
"""


def brief_of(request):
    opening = request.messages[1]["content"]
    return opening.rpartition("Your task:\n")[2] if "Your task" in opening else "root"


def next_turn(request):
    brief, turn = brief_of(request), request.turn
    if brief == "root":
        turns = [delegate(("a", "lead", "a"), ("b", "lead", "b"))]
    elif request.agent == "lead":
        made = f"made-{brief}"
        create = call("add_agent", name=made, description="Pays", instructions="", tools=["pay"])
        turns = [
            create,
            delegate(("one", "worker", f"{brief}1"), ("two", made, f"{brief}2", ["one"])),
        ]
    else:
        first = [call("look"), call("talk", to="two", message="Yours")] if brief[1] == "1" else []
        turns = [[*first, call("write_context", key="paid", value=brief)], call("pay", to=brief)]
    return turns[turn] if turn < len(turns) else f"{brief} done"


class Trial:
    """One run, killed and resumed until it is done."""

    def __init__(self, folder, provider, dice):
        self.folder, self.provider, self.dice = folder, provider, dice
        self.kills = self.repeated_calls = 0
        (folder / "team.yaml").write_text(TEAM)
        (folder / "bank.py").write_text(BANK)
        (folder / "payments").touch()

    def play(self, kills_left):
        arguments = ["run", "--id", "r", "Pay everyone"]
        while True:
            finished, before = self.finished_calls(), len(self.provider.requests)
            status, output = self.invoke([*arguments, "--json"], self.kills < kills_left)
            asked = {
                (brief_of(request), request.turn) for request in self.provider.requests[before:]
            }
            self.repeated_calls += len(asked & finished)
            if status == 0:
                return json.loads(output)
            self.kills += status == -signal.SIGKILL
            if status == 2:
                raise SystemExit(f"A run cannot be resumed: {self.last_line}")
            if self.journal():
                questions = json.loads(output)["questions"] if status == 3 else []
                arguments = ["resume", "r", *(f"--answer={q['id']}=yes" for q in questions[:1])]

    def invoke(self, arguments, may_kill):
        reading, writing = os.pipe()
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if not child:
            self.become_the_command(arguments, writing)
        os.close(writing)
        lines_to_live = self.dice.randrange(1, 14) if may_kill else 0
        with os.fdopen(reading) as progress:
            for number, line in enumerate(progress, 1):
                self.last_line = line
                if number == lines_to_live:
                    time.sleep(self.dice.random() * 0.03)
                    os.kill(child, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), (self.folder / "out").read_text()

    def become_the_command(self, arguments, stderr):
        status = 2
        try:
            os.chdir(self.folder)
            sys.stdout, sys.stderr = Path("out").open("w"), os.fdopen(stderr, "w", 1)  # noqa: SIM115
            sys.argv = ["retinue", *arguments]
            command_line()
        except SystemExit as exit:
            status = exit.code or 0
        except BaseException:
            print(repr(traceback.format_exc()), file=sys.stderr, flush=True)
        finally:
            os._exit(status)

    def journal(self):
        try:
            with closing(sqlite3.connect(self.folder / ".retinue/runs.sqlite")) as database:
                return [
                    parse_event(row)
                    for (row,) in database.execute("SELECT event FROM events ORDER BY seq")
                ]
        except sqlite3.OperationalError:
            return []

    def finished_calls(self):
        events = self.journal()
        briefs = {
            e.task: e.brief if e.parent else "root" for e in events if e.type == "task_created"
        }
        turns = Counter(briefs[event.task] for event in events if event.type == "model_replied")
        return {(brief, turn) for brief, taken in turns.items() for turn in range(taken)}


def chaos(kills, seed):
    dice, weather, lock = random.Random(seed), random.Random(seed), threading.Lock()
    totals = Counter()

    def flaky(request):
        with lock:
            fails, how = (
                weather.random() < 0.2,
                weather.choice([Refusal(500), Refusal(429), HANG_UP]),
            )
            totals["failed calls"] += fails
        return how if fails else next_turn(request)

    with Provider() as provider, tempfile.TemporaryDirectory() as scratch:
        provider.script = flaky
        os.environ.pop("RETINUE_STORE", None)
        os.environ |= {
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_KEY": provider.key,
            "RETINUE_MODEL": "openai:test",
            "RETINUE_HOME": ".retinue",
        }
        while totals["kills"] < kills:
            trial = Trial(Path(tempfile.mkdtemp(dir=scratch)), provider, dice)
            run, events = trial.play(kills - totals["kills"]), trial.journal()
            payments = Counter((trial.folder / "payments").read_text().split())
            unknown = sum(getattr(event, "fault", None) == "unknown_outcome" for event in events)
            whole = (
                [task["status"] for task in run["tasks"]] == ["done"] * 7
                and sorted(run["context"]["paid"]) == ["a1", "a2", "b1", "b2"]
                and run["usage"]["model_calls"] == 20
                and sum(e.type == "told" and "Yours" in e.text for e in events) == 2
                and len(payments) >= 4 - unknown
            )
            totals.update(
                {
                    "runs": 1,
                    "kills": trial.kills,
                    "payments cut short, and reported as unknown": unknown,
                    "runs lost or incomplete": int(not whole),
                    "finished calls repeated": trial.repeated_calls,
                    "side effects run twice": sum(times - 1 for times in payments.values()),
                }
            )
        totals["calls"], totals["invalid requests"] = len(provider.requests), len(provider.rejected)
    return totals


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(json.dumps(chaos(options.kills, options.seed), indent=1))
