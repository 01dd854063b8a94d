import csv
import io
import os

import pytest

from tests.support.stage import DROP, Raw, once, settle_then, url
from x402_trust.cli.exits import Exit
from x402_trust.cli.screen import Screen
from x402_trust.cli.sheets.text import TextList
from x402_trust.errors import ArgumentError

pytestmark = pytest.mark.slow

A, B = url(1), url(2)

READABLE = {
    "list": f"{A}\n{B}",
    "list with blanks, comments and a title": f'My "best" ones, March\n\n# see,"x\n  {A} \n# {url(3)}\n\n{B}\n',
    "old Mac lines": f"url\r{A}\r{B}\r",
    "commas": f"name,url\r\none,{A}\r\ntwo,{B}\r\n",
    "semicolons with decimal commas": f"URL;Price, USD\n{A};0,5\n{B};1,5\n",
    "tabs": f"Endpoint\tnote\n{A}\ta, b\n{B}\t\n",
    "title and blank rows": f"Our APIs;;\n;;\n#;Name;Address\n1;one;{A}\n;;\n2;two;{B}\n",
    "declared separator": f"sep=;\n{A};1\n{B};2\n",
    "no header, URL second": f"one,{A}\ntwo,{B}\n",
    "no header, quoted": f'"{A}","one"\n"{B}","two"\n',
    "no header, spaced": f"{A}, one\n{B}, two\n",
    "empty columns": f"url,,\n{A},,\n{B},,\n",
    "short rows": f"url,note\n{A}\n{B},two\n",
    "line break in a cell": f'note,url\n"one\nmore",{A}\ntwo,{B}\n',
    "repeated header": f"url,n\n{A},1\nurl,n\n{B},2\n",
}
UNCLEAR = {
    "several columns: 1 (api), 2 (docs)": f"api,docs\n{A},{B}\n",
    "comma on line 1": f"{A},one\n{B},two\n",
    "semicolon on line 2": f"{A}\n{B};two\n",
    "Line 2 of list has more cells": f"url,n\n{A}?ids=1,2,3\n",
    "not valid CSV from line 2": f'url\n"{A}\n{B}\n',
    "not valid CSV from line 3": f'url,note\n{A},x\n{B},"open\n{url(3)},y\n',
    "could be the semicolon or the comma": f"a;b,c\n{A};1,2\n",
    "'endpoint' of list has no full URL": f"endpoint,docs\napi.example.com/v1,{A}\n",
    "holds no URL": "name,price\none,1\n",
    "line 2 holds a NUL": f"url,name\n{A},a\x00b\n",
    "not a text file": "PK\x03\x04\x00\x00",
}


def read(text, column=None):
    return [entry.text for entry in TextList(text.encode(), "list", column).entries]


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("text", READABLE.values(), ids=READABLE)
def test_files_as_people_save_them(text):
    assert read(text) == [A, B]


@pytest.mark.parametrize(("cause", "text"), UNCLEAR.items(), ids=UNCLEAR)
def test_an_unclear_file_is_refused_with_the_cause(cause, text):
    with pytest.raises(ArgumentError) as refused:
        read(text)
    assert cause in refused.value.message


@pytest.mark.parametrize("text", ["url\n{}\n", '"{}",x\n', "url;n\n{};1\n", "{}\n" + B])
def test_a_comma_inside_a_url_is_kept(text):
    assert read(text.format(f"{A}?ids=1,2"))[0] == f"{A}?ids=1,2"


@pytest.mark.parametrize("column", ["DOCS", "2"])
def test_a_column_by_name_or_number(column):
    assert read(f"api,docs\n{A},{B}\n", column) == [B]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings_on_stdin(cli, encoding):
    run = cli("bulk", "--dry-run", "--json", stdin=f"url;name\r\n{A};Café\r\n{B};x\r\n".encode(encoding))
    assert run.json["plan"]["toBuy"] == 2


