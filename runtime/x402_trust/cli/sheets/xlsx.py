"""Writing workbooks. Text is always stored as text, even if it looks like a formula."""

import io
import re
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cache
from zipfile import ZipFile

import openpyxl
from openpyxl.utils import get_column_letter
from openpyxl.workbook.properties import CalcProperties
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.table import Table, TableColumn
from openpyxl.worksheet.worksheet import Worksheet

from x402_trust.base.text import escape_formulas
from x402_trust.cli.sheets.archive import LAST_COLUMN, LAST_ROW
from x402_trust.cli.sheets.layout import Additions, Layout
from x402_trust.cli.sheets.table import Value, unclear_file
from x402_trust.cli.sheets.workbook import WorkbookList, failing_as

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_EXTENSION = re.compile(r"(.+) extension is not supported")
# The widths of our columns, in characters. The widest ones have room for a wallet's address.
_WIDTHS = (14, 12, 46, 12, 46)
_NARROWEST, _WIDEST = 10, 60
# The content that openpyxl can drop when it saves a workbook, by the start of its path in the archive.
_PARTS = {
    "xl/media/": "pictures",
    "xl/vbaProject": "macros",
    "xl/pivotTables/": "pivot tables",
    "xl/slicers/": "slicers",
    "xl/ctrlProps/": "form controls",
    "xl/embeddings/": "embedded files",
    "xl/connections": "data connections",
    "xl/threadedComments/": "comment threads",
}


def new_workbook(rows: Iterable[Sequence[Value]]) -> bytes:
    book, widths = openpyxl.Workbook(), dict[int, int]()
    sheet = book.worksheets[0]
    sheet.title = "Verdicts"
    for line, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            if value not in (None, ""):
                _check_room(line, column)
                _put(sheet, line, column, value)
                widths[column] = max(widths.get(column, _NARROWEST), len(str(value)) + 2)
    for column, width in widths.items():
        sheet.column_dimensions[get_column_letter(column)].width = min(width, _WIDEST)
    return _saved(book)


