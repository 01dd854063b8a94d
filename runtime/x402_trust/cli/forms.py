"""Reads curl's -F options.

`name=value` is a field, `name=@path` a file, and `name=<path` a field that is read from a file. The path `-` is
standard input. `;type=` and `;filename=` may follow. A value or a path in double quotes is taken as it is written.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from x402_trust.cli import files
from x402_trust.errors import ArgumentError
from x402_trust.sellers.uploads import MAX_UPLOAD_BYTES

# A part's filename, content and content type.
_Part = tuple[str | None, bytes, str | None]

_MEGABYTES = MAX_UPLOAD_BYTES // 2**20
_MODIFIER = r";\s*(type|filename|headers|encoder)="
# A word runs up to the next modifier. So any other semicolon is kept, as in `type=text/plain;charset=utf-8`.
_WORD = re.compile(rf'(?:"((?:[^"\\]|\\.)*)"|(.*?))(?:{_MODIFIER}|\Z)', re.DOTALL)
_USAGE = "Write -F name=value, -F name=@FILE or -F 'name=<FILE'. ;type=TYPE and ;filename=NAME may follow."


def parse(options: Sequence[str]) -> list[tuple[str, _Part]]:
    """The `files` of a request, in the order given. The fields are among them, as parts without a filename."""
    parts: list[tuple[str, _Part]] = []
    size, has_read_input = 0, False
    for number, option in enumerate(options, 1):
        name, equals, rest = option.partition("=")
        if not (name and equals):
            raise _invalid(number, "does not start with `name=`")
        source = rest[0] if rest.startswith(("@", "<")) else ""
        value, modifiers = _words(rest.removeprefix(source))
        if modifiers.keys() & {"headers", "encoder"}:
            raise _invalid(number, "has ;headers= or ;encoder=, which are not supported")
        if source and not value:
            raise _invalid(number, f"names no file after {source}")
        if source and value == files.STANDARD_STREAM:
            if has_read_input:
                raise _invalid(number, "reads standard input a second time")
            has_read_input = True
        content = files.read_bytes(value, _MEGABYTES) if source else value.encode(errors="surrogateescape")
        if (size := size + len(content)) > MAX_UPLOAD_BYTES:
            message = f"The -F options together are over the limit of {_MEGABYTES} MB."
            raise ArgumentError("file_too_large", message, "Give fewer or smaller files.")
        filename = modifiers.get("filename", Path(value).name if source == "@" else None)
        # A file's name on disk may hold bytes that are not UTF-8.
        filename = filename and filename.encode(errors="replace").decode()
        parts.append((name, (filename, content, modifiers.get("type"))))
    return parts


def _words(text: str) -> tuple[str, dict[str, str]]:
    """Split what follows `name=` into the value and its modifiers."""
    words, key = {}, "value"
    for match in _WORD.finditer(text):
        quoted, bare, next_key = match.groups()
        words[key] = bare if quoted is None else re.sub(r'\\(["\\])', r"\1", quoted)
        if not (key := next_key):
            break
    return words.pop("value"), words


def _invalid(number: int, fault: str) -> ArgumentError:
    """The error gives the option's position and not its text, which may be a secret."""
    return ArgumentError("invalid_arguments", f"-F option {number} {fault}.", _USAGE)
