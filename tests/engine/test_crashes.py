"""`kill -9`, Ctrl-C and changed teams."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from desk import desk, seen_by, statuses

from retinue import Agent, ConfigError, Team
from retinue.testing import ScriptedModel, ask_user, call, delegate

BANK = """
import os, signal
from retinue import Caller

def pay(caller: Caller):
    first = not os.path.exists("keys")
    with open("keys", "a") as keys:
        print(caller.idempotency_key, file=keys)
    if first:
        os.kill(os.getpid(), signal.SIGKILL)
    return "paid"
"""


def test_a_short_chaos_loses_and_repeats_nothing():
    benchmark = Path(__file__).parents[2] / "benchmarks/chaos.py"
    totals = json.loads(subprocess.check_output([sys.executable, benchmark, "--kills", "12"]))
    assert totals["kills"] == 12 and totals["failed calls"] > 0
    faults = (
        "runs lost or incomplete",
        "finished calls repeated",
        "side effects run twice",
        "invalid requests",
    )
    assert [totals[fault] for fault in faults] == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("repeatable", "told", "calls"), [("[]", "outcome is unknown", 1), ("pay", "paid", 2)]
)
def test_a_tool_in_flight_runs_again_only_if_safe_and_with_the_same_key(
    retinue, provider, tmp_path, repeatable, told, calls
):
    (tmp_path / "bank.py").write_text(BANK)
    (tmp_path / "team.yaml").write_text(
        f'agents: [{{name: a, description: x, keywords: pay, tools: "bank:pay", '
        f"repeatable: {repeatable}}}]"
    )
    provider.script = {"a": [call("pay"), lambda request: request.last]}
    assert retinue("run", "--id", "r", "pay").status == -signal.SIGKILL
    assert told in retinue("run", "--id", "r", "pay").out
    keys = (tmp_path / "keys").read_text().split()
    assert (len(keys), len(set(keys))) == (calls, 1)


@pytest.mark.parametrize("how", ["Ctrl-C", "cancel"])
def test_stopping_from_outside_leaves_a_readable_run(retinue, provider, tmp_path, how):
    (tmp_path / "team.yaml").write_text("agents: [{name: tech, description: x}]")
    asked, released = threading.Event(), threading.Event()

    def hang(_):
        asked.set()
        released.wait()

    provider.script = {
        "supervisor": [delegate(("a", "tech", "x"), ("b", "tech", "y", ["a"]))],
        "tech": [hang],
    }
    command = [sys.executable, "-m", "retinue", "run", "--id", "r", "--json", "Go"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        asked.wait()
        process.send_signal(signal.SIGINT) if how == "Ctrl-C" else retinue("cancel", "r")
        out, err = process.communicate()
    released.set()
    assert process.returncode == 1 and "Traceback" not in err
    assert {task["status"] for task in json.loads(out)["tasks"]} == {"cancelled"}


def test_a_failed_run_is_retried_from_its_failed_tasks_alone():
    down = PermissionError("the provider is down")
    plan = delegate(("ok", "tech", "1"), ("bad", "tech", "2"), ("then", "tech", "3", ["bad"]))
    team, model = desk(
        {"supervisor": [plan, down, "Done."], "ok": ["A"], "bad": [down, "B"], "then": ["C"]}
    )
    run = team.run("Go")
    assert (run.status, statuses(run)) == (
        "failed",
        {"ok": "done", "bad": "failed", "then": "skipped"},
    )
    run = team.resume(run.id)
    assert (run.answer, run.reason, len(seen_by(model, "ok"))) == ("Done.", None, 1)
    assert "down" not in model.seen[-1].text


def test_resuming_with_a_changed_team_works_or_says_what_is_missing(tmp_path):
    run = desk(
        {"billing": [call("refund", order=1)]}, billing={"approve": "refund"}, store=tmp_path
    )[0].run("invoice")
    model = ScriptedModel([lambda seen: seen.last])
    with pytest.raises(ConfigError, match="has work for billing, which this team lacks"):
        Team([Agent("tech", "Bugs")], model=model, store=tmp_path).resume(run.id, "yes")
    changed = Team([Agent("billing", "Now without tools")], model=model, store=tmp_path)
    assert "no tool named 'refund'" in changed.resume(run.id, "yes").answer


def test_a_cancelled_question_is_closed_until_the_run_is_resumed():
    team, _ = desk({"billing": [ask_user("?"), "Done."]})
    run = team.cancel(team.run("invoice").id)
    assert (run.status, run.questions) == ("cancelled", [])
    assert team.resume(run.id, "yes").answer == "Done."
