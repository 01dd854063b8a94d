"""Plans one argument of a tool: its flat JSON Schema for MCP hosts, and its type in Python."""

from dataclasses import dataclass
from typing import Any

from codegen.errors import BuildError
from codegen.generate.names import TAKEN_ATTRIBUTES, snake_case
from codegen.overlays import Argument, Location

_PYTHON_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_SCHEMA_BOUNDS = {"string": ("minLength", "maxLength"), "strings": ("minItems", "maxItems")}


@dataclass(frozen=True)
class Parameter:
    name: str
    attribute: str
    location: Location
    wire: tuple[str, ...]
    required: bool
    kind: str
    hidden: bool
    schema: dict[str, Any]
    json_types: frozenset[str]
    field_type: str  # The type in the argument model, which includes the bounds.
    method_type: str


def plan_parameter(name: str, argument: Argument, route: str | None, capacities: list[int], where: str) -> Parameter:
    attribute = snake_case(name)
    if attribute in TAKEN_ATTRIBUTES:
        raise BuildError(f"{where}: Python or pydantic uses this name; choose another, and add `wire: {name}`")
    if (argument.type == "tier" or argument.max == "capacity") and not capacities:
        raise BuildError(f"{where}: only a tool whose route has {{tier}} has tiers and a capacity")
    wire = tuple((argument.wire or name).split("."))
    location = _location(argument, wire, route)
    if route is None and location != "client":
        raise BuildError(f"{where}: a local tool sends nothing, so its arguments have no location")
    if len(wire) > 1 and location != "body":
        raise BuildError(f"{where}: only the body has nested fields")

    low = argument.min
    high = capacities[-1] if argument.max == "capacity" else argument.max
    if low is None and argument.required and argument.type == "string":
        low = 1
    if argument.type == "tier":
        low, high = capacities[0], capacities[-1]
    values = capacities if argument.type == "tier" else argument.values
    schema = _schema(argument, values, low, high)
    field_type, method_type = _python_types(argument, values, low, high)
    return Parameter(
        name=name,
        attribute=attribute,
        location=location,
        wire=() if location in ("bearer", "client", "server") else wire,
        required=argument.required,
        kind=argument.kind,
        hidden=argument.hidden or location == "bearer" or argument.kind == "webhook",
        schema=schema,
        json_types=frozenset(filter(None, (schema["type"], argument.also))),
        field_type=field_type,
        method_type=method_type,
    )


def _location(argument: Argument, wire: tuple[str, ...], route: str | None) -> Location:
    if argument.location:
        return argument.location
    if route is None or argument.type == "tier":
        return "client"
    if f"{{{wire[0]}}}" in route:
        return "path"
    return "query" if route.startswith(("GET ", "DELETE ")) else "body"


def _schema(
    argument: Argument, values: list[int] | list[str] | None, low: int | None, high: int | None
) -> dict[str, Any]:
    enum = {"enum": values} if values else {}
    description = argument.description
    if argument.type == "tier":
        # Gemini refuses the whole list of tools if one enum holds integers, so the description lists the tiers instead.
        enum = {}
        description = f"One of {', '.join(map(str, values or ()))}. {description or ''}".strip()
    schema: dict[str, Any]
    if argument.type == "strings":
        schema = {"type": "array", "items": {"type": "string", **enum}}
    else:
        schema = {"type": "integer" if argument.type == "tier" else argument.type, **enum}
    schema |= zip(_SCHEMA_BOUNDS.get(argument.type, ("minimum", "maximum")), (low, high), strict=True)
    schema["description"] = description
    return {key: value for key, value in schema.items() if value is not None}


def _python_types(
    argument: Argument, values: list[int] | list[str] | None, low: int | None, high: int | None
) -> tuple[str, str]:
    one = f"Literal{values!r}" if values else _PYTHON_TYPES.get(argument.type, "str")
    field, method = (f"list[{one}]", f"Sequence[{one}]") if argument.type == "strings" else (one, one)
    keywords = ("min_length", "max_length") if argument.type in _SCHEMA_BOUNDS else ("ge", "le")
    bounds = [f"{key}={bound}" for key, bound in zip(keywords, (low, high), strict=True) if bound is not None]
    if bounds and (argument.type == "strings" or not values):
        field = f"Annotated[{field}, Field({', '.join(bounds)})]"
    rest = {"integer": " | int", "string": f" | {one}", None: ""}[argument.also]
    rest += "" if argument.required else " | None"
    return field + rest, method + rest
