"""Finds the values of a caller's request in a seller's reply, so that they can be masked. No I/O.

A value is found when the seller repeats all of it, plainly or percent-encoded. A value that the seller has cut, hashed
or encoded in another way is not found.
"""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from urllib.parse import quote, quote_plus, unquote, unquote_plus

import httpx

from x402_trust.base.text import plain, without
from x402_trust.sellers import multipart

_MASK = "***"
# Shorter values, such as `1` or `en`, would be found in any text.
_MIN_SECRET_LENGTH = 4
# A query parameter without a value may be a token. If it is shorter than this, it is probably a switch like `?pretty`.
_MIN_TOKEN_LENGTH = 12
# Each value of the body is searched for in the reply's headers, so their number must be limited.
_MAX_BODY_VALUES = 5000
# Scanning a longer text would hold up other calls. Only an upload can be this long.
_MAX_SCANNED_BYTES = 8 * 1024 * 1024
# The headers are decoded again for each value that they repeat.
_MAX_REPEATED_VALUES = 20

# These patterns scan a body, which is quicker than parsing 8 MB and also works on a body that is not quite valid.
_JSON_SCALAR = re.compile(rb'("[^"\\]*+(?:\\.[^"\\]*+)*+"?)(\s*+:)?|-?\d[\d.eE+-]*', re.DOTALL)
_FORM_FIELD = re.compile(rb"[^&]+")
# A line of plain text, or the text of an XML element or attribute.
_TEXT_VALUE = re.compile(rb'[^\r\n<>"]+')


class Secrets(list[str]):
    """The values in a request's headers and query, which are masked in errors and in the URL that the gate looks up.

    The list leaves out the body's values, as an error that quotes them is how a caller learns what to correct.
    `mask_for_storage` masks those too.
    """

    def __init__(self, url: httpx.URL, headers: httpx.Headers, body: bytes | None) -> None:
        values = [value for name, value in headers.multi_items() if not name.startswith(("accept", "content-"))]
        values += [word for value in values for word in re.split(r"[\s;=]+", value)[1:]]
        values += [spelling for _, value in url.params.multi_items() for spelling in _spellings(value)]
        parameters = [parameter.partition("=") for parameter in url.query.decode().split("&")]
        values += [value for _, _, value in parameters]
        # A token in base64 may end with equals signs.
        bare = [name for name, _, value in parameters if not value.strip("=")]
        self._bare_parameters = [spelling for name in bare for spelling in (name, unquote_plus(name))]
        values += [name for name in self._bare_parameters if len(name) >= _MIN_TOKEN_LENGTH]
        super().__init__(value for value in set(values) if len(value) >= _MIN_SECRET_LENGTH)
        self._headers = headers
        self._body = body or b""

    def mask_for_storage(self, reply_headers: Mapping[str, str]) -> dict[str, str]:
        """The reply's headers with every value of the request masked, including the values in its body.

        If the body cannot be searched, or there are too many values to search for, every header is masked completely.
        """
        if not reply_headers or not self._can_search_the_body():
            return dict.fromkeys(reply_headers, _MASK)
        longest = max(map(len, reply_headers.values()))
        in_body = list(islice(self._body_values(longest), _MAX_BODY_VALUES + 1))
        if len(in_body) > _MAX_BODY_VALUES:
            return dict.fromkeys(reply_headers, _MASK)
        # The reply's headers have lost their control characters, so a secret may appear without its own.
        candidates = (*self, *map(plain, self), *self._bare_parameters, *in_body)
        values = {value for value in candidates if len(value) >= _MIN_SECRET_LENGTH}
        # One search through all the headers comes first, because most replies repeat nothing.
        everything = _decodings("\n".join(reply_headers.values()))
        # The longest come first, because a short value may be a part of a longer one.
        repeated = sorted((value for value in values if value in everything), key=len, reverse=True)
        if len(repeated) > _MAX_REPEATED_VALUES:
            return dict.fromkeys(reply_headers, _MASK)
        return {name: _masked(text, repeated) for name, text in reply_headers.items()}

    def _can_search_the_body(self) -> bool:
        """A compressed body cannot be searched, and a very long text would take too long."""
        if self._body and "content-encoding" in self._headers:
            return False
        return len(self._body) <= _MAX_SCANNED_BYTES or any(self._parts()) or b"\0" in self._body

    def _parts(self) -> Iterator[multipart.Part]:
        return multipart.parts(self._body, self._headers.get("content-type", ""))

    def _body_values(self, longest: int) -> Iterator[str]:
        """Yields one text for each piece of the body, so that the caller can limit the work by counting them.

        The text is empty for a field's name, and for a value that cannot fit in a header of `longest` characters.
        """
        body, content_type = self._body, self._headers.get("content-type", "").lower()
        # A character takes at most 12 bytes in a body, as an escaped surrogate pair or as percent-encoded UTF-8.
        max_bytes = 12 * longest
        if any(self._parts()):
            for part in self._parts():
                yield "" if len(part.content) > max_bytes else str(part.content, errors="replace").strip()
                if part.filename:
                    yield part.filename
        elif len(body) > _MAX_SCANNED_BYTES:
            # This is a binary file, since a text of this length is not searched at all.
            return
        elif re.match(rb'\s*[\[{"]', body):
            for match in _JSON_SCALAR.finditer(body):
                yield "" if match[2] or len(match[0]) > max_bytes else _json_value(match[0])
        elif "x-www-form-urlencoded" in content_type:
            for match in _FORM_FIELD.finditer(body):
                name, _, value = match[0].partition(b"=")
                spelt = value or name
                yield "" if len(spelt) > max_bytes else unquote_plus(spelt.decode(errors="replace"))
        # A zero byte shows that the body is a binary file, which has no values.
        elif b"\0" not in body:
            for match in _TEXT_VALUE.finditer(body):
                yield "" if len(match[0]) > max_bytes else match[0].decode(errors="replace").strip()


def _masked(text: str, values: list[str]) -> str:
    for value in values:
        text = without(text, _spellings(value), _MASK)
        # A value that is still there has an unusual spelling, so we cannot tell where it begins and ends.
        if value in _decodings(text):
            return _MASK
    return text


def _json_value(scalar: bytes) -> str:
    text = scalar.decode(errors="replace")
    try:
        return str(json.loads(text, parse_int=str, parse_float=str, strict=False))
    except ValueError:
        return text.strip('"')


def _spellings(value: str) -> tuple[str, ...]:
    """The usual ways in which a value is written in a URL."""
    return value, quote(value), quote(value, safe=""), quote_plus(value)


def _decodings(text: str) -> str:
    """The text, followed by everything that it may stand for. A URL inside another URL is percent-encoded twice."""
    once = unquote(text)
    return "\n".join({text, once, unquote_plus(text), unquote(once), unquote_plus(once)})
