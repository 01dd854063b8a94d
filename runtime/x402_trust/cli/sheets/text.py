"""Reading the URLs in a plain text list, or in a CSV file that a spreadsheet saved.

A URL may itself contain commas and semicolons. If we split a line wrongly, the user pays for the wrong URL and the
service publishes it. So we split at a character only if something in the file shows that it is the separator.
"""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from x402_trust.cli.sheets.table import TextRow, UrlEntry, UrlTable, trimmed, unclear_file
from x402_trust.errors import ArgumentError

# Rows are limited because each takes far more memory than its text, and a file is parsed once for each separator.
_MAX_ROWS = 100_000
_SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar"}
_DECLARATION = re.compile(r'"?sep=([\t;,|])"?[\t;,| ]*(?=[\r\n])', re.IGNORECASE)
# These lines skip the CSV parser. A spreadsheet can save a million empty rows, and a double quote in a comment must not
# start a quoted cell.
_EMPTY_OR_COMMENT = re.compile(r"[\s;,|]*+$|\s*#(?![\t;,|])(?!.*://)")
# A byte that is not UTF-8 is decoded as one of these surrogates, so that it can be written back unchanged.
NON_UTF8_BYTE = re.compile("[\udc80-\udcff]")


@dataclass
class _Malformed(Exception):
    line: int


class TextList:
    """A list in a text file.

    `separator` is a tab if the list has no columns. `declared` says that the file starts with a line such as `sep=;`.
    """

    def __init__(self, content: bytes, source: str, column: str | None) -> None:
        self.source = source
        self.encoding = json.detect_encoding(content)
        text = _decoded(content, self.encoding, source)
        declaration = _DECLARATION.match(text)
        self.declared = bool(declaration)
        self.text = text[declaration.end() if declaration else 0 :]
        self.separator, self.table = _read(self.text, declaration[1] if declaration else None, source, column)
        self.column = self.table.column(source, column)
        _check_widths(self.table, source)
        self.entries = [
            UrlEntry(f"line {row.line} of {source}", row.at(self.column), row.line)
            for row in self.table.filled_in(self.column)
        ]

    def all_rows(self) -> Iterator[TextRow]:
        """Yield every row, including titles, comments and blank rows, with each cell as it was typed."""
        return (row for row, _ in _records(self.text, self.separator) if row.line > self.declared)


def _decoded(content: bytes, encoding: str, source: str) -> str:
    try:
        text = content.decode(encoding, errors="surrogateescape")
    except UnicodeError:
        raise unclear_file(f"{source} is not a text file, or it is cut off.", "Save it as CSV or .xlsx.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise unclear_file(
            f"{source} is not a text file: line {line} holds a NUL character.", "Remove it, or save it as CSV or .xlsx."
        )
    return text


def _read(text: str, declared: str | None, source: str, column: str | None) -> tuple[str, UrlTable]:
    readings, faults = {}, []
    for separator in declared or _SEPARATORS:
        try:
            readings[separator] = _split(text, separator, source)
        except _Malformed as fault:
            faults.append(fault.line)
    marks = [mark for mark, table in readings.items() if declared or _is_table(table, mark, text, column)]
    if len(marks) > 1:
        named = [mark for mark in marks if readings[mark].header.names_urls]
        if len(named) != 1:
            raise unclear_file(
                f"The separator of {source} could be the {' or the '.join(_SEPARATORS[mark] for mark in marks)}.",
                f"Name it in a first line, such as sep={marks[-1]}",
            )
        marks = named
    if marks:
        return marks[0], readings[marks[0]]
    if faults:
        # Report the latest line, because parsing with the right separator gets furthest before it fails.
        raise unclear_file(f"{source} is not valid CSV from line {max(faults)} on.", "Check its double quotes.")
    # No row was split at a tab, so this reading has each line whole.
    _check_list(readings["\t"], source)
    return "\t", readings["\t"]


def _records(text: str, separator: str) -> Iterator[tuple[TextRow, bool]]:
    """Yield each row, and whether it can hold data. A row spans several lines if a quoted cell contains line breaks."""
    lines, number = io.StringIO(text, None), 1
    for line in lines:
        if _EMPTY_OR_COMMENT.match(line):
            yield TextRow(number, line.rstrip("\n").split(separator) if line.strip("\n") else []), False
            number += 1
            continue
        reader = csv.reader(chain([line], lines), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            raise _Malformed(number) from None
        first = trimmed(cells[0])
        yield TextRow(number, cells), not (first.startswith("#") and "://" in first)
        number += reader.line_num


def _split(text: str, separator: str, source: str) -> UrlTable:
    rows = []
    for row, is_data in _records(text, separator):
        if is_data and any(cells := list(map(trimmed, row.cells))):
            rows.append(TextRow(row.line, cells))
            if len(rows) > _MAX_ROWS:
                raise ArgumentError("file_too_large", f"{source} is over the limit of {_MAX_ROWS:,} rows.", "Split it.")
    return UrlTable.among(rows)


def _check_widths(table: UrlTable, source: str) -> None:
    width = len(table.header.cells)
    for row in table.url_rows if width > 1 else ():
        if any(row.cells[width:]):
            raise unclear_file(
                f"Line {row.line} of {source} has more cells than the header on line {table.header.line}.",
                "Put double quotes around a cell that holds the separator.",
            )


def _is_table(table: UrlTable, separator: str, text: str, column: str | None) -> bool:
    rows = table.url_rows
    split = [row for row in rows if len(row.cells) > 1]
    headed = len(table.header.cells) > 1
    if headed and table.header.names_urls and rows:
        return True
    if not split or (table.header.names_urls and separator != "\t" and any(any(row.cells[1:]) for row in split)):
        return False
    if separator == "\t" or table.url_columns != [0] or not any(any(row.cells[1:]) for row in split):
        return True
    # A URL contains no spaces or quotes, so a separator that is next to one of them cannot be part of a URL.
    mark = re.escape(separator)
    set_off = re.search(rf'://([^\s"]{{0,2048}}"{mark}|[^\s"{mark}]{{0,2048}}{mark}[ "])', text)
    return len(split) == len(rows) and bool(headed or set_off or column)


def _check_list(table: UrlTable, source: str) -> None:
    """Refuse a plain list in which a possible separator, such as a comma, may or may not be part of a URL.

    The character is taken as part of the URL in two cases: the list has a header such as `url`, or the character
    appears only in queries and not on every line.
    """
    if table.header.names_urls:
        return
    for separator, name in _SEPARATORS.items():
        holders = [row for row in table.url_rows if separator in row.cells[0]]
        in_path = [row for row in holders if separator in row.cells[0].partition("?")[0]]
        if in_path or (holders and len(holders) == len(table.url_rows)):
            raise unclear_file(
                f"The {name} on line {(in_path or holders)[0].line} of {source} could be part of the URL or end it.",
                f"Add a header line: `url` if each line is one URL, or `url{separator}note` if there are columns.",
            )
