"""What a quote declares about the request that it sells, and whether ours is such a request. No I/O.

Most purchases that fail after signing lack a field. Only names are read from a seller's schema, which is never run.
"""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, unquote

from pydantic import Field

from x402_trust.base.records import Record
from x402_trust.base.strict_json import parse_object
from x402_trust.base.text import plain
from x402_trust.errors import VerificationError
from x402_trust.sellers.request import SellerRequest

_MAX_FIELDS = 50
_MAX_EXAMPLE_LENGTH = 2000
_PLACEHOLDER = re.compile(r"\{[\w.-]+\}|<[\w.-]+>|(?<=/):[A-Za-z_]\w*(?=/|$)")
# Each part of a request under the names that the two versions give it.
_QUERY = ("queryParams", "query_params")
_BODY = ("body", "bodyFields", "body_fields")


class InputField(Record):
    name: str
    required: bool
    type: str | None = None
    description: str | None = None


class DeclaredInput(Record):
    """What a seller says that it needs, in a stranger's words. `example` is JSON text."""

    method: str | None = None
    query: list[InputField] = Field(default_factory=list)
    body: list[InputField] = Field(default_factory=list)
    example: str | None = None


def declared_input(
    quote: dict[str, Any], accepted: dict[str, Any], body: dict[str, Any] | None = None
) -> DeclaredInput:
    bazaar = _part(quote, "extensions", "bazaar") or _part(body, "extensions", "bazaar")
    if info := _part(bazaar, "info", "input"):
        # Version 2 has examples in `info`, and the fields in `schema`.
        fields = _part(bazaar, "schema", "properties", "input", "properties")
        example = {name: info[name] for name in (*_QUERY, *_BODY, "pathParams") if info.get(name)}
    else:
        info = fields = _part(accepted, "outputSchema", "input")
        example = {}
    method, shown = info.get("method"), json.dumps(example)
    return DeclaredInput(
        method=method.upper() if isinstance(method, str) and re.fullmatch(r"[A-Za-z]{3,7}", method) else None,
        query=_fields(fields, _QUERY),
        body=_fields(fields, _BODY),
        example=shown if example and len(shown) <= _MAX_EXAMPLE_LENGTH else None,
    )


def misses(request: SellerRequest, declared: DeclaredInput) -> Iterator[str]:
    """Each way in which the request falls short."""
    if declared.method not in (None, request.method):
        yield f"the method must be {declared.method}, not {request.method}"
    if placeholder := _PLACEHOLDER.search(unquote(request.url.raw_path.partition(b"?")[0].decode())):
        yield f"the path still has the placeholder {plain(placeholder[0], 40)}"
    query = {name.removesuffix("[]") for name, value in request.url.params.multi_items() if value}
    for place, fields, given in (("query", declared.query, query), ("body", declared.body, None)):
        if required := [field.name for field in fields if field.required]:
            present = _body_names(request) if given is None else given
            if present is None:
                yield f"the body is no form or valid JSON object, and needs {', '.join(map(repr, required[:10]))}"
            elif missing := [name for name in required if name not in present]:
                yield f"the {place} lacks {', '.join(map(repr, missing[:10]))}"


def _fields(parent: dict[str, Any], names: tuple[str, ...]) -> list[InputField]:
    """From a JSON Schema of an object, or from version 1's table of fields."""
    schema = next((part for name in names if (part := _part(parent, name))), {})
    listed = schema.get("required")
    required = [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []
    is_schema = bool(required) or schema.get("type") == "object"
    described = _part(schema, "properties") if is_schema else schema
    return [
        InputField(
            name=plain(name, 100),
            required=name in required or _part(described, name).get("required") is True,
            type=_words(_part(described, name).get("type"), 20),
            description=_words(_part(described, name).get("description"), 160),
        )
        for name in list(dict.fromkeys([*required, *described]))[:_MAX_FIELDS]
    ]


def _body_names(request: SellerRequest) -> set[str] | None:
    """None if there is a body, and it cannot be read."""
    body, kind = request.body or b"", request.headers.get("content-type", "").lower()
    if kind.startswith("multipart/"):
        return {name.decode(errors="replace") for name in re.findall(rb'form-data; ?name="([^"]{1,200})"', body)}
    if "x-www-form-urlencoded" in kind:
        return {name for name, _ in parse_qsl(body.decode(errors="replace"))}
    try:
        return {name for name, value in parse_object(body).items() if value is not None}
    except VerificationError:
        return None if body else set()


def _part(parent: Any, *path: str) -> dict[str, Any]:
    for name in path:
        parent = parent.get(name) if isinstance(parent, dict) else None
    return parent if isinstance(parent, dict) else {}


def _words(value: object, limit: int) -> str | None:
    return plain(value, limit) if isinstance(value, str) else None
