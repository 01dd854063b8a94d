"""Finding the header and the column of URLs in rows of text, which may come from any kind of file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from x402_trust.errors import ArgumentError

URL = re.compile(r"https?://", re.IGNORECASE)
# Matches text that was meant as a URL, such as `htp://a.com` or `a.com/b`. Its row must not be skipped as a title.
_ADDRESS = re.compile(r"https?://|\W?\w+:/|[\w-]+(\.[\w-]+)*\.[a-z]{2,}/|[\w-]+\.[\w.-]+\.[a-z]{2,}$", re.IGNORECASE)
_URL_HEADER = re.compile(r"((api|endpoint|resource)[ _-]?)?(url|uri|endpoint|resource|link)s?:?", re.IGNORECASE)
_PADDING = re.compile(r"^[\s\u200b\ufeff]+|(?<![\s\u200b\ufeff])[\s\u200b\ufeff]+$")

Value = str | float | bool | None


class UrlEntry(NamedTuple):
    """The text of a cell or an argument that should be a URL. `fault` is set if the file shows that it is unusable."""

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
        """The number of cells up to the last one that is not empty."""
        return max((index for index, text in enumerate(self.cells, 1) if text), default=0)


@dataclass(frozen=True)
class UrlTable:
    """The rows of a list, starting at the first that has an address. If there is no header, `header.line` is 0."""

    header: TextRow
    rows: list[TextRow]

    @classmethod
    def among(cls, rows: list[TextRow]) -> "UrlTable":
        start = next((index for index, row in enumerate(rows) if any(map(_ADDRESS.match, row.cells))), len(rows))
        above = rows[:start][::-1] or [TextRow(0, [])]
        # The header is not always directly above the first URL, because a group's heading may come between them.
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
        """Return the column of URLs. If there are several, `wanted` must choose one by its header, number or letter."""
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
    """Normalise a name for comparison, so that letter case, spacing and line breaks do not matter."""
    return " ".join(name.casefold().split())


def unclear_file(message: str, fix: str) -> ArgumentError:
    return ArgumentError("unclear_file", message, fix)


def no_url(source: str) -> ArgumentError:
    return unclear_file(
        f"{source} holds no URL.", "Each must start with https:// or http://, in a line or cell of its own."
    )
