"""A map's rows come out as they went in, and what a model wrote never runs as a formula."""

import codecs
import csv
import json
import random
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pandas
import pytest
from openpyxl import load_workbook
from test_tables import workbook

from retinue import InputError
from retinue.toolkit.tables import rows as limits
from retinue.toolkit.tables import writing
from retinue.toolkit.tables.rows import read_rows
from retinue.toolkit.tables.writing import check_writable, write_rows

FORMATS = [".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"]


@pytest.fixture
def read(tmp_path):
    def read(content, name="in.csv"):
        (tmp_path / "digest").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_rows(tmp_path / "digest", name)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_row_and_cell_is_kept_as_written(read, encoding):
    text = 'id;n;n;\r\n00042; 1,50 ;"a\r\nb";café\r\n;;;\r\n\r\nx\r\nTotal;1,50;;\r\n;;;\r\n'
    table = read(text.encode(encoding))
    assert table.columns == ["id", "n", "n", ""]
    assert table.rows == [
        ["00042", " 1,50 ", "a\r\nb", "café"],
        ["", "", "", ""],
        ["x", "", "", ""],
        ["Total", "1,50", "", ""],
    ]


@pytest.mark.parametrize(
    ("content", "columns", "note"),
    [
        ("Tickets\n\nid,text\n1,Hi\n2,Yo", ["id", "text"], "left out above the header: 'Tickets'"),
        ("1,Hi\n2,Yo", ["column_1", "column_2"], "no header"),
        ("id,text\n1,Hi, you\n2,Yo", ["id", "text", ""], "row 2 has more cells"),
        ("id,to,text\n1,Hi\n2,Bo,Yo", ["id", "to", "text"], "row 2 has fewer cells"),
        ("a@x.org,Hi\nb@y.org,Yo", ["column_1", "column_2"], "no header"),
        (workbook(A=[["a", "b"], [1, 2], [3, 4]], B=[["c"]]), ["a", "b"], "the sheet 'A' was read"),
    ],
    ids=["title", "headless", "long row", "short row", "addresses", "sheets"],
)
def test_what_was_assumed_is_noted(read, content, columns, note):
    table = read(content)
    assert (table.columns, len(table.rows)) == (columns, 2)
    assert note in table.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "1001,Acme,TBD\n1002,Bolt,12.5\n1003,Core,7.25",
        "2026-01-01,Opening balance,pending\n2026-01-02,Rent,-900\n2026-01-03,Food,-20",
        "A-1,Acme,free\nA-2,Bolt,12\nA-3,Core,7",
        "INV-1,2026-01-01,2026-01-31,pending\nINV-2,2026-01-02,2026-02-01,12.5",
        "ann@x.org,none yet\nbob@x.org,12\ncy@x.org,7",
    ],
)
def test_a_first_record_with_a_word_among_figures_is_kept(read, content):
    table = read(content)
    assert table.rows == [line.split(",") for line in content.splitlines()]
    assert "no header" in table.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "Acme,pending\nBolt,12\nCore,7",
        "1001,Müller,offen\n1002,Bolt,12\n1003,Core,7",
        "2026-01-31,Revenue,Cost\n2026-01-02,900,80\n2026-01-03,20,5",
    ],
)
def test_a_header_that_could_be_such_a_record_is_noted(read, content):
    table = read(content)
    assert table.columns == content.splitlines()[0].split(",")
    assert "may be data" in table.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "0,1,2,target\n5.1,3.5,1.4,0\n4.9,3.0,1.4,1",
        "Week 1,Task,Hours\nMon,Design,8\nTue,Build,7\nWeek 2,Task,Hours\nMon,Test,6",
        "Row Labels,1,2,3,Grand Total\nNorth,4,5,6,15\nSouth,1,1,2,4",
        "Team,Pending\nNorth,4\nSouth,1",
    ],
)
def test_a_header_that_only_resembles_a_record_is_a_header(read, content):
    table = read(content)
    assert (table.columns, table.notes) == (content.splitlines()[0].split(","), [])


def test_a_title_above_records_names_no_column(read):
    table = read("Orders,,\n\n1001,Acme,3\n1002,Bolt,12.5")
    assert (table.columns, len(table.rows)) == (["column_1", "column_2", "column_3"], 2)
    assert "'Orders'" in table.notes[0]


def test_what_cannot_be_read_says_why(read, monkeypatch, tmp_path):
    with pytest.raises(InputError, match=r"in\.jsonl: line 2: this is not JSON"):
        read('{"a": 1}\n{"a":', "in.jsonl")
    with pytest.raises(InputError, match="not a sound Parquet file"):
        read("a,b", "in.parquet")
    with pytest.raises(InputError, match="No such file"):
        read_rows(tmp_path / "gone.csv")
    monkeypatch.setattr(limits, "MOST_ROWS", 2)
    with pytest.raises(InputError, match="limit of 2 rows"):
        read("a\nx\ny\nz")


