"""Find the stored values that a request mentions, so that a model need not guess them."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from retinue.toolkit.sql.database import Database, QueryError
from retinue.toolkit.sql.schema import Column, SchemaTable, kind_of
from retinue.toolkit.sql.words import FILLER, stem, stems, terms
from retinue.toolkit.tables.duckdb_setup import literal

_ROWS = 100_000
_LONGEST = 100
_REQUEST_WORDS = 300
# A plain word matches some title in any large column, so it counts only in a small one.
_SMALL_COLUMN = 500
_PER_MENTION = 3


@dataclass(frozen=True)
class Match:
    table: str
    condition: str
    """Such as `Genre.Name = 'Jazz'`."""
    span: range
    """The request's words that it stands for."""
    exact: bool
    variety: int
    """How many different values the column has."""


def read_values(database: Database, table: SchemaTable, column: Column) -> Counter[str]:
    """Count a column's short texts, among its first rows. Corrects `column.kind` on the way."""
    rows = []
    with suppress(QueryError):  # out of time: go on without
        if not database.expired():
            counted = database.execute(
                f"SELECT v, COUNT(*) FROM (SELECT {column.name} AS v FROM {table.name} "
                f"LIMIT {_ROWS}) WHERE length(CAST(v AS TEXT)) BETWEEN 1 AND {_LONGEST} "
                "GROUP BY v ORDER BY v"
            )
            rows = list(counted)
    if column.kind == "text":
        column.kind = kind_of([value for value, _ in rows[:50]])
    return Counter({v: count for v, count in rows if isinstance(v, str) and v.isprintable()})


class ValueMatcher:
    """Collects matches a column at a time, then keeps the best for each mention."""

    def __init__(self, request: str, tables: list[SchemaTable]) -> None:
        found = list(re.finditer(r"[^\W_]+", request))[:_REQUEST_WORDS]
        self._request = request
        self._found = found
        self._words = [stem(word[0]) for word in found]
        self._marked = [_stands_out(request, word) for word in found]
        self._spans = {
            tuple(self._words[start:end]): range(start, end)
            for start in range(len(found))
            for end in range(start + 1, min(start + 12, len(found)) + 1)
        }
        names = [name for t in tables for name in (t.own_name, *(c.name for c in t.columns))]
        self._ordinary = FILLER | {term for name in names for term in terms(name)}
        self._names = self._proper_names()
        self._matches: list[Match] = []

    def scan(self, table: SchemaTable, column: Column, values: Counter[str]) -> None:
        def add(test: str, span: range, exact: bool) -> None:
            condition = f"{table.name}.{column.name} {test}"
            self._matches.append(Match(table.name, condition, span, exact, len(values)))

        listed = {span for span, name in self._names.items() if _in_lists(name, values)}
        spellings: dict[range, str] = {}
        for value in values:
            span = self._spans.get(stems(value))
            if not span or span in listed or not self._means(span, value, len(values)):
                continue
            if span not in spellings or value in self._request:
                spellings[span] = value
        for span, value in spellings.items():
            add(f"= {literal(value)}", span, exact=True)
        for span, name in self._names.items():
            inside = re.compile(rf"\b{re.escape(name)}\b", re.IGNORECASE)
            akin = [v for v in values if _akin(name, v)] if len(values) <= _SMALL_COLUMN else []
            if akin:
                add(f"= {literal(akin[0])}", span, exact=len(span) > 1)
            elif any(inside.search(value) for value in values):
                add(f"LIKE {literal(f'%{name}%')}", span, exact=span in listed)

    def best(self, relevance: dict[str, float]) -> dict[str, list[Match]]:
        """Map the request's own words to the conditions that they may mean, likeliest first."""
        mentions: dict[range, list[Match]] = {}
        for match in sorted(self._matches, key=lambda m: (-relevance[m.table], m.variety)):
            if not any(self._beats(other, match) for other in self._matches):
                mentions.setdefault(match.span, []).append(match)
        return {
            self._text(span): mentions[span][:_PER_MENTION]
            for span in sorted(mentions, key=lambda span: span.start)
        }

    def _beats(self, one: Match, other: Match) -> bool:
        mine, theirs = set(one.span), set(other.span)
        if one.exact and other.exact:
            # "Ann Lee" is one row's first and last name, rather than a title "Ann" elsewhere.
            return mine > theirs or (mine == theirs and self._paired(one) > self._paired(other))
        if one.exact:
            return mine >= theirs or (mine < theirs and self._paired(one))
        return mine > theirs and not self._paired(other)

    def _paired(self, match: Match) -> bool:
        return any(
            other.exact
            and other.table == match.table
            and (other.span.start == match.span.stop or other.span.stop == match.span.start)
            for other in self._matches
        )

    def _means(self, span: range, value: str, variety: int) -> bool:
        """Whether these words are likely to refer to the value, rather than equal it by chance."""
        words = [self._words[index] for index in span]
        if value.isdigit() and len(value) < 5:
            return False
        if any(self._marked[index] for index in span):
            return len(value) > 1 or value != "I"
        if len(value) < 3 or FILLER.issuperset(words):
            return False
        if len(words) == 1:
            return variety <= _SMALL_COLUMN and words[0] not in self._ordinary
        return variety <= _SMALL_COLUMN or sum(word not in self._ordinary for word in words) > 1

    def _proper_names(self) -> dict[range, str]:
        flags = "".join("x" if marked else " " for marked in self._marked)
        spans = [range(*run.span()) for run in re.finditer("x+", flags)]
        return {
            span: self._text(span)
            for span in spans[:8]
            if not self._ordinary.issuperset(self._words[span.start : span.stop])
            or self._text(span) == "US"
        }

    def _text(self, span: range) -> str:
        text = self._request[self._found[span.start].start() : self._found[span[-1]].end()]
        return " ".join(text.split())


def _stands_out(request: str, word: re.Match[str]) -> bool:
    """Capitalised other than to open a sentence, or in quotes."""
    before = request[: word.start()]
    if re.search(r"""(?<!\w)["'“‘][^"'“”‘’]*$""", before):
        return True
    opens = not before.strip() or before.rstrip(" ")[-1] in ".?!\n"
    return word[0][0].isupper() and not opens and word[0] != "I"


def _in_lists(name: str, values: Counter[str]) -> bool:
    """Whether the column holds lists, such as of authors, with this full name among them."""
    item = re.compile(rf"(^|[,;/] ?){re.escape(name)}[,;/]|[,;/] ?{re.escape(name)}$")
    return " " in name and sum(name in value and bool(item.search(value)) for value in values) > 2


def _akin(name: str, value: str) -> bool:
    """An abbreviation (UK, United Kingdom) or an adjective (Italian, Italy) of the other."""
    for short, long in ((name, value), (value, name)):
        initials = "".join(word[0] for word in long.split() if word[0].isupper())
        if short.isupper() and len(initials) > 1 and initials in (short, short[:-1]):
            return True
    if " " in name + value or name == value:
        return False
    shared = max(size for size in range(len(value) + 1) if name.startswith(value[:size]))
    if name.isupper():
        return shared == len(name) == len(value) - 1
    return name.endswith(("an", "ans", "ese", "ish")) and shared >= max(4, len(value) - 2)
