"""Measure how often a real model gets a team's work right, and how long it takes.

python benchmarks/model/run.py SUITE... [--data FOLDER] [--half tuning|held-back] [--model M]

The suites chinook, sql, calls-direct and calls-agent read public data from FOLDER.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

import chinook
import sql_eval
import teams
import tool_calls

SUITES = {
    "desk": teams.desk,
    "builtin": teams.builtin,
    "chinook": chinook.trials,
    "sql": sql_eval.trials,
    "calls-direct": tool_calls.direct,
    "calls-agent": tool_calls.through_an_agent,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=list(SUITES))
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--half", choices=["tuning", "held-back"], default="tuning")
    parser.add_argument("--model", default="local")
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of the cases to run")
    parser.add_argument("--traces", action="store_true", help="show the run of each failure")
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parents[2]))  # for the sample desk

    for suite in options.suites:
        outcomes = []
        trials = SUITES[suite](options.data.resolve(), options.half == "held-back", options.model)
        for number, trial in enumerate(trials, 1):
            if options.only and number not in options.only:
                continue
            with tempfile.TemporaryDirectory() as home:
                os.environ["RETINUE_HOME"] = home  # each case starts from the same ledger
                outcomes.append(outcome := trial())
            mark = f"WRONG {outcome.why}" if outcome.why else "right"
            print(f"{number:3} {outcome.seconds:4.0f} s  {outcome.request!r}  {mark}", flush=True)
            if outcome.why and options.traces:
                print(outcome.trace, flush=True)
        seconds = [outcome.seconds for outcome in outcomes]
        print(
            f"{suite}, {options.half}: {sum(not o.why for o in outcomes)} of {len(outcomes)} right;"
            f" median {statistics.median(seconds):.0f} s, slowest {max(seconds):.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
