"""A shape is a JSON Schema in one normal form, so that two ways of writing the same structure compare as equal.

`type` is a sorted list of types. `properties`, `required` and `additionalProperties` apply to its "object", `items` to
its "array", and `enum` and `const` to its "string". `open` means that the `enum` lists only the values that are known
so far. `$ref` is used only for recursion, and points at an enclosing shape. The empty shape allows any value.
"""

from collections.abc import Callable
from typing import Any

Shape = dict[str, Any]

JSON_TYPES = frozenset({"array", "boolean", "integer", "null", "number", "object", "string"})
BOUNDS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
CHILDREN = ("items", "additionalProperties")


def pointer(parent: str, *tokens: str) -> str:
    return parent + "".join("/" + token.replace("~", "~0").replace("/", "~1") for token in tokens)


def resolve(document: Any, path: str) -> Any:
    """The value at a JSON Pointer. Raises LookupError if there is no such value."""
    for token in path.split("/")[1:]:
        if isinstance(document, list) and token.isdecimal() and len(token) < 10:
            document = document[int(token)]
        elif isinstance(document, dict):
            document = document[token.replace("~1", "/").replace("~0", "~")]
        else:
            raise LookupError(path)
    return document


def types(shape: Shape) -> set[str]:
    return set(shape.get("type", ()))


def kinds(shape: Shape) -> set[str]:
    """The types by which to judge whether a field's type has changed.

    Null is left out. `integer` counts as `number`, because the service declares its integers as `number`.
    """
    return {"number" if name == "integer" else name for name in types(shape) - {"null"}}


def describe(shape: Shape) -> str:
    return " or ".join([*shape.get("type", ()), *(["a recursive value"] if "$ref" in shape else [])]) or "any value"


def whole(shape: Shape) -> Shape:
    """The shape with `integer` in place of `number`."""
    return shape | {"type": sorted({"integer" if name == "number" else name for name in types(shape)})}


def either(one: Shape, other: Shape) -> Shape:
    """A shape that allows every value that one of the two shapes allows."""
    if not one or not other:
        return {}
    shared = types(one) & types(other)
    merged = _merge(one, other, either)
    names = types(one) | types(other)
    merged["type"] = sorted(names - {"integer"} if "number" in names else names)
    if "object" in shared:
        merged["required"] = sorted(set(one.get("required", ())) & set(other.get("required", ())))
    if "string" in shared and one.get("const") != other.get("const"):
        one, other = _const_as_enum(one), _const_as_enum(other)
        del merged["const"]
    if "string" in shared and ("enum" in one or "enum" in other):
        merged["enum"] = sorted({*one.get("enum", ()), *other.get("enum", ())})
        merged["open"] = merged.get("open") or ("enum" in one) != ("enum" in other)
    return tidy(merged)


def both(one: Shape, other: Shape) -> Shape:
    """A shape with the fields and the requirements of both shapes, as `allOf` demands."""
    merged = _merge(one, other, both)
    merged["type"] = sorted(types(one) & types(other) or types(one) | types(other))
    merged["required"] = sorted({*one.get("required", ()), *other.get("required", ())})
    return tidy(merged)


def tidy(shape: Shape) -> Shape:
    """The shape without its empty keywords. A bound is kept even if it is 0."""
    return {key: value for key, value in shape.items() if value or key in BOUNDS}


def major_version(shape: Shape) -> int | None:
    version = shape.get("properties", {}).get("schemaVersion", {}).get("const")
    return major(version) if version else None


def major(version: str) -> int | None:
    number = version.partition(".")[0]
    return int(number) if number.isdecimal() else None


def _const_as_enum(shape: Shape) -> Shape:
    return shape | {"enum": [shape["const"]]} if "const" in shape else shape


def _merge(one: Shape, other: Shape, combine: Callable[[Shape, Shape], Shape]) -> Shape:
    merged = other | one
    for key in CHILDREN:
        if key in one and key in other:
            merged[key] = combine(one[key], other[key])
    first, second = one.get("properties", {}), other.get("properties", {})
    merged["properties"] = (
        first | second | {name: combine(first[name], second[name]) for name in first if name in second}
    )
    return merged
