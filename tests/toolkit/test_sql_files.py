"""The `sql` tool on CSV, Excel and Parquet files."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import threading

import duckdb
import pytest
from test_sql import LIBRARY, create
from test_tables import workbook

from retinue.core.errors import Mistake
from retinue.toolkit.sql import SQL, database, duck, opening
from retinue.toolkit.sql.query import run
from retinue.toolkit.tables import duckdb_setup
from retinue.toolkit.tool import ToolContext

SALES = "book_id;town;day;amount\n1;Köln;01/02/2024;1.200,50\n2;Bonn;03/02/2024;9,50\nTotal;;;1.210"
ENDLESS = "SELECT SUM(hash(a.range + b.range)) FROM range(10000000) a, range(10000000) b"
DOUBT = (
    "Warning: sales.day is ambiguous: 01/02/2024 was read as 1 February 2024, "
    "but may mean 2 January 2024."
)


class Files(dict):
    """As in a run, the bytes lie under a name that says nothing."""

    def __init__(self, folder):
        self.folder = folder

    def add(self, name, content):
        self[name] = self.folder / f"blob{len(self)}"
        self[name].write_bytes(content.encode() if isinstance(content, str) else content)

    async def query(self, sql):
        return await SQL.call({"query": sql}, ToolContext("run", "task", "analyst", "", self))

    async def brief(self, text=""):
        return await SQL.brief(ToolContext("run", "task", "analyst", text, self))


@pytest.fixture
def files(tmp_path):
    files = Files(tmp_path)
    files.add("reports/Sales.csv", SALES)
    return files


async def test_the_briefing_says_how_a_file_was_read(files):
    assert (await files.brief("Sales in koln?")).splitlines() == [
        "DuckDB tables:",
        "CREATE TABLE sales (book_id NUMBER, town TEXT, day DATE, amount NUMBER);",
        DOUBT,
        "Note: sales: left out as totals or means: row 4.",
        "Values that match the request:",
        "koln: sales.town = 'Köln'",
    ]


async def test_a_doubt_goes_with_the_results_that_it_bears_on(files):
    assert await files.query("SELECT SUM(amount) AS n FROM sales") == "n\n1210"
    assert await files.query("SELECT MIN(day) AS d FROM sales") == f"d\n2024-02-01\n[{DOUBT}]"
    assert DOUBT in await files.query("SELECT * FROM sales")


async def test_sheets_and_parquet_are_tables_that_join(files, tmp_path):
    sheets = {"Towns": [["town", "zone"], ["Bonn", "A"]], "Tax rates": [["zone", "n"], ["A", 2]]}
    files.add("geo 2024.xlsx", workbook(**sheets))
    duckdb.sql("SELECT 'A' AS zone, 10 AS fee").write_parquet(str(tmp_path / "made"))
    files.add("fees.parquet", (tmp_path / "made").read_bytes())
    sql = """SELECT amount * n + fee AS due FROM sales JOIN geo_2024 USING (town)
        JOIN geo_2024_tax_rates USING (zone) JOIN fees USING (zone)"""
    assert await files.query(sql) == "due\n29"
    assert "fee | INTEGER" in await files.query("PRAGMA table_info(fees)")


async def test_a_file_joins_a_sqlite_database(files, tmp_path):
    files["library.db"] = create(tmp_path / "library", LIBRARY)
    sql = "SELECT title, amount FROM books JOIN sales ON book_id = id WHERE day < '2024-02-02'"
    assert await files.query(sql) == f"title | amount\nGerminal | 1200.5\n[{DOUBT}]"
    assert "files.sales (book_id NUMBER, town TEXT, day DATE" in await files.brief()


async def test_a_bad_file_is_named_and_spares_the_rest(files):
    files.add("broken.parquet", "not really")
    assert "Cannot read broken.parquet" in await files.brief()
    with pytest.raises(Mistake, match=r"Valid: sales\. Cannot read broken\.parquet"):
        await files.query("SELECT * FROM broken")
    with pytest.raises(Mistake, match=r"The nearest: sales\.amount"):
        await files.query("SELECT amont FROM sales")


async def test_a_missing_extra_is_a_message(files, monkeypatch, caplog):
    monkeypatch.setattr(opening, "find_spec", lambda name: None)
    told = await files.brief()
    assert '"data" extra' in told and sys.executable not in told
    assert sys.executable in caplog.text


REACHING_OUT = [
    "SELECT * FROM '{canary}'",
    "SELECT * FROM read_text('{canary}')",
    "SELECT (SELECT MAX(file) FROM glob('{folder}/*'))",
    "SELECT * FROM query('FROM read_csv(''{canary}'')')",
    "SELECT * FROM enable_logging(storage = 'file', storage_path = '{folder}/log')",
    "COPY sales TO '{canary}'",
    "EXPLAIN ANALYZE COPY sales TO '{folder}/new.csv'",
    "ATTACH '{folder}/new.db'",
    "LOAD '{canary}'",
    "SET enable_external_access = true",
    'DELETE FROM "file 0".t0',
]


@pytest.mark.parametrize("screened", [True, False], ids=["screened", "engine alone"])
async def test_no_other_file_is_read_or_written(files, tmp_path, monkeypatch, screened):
    canary = tmp_path / "canary.csv"
    canary.write_text("word\nhush\n")
    before = {*tmp_path.iterdir(), tmp_path / "derived"}
    if not screened:
        monkeypatch.setattr(duck.Duck, "_check", lambda *_: None)

    def attempt(data):
        for statement in REACHING_OUT:
            with pytest.raises(Mistake) as refusal:
                run(data, statement.format(canary=canary, folder=tmp_path))
            assert "hush" not in str(refusal.value)
        return run(data, "SELECT COUNT(*) AS n FROM sales")

    assert await opening.on_database(files, attempt) == "n\n2"
    assert (canary.read_text(), set(tmp_path.iterdir())) == ("word\nhush\n", before)


@pytest.mark.parametrize(
    ("sql", "why"),
    [("SELECT 1; DROP VIEW sales", "read-only"), ("SELECT FROM FROM", "syntax error")],
)
async def test_a_refusal_says_why(files, sql, why):
    with pytest.raises(Mistake, match=why):
        await files.query(sql)


async def test_json_and_text_files_are_tables_if_they_hold_one(tmp_path):
    files = Files(tmp_path)
    files.add("notes.txt", "Dear Ana, hello.\nThanks, and goodbye.\n")
    files.add("package.json", '{"name": "shop", "files": ["a"]}')
    assert (await files.brief()).startswith("No SQLite, CSV, JSON")
    files.add(
        "records.json", '[{"region": "North", "sales": 10}, {"region": "South", "sales": 20}]'
    )
    files.add("reply.json", '{"page": 1, "data": [{"sales": 4}]}')
    files.add("export.txt", "region\tsales\nNorth\t1\nSouth\t2\n")
    sums = ", ".join(f"(SELECT SUM(sales) FROM {name})" for name in ("records", "reply", "export"))
    assert (await files.query(f"SELECT {sums}")).endswith("30 | 4 | 3")


async def test_rows_time_and_memory_are_limited(files, monkeypatch):
    assert "[The first 100 of at least 100000 rows." in await files.query("FROM range(1e12::LONG)")
    with monkeypatch.context() as patch, pytest.raises(Mistake, match="more memory"):
        patch.setattr(duckdb_setup, "MEGABYTES", 30)
        await files.query("SELECT len(list(range)) FROM range(50000000)")
    with pytest.raises(Mistake, match="too big"):
        await files.query("SELECT repeat('x', 17000000)")
    monkeypatch.setattr(database, "SECONDS", 1)
    with pytest.raises(Mistake, match=r"limit of 1 seconds"):
        await files.query(ENDLESS)


async def test_cancelling_stops_the_query(files, monkeypatch):
    monkeypatch.setattr(database, "SECONDS", 3600)
    await files.brief()
    before = set(threading.enumerate())
    running = asyncio.create_task(files.query(ENDLESS))
    await asyncio.sleep(0.2)
    threads = set(threading.enumerate()) - before
    running.cancel()
    for thread in threads:
        await asyncio.to_thread(thread.join, 30)
    assert threads and not any(thread.is_alive() for thread in threads)


@pytest.fixture(params=["DuckDB", "SQLite"])
def either(request, files, tmp_path):
    """The files, on each engine."""
    if request.param == "SQLite":
        files["library.db"] = create(tmp_path / "library", LIBRARY)
    return files


@pytest.mark.parametrize(
    ("amounts", "total"),
    [
        (["123456789012.34", "0.05"], "123456789012.39"),
        (["9999999999999.99", "9999999999999.99"], "19999999999999.98"),
        (["100000000000.00", "0.01"], "100000000000.01"),
        (["1234567.12345678", "0.00000001"], "1234567.12345679"),
        (["0.1", "0.2"], "0.3"),
        (["0.1"] * 1_000, "100"),
    ],
)
async def test_a_sum_keeps_its_cents_and_hides_binary_noise(either, amounts, total):
    either.add("ledger.csv", "\n".join(["who,amount", *(f"a,{each}" for each in amounts)]))
    assert await either.query("SELECT SUM(amount) AS n FROM ledger") == f"n\n{total}"


async def test_tables_whose_copies_were_deleted_are_loaded_again(either, tmp_path, monkeypatch):
    count = "SELECT COUNT(*) AS n FROM sales"
    assert await either.query(count) == "n\n2"
    shutil.rmtree(tmp_path / "derived")
    assert await either.query(count) == "n\n2"
    assert (tmp_path / "derived").stat().st_mode & 0o777 == 0o700

    def deleted_at_the_last_moment(*arguments):
        monkeypatch.undo()
        shutil.rmtree(tmp_path / "derived")
        return opening._open(*arguments)

    monkeypatch.setattr(opening, "_open", deleted_at_the_last_moment)
    assert await either.query(count) == "n\n2"

    either["reports/Sales.csv"].unlink()
    shutil.rmtree(tmp_path / "derived")
    with pytest.raises(Mistake, match=r"Cannot read reports/Sales\.csv"):
        await either.query(count)


FORKS_AND_CRASHES = """
import asyncio, os, signal, sys
from pathlib import Path
from retinue.toolkit.sql import SQL
from retinue.toolkit.tables import duckdb_setup
from retinue.toolkit.tool import ToolContext

files = {name: Path(path) for name, path in zip(sys.argv[1::2], sys.argv[2::2])}
asyncio.run(SQL.call({"query": "SELECT * FROM sales"}, ToolContext("r", "t", "a", "", files)))
if os.fork():
    os.wait()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_copies_lie_only_beside_the_contents_and_outlive_a_forked_child(either, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    arguments = [str(part) for file in either.items() for part in file]
    command = [sys.executable, "-c", FORKS_AND_CRASHES, *arguments]
    done = subprocess.run(command, env=os.environ | {"TMPDIR": str(temporary)}, timeout=60)
    assert done.returncode == -signal.SIGKILL
    holders = [p for p in tmp_path.rglob("*") if p.is_file() and b"Bonn" in p.read_bytes()]
    assert {path.relative_to(tmp_path).parts[0] for path in holders} == {"blob0", "derived"}
    assert not any(temporary.iterdir())
