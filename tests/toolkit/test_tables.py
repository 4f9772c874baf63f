"""Files as people save them give the right values, and say where they may not."""

import io
import random
import tempfile
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import xlwt
from openpyxl import Workbook

from retinue.toolkit.tables import conversion, delimited, staging
from retinue.toolkit.tables import grid as limits
from retinue.toolkit.tables.duckdb_setup import connect
from retinue.toolkit.tables.grid import UnreadableTable
from retinue.toolkit.tables.reading import read_grids
from retinue.toolkit.tables.storing import store

REGIONS = "North,10\nSouth,25\nWest,31\n"


def read_sheets(content, name="table.csv"):
    sheets = []
    with tempfile.TemporaryDirectory() as folder, connect() as connection:
        Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
        for number, grid in enumerate(read_grids(Path(folder, name), name, 50)):
            stored = store(connection, f"t{number}", grid, Path(folder, "staged"))
            rows = connection.sql(f"FROM t{number}").fetchall()
            fields = [
                SimpleNamespace(name=f.name, warning=f.warning, values=[row[n] for row in rows])
                for n, f in enumerate(stored.fields)
            ]
            sheets.append(SimpleNamespace(**vars(stored) | {"name": grid.name, "fields": fields}))
    return sheets


def read(content, name="table.csv"):
    return read_sheets(content, name)[0]


def columns(content):
    return {field.name: field.values for field in read(content).fields}


def column(*cells, name="value"):
    return read("\n".join(f"row{n}\t{cell}" for n, cell in enumerate((name, *cells)))).fields[1]


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book)


def saved(book):
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
def test_a_european_report(encoding):
    report = (
        "Umsatz, Q1;;;\r\nStand:;01.04.2024;;\r\n\r\nLaden;PLZ;Tag;Betrag\r\n"
        "Müller;01067;15.01.2024;1.234,50 €\r\n;;;\r\nCafé Weiß;80331;03.02.2024;-99,90 €\r\n"
        "Summe;;;1.134,60 €\r\n\r\nAlle Angaben ohne Gewähr\r\n"
    ).encode(encoding)
    assert columns(report) == {
        "Laden": ["Müller", "Café Weiß"],
        "PLZ": ["01067", "80331"],
        "Tag": [date(2024, 1, 15), date(2024, 2, 3)],
        "Betrag": [1234.5, -99.9],
    }
    assert "left out as totals or means: row 8" in read(report).notes
    assert not read(report).warnings


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,234.50", "($20.00)", "n/a", "-$3"], [1234.5, -20, None, -3]),
        (["1 234,5", "1\u00a0000", "−2", "7-"], [1234.5, 1000, -2, -7]),
        (["CHF 1'234.50", "CHF 2"], [1234.5, 2]),
        (["1,23,456", "12.5"], [123456, 12.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["0.125", "1.234", "1.5E-3"], [0.125, 1.234, 0.0015]),
        (["12%", "7.5%"], [12, 7.5]),
        (["007", "12"], ["007", "12"]),
        (['="007"', "'012"], ["007", "012"]),
        (["4111111111111111", "+4930123456"], ["4111111111111111", "+4930123456"]),
        (["NA", "DE"], ["NA", "DE"]),
        (["01/02/2024", "13/02/2024"], [date(2024, 2, 1), date(2024, 2, 13)]),
        (["1/2/24", "2/13/24"], [date(2024, 1, 2), date(2024, 2, 13)]),
        (["13-01-24", "14-01-24"], [date(2024, 1, 13), date(2024, 1, 14)]),
        (["1-Feb-24", "March 3, 2024"], [date(2024, 2, 1), date(2024, 3, 3)]),
        (["1.200,- €", "85,– €", "49,50 €"], [1200, 85, 49.5]),
        (["Fr. 1'200.--", "Fr. 3.50"], [1200, 3.5]),
        (["1:30:00", "0:45:30", "26:15:00"], [5400, 2730, 94500]),
        (["9:30", "14:05:10"], [time(9, 30), time(14, 5, 10)]),
        (["3. März 2024", "1er août 2024"], [date(2024, 3, 3), date(2024, 8, 1)]),
        (["13 de febrero de 2024", "2024年3月1日"], [date(2024, 2, 13), date(2024, 3, 1)]),
        (
            ["2024-03-01 10:00:00 UTC", "2024-03-01 09:00:00 -0500", "2024-03-01T09:00:00+01:00"],
            [datetime(2024, 3, 1, hour) for hour in (10, 14, 8)],
        ),
        (["Fri, 01 Mar 2024 10:00:00 GMT"], [datetime(2024, 3, 1, 10)]),
        (["2/13/2024 1:05 PM"], [datetime(2024, 2, 13, 13, 5)]),
    ],
)
def test_values_are_read_as_they_are_meant(cells, values):
    assert (column(*cells).values, column(*cells).warning) == (values, "")


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["01/02/2024"], "01/02/2024 was read as 2 January 2024, but may mean 1 February 2024"),
        (["1.234", "15"], "1.234 was read as 1.234, but may mean 1234"),
        (["$5", "€6"], "mixes $ and €"),
        (["5", "6", "about 7"], "left as text, because it has 'about 7' among its numbers"),
        (["1,5", "2.5"], "no one format"),
        (["3/14/55", "12/30/03"], "3/14/55 was read as 14 March 1955, but may be of another"),
        (["24-01-15", "24-02-16"], "read as 24 January 2015, but may start with its year"),
        (["2024-01-01T10:00+02:00", "2024-01-01 10:00"], "times with a zone and times without"),
        (["1.1", "1.10", "1.2"], "left as text, because 1.1 and 1.10 would be one number"),
        (["1:30", "26:15"], "1:30 was read as 5,400 seconds, but may mean 90 seconds"),
        (["2024-03-01 10:00 EST"], "sort as words do"),
        (["192.168.100.200"], "sort as words do"),
        (["12 kg", "7 kg"], "sort as words do"),
    ],
)
def test_doubt_is_voiced(cells, warning):
    assert warning in column(*cells).warning


