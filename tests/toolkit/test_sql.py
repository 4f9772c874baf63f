"""The `sql` tool: it reads, it cannot write, it stays within limits, and it helps."""

import asyncio
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from retinue.core.errors import Mistake
from retinue.toolkit.sql import SQL
from retinue.toolkit.sql import database as limits
from retinue.toolkit.tool import ToolContext

LIBRARY = """
CREATE TABLE authors (id INTEGER PRIMARY KEY, name TEXT, country TEXT);
CREATE TABLE books (
    id INTEGER PRIMARY KEY, title TEXT, writer INTEGER REFERENCES authors, price REAL, added TEXT
);
CREATE TABLE "order" (id INTEGER PRIMARY KEY, book_id INTEGER, "unit count" INTEGER);
INSERT INTO authors VALUES (1, 'Émile Zola', 'France'), (2, 'Edna O''Brien', 'Ireland');
INSERT INTO books VALUES (1, 'Germinal', 1, 0.1, '2020-01-05'), (2, 'Night', 2, 0.2, '2021-03-04');
"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


def create(path: Path, script: str) -> Path:
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


def context(*paths: Path, text: str = "") -> ToolContext:
    files = {path.name: path for path in paths}
    return ToolContext(run="run", task="task", agent="analyst", text=text, files=files)


async def query(sql: str, *paths: Path) -> str:
    return await SQL.call({"query": sql}, context(*paths))


async def brief(text: str, *paths: Path) -> str:
    assert SQL.brief
    return await SQL.brief(context(*paths, text=text))


@pytest.fixture
def library(tmp_path: Path) -> Path:
    return create(tmp_path / "my library #1.db", LIBRARY)


async def test_rows_come_back_under_a_header(library: Path) -> None:
    result = await query(
        "SELECT SUM(price) AS sum, NULL AS none, x'0102' AS raw FROM books", library
    )
    assert result == "sum | none | raw\n0.3 | NULL | <2 bytes>"


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM books",
        "UPDATE books SET price = 0",
        "WITH x AS (SELECT 1) INSERT INTO authors (name) SELECT * FROM x",
        "DROP TABLE books",
        "CREATE TEMP TABLE t (x)",
        "UPDATE sqlite_master SET name = 'x'",
        "PRAGMA query_only = OFF",
        "PRAGMA journal_mode = WAL",
        "ATTACH '{folder}/new.db' AS new",
        "VACUUM INTO '{folder}/copy.db'",
        "SELECT load_extension('{folder}/none')",
        "SELECT 1; DELETE FROM books",
    ],
)
async def test_nothing_can_be_changed_or_created(library: Path, statement: str) -> None:
    before = library.read_bytes()
    with pytest.raises(Mistake, match=r"read-only|one statement"):
        await query(statement.format(folder=library.parent), library)
    assert library.read_bytes() == before
    assert list(library.parent.iterdir()) == [library]


async def test_table_functions_and_introspection_work(library: Path) -> None:
    assert await query("SELECT SUM(value) AS n FROM json_each('[1, 2]')", library) == "n\n3"
    assert "country" in await query("PRAGMA table_info(authors)", library)


async def test_several_databases_join_and_other_files_are_ignored(library: Path) -> None:
    notes = library.with_name("notes.db")
    notes.write_text("not a database")
    shop = create(
        library.with_name("shop.bin"), "CREATE TABLE books (id); INSERT INTO books VALUES (2)"
    )
    sql = "SELECT title FROM shop.books JOIN my_library__1.books USING (id)"
    assert await query(sql, library, notes, shop) == "title\nNight"
    assert "shop.books (id NUMBER)" in await brief("", library, notes, shop)


async def test_a_missing_or_damaged_database_is_explained(tmp_path: Path) -> None:
    with pytest.raises(Mistake, match="--file"):
        await query("SELECT 1")
    damaged = tmp_path / "damaged.db"
    damaged.write_bytes(b"SQLite format 3\0" + b"?" * 200)
    assert "Cannot read damaged.db" in await brief("", damaged)


async def test_a_long_result_says_what_was_left_out(library: Path) -> None:
    lines = (await query(ENDLESS + "SELECT i FROM n LIMIT 250", library)).splitlines()
    assert lines[-2] == "100"
    assert lines[-1].startswith("[The first 100 of 250 rows.")


@pytest.mark.parametrize(("rows", "last"), [(10, "10"), (11, "[11 rows.]"), (100, "[100 rows.]")])
async def test_a_whole_result_of_over_ten_rows_says_how_many(library, rows, last):
    result = await query(ENDLESS + f"SELECT i FROM n LIMIT {rows}", library)
    assert result.splitlines()[-1] == last


async def test_wide_rows_are_bounded_too(library: Path) -> None:
    result = await query(ENDLESS + "SELECT hex(zeroblob(1000)) AS x FROM n LIMIT 50", library)
    assert len(result) < 8500
    assert "[1500 more characters]" in result
    assert "[The first 15 of 50 rows." in result


@pytest.mark.parametrize(
    ("selected", "why"),
    [
        (", ".join(["hex(zeroblob(7000000))"] * 2), "too big"),
        (", ".join(f"hex(zeroblob({7000000 + n}))" for n in range(60)), "more memory"),
        (f"length(max({', '.join(f'hex(zeroblob({7000000 + n}))' for n in range(60))}))", "memory"),
    ],
    ids=["a row over 16 MB", "60 values of 14 MB", "the same on the way to a small result"],
)
async def test_huge_values_are_refused(library: Path, selected: str, why: str) -> None:
    with pytest.raises(Mistake, match=why):
        await query(f"SELECT {selected}", library)


async def test_an_endless_query_is_stopped(library: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(limits, "SECONDS", 2)  # starting its process counts too
    with pytest.raises(Mistake, match=r"limit of 2 seconds"):
        await query(ENDLESS + "SELECT COUNT(*) FROM n", library)


async def test_cancelling_stops_the_query(library: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(limits, "SECONDS", 3600)
    before = set(threading.enumerate())
    running = asyncio.create_task(query(ENDLESS + "SELECT COUNT(*) FROM n", library))
    await asyncio.sleep(0.1)
    threads = set(threading.enumerate()) - before
    running.cancel()
    for thread in threads:
        await asyncio.to_thread(thread.join, 30)
    assert threads and not any(thread.is_alive() for thread in threads)


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        ("SELECT titel FROM books", "The nearest: books.title"),
        ("SELECT b.country FROM books b", "country is a column of authors"),
        ("SELECT * FROM book", "Did you mean books"),
    ],
)
async def test_an_error_says_how_to_mend_the_query(library: Path, sql: str, advice: str) -> None:
    with pytest.raises(Mistake, match=advice):
        await query(sql, library)


async def test_finding_nothing_names_the_nearest_values(library: Path) -> None:
    result = await query("SELECT COUNT(*) FROM authors WHERE country = 'french'", library)
    assert result.endswith("0\n[Found no country 'french'. The nearest: 'France', 'Ireland'.]")


async def test_the_briefing_has_tables_keys_and_matching_values(library: Path) -> None:
    assert (await brief("Any books by emile zola or Edna O'Brien?", library)).splitlines() == [
        "SQLite tables:",
        "CREATE TABLE authors (id KEY, name TEXT, country TEXT);",
        "CREATE TABLE books "
        "(id KEY, title TEXT, writer REFERENCES authors(id), price NUMBER, added DATE);",
        'CREATE TABLE "order" (id KEY, book_id REFERENCES books(id), "unit count" NUMBER);',
        "Note: SQLite rounds a division of whole numbers down. "
        "For a share or a ratio, write 1.0 * SUM(condition) / COUNT(*) or the like.",
        "If it needs a join: FROM authors JOIN books ON books.writer = authors.id",
        "Values that match the request:",
        "emile zola: authors.name = 'Émile Zola'",
        "Edna O'Brien: authors.name = 'Edna O''Brien'",
    ]


async def test_a_big_database_gets_a_short_briefing_with_what_matters(tmp_path: Path) -> None:
    filler = "".join(f"CREATE TABLE log_{n} (id, payload, origin);" for n in range(400))
    big = create(tmp_path / "big.db", f"BEGIN; {filler} {LIBRARY} COMMIT;")
    briefing = await brief("How many books do we have?", big)
    assert len(briefing) < 5500
    assert "TABLE books (id KEY" in briefing
    assert "TABLE authors (id KEY" in briefing
    assert "more in sqlite_master\n" in briefing