class WorkbookCopy:
    """A copy of the whole workbook, with its other sheets, formulas and formats. No row or column is moved."""

    def __init__(self, original: WorkbookList, names: Sequence[str]) -> None:
        if original.only_values:
            raise unclear_file(
                f"The values of {original.source} were read, but it has a format, rule, note or chart that cannot be "
                "copied into a new workbook.",
                "End --output in .csv, or add --no-keep-columns. Saving it again in a spreadsheet may also help.",
            )
        book, sheet, table = original.book, original.sheet, original.table
        # Without a header, the names go in the empty row above the list, if there is one.
        self._header = table.header.line or table.rows[0].line - 1
        self._book, self._sheet, self.warnings = book, sheet, list[str]()
        lines = {self._header, *(entry.line for entry in original.entries)}
        merged = (
            area for area in sheet.merged_cells.ranges if not lines.isdisjoint(range(area.min_row, area.max_row + 1))
        )
        taken = max([original.width, *(area.max_col for area in merged)])
        self.layout = Layout.beside(table, names, taken)
        _check_room(max(lines), self.layout.columns[-1] + 1)
        with failing_as(f"{original.source} holds something that cannot be written to a copy."):
            if not self.layout.is_rerun:
                self._add_columns(original.column + 1)
            book.template = False
            # openpyxl saves formulas without their results, so the spreadsheet must recalculate when it opens the copy.
            book.calculation = book.calculation or CalcProperties()
            book.calculation.fullCalcOnLoad = True
            # openpyxl keeps pictures if Pillow is installed, but can read each one only once. We save the copy twice,
            # so we cache them.
            for picture in (picture for each in book.worksheets for picture in each._images):  # type: ignore[attr-defined]
                picture._data = cache(picture._data)
            self._fill({line: [None] * len(names) for line in lines - {self._header}})
            self.warnings += _losses(original, _saved(book))

    def filled(self, additions: Additions) -> bytes:
        with failing_as("The copy of the workbook could not be completed."):
            self._fill(additions)
            return _saved(self._book)

    def _fill(self, additions: Additions) -> None:
        for line, values in additions.items():
            for column, value in zip(self.layout.columns, values, strict=True):
                _put(self._sheet, line, column + 1, value)

    def _add_columns(self, url_column: int) -> None:
        sheet, first = self._sheet, self.layout.columns[0] + 1
        self._size_columns(first)
        if not self._header:
            self.warnings.append(f"There is no row for a header. The added columns are {', '.join(self.layout.names)}.")
            return
        self._fill({self._header: self.layout.names})
        model = sheet.cell(self._header, url_column)
        for column in self.layout.columns:
            for part in ("font", "fill", "border", "alignment"):
                setattr(sheet.cell(self._header, column + 1), part, copy(getattr(model, part)))
        self._widen_ranges(url_column, first)

    def _size_columns(self, first: int) -> None:
        """Set the widths of our columns.

        One existing setting can cover many columns, for example to hide all those after the list. Such a setting is
        split, so that it no longer covers ours.
        """
        sizes, last = self._sheet.column_dimensions, first + len(_WIDTHS) - 1
        for letter, size in list(sizes.items()):
            if size.min and size.max and size.min <= last and size.max >= first:
                del sizes[letter]
                for start, end in ((size.min, first - 1), (last + 1, size.max)):
                    if start <= end:
                        rest = sizes[get_column_letter(start)] = copy(size)
                        rest.index, rest.min, rest.max = get_column_letter(start), start, end
        for column, width in enumerate(_WIDTHS, first):
            sizes[get_column_letter(column)].width = width

    def _widen_ranges(self, url_column: int, first: int) -> None:
        """Extend the list's filter or table to include our columns.

        Sorting moves only the columns inside it, so the verdicts would otherwise end up beside the wrong URLs.
        """
        sheet = self._sheet
        for owner in (sheet.auto_filter, *sheet.tables.values()):
            area = owner.ref and CellRange(owner.ref)
            if not (area and area.min_col <= url_column <= area.max_col and area.min_row == self._header):
                continue
            if area.max_col != first - 1:
                self.warnings.append("The verdicts are outside the sheet's filter or table. Widen it before you sort.")
                continue
            area.expand(right=len(self.layout.names))
            owner.ref = area.coord
            if isinstance(owner, Table):
                for number, name in enumerate(self.layout.names, max(each.id for each in owner.tableColumns) + 1):
                    owner.tableColumns.append(TableColumn(id=number, name=name))
                if owner.autoFilter:
                    area.shrink(bottom=owner.totalsRowCount or 0)
                    owner.autoFilter.ref = area.coord


def _losses(original: WorkbookList, saved: bytes) -> list[str]:
    with ZipFile(io.BytesIO(original.content)) as before, ZipFile(io.BytesIO(saved)) as after:
        lost = [what for start, what in _PARTS.items() if _holds(before, start) and not _holds(after, start)]
        drawings = (name for name in before.namelist() if name.startswith("xl/drawings/drawing"))
        if any(b":sp>" in before.read(name) for name in drawings):
            lost.append("shapes")
    extensions = {
        match[1].lower() for warning in original.load_warnings if (match := _EXTENSION.match(str(warning.message)))
    }
    lost += [f"newer {name} features" for name in sorted(extensions - {"unknown"})]
    return [f"The copy will lack the workbook's {', '.join(lost)}. {original.source} keeps them."] if lost else []


def _holds(archive: ZipFile, start: str) -> bool:
    return any(name.startswith(start) for name in archive.namelist())


def _check_room(line: int, column: int) -> None:
    if line > LAST_ROW or column > LAST_COLUMN:
        raise unclear_file("A sheet has no room for this list and its verdicts.", "Remove its empty rows and columns.")


def _put(sheet: Worksheet, line: int, column: int, value: Value) -> None:
    cell = sheet.cell(line, column)
    cell.value = _NOT_XML.sub("", value) if isinstance(value, str) else value
    if isinstance(value, str):
        cell.data_type = "s"
        # The quote prefix keeps the value as text even after someone edits the cell.
        if escape_formulas(value).startswith("'"):
            cell.quotePrefix = True


def _saved(book: openpyxl.Workbook) -> bytes:
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()
