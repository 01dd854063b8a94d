"""The URLs in a text list, or in a CSV file as a spreadsheet saves it.

A URL may itself hold commas and semicolons, and a wrong reading is paid for and published. So a file is split at a
character only if something in it shows that the character is its separator.
"""

import csv
import io
import re
from dataclasses import dataclass
from typing import NamedTuple

from x402_trust.errors import ArgumentError

# A row takes far more memory than its bytes, and a file is read once for each separator.
_MAX_ROWS = 100_000
_SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar"}
_DECLARATION = re.compile(r'"?sep=([\t;,|])"?[\t;,| ]*(?=[\r\n])', re.IGNORECASE)
_URL = re.compile(r"https?://", re.IGNORECASE)
# What was meant as a URL and must not be skipped as a title: `htp://a.com` or `a.com/b`.
_ADDRESS = re.compile(r"https?://|\W?\w+:/|[\w-]+(\.[\w-]+)*\.[a-z]{2,}/|[\w-]+\.[\w.-]+\.[a-z]{2,}$", re.IGNORECASE)
_URL_HEADER = re.compile(r"((api|endpoint|resource)[ _-]?)?(url|uri|endpoint|resource|link)s?:?", re.IGNORECASE)
# A spreadsheet can save a million empty rows. A comment is dropped early, as a quote in it must not open a cell.
_EMPTY_OR_COMMENT = re.compile(r"[\s;,|]*+$|\s*#(?![\t;,|])(?!.*://)")
_PADDING = re.compile(r"^[\s\u200b\ufeff]+|[\s\u200b\ufeff]+$")


class Entry(NamedTuple):
    place: str
    text: str


@dataclass
class _Malformed(Exception):
    line: int


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class _Sheet:
    """The rows from the first one with an address on. The row before them is the header, or else a title."""

    header: _Row
    rows: list[_Row]

    @property
    def url_rows(self) -> list[_Row]:
        return [row for row in self.rows if any(map(_URL.match, row.cells))]

    @property
    def url_columns(self) -> list[int]:
        return sorted({index for row in self.rows for index, text in enumerate(row.cells) if _URL.match(text)})

    @property
    def names_its_urls(self) -> bool:
        return any(map(_URL_HEADER.fullmatch, self.header.cells))


def read_entries(text: str, source: str, column: str | None) -> list[Entry]:
    if "\0" in text:
        raise _unclear(f"{source} is not a text file.", "Save it as CSV.")
    sheet = _read(text, source, column)
    index = _column(sheet, source, column)
    width = len(sheet.header.cells)
    for row in sheet.url_rows if width > 1 else ():
        if any(row.cells[width:]):
            raise _unclear(
                f"Line {row.line} of {source} has more cells than the header on line {sheet.header.line}.",
                "Put double quotes around a cell that holds the separator.",
            )
    return [
        Entry(f"line {row.line} of {source}", row.at(index))
        for row in sheet.rows
        if row.at(index) and row.cells != sheet.header.cells
    ]


def _read(text: str, source: str, column: str | None) -> _Sheet:
    declared = _DECLARATION.match(text)
    sheets, faults = {}, []
    for separator in declared[1] if declared else _SEPARATORS:
        try:
            sheets[separator] = _split(text[declared.end() if declared else 0 :], separator, source)
        except _Malformed as fault:
            faults.append(fault.line)
    tables = [mark for mark, sheet in sheets.items() if declared or _is_table(sheet, mark, text, column)]
    if len(tables) > 1:
        named = [mark for mark in tables if sheets[mark].names_its_urls]
        if len(named) != 1:
            raise _unclear(
                f"The separator of {source} could be the {' or the '.join(_SEPARATORS[mark] for mark in tables)}.",
                f"Name it in a first line, such as sep={tables[-1]}",
            )
        tables = named
    if tables:
        return sheets[tables[0]]
    if faults:
        # The right separator gets furthest.
        raise _unclear(f"{source} is not valid CSV from line {max(faults)} on.", "Check its double quotes.")
    # No row was split at a tab, so this reading has each line whole.
    _check_list(sheets["\t"], source)
    return sheets["\t"]


