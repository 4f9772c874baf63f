"""JSON Lines, or a JSON list of objects, as a table."""

from typing import Any

from retinue.core.errors import InputError
from retinue.core.record_files import json_values
from retinue.toolkit.tables.grid import Grid, NotATable, NumberedRow, UnreadableTable, check_size

_EXAMPLE = '{"name": "Ana", "sales": 10}'


def read_json(text: str, is_document: bool) -> Grid:
    """Each key is a column. In a `.json` document, one object may wrap the list of records."""
    records: list[tuple[int, Any]] = []
    cells = 0
    try:
        for line, value in json_values(text, _EXAMPLE):
            records.append((line, value))
            check_size(cells := cells + (len(value) if isinstance(value, dict) else 1))
    except InputError as error:
        raise UnreadableTable(str(error).removesuffix(".")) from None
    notes = []
    if is_document and len(records) == 1 and text.lstrip().startswith("{"):
        line, document = records[0]
        lists = [key for key, value in document.items() if _are_records(value)]
        if len(lists) != 1:
            raise NotATable(f"it does not hold one list of objects, such as [{_EXAMPLE}]")
        records = [(line, record) for record in document[lists[0]]]
        notes.append(f"its rows are the list under {lists[0]!r}")
    if odd := [line for line, record in records if not isinstance(record, dict)]:
        raise NotATable(f"line {odd[0]}: a row must be an object, such as {_EXAMPLE}")
    if not (keys := list({key: None for _, record in records for key in record})):
        raise NotATable("it is empty")
    check_size(len(keys) * len(records), len(keys))
    rows: list[NumberedRow] = [(line, list(map(record.get, keys))) for line, record in records]
    return Grid([(0, keys), *rows], has_header=True, notes=notes)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)
