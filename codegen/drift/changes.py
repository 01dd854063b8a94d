"""Finds the differences between two contracts. Each is located by a JSON Pointer into the whole contract."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from codegen.contracts import ApiRoute, Contract, ManualRoute, usd
from codegen.generate.answers import keep_whole_numbers, stand_in_shape
from codegen.overlays import Overlay
from codegen.shapes import BOUNDS, CHILDREN, Shape, describe, kinds, major, major_version, pointer

T = TypeVar("T")


class Impact(StrEnum):
    BREAKING = "breaking"
    REVIEW = "review"
    ADDITIVE = "additive"


@dataclass(frozen=True)
class Change:
    impact: Impact
    pointer: str
    summary: str
    details: tuple[str, ...] = ()


def compare(old: Contract, new: Contract, overlay: Overlay) -> Iterator[Change]:
    for at, before, after in _pairs("/manual/tools", old.manual.tools, new.manual.tools):
        if after is None:
            yield Change(Impact.BREAKING, at, "tool removed")
        else:
            yield Change(Impact.REVIEW, at, f"was {before}, is now {after}" if before else f"new {after} tool")
    for at, old_values, new_values in _pairs("/manual/enums", old.manual.enums, new.manual.enums):
        yield from _values(at, old_values or [], new_values or [])
    used = {tool.route for tool in overlay.tools.service.values()}
    for name in sorted(old.manual.routes.keys() | new.manual.routes.keys()):
        yield from _manual_route(name, old.manual.routes.get(name), new.manual.routes.get(name), name in used)

    if old.openapi.version != new.openapi.version:
        yield _version("/openapi/version", old.openapi.version, new.openapi.version)
    for at, old_route, new_route in _pairs("/openapi/routes", old.openapi.routes, new.openapi.routes):
        yield from _api_route(at, old_route, new_route)

    yield from _keys(old.keys, new.keys)
    for name in sorted(old.schemas.keys() | new.schemas.keys()):
        at = pointer("/schemas", name)
        if name not in new.schemas:
            yield Change(Impact.BREAKING, at, "schema no longer published")
        elif name in old.schemas:
            yield from _shapes(at, old.schemas[name], new.schemas[name], sent=False)
        else:
            yield from _new_schema(name, old, new, overlay)


def _pairs(at: str, old: Mapping[str, T], new: Mapping[str, T]) -> Iterator[tuple[str, T | None, T | None]]:
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            yield pointer(at, key), old.get(key), new.get(key)


def _keys(old: dict[str, str], new: dict[str, str]) -> Iterator[Change]:
    if old and not new:
        yield Change(Impact.BREAKING, "/keys", "key document no longer published")
        return
    for at, before, after in _pairs("/keys", old, new):
        if before and after:
            yield Change(Impact.BREAKING, at, "another public key under the same id")
        else:
            yield Change(Impact.REVIEW, at, "new signing key" if after else "signing key no longer listed")


def _manual_route(name: str, old: ManualRoute | None, new: ManualRoute | None, used: bool) -> Iterator[Change]:
    at = pointer("/manual/routes", name)
    if old and not new and not (used or old.price):
        # This is not breaking, because llms.txt also lists ordinary web pages that we never call.
        yield Change(Impact.REVIEW, at, "route moved or removed, but no tool uses it")
    else:
        yield from _route(at, old, new)
    if old and new:
        if old.capacity != new.capacity:
            yield Change(Impact.REVIEW, f"{at}/capacity", f"tier size was {old.capacity}, is now {new.capacity}")
        for argument in sorted(set(old.query) ^ set(new.query)):
            if argument in new.query:
                yield Change(Impact.ADDITIVE, f"{at}/query", f"new optional argument {argument}")
            else:
                yield Change(Impact.BREAKING, f"{at}/query", f"argument {argument} removed or renamed")


def _api_route(at: str, old: ApiRoute | None, new: ApiRoute | None) -> Iterator[Change]:
    yield from _route(at, old, new)
    if old and new:
        # If a route takes no arguments, or its answer is not described, compare it as an object with no fields.
        empty = {"type": ["object"]}
        for part in ("query", "body", "response"):
            before, after = getattr(old, part) or empty, getattr(new, part) or empty
            yield from _shapes(f"{at}/{part}", before, after, sent=part != "response")


def _route(at: str, old: ManualRoute | ApiRoute | None, new: ManualRoute | ApiRoute | None) -> Iterator[Change]:
    if new is None:
        yield Change(Impact.BREAKING, at, "route moved or removed")
    elif old is None and new.price:
        yield Change(Impact.REVIEW, at, f"new paid route at {usd(new.price)}")
    elif old is None:
        yield Change(Impact.ADDITIVE, at, "new free route")
    elif old.price != new.price:
        yield Change(Impact.REVIEW, f"{at}/price", f"price was {usd(old.price)}, is now {usd(new.price)}")


def _version(at: str, old: str, new: str) -> Change:
    if old and major(old) != major(new):
        return Change(Impact.BREAKING, at, f"new major version: was {old}, is now {new}")
    return Change(Impact.REVIEW, at, f"version was {old or 'not stated'}, is now {new}")


def _values(at: str, old: list[str], new: list[str], is_open: bool = False) -> Iterator[Change]:
    for value in sorted(set(old) ^ set(new)):
        if value in new:
            yield Change(Impact.REVIEW, at, f"new enum value {value}")
        else:
            yield Change(Impact.REVIEW if is_open else Impact.BREAKING, at, f"enum value {value} removed")


def _shapes(at: str, old: Shape, new: Shape, sent: bool) -> Iterator[Change]:
    """Compare two shapes. `sent` is true for the shape of a request, and false for that of an answer.

    In a request, a field that becomes required breaks us. In an answer, a field that becomes optional does.
    """
    if (old.get("type"), old.get("$ref")) != (new.get("type"), new.get("$ref")):
        yield Change(Impact.BREAKING, at, f"retyped: was {describe(old)}, is now {describe(new)}")
        if not kinds(old) & kinds(new):
            return
    is_open = "enum" not in new or "open" in new
    yield from _values(f"{at}/enum", old.get("enum", []), new.get("enum", []), is_open)
    for key in ("const", "open", *BOUNDS):
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        if key == "const" and after and at.endswith("/schemaVersion"):
            yield _version(f"{at}/const", before or "", after)
        else:
            impact = Impact.BREAKING if key == "const" and before and after else Impact.REVIEW
            was, now = ("not set" if value is None else value for value in (before, after))
            yield Change(impact, f"{at}/{key}", f"{key} was {was}, is now {now}")
    for key in CHILDREN:
        if key in old:
            yield from _shapes(f"{at}/{key}", old[key], new.get(key, {}), sent)
        elif key in new:
            yield Change(Impact.ADDITIVE, f"{at}/{key}", f"members now have a type: {describe(new[key])}")
    yield from _fields(at, old, new, sent)


def _fields(parent: str, old: Shape, new: Shape, sent: bool) -> Iterator[Change]:
    noun = "argument" if sent else "field"
    before, after = old.get("properties", {}), new.get("properties", {})
    for name in sorted(before.keys() | after.keys()):
        at = pointer(parent, "properties", name)
        was_required, is_required = name in old.get("required", ()), name in new.get("required", ())
        if name not in after:
            yield Change(Impact.BREAKING, at, f"{noun} removed or renamed")
        elif name not in before and is_required:
            yield Change(
                Impact.BREAKING if sent else Impact.REVIEW, at, f"new required {noun}: {describe(after[name])}"
            )
        elif name not in before:
            yield Change(Impact.ADDITIVE, at, f"new optional {noun}: {describe(after[name])}")
        else:
            if was_required != is_required:
                impact = Impact.BREAKING if sent == is_required else Impact.REVIEW
                yield Change(impact, at, f"{noun} is now {'required' if is_required else 'optional'}")
            yield from _shapes(at, before[name], after[name], sent)


def _new_schema(name: str, old: Contract, new: Contract, overlay: Overlay) -> Iterator[Change]:
    at, published = pointer("/schemas", name), new.schemas[name]
    shape = stand_in_shape(name, old if old.manual.enums else new, overlay) if name in overlay.stand_ins else None
    if shape is None:
        yield Change(Impact.ADDITIVE, at, "new schema")
        return
    stand_in = overlay.stand_ins[name]
    envelope = tuple(pointer(at, "properties", field) for field in overlay.corrections.envelope)
    differences = tuple(
        f"{change.pointer}: {change.summary}"
        for change in _shapes(at, shape, keep_whole_numbers(published, shape), sent=False)
        if change.pointer not in envelope
    )
    summary = f"new schema, which replaces the {stand_in.provenance} stand-in"
    yield Change(Impact.ADDITIVE, at, summary + (" and differs from it" if differences else ""), differences)
    yield from _losses(at, shape, published)
    seen, now = major(stand_in.version or ""), major_version(published)
    if seen and now and now > seen:
        yield Change(
            Impact.BREAKING, f"{at}/properties/schemaVersion/const", f"new major version: was {seen}, is now {now}"
        )


def _losses(at: str, stand_in: Shape, published: Shape) -> Iterator[Change]:
    """Report the fields of a stand-in that the published schema lacks, or gives another type.

    Users' code may rely on those fields. Whether a field is optional or nullable was only our guess, so a difference
    there is not breaking.
    """
    if not kinds(stand_in) & kinds(published):
        yield Change(Impact.BREAKING, at, f"retyped: the stand-in has {describe(stand_in)}, not {describe(published)}")
        return
    if stand_in.get("items"):
        yield from _losses(f"{at}/items", stand_in["items"], published.get("items", {}))
    for name, field in sorted(stand_in.get("properties", {}).items()):
        if name not in published.get("properties", {}):
            yield Change(Impact.BREAKING, pointer(at, "properties", name), "field is only in the stand-in")
        elif kinds(field):
            yield from _losses(pointer(at, "properties", name), field, published["properties"][name])
