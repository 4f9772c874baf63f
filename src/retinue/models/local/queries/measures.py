"""What a question might count, sum, average or rank by."""

import re

from retinue.models.local.english import says, terms
from retinue.models.local.queries.catalog import Catalog, Column
from retinue.models.local.queries.conditions import UNITS
from retinue.models.local.queries.question import COUNTING, Question

_IN_TIME = r"latest|last(?! name)|newest|youngest|earliest|first(?! name)|oldest|recent|recently"
_SOLD = r"sold|sell\w*|bought|buy|purchased|ordered|units"
_QUANTITY = r"quantity|qty"
_PRICE = r"price|cost|fee"
_LEAD_IN = re.compile(r"^(?:\W|_|\b(?:the|all|of|our|different|distinct|unique)\b)+")


def measures(question: Question) -> list[str]:
    catalog, text = question.catalog, question.text
    if ratio := per_parent(question):
        return [ratio]
    sizes = _sizes(text, catalog)
    if says(text, "average|mean") and not any("AVG" in c.forms[0] for c in question.conditions):
        return [f"AVG({amount})" for amount in sizes or _amounts(catalog)]
    if question.ranks:
        return _rankings(text, catalog)
    if sizes and not question.counts:
        return [f"SUM({size})" for size in sizes]
    if counted := re.search(COUNTING, text, re.IGNORECASE):
        noun = _LEAD_IN.sub("", counted[1])
        kinds = [c for c in catalog.of_kind("text") if {*terms(c.name)[-1:]} & {*terms(noun)[:2]}]
        return (
            _counts_of(noun, text, catalog)
            or [f"COUNT(DISTINCT {column.path})" for column in kinds]
            or _counts(catalog) + _sums(catalog)
        )
    grouped = says(text, "each|every|per|by")
    return _sums(catalog) + _numbers(catalog) * (not grouped) + _counts(catalog) * grouped


def per_parent(question: Question) -> str | None:
    """The measure for "the average number of X per Y"."""
    tables = question.catalog.named_in(question.text)
    if not says(question.text, "average") or not question.counts or len(tables) != 2:
        return None
    child, parent = (question.catalog.counted(table).path for table in tables)
    return f"COUNT({child}) * 1.0 / COUNT(DISTINCT {parent})"


def _sizes(text: str, catalog: Catalog) -> list[str]:
    """For a length or a size, the columns whose names state a unit, in the unit that is asked."""
    asked = re.search(r"\bin (\w+?)s?\b(?!.*\bin )", text.lower())
    unit = asked[1] if asked else ""
    return [
        f"{column.path} / {units[unit] / units[own]}"
        if unit in units and unit != own
        else column.path
        for units, cue in zip(UNITS, ("duration|length|how long", "size|how big"), strict=True)
        if unit in units or says(text, cue)
        for column in catalog.of_kind("number")
        for own in terms(column.name)
        if own in units
    ]


def _rankings(text: str, catalog: Catalog) -> list[str]:
    options = []
    if says(text, _IN_TIME):
        options = [c.path for c in catalog.of_kind("date") + _numeric(catalog, "age|year")]
    elif says(text, "expensive|priciest|cheapest|costly"):
        options = [column.path for column in _numeric(catalog, _PRICE)]
    elif counted := re.search(r"\b(?:most|fewest|least|number of) (.*)", text):
        options = _counts_of(counted[1], text, catalog)
    return options or _numbers(catalog) + _sums(catalog) + _counts(catalog)


def _counts_of(noun: str, text: str, catalog: Catalog) -> list[str]:
    """If the noun names a table: its rows, or the units of it that were sold or are in stock."""
    tables = catalog.named_in(" ".join(noun.split()[:2]))
    if not tables:
        return []
    units = _numeric(catalog, _QUANTITY) if says(text, _SOLD) else []
    units += _numeric(catalog, "stock") if says(text, "in stock") else []
    return [f"COUNT({catalog.counted(tables[0]).path})", *(f"SUM({c.path})" for c in units)]


def _numeric(catalog: Catalog, words: str) -> list[Column]:
    return [c for c in catalog.of_kind("number") if says(" ".join(terms(c.name)), words)]


def _numbers(catalog: Catalog) -> list[str]:
    return [column.path for column in catalog.of_kind("number")]


def _amounts(catalog: Catalog) -> list[str]:
    return _numbers(catalog) + [
        f"{price.path} * {quantity.path}"
        for price in _numeric(catalog, _PRICE)
        for quantity in _numeric(catalog, _QUANTITY)
        if price.table == quantity.table
    ]


def _sums(catalog: Catalog) -> list[str]:
    return [f"SUM({amount})" for amount in _amounts(catalog)]


def _counts(catalog: Catalog) -> list[str]:
    return [f"COUNT({catalog.counted(table).path})" for table in catalog.tables]
