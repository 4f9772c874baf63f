"""Any Python value as text for a model, with nothing left out unless the text says so."""

import base64
import dataclasses
import io
import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence, Set, Sized, ValuesView
from types import SimpleNamespace
from typing import Any

from pydantic_core import to_jsonable_python

from retinue.core.text import as_json, storable

MAX_YIELDED = 1_000_000
"""Of an iterator's items, which may never end."""

MORE_ITEMS = f"[It had more than {MAX_YIELDED:,} items, and the rest were not read.]"


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if _is_from(value, "pandas") and hasattr(value, "columns"):
        whole = value.map(_whole_cell) if (value.dtypes == "object").any() else value
        return str(whole.to_csv(index=_has_own_index(value), lineterminator="\n"))
    return plain if isinstance(plain := as_plain(value), str) else as_json(plain)


def as_plain(value: Any) -> Any:
    """The value as JSON has it. Libraries would shorten a table or an array in its `str`."""
    if isinstance(value, bytes | bytearray | memoryview):
        return _decoded(bytes(value))
    if isinstance(value, io.BytesIO | io.StringIO):  # one that was just written is at its end
        return as_plain(value.getvalue())
    if isinstance(value, SimpleNamespace):
        return as_plain(vars(value))
    if isinstance(value, sqlite3.Row):
        return _row(value.keys(), value)
    if isinstance(value, Mapping):
        return _row(value.keys(), value.values())
    if hasattr(type(value), "_asdict"):  # a named tuple, or a row of SQLAlchemy's
        return _row(value._fields, value)
    if isinstance(value, Sequence | Set | ValuesView) and not isinstance(value, str):
        return [*map(as_plain, value)]
    if isinstance(value, Iterator):
        items = [as_plain(item) for _, item in zip(range(MAX_YIELDED + 1), value, strict=False)]
        return items if len(items) <= MAX_YIELDED else [*items[:-1], MORE_ITEMS]
    if _is_from(value, "pydantic") and hasattr(value, "__config__"):  # a model of version 1
        return as_plain(value.dict())
    is_pydantics = hasattr(value, "__pydantic_serializer__")  # which may exclude some fields
    if dataclasses.is_dataclass(value) and not (is_pydantics or isinstance(value, type)):
        return {f.name: as_plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if (table := _from_a_table_library(value)) is not value:
        return as_plain(table)
    fallback = as_plain if is_pydantics else _described
    return to_jsonable_python(value, fallback=fallback, bytes_mode="base64")


def as_storable(value: Any) -> Any:
    """The same, in a copy that any store can hold."""
    return json.loads(storable(as_json(as_plain(value))))


def _whole_cell(cell: Any) -> Any:
    return as_text(cell) if isinstance(cell, Sized) else cell


def _from_a_table_library(value: Any) -> Any:
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if _is_from(value, "numpy") and (
        names := getattr(getattr(value, "dtype", None), "names", None)
    ):
        return [*value] if value.ndim else _row(names, (value[name] for name in names))
    if _is_from(value, "pandas") and hasattr(value, "columns"):
        table = value.reset_index(allow_duplicates=True) if _has_own_index(value) else value
        return [_row(table.columns, row) for row in table.itertuples(index=False, name=None)]
    if _is_from(value, "pandas") and hasattr(value, "items") and _has_own_index(value):
        return _row(value.index, value)
    if _is_from(value, "numpy") and value.__class__.__name__ == "datetime64":
        return str(value)
    if _is_from(value, "numpy") and getattr(getattr(value, "dtype", None), "kind", "") in (
        "M",
        "m",
    ):
        return value.astype(str).tolist()  # else it would be counts of nanoseconds
    if _is_from(value, "numpy", "pandas", "polars", "pyarrow", "torch", "array"):
        for method in ("to_dicts", "to_pylist", "tolist", "to_list"):
            if hasattr(value, method):
                listed = getattr(value, method)()
                return str(value) if type(listed) is type(value) else listed
    return value


def _row(names: Any, values: Any) -> Any:
    """Names that repeat, as after a join, would hide each other in an object."""
    pairs = [[_key(name), as_plain(value)] for name, value in zip(names, values, strict=True)]
    return dict(pairs) if len({name for name, _ in pairs}) == len(pairs) else pairs


def _key(key: Any) -> str:
    plain = as_plain(key)
    return plain if isinstance(plain, str) else as_json(plain)


def _has_own_index(table: Any) -> bool:
    index = table.index
    counts_rows = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
    return not counts_rows or index.name is not None


def _is_from(value: Any, *packages: str) -> bool:
    return any(kind.__module__.partition(".")[0] in packages for kind in type(value).__mro__)


def _decoded(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        encoded = base64.b64encode(content).decode()
        return f"[{len(content):,} bytes that are not UTF-8 text, in base 64] {encoded}"


def _described(value: Any) -> str:
    kind: Any = type(value)
    if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        return f"[An object of the class {kind.__name__}, which has no form as text]"
    return str(value)