def test_one_column_settles_another():
    units, _ = read("units;price\n1.234;2,5\n").fields
    assert (units.values, units.warning) == ([1234], "")


@pytest.mark.parametrize(
    ("text", "amounts"),
    [
        ("a,n\nx,1\ny,2\nSubtotal,3\nz,4\nw,5\nSubtotal,9\nGrand total,12", [1, 2, 4, 5]),
        ("a,n\nShell,1\nTotal,5\nBP,2", [1, 5, 2]),
        ("a,n\nx,1\ny,2\nz,3", [1, 2, 3]),
        ("a,n\nx,1\na,n\ny,2", [1, 2]),
        ("n\n1,5\n2,25", [1.5, 2.25]),
        (",n\n0,5\n1,6", [5, 6]),
        ("a,n\n,kg\nx,1\ny,2", [1, 2]),
        ("May\na,n\nx,1\n\nJune\na,n\ny,2", [1, None, 2]),
        ("sep=;\na;n\nx;1", [1]),
    ],
)
def test_only_records_become_rows(text, amounts):
    assert columns(text)["n"] == amounts


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ('a\tn\n"12 pipe\t3\nnail 6"\t40', "quotes join line 2 to the next"),
        ('a,n\n"x,1\ny,2', "quote on line 2 does not enclose its cell"),
        ("a,n\nx,1\ny,5\nMade by Ana", "kept as a row, but may be a footnote"),
        ("note\nFast, friendly\nGood, but slow", "read as one column"),
        ("x,1\ny,2", "no header"),
        ("Rent,2000\nFood,350", "'Rent 2000' was read as the header, but may be data"),
        ("Shop,Sales,Sales\nName,2023,2024\nN,10,20", "'Name 2023 2024' was read as data, but"),
        ("a,n\nx,1\ny,2\nSmith, Jo,3", "row 4 has more cells than the header"),
        ("Ana,Berlin\nBo,Paris", "'Ana Berlin' was read as the header, but may be data"),
        ("It came very late\nI was charged twice", "was read as the header, but may be data"),
        ("a,n,note\nx,1,200\ny,350,", "1,200 in row 2 was read as two cells, but may be one"),
        ("a,n,note\nx,1,200\ny,2,500", "1,200 in row 2"),
        ("a,n,\nx,350,\ny,$12,000.50", "$12,000.50 in row 3"),
        ("a,n,\nx,3,50\ny,4,", "3,50 in row 2"),
        ("a,n,tax\nx,1,200,\ny,350,7", "1,200 in row 2"),
        ("a,n,paid by\nx,1,200\ny,350,Ana", "1,200 in row 2"),
        ("a,n,price\nx,2,5\ny,7", "row 3 has fewer cells than the header"),
        ("a;city;n\nx;Bonn;5\ny;7", "row 3 has fewer cells than the header"),
    ],
)
def test_a_doubtful_layout_is_voiced(text, warning):
    assert warning in read(text).warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "Name,City\nAna,Berlin\nBo,Paris",
        "vorname,ort\nAna,Berlin\nBo,Paris",
        "Feedback\nIt came very late\nI was charged twice",
        "Name,Role\nAna,User\nBo,Role",
        ",Kunde\n0,Ana\n1,Bo",
        "a,n,note\nx,1\ny,5,late",
        "a,n,note\nx,1\ny,5",
        "a,n,price\nx,1,200\ny,5,350",
        "a,n,price\nx,1,200\ny,5,\nz,7,35",
        "a,n,price\nx,1,200,\ny,5,350,",
        'a,n,note\nx,"1,200",\ny,5,',
    ],
)
def test_a_plain_layout_has_no_warning(text):
    sheet = read(text)
    assert (len(sheet.fields[0].values), sheet.warnings) == (text.count("\n"), [])


