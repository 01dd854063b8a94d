"""A copy of the user's list with our columns added. It is prepared before paying, so that a fault costs nothing."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from x402_trust.base.text import escape_formulas, plain
from x402_trust.cli.sheets.layout import Additions, Layout
from x402_trust.cli.sheets.table import Value, unclear_file
from x402_trust.cli.sheets.text import NON_UTF8_BYTE, TextList

if TYPE_CHECKING:
    from x402_trust.cli.sheets.workbook import WorkbookList

# Matches an amount, a telephone number or a dash. These may start with + or -, but are harmless in a spreadsheet.
_FIGURE = re.compile(r"[+-]?[$€£]?[\d.,\s]*+([eE][+-]?\d+|[%$€£])?")
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,\d+")
# Matches only the numbers that a spreadsheet shows exactly as they were typed. `007` and `1.10` must stay text.
_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}|-?(0|[1-9]\d{0,8})\.\d{0,5}[1-9]")


class Copy(Protocol):
    layout: Layout
    warnings: list[str]

    def filled(self, additions: Additions) -> bytes: ...


def prepare(original: "TextList | WorkbookList", names: Sequence[str], separator: str | None) -> Copy:
    """Prepare a copy as text with this separator, or as a workbook if the separator is None."""
    if separator:
        return _TextCopy(original, names, separator)
    if isinstance(original, TextList):
        return _TextAsWorkbook(original, names)
    from x402_trust.cli.sheets.xlsx import WorkbookCopy

    return WorkbookCopy(original, names)


class _TextCopy:
    def __init__(self, original: "TextList | WorkbookList", names: Sequence[str], separator: str) -> None:
        self.layout, self.warnings = Layout.beside(original.table, names), list[str]()
        self._original, self._separator = original, separator
        self._writes_bom, self._declared, self._has_non_utf8 = True, False, False
        if isinstance(original, TextList):
            self._writes_bom = original.encoding != "utf-8"
            self._has_non_utf8 = bool(NON_UTF8_BYTE.search(original.text))
            if separator == "," and original.separator != "\t":
                self._separator, self._declared = original.separator, original.declared
        cells = (text for row in original.table.rows for text in row.cells)
        self._point = "," if self._separator == ";" and any(map(_DECIMAL_COMMA.fullmatch, cells)) else "."

    def filled(self, additions: Additions) -> bytes:
        buffer = io.StringIO()
        buffer.write(f"sep={self._separator}\n" * self._declared)
        ours = {line: list(map(self._ours, values)) for line, values in additions.items()}
        writer = csv.writer(buffer, delimiter=self._separator, lineterminator="\n")
        writer.writerows(map(_safe, row) for row in _rows(self._original, self.layout, ours))
        text = buffer.getvalue()
        # Excel recognises a file as UTF-8 only by its byte order mark.
        return text.encode(
            "utf-8-sig" if self._writes_bom and not text.isascii() else "utf-8", errors="surrogateescape"
        )

    def _ours(self, value: Value) -> Value:
        if isinstance(value, str):
            # A spreadsheet may split at commas, whatever the file's separator is.
            text = ",".join(map(escape_formulas, value.split(",")))
            # If the user's file is not UTF-8, its bytes are written back unchanged. Our own text is then limited to
            # ASCII, which is sure to be valid in the file's encoding.
            return text.encode("ascii", "replace").decode() if self._has_non_utf8 else text
        return None if value is None else f"{value:f}".rstrip("0").rstrip(".").replace(".", self._point)


class _TextAsWorkbook:
    def __init__(self, original: TextList, names: Sequence[str]) -> None:
        if NON_UTF8_BYTE.search(original.text):
            raise unclear_file(
                f"{original.source} holds characters that are not UTF-8, so they cannot be copied into a workbook.",
                "Save it as CSV UTF-8, or end --output in .csv.",
            )
        self.layout, self.warnings = Layout.beside(original.table, names), list[str]()
        self._original = original
        self.filled({})

    def filled(self, additions: Additions) -> bytes:
        from x402_trust.cli.sheets.xlsx import new_workbook

        return new_workbook(list(map(self._typed, row)) for row in _rows(self._original, self.layout, additions))

    def _typed(self, value: Value) -> Value:
        """Convert text to a number where that is safe.

        In a file with semicolons, 1.234 may mean 1234, so it stays text.
        """
        is_number = isinstance(value, str) and _NUMBER.fullmatch(value)
        return float(str(value)) if is_number and not (self._original.separator == ";" and "." in str(value)) else value


def _rows(original: "TextList | WorkbookList", layout: Layout, additions: Additions) -> Iterator[Sequence[Value]]:
    table = original.table
    others = {row.line: row for row in table.rows}
    for row in original.all_rows():
        if not table.header.line and row.line == table.rows[0].line:
            yield layout.put([*[""] * original.column, "url"], layout.names)
        if row.line in additions:
            yield layout.put(row.cells, additions[row.line])
        elif row.line == table.header.line or (row.line in others and others[row.line].cells == table.header.cells):
            yield layout.put(row.cells, layout.names)
        else:
            yield row.cells


def _safe(value: Value) -> Value:
    """Escape a cell that a spreadsheet would run as a formula. Any other cell stays as it is, with its line breaks."""
    if not isinstance(value, str) or _FIGURE.fullmatch(value):
        return value
    return value if (safe := escape_formulas(value)) in (value, plain(value)) else safe
