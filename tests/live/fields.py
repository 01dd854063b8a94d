"""Compares a JSON value with a shape, which is the build step's normal form of a schema."""

from functools import cache

from codegen.fetch.schemas import Reducer
from codegen.shapes import describe, pointer, types
from x402_trust_api import models

_TYPE_OF = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


@cache
def shape_of(model):
    """The shape of one of the generated models, by name."""
    schema = getattr(models, model).model_json_schema()
    return Reducer(model, lambda _: None, []).shape(schema, schema)


def type_of(value):
    whole = isinstance(value, float) and value.is_integer()
    return "integer" if whole else _TYPE_OF.get(type(value), "null")


def departures(value, shape, at=""):
    """A sentence for each unknown, missing or retyped field and each new enum value. `*` stands for any row."""
    found, admitted = type_of(value), types(shape)
    if admitted and found not in admitted and not (found == "integer" and "number" in admitted):
        yield f"{at}: retyped: we expect {describe(shape)}, and it is {found}"
    elif found == "string" and value not in shape.get("enum", [value]):
        yield f"{at}: new value {value!r}"
    elif found == "array":
        for item in value:
            yield from departures(item, shape.get("items", {}), f"{at}/*")
    elif found == "object":
        known = shape.get("properties", {})
        yield from (f"{pointer(at, name)}: missing field" for name in shape.get("required", ()) if name not in value)
        for name, member in value.items():
            if name in known:
                yield from departures(member, known[name], pointer(at, name))
            elif known:
                yield f"{pointer(at, name)}: unknown field, of type {type_of(member)}"
            else:
                yield from departures(member, shape.get("additionalProperties", {}), f"{at}/*")


def never_sent(values, shape, at=""):
    """The pointers of the shape's fields that none of the values has."""
    if rows := [item for value in values if isinstance(value, list) for item in value]:
        yield from never_sent(rows, shape.get("items", {}), f"{at}/*")
    if objects := [value for value in values if isinstance(value, dict)]:
        for name, field in shape.get("properties", {}).items():
            members = [each[name] for each in objects if name in each]
            yield from never_sent(members, field, pointer(at, name)) if members else [pointer(at, name)]


def objects_in(value):
    """Every object in a JSON value, outermost first."""
    if isinstance(value, dict):
        yield value
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects_in(member)
