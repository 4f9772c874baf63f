"""The drafts that the model may write: only shapes that can answer this kind of question."""

import re

from retinue.models.local.english import says, terms
from retinue.models.local.prompt import either, one_of
from retinue.models.local.queries.conditions import Condition
from retinue.models.local.queries.measures import measures, per_parent
from retinue.models.local.queries.question import Question

DECLINE = "UNRELATED"

_SUBJECT = re.compile(
    r"\b(?:which|what(?! (?:is|are|was|were|does|do|did)\b)|each|per|top \d+"
    r"|list(?: all)?(?: the)?) (\w+ ?\w*)",
    re.IGNORECASE,
)
_GROUPED_BY = re.compile(r"\b(?:by|across|\w+est|most \w+) (\w+ ?\w*)", re.IGNORECASE)


def grammar(question: Question, banned: set[str]) -> str:
    """`banned` holds measures that an earlier draft showed to be wrong."""
    source = f'" FROM " table {_where(question.conditions)}'
    order = '" ORDER BY " measure' if question.ranks else ""
    decline = "" if question.on_topic else f'| "{DECLINE}"'
    rules = {
        "root": f'"SELECT " {_selection(question)} {source} {order} {decline}',
        "table": one_of(question.catalog.tables),
        "subject": one_of(_asked_for(question) or _shown(question)),
        "column": one_of(_shown(question)),
        "measure": one_of(m for m in measures(question) if m not in banned) or '"COUNT(*)"',
    }
    return "\n".join(f"{name} ::= {rule}" for name, rule in rules.items())


def _selection(question: Question) -> str:
    listing = 'subject (", " column)?'
    if question.plotted:
        return "subject" if question.ranks else 'subject ", " measure'
    if question.ranks:
        return listing
    if says(question.text, "each|every|per|breakdown|break down") and not per_parent(question):
        return 'subject ", " measure'
    if _asked_for(question) and not question.counts:
        return listing
    if question.counts or says(question.text, "average|mean|total|sum|how much|how long"):
        return '(subject ", ")? measure' if says(question.text, "by [a-z]+") else "measure"
    return '(column (", " column)? | measure)'


def _test(condition: Condition) -> str:
    if not condition.unsure:
        return one_of(condition.forms)
    openings = one_of(form.removesuffix(f"{condition.unsure}'") for form in condition.forms)
    return f"""{openings} [A-Z] [^'\\n]{{1,40}} "'" """


def _where(found: list[Condition]) -> str:
    required = [_test(condition) for condition in found if condition.required]
    optional = [one_of(condition.forms) for condition in found if not condition.required]
    if required:
        extras = " ".join(f'(" AND " {forms})?' for forms in optional)
        return '" WHERE " ' + ' " AND " '.join(required) + f" {extras}"
    return f'(" WHERE " {either(optional)})?' if optional else ""


def _shown(question: Question) -> list[str]:
    """What a query may select. Of a table with names, nobody wants the key unless they say so."""
    catalog = question.catalog
    paths = [column.path for column in catalog.of_kind("text", "date", "number", "key", "link")]
    for unit, shape in (("year", "%Y"), ("month", "%Y-%m")):
        if unit in terms(question.text):
            paths += [f"strftime('{shape}', {column.path})" for column in catalog.of_kind("date")]
    return paths


def _asked_for(question: Question) -> list[str]:
    """What the question's own words ask to see, if they name a column or a table."""
    catalog = question.catalog
    found = _SUBJECT.search(question.text)
    if not found and question.plotted:
        found = _GROUPED_BY.search(question.text)
    if not found:
        opening = "".join(terms(question.text)[:1])
        dates = [column.path for column in catalog.of_kind("date")]
        return {"when": dates, "who": _people(question)}.get(opening, [])
    words = terms(found[1])
    if words[:1] in (["year"], ["month"]) and (dates := [p for p in _shown(question) if "(" in p]):
        return dates
    named = catalog.named_in(question.text)
    for phrase in filter(None, (words, words[:1], words[1:])):
        tables = [t for t in catalog.named_in(" ".join(phrase)) if len(terms(t)) >= len(phrase)]
        labels = [(catalog.label(table) or [catalog.counted(table)])[0] for table in tables]
        plain = catalog.of_kind("text", "date", "number")
        columns = [column for column in plain if terms(column.name)[-len(phrase) :] == phrase]
        if best := labels or [column for column in columns if column.table in named] or columns:
            return [column.path for column in best]
    return []


def _people(question: Question) -> list[str]:
    """The columns that can answer "who": names, links to names, and roles such as `author`."""
    catalog = question.catalog
    return [
        column.path
        for column in catalog.of_kind("text", "link")
        if column.kind == "link"
        or column in catalog.label(column.table)
        or column.name.lower().endswith(("er", "or", "name", "by", "ist", "ee"))
    ]