@pytest.mark.parametrize(
    "text",
    [
        "Ana,\nBo,5\nCy,7",
        "Ana,Bonn,\nDi,Ulm,\nBo,Paris,5\nCy,Rome,7\nEd,Oslo,9",
        "Ana,Bonn,Red,n/a\nBo,Paris,Blue,5",
        "Ana,open\nBo,closed\nCy,open",
        "Ana,user\nBo,admin\nCy,user",
        "A-17,Bolt\nA-204,Nut",
        "Ana,ana@x.org\nBo,bo@y.org",
    ],
)
def test_a_first_row_that_is_like_the_others_is_a_record(text):
    sheet = read(text)
    assert sheet.fields[0].values == [line.split(",")[0] for line in text.splitlines()]
    assert "no header" in sheet.warnings[0]


@pytest.mark.parametrize("row", ["y,1,200", "y,1,200,"])
def test_a_split_number_is_found_far_down_a_long_file(row):
    text = "a,n,note\n" + "x,5,late\n" * 2000 + f"{row}\nz,6,\n"
    assert "1,200 in row 2002" in read(text).warnings[0]


@pytest.mark.parametrize(
    ("text", "values", "is_doubted"),
    [
        ("lat;lon;kg\n52.520;13.405;1.234", [52.52, 13.405, 1.234], True),
        ("lat;kg\n52.5200;1.234", [52.52, 1.234], True),
        ("lat;price;kg\n52.520;2,5;1.234", [52.52, 2.5, 1234], True),
        ('coords,kg\n"52,13",1.234', [52.13, 1.234], True),
        ("lat,kg\n52.520,1.234", [52.52, 1.234], False),
    ],
)
def test_coordinates_are_no_thousands_and_settle_no_other_column(text, values, is_doubted):
    fields = read(text).fields
    assert [field.values[0] for field in fields] == values
    assert ("is ambiguous" in fields[-1].warning) == is_doubted


@pytest.mark.parametrize(
    "body",
    [
        f"Total,66\n{REGIONS}",
        f"{REGIONS}All regions,66",
        f"{REGIONS}Total,66\nAverage,22",
        f"Mean,22.0\n{REGIONS}\n** Grand total **,67",
        "North,10\nSouth,25\nInland total,35\nWest,31\nCoast total,31\nGesamt,66",
        "North,10\nSouth,25\nInland total (net),35\nWest,31",
        "North,10\nSouth,25\nQ1 subtotal inland,35\nWest,31",
        f"{REGIONS}Q1_total,66",
        "Total,66\nTotal inland,35\nNorth,10\nSouth,25\nTotal coast,31\nWest,31",
    ],
)
def test_a_summary_is_left_out_when_its_label_and_the_arithmetic_agree(body):
    sheet = read(f"region,sales\n{body}")
    assert (sheet.fields[1].values, sheet.warnings) == ([10, 25, 31], [])


@pytest.mark.parametrize(
    ("body", "warning"),
    [
        (f"{REGIONS}Total,90", "row 5, 'Total 90', is labelled as a summary, but is not"),
        ("Shell,4\nTotal,5\nBP,6", "row 3, 'Total 5', is labelled as a summary"),
        ("Good,4\nPoor,2\nAverage,3\nAverage,9\nAverage,1", "(and 2 more)"),
        ("North,10\nSouth,20\nWest,30", "'West 30' equals the sum of the others"),
        (f"{REGIONS},66", "'66' equals the sum of the others"),
        (f"{REGIONS},67", "'67' equals the sum of the others, within rounding"),
        ("a,10.4\nb,20.3\nc,-5.1\nYear,25.7", "'Year 25.7' equals the sum"),
        ("a,30\nb,45\nInland,76\nc,61\nd,9\nCoast,71", "'Inland 76' equals the sum of the rows"),
        ("Fine,5\nA total mess,5\nGood,4", "'A total mess 5', is labelled as a summary"),
        (f"{REGIONS}Typical,22", "'Typical 22' equals the mean"),
        ("a,10\nb,25\nInland,35\nc,31\nd,9\nCoast,40", "'Inland 35' equals the sum of the rows"),
        (
            "Inland,35\na,10\nb,25\nCoast,40\nc,31\nd,9",
            "'Coast 40' equals the sum of the rows below",
        ),
    ],
)
def test_a_row_is_kept_with_a_warning_when_only_one_of_them_says_so(body, warning):
    sheet = read(f"region,sales\n{body}")
    assert len(sheet.fields[1].values) == len(body.splitlines())
    assert warning in sheet.warnings[0]