def test_the_price_comes_first_and_nothing_is_bought_twice(cli, stage, tmp_path):
    (listed := tmp_path / "list.txt").write_text(f"{A}\n{B}\n")
    assert "Price: $0.01 for 2 URLs" in cli("bulk", A, listed, "--dry-run").out and not stage.payments
    assert "Price: $0.01 for 2 URLs (not bought: 1 repeated)" in cli("bulk", A, listed).err
    assert "2 already saved" in cli("bulk", listed).err and stage.signed == 10_000
    assert cli("bulk", listed, "--fresh", "--bulk-only").code == 0 and stage.signed == 55_000


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        ([], f"api.example.com/v1\n{A}\n", "line 1 of standard input"),
        ([], f"url\n{A}\nTotal\n", "line 3 of standard input"),
        ([], f"{A}/caf\xe9\n", "not UTF-8"),
        ([], "\n".join(map(url, range(5001))), "the limit is 5,000"),
        ([], "x" * (10 * 1024 * 1024 + 1), "limit of 10 MB"),
        ([], "", "holds no URL"),
        (["--column", "price"], f"url,price\n{A},1\n", "no column 'price'"),
        (["example.com/v1"], "", "start it with https://"),
        ([A, "https://me:hunter2@example.com/"], "", "argument 2"),
        ([A, "-o", "missing/out.csv"], "", "cannot be written"),
        ([A, "-o", "."], "", "cannot be written"),
        (["list.txt", "-o", "./list.txt"], "", "would overwrite"),
        ([A, "-o", "-", "--json"], "", "both want stdout"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_pays_nothing(cli, stage, tmp_path, monkeypatch, arguments, stdin, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.txt").write_text(A)
    run = cli("bulk", *arguments, stdin=stdin.encode("cp1252"))
    assert run.code == Exit.ARGUMENTS and cause in run.err and "hunter2" not in run.err
    assert not stage.seen


def test_invalid_entries_can_be_skipped(cli, stage):
    run = cli("bulk", "--skip-invalid", stdin=f"{A}\nTotal\n".encode())
    assert run.code == 0 and "'Total' (line 2" in run.err and stage.signed == 5000


@pytest.mark.parametrize(
    ("settings", "variable"),
    [
        ({"private_key": None}, "X402_PRIVATE_KEY"),
        ({"max_usd": "0.009"}, "X402_MAX_USD"),
        ({"max_total_usd": "0.009"}, "X402_MAX_TOTAL_USD"),
        ({"max_daily_usd": "0.009"}, "X402_MAX_DAILY_USD"),
        ({"max_calls": 1}, "X402_MAX_CALLS"),
    ],
)
def test_a_plan_that_a_cap_would_stop_is_not_begun(cli, stage, tmp_path, settings, variable):
    run = cli("bulk", A, B, "--json", "-o", tmp_path / "out.csv", **settings)
    assert run.code == Exit.NOT_PAID and "Price: $0.01" in run.err and variable in run.err
    assert run.json["plan"]["priceUsd"] == 0.01 and not stage.payments and not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("options", "typed", "signed"), [([], b"y\n", 5000), ([], b"\n", 0), ([], b"", 0), (["--yes"], b"", 5000)]
)
def test_a_terminal_is_asked(cli, stage, monkeypatch, options, typed, signed):
    monkeypatch.setattr(Screen, "interactive", True)
    run = cli("bulk", A, *options, stdin=typed)
    assert (stage.signed, run.code) == (signed, 0 if signed else Exit.NOT_PAID)


def test_no_more_is_paid_than_was_agreed(cli, stage, monkeypatch, clock):
    cli("score", A)
    monkeypatch.setattr(Screen, "interactive", True)
    monkeypatch.setattr(Screen, "confirm", lambda *_: clock.jump(400) or True)
    run = cli("bulk", A, B)
    assert run.code == Exit.NOT_PAID and "$0.005 that you agreed to" in run.err and stage.signed == 5000


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_on_a_real_terminal(spawn, stage):
    ours, theirs = os.openpty()
    process = spawn("bulk", A, stdin=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    while b"[y/N]" not in shown:
        shown += os.read(ours, 4096)
    assert b"$0.005" in shown and not stage.payments
    os.write(ours, b"y\n")
    assert A.encode() in process.communicate(timeout=60)[0] and stage.signed == 5000
    os.close(ours)


def test_the_csv_holds_no_formula_and_can_be_read_again(cli, stage, tmp_path):
    flag = {"code": "@x;=1", "severity": "error", "message": ""}
    stage.edit_answer = lambda answer: answer.update(recommendation="\u200b=1+1", grade=" -A", flagsDetailed=[flag])
    written = tmp_path / "out.csv"
    assert cli("bulk", A, "-o", written).code == 0
    [row] = table(written.read_text())
    assert (row["recommendation"], row["grade"], row["error_flags"]) == ("'=1+1", "' -A", "'@x;'=1")
    assert row["verified"] == "true" and read(written.read_text()) == [A]


def test_a_csv_from_the_sandbox_says_so(sandbox):
    assert [row["sandbox"] for row in table(sandbox("bulk", A, "-o", "-").out)] == ["true"]


def test_a_failed_request_leaves_the_other_rows(cli, stage):
    stage.on_request = lambda seen, serve: Raw(400) if B.encode() in seen.body else serve()
    run = cli("bulk", A, B, "-o", "-")
    assert run.code == Exit.INCOMPLETE
    assert [(row["resource"], bool(row["problem"])) for row in table(run.out)] == [(A, False), (B, True)]


def test_a_lost_answer_is_not_just_a_missing_row(cli, stage):
    stage.on_paid = lambda seen, serve: settle_then(DROP)(seen, serve) if B.encode() in seen.body else serve()
    run = cli("bulk", A, B)
    assert run.code == Exit.PAYMENT_UNKNOWN and A in run.out


def test_verdicts_are_shown_if_their_file_fails_after_paying(cli, stage, tmp_path):
    (folder := tmp_path / "gone").mkdir()
    stage.on_paid = once(lambda seen, serve: folder.rmdir() or serve())
    run = cli("bulk", A, "-o", folder / "out.csv")
    assert run.code == Exit.INCOMPLETE and A in run.out


def test_unknown_urls_over_the_cap_are_rows_that_say_why(cli, stage):
    stage.on_paid = lambda seen, serve: Raw(400, b'{"notCharged": true}') if "bulk" in seen.target else serve()
    run = cli("bulk", *map(url, range(9)), "-o", "-")
    assert (run.code, [row["problem"] for row in table(run.out)]) == (Exit.INCOMPLETE, [""] + ["call_cap"] * 8)


@pytest.mark.parametrize(
    "name", ["v.xlsm", "v.XLSB", "v.html", "v.xls", "v.ods", "v.json", "v.pdf", "v.md", "v.parquet", "v.csv.gz"]
)
def test_an_output_named_for_another_format_is_refused_before_paying(cli, stage, tmp_path, name):
    run = cli("bulk", A, "-o", tmp_path / name)
    assert run.code == Exit.ARGUMENTS and "names another format" in run.err
    assert not stage.seen and not (tmp_path / name).exists()


@pytest.mark.parametrize("name", ["v.CSV", "v.txt", "verdicts", "v.2026-12-26", "v.out"])
def test_an_output_whose_name_promises_no_other_format_is_csv(cli, tmp_path, name):
    assert cli("bulk", A, "-o", tmp_path / name).code == 0
    assert [row["resource"] for row in table((tmp_path / name).read_text())] == [A]


def test_an_output_named_tsv_is_tab_separated(cli, tmp_path):
    assert cli("bulk", A, B, "-o", tmp_path / "v.tsv").code == 0
    assert [line.split("\t")[0] for line in (tmp_path / "v.tsv").read_text().splitlines()] == ["resource", A, B]


def test_empty_rows_do_not_count_towards_the_limit_of_rows():
    assert read(f"url,note\n{A},x\n" + ",\n" * 100_001) == [A]
