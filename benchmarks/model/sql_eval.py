"""Defog's SQL-Eval questions for the built-in team.

As in that benchmark, the query is marked: its rows must hold an accepted result, whatever other
columns they have. Here the last query that ran counts, and the answer must also name its values.
"""

import json
import re
import sqlite3
from contextlib import closing
from functools import partial
from itertools import permutations

from trial import attempt

from retinue import Team
from retinue.builtin import agents
from retinue.core import events

_FIGURE = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


def trials(data, held_back, model):
    """The file is in the order of its databases, so the last is held back whole."""
    team = Team(agents(), model=model)
    questions = [*map(json.loads, (data / "sql/questions.jsonl").read_text().splitlines())]
    middle = (len(questions) + 1) // 2
    for question in questions[middle:] if held_back else questions[:middle]:
        database = data / f"sql/{question['database']}.sqlite"
        check = partial(_check, team, database, question)
        case = {"request": question["question"], "files": database, "check": check}
        yield partial(attempt, team, case)


def _check(team, database, question, run):
    query = _last_query(team.events(run.id))
    assert query, "no query ran"
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as reference:
        rows = reference.execute(query).fetchall()
    ordered = question["category"] == "order_by"
    found = [result for result in question["results"] if holds(rows, result, ordered)]
    assert found, f"the query is wrong: {question['results'][0]}, not {rows}"
    assert any(states(run.answer, result) for result in found), (
        "the query is right, but the answer lacks some of its values"
    )


def _last_query(journal):
    queries, last = {}, None
    for event in journal:
        if isinstance(event, events.ToolStarted) and event.tool in ("sql", "chart"):
            queries[event.call] = event.arguments.get("query")
        elif isinstance(event, events.ToolFinished) and not event.fault:
            last = queries.get(event.call, last)
    return last


def holds(rows, accepted, ordered):
    """Rows that tie may come in any order, so one column in the accepted order is enough."""
    if not (rows and accepted):
        return not (rows or accepted)
    wanted = _distinct(accepted)
    for columns in permutations(range(len(rows[0])), len(accepted[0])):
        got = _distinct([row[column] for column in columns] for row in rows)
        pairs = zip(zip(*got, strict=True), zip(*wanted, strict=True), strict=True)
        if set(got) == set(wanted) and (not ordered or any(a == b for a, b in pairs)):
            return True
    return False


def _distinct(rows):
    rounded = ((round(v, 4) if isinstance(v, float) else v for v in row) for row in rows)
    return list(dict.fromkeys(map(tuple, rounded)))


def states(answer, accepted):
    """A figure may be rounded to two places, or be given as a percentage."""
    figures = [float(figure.replace(",", "")) for figure in _FIGURE.findall(answer)]

    def is_stated(value):
        if isinstance(value, str):
            return value.casefold() in answer.casefold()
        return any(abs(value - f) < 0.0051 or abs(100 * value - f) < 0.51 for f in figures)

    return all(is_stated(value) for row in accepted for value in row if value)
