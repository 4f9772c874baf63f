"""Ask the built-in team 24 questions about the Chinook database, through the command line.

python benchmarks/chinook.py chinook.sqlite [--half tuning|held-back] [--model M]
"""

import argparse
import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import yaml

QUESTIONS = yaml.safe_load(Path(__file__).with_name("chinook_questions.yaml").read_text())

_FIGURE = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?")
_NAMES = """
    SELECT Name FROM Artist UNION SELECT Title FROM Album UNION SELECT Name FROM Track
    UNION SELECT Name FROM Genre UNION SELECT Name FROM MediaType UNION SELECT Name FROM Playlist
    UNION SELECT Country FROM Customer UNION SELECT City FROM Customer
    UNION SELECT LastName FROM Customer UNION SELECT LastName FROM Employee
"""


def is_right(answer: str, question: str, expected: Sequence[object], names: Sequence[str]) -> bool:
    """A figure must be the only new one in the answer, to the cent. Names must all be there,
    with no other name from the database beside them."""
    if isinstance(expected[0], int | float):
        return _figures(answer) - _figures(question) == {round(expected[0], 2)}
    wanted = sorted(map(str, expected), key=len, reverse=True)
    if not all(_mentions(answer, value) for value in wanted):
        return False
    for value in wanted:
        answer = answer.replace(value, "")
    return not any(_mentions(answer, name) and not _mentions(question, name) for name in names)


def _figures(text: str) -> set[float]:
    return {round(float(figure.replace(",", "")), 2) for figure in _FIGURE.findall(text)}


def _mentions(text: str, name: str) -> bool:
    return name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None


def ask(question: str, database: Path, model: str) -> str:
    """From an empty folder, so that the team is the built-in one."""
    command = [sys.executable, "-m", "retinue", "run", "--json", "--model", model]
    environment = {k: v for k, v in os.environ.items() if k not in ("RETINUE_TEAM", "RETINUE_HOME")}
    with tempfile.TemporaryDirectory() as folder:
        finished = subprocess.run(
            [*command, "--file", str(database), question],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
        )
    if not finished.stdout:
        sys.exit(finished.stderr)
    run = json.loads(finished.stdout)
    return str(run["answer"]) if run["status"] == "done" else f"({run['status']})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path)
    parser.add_argument("--half", choices=list(QUESTIONS))
    parser.add_argument("--model", default="local")
    options = parser.parse_args()
    database = options.database.resolve()

    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as reference:
        names = [name for (name,) in reference.execute(_NAMES)]
        for half in [options.half] if options.half else QUESTIONS:
            marks, seconds = [], []
            for question in QUESTIONS[half]:
                expected = [value for row in reference.execute(question["sql"]) for value in row]
                started = time.perf_counter()
                answer = ask(question["ask"], database, options.model)
                seconds.append(time.perf_counter() - started)
                marks.append(is_right(answer, question["ask"], expected, names))
                mark = "right" if marks[-1] else f"WRONG, expected {expected}"
                print(f"{seconds[-1]:4.0f} s  {question['ask']}  {answer!r}  {mark}", flush=True)
            print(
                f"{half}: {sum(marks)} of {len(marks)} right; seconds a question: "
                f"median {statistics.median(seconds):.0f}, slowest {max(seconds):.0f}"
            )


if __name__ == "__main__":
    main()
