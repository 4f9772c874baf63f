"""Files as people save them give the right values, and say where they may not."""

import io
import zipfile
from datetime import date, datetime

import pytest
from openpyxl import Workbook

from retinue.toolkit.tables import UnreadableTable, read_sheets
from retinue.toolkit.tables import sheet as limits


def read(content):
    return read_sheets(content.encode() if isinstance(content, str) else content)[0]


def columns(content):
    return {field.name: field.values for field in read(content).fields}


def column(*cells):
    return read("\n".join(f"name\t{cell}" for cell in ("value", *cells))).fields[1]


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
    assert "left out as totals: row 8" in read(report).notes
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
        (["1-Feb-24", "March 3, 2024"], [date(2024, 2, 1), date(2024, 3, 3)]),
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
        ("a,n\nx,1\ny,2\n,3", [1, 2]),
        ("a,n\nShell,1\nTotal,5\nBP,2", [1, 5, 2]),
        ("a,n\nx,1\ny,2\nz,3", [1, 2, 3]),
        ("a,n\nx,1\na,n\ny,2", [1, 2]),
        ("n\n1,5\n2,25", [1.5, 2.25]),
        (",n\n0,5\n1,6", [5, 6]),
        ("a,n\n,kg\nx,1\ny,2", [1, 2]),
        ("sep=;\na;n\nx;1", [1]),
    ],
)
def test_only_records_become_rows(text, amounts):
    assert columns(text)["n"] == amounts


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("a,n\nx,1\ny,2\nTotal,9", "row 4 was left out as a total, but is not"),
        ("x,1\ny,2", "no header"),
        ("a,n\nx,1\ny,2\nSmith, Jo,3", "row 4 has more cells than the header"),
    ],
)
def test_a_doubtful_layout_is_voiced(text, warning):
    assert warning in read(text).warnings[0]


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
        (b"PK\x03\x04 broken", "not a sound .xlsx"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
        (b'a,b\n"x,1\ny,2\n', "quote in row 2 is never closed"),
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
