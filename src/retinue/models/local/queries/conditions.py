"""The conditions that a question calls for. A query may have these and no others."""

import calendar
import re
from collections.abc import Iterator
from dataclasses import dataclass

from retinue.models.local.english import NUMBER, says, terms
from retinue.models.local.queries.catalog import Catalog, Column

_COMPARISONS = {
    ">=": r"at least|since|no (?:less|fewer) than",
    "<=": r"at most|up to|until|no more than",
    "<": r"(?:less|fewer|shorter|smaller|lower|cheaper|earlier) than|under|below|before",
    ">": r"than|over|above|after|exceed\w*",
}
UNITS = (
    {"millisecond": 1, "ms": 1, "second": 1000, "minute": 60_000, "hour": 3_600_000},
    {"byte": 1, "kb": 10**3, "kilobyte": 10**3, "mb": 10**6, "megabyte": 10**6, "gb": 10**9},
)
_MONTHS = {name: number for number, name in enumerate(calendar.month_name) if name}
_DATE = re.compile(
    rf"\b(?:(?P<month>{'|'.join(_MONTHS)}),? (?:of )?)?"
    r"(?P<year>(?:19|20)\d\d)(?P<rest>(?:-\d\d)*)\b"
)
_CAPITALISED = ("SQL", "SQLite", "DB", "ID", "USD", "EUR", "GBP")
_ABSENT = r"no|without|missing|never|lack\w*|not|\w+n't|out of"


@dataclass(frozen=True)
class Condition:
    """One thing that the question asks of a row, in each form that it might take."""

    forms: list[str]
    required: bool = True
    unsure: str = ""
    """A name that the briefing did not find, and that the model may spell another way."""


def conditions(question: str, catalog: Catalog) -> tuple[list[Condition], str]:
    """Return the conditions, and the question without the values that they account for."""
    found = []
    for words, forms in catalog.mentions.items():
        before, mentioned, after = question.partition(words)
        if mentioned and words not in _MONTHS:
            found.append(_value(words, forms, before, question, catalog))
            question = f"{before}_{after}"
    for name in _unknown_names(question, catalog):
        found.append(
            Condition([f"{c.path} = '{name}'" for c in _homes(name, catalog)], unsure=name)
        )
        question = question.replace(name, "_")
    if dates := catalog.of_kind("date"):
        found += _dates(question, dates)
        question = _DATE.sub("_", question)
    found += _numbers(question, catalog)
    found += _states(question, catalog, negated=any("!=" in c.forms[0] for c in found))
    return [condition for condition in found if condition.forms], question


def _value(words: str, forms: list[str], before: str, question: str, catalog: Catalog) -> Condition:
    columns = [catalog.columns_in(form)[0] for form in forms]
    if pattern := _pattern(question):
        labels = [c for table in catalog.named_in(question) for c in catalog.label(table)]
        like = pattern.format(words.replace("'", "''"))
        return Condition([f"{column.path} LIKE '{like}'" for column in [*labels, *columns]])
    # "The book X" and "the X book" say which column is meant; "X books" does not.
    neighbours = before.split()[-1:] + question[len(before) + len(words) :].split()[:1]
    beside = [word.lower().strip(".,?!") for word in neighbours]
    forms = [
        form
        for form, column in zip(forms, columns, strict=True)
        if {*terms(column.table), *terms(column.name)} & {*beside} - {"name"}
    ] or _commonest_sense(forms, columns, question, catalog)
    if says(" ".join(before.split()[-4:]), r"not|\w+n't|outside|except|excluding|other than"):
        forms = [
            form.replace(" = ", " != ", 1).replace(" LIKE ", " NOT LIKE ", 1) for form in forms
        ]
    forms = [_through_self_link(form, before, catalog) for form in forms]
    deliberate = not words.islower() or " " in words or any(column.values for column in columns)
    return Condition(forms, required=deliberate or columns[0].table in catalog.named_in(question))


def _commonest_sense(
    forms: list[str], columns: list[Column], question: str, catalog: Catalog
) -> list[str]:
    """A name means the row that bears it, unless the question points at another column."""
    words = {word[:5] for word in terms(question)}
    pairs = list(zip(forms, columns, strict=True))
    pointed = [
        f for f, c in pairs if words & {word[:5] for word in terms(c.name)} - {"name", "title"}
    ]
    bearers = {f: c.table for f, c in pairs if c in catalog.label(c.table) and " = " in f}
    # A work that is named after its maker is the rarer meaning.
    makers = [
        form
        for form, table in bearers.items()
        if not any(catalog.belongs_to(table, other) for other in bearers.values())
    ]
    return pointed or makers or forms


def _through_self_link(form: str, before: str, catalog: Catalog) -> str:
    """In "who reports to Ann", Ann is not the row that is wanted but the one it points at."""
    column = catalog.columns_in(form)[0]
    lead = [word[:5] for word in terms(before)[-3:]]
    for link in catalog.tables[column.table]:
        key = catalog.columns.get(link.target)
        if key and key.table == column.table and terms(link.name)[0][:5] in lead:
            return f"{link.path} IN (SELECT {key.name} FROM {key.table} WHERE {form})"
    return form


def _unknown_names(question: str, catalog: Catalog) -> list[str]:
    """Leaving out a name that matches nothing would answer a different question."""
    ordinary = {term for path in catalog.columns for term in terms(path)}
    ordinary |= {*terms(" ".join([*_MONTHS, *_CAPITALISED])), *UNITS[0], *UNITS[1]}
    names = re.findall(r"(?<=[^.?!:\s] )[A-Z]\w+(?: [A-Z]\w+)*", question)
    shouted = not re.search(r"\b[a-z]", question)
    return [] if shouted else [name for name in names if not ordinary.issuperset(terms(name))]


