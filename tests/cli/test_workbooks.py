"""Workbooks, and copies of the user's list. The workbooks are written by XlsxWriter, which shares no code with ours."""

import csv
import io
import re
import subprocess
import sys
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.stage import Raw, url
from x402_trust.cli.exits import Exit
from x402_trust.cli.sheets import copies
from x402_trust.cli.sheets.text import TextList
from x402_trust.sandbox import catalogue

pytestmark = pytest.mark.slow

A, B = "https://weather.example.com/v1/forecast", "https://storm.example.com/api/forecast"
ADDED = ["verdict", "score", "payee", "price", "reasons"]
ON_A = ["proceed", 93.5, catalogue.find(A).pay_to, 0.005, None]
ON_B = ["avoid", 71.4, catalogue.find(B).pay_to, 0.001, "payto-changed-recently: The payee changed two days ago."]
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(rows=(), then=lambda book, sheet: None):
    with xlsxwriter.Workbook("in.xlsx", {"strings_to_urls": False}) as book:
        sheet = book.add_worksheet("List")
        for line, row in enumerate(rows):
            sheet.write_row(line, 0, row)
        then(book, sheet)


def repack(change, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile("in.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    change(parts)
    with zipfile.ZipFile("in.xlsx", "w", compression, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def in_sheet(old, new):
    return lambda: repack(lambda parts: parts.update({SHEET: parts[SHEET].replace(old, new)}))


def values(name="out.xlsx", sheet=0):
    return [list(row) for row in openpyxl.load_workbook(name).worksheets[sheet].values]


def as_text(added):
    return ["" if value is None else str(value) for value in added]


def test_a_real_workbook_keeps_all_that_it_had(cli, stage, tmp_path):
    def fill(book, sheet):
        sheet.merge_range("A1:D1", "Review", book.add_format({"font_size": 16}))
        sheet.write_row("A3", ["Vendor", "Endpoint", "Since", "Cost"], book.add_format({"bold": True}))
        sheet.write_datetime("C4", datetime(2026, 1, 2), book.add_format({"num_format": "dd/mm/yyyy"}))
        sheet.write_string("A6", "=1+1")
        sheet.write_comment("A4", "Call them")
        sheet.autofilter("A3:D7")
        sheet.freeze_panes(3, 0)
        sheet.set_column("A:XFD", 30)
        book.add_worksheet("Sums").write("A1", "=SUM(List!D4:D7)")

    again = A.replace("weather", "WEATHER")
    write([[], [], [], ["007", A, None, 1.25], [], [None, B, True, "=D4*2"], ["Café", f" {again}\xa0"]], fill)
    before = (tmp_path / "in.xlsx").read_bytes()
    run = cli("bulk", "in.xlsx", "-o", "out.xlsx")
    assert (run.code, stage.signed, (tmp_path / "in.xlsx").read_bytes()) == (0, 10_000, before)
    assert "Warning" not in run.err
    assert values()[2:] == [
        ["Vendor", "Endpoint", "Since", "Cost", *ADDED],
        ["007", A, datetime(2026, 1, 2), 1.25, *ON_A],
        [None] * 9,
        ["=1+1", B, True, "=D4*2", *ON_B],
        ["Café", f" {again}\xa0", None, None, *ON_A],
    ]
    sheet = openpyxl.load_workbook("out.xlsx")["List"]
    assert (sheet["A6"].data_type, sheet["D6"].data_type, sheet["C4"].number_format) == ("s", "f", "dd/mm/yyyy")
    assert (str(sheet.merged_cells), sheet.freeze_panes, sheet["A4"].comment.text) == ("A1:D1", "A4", "Call them")
    assert sheet["E3"].font.b and sheet.auto_filter.ref == "A3:I7" and values(sheet=1) == [["=SUM(List!D4:D7)"]]
    spans = [(size.min, size.max) for size in sheet.column_dimensions.values()]
    assert spans == [(1, 4), *((n, n) for n in range(5, 10)), (10, 16384)]


FORMS = {
    "a link with a label": lambda book, sheet: sheet.write_url("B2", A, string="Weather"),
    "a link without its scheme shown": lambda book, sheet: sheet.write_url("B2", A, string=A[8:]),
    "a link that has gained a slash": lambda book, sheet: sheet.write_url("B2", f"{A}/", string=A),
    "a link within the workbook": lambda book, sheet: sheet.write_url("B2", "internal:List!A1", string=A),
    "HYPERLINK": lambda book, sheet: sheet.write_formula("B2", f'=HYPERLINK("{A}","Open, ""now""")', None, "Open"),
    "HYPERLINK of cells": lambda book, sheet: sheet.write_formula("B2", f'=HYPERLINK("{A[:-8]}" & $A2,A2)'),
    "a formula's result": lambda book, sheet: sheet.write_formula("B2", f'=LOWER("{A.upper()}")', None, A),
    "a formula without a result": lambda book, sheet: sheet.write_formula("B2", f'="{A[:-8]}"&A2', None, ""),
    "rich text": lambda book, sheet: sheet.write_rich_string("B2", A[:9], book.add_format({"bold": True}), A[9:]),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_url_in_any_form(cli, stage, form):
    write([["name", "url"], ["forecast"], ["storm", B]], form)
    assert cli("bulk", "in.xlsx", "-o", "out.xlsx").code == 0
    assert sorted(stage.reports) == [B, A] and [row[2:] for row in values()] == [ADDED, ON_A, ON_B]


def cleared_link(book, sheet):
    sheet.write_url("B4", url(1))
    sheet.write_blank("B4", None, book.add_format())


def hidden_sheet(book, sheet):
    other = book.add_worksheet("Old")
    other.write("A1", url(1))
    other.hide()


@pytest.mark.parametrize(
    "extra",
    [cleared_link, hidden_sheet, lambda book, sheet: sheet.write_formula("B4", '=IF(A4="","",A4)', None, "x")],
    ids=["the link of a cleared cell", "a hidden sheet", "a formula that shows nothing"],
)
def test_what_the_user_does_not_see_is_not_bought(cli, stage, extra):
    write([["name", "url"], ["a", A]], extra)
    in_sheet(b"<v>x</v>", b"<v></v>")()
    assert cli("bulk", "in.xlsx", "-o", "out.xlsx").code == 0
    assert stage.reports == [A] and url(1) not in str(values())


def test_a_linked_title_a_group_heading_and_merged_cells(cli, stage):
    def fill(book, sheet):
        sheet.write_url("A1", url(1), string="From our wiki")
        sheet.merge_range("A3:C3", "Weather", book.add_format())
        sheet.merge_range("B4:B5", A, book.add_format())

    write([[], ["plan", "URL"], [], ["basic"], ["pro"]], fill)
    assert cli("bulk", "in.xlsx", "-o", "out.xlsx").code == 0 and stage.reports == [A]
    assert [row[2:] for row in values()] == [[None] * 5, ADDED, [None] * 5, ON_A, ON_A]


def test_a_table_takes_in_the_new_columns(cli):
    columns = [{"header": "Address", "total_string": "Total"}, {"header": "Calls", "total_function": "sum"}]
    options = {"data": [[A, 1], [B, 2]], "columns": columns, "total_row": True}
    write(then=lambda book, sheet: sheet.add_table("A1:B4", options))
    assert cli("bulk", "in.xlsx", "-o", "out.xlsx").code == 0
    [table] = openpyxl.load_workbook("out.xlsx")["List"].tables.values()
    assert (table.ref, table.autoFilter.ref, table.column_names) == ("A1:G4", "A1:G3", ["Address", "Calls", *ADDED])


@pytest.mark.parametrize("ending", ["xlsx", "csv"])
@pytest.mark.parametrize(("own", "prefix"), [("note", ""), ("Score", "x402_")])
def test_a_second_run_renews_our_columns_and_never_the_users(cli, stage, ending, own, prefix):
    write([["url", own], [B, "mine"]])
    assert cli("bulk", "in.xlsx", "-o", f"first.{ending}").code == 0
    stage.edit_answer = lambda answer: answer.update(recommendation="proceed", flagsDetailed=[])
    run = cli("bulk", f"first.{ending}", "--fresh", "-o", "out.xlsx")
    assert "columns of an earlier run" in run.err
    assert values() == [["url", own, *(prefix + name for name in ADDED)], [B, "mine", "proceed", *ON_B[1:4], None]]


def test_a_row_without_a_verdict_says_why_and_keeps_no_old_one(cli, stage):
    write([["url", *ADDED], [A, *ON_B], [B, *ON_B], ["to do", *ON_B]])
    stage.on_request = lambda seen, serve: Raw(400) if B.encode() in seen.body else serve()
    assert cli("bulk", "in.xlsx", "-o", "out.xlsx", "--skip-invalid").code == Exit.INCOMPLETE
    _, good, failed, invalid = values()
    assert (good[1:], failed[1:], invalid[1:5]) == (ON_A, [*[None] * 4, "No verdict: request_rejected."], [None] * 4)
    assert "is not a URL" in invalid[5]


def test_a_copy_says_what_is_not_proven_or_not_real(cli, sandbox, stage):
    write([["url"], [A]])
    sandbox("bulk", "in.xlsx", "-o", "out.xlsx")
    assert values()[1][5].startswith("SANDBOX")
    stage.on_paid = lambda seen, serve: (reply := serve()).body.update(score=99) or reply
    cli("bulk", "in.xlsx", "-o", "out.xlsx", verify="warn")
    assert values()[1][5].startswith("UNVERIFIED")


@pytest.mark.parametrize("arguments", [["in.xlsx"], ["in.csv"], ["in.xlsx", "--no-keep-columns"], [A]], ids=str)
def test_no_text_becomes_a_formula(cli, stage, tmp_path, arguments):
    write([["url", "note"], [A]], lambda book, sheet: sheet.write_string("B2", "=2+2"))
    (tmp_path / "in.csv").write_text(f"url,note\n{A},=2+2\x01\n")
    flag = {"code": "=cmd\x07", "severity": "error", "message": "x" * 40_000}
    stage.edit_answer = lambda answer: answer.update(recommendation="=1+1", flagsDetailed=[flag])
    assert cli("bulk", *arguments, "-o", "out.XLSX").code == 0
    with zipfile.ZipFile("out.XLSX") as archive:
        assert b"<f>" not in archive.read(SHEET) and "=1+1" in values("out.XLSX")[1]


def in_part(name, old, new):
    def change(parts):
        assert old in parts[name]
        parts[name] = parts[name].replace(old, new, 1)

    return change


def as_strict(parts):
    for name, content in parts.items():
        usual = rb"http://schemas.openxmlformats.org/(spreadsheetml|drawingml|officeDocument)/2006/"
        strict = re.sub(usual, rb"http://purl.oclc.org/ooxml/\1/", content)
        if name != "[Content_Types].xml":
            parts[name] = strict.replace(b"extended-properties", b"extendedProperties")
    in_part("xl/workbook.xml", b"<workbook ", b'<workbook conformance="strict" ')(parts)
    in_part(SHEET, b"><v>46024</v>", b' t="d"><v>2026-01-02</v>')(parts)


def with_a_pivot_table(parts):
    """Its cache groups items by hand, which openpyxl cannot load."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts["xl/pivotCache/pivotCacheDefinition1.xml"] = (
        f'<pivotCacheDefinition {main}><cacheSource type="worksheet"><worksheetSource ref="A1:B2" sheet="List"/>'
        '</cacheSource><cacheFields count="1"><cacheField name="url"><sharedItems/>'
        '<fieldGroup base="0"><discretePr count="1"><x v="0"/></discretePr></fieldGroup></cacheField></cacheFields>'
        "</pivotCacheDefinition>"
    )
    parts["xl/pivotTables/pivotTable1.xml"] = (
        f'<pivotTableDefinition {main} name="Sums" cacheId="1" dataCaption="Values">'
        '<location ref="K1:K2" firstHeaderRow="1" firstDataRow="1" firstDataCol="0"/></pivotTableDefinition>'
    )
    caches = b'<pivotCaches><pivotCache cacheId="1" r:id="p1"/></pivotCaches>'
    in_part("xl/workbook.xml", b"</workbook>", caches + b"</workbook>")(parts)
    for owner, kind, target in (
        ("xl/_rels/workbook.xml.rels", "pivotCacheDefinition", "pivotCache/pivotCacheDefinition1.xml"),
        ("xl/worksheets/_rels/sheet1.xml.rels", "pivotTable", "../pivotTables/pivotTable1.xml"),
    ):
        link = f'<Relationship Id="p1" Type="{kinds}/{kind}" Target="{target}"/><Relationship '
        in_part(owner, b"<Relationship ", link.encode())(parts)


def write_a_formatted_list(change):
    def fill(book, sheet):
        sheet.write("A1", "url", book.add_format({"bold": True, "font_color": "#FF0000"}))
        sheet.write_url("A2", A, string="Weather")
        sheet.write_datetime("B2", datetime(2026, 1, 2), book.add_format({"num_format": "d/m/yy"}))
        sheet.write_comment("A2", "Call them")
        sheet.merge_range("A4:B4", "", book.add_format())
        sheet.set_tab_color("#00FF00")

    write([["url", "since"]], fill)
    repack(change)


STYLES = "xl/styles.xml"
FORGIVEN = {
    "Strict Open XML": as_strict,
    "a pivot table": with_a_pivot_table,
    "an empty fill": in_part(STYLES, b'<fill><patternFill patternType="none"/></fill>', b"<fill/>"),
    "a fill with an end tag": in_part(STYLES, b'<patternFill patternType="none"/>', b" "),
    "a colour of three digits": in_part(STYLES, b"FFFF0000", b"F00"),
    "a colour with a hash": in_part(STYLES, b"FFFF0000", b"#FF0000"),
    "a short colour in a sheet": in_part(SHEET, b"FF00FF00", b"FF00"),
    "an empty style": in_part(SHEET, b'<c r="B1"', b'<c r="B1" s=""'),
}


@pytest.mark.parametrize("oddity", FORGIVEN)
def test_what_a_spreadsheet_forgives_is_read_and_copied(cli, oddity):
    write_a_formatted_list(FORGIVEN[oddity])

    run = cli("bulk", "in.xlsx", "-o", "out.xlsx")

    assert (run.code, "lack the workbook's pivot tables" in run.err) == (0, oddity == "a pivot table")
    assert values()[:2] == [["url", "since", *ADDED], ["Weather", datetime(2026, 1, 2), *ON_A]]
    sheet = openpyxl.load_workbook("out.xlsx")["List"]
    assert (sheet["A1"].font.b, sheet["A1"].font.color.rgb[2:]) == (True, "FF0000")
    assert (sheet["A2"].hyperlink.target, sheet["A2"].comment.text) == (A, "Call them")


UNLOADABLE = {
    "a named colour": in_part(STYLES, b"FFFF0000", b"red"),
    "a font's family": in_part(STYLES, b'<family val="2"/>', b'<family val="34"/>'),
    "a view": in_part(SHEET, b"<sheetView ", b'<sheetView newer="1" '),
    "a note": in_part("xl/comments1.xml", b"<comment ", b'<comment newer="1" '),
    "a date of creation": in_part("docProps/core.xml", b'W3CDTF">', b'W3CDTF">about '),
}


@pytest.mark.parametrize("change", UNLOADABLE.values(), ids=UNLOADABLE)
def test_values_are_read_even_if_the_rest_cannot_be_copied(cli, stage, change):
    write_a_formatted_list(change)

    refused = cli("bulk", "in.xlsx", "-o", "out.xlsx")
    assert (refused.code, stage.seen) == (Exit.ARGUMENTS, []) and "cannot be copied into a new workbook" in refused.err
    rows = list(csv.reader(io.StringIO(cli("bulk", "in.xlsx", "-o", "-").out)))
    assert rows == [["url", "since", *ADDED], [A, "2026-01-02", *as_text(ON_A)]]


def two_sheets(book, sheet):
    book.add_worksheet("Next year").write_row("A1", [B, url(1)])


def lie_about_sizes():
    repack(lambda parts: parts.update({SHEET: parts[SHEET] + b" " * 60 * 2**20}))
    with Path("in.xlsx").open("r+b") as file:
        content = file.read()
        file.seek(content.rindex(SHEET.encode()) - 22)
        file.write((1000).to_bytes(4, "little"))


def nothing(*_):
    pass


FAULTS = {
    "several sheets: 'List', 'Next year'": (two_sheets, nothing),
    "several columns: 1 (url), 2 (docs)": (lambda book, sheet: sheet.write_url("B2", B, string="Docs"), nothing),
    "(cell A2 of in.xlsx) links to another URL": (lambda book, sheet: sheet.write_url("A2", B, string=A), nothing),
    "(cell A3 of in.xlsx) is a formula": (lambda book, sheet: sheet.write("A3", "=HYPERLINK(TRIM(B3))"), nothing),
    "(cell A3 of in.xlsx) is not a URL": (
        lambda book, sheet: sheet.write_formula("A3", "=NA()", None, "#N/A"),
        nothing,
    ),
    "such as in cell A2": (lambda book, sheet: sheet.write("A2", "=TRIM(B2)"), in_sheet(b"<v>0</v>", b"<v/>")),
    "no room": (lambda book, sheet: sheet.write("XFD1", "far"), nothing),
    "limit of 50 MB": (nothing, lambda: repack(lambda parts: parts.update(big=b" " * 51 * 2**20))),
    "limit of 500,000 cells": (nothing, in_sheet(b"</row>", b"<c/>" * 300_000 + b"</row>")),
    "over the limit of 500,000": (nothing, in_sheet(b"</sheetData>", b'</sheetData><mergeCell ref="C1:XFD99999"/>')),
    "20,000 links": (nothing, in_sheet(b"</sheetData>", b"</sheetData>" + b'<hyperlink ref="A2"/>' * 20_001)),
    "empty ones included": (lambda book, sheet: sheet.write_column("XFD1", range(200)), nothing),
    "it is damaged": (nothing, lie_about_sizes),
    "is damaged": (nothing, in_sheet(b"<worksheet", b'<!DOCTYPE a [<!ENTITY e "x">]><worksheet')),
    "damaged": (nothing, in_sheet(b"</sheetData>", b"")),
    "an OpenDocument file": (nothing, lambda: repack(lambda parts: parts.update({"content.xml": b""}))),
    "a binary .xlsb": (nothing, lambda: repack(lambda parts: parts.update({"xl/workbook.bin": b""}))),
    "not an .xlsx workbook": (nothing, lambda: repack(lambda parts: parts.pop("[Content_Types].xml"))),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named_before_anything_is_sent(cli, stage, cause):
    fill, spoil = FAULTS[cause]
    write([["url", "docs"], [A]], fill)
    spoil()
    run = cli("bulk", "in.xlsx", "-o", "out.xlsx")
    assert (run.code, stage.seen, Path("out.xlsx").exists()) == (Exit.ARGUMENTS, [], False) and cause in run.err


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        (["in.xlsx", "-o", "./in.xlsx"], b"", "would overwrite"),
        (["in.xlsx", "--sheet", "Nope"], b"", "one of these: 'List'"),
        (["in.xlsx", "--keep-columns"], b"", "Name it with --output"),
        (["in.xlsx", B, "--keep-columns", "-o", "-"], b"", "copies one file"),
        ([], b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old .xls workbook, or has a password"),
        (["-o", "out.xlsx"], f"url,name\n{A},Café".encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_cannot_be_done_pays_nothing(cli, stage, arguments, stdin, cause):
    write([[A]])
    run = cli("bulk", *arguments, stdin=stdin)
    assert (run.code, stage.seen) == (Exit.ARGUMENTS, []) and cause in run.err


def test_the_list_is_not_overwritten_when_it_comes_on_stdin(spawn):
    write([[A]])
    with Path("in.xlsx").open("rb") as file:
        assert b"would overwrite" in spawn("bulk", "-o", "in.xlsx", stdin=file).communicate(timeout=60)[1]


def test_a_sheet_and_a_column_are_chosen(cli, stage):
    write([[A]], two_sheets)
    run = cli("bulk", "in.xlsx", "--sheet", "next YEAR", "--column", "A", "-o", "out.xlsx")
    assert (stage.reports, values(), values(sheet=1)) == ([B], [[A]], [[B, url(1), *ON_B]])
    assert "no row for a header" in run.err


def test_what_the_user_might_not_expect_is_said_before_paying(cli, stage):
    def fill(book, sheet):
        sheet.insert_textbox("D1", "Draft")
        sheet.add_sparkline("B2", {"range": "C2:D2"})
        sheet.set_row(1, options={"hidden": True})

    write([["url"], [A]], fill)
    run = cli("bulk", "in.xlsx", "-o", "out.xlsx", "--dry-run")
    assert "1 hidden row" in run.err and "lack the workbook's shapes, newer sparkline" in run.err
    assert not stage.payments and not Path("out.xlsx").exists()


def test_a_workbook_as_csv_has_results_and_addresses(cli):
    def fill(book, sheet):
        sheet.write_url("A2", A, string="Weather")
        sheet.write_datetime("B2", datetime(2026, 1, 2), book.add_format({"num_format": "d/m/yy"}))
        sheet.write_formula("C2", "=0.1+0.2-1", None, 0.1 + 0.2 - 1)

    write([["url", "since", "sum"]], fill)
    rows = list(csv.reader(io.StringIO(cli("bulk", "in.xlsx", "-o", "-").out)))
    assert rows == [["url", "since", "sum", *ADDED], [A, "2026-01-02", "-0.7", *as_text(ON_A)]]


def test_a_csv_as_a_workbook_has_numbers_only_where_they_are_sure(cli):
    assert cli("bulk", "-o", "out.xlsx", stdin=f"url,a,b,c,d\n{A},007,1.10,-2.5,12\n".encode()).code == 0
    assert values()[1] == [A, "007", "1.10", -2.5, 12, *ON_A]


OURS, OF_A = ",".join(ADDED), ",".join(as_text(ON_A))
SEMICOLONS = OURS.replace(",", ";"), OF_A.replace(",", ";")
COPIES = {
    "a list": (f"{A}\n\n# old\n{A}\n", f"url,{OURS}\n{A},{OF_A}\n\n# old\n{A},{OF_A}\n"),
    "a title and short rows": (f"Ours\n\nurl,n\n{A}\n,\n,2\n", f"Ours\n\nurl,n,{OURS}\n{A},,{OF_A}\n,\n,2\n"),
    "lines in a cell": (f'url,n\n{A},"a\n\n# b"\n', f'url,n,{OURS}\n{A},"a\n\n# b",{OF_A}\n'),
    "signs": (f"url,a,b,c,d\n{A},-5,-,=1+1,@x\n", f"url,a,b,c,d,{OURS}\n{A},-5,-,'=1+1,'@x,{OF_A}\n"),
    "a declared separator": (f"sep=;\nurl;n\n{A};1\n", f"sep=;\nurl;n;{SEMICOLONS[0]}\n{A};1;{SEMICOLONS[1]}\n"),
    "decimal commas": (f"url;n\n{A};0,5\n", f"url;n;{SEMICOLONS[0]}\n{A};0,5;{SEMICOLONS[1].replace('.', ',')}\n"),
}


@pytest.mark.parametrize(("text", "copy"), COPIES.values(), ids=COPIES)
def test_a_csv_keeps_its_form(cli, stage, text, copy):
    assert cli("bulk", "--keep-columns", "-o", "-", stdin=text.encode()).out == copy
    assert cli("bulk", "--keep-columns", "-o", "-", stdin=copy.encode()).out == copy and stage.signed == 5000


@pytest.mark.parametrize(("saved", "written"), [("cp1252",) * 2, ("utf-8-sig",) * 2, ("utf-16", "utf-8-sig")])
def test_a_csv_keeps_its_letters(cli, tmp_path, saved, written):
    cli("bulk", "--keep-columns", "-o", "out.csv", stdin=f"url,n\n{A},Café\n".encode(saved))
    assert (tmp_path / "out.csv").read_bytes() == f"url,n,{OURS}\n{A},Café,{OF_A}\n".encode(written)


@settings(max_examples=60)
@given(st.lists(st.text('ab ,;"\n#é', max_size=8).map("x{}".format), min_size=1, max_size=4), st.sampled_from(",;|"))
def test_any_cells_come_back_as_they_were(notes, separator):
    rows = [[url(n), note] for n, note in enumerate(notes)]
    csv.writer(buffer := io.StringIO(), delimiter=separator).writerows([["url", "note"], *rows])
    original = TextList(buffer.getvalue().encode(), "list", None)
    copy = copies.prepare(original, ["n"], ",").filled({entry.line: [entry.text] for entry in original.entries})
    assert list(csv.reader(io.StringIO(copy.decode()), delimiter=separator))[1:] == [[*row, row[0]] for row in rows]


def test_repeats_do_not_count_towards_the_limit(cli):
    assert cli("bulk", "--dry-run", "--json", stdin=f"{A}\n{B}\n".encode() * 2501).json["plan"]["toBuy"] == 2


def test_openpyxl_is_loaded_only_for_a_workbook():
    program = [sys.executable, "-X", "importtime", "-c", "from x402_trust.cli import main; main()"]
    arguments = ["--sandbox", "bulk", "--keep-columns", "-o", "-"]
    run = subprocess.run([*program, *arguments], input=A, capture_output=True, text=True, check=True)
    assert "proceed" in run.stdout and not re.search(r"\| +openpyxl", run.stderr)
