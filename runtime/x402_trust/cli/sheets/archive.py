"""Measuring a workbook before it is loaded. It is a zip archive of XML, and a small one can unpack to gigabytes."""

import io
from collections.abc import Callable
from contextlib import suppress
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from openpyxl.utils import range_boundaries

from x402_trust.cli.sheets.table import unclear_file
from x402_trust.errors import ArgumentError

_MEGABYTES = 50
_MAX_PARTS = 5000
# openpyxl holds every cell in memory. This limit allows the longest list to have nearly a hundred columns.
_MAX_CELLS = 500_000
_MAX_ELEMENTS = 4 * _MAX_CELLS
# The time that openpyxl takes to load links grows with the square of their number.
_MAX_LINKS = 20_000
# These elements can cover a range, and openpyxl then creates every cell in that range.
_RANGES = ("mergeCell", "hyperlink", "comment")
# Other zip formats in which people keep lists. Each is recognised by a file that only that format contains.
_OTHER_FORMATS = {
    "content.xml": "an OpenDocument file",
    "xl/workbook.bin": "a binary .xlsb workbook",
    "Index/Document.iwa": "a Numbers or Pages file",
    "word/document.xml": "a Word document",
}
LAST_ROW, LAST_COLUMN = 2**20, 2**14


def unpacked(content: bytes, source: str) -> bytes:
    """Check the archive's size, and return an uncompressed copy, so that openpyxl loads exactly what was measured."""
    counter, buffer = _SizeCounter(source), io.BytesIO()
    with ZipFile(io.BytesIO(content)) as archive, ZipFile(buffer, "w") as copy:
        parts = archive.infolist()
        if len(parts) > _MAX_PARTS:
            raise too_large(source, f"{_MAX_PARTS:,} parts")
        if sum(part.file_size for part in parts) > _MEGABYTES * 2**20:
            raise too_large(source, f"{_MEGABYTES} MB")
        for name, kind in _OTHER_FORMATS.items():
            if name in archive.namelist():
                raise unclear_file(f"{source} is {kind}, not an .xlsx workbook.", "Save the list as .xlsx or CSV.")
        for part in parts:
            if part.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise BadZipFile
            with archive.open(part) as file:
                # When it is given a size, zipfile unpacks no more than that, even if the part is larger than it claims.
                data = file.read(part.file_size)
            counter.add(data)
            copy.writestr(part.filename, data)
    return buffer.getvalue()


def rewritten(content: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """Apply `change` to each XML part of an archive that `unpacked` returned."""
    buffer = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as archive, ZipFile(buffer, "w") as copy:
        # An archive can list one name many times. Copy each name once, or the copy could be far larger.
        for name in dict.fromkeys(archive.namelist()):
            data = archive.read(name)
            copy.writestr(name, change(data) if name.endswith((".xml", ".rels")) else data)
    return buffer.getvalue()


def too_large(source: str, limit: str) -> ArgumentError:
    return ArgumentError(
        "file_too_large",
        f"Once unpacked, {source} is over the limit of {limit}.",
        "Copy the list into a workbook of its own, or save its sheet as CSV.",
    )


class _SizeCounter:
    def __init__(self, source: str) -> None:
        self._source = source
        self._elements = self._cells = self._links = 0

    def add(self, data: bytes) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._count
        parser.EntityDeclHandler = self._refuse_entity
        # Some parts, such as pictures, are not XML. A part that should be XML and is not will fail later, on loading.
        with suppress(expat.ExpatError):
            parser.Parse(data, True)

    def _count(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition(":")[2]
        self._elements += 1
        self._links += name == "hyperlink"
        if name in ("row", "c"):
            self._cells += 1
        elif name in _RANGES and ":" in attributes.get("ref", ""):
            left, top, right, bottom = range_boundaries(attributes["ref"])
            self._cells += (abs((right or LAST_COLUMN) - (left or 1)) + 1) * (
                abs((bottom or LAST_ROW) - (top or 1)) + 1
            )
        if self._cells > _MAX_CELLS:
            raise too_large(self._source, f"{_MAX_CELLS:,} cells")
        if self._links > _MAX_LINKS:
            raise too_large(self._source, f"{_MAX_LINKS:,} links")
        if self._elements > _MAX_ELEMENTS:
            raise too_large(self._source, f"{_MAX_ELEMENTS:,} XML elements")

    def _refuse_entity(self, *_: object) -> None:
        """Refuse XML entities. No spreadsheet declares any, and they can expand a short text without limit."""
        raise BadZipFile
