"""Reading the URLs in an .xlsx workbook. A URL may be typed, be the target of a link, or be made by a formula."""

import gc
import io
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from typing import Any

import openpyxl
from openpyxl.utils import coordinate_to_tuple, get_column_letter
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.worksheet import Worksheet

from x402_trust.base import urls
from x402_trust.cli.sheets import archive, formulas, repairs
from x402_trust.cli.sheets.table import URL, TextRow, UrlEntry, UrlTable, folded, no_url, trimmed, unclear_file
from x402_trust.errors import ArgumentError
from x402_trust.verification.subject import endpoint_of

# Empty cells count towards this limit, because openpyxl returns every cell of a row up to the last one in use.
_MAX_PLACES = 3_000_000
_NO_RESULT = "is a formula whose address is not saved in the file; copy the column and paste it as values"

# A row and a column, both counted from 1.
Place = tuple[int, int]
# The values that the file holds, by the title of their sheet and then by their place.
_Results = dict[str, dict[Place, object]]


class WorkbookList:
    """A list in a workbook.

    `load_warnings` holds openpyxl's warnings about what it could not load. `only_values` says that the workbook had to
    be stripped down to its values in order to load, so `book` cannot serve as a copy.
    """

    def __init__(self, content: bytes, source: str, sheet: str | None, column: str | None) -> None:
        with failing_as(f"{source} is not an .xlsx workbook, or it is damaged.") as self.load_warnings:
            self.content = archive.rewritten(archive.unpacked(content, source), repairs.repaired)
            self.book, results, self.only_values = _load(self.content, source)
            sheets = [_Sheet(each, results[each.title]) for each in self.book.worksheets]
        self._chosen = chosen = _choose(sheets, source, sheet)
        self.source, self.sheet, self.table = source, chosen.sheet, chosen.table
        where = f"sheet {self.sheet.title!r} of {source}" if len(sheets) > 1 else source
        self.column = self.table.column(where, column)
        letter = get_column_letter(self.column + 1)
        self.entries = [
            UrlEntry(f"cell {letter}{row.line} of {where}", row.at(self.column), row.line, self._fault(row))
            for row in self.table.filled_in(self.column)
        ]

    @property
    def hidden(self) -> int:
        """How many entries are in rows that a filter or the user has hidden."""
        rows = self.sheet.row_dimensions
        return sum(entry.line in rows and bool(rows[entry.line].hidden) for entry in self.entries)

    @property
    def width(self) -> int:
        """The last column that is in use in the header or below it. A formula that shows nothing counts as use."""
        return max(column for line, column in self._chosen.shown if line >= self.table.header.line)

    def all_rows(self) -> Iterator[TextRow]:
        """Yield every row as text, with results in place of formulas. A link in the URL column gives its address."""
        shown = self._chosen.shown | {(entry.line, self.column + 1): entry.text for entry in self.entries}
        rows = {row.line: row for row in _rows(shown)}
        return (rows.get(line, TextRow(line, [])) for line in range(1, max(rows) + 1))

    def _fault(self, row: TextRow) -> str | None:
        return self._chosen.faults.get((row.line, self.column + 1))


@contextmanager
def failing_as(message: str) -> Iterator[list[warnings.WarningMessage]]:
    """Turn any error into one with this message. openpyxl has no error class, so a bad file can raise anything."""
    try:
        with warnings.catch_warnings(record=True) as load_warnings:
            warnings.simplefilter("always", UserWarning)
            yield load_warnings
    except ArgumentError:
        raise
    except Exception:
        raise unclear_file(
            message, "Open it in a spreadsheet, and save it as an Excel workbook (.xlsx) or CSV."
        ) from None