def test_records_rated_average_are_all_kept():
    chance = random.Random(0)
    rows = [f"{chance.choice(['Good', 'Average'])},{chance.randrange(3, 6)}" for _ in range(200)]
    assert len(columns("\n".join(["rating,stars", *rows]))["stars"]) == 200


def test_a_total_counts_records_that_are_named_like_summaries():
    sheet = read("shop,sales\nAll Saints,5\nZara,12\nTotal Wine,9\nTotal,26")
    assert sheet.fields[1].values == [5, 12, 9]


def test_a_summary_does_not_keep_its_column_from_being_dates():
    assert columns("day,n\n2024-01-01,4\n2024-01-02,5\nTotal,9")["day"][1] == date(2024, 1, 2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",amount,\nN,10,x", {"column_1": ["N"], "amount": [10], "column_3": ["x"]}),
        (",born\nAna,1990\nBo,1985", {"column_1": ["Ana", "Bo"], "born": [1990, 1985]}),
        ("# of units,shop\n3,N\n4,S", {"# of units": [3, 4], "shop": ["N", "S"]}),
        ("# name,shop\nAna,N\nBo,S", {"# name": ["Ana", "Bo"], "shop": ["N", "S"]}),
        ("# made by x, v2\nshop,n\nN,3", {"shop": ["N"], "n": [3]}),
        ("shop,2023,2024\nN,3,4", {"shop": ["N"], "2023": [3], "2024": [4]}),
        ("a,b\nx,y\nz,w,v", {"a": ["x", "z"], "b": ["y", "w"], "column_3": [None, "v"]}),
        ("a,b\nx,y,z", {"a": ["x"], "b": ["y"], "column_3": ["z"]}),
        ("note\nFast, cheap\nLate\nGood, slow", {"note": ["Fast, cheap", "Late", "Good, slow"]}),
        ("Sales\nshop, n\nN, 3\nS, 4", {"shop": ["N", "S"], "n": [3, 4]}),
        ("a,b,c\nNA,NA,1\n2,3,4", {"a": [None, 2], "b": [None, 3], "c": [1, 4]}),
        ("NA,NA,1\n2,3,4", {"column_1": [None, 2], "column_2": [None, 3], "column_3": [1, 4]}),
        ("a,n\nx,1\ny,5\n(blank)", {"a": ["x", "y", "(blank)"], "n": [1, 5, None]}),
        ('a\tn\n"12 pipe\t3\n6" nail\t40', {"a": ['"12 pipe', '6" nail'], "n": [3, 40]}),
        ('a, b\n"x, y" , "z"', {"a": ["x, y"], "b": ["z"]}),
        ("version,n\n1.9,3\n1.10,4", {"version": ["1.9", "1.10"], "n": [3, 4]}),
        ("```csv\na,n\nx,1\n```\n", {"a": ["x"], "n": [1]}),
        ('{"a": 1.234}\n{"a": 2, "b": [1]}', {"a": [1.234, 2], "b": [None, "[1]"]}),
    ],
)
def test_no_header_row_or_cell_is_lost(text, expected):
    assert columns(text) == expected


@pytest.mark.parametrize("text", ["José,São Paulo", "Käse;3,50 €", "Charged £5", "Søren,Århus"])
def test_one_row_in_windows_1252(text):
    assert columns(text.encode("cp1252")) == columns(text)


@pytest.mark.parametrize("sign", "£¥")
def test_a_sign_that_a_code_page_takes_for_a_letter_is_voiced(sign):
    sheet = read(f"item,price\nTea,{sign}5\n".encode("cp1252"))
    assert sheet.fields[1].values == [5] or f"may mean {sign}" in sheet.warnings[0]


