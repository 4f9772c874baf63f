"""Files of requests, with or without the agent that each is for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from retinue.core.errors import InputError
from retinue.core.names import SUPERVISOR, name_key
from retinue.core.record_files import JSON_SUFFIXES, json_values
from retinue.toolkit.tables.records import (
    BINARY_SUFFIXES,
    HEADER_WITHIN,
    Record,
    read_records,
    refuse_quote,
    text_unless_binary,
)

MAX_ROWS = 100_000

_SAMPLE = 200
_TEXT = ("text", "request", "utterance", "query", "question", "message", "example", "examples")
_LABEL = ("agent", "label", "expected", "specialist", "route", "category", "intent", "team")
_NOBODY = ("", "null", "none", "n/a", "na", "oos", "outofscope", SUPERVISOR)


@dataclass(frozen=True)
class Row:
    line: int
    text: str
    label: str | None
    """The label as it was written, or None if the file has no labels."""


class Labels:
    """Reads a label as one of a team's agents, forgiving case, spaces and hyphens."""

    def __init__(self, agents: Iterable[str]) -> None:
        self._agents = dict.fromkeys(_NOBODY) | {name_key(name): name for name in agents}

    def knows(self, label: str) -> bool:
        return name_key(label) in self._agents

    def agent(self, label: str) -> str | None:
        """Return the label's agent, or None if the label means out of scope or is unknown."""
        return self._agents.get(name_key(label))


def read_rows(path: Path, labels: Labels) -> list[Row]:
    """Read JSON Lines, a JSON list, a table as spreadsheets save it, or a request a line."""
    content = text_unless_binary(path)
    is_json = path.suffix.lower() in JSON_SUFFIXES or content.lstrip()[:1] == "{"
    try:
        found = _json_rows(content, labels) if is_json else _table_rows(content, path, labels)
        rows = list(islice(found, MAX_ROWS + 1))
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows. Use a sample of them.")
    if not rows:
        raise InputError(f"{path} holds no requests.")
    return rows


def _json_rows(content: str, labels: Labels) -> Iterator[Row]:
    records = [
        (line, _fields(line, value))
        for line, value in json_values(content, '{"text": "...", "agent": "..."}')
    ]
    keys = list({key: None for _, fields in records for key in fields})
    rows = ((line, [str(fields.get(key) or "") for key in keys]) for line, fields in records)
    place = _label_column(keys, rows, labels)
    label_key = None if place is None else keys[place]
    for line, fields in records:
        text = next((fields[key] for key in _TEXT if key in fields), None)
        if not isinstance(text, str) or not text.strip():
            raise InputError(f'line {line}: there is no request. Put it under "text".')
        if label_key is None:
            yield Row(line, text.strip(), None)
        elif label_key not in fields and len(fields) > 1:
            raise InputError(f'line {line}: "{label_key}" is missing. Give a name, or null.')
        else:
            label = fields.get(label_key)
            yield Row(line, text.strip(), "" if label is None else str(label).strip())


def _fields(line: int, value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, dict):
        return {name_key(key): item for key, item in value.items()}
    raise InputError(f'line {line}: expected an object like {{"text": "...", "agent": "..."}}.')


@dataclass(frozen=True)
class _Layout:
    header_line: int
    width: int
    text: int
    label: int | None


def _table_rows(content: str, path: Path, labels: Labels) -> Iterator[Row]:
    def recognises(cells: list[str]) -> bool:
        return _columns(cells)[0] is not None or any(map(labels.agent, cells))

    is_table = path.suffix.lower() in (".csv", ".tsv", *BINARY_SUFFIXES)
    records, stray_quote = read_records(path, content, recognises)
    layout = _by_header(records, labels, is_table) or _by_labels(records, labels)
    if layout is None and not is_table:
        lines = enumerate(content.split("\n"), 1)
        yield from (Row(line, text.strip(), None) for line, text in lines if text.strip())
        return
    refuse_quote(stray_quote)  # only here, since a request in a plain list may start with one
    layout = layout or _Layout(header_line=0, width=1, text=0, label=None)
    header = next((cells for line, cells in records if line == layout.header_line), [])
    header_keys = list(map(name_key, header))
    for line, cells in records:
        if line <= layout.header_line or list(map(name_key, cells)) == header_keys:
            continue
        if any(cells[layout.width :]):
            raise InputError(
                f"line {line}: there are more cells than columns. Start with the header "
                "text,agent and put quotes around a request that holds the separator."
            )
        cells += [""] * (layout.width - len(cells))
        if not cells[layout.text]:
            raise InputError(f"line {line}: there is no request. Fill it in or remove the row.")
        yield Row(line, cells[layout.text], None if layout.label is None else cells[layout.label])


def _by_header(records: list[Record], labels: Labels, is_table: bool) -> _Layout | None:
    layouts = [
        _Layout(line, len(cells), text, _label_column(cells, records[place + 1 :], labels))
        for place, (line, cells) in enumerate(records[:HEADER_WITHIN])
        if (text := _columns(cells)[0]) is not None
    ]
    # A title such as "Examples" can pass for a header, so one with labels wins.
    labelled = [layout for layout in layouts if layout.label is not None]
    return next(iter(labelled or (layouts if is_table else [])), None)


def _label_column(header: list[str], rows: Iterable[Record], labels: Labels) -> int | None:
    """The column with a label's name, or else a named one that mostly holds names of agents."""
    text, label = _columns(header)
    if label is not None:
        return label
    sample = [cells for _, cells in islice(rows, _SAMPLE)]
    for place, name in enumerate(header):
        values = [cells[place] for cells in sample if cells[place:] and cells[place]]
        if name and place != text and 2 * sum(bool(labels.agent(v)) for v in values) > len(values):
            return place
    return None


def _by_labels(records: list[Record], labels: Labels) -> _Layout | None:
    """The layout of two columns with no header, when one is mostly names of agents."""
    sample = [cells for _, cells in records[:HEADER_WITHIN]]
    for column in (1, 0):
        named = sum(len(row) == 2 and labels.agent(row[column]) is not None for row in sample)
        if named > len(sample) / 2:
            return _Layout(header_line=0, width=2, text=1 - column, label=column)
    return None


def _columns(header: Sequence[str]) -> tuple[int | None, int | None]:
    keys = [name_key(cell) for cell in header]
    text, label = (
        next((keys.index(name) for name in names if name in keys), None)
        for names in (_TEXT, _LABEL)
    )
    return text, label