@pytest.mark.parametrize("suffix", FORMATS)
def test_any_text_survives_writing_and_reading(tmp_path, suffix):
    chance = random.Random(suffix)
    pieces = [*"ab ,;|\t\"'\n\r={}\\é😀\x1b", "007", "_x0041_", "#N/A", "```"]
    rows = [
        ["".join(chance.choices(pieces, k=chance.randint(1, 6))) for _ in "abc"] for _ in range(300)
    ]
    write_rows(path := tmp_path / f"out{suffix}", ["a", "b", "c"], rows, own_from=3)
    assert read_rows(path).rows == rows


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".tsv", "\t")])
@pytest.mark.parametrize("city", ["Köln", "Bonn"])
def test_text_beyond_ascii_has_the_mark_that_excel_needs(tmp_path, suffix, separator, city):
    write_rows(path := tmp_path / f"out{suffix}", ["id", "city"], [["a", city]], 1)
    assert path.read_bytes().startswith(codecs.BOM_UTF8) == (city == "Köln")
    assert read_rows(path).columns == ["id", "city"]
    for frame in pandas.read_csv(path, sep=separator), duckdb.read_csv(path, header=True).df():
        assert frame.to_dict("records") == [{"id": "a", "city": city}]


def test_parquet_keeps_types(tmp_path):
    row = [1, 0.1, True, Decimal("1.50"), date(2024, 1, 2), datetime(2024, 1, 2, 3, tzinfo=UTC)]
    row += [timedelta(hours=26), b"\0a", [1, 2], {"a": ["x"]}, {"b": [1, "x"]}]
    rows = [row, [None] * len(row)]
    write_rows(path := tmp_path / "out.parquet", [f"c{n}" for n in range(len(row))], rows, 8)
    assert read_rows(path).rows == rows


def test_json_lines_are_strict_json_and_keep_repeated_names(tmp_path):
    write_rows(path := tmp_path / "out.jsonl", ["a", "a", "r"], [[1, float("inf"), {"b": [1]}]], 2)
    assert json.loads(path.read_text()) == {"a": 1, "a_2": "inf", "r": {"b": [1]}}


def test_a_result_is_no_formula_in_csv(tmp_path):
    results = ["=1+1", "+1", "-1+1", "@A1", "\t=1", -3, "-3.5", ["x"]]
    write_rows(path := tmp_path / "out.csv", ["in", "out"], [["=A1", r] for r in results], 1)
    with path.open(newline="") as file:
        given, written = zip(*list(csv.reader(file))[1:], strict=True)
    assert set(given) == {"=A1"}
    assert written == ("'=1+1", "'+1", "'-1+1", "'@A1", "'\t=1", "-3", "-3.5", '["x"]')


def test_a_workbook_has_no_formula_and_loses_nothing(tmp_path):
    row = ["=A1", 10**17 + 1, 0.1 + 0.2, "=1+1", -3, "x" * 40_000]
    write_rows(path := tmp_path / "out.xlsx", [*"abcde", "long"], [row], 3)
    assert [cell.data_type for cell in load_workbook(path).active[2]] == list("ssnsnss")
    table = read_rows(path)
    assert table.columns[-2:] == ["long", "long (part 2)"]
    assert table.rows == [["=A1", str(10**17 + 1), 0.1 + 0.2, "=1+1", -3, "x" * 32_767, "x" * 7233]]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(path, *_):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(writing, "_write", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        write_rows(path, ["a"], [], 1)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "why"),
    [("out.doc", r"one of \.csv"), ("gone/out.csv", "No such"), ("", "is a folder")],
)
def test_an_output_that_cannot_be_written_is_refused(tmp_path, name, why):
    with pytest.raises(InputError, match=why):
        check_writable(tmp_path / name)


def test_text_formats_need_no_extra(tmp_path):
    program = """
import sys
sys.modules.update(dict.fromkeys(["duckdb", "openpyxl", "xlrd"]))
from pathlib import Path
from retinue.routing import labelled
from retinue.toolkit.tables import rows, writing
for path in Path("a.jsonl"), Path("a.csv"):
    writing.write_rows(path, ["text"], [["Hi"]], 1)
    print(rows.read_rows(path).rows, labelled.read_rows(path, labelled.Labels([]))[0].text)
writing.check_writable(Path("a.xlsx"))
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "[['Hi']] Hi\n" * 2
    assert 'Writing a.xlsx needs the "data" extra' in done.stderr
