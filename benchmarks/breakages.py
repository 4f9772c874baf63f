"""Shows that each check of the two fault tests can fail, by breaking the code that it guards.

    python benchmarks/breakages.py [crash_points | faults]

Each breakage is made in a copy of the source.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
CUT_SHORT = "engine/steps/tool_call.py", "if use.call.started and not ("
NO_BUDGET = "engine/runtime/budget.py", "if used.model_calls + record", "if 0 and record"
NO_ANSWER = "engine/runtime/session.py", "self.journal.add(answer, task)", "pass"
RESUME = "def _resume(self, event: events.RunResumed) -> None:"
CANCEL = "first = now = await self.reading.standing(owner, id)"
BREAKAGES = {
    "crash_points": {
        "runs lost or left open": (
            "engine/runs/runner.py",
            'if record.status == "done":',
            'if record.status in ("done", "running"):',
        ),
        "answers without effect": NO_ANSWER,
        "finished calls repeated": (
            "core/record.py",
            RESUME,
            f"{RESUME}\n        for task in self.tasks.values(): task.transcript.clear()",
        ),
        "side effects run twice": (*CUT_SHORT, "if False and not ("),
        "budgets passed": NO_BUDGET,
    },
    "faults": {
        "requests that never ended": (
            "storage/service/queue.py",
            "SET taken = NULL WHERE taken = ?",
            "SET taken = taken WHERE taken = ?",
        ),
        "work lost": (*CUT_SHORT, 'return use.finish("Paid.")\n        if not ('),
        "answers without effect": NO_ANSWER,
        "cancels without effect": (
            "server/service.py",
            CANCEL,
            'return (await self.get(owner, id)).model_copy(update={"status": "cancelled"})',
        ),
        "side effects run twice": (*CUT_SHORT, "if False and not ("),
        "budgets passed": NO_BUDGET,
    },
}
"""For each test and check: a file, a text in it, and what replaces that."""
SIZES = {"crash_points": ["--points=150"], "faults": ["--faults=30", "--patience=60"]}
# Few kills come just as a worker is in its tool, and few teams reach their limit.
LONGER = {
    ("faults", "side effects run twice"): ["--faults=150"],
    ("crash_points", "budgets passed"): ["--points=700"],
}


def count_when_broken(test, check):
    file, old, new = BREAKAGES[test][check]
    with tempfile.TemporaryDirectory() as folder:
        broken = shutil.copytree(ROOT / "src/retinue", Path(folder, "retinue")) / file
        if old not in (source := broken.read_text()):
            raise SystemExit(f"{file} no longer has: {old}")
        broken.write_text(source.replace(old, new))
        return totals_of(test, folder, *LONGER.get((test, check), []))[check]


def totals_of(test, source, *options):
    command = [sys.executable, ROOT / f"benchmarks/{test}.py", *SIZES[test], *options]
    variables = os.environ | {"PYTHONPATH": str(source)}
    return json.loads(subprocess.check_output(command, env=variables, stderr=subprocess.DEVNULL))


if __name__ == "__main__":
    for test in sys.argv[1:] or BREAKAGES:
        whole = totals_of(test, ROOT / "src")
        for check in BREAKAGES[test]:
            broken = count_when_broken(test, check)
            print(f"{test}, {check}: {whole[check]} as it is, {broken} when broken", flush=True)
