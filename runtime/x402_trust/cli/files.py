"""The files that a command is given to read or to write."""

import json
import mimetypes
import os
import sys
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from x402_trust.errors import ArgumentError
from x402_trust.files import writing

STANDARD_STREAM = "-"
_UNSPECIFIC_TYPES = (None, "text/csv", "text/plain", "application/octet-stream")
# File endings that Python's `mimetypes` does not know, in some versions or in all of them.
_MORE_FORMATS = {
    *(".xlsx", ".xlsm", ".xlsb", ".xltx", ".ods", ".fods", ".numbers", ".docx", ".odt", ".pptx", ".rtf", ".xhtml"),
    *(".jsonl", ".ndjson", ".yaml", ".yml", ".toml", ".md", ".markdown", ".rst", ".psv", ".ipynb"),
    *(".parquet", ".feather", ".arrow", ".avro", ".orc", ".pkl", ".pickle", ".dbf", ".db", ".sqlite", ".sqlite3"),
    *(".sql", ".duckdb", ".7z", ".rar", ".zst", ".webp"),
}


def label(name: str) -> str:
    return "standard input" if name == STANDARD_STREAM else name


def read_text(name: str, megabytes: int) -> str:
    """Read a file in UTF-8, UTF-16 or UTF-32. A byte that is invalid in the file's encoding becomes U+FFFD."""
    content = read_bytes(name, megabytes)
    return content.decode(json.detect_encoding(content), errors="replace")


def as_text(content: bytes) -> str | None:
    """Decode UTF-8, or UTF-16 with the byte order mark that Windows writes. Return None for anything else."""
    with suppress(UnicodeError):
        return content.decode("utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig")
    return None


def read_bytes(name: str, megabytes: int) -> bytes:
    limit = megabytes * 1024 * 1024
    try:
        if name == STANDARD_STREAM:
            content = sys.stdin.buffer.read(limit + 1)
        else:
            with Path(name).open("rb") as file:
                content = file.read(limit + 1)
    except OSError as error:
        raise ArgumentError(
            "unreadable_file", f"{label(name)} cannot be read ({error.strerror}).", "Check the path."
        ) from None
    if len(content) > limit:
        raise ArgumentError(
            "file_too_large", f"{label(name)} is over the limit of {megabytes} MB.", "Give a smaller file."
        )
    return content


def separator_for(name: str, instead: str) -> str:
    """Choose the separator for a table from its file's ending. Refuse an ending of another format, such as .pdf."""
    ending = Path(name).suffix.lower()
    if ending in (".tsv", ".tab"):
        return "\t"
    # A new `MimeTypes` uses only Python's own table, so the result does not depend on what is installed here.
    kind, compression = mimetypes.MimeTypes().guess_type(f"table{ending}", strict=False)
    if kind not in _UNSPECIFIC_TYPES or compression or ending in _MORE_FORMATS:
        raise ArgumentError(
            "invalid_arguments",
            f"--output cannot write {ending}, which names another format.",
            f"End the name in {instead}. Nothing was paid.",
        )
    return ","


def is_same(path: Path, name: str) -> bool:
    """Whether `name` is the file at `path`, even if it is reached through a link or as standard input."""
    with suppress(OSError):
        read = os.fstat(sys.stdin.fileno()) if name == STANDARD_STREAM else Path(name).stat()
        return os.path.samestat(path.stat(), read)
    return False


def check_writable(path: Path) -> None:
    """Check that the file can be written by opening it. Leave an existing file unchanged, and create none."""
    with writing(path):
        existed = os.path.lexists(path)
        path.open("ab").close()
        if not existed:
            path.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with writing(path):
        path.write_bytes(content)


@contextmanager
def text_writer(name: str, stdout: TextIO) -> Iterator[TextIO]:
    if name == STANDARD_STREAM:
        yield stdout
        return
    with writing(path := Path(name)), path.open("w", encoding="utf-8", newline="") as file:
        yield file
