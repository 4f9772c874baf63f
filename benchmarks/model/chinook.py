"""Questions about the Chinook database for the built-in team, marked by the answer's text."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import yaml
from trial import attempt

from retinue import Team
from retinue.builtin import agents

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


def trials(data, held_back, model):
    team, database = Team(agents(), model=model), data / "chinook.sqlite"
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as reference:
        names = [name for (name,) in reference.execute(_NAMES)]
        for question in QUESTIONS["held-back" if held_back else "tuning"]:
            expected = [value for row in reference.execute(question["sql"]) for value in row]
            check = partial(_check, expected, names)
            case = {"request": question["ask"], "files": database, "check": check}
            yield partial(attempt, team, case)


def _check(expected, names, run):
    assert is_right(run.answer, run.request, expected, names), f"{expected}, not {run.answer!r}"
