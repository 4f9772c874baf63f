"""The turn of an agent that has the `sql` tool: query, mend the query if it fails, answer."""

import re

from retinue.models.local.english import says
from retinue.models.local.job import Call, Job, Outcome
from retinue.models.local.prompt import Prompt, clip, lesson
from retinue.models.local.queries.catalog import Catalog
from retinue.models.local.queries.drafting import first_query, free_query
from retinue.models.local.reporting import sentence
from retinue.models.local.runtime import Session

_ATTEMPTS = 3
_CELLS_IN_A_SENTENCE = 4
_FOLLOW_UP = re.compile(r"(?:and|what about|how about|same for|now for)\b", re.IGNORECASE)
_IS_SQL = re.compile(r"(?:SELECT\s.+\sFROM|WITH \w+ AS)\s", re.DOTALL)
_CHANGES = re.compile(r"(?:please )?(?:delete|drop|update(?! me)|insert|remove)\b", re.IGNORECASE)
_STRUCTURE = r"tables|schema|columns"
_CONTENTS = r"(?:what is in|what's in|describe) (?:this|the) (?:database|file|data)"
_RESTATE = "Rewrite the follow-up as a whole question."
_RESTATED = [
    (
        "Earlier: How many rooms are in Lyon?\nFollow-up: And in Nice?",
        "How many rooms are in Nice?",
    ),
    (
        "Earlier: Who paid the most in 2019?\nFollow-up: What about the least?",
        "Who paid the least in 2019?",
    ),
]


class Unanswerable(Exception):
    """The attached databases have nothing to do with the task."""


def analyse(session: Session, job: Job) -> Call | None:
    briefing = job.situation.briefings.get("sql", "")
    catalog = Catalog(briefing)
    if not catalog.tables:
        session.emit(briefing or "No database is attached.")
        return None
    question = _whole_question(session, job)
    attempts = job.calls_to("sql")
    if not attempts:
        return _begin(session, question, catalog)
    if not attempts[-1].failed:
        session.emit(_answer(session, question, attempts[-1]))
        return None
    failures = [(outcome.call.arguments.get("query", ""), outcome.result) for outcome in attempts]
    if len(attempts) < _ATTEMPTS:
        query = free_query(session, question, catalog, failures)
        if query not in dict(failures):
            return Call("sql", {"query": query})
    session.emit(f"I could not write a query that works. The last error: {attempts[-1].result}")
    return None


def _begin(session: Session, question: str, catalog: Catalog) -> Call | None:
    if _IS_SQL.match(question):
        return Call("sql", {"query": question})
    if _CHANGES.match(question):
        session.emit("I can only read the database, not change it.")
        return None
    named = catalog.named_in(question)
    if (says(question, _STRUCTURE) and not catalog.named_in("tables")) or says(question, _CONTENTS):
        session.emit(catalog.outline(named) if named else catalog.overview())
        return None
    query = first_query(session, question, catalog)
    if query is None:
        raise Unanswerable("The attached data does not seem to cover this.")
    return Call("sql", {"query": query})


def _whole_question(session: Session, job: Job) -> str:
    history = job.situation.history
    if not history or not _FOLLOW_UP.match(job.text):
        return job.text
    whole = [exchange.said for exchange in history if not _FOLLOW_UP.match(exchange.said)]
    ask = f"Earlier: {clip(' '.join(whole[-1:]), 400)}\nFollow-up: {job.text}"
    return session.think(Prompt(lesson(_RESTATE, _RESTATED, ask), most_tokens=80)) or job.text


def _answer(session: Session, question: str, outcome: Outcome) -> str:
    header, *lines = outcome.result.split("\n")
    notes: list[str] = []
    while lines and re.fullmatch(r"\[(?:No rows|Found no|The first) ?.*\]", lines[-1]):
        notes.insert(0, lines.pop()[1:-1])
    rows = [_cells(header, line) for line in lines]
    if not rows or rows == [["NULL"]]:
        return " ".join(["The query found nothing.", *(n for n in notes if n != "No rows.")])
    if len(rows) > 1 or len(rows[0]) > _CELLS_IN_A_SENTENCE:
        return "\n".join([*(f"- {_row(row)}" for row in rows), *notes])
    result = _row(rows[0])
    return " ".join([sentence(session, question, result, rows[0]) or result, *notes])


def _cells(header: str, line: str) -> list[str]:
    cells = [_readable(cell) for cell in line.split(" | ")]
    if re.match(r"first.?name \| last.?name", header, re.IGNORECASE):
        cells[:2] = [" ".join(cells[:2])]
    return cells


def _readable(cell: str) -> str:
    if re.fullmatch(r"-?[1-9]\d*\.\d+", cell):
        return f"{float(cell):.2f}"
    return cell.removesuffix(" 00:00:00")


def _row(cells: list[str]) -> str:
    return f"{cells[0]} ({', '.join(cells[1:])})" if len(cells) > 1 else cells[0]
