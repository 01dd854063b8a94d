"""Checks that a request has the fields that its seller declares. No I/O.

Most purchases that fail after signing lack a field. We check only that the fields are present, and never their values.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, unquote

from x402_trust.base.text import plain
from x402_trust.records.declared import DeclaredInput, InputField
from x402_trust.sellers import multipart
from x402_trust.sellers.input_schema import MAX_NAME_LENGTH, WHOLE_ARRAY
from x402_trust.sellers.request import MAX_BODY_BYTES, SellerRequest

PLACEHOLDER = re.compile(r"\{[\w.-]+\}|<[\w.-]+>|(?<=/):[A-Za-z_]\w*(?=/|$)")

_MAX_NAMED = 10
# An array may be megabytes long, so we check only its first items. A forgotten field is usually missing there too.
_MAX_ITEMS_CHECKED = 1000
# A multipart body with more parts than this is not checked.
_MAX_PARTS = 10_000
# The caller need not send these headers. The payment or HTTP supplies them, or a request is valid without them.
_SUPPLIED_HEADER = re.compile(
    r".*(payment|402).*|host|connection|user-agent|accept(-encoding)?|content-(type|length)|transfer-encoding"
)
# The name of a field that identifies something, such as `userId` or `symbol`.
_IDENTIFIES = re.compile(
    r"(?i)(id|name|slug|handle|user|address|wallet|symbol|ticker|hash|domain|model|chain|network)$"
)
# Path segments such as `api` or `v2`, which come before the name of a route.
_ROUTE_PREFIX = re.compile(r"api|x402|v\d{1,2}(\.\d+|alpha\d*|beta\d*)?", re.IGNORECASE)

# A field that the request lacks, followed by any fields that could be sent in its place.
_Missing = tuple[str, ...]


def misses(request: SellerRequest, declared: DeclaredInput) -> Iterator[str]:
    """Yields a description of each way in which the request does not meet the declaration."""
    if declared.method not in (None, request.method):
        yield f"the method must be {declared.method}, not {request.method}"
    if placeholder := PLACEHOLDER.search(_path_of(request)):
        yield f"the path still has the placeholder {plain(placeholder[0], 40)}"
    query = _form_names(name for name, value in request.url.params.multi_items() if value)
    in_path = _path_values(request) if declared._assumed_place == "query" else []
    if missing := _listed(_unless_in_path(_missing_names(declared.query, query), declared.query, in_path)):
        yield f"the query lacks {missing}"
    if missing := _listed(_missing_headers(declared.headers, request)):
        yield f"the headers lack {missing}"
    if fault := _body_fault(request, declared, query):
        yield fault


def _body_fault(request: SellerRequest, declared: DeclaredInput, query: set[str]) -> str | None:
    fields, body, content_type = declared.body, request.body, request.headers.get("content-type", "").lower()
    in_path = _path_values(request) if declared._assumed_place == "body" else []
    # The path of a request with a body can supply only a field that identifies something. So `/images/generations`
    # does not supply a missing `prompt`.
    from_path = [field for field in fields if not body or _IDENTIFIES.search(field.name)]
    needed = _listed(_unless_in_path(_missing_names(fields, set()), from_path, in_path))
    if not needed and not any(field.fields for field in fields):
        return None
    if not body:
        # Some sellers declare the parameters of a GET as its body, but read them from the query.
        missing = _missing_names(fields, query if request.method in ("GET", "HEAD", "DELETE") else set())
    elif "content-encoding" in request.headers:
        return None
    elif multipart.is_multipart(content_type):
        missing = _missing_parts(fields, multipart.parts(body, request.headers["content-type"]))
    elif "x-www-form-urlencoded" in content_type:
        missing = _missing_names(fields, _form_names(name for name, _ in parse_qsl(body.decode(errors="replace"))))
    elif len(body) > MAX_BODY_BYTES and re.match(rb"(\xef\xbb\xbf)?\s*[\[{]", body):
        # This upload may be JSON that has every field, but it is too large to parse.
        return None
    else:
        try:
            # Integers are kept as text, because their values do not matter here and Python refuses very long ones.
            document = json.loads(body, parse_int=str) if len(body) <= MAX_BODY_BYTES else None
        except RecursionError:
            return None
        except ValueError:
            document = None
        if not isinstance(document, dict | list):
            is_raw = declared.body_type in ("text", "binary")
            return f"the body is no form or valid JSON object, and needs {needed}" if needed and not is_raw else None
        missing = _missing_members(fields, {WHOLE_ARRAY: document} if isinstance(document, list) else document, "")
    return f"the body lacks {listed}" if (listed := _listed(_unless_in_path(missing, from_path, in_path))) else None


def _path_of(request: SellerRequest) -> str:
    return unquote(request.url.raw_path.partition(b"?")[0].decode())


def _path_values(request: SellerRequest) -> list[str]:
    """The parts of the path that could be values, such as `7` in `/api/v1/users/7`. `/api/v1/search` has none."""
    segments = [each for each in re.split("[/,]", _path_of(request)) if each and not _ROUTE_PREFIX.fullmatch(each)]
    # The first segment is the name of the route, unless it looks like an id or an address.
    return segments if segments and re.match(r"\d|.*\d{3}", segments[0]) else segments[1:]


def _unless_in_path(missing: Iterator[_Missing], fields: list[InputField], values: list[str]) -> Iterator[_Missing]:
    """Leaves out the missing fields that these values from the path could supply.

    If more such fields are missing than the path has values, we cannot tell which it supplies, and all are reported.
    """
    possible = {field.name for field in fields if any(_could_be(field, value) for value in values)}
    first = list(islice(missing, 2 * _MAX_NAMED))
    others = [choices for choices in first if possible.isdisjoint(choices)]
    return iter(others if len(first) - len(others) <= len(values) else first)


def _could_be(field: InputField, path_value: str) -> bool:
    if field.type in ("integer", "number"):
        return any(character.isdigit() for character in path_value)
    return field.type not in ("object", "array")


def _missing_members(fields: list[InputField], members: dict[str, Any], path: str) -> Iterator[_Missing]:
    """The fields that a JSON object lacks, at any depth."""
    given = {plain(name, MAX_NAME_LENGTH): value for name, value in members.items()}
    present = {
        field.name
        for field in fields
        # A table of fields may name a nested field as `options.language`.
        if (name := field.name if field.name in given else _outermost(field.name)) in given
        and (given[name] is not None or field.type is None or "null" in field.type or None in field.enum)
    }
    yield from _missing_names(fields, present, path)
    for field in fields:
        if not field.fields or (value := given.get(field.name)) is None:
            continue
        if isinstance(value, list) and "array" in (field.type or ""):
            for index, item in enumerate(value[:_MAX_ITEMS_CHECKED]):
                if isinstance(item, dict):
                    place = f"{path}{field.name.removesuffix(WHOLE_ARRAY)}[{index}]."
                    yield from _missing_members(field.fields, item, place)
        elif isinstance(value, dict) or field.type == "object":
            yield from _missing_members(field.fields, value if isinstance(value, dict) else {}, f"{path}{field.name}.")


def _missing_parts(fields: list[InputField], parts: Iterator[multipart.Part]) -> Iterator[_Missing]:
    names = [part.name for part in islice(parts, _MAX_PARTS + 1)]
    if len(names) > _MAX_PARTS:
        return iter(())
    # The part `options` may hold JSON that has the declared field `options.language`.
    nested = {field.name for field in fields if _outermost(field.name) in names}
    return _missing_names(fields, _form_names(names) | nested)


def _missing_headers(fields: list[InputField], request: SellerRequest) -> Iterator[_Missing]:
    names = [name for field in fields for name in (field.name, *field.required_unless)]
    sent = set(request.headers)
    present = {name for name in names if name.lower() in sent or _SUPPLIED_HEADER.fullmatch(name.lower())}
    # A seller that accepts either an API key or a payment often describes both under Authorization. We send the
    # payment, so the header is not needed.
    present |= {
        field.name
        for field in fields
        if field.name.lower() == "authorization" and re.search(r"(?i)payment|402", field.description or "")
    }
    return _missing_names(fields, present)


def _missing_names(fields: list[InputField], present: set[str], path: str = "") -> Iterator[_Missing]:
    """The required fields among `fields` that are absent. Nested fields are not looked at."""
    named: set[str] = set()
    for field in fields:
        choices = [field.name, *field.required_unless]
        if (field.required or field.required_unless) and present.isdisjoint(choices) and field.name not in named:
            named.update(choices)
            yield tuple(name if name == WHOLE_ARRAY else path + name for name in choices)


def _form_names(names: Iterable[str]) -> set[str]:
    """The names of the fields in a query or a form, where `filter[]` and `filter.city` also count as `filter`."""
    spellings = {each for name in names for each in (name, _outermost(name), f"{name}[]")}
    return {plain(name, MAX_NAME_LENGTH) for name in spellings}


def _outermost(name: str) -> str:
    return re.split(r"[.\[]", name, maxsplit=1)[0]


def _listed(missing: Iterator[_Missing]) -> str:
    return ", ".join(
        " or ".join("a JSON array" if name == WHOLE_ARRAY else repr(name) for name in choices)
        for choices in islice(missing, _MAX_NAMED)
    )
