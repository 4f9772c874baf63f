"""The one reader of tables: from a file in any format to grids of its cells."""

import re
import unicodedata
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path, PurePath

from retinue.core.decoding import encoding_of
from retinue.core.errors import missing_extra
from retinue.core.record_files import JSON_SUFFIXES, unwrapped
from retinue.toolkit.tables.delimited import read_delimited
from retinue.toolkit.tables.grid import Grid, NotATable, Recogniser, UnreadableTable, texts, too_big
from retinue.toolkit.tables.json_records import read_json
from retinue.toolkit.tables.workbook import XLS, XLSX, read_workbook

PARQUET = b"PAR1\x15"
TABLES = (".csv", ".tsv", ".tab", ".psv", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".xls", ".parquet")
MAYBE_TABLES = (".txt", ".json", ".dat")

_LONE_LETTER = re.compile(r"(?<![^\W\d])[^\W\d\0-\x7f](?![^\W\d])")


def read_grids(
    path: Path, name: str, most_megabytes: int, recognises: Recogniser | None = None
) -> list[Grid]:
    """The file's tables, the likeliest first. `name` gives its suffix.

    Raises `UnreadableTable` if it has none, `OSError`, and `ConfigError` for a missing extra.
    """
    suffix = PurePath(name).suffix.lower()
    if path.stat().st_size > most_megabytes << 20:
        raise too_big(f"{most_megabytes} MB")
    with path.open("rb") as file:
        content = file.read((most_megabytes << 20) + 1)
    if len(content) > most_megabytes << 20:  # a pipe has no size
        raise too_big(f"{most_megabytes} MB")
    if content.startswith(PARQUET) or suffix == ".parquet":
        require_data_extra(f"Reading {name}", "duckdb")
        from retinue.toolkit.tables.parquet import read_parquet

        return [read_parquet(path)]
    if content.startswith((XLSX, XLS)):
        require_data_extra(f"Reading {name}", "openpyxl", "xlrd")
        if not (grids := read_workbook(content)):
            raise UnreadableTable("it is empty")
        return sorted(grids, key=_is_cover_page)
    return [_from_text(content, suffix, recognises)]


def require_data_extra(feature: str, *packages: str) -> None:
    if not all(map(find_spec, packages)):
        raise missing_extra(feature, "data")


def _from_text(content: bytes, suffix: str, recognises: Recogniser | None) -> Grid:
    encoding = encoding_of(content)
    if not encoding or "\0" in (text := unwrapped(content.decode(encoding, "replace"))):
        raise NotATable("it is not text, a workbook or Parquet. Save it as CSV UTF-8")
    if suffix in JSON_SUFFIXES or text[:1000].lstrip("[ \t\r\n").startswith('{"'):
        grid = read_json(text, is_document=suffix == ".json")
    else:
        grid = read_delimited(text, recognises)
    if not encoding.lower().startswith("utf"):
        grid.notes.append(f"its text was read as {encoding}")
        grid.warnings += islice(_doubtful_signs(text, encoding), 1)
    return grid


def _doubtful_signs(text: str, encoding: str) -> Iterator[str]:
    """Only words tell one code page from another, and a sign such as £ is in no word."""
    for letter in dict.fromkeys(_LONE_LETTER.findall(text, 0, 500_000)):
        sign = letter.encode(encoding).decode("cp1252", "replace")
        if len(sign) == 1 and sign != letter and unicodedata.category(sign) in ("Sc", "No"):
            yield (
                f"it does not name its encoding, so {letter} was read as {encoding} has it, but "
                f"may mean {sign}. Save it as CSV UTF-8"
            )


def _is_cover_page(grid: Grid) -> bool:
    """A sheet with fewer than two rows of two cells yields to one that has them."""
    wide = (row for _, row in grid.rows if sum(map(bool, texts(row))) > 1)
    return len(list(islice(wide, 2))) < 2