@pytest.mark.parametrize(("city", "encoding"), [("Łódź", "cp1250"), ("Москва и Тула", "cp1251")])
def test_words_in_another_code_page_have_no_warning(city, encoding):
    sheet = read(f"miasto,n\n{city},5".encode(encoding))
    assert (sheet.fields[0].values, sheet.warnings) == ([city], [])


def test_the_first_accent_may_come_late():
    assert columns(("a,n\n" + "x,1\n" * 60_000 + "café,1").encode("cp1252"))["a"][-1] == "café"


@pytest.mark.parametrize("length", [200_000, 3_000_000])
def test_a_cell_may_be_long(length):
    assert columns(f'a,n\n"{"é" * length}",1\ny,2') == {"a": ["é" * length, "y"], "n": [1, 2]}


@pytest.mark.parametrize("seed", range(20))
def test_the_shortcuts_for_long_files_change_nothing(monkeypatch, seed):
    chance = random.Random(seed)
    usual = ["7", "1.50", "2024-01-13", "2024-01-13 10:30:00", '"2,5"', "x", "13/01/2024", "1.234"]
    odd = ["", "n/a", "nan", "007", " 8 ", '"a ""b"""', ' "c, d"', '"e', '6" f', '"g\nh"', "1,2"]
    odd += ["2024-02-30", "1e+3", "$4", '="01"', "Total"]
    kinds = chance.sample(usual, 4)
    rows = [["a", "b", "c", "d"], *(list(kinds) for _ in range(12))]
    for _ in range(3):
        rows[chance.randrange(6, 13)][chance.randrange(4)] = chance.choice(odd)
    text = chance.choice(["\n", "\r\n"]).join(map(",".join, rows))
    slowly = read(text)
    monkeypatch.setattr(staging, "MANY_LINES", 2)
    monkeypatch.setattr(conversion, "SAMPLE_ROWS", 3)
    assert [field.values for field in read(text).fields] == [f.values for f in slowly.fields]
    assert read(text).warnings == slowly.warnings


def test_too_many_cells_are_refused_before_any_row_is_split(monkeypatch):
    monkeypatch.setattr(limits, "MOST_CELLS", 1000)
    with pytest.raises(UnreadableTable, match="1,000 cells"):
        delimited.read_delimited("1,2,3\n" * 400)


def test_an_old_workbook_is_read_like_a_new_one():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Stock")
    cells = {
        "code": (42, "00000"),
        "kg": (1.234, "General"),
        "day": (date(2024, 2, 1), "D/M/YY"),
        "taken": (timedelta(hours=26) / timedelta(days=1), "[h]:mm:ss"),
    }
    for place, (name, (value, shown)) in enumerate(cells.items()):
        sheet.write(0, place, name)
        sheet.write(1, place, value, xlwt.easyxf(num_format_str=shown))
    expected = {"code": ["00042"], "kg": [1.234], "day": [date(2024, 2, 1)], "taken": [93_600]}
    assert columns(saved(book)) == expected


def test_a_workbook_keeps_its_own_numbers_and_codes():
    book = Workbook()
    for row in (["Stock"], [], ["code", "kg", "day"], [42, 1.234, date(2024, 2, 1)]):
        book.active.append(row)
    book.active["A4"].number_format = "00000"
    assert columns(saved(book)) == {"code": ["00042"], "kg": [1.234], "day": [date(2024, 2, 1)]}
    assert not any(field.warning for field in read(saved(book)).fields)


def test_a_cover_page_comes_after_the_data():
    book = workbook(About=[["Exported today"]], Data=[["a", "b"], [1, 2]])
    assert [sheet.name for sheet in read_sheets(book)] == ["Data", "About"]


def test_a_formula_that_was_never_calculated_is_voiced():
    assert "no saved result" in read(workbook(one=[["a", "b"], [1, "=A2*2"]])).warnings[0]


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b" \n", "empty"),
        (b"PK\x03\x04 broken", "not a sound workbook"),
        (b"\xd0\xcf\x11\xe0", "has a password"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text"),
    ],
)
def test_what_cannot_be_read_says_why(content, why):
    with pytest.raises(UnreadableTable, match=why):
        read_sheets(content)


def test_a_small_file_cannot_unpack_into_a_huge_one(monkeypatch):
    monkeypatch.setattr(limits, "MOST_UNPACKED_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "MOST_CELLS", 1000)
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2 << 20))
    with pytest.raises(UnreadableTable, match="1 MB unpacked"):
        read_sheets(bomb.getvalue())
    book = Workbook()
    book.active["XFD1048576"] = 1
    with pytest.raises(UnreadableTable, match="1,000 cells"):
        read_sheets(saved(book))