def _split(text: str, separator: str, source: str) -> _Sheet:
    lines = ("\n" if _EMPTY_OR_COMMENT.match(line) else line for line in io.StringIO(text, None))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            row = _Row(line, [_PADDING.sub("", cell) for cell in cells])
            if any(row.cells) and not (row.cells[0].startswith("#") and "://" in row.cells[0]):
                rows.append(row)
            if len(rows) > _MAX_ROWS:
                raise ArgumentError("file_too_large", f"{source} is over the limit of {_MAX_ROWS:,} rows.", "Split it.")
            line = reader.line_num + 1
    except csv.Error:
        raise _Malformed(line) from None
    start = next((index for index, row in enumerate(rows) if any(map(_ADDRESS.match, row.cells))), len(rows))
    above = rows[:start] or [_Row(0, [])]
    header = next((row for row in reversed(above) if any(map(_URL_HEADER.fullmatch, row.cells))), above[-1])
    return _Sheet(header, rows[start:])


def _is_table(sheet: _Sheet, separator: str, text: str, column: str | None) -> bool:
    rows = sheet.url_rows
    split = [row for row in rows if len(row.cells) > 1]
    headed = len(sheet.header.cells) > 1
    if headed and sheet.names_its_urls and rows:
        return True
    if not split or (sheet.names_its_urls and separator != "\t" and any(any(row.cells[1:]) for row in split)):
        return False
    if separator == "\t" or sheet.url_columns != [0] or not any(any(row.cells[1:]) for row in split):
        return True
    # No URL holds a space or a quote, so a separator beside one is no part of a URL.
    mark = re.escape(separator)
    set_off = re.search(rf'://([^\s"]{{0,2048}}"{mark}|[^\s"{mark}]{{0,2048}}{mark}[ "])', text)
    return len(split) == len(rows) and bool(headed or set_off or column)


def _check_list(sheet: _Sheet, source: str) -> None:
    """A separator in the lines of a list is the URL's own only under a header, or in the queries of some lines."""
    if sheet.names_its_urls:
        return
    for separator, name in _SEPARATORS.items():
        holders = [row for row in sheet.url_rows if separator in row.cells[0]]
        in_path = [row for row in holders if separator in row.cells[0].partition("?")[0]]
        if in_path or (holders and len(holders) == len(sheet.url_rows)):
            raise _unclear(
                f"The {name} on line {(in_path or holders)[0].line} of {source} could be part of the URL or end it.",
                f"Add a header line: `url` if each line is one URL, or `url{separator}note` if there are columns.",
            )


def _column(sheet: _Sheet, source: str, wanted: str | None) -> int:
    columns = sheet.url_columns
    if not columns:
        raise _unclear(
            f"{source} holds no URL.", "Each must start with https:// or http://, in a line or cell of its own."
        )
    choices = ", ".join(f"{index + 1} ({sheet.header.at(index) or 'no header'})" for index in columns)
    if wanted is None:
        if len(columns) > 1:
            raise _unclear(
                f"{source} has URLs in several columns: {choices}.", "Choose one with --column NAME or NUMBER."
            )
        named = [index for index, name in enumerate(sheet.header.cells) if _URL_HEADER.fullmatch(name)]
        for index in named if columns[0] not in named else ():
            if any(_ADDRESS.match(row.at(index)) for row in sheet.rows):
                raise _unclear(
                    f"The column {sheet.header.at(index)!r} of {source} has no full URL, but column {choices} has.",
                    "Start each URL with https://, or choose the other column with --column.",
                )
        return columns[0]
    name = wanted.strip().casefold()
    matches = [index for index in columns if name in (sheet.header.at(index).casefold(), str(index + 1))]
    if len(matches) != 1:
        fault = "several columns" if matches else "no column"
        raise _unclear(f"{source} has {fault} {wanted!r} with URLs.", f"Give --column the number of one: {choices}.")
    return matches[0]


def _unclear(message: str, fix: str) -> ArgumentError:
    return ArgumentError("unclear_file", message, fix)
