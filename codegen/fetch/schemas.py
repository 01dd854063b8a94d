"""Reduces a JSON Schema to a shape.

We read only the keywords that this module names, so the site's prose and its directives for code generators go no
further. The only strings that we pass on are field names, enum values and constants, and each must be one short word.
"""

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any
from urllib.parse import unquote

from codegen.errors import SiteError, quoted
from codegen.shapes import BOUNDS, CHILDREN, JSON_TYPES, Shape, both, either, pointer, resolve, tidy

FIELD_NAME = re.compile(r"[A-Za-z0-9_$@.:-]{1,64}")
VALUE = re.compile(r"[A-Za-z0-9_?.:+-]{1,64}")
# The real report's schema is 6 levels deep and has about 120 parts. A `$ref` counts each time that it is expanded.
MAX_DEPTH = 40
MAX_PARTS = 5_000
MAX_ENUM_VALUES = 500

_DIRECTIVES = ("x-python-import", "x-python-type", "customTypePath", "customBasePath")
_TYPE_OF = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}

Document = dict[str, Any]


class Reducer:
    """Reduces the schemas in one document. `sibling` takes a link, and returns the site's document at that link."""

    def __init__(self, path: str, sibling: Callable[[str], Document | None], notes: list[str]) -> None:
        self._path = path
        self._sibling = sibling
        self._notes = notes
        self._parts = 0
        self._enclosing: dict[int, str] = {}

    def shape(self, schema: Any, document: Document, at: str = "", depth: int = 0) -> Shape:
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise SiteError(f"{self._path} has more than {MAX_PARTS:,} parts")
        if depth > MAX_DEPTH:
            raise SiteError(f"{self._path} is nested more than {MAX_DEPTH} levels deep")
        if isinstance(schema, bool):
            return {}
        if not isinstance(schema, dict):
            raise self._malformed(at, "a schema must be an object")
        if id(schema) in self._enclosing:
            start = self._enclosing[id(schema)]
            return {} if start == at else {"$ref": f"#{start}"}

        self._enclosing[id(schema)] = at
        parts = [self._own(schema, document, at, depth + 1)]
        if "$ref" in schema:
            parts.append(self.shape(*self.follow(schema["$ref"], document), at, depth + 1))
        for keyword, combine in (("allOf", both), ("anyOf", either), ("oneOf", either)):
            if members := self._get(schema, keyword, list, at):
                parts.append(reduce(combine, [self.shape(member, document, at, depth + 1) for member in members]))
        del self._enclosing[id(schema)]
        return reduce(both, parts)

    def follow(self, reference: object, document: Document) -> tuple[Any, Document]:
        """What a `$ref` points at, and the document that holds it. This never downloads anything or opens a file."""
        link, _, fragment = str(reference).partition("#")
        target = document if link in ("", document.get("$id")) else self._sibling(link)
        if target is None:
            raise SiteError(f"{self._path} has a $ref to {quoted(reference)}, which is not one of the site's schemas")
        try:
            if fragment and not fragment.startswith("/"):
                raise LookupError(fragment)
            return resolve(target, unquote(fragment)), target
        except LookupError as error:
            raise SiteError(f"{self._path} has a $ref to {quoted(reference)}, which points at nothing") from error

    def _own(self, schema: Document, document: Document, at: str, depth: int) -> Shape:
        for directive in _DIRECTIVES:
            if directive in schema:
                self._note(at, f"ignored {directive}")
        shape: Shape = {"type": self._types(schema, at), "properties": {}, **self._values(schema, at)}
        for name, child in sorted(self._get(schema, "properties", dict, at).items()):
            if FIELD_NAME.fullmatch(name):
                shape["properties"][name] = self.shape(child, document, pointer(at, "properties", name), depth)
            else:
                self._note(at, f"left out the field {quoted(name)}, whose name is not a plain token")
        required = {name for name in self._get(schema, "required", list, at) if isinstance(name, str)}
        shape["required"] = sorted(required & shape["properties"].keys())
        for keyword in CHILDREN:
            if isinstance(schema.get(keyword), dict):
                shape[keyword] = self.shape(schema[keyword], document, pointer(at, keyword), depth)
        for keyword in BOUNDS:
            bound = schema.get(keyword)
            if isinstance(bound, int) or (isinstance(bound, float) and math.isfinite(bound)):
                shape[keyword] = bound
        return tidy(shape)

    def _types(self, schema: Document, at: str) -> list[str]:
        declared = schema.get("type", [])
        names = declared if isinstance(declared, list) else [declared]
        if not all(isinstance(name, str) and name in JSON_TYPES for name in names):
            raise self._malformed(at, f"{quoted(declared)} is not a JSON type")
        if not names:
            values = [schema["const"]] if "const" in schema else self._get(schema, "enum", list, at)
            names = [_TYPE_OF.get(type(value), "null") for value in values]
            names += [name for keyword, name in (("properties", "object"), ("items", "array")) if keyword in schema]
        found = {*names, *(["null"] if names and schema.get("nullable") is True else [])}
        return sorted(found - {"integer"} if "number" in found else found)

    def _values(self, schema: Document, at: str) -> Shape:
        # A constant that is a URL or a sentence is dropped. This gets no note, because every `$schema` is such a URL.
        constant = schema.get("const")
        if isinstance(constant, str) and VALUE.fullmatch(constant):
            return {"const": constant}
        values = sorted({value for value in self._get(schema, "enum", list, at) if isinstance(value, str)})
        if len(values) > MAX_ENUM_VALUES:
            raise self._malformed(at, f"an enum has more than {MAX_ENUM_VALUES} values")
        tokens = [value for value in values if VALUE.fullmatch(value)]
        if tokens != values:
            self._note(at, "left out enum values that are not plain tokens")
        return {"enum": tokens, "open": bool(tokens) and tokens != values}

    def _get(self, schema: Document, keyword: str, kind: type, at: str) -> Any:
        value = schema.get(keyword, kind())
        if not isinstance(value, kind):
            raise self._malformed(at, f"{keyword} must be an {_TYPE_OF[kind]}")
        return value

    def _note(self, at: str, text: str) -> None:
        self._notes.append(f"{self._path}#{at}: {text}")

    def _malformed(self, at: str, problem: str) -> SiteError:
        return SiteError(f"{self._path} is not a usable schema at #{at}: {problem}")
