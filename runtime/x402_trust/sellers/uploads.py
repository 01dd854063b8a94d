"""Turns a caller's files and fields into a multipart body, which is held in memory. httpx does the encoding."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import IO, Any

import httpx

# The most that an upload's files and fields may hold together.
MAX_UPLOAD_BYTES = 64 * 1024 * 1024
# A multipart body also has delimiters and headers. They get room of their own, so that a file of the full size fits.
MAX_MULTIPART_BYTES = MAX_UPLOAD_BYTES + 1024 * 1024
TOO_LARGE = f"the upload is over the limit of {MAX_UPLOAD_BYTES // 2**20} MB"

_Content = bytes | str | IO[bytes]
# A part whose filename is None is an ordinary field of the form.
File = bytes | IO[bytes] | tuple[str | None, _Content] | tuple[str | None, _Content, str | None]
Files = Mapping[str, File] | Sequence[tuple[str, File]]


class InvalidUpload(Exception):
    """Its message says what is wrong with the arguments, and repeats none of their values."""


def encode(files: Files, fields: object, boundary: str) -> bytes:
    """The multipart body, with the fields first. File objects are read from their start, and are left open."""
    room, body = _Room(), io.BytesIO()
    try:
        parts = [(name, (None, room.admit(value, "body"), None)) for name, value in _fields(fields)]
        parts += [_file(pair, f"file {number}", room) for number, pair in enumerate(_pairs(files), 1)]
        headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
        stream = httpx.Request("POST", "/", headers=headers, files=parts).stream
        assert isinstance(stream, httpx.SyncByteStream)
        for piece in stream:
            if body.tell() + len(piece) > MAX_MULTIPART_BYTES:
                raise InvalidUpload(TOO_LARGE)
            body.write(piece)
    except UnicodeEncodeError:
        raise InvalidUpload("the upload has a name or a field that is not valid text") from None
    return body.getvalue()


def _fields(fields: object) -> list[tuple[str, str | bytes]]:
    """The form's other fields, written as httpx writes them. A list gives one field for each of its items."""
    if fields is None:
        return []
    if not isinstance(fields, Mapping) or not all(isinstance(name, str) for name in fields):
        raise InvalidUpload("with files, body must be a mapping from names to the form's other fields")
    return [
        (name, _field_value(item))
        for name, value in fields.items()
        for item in (value if isinstance(value, list | tuple) else [value])
    ]


def _field_value(value: object) -> str | bytes:
    match value:
        case str() | bytes():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case int() | float():
            return str(value)
    raise InvalidUpload("with files, body cannot hold nested data; give such a field as JSON text")


def _pairs(files: object) -> Sequence[object]:
    if isinstance(files, Mapping):
        return list(files.items())
    if isinstance(files, list | tuple):
        return files
    raise InvalidUpload("files is neither a mapping from names to files nor a list of such pairs")


def _file(pair: object, label: str, room: "_Room") -> tuple[str, tuple[Any, Any, Any]]:
    """Check one entry of `files`, and return it in httpx's longest form."""
    match pair:
        case (str(name), (str() | None as filename, content)):
            content_type = None
        case (str(name), (str() | None as filename, content, str() | None as content_type)):
            if content_type and not re.fullmatch(r"[ -~]+", content_type):
                raise InvalidUpload(f"{label} has a content type that is not printable ASCII")
        case (str(), str() | os.PathLike()):
            raise InvalidUpload(f'{label} is a text or a path; give bytes, or a file from open(path, "rb")')
        case (str(name), content) if not isinstance(content, list | tuple):
            path = getattr(content, "name", None)
            filename, content_type = PurePath(path).name if isinstance(path, str) else "upload", None
        case _:
            raise InvalidUpload(f"{label} needs a name, and its content or (filename, content[, content type])")
    return name, (filename, room.admit(content, label), content_type or None)


class _Room:
    """How many more bytes the upload may hold."""

    def __init__(self) -> None:
        self.left = MAX_UPLOAD_BYTES

    def take(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise InvalidUpload(TOO_LARGE)

    def admit(self, content: Any, label: str) -> Any:
        """Count the content, and return what httpx should read it from."""
        if isinstance(content, str | bytes):
            content = content.encode() if isinstance(content, str) else content
            self.take(len(content))
            return content
        if isinstance(content, io.TextIOBase) or not hasattr(content, "read"):
            raise InvalidUpload(f"{label} is neither bytes nor a file that is open in binary mode")
        return _Reader(content, label, self)


class _Reader:
    """Reads a file for httpx, and stops at the limit. A file that tells its size is refused before it is read."""

    def __init__(self, file: IO[bytes], label: str, room: _Room) -> None:
        self._file, self._label, self._room = file, label, room
        try:
            file.seek(0, os.SEEK_END)
            size = file.tell()
        except (AttributeError, OSError, ValueError):
            size = 0
        room.take(size)
        # The bytes that have been counted, and have not been read yet.
        self._counted = size

    def seek(self, offset: int) -> None:
        """httpx rewinds each file. So a repeat with the same file object sends the same upload, and pays once."""
        try:
            self._file.seek(offset)
        except (AttributeError, OSError, ValueError):
            # A pipe cannot be rewound, and need not be. A file that we have moved to its end would be sent empty.
            if self._counted:
                raise InvalidUpload(f"{self._label} cannot be rewound; give its bytes") from None

    def read(self, size: int) -> bytes:
        try:
            # Only one more byte can tell whether a pipe ends exactly at the limit.
            piece = self._file.read(min(size, self._counted + self._room.left + 1))
        except (OSError, ValueError):
            raise InvalidUpload(f"{self._label} cannot be read; it must be open for reading") from None
        if not isinstance(piece, bytes):
            raise InvalidUpload(f"{self._label} is neither bytes nor a file that is open in binary mode")
        self._room.take(max(0, len(piece) - self._counted))
        self._counted = max(0, self._counted - len(piece))
        return piece
