"""Short runs of the two fault tests in `benchmarks/`."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
BREAKAGES = runpy.run_path(str(BENCHMARKS / "breakages.py"))["BREAKAGES"]


def failed_checks(test, size):
    totals = json.loads(subprocess.check_output([sys.executable, BENCHMARKS / f"{test}.py", size]))
    assert totals.get("requests") or totals["crash points"]
    return [check for check in BREAKAGES[test] if totals[check]]


def test_a_crash_after_any_write_loses_and_repeats_nothing():
    assert failed_checks("crash_points", "--points=100") == []


@pytest.mark.timeout(400)
def test_a_few_faults_on_a_cluster_lose_and_repeat_nothing(cluster):
    assert failed_checks("faults", "--faults=12") == []


def test_each_breakage_still_finds_its_code():
    for file, old, _ in (each for checks in BREAKAGES.values() for each in checks.values()):
        assert old in (BENCHMARKS.parent / "src/retinue" / file).read_text()
