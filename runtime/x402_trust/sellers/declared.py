"""What a 402 declares about the request that it sells. No I/O.

Sellers put the declaration in many places and under many names. This module finds it, `input_schema` reads its fields,
and `input_check` compares a request with them.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from x402_trust.base.text import plain
from x402_trust.records.declared import DeclaredInput, InputField
from x402_trust.sellers.input_check import PLACEHOLDER
from x402_trust.sellers.input_schema import Json, is_schema, json_text, part, read_fields

_MAX_EXAMPLE_LENGTH = 2000
# This bounds the time that a 402 full of declarations can take to read.
_MAX_DECLARATIONS = 12
# Each part of a request, with the names that sellers give it.
_NAMES = {
    "query": ("queryParams", "query_params", "query"),
    "body": ("body", "bodyFields", "body_fields", "bodyParams", "body_params", "bodySchema"),
    "headers": ("headerFields", "header_fields", "headers"),
}
_PART_NAMES = {name for names in _NAMES.values() for name in names}
# An object that has one of these names describes the parts of a request. `query`, `body` and `headers` prove nothing,
# because they are also common names for a field.
_SIGNS_OF_PARTS = {*_PART_NAMES, "bodyType", "pathParams", "inputSchema"} - {"query", "body", "headers"}


def declared_input(quote: Json, accepted: Json, body: Json | None = None) -> DeclaredInput:
    """What the seller declares about the request.

    `accepted` is the offer to be paid. `body` is the body of the 402, which fills in what the quote leaves out.
    """
    sources = [(quote, accepted), (body, _same_offer(body, accepted))] if body else [(quote, accepted)]
    bazaars = [part(document, "extensions", "bazaar") for document, _ in sources]
    # These objects may have an `input`, an `inputSchema` or an `output`. The most standard places come first.
    holders = [
        holder
        for (document, offer), bazaar in zip(sources, bazaars, strict=True)
        for holder in (
            part(bazaar, "info"),
            part(offer, "outputSchema"),
            part(offer, "extra", "outputSchema"),
            part(document, "outputSchema"),
            bazaar,
            offer,
            part(offer, "extra"),
            document,
        )
        if holder
    ]
    inputs = [part(holder, "input") for holder in holders]
    method = _first_word(inputs, "method", r"[A-Za-z]{3,7}").upper()

    found: dict[str, list[InputField]] = {}
    assumed_place = None
    in_path = _path_names(quote, accepted, bazaars, inputs)
    declarations = (each for each in _declarations(bazaars, holders) if each[1])
    for place, declaration, document in islice(declarations, _MAX_DECLARATIONS):
        where = place or ("query" if method in ("GET", "HEAD") else "body")
        if not found.get(where):
            fields = read_fields(declaration, document)
            # Fields without a stated place may include those of the path. If the quote does not say which those are,
            # `input_check` has to judge by the request's own path.
            found[where] = [each for each in fields if place or each.name not in in_path]
            if not place and fields and len(found[where]) == len(fields):
                assumed_place = where
    declared = DeclaredInput(
        method=method or None,
        query=found.get("query", []),
        body=found.get("body", []),
        headers=found.get("headers", []),
        body_type=_first_word(inputs, "bodyType", r"[\w/+-]{1,40}").lower() or None,
        example=_first_example([_input_example(bazaar) for bazaar in bazaars]),
        output_example=_first_example([_output_example(holder) for holder in holders]),
    )
    declared._assumed_place = assumed_place
    return declared


def _same_offer(body: Json, accepted: Json) -> Json:
    """The offer in the 402's body that has the accepted price, or else the body's first offer.

    Only prices are compared, because the body may use another version of x402 than the header.
    """
    offers = body.get("accepts")
    offers = [offer for offer in offers if isinstance(offer, dict)] if isinstance(offers, list) else []

    def price(offer: Json) -> str:
        return str(offer.get("amount", offer.get("maxAmountRequired")))

    return next((offer for offer in offers if price(offer) == price(accepted)), offers[0] if offers else {})


def _declarations(bazaars: list[Json], holders: list[Json]) -> Iterator[tuple[str | None, Json, Json]]:
    """Yields each declaration of fields as (place, declaration, enclosing schema).

    The place is "query", "body" or "headers", or None if the seller does not say where the fields belong.
    """
    for bazaar in bazaars:
        document = part(bazaar, "schema")
        schema = part(document, "properties", "input")
        members = part(schema, "properties")
        # By the standard, this schema describes the parts of the request. Some sellers list their fields in it instead.
        has_parts = members.keys() & {*_SIGNS_OF_PARTS, "type", "method", "body"} or _has_parts(members)
        for place, declaration in _by_part(members) if has_parts else [(None, schema if members else {})]:
            yield place, declaration, document
    examples = [part(bazaar, "info") for bazaar in bazaars]
    for holder in holders:
        given = part(holder, "input")
        for place, declaration in _in_input(given):
            # In version 2, `info` holds example values, and an example does not make a field required.
            if not any(holder is example for example in examples) or _is_no_example(declaration):
                yield place, declaration, given
        for schema in (part(given, "inputSchema"), part(given, "schema"), part(holder, "inputSchema")):
            for place, declaration in _in_input(schema):
                yield place, declaration, schema


def _in_input(given: Json) -> Iterator[tuple[str | None, Json]]:
    """The declarations in an `input` object, each with its place.

    Version 1's middlewares copy whatever the seller wrote into `input`. It may be the named parts of a request, a JSON
    Schema, or just the fields.
    """
    if not given:
        return
    yield from _by_part(given)
    if _has_parts(members := part(given, "properties")):
        yield from _by_part(members)
    elif members or isinstance(given.get("required"), list) or given.keys() & {"allOf", "anyOf", "oneOf", "$ref"}:
        # The `type` here may be "http", which is not a JSON Schema type, so it is replaced.
        yield None, given | {"type": "object"}
    else:
        fields = {name: value for name, value in given.items() if _is_field(value)}
        yield None, given if given.get("type") == "array" else fields


def _by_part(parts: Json) -> Iterator[tuple[str | None, Json]]:
    for place, names in _NAMES.items():
        for name in names:
            if name in parts and not _is_field(declaration := part(parts, name)):
                yield place, declaration


def _has_parts(members: Json) -> bool:
    """Whether a schema's properties are the parts of a request, as opposed to its fields."""
    are_objects = all(name in _NAMES and part(members, name, "properties") for name in members)
    return bool(members) and (are_objects or not _SIGNS_OF_PARTS.isdisjoint(members))


