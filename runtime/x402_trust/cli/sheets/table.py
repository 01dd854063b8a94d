"""The header and the column of URLs among rows of text, whichever kind of file they came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from x402_trust.errors import ArgumentError

URL = re.compile(r"https?://", re.IGNORECASE)
# What was meant as a URL and must not be skipped as a title: `htp://a.com` or `a.com/b`.
_ADDRESS = re.compile(r"https?://|\W?\w+:/|[\w-]+(\.[\w-]+)*\.[a-z]{2,}/|[\w-]+\.[\w.-]+\.[a-z]{2,}$", re.IGNORECASE)
_URL_HEADER = re.compile(r"((api|endpoint|resource)[ _-]?)?(url|uri|endpoint|resource|link)s?:?", re.IGNORECASE)
_PADDING = re.compile(r"^[\s\u200b\ufeff]+|(?<![\s\u200b\ufeff])[\s\u200b\ufeff]+$")

Value = str | float | bool | None


class UrlEntry(NamedTuple):
    """What stands where a URL should. `fault` is set if the file itself shows that it cannot be used."""

    place: str
    text: str
    line: int = 0
    fault: str | None = None


class TextRow(NamedTuple):
    line: int
    cells: list[str]

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def names_urls(self) -> bool:
        return any(map(_URL_HEADER.fullmatch, self.cells))

    @property
    def width(self) -> int:
        """Up to the last cell that is filled."""
        return max((index for index, text in enumerate(self.cells, 1) if text), default=0)


@dataclass(frozen=True)
class UrlTable:
    """The rows from the first one with an address on, and their header. Without one, the header's line is 0."""

    header: TextRow
    rows: list[TextRow]

    @classmethod
    def among(cls, rows: list[TextRow]) -> "UrlTable":
        start = next((index for index, row in enumerate(rows) if any(map(_ADDRESS.match, row.cells))), len(rows))
        above = rows[:start][::-1] or [TextRow(0, [])]
        # A heading for a group of rows may stand between the header and the first of them.
        first = [index for row in rows[start : start + 1] for index, text in enumerate(row.cells) if URL.match(text)]
        over_urls = (row for row in above if any(map(row.at, first)))
        return cls(next((row for row in above if row.names_urls), None) or next(over_urls, above[0]), rows[start:])

    @cached_property
    def url_rows(self) -> list[TextRow]:
        return [row for row in self.rows if any(map(URL.match, row.cells))]

    @cached_property
    def url_columns(self) -> list[int]:
        return sorted({index for row in self.url_rows for index, text in enumerate(row.cells) if URL.match(text)})

    def filled_in(self, column: int) -> Iterable[TextRow]:
        return (row for row in self.rows if row.at(column) and row.cells != self.header.cells)

    def column(self, source: str, wanted: str | None) -> int:
        """The only column with URLs, or the one that is wanted: by its header, its number or its letter."""
        columns, header = self.url_columns, self.header
        if not columns:
            raise no_url(source)
        choices = ", ".join(f"{index + 1} ({header.at(index) or 'no header'})" for index in columns)
        if wanted is None:
            if len(columns) > 1:
                raise unclear_file(
                    f"{source} has URLs in several columns: {choices}.", "Choose one with --column NAME or NUMBER."
                )
            named = [index for index, name in enumerate(header.cells) if _URL_HEADER.fullmatch(name)]
            for index in named if columns[0] not in named else ():
                if any(_ADDRESS.match(row.at(index)) for row in self.rows):
                    raise unclear_file(
                        f"The column {header.at(index)!r} of {source} has no full URL, but column {choices} has.",
                        "Start each URL with https://, or choose the other column with --column.",
                    )
            return columns[0]
        name = folded(wanted)
        matches = [index for index in columns if name in (folded(header.at(index)), str(index + 1))]
        matches = matches or [index for index in columns if index < 26 and name == chr(ord("a") + index)]
        if len(matches) != 1:
            fault = "several columns" if matches else "no column"
            raise unclear_file(
                f"{source} has {fault} {wanted!r} with URLs.", f"Give --column the number of one: {choices}."
            )
        return matches[0]


def trimmed(text: str) -> str:
    return _PADDING.sub("", text)


def folded(name: str) -> str:
    """A name without its letter case and its line breaks."""
    return " ".join(name.casefold().split())


def unclear_file(message: str, fix: str) -> ArgumentError:
    return ArgumentError("unclear_file", message, fix)


def no_url(source: str) -> ArgumentError:
    return unclear_file(
        f"{source} holds no URL.", "Each must start with https:// or http://, in a line or cell of its own."
    )
