"""Finds the parts of a multipart body. It copies no content, so a large upload costs no further memory. No I/O."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_BOUNDARY = re.compile(r';\s*boundary=(?:"([^"]+)"|([^\s;]+))', re.IGNORECASE)
_FIRST_DELIMITER = re.compile(rb"\s{0,100}--(\S{1,200})")
_MAX_HEAD_BYTES = 16 * 1024
_EMPTY_LINE = re.compile(rb"\n\r?\n")
_DISPOSITION = re.compile(r"^content-disposition:(.*(?:\n[ \t].*)*)", re.IGNORECASE | re.MULTILINE)
_PARAMETER = re.compile(r';\s*([\w*]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;]*))')


class Part(NamedTuple):
    name: str
    # None for a field that is not a file.
    filename: str | None
    content: memoryview


def is_multipart(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/")


def with_boundary(content_type: str, boundary: str) -> str:
    """The content type with this boundary, in place of any that it had."""
    return f"{_BOUNDARY.sub('', content_type).rstrip('; ')}; boundary={boundary}"


def parts(body: bytes, content_type: str) -> Iterator[Part]:
    """Yields the parts in order, and nothing if the body is not multipart. Lines may end with CRLF or with LF."""
    if not is_multipart(content_type) or not (boundary := _boundary(body, content_type)):
        return
    delimiter = b"--" + boundary
    if (first := body.find(delimiter)) < 0:
        return
    start = first + len(delimiter)
    # Two more hyphens after a delimiter end the body.
    while start < len(body) and not body.startswith(b"--", start):
        found = body.find(b"\n" + delimiter, start)
        end = found if found >= 0 else len(body)
        yield _part(body, start, end)
        start = end + 1 + len(delimiter)


def _boundary(body: bytes, content_type: str) -> bytes | None:
    if declared := _BOUNDARY.search(content_type):
        return (declared[1] or declared[2]).encode()
    first_line = _FIRST_DELIMITER.match(body)
    return first_line[1] if first_line else None


def _part(body: bytes, start: int, end: int) -> Part:
    """The part from the end of one delimiter to the line feed before the next."""
    limit = min(end + 1, start + _MAX_HEAD_BYTES)
    gap = _EMPTY_LINE.search(body, start, limit)
    head_end, content_start = gap.span() if gap else (limit, start)
    disposition = _DISPOSITION.search(body[start:head_end].decode(errors="replace"))
    found = _PARAMETER.findall(disposition[1]) if disposition else []
    parameters = {key.lower(): quoted or bare for key, quoted, bare in found}
    content_end = end - 1 if body.endswith(b"\r", start, end) else end
    return Part(parameters.get("name", ""), parameters.get("filename"), memoryview(body)[content_start:content_end])
