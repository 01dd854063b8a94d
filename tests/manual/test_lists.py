"""The commands of docs/lists.md, in their order. Each must print the lines that stand under it."""

import csv
import re
import shlex

import openpyxl
import xlsxwriter

from tests.support.needs import ROOT

PAGE = (ROOT / "docs" / "lists.md").read_text("utf-8")


def test_the_analysts_path(cli, stage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (listed,) = re.findall(r"```csv\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "vendors.csv").write_text(listed)
    with xlsxwriter.Workbook("vendors.xlsx") as book:
        sheet = book.add_worksheet()
        for line, row in enumerate(csv.reader(listed.splitlines())):
            sheet.write_row(line, 0, row)

    examples = re.findall(r"^\$ x402-trust (.*)\n((?:[^$`].*\n)*)", PAGE, re.MULTILINE)
    assert len(examples) == PAGE.count("x402-trust ")
    for command, printed in examples:
        run = cli(*shlex.split(command))
        said = " ".join((run.out + run.err).split())
        assert run.code == 0 and all(line in said for line in printed.splitlines()), command

    verdicts = [cell.value for cell in openpyxl.load_workbook("verdicts-2.xlsx").active["D"]]
    assert (verdicts[2:], stage.signed) == (["verdict", "proceed", "avoid", "proceed"], 410_000)