class _Sheet:
    def __init__(self, sheet: Worksheet, results: dict[Place, object]) -> None:
        self.sheet = sheet
        self.shown: dict[Place, str] = {}
        self.faults: dict[Place, str] = {}
        self._results = results
        # We use a private attribute, because openpyxl's public iterators create all the empty cells between the used
        # ones.
        self._cells: dict[Place, Any] = sheet._cells
        self._links: dict[Place, str] = {}
        for place, cell in self._cells.items():
            if cell.data_type == "f":
                self._read_formula(place, getattr(cell.value, "text", cell.value))
            elif place in results:
                self.shown[place] = _text(results[place])
            elif cell.hyperlink:
                # A link can remain after its cell's text was deleted. openpyxl then shows the link as the cell's value.
                cell.value = None
            if cell.hyperlink and self.shown.get(place):
                self._read_link(place, cell.hyperlink.target or "")
        self.table = self._table()

    def _read_formula(self, place: Place, formula: object) -> None:
        formula, result = formula if isinstance(formula, str) else "=", self._results.get(place)
        made = formulas.text_of(formula, self._text_at)
        self.shown[place] = (made or "") if result is None else _text(result)
        if made is not None:
            self._read_link(place, made)
        elif "HYPERLINK(" in formula.upper() and self.shown[place] and not URL.match(self.shown[place]):
            self.faults[place] = _NO_RESULT
        elif place not in self._results:
            self.shown[place], self.faults[place] = formula, _NO_RESULT

    def _text_at(self, coordinate: str) -> str | None:
        """Return a cell's text for use in a formula, or None if we cannot know it.

        The text of a date or a fraction depends on the spreadsheet program, and a formula may have no saved result.
        """
        place = coordinate_to_tuple(coordinate)
        if place in self._cells and self._cells[place].data_type == "f" and place not in self._results:
            return None if place in self.faults else self.shown.get(place)
        value = self._results.get(place, "")
        return str(value) if type(value) in (str, int) else None

    def _read_link(self, place: Place, target: str) -> None:
        shown, target = trimmed(self.shown[place]), trimmed(target)
        if not URL.match(target):
            return
        if not URL.match(shown):
            self._links[place] = target
        elif endpoint_of(shown) != endpoint_of(target):
            self.faults[place] = f"links to another URL, {urls.shown(target)!r}; remove the link or correct the text"

    def _table(self) -> UrlTable:
        shown = {place: trimmed(text) for place, text in self.shown.items()}
        texts = shown | self._links
        for merged in self.sheet.merged_cells.ranges:
            if text := texts.get((merged.min_row, merged.min_col)):
                for line in range(merged.min_row + 1, merged.max_row + 1):
                    texts[line, merged.min_col] = text
                    if fault := self.faults.get((merged.min_row, merged.min_col)):
                        self.faults[line, merged.min_col] = fault
        totals = {CellRange(table.ref).max_row for table in self.sheet.tables.values() if table.totalsRowCount}
        rows = [row for row in _rows(texts) if row.line not in totals or any(map(URL.match, row.cells))]
        # Skip a title that is a link. We recognise it as a single cell above a header that names a column of URLs.
        wide = next((row for row in rows if sum(map(bool, row.cells)) > 1), None)
        if wide and wide.names_urls and not any(map(URL.match, wide.cells)):
            typed = {line for (line, _), text in shown.items() if line < wide.line and URL.match(text)}
            rows = [row for row in rows if row.line >= wide.line or row.line in typed]
        return UrlTable.among(rows)


def _load(content: bytes, source: str) -> tuple[openpyxl.Workbook, _Results, bool]:
    """Load as much as openpyxl accepts. Return the workbook, its values, and whether only the values were loaded."""

    def attempt(version: bytes) -> tuple[openpyxl.Workbook, _Results]:
        results = _results(version, source)
        return openpyxl.load_workbook(io.BytesIO(version)), results

    for change in (None, repairs.without_pivot_tables):
        try:
            return *attempt(archive.rewritten(content, change) if change else content), False
        except ArgumentError:
            raise
        except Exception:
            pass
        # The objects of the failed attempt form reference cycles. Free them before the next attempt needs the memory.
        gc.collect()
    return *attempt(archive.rewritten(content, repairs.only_values)), True


def _results(content: bytes, source: str) -> _Results:
    """Read the value of every cell. A formula's value is its last result, if the file has saved one."""
    found: _Results = {}
    places = 0
    with closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            values = found[sheet.title] = {}
            # Some programs write a wrong size for the sheet, so ignore the size that the file states.
            sheet.reset_dimensions()
            for line, row in enumerate(sheet.iter_rows(), 1):
                if (places := places + len(row) + 1) > _MAX_PLACES:
                    raise archive.too_large(source, f"{_MAX_PLACES:,} cells, empty ones included")
                for column, cell in enumerate(row, 1):
                    if cell.value is not None or cell.data_type == "str":
                        values[line, column] = "" if cell.value is None else cell.value
    return found


def _text(value: object) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _rows(texts: dict[Place, str]) -> list[TextRow]:
    lines: dict[int, dict[int, str]] = defaultdict(dict)
    for (line, column), text in texts.items():
        if text:
            lines[line][column] = text
    return [
        TextRow(line, [cells.get(column, "") for column in range(1, max(cells) + 1)])
        for line, cells in sorted(lines.items())
    ]


def _choose(sheets: list[_Sheet], source: str, wanted: str | None) -> _Sheet:
    holders = [each for each in sheets if each.table.url_rows]
    if not holders:
        if unsaved := [(each.sheet, place) for each in sheets for place in each.faults]:
            sheet, place = unsaved[0]
            raise unclear_file(
                f"{source} holds no URL, but formulas whose result or address is not saved in the file, such as in "
                f"cell {sheet.cell(*place).coordinate} of sheet {sheet.title!r}.",
                "Open it in a spreadsheet, copy the column of URLs and paste it as values.",
            )
        raise no_url(source)
    if wanted is None:
        holders = [each for each in holders if each.sheet.sheet_state == "visible"] or holders
    choices = ", ".join(repr(each.sheet.title) for each in holders)
    matches = [each for each in holders if wanted is None or folded(wanted) == folded(each.sheet.title)]
    if not matches:
        raise unclear_file(f"{source} has no sheet {wanted!r} with URLs.", f"Give --sheet one of these: {choices}.")
    if len(matches) > 1:
        raise unclear_file(f"{source} has URLs on several sheets: {choices}.", "Choose one with --sheet NAME.")
    return matches[0]
