"""Reading a command's URLs from its arguments, from files or from stdin. A bad URL stops the command before it pays."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from x402_trust.base.text import keys_in, without
from x402_trust.cli import files
from x402_trust.cli.screen import Screen
from x402_trust.cli.sheets.table import UrlEntry, unclear_file
from x402_trust.cli.sheets.text import NON_UTF8_BYTE, TextList
from x402_trust.cli.views.cells import count
from x402_trust.errors import ArgumentError, with_facts
from x402_trust_api.operations import LOCAL_TOOLS

if TYPE_CHECKING:
    from x402_trust.cli.sheets.workbook import WorkbookList

MEGABYTES = 10
MAX_URLS: int = next(p.schema["maxItems"] for p in LOCAL_TOOLS["x402_score_many"].parameters if p.name == "resources")
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

Column = Annotated[str | None, typer.Option(metavar="NAME", help="The URLs' column, by header, number or letter.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet with the URLs.")]
SkipInvalid = Annotated[bool, typer.Option("--skip-invalid", help="Go on without what is not a URL.")]


@dataclass(frozen=True)
class UrlList:
    """The valid URLs, and what is wrong with each other entry. `only_file` is set if they all came from one file."""

    urls: list[str]
    faults: dict[UrlEntry, str]
    only_file: "TextList | WorkbookList | None"

    @property
    def is_workbook(self) -> bool:
        return self.only_file is not None and not isinstance(self.only_file, TextList)


def is_url(source: str) -> bool:
    return "://" in source


def read(screen: Screen, sources: list[str], sheet: str | None, column: str | None, *, skip_invalid: bool) -> UrlList:
    entries: list[UrlEntry] = []
    file = None
    for position, source in enumerate(sources, 1):
        if is_url(source):
            entries.append(UrlEntry(f"argument {position}", source.strip()))
        else:
            file = _open(screen, source, sheet, column)
            entries += file.entries
    if (different := len({entry.text for entry in entries})) > MAX_URLS:
        raise invalid_arguments(f"There are {different:,} URLs, and the limit is {MAX_URLS:,}.", "Split the list.")
    faults = {entry: fault for entry in entries if (fault := _fault(entry))}
    messages = [f"{_shown(entry.text)!r} ({entry.place}) {fault}." for entry, fault in faults.items()]
    if faults and not skip_invalid:
        others = f" In all, {len(faults):,} entries are invalid." if len(faults) > 1 else ""
        raise invalid_arguments(messages[0] + others, "Correct the list, or pass --skip-invalid. Nothing was paid.")
    screen.warn(*messages)
    if len(faults) == len(entries):
        raise invalid_arguments("None of the entries is a valid URL.", "Correct the list. Nothing was paid.")
    return UrlList(
        [entry.text for entry in entries if entry not in faults], faults, file if len(sources) == 1 else None
    )


def invalid_arguments(message: str, fix: str) -> ArgumentError:
    return ArgumentError("invalid_arguments", message, fix)


def _open(screen: Screen, source: str, sheet: str | None, column: str | None) -> "TextList | WorkbookList":
    try:
        content, name = files.read_bytes(source, MEGABYTES), files.label(source)
    except ArgumentError as error:
        if error.reason == "unreadable_file":
            raise with_facts(error, hint="Check the path. If it is a URL, start it with https://.") from None
        raise
    if content.startswith(_OLD_OFFICE):
        raise unclear_file(
            f"{name} is an old .xls workbook, or has a password.", "Save it as .xlsx, without a password."
        )
    if not content.startswith(_ZIP):
        return TextList(content, name, column)
    from x402_trust.cli.sheets.workbook import WorkbookList

    workbook = WorkbookList(content, name, sheet, column)
    if hidden := workbook.hidden:
        screen.warn(f"The list includes {count(hidden, 'hidden row')} of {name}.")
    return workbook


def _fault(entry: UrlEntry) -> str | None:
    from x402_trust.base import urls

    if "\ufffd" in entry.text or NON_UTF8_BYTE.search(entry.text):
        return "holds a character that is not UTF-8; save the file as CSV UTF-8"
    try:
        urls.parse(entry.text)
    except ValueError as error:
        return entry.fault or str(error)
    return entry.fault


def _shown(text: str) -> str:
    from x402_trust.base import urls

    return urls.shown(without(text, keys_in(text)))