def _homes(name: str, catalog: Catalog) -> list[Column]:
    """Where an unknown name might belong. A word such as "French" is most likely a country's."""
    texts = catalog.of_kind("text")
    countries = [c for c in texts if {"country", "nationality"} & {*terms(c.name)}]
    return countries if countries and name.endswith(("an", "ch", "ese", "ish")) else texts


def _pattern(question: str) -> str | None:
    if says(question, r"(?:start|begin)\w* with"):
        return "{}%"
    if says(question, r"end\w* (?:with|in)"):
        return "%{}"
    if says(
        question, r"the word|in (?:the|their|its) (?:name|title)s?|(?:name|title)s? contain\w*"
    ):
        return "%{}%"
    return None


def _comparison(before: str, after: str = "") -> str | None:
    if re.match(r"(?: \w+)? or (?:more|later)", after) or re.search(r"between \W?$", before):
        return ">="
    if re.match(r"(?: \w+)? or (?:less|fewer|earlier)", after):
        return "<="
    if re.search(r"between \S+ (?:\w+ )?and \W?$", before):
        return "<="
    for operator, words in _COMPARISONS.items():
        if re.search(rf"\b(?:{words}) (?:the )?\W?$", before):
            return operator
    return None


def _dates(question: str, columns: list[Column]) -> Iterator[Condition]:
    for date in _DATE.finditer(question):
        text = date["year"] + (f"-{_MONTHS[date['month']]:02}" if date["month"] else date["rest"])
        shape = "-".join(["%Y", "%m", "%d"][: text.count("-") + 1])
        operator = _comparison(question[: date.start()], question[date.end() :]) or "="
        yield Condition([f"strftime('{shape}', {c.path}) {operator} '{text}'" for c in columns])


def _numbers(question: str, catalog: Catalog) -> Iterator[Condition]:
    numeric = catalog.of_kind("number")
    for number in NUMBER.finditer(question):
        before, after = question[: number.start()], question[number.end() :]
        value = number[0].replace(",", "")
        operator = _comparison(before, after)
        unit = "".join(terms(after)[:1])
        numbered = catalog.named_in(re.sub(r"\b(?:id|number|with)\b", "", before.lower())[-20:])
        if scaled := _scaled(numeric, float(value), unit):
            yield Condition([f"{path} {operator or '='} {size}" for path, size in scaled.items()])
        elif operator and (counted := catalog.named_in(" ".join(after.split()[:2]))):
            count = f"COUNT({catalog.counted(counted[0]).path}) {operator} {value}"
            yield Condition([count])
        elif operator:
            forms = [f"{column.path} {operator} {value}" for column in numeric]
            if says(question, r"in total|spent|altogether|combined"):
                forms += [f"SUM({column.path}) {operator} {value}" for column in numeric]
            yield Condition(forms)
        elif numbered and _ends_with(before, numbered[-1]):
            yield Condition([f"{catalog.counted(numbered[-1]).path} = {value}"])
        elif row_limit(question) != value:
            yield Condition([f"{column.path} = {value}" for column in numeric])


def _ends_with(text: str, table: str) -> bool:
    words = [word for word in terms(text) if word not in ("id", "number", "with")]
    return words[-1:] == terms(table)[-1:]


def row_limit(question: str) -> str | None:
    """The N of "top N", "which N ..." or "the N largest"."""
    found = re.search(
        r"\b(?:top|first|last|latest|which|list|show|name|me) (\d+)\b(?!\.\d)"
        r"|\b(?:the|our) (\d+) [a-z]|\b(\d+) (?:most|least|best|\w+est)\b",
        question,
        re.IGNORECASE,
    )
    return found and next(filter(None, found.groups()))


def _scaled(columns: list[Column], value: float, unit: str) -> dict[str, str]:
    """The value in each column's own unit, where the column's name states one."""
    return {
        column.path: f"{value * units[unit] / units[term]:.15g}"
        for units in UNITS
        if unit in units
        for column in columns
        for term in terms(column.name)
        if term in units
    }


def _states(question: str, catalog: Catalog, negated: bool) -> Iterator[Condition]:
    """Conditions with no value in the question: absent, present, or beyond the average."""
    if (average := re.search(r"\baverage\b", question)) and (
        operator := _comparison(question[: average.start()])
    ):
        yield Condition(
            [
                f"{c.path} {operator} (SELECT AVG({c.name}) FROM {c.table})"
                for c in catalog.of_kind("number")
            ]
        )
    absent = re.search(rf"\b(?:{_ABSENT})\b(?! (?:more|less|fewer) than)(.*)", question)
    if absent and not negated:
        named = _named_columns(absent[1], catalog)
        subjects = catalog.named_in(question[: absent.start()])[:1]
        dependent = [t for t in catalog.tables if any(catalog.belongs_to(t, s) for s in subjects)]
        tables = catalog.named_in(absent[1]) or ([] if named else dependent)
        forms = [f"{column.path} IS NULL" for column in [*named, *map(catalog.counted, tables)]]
        yield Condition(forms + [f"{c.path} = 0" for c in named if c.kind == "number"])
    elif present := re.search(r"\b(?:have|has|with) an? (\w+)", question):
        named = [c for c in _named_columns(present[1], catalog) if c.kind != "number"]
        yield Condition([f"{column.path} IS NOT NULL" for column in named], required=False)


def _named_columns(text: str, catalog: Catalog) -> list[Column]:
    words = set(terms(text)) - {word for table in catalog.tables for word in terms(table)}
    return [column for column in catalog.columns.values() if words & set(terms(column.name))]
