"""The turn of an agent that has `sql`: query or draw, mend the query if it fails, answer."""

import re

from retinue.models.local.english import says, terms
from retinue.models.local.job import Call, Job, Outcome
from retinue.models.local.prompt import Prompt, clip, lesson
from retinue.models.local.queries.catalog import Catalog
from retinue.models.local.queries.drafting import first_query, free_query
from retinue.models.local.queries.pictures import Picture
from retinue.models.local.reporting import sentence
from retinue.models.local.runtime import Session

_ATTEMPTS = 3
_UNRELATED = "The attached data does not seem to cover this."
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
    if "chart" in job.tools and (picture := Picture.asked_in(question)):
        return _draw(session, picture, catalog, job.calls_to("chart"))
    attempts = job.calls_to("sql")
    if not attempts:
        return _begin(session, question, catalog)
    if not attempts[-1].failed:
        session.emit(_answer(session, question, attempts[-1].result))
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
        raise Unanswerable(_UNRELATED)
    return Call("sql", {"query": query})


def _draw(
    session: Session, picture: Picture, catalog: Catalog, attempts: list[Outcome]
) -> Call | None:
    if not attempts:
        query = first_query(session, picture.subject, catalog, plotted=True)
        if query is None:
            raise Unanswerable(_UNRELATED)
        return picture.call(query)
    last = attempts[-1]
    if not last.failed:
        saved, _, figures = last.result.partition("\n")
        session.emit(f"{saved}\n{_answer(session, picture.subject, figures)}")
        return None
    if len(attempts) < _ATTEMPTS:
        failures = [(outcome.call.arguments["query"], outcome.result) for outcome in attempts]
        call = picture.shortened(last) or picture.call(
            free_query(session, picture.subject, catalog, failures)
        )
        if call != last.call:
            return call
    session.emit(f"I could not draw that. The last error: {last.result}")
    return None


def _whole_question(session: Session, job: Job) -> str:
    history = job.situation.history
    if not history or not _FOLLOW_UP.match(job.text):
        return job.text
    whole = [exchange.said for exchange in history if not _FOLLOW_UP.match(exchange.said)]
    ask = f"Earlier: {clip(' '.join(whole[-1:]), 400)}\nFollow-up: {job.text}"
    return session.think(Prompt(lesson(_RESTATE, _RESTATED, ask), most_tokens=80)) or job.text


def _answer(session: Session, question: str, result: str) -> str:
    header, *lines = result.split("\n")
    notes: list[str] = []
    while lines and re.fullmatch(r"\[(?:No rows|Found no|The first|Warning:) ?.*\]", lines[-1]):
        notes.insert(0, lines.pop()[1:-1])
    rows = [_row(header, line) for line in lines]
    if not rows or lines == ["NULL"]:
        return " ".join(["The query found nothing.", *(n for n in notes if n != "No rows.")])
    if len(rows) > 1:
        return "\n".join([*(f"- {value}{aside}" for value, aside in rows), *notes])
    value, aside = rows[0]
    said = sentence(session, question, value) or f"{_label(header.split(' | ')[0])}: {value}"
    return " ".join([f"{said.removesuffix('.')}{aside}." if aside else said, *notes])


def _row(header: str, line: str) -> tuple[str, str]:
    """The first value, and the others in a bracket that says what each is."""
    names, cells = header.split(" | "), [_readable(cell) for cell in line.split(" | ")]
    if len(names) != len(cells):  # a value holds the separator
        return line, ""
    first = 2 if re.match(r"first.?name \| last.?name", header, re.IGNORECASE) else 1
    others = [f"{_label(name)}: {cell}" for name, cell in zip(names, cells, strict=True)][first:]
    return " ".join(cells[:first]), f" ({', '.join(others)})" if others else ""


def _label(heading: str) -> str:
    """`COUNT(orders.id)` is "order count", and `SUM(orders.net_price)` is "sum of net price"."""
    if counted := re.fullmatch(r"COUNT\((?:DISTINCT )?(\w+)\.\w*id\)", heading, re.IGNORECASE):
        return f"{' '.join(terms(counted[1]))} count"
    plain = re.sub(r"\w+\.(?=\D)|\(\*\)|_star\(|[)\"]", "", heading)
    plain = re.sub(r"(?i)avg\(", "average ", plain)
    plain = re.sub(
        r"(?<=[a-z])(?=[A-Z])|_", " ", plain.replace("(", " of ").replace(" * ", " times ")
    )
    return plain.lower()


def _readable(cell: str) -> str:
    if re.fullmatch(r"-?[1-9]\d*\.\d+", cell):
        return f"{float(cell):.2f}"
    return cell.removesuffix(" 00:00:00")
