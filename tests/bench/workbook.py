"""`bulk` from a workbook to its copy. It runs in this process, as the command's start-up would flatter the ratio."""

import gc
import io
import os
from contextlib import redirect_stderr, redirect_stdout
from datetime import date
from pathlib import Path
from unittest import mock

import openpyxl
import xlsxwriter

from tests.bench.measures import Line, by_turns, state
from tests.support.stage import url
from x402_trust.cli import main


def write(path, rows):
    """Each URL is a link, as it is once typed into Excel."""
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Vendor", "URL", "Since", "Calls", "Cost"])
        for n in range(1, rows + 1):
            sheet.write_row(n, 0, [f"Vendor {n}", url(n), date(2026, 1, 1), n, f"=D{n + 1}*0.005"])


def score(path, output):
    command = mock.patch("sys.argv", ["x402-trust", "bulk", str(path), "--fresh", "--yes", "--output", str(output)])
    with command, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
        try:
            main()
        except SystemExit as ended:
            assert ended.code == 0, said.getvalue()
    # The program's own freeze must not keep this run's garbage for the next.
    gc.collect()


def workbook(env):
    with state(env) as env, mock.patch.dict(os.environ, env):
        folder = Path(env["X402_TRUST_STATE_DIR"])
        large, small, output = folder / "large.xlsx", folder / "small.xlsx", folder / "out.xlsx"
        write(large, 5000)
        write(small, 500)
        times = by_turns(lambda: score(small, folder / "short.xlsx"), lambda: score(large, output), rounds=6, warm_up=2)
        assert sum(bool(cell.value) for cell in openpyxl.load_workbook(output).active["F"][1:]) == 5000
    yield Line("`bulk` on a workbook of 5,000 rows, beside 500", "ms", *reversed(times), 11)
