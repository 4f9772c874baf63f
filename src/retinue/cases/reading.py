"""Cases from a file, from Python or from a LangSmith dataset. A mistake names its place."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from retinue.cases.case import Case, check_against
from retinue.cases.datasets import PREFIX, as_case, examples_of
from retinue.core.errors import ConfigError, InputError
from retinue.core.record_files import JSON_SUFFIXES, json_values
from retinue.core.references import load_reference
from retinue.core.yaml_reader import Place, YamlReader
from retinue.engine.wiring.roster import Roster
from retinue.toolkit.tables.records import (
    HEADER_WITHIN,
    read_records,
    refuse_quote,
    text_unless_binary,
)

MAX_CASES = 10_000

_EXAMPLE = '{"request": "...", "contains": "..."}'
_PLAIN_COLUMNS = ("request", "name", "note", "user", "agent", "status")

Cases = str | PathLike[str] | Iterable[Any]


@dataclass(frozen=True)
class _Entry:
    data: Any
    where: Callable[[Place], str]
    """Says where a value of the case stands, given the keys that lead to it."""


def read_cases(source: Cases, roster: Roster) -> list[Case]:
    """Raises `InputError` at the first mistake."""
    if isinstance(source, str) and source.startswith(PREFIX):
        source = examples_of(source.removeprefix(PREFIX))
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        entries = _in_file(path, text_unless_binary(path))
        folder, name = path.resolve().parent, f"{path}, "
    else:
        given = enumerate([source] if isinstance(source, Mapping) else source, 1)
        entries = (_Entry(data, _always(f"case {number}")) for number, data in given)
        folder, name = Path.cwd(), ""
    try:
        cases = [_checked(entry, folder, roster) for entry in islice(entries, MAX_CASES + 1)]
    except InputError as error:
        said = f"{name}{error}"
        raise InputError(said if name else said[0].upper() + said[1:]) from None
    if not 0 < len(cases) <= MAX_CASES:
        where = f" in {name.removesuffix(', ')}" if name else ""
        found = "more" if cases else "none"
        raise InputError(f"A test needs 1 to {MAX_CASES:,} cases, and there are {found}{where}.")
    return cases


def _checked(entry: _Entry, folder: Path, roster: Roster) -> Case:
    try:
        data = (
            as_case(entry.data.inputs, entry.data.outputs)
            if hasattr(entry.data, "inputs")
            else entry.data
        )
        case = data if isinstance(data, Case) else Case(**_resolved(data, folder))
        check_against(case, roster)
    except ConfigError as error:
        raise InputError(f"{entry.where(error._at)}: {str(error).removeprefix('Case: ')}") from None
    return case


def _resolved(data: Any, folder: Path, *at: str | int) -> dict[str, Any]:
    """With the files and the code that it names, found beside it."""
    if isinstance(data, str):
        return {"request": data}
    if not isinstance(data, Mapping):
        raise ConfigError(f"a case has keys and values, as in {_EXAMPLE}", at=at)
    case = {str(key): value for key, value in data.items()}
    if isinstance(turns := case.get("turns"), list | tuple):
        case["turns"] = [_resolved(turn, folder, "turns", n) for n, turn in enumerate(turns)]
    if files := case.get("files"):
        if isinstance(files, str) and not (folder / files).exists():
            files = [name.strip() for name in files.split(",")]
        case["files"] = [folder / Path(str(file)).expanduser() for file in _listed(files)]
    try:
        checks = _listed(case.get("check") or [])
        case["check"] = [load_reference(c, folder) if isinstance(c, str) else c for c in checks]
    except ConfigError as error:
        raise ConfigError(f"check: {error}", at=(*at, "check")) from None
    return case


def _in_file(path: Path, content: str) -> Iterator[_Entry]:
    kind = path.suffix.lower()
    if kind in (".yaml", ".yml"):
        yield from _in_yaml(content)
    elif kind in JSON_SUFFIXES or content.lstrip().startswith(("{", "[")):
        for line, value in json_values(content, _EXAMPLE):
            if isinstance(value, dict) and value.keys() == {"cases"}:
                yield from _in_yaml(content)  # of which JSON is a part, and which knows its lines
            else:
                yield _Entry(value, _always(f"line {line}"))
    else:
        yield from _in_table(path, content)


def _in_yaml(content: str) -> Iterator[_Entry]:
    reader = YamlReader(lambda place: not {"arguments", "context"}.isdisjoint(place))

    def line(*place: str | int) -> str:
        return f"line {reader.line_of(place) or 1}"

    try:
        data = reader.read(content)
    except ConfigError as error:
        raise InputError(f"{line(*error._at)}: {error}") from None
    under = ("cases",) if isinstance(data, dict) and data.keys() == {"cases"} else ()
    data = data["cases"] if under else data
    if not isinstance(data, list):
        yield from [] if data is None else [_Entry(data, lambda at: line(*under, *at))]
        return
    for number, case in enumerate(data):
        yield _Entry(case, lambda at, number=number: line(*under, number, *at))  # type: ignore[misc]


def _in_table(path: Path, content: str) -> Iterator[_Entry]:
    records, stray_quote = read_records(path, content, _is_header)
    refuse_quote(stray_quote)
    headers = ((line, _keys(cells)) for line, cells in records[:HEADER_WITHIN] if _is_header(cells))
    # A title can pass for a header of one column.
    if not (header := max(headers, key=lambda found: sum(map(bool, found[1])), default=None)):
        raise InputError("line 1: a table of cases needs a header with the column request.")
    header_line, keys = header
    if twice := [key for key in keys if key and keys.count(key) > 1]:
        raise InputError(f"line {header_line}: there are two columns {twice[0]!r}. Keep one.")
    for line, cells in records:
        if line <= header_line or _keys(cells) == keys:
            continue
        filled = [
            (key, cell)
            for key, cell in zip([*keys, *[""] * len(cells)], cells, strict=False)
            if cell
        ]
        if not all(key for key, _ in filled):
            raise InputError(
                f"line {line}: a cell has no column. Name the column, or put quotes around a "
                "text that holds the separator."
            )
        yield _Entry({key: _cell(key, cell, line) for key, cell in filled}, _always(f"line {line}"))


def _is_header(cells: list[str]) -> bool:
    return not {"request", "turns"}.isdisjoint(_keys(cells))


def _keys(cells: list[str]) -> list[str]:
    return ["_".join(cell.lower().replace("-", " ").split()) for cell in cells]


def _cell(key: str, cell: str, line: int) -> Any:
    """A list is written as JSON, or with an item on each line of the cell."""
    if key in _PLAIN_COLUMNS:
        return cell
    if cell.startswith(("[", "{")):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            raise InputError(
                f'line {line}: the cell under {key} is not JSON. Write a list as ["a", "b"].'
            ) from None
    items = [item.strip() for item in cell.split("\n") if item.strip()]
    return items if len(items) > 1 or key == "turns" else cell


def _always(place: str) -> Callable[[Place], str]:
    return lambda _: place


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