def _is_field(value: object) -> bool:
    """Whether this describes one field, such as `{"type": "string", "required": true}`, and not a list of them."""
    if not isinstance(value, dict) or value.get("type") in ("object", "array"):
        return False
    return isinstance(value.get("required"), bool)


def _is_no_example(declaration: Json) -> bool:
    if is_schema(declaration):
        return declaration.get("type") == "object" and bool(part(declaration, "properties"))
    fields = [part(declaration, name) for name in declaration]
    return all("type" in field for field in fields) and any(field.get("required") is True for field in fields)


def _path_names(quote: Json, accepted: Json, bazaars: list[Json], inputs: list[Json]) -> set[str]:
    paths = [part(quote, "resource").get("url"), accepted.get("resource"), *(b.get("routeTemplate") for b in bazaars)]
    placeholders = [each for path in paths if isinstance(path, str) for each in PLACEHOLDER.findall(path)]
    return {each.strip("{}<>:") for each in placeholders} | {n for given in inputs for n in part(given, "pathParams")}


def _first_word(inputs: list[Json], name: str, pattern: str) -> str:
    words = (given.get(name) for given in inputs)
    return next((plain(word) for word in words if isinstance(word, str) and re.fullmatch(pattern, word)), "")


def _input_example(bazaar: Json) -> Json:
    given = part(bazaar, "info", "input")
    return {name: value for name, value in given.items() if value and name in (*_PART_NAMES, "pathParams")}


def _output_example(holder: Json) -> Any:
    """The seller's example of an answer, if any. In version 1, `output` may be the example itself, or a schema."""
    output = part(holder, "output")
    if "example" in output:
        return output["example"]
    describes = "type" in output or is_schema(output) or all("type" in part(output, name) for name in output)
    return None if describes else output


def _first_example(examples: list[Any]) -> str | None:
    return next((text for example in examples if example and (text := json_text(example, _MAX_EXAMPLE_LENGTH))), None)
